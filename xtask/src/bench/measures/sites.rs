//! What a call site, a whole stack and a range add, and how long naming the frames takes.
//!
//! Each stack's figure is the difference between two recordings, one with `--stacks none`.

use std::fs;
use std::process::Command;

use anyhow::Result;

use crate::bench::harness::Harness;
use crate::bench::table::{Table, Target::AtMost};
use crate::bench::tracer::{Kind, Tracer};
use crate::command::CommandExt;
use crate::install::catalog::NVTX;
use crate::workspace;

const WAITS: &str = "500000";
const RANGES: f64 = 1e7;

/// A program's own CPU time for each repeat, and the time from its end to the tracer's.
struct Figures {
    each_ns: f64,
    closing_ms: f64,
    /// Of the tracer and the program.
    all_cpu_ns: f64,
}

type Figure = fn(&Figures) -> f64;

pub fn measure(harness: &Harness) -> Result<Table> {
    let folder = workspace::target("bench").join(harness.runtime.name).join("sites");
    workspace::empty_folder(&folder)?;
    let path = |name: &str| folder.join(name).display().to_string();
    compile(harness, &path)?;
    let (small, large, library, report) =
        (&path("small"), &path("large"), &path("libsmall.so"), &path("report"));
    let script = &workspace::root().join("bench/sites/sites.py").display().to_string();

    let run = |tracer: &Tracer, program: &[&str]| -> Result<Figures> {
        let finished = harness.run_program(tracer, program)?;
        let (each_ns, ended_ns): (f64, f64) = serde_json::from_slice(&fs::read(report)?)?;
        Ok(Figures {
            each_ns,
            closing_ms: (finished.ended_ns - ended_ns) / 1e6,
            all_cpu_ns: finished.cpu_ns,
        })
    };
    let waits = |program, count, paths| vec![program, report.as_str(), "waits", count, paths];
    let in_python = vec!["python3", script, library, report, WAITS];
    let (each, closing): (Figure, Figure) = (|run| run.each_ns, |run| run.closing_ms);
    let native = |paths| waits(small, WAITS, paths);
    let rows = [
        ("ns a call site, 1 path", AtMost(100.0), "site", native("1"), each),
        ("ns a call site, 32 paths", AtMost(100.0), "site", native("32"), each),
        ("ns a call site, 512 paths", AtMost(100.0), "site", native("512"), each),
        ("ns a 40-frame Python stack", AtMost(300.0), "site", in_python, each),
        ("ns a 40-frame native stack, 512 paths", AtMost(1200.0), "full", native("512"), each),
        (
            "ms at the end, to name frames",
            AtMost(1000.0),
            "full",
            waits(large, "1", "512"),
            closing,
        ),
    ];

    let mut table = Table::new("Call sites, stacks and ranges");
    for (label, target, stacks, program, figure) in rows {
        let added = harness.repeat(harness.rounds, |tracer| {
            let with = |stacks| run(&tracer.with_options(&["--stacks", stacks]), &program);
            let added = || Ok(figure(&with(stacks)?) - figure(&with("none")?));
            (tracer.kind == Kind::Acceltrace).then(added).transpose()
        })?;
        table.row(label, target, added.each(|&added| added));
    }
    let ranges = harness.repeat(harness.rounds, |tracer| {
        let ranges = || run(tracer, &[small, report, "ranges", &RANGES.to_string()]);
        matches!(tracer.kind, Kind::Untraced | Kind::Acceltrace).then(ranges).transpose()
    })?;
    let in_thread = ranges.each(|run| run.as_ref().map(each));
    table.row("ns an NVTX push and pop", AtMost(80.0), in_thread);
    let outside = ranges.each(|run| run.as_ref().map(|run| run.all_cpu_ns / RANGES - run.each_ns));
    table.row("recorder's CPU ns a push and pop", AtMost(80.0), outside);
    fs::remove_dir_all(&folder)?;

    table.note(
        "Nanoseconds are the thread's CPU time. Stacks are taken in a wait on an empty queue, and \
         their figures are what they add to `--stacks none`. Frames are named in a library of \
         500 MB and a million symbols, for a program that ends as soon as it has shown them.",
    );
    table.note("A loop of nothing but ranges runs at the pace of the slower, thread or recorder.");
    Ok(table)
}

/// Makes a small and a large library, and for each a program that only loads it.
fn compile(harness: &Harness, path: &dyn Fn(&str) -> String) -> Result<()> {
    NVTX.install()?;
    let cc = |output: &str| {
        let mut cc = Command::new("cc");
        cc.current_dir(workspace::root().join("bench")).args(["-o", &path(output)]);
        cc
    };
    cc("code.o")
        .args(["-r", "-g", "-O2", "-fPIC", "-fno-optimize-sibling-calls", "-Wall", "-Wextra"])
        .args(["sites/sites.c", &format!("runtimes/{}.c", harness.runtime.name), "-isystem"])
        .arg(NVTX.site_packages()?.join("nvidia/cu13/include"))
        .run()?;
    for (name, ballast) in [("small", None), ("large", Some("sites/ballast.s"))] {
        let library = format!("lib{name}.so");
        let link = ["-shared", &path("code.o"), "-ldl"];
        cc(&library).args(link).args(ballast).args(harness.runtime.libraries).run()?;
        cc(name).arg(path(&library)).run()?;
    }
    Ok(())
}
