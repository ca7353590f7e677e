//! What recording adds to a UR call on each way in, beside Intel's `sycl-trace`.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Result, ensure};

use crate::bench::harness::Harness;
use crate::bench::launch::Finished;
use crate::bench::table::{Table, Target};
use crate::bench::tracer::{Kind, Tracer};
use crate::command::CommandExt;
use crate::install::catalog::{ONEAPI_2025, ONEAPI_2026};
use crate::workspace;

const CALLS: u64 = 1_000_000;
/// It writes 200 bytes for each.
const PEERS_CALLS: u64 = 100_000;

const FIGURES: [&str; 3] = ["a UR call", "a UR call and its OpenCL call", "a submit"];

/// CPU nanoseconds for each of [`FIGURES`].
type Costs = [f64; 3];

pub struct Release {
    /// Gives a command the release's libraries and device.
    prefix: Vec<String>,
    program: String,
}

impl Release {
    fn new(root: &Path, runtime: &str) -> Result<Self> {
        let lib = root.join("lib").display().to_string();
        let program = workspace::target("bench").join(root.file_name().unwrap_or_default());
        let mut compiler = Command::new("c++");
        compiler.args(["-O2", "-std=c++17", "-w", "-isystem"]).arg(root.join("include"));
        compiler.arg(workspace::root().join("bench/sycl/calls.cpp")).arg("-o").arg(&program);
        compiler.args([&format!("-L{lib}"), &format!("-Wl,-rpath-link,{lib}"), "-lsycl"]).run()?;
        let prefix = vec![
            "env".into(),
            format!("LD_LIBRARY_PATH={lib}"),
            format!("OCL_ICD_VENDORS={}", root.join(runtime).display()),
        ];
        Ok(Self { prefix, program: program.display().to_string() })
    }

    fn report(&self) -> String {
        format!("{}.json", self.program)
    }

    pub fn start(
        &self,
        harness: &Harness,
        tracer: &Tracer,
        peer: &[&str],
        calls: u64,
    ) -> Result<Finished> {
        let (report, count) = (self.report(), calls.to_string());
        let prefix: Vec<&str> = self.prefix.iter().map(String::as_str).collect();
        harness.run_program(tracer, &[&prefix, peer, &[&*self.program, &report, &count]].concat())
    }

    fn run(&self, harness: &Harness, tracer: &Tracer, peer: &[&str], calls: u64) -> Result<Costs> {
        self.start(harness, tracer, peer, calls)?;
        if let Some(summary) = harness.output(tracer)?.summary {
            let recorded = summary.calls(|name| name == "urDeviceGetInfo");
            ensure!(recorded >= 2.0 * calls as f64, "only {recorded} UR calls were recorded");
        }
        Ok(serde_json::from_slice(&fs::read(self.report())?)?)
    }

    /// What acceltrace adds, and what the peer does.
    fn added(&self, harness: &Harness, ours: &Tracer, peer: &[&str]) -> Result<[Costs; 2]> {
        let plain = self.run(harness, &Tracer::untraced(), &[], CALLS)?;
        let ours = self.run(harness, ours, &[], CALLS)?;
        let theirs = self.run(harness, &Tracer::untraced(), peer, PEERS_CALLS)?;
        Ok([ours, theirs].map(|costs| std::array::from_fn(|it| costs[it] - plain[it])))
    }
}

/// 2025.3 and 2026.2.
pub fn releases() -> Result<[Release; 2]> {
    ONEAPI_2025.install()?;
    ONEAPI_2026.install()?;
    let older = Release::new(&ONEAPI_2025.folder(), "etc/OpenCL/vendors")?;
    let mut newer = Release::new(&ONEAPI_2026.folder(), "none")?;
    let runtime = ONEAPI_2026.folder().join("lib/libintelocl.so");
    newer.prefix.push(format!("OCL_ICD_FILENAMES={}", runtime.display()));
    Ok([older, newer])
}

/// It loads the collector of whichever release is on the library path.
pub fn sycl_trace() -> String {
    ONEAPI_2025.folder().join("bin/sycl-trace").display().to_string()
}

pub fn measure(harness: &Harness) -> Result<Table> {
    let ([older, newer], sycl_trace) = (releases()?, sycl_trace());
    let peer = [&*sycl_trace, "--ur.call"];
    let runs = harness.repeat(harness.rounds, |tracer| {
        let both =
            || Ok([older.added(harness, tracer, &peer)?, newer.added(harness, tracer, &peer)?]);
        (tracer.kind == Kind::Acceltrace).then(both).transpose()
    })?;

    let mut table = Table::new("SYCL on Intel's CPU runtime: CPU ns added in the calling thread");
    let ways = [("2025.3, by wrappers", 50.0), ("2026.2, through XPTI", 140.0)];
    for (release, (way, most)) in ways.into_iter().enumerate() {
        for (figure, what) in FIGURES.iter().enumerate() {
            let of = |tool: usize| runs.each(|run| run.map(|run| run[release][tool][figure]));
            let target = if figure == 0 { Target::AtMost(most) } else { Target::None };
            table.row(&format!("{way}: {what}"), target, of(0));
            table.row("the same under `sycl-trace --ur.call`", Target::None, of(1));
        }
    }
    table.note(
        "A submit has its call sites and its device times, which `sycl-trace` does not take.",
    );
    Ok(table)
}
