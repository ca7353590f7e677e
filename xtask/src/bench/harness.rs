//! Running a runtime's programs under each tracer in turn.

use std::ffi::OsStr;
use std::fs;
use std::hash::{BuildHasher, RandomState};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::thread::sleep;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use serde::de::{DeserializeOwned, IgnoredAny};

use super::Args;
use super::launch::{Finished, Running};
use super::outcome::{Outcome, Output, Report};
use super::processes::Pid;
use super::runtimes::Runtime;
use super::samples::Samples;
use super::tracer::{Kind, Tracer};
use crate::command::CommandExt;
use crate::workspace::{self, empty_folder};

/// The workload's arguments; `bench/driver.c` has the scenarios.
#[derive(Clone, Copy)]
pub struct Scenario {
    pub name: &'static str,
    pub count: u64,
    pub threads: u32,
}

pub struct Harness<'a> {
    pub runtime: &'a Runtime,
    pub acceltrace: &'a Path,
    /// Untraced, acceltrace, then the others: the order of a table's columns.
    pub tracers: Vec<Tracer>,
    pub rounds: u32,
    peer_divisor: u64,
    folder: PathBuf,
}

impl<'a> Harness<'a> {
    pub fn new(runtime: &'a Runtime, acceltrace: &'a Path, args: &Args) -> Result<Self> {
        let folder = workspace::target("bench").join(runtime.name);
        fs::create_dir_all(folder.join("cache"))?;
        compile(runtime, &folder)?;
        let mut tracers = vec![
            Tracer::untraced(),
            Tracer::acceltrace(acceltrace),
            Tracer::baseline(&folder.join("baseline.so")),
        ];
        tracers.extend(args.peer.iter().cloned());
        let Args { rounds, peer_divisor, .. } = *args;
        let harness = Self { runtime, acceltrace, tracers, rounds, peer_divisor, folder };

        // Fills the caches of kernels and files, and finds a mistyped peer at once.
        eprintln!("Warming up");
        for name in ["mixed", "launches"] {
            let scenario = Scenario { name, count: 1000, threads: 1 };
            harness.repeat(1, |tracer| harness.run::<IgnoredAny>(tracer, scenario))?;
        }
        Ok(harness)
    }

    /// Calls `measure` once a round for each tracer, in a new order each round, so that a drift
    /// in the machine's speed falls on all alike.
    pub fn repeat<T>(
        &self,
        rounds: u32,
        mut measure: impl FnMut(&Tracer) -> Result<T>,
    ) -> Result<Samples<T>> {
        let mut by_tracer: Vec<Vec<T>> = self.tracers.iter().map(|_| Vec::new()).collect();
        for round in 1..=rounds {
            eprintln!("  round {round} of {rounds}");
            let mut order: Vec<_> = self.tracers.iter().enumerate().collect();
            let random = RandomState::new();
            order.sort_by_key(|(index, _)| random.hash_one(index));
            for (index, tracer) in order {
                let sample = measure(tracer).with_context(|| tracer.name.clone())?;
                by_tracer[index].push(sample);
            }
        }
        Ok(Samples::new(by_tracer))
    }

    /// How many calls `tracer` gets in a long run of `count`.
    pub fn share(&self, tracer: &Tracer, count: u64) -> u64 {
        match tracer.kind {
            Kind::Untraced | Kind::Acceltrace => count,
            Kind::Baseline | Kind::Peer => count / self.peer_divisor,
        }
    }

    pub fn run<F: DeserializeOwned>(&self, tracer: &Tracer, s: Scenario) -> Result<Outcome<F>> {
        self.finish(tracer, self.start(tracer, s)?)
    }

    /// Like [`Self::run`], but the recorder's CPU leaves out that of a run of next to nothing.
    /// A daemon's start-up would else swamp its cost per call, the more so in a shorter run.
    pub fn run_net<F: DeserializeOwned>(&self, tracer: &Tracer, s: Scenario) -> Result<Outcome<F>> {
        let nothing = Scenario { name: "calls", count: 1, threads: 1 };
        let fixed_ns = self.run::<IgnoredAny>(tracer, nothing)?.recorder_cpu_ns;
        let mut outcome = self.run(tracer, s)?;
        outcome.recorder_cpu_ns =
            outcome.recorder_cpu_ns.zip(fixed_ns).map(|(all, fixed)| all - fixed);
        Ok(outcome)
    }

    pub fn start(&self, tracer: &Tracer, scenario: Scenario) -> Result<Running> {
        let (program, report) = (self.workload(), self.last_run("report"));
        let (count, threads) = (scenario.count.to_string(), scenario.threads.to_string());
        let arguments = [scenario.name, &count, &threads].map(OsStr::new);
        self.launch(tracer, &[&[program.as_os_str(), report.as_os_str()], &arguments[..]].concat())
    }

    /// Waits until the workload has opened its device, and returns its pid.
    pub fn wait_until_ready(&self, running: &mut Running) -> Result<Pid> {
        loop {
            let has_ended = running.has_ended()?;
            if let Ok(pid) = fs::read_to_string(self.last_run("report.pid")) {
                return Ok(pid.parse()?);
            } else if has_ended {
                bail!("the workload did not start; see {}", self.last_run("log").display());
            }
            sleep(Duration::from_millis(5));
        }
    }

    pub fn finish<F: DeserializeOwned>(&self, tracer: &Tracer, run: Running) -> Result<Outcome<F>> {
        let finished = run.wait()?;
        let report = fs::read(self.last_run("report")).with_context(|| {
            format!("the workload left no report; see {}", self.last_run("log").display())
        })?;
        let report: Report<F> = serde_json::from_slice(&report)?;
        let output = self.output(tracer)?;
        let recorder_cpu_ns = output.recorder_is_visible.then_some(finished.cpu_ns - report.cpu_ns);
        Ok(Outcome { finished, report, output, recorder_cpu_ns })
    }

    /// Runs any program under `tracer`.
    pub fn run_program(&self, tracer: &Tracer, program: &[&str]) -> Result<Finished> {
        self.launch(tracer, &program.iter().map(OsStr::new).collect::<Vec<_>>())?.wait()
    }

    /// Runs a command that reads the last run's output.
    pub fn run_reader(&self, command: &mut Command) -> Result<Finished> {
        Running::start(command, &self.last_run("reader.log"))?.wait()
    }

    /// What `tracer` left in the last run.
    pub fn output(&self, tracer: &Tracer) -> Result<Output> {
        Output::read(tracer, &self.out(), self.acceltrace)
    }

    pub fn workload(&self) -> PathBuf {
        self.folder.join("workload")
    }

    /// What the last run printed.
    pub fn log(&self) -> PathBuf {
        self.last_run("log")
    }

    /// The folder that the last run's tracer wrote to.
    pub fn out(&self) -> PathBuf {
        self.last_run("out")
    }

    pub fn remove_output(&self) -> Result<()> {
        empty_folder(&self.last_run(""))
    }

    fn launch(&self, tracer: &Tracer, program: &[&OsStr]) -> Result<Running> {
        // This also keeps the last trace from being written back to disk during this run.
        self.remove_output()?;
        fs::create_dir(self.out())?;
        let prefix = tracer.prefix(&self.out());
        let words: Vec<_> = prefix.iter().map(OsStr::new).chain(program.iter().copied()).collect();
        let mut command = Command::new(words[0]);
        command.args(&words[1..]);
        let cache = self.folder.join("cache");
        for (name, value) in self.runtime.environment {
            command.env(name, value.replace("{cache}", &cache.to_string_lossy()));
        }
        Running::start(&mut command, &self.last_run("log"))
    }

    fn last_run(&self, name: &str) -> PathBuf {
        self.folder.join("last-run").join(name)
    }
}

fn compile(runtime: &Runtime, folder: &Path) -> Result<()> {
    let cc = |output: &str| {
        let mut cc = Command::new("cc");
        cc.current_dir(workspace::root().join("bench"));
        cc.args(["-O2", "-Wall", "-Wextra", "-o"]).arg(folder.join(output));
        cc
    };
    cc("workload")
        .args(["-pthread", "driver.c", &format!("runtimes/{}.c", runtime.name)])
        .args(runtime.libraries)
        .run()?;
    cc("baseline.so")
        .args(["-shared", "-fPIC", "-Ilttng", &format!("lttng/{}.c", runtime.name)])
        .args(["-llttng-ust", "-ldl"])
        .run()
}
