//! Exports, listings and queries, from the page cache and on two cores.

use std::fs;
use std::process::Command;

use anyhow::{Context, Result};
use serde::de::IgnoredAny;

use crate::bench::harness::{Harness, Scenario};
use crate::bench::processes;
use crate::bench::samples::Samples;
use crate::bench::table::{Table, Target};
use crate::bench::tracer::{Kind, TRACE_FILE};

const CALLS: u64 = 10_000_000;
const MANY_CALLS: u64 = 100_000_000;
const GROUP_BY: &str = "SELECT name, count(*), sum(duration_ns) FROM calls GROUP BY name";

/// With the millions of events a second that each should reach.
const FORMATS: [(&str, Option<f64>); 6] = [
    ("perfetto", Some(5.0)),
    ("parquet", Some(5.0)),
    ("chrome", Some(3.0)),
    ("csv", None),
    ("sqlite", None),
    ("atp", None),
];

struct Cost {
    seconds: f64,
    peak_mb: f64,
}

pub fn measure(harness: &Harness) -> Result<Table> {
    let mut table = Table::new(format!(
        "Exports: {} million calls that launch 32 kernels with random arguments",
        CALLS / 1_000_000
    ));
    let (calls, kernels) = record(harness, CALLS)?;
    for (format, least) in FORMATS {
        let runs = time(harness, &format!("export --format {format} -o export"))?;
        let target = least.map_or(Target::None, Target::AtLeast);
        table.row(
            &format!("{format}: million events a second"),
            target,
            runs.each(|run| (calls + kernels) / run.seconds / 1e6),
        );
        table.row(&format!("{format}: peak MB"), Target::None, runs.each(|run| run.peak_mb));
    }
    for format in ["text", "jsonl"] {
        let runs = time(harness, &format!("print --format {format} > export"))?;
        table.row(
            &format!("print, {format}: million calls a second"),
            Target::AtLeast(3.0),
            runs.each(|run| calls / run.seconds / 1e6),
        );
    }
    let runs = time(harness, &format!("query --sql '{GROUP_BY}'"))?;
    table.row("GROUP BY name: seconds", Target::AtMost(3.0), runs.each(|run| run.seconds));

    // Kernels come at a pace that fits a second's events in a viewer, which bare calls do not.
    record(harness, MANY_CALLS * 5 / 6)?;
    let label = |what: &str| format!("{} million events, {what}", MANY_CALLS / 1_000_000);
    let runs = time(harness, "export --format perfetto --from 3s --to 4s -o export")?;
    table.row(
        &label("one second to perfetto: seconds"),
        Target::AtMost(0.5),
        runs.each(|run| run.seconds),
    );
    for (what, words) in [
        ("perfetto", "export --format perfetto -o /dev/null"),
        ("parquet", "export --format parquet -o export"),
    ] {
        let runs = time(harness, words)?;
        table.row(&label(&format!("{what}: peak MB")), Target::None, runs.each(|run| run.peak_mb));
    }
    table
        .note("Events are calls and kernels. Each time includes starting up and writing the file.");
    Ok(table)
}

/// Gives the numbers of calls and kernels.
fn record(harness: &Harness, count: u64) -> Result<(f64, f64)> {
    let ours = harness
        .tracers
        .iter()
        .find(|tracer| tracer.kind == Kind::Acceltrace)
        .context("no acceltrace")?;
    let run = harness.run::<IgnoredAny>(ours, Scenario { name: "mixed", count, threads: 1 })?;
    let summary = run.output.summary.context("no summary")?;
    Ok((summary.calls(|_| true), summary.kernels()))
}

/// Runs acceltrace with these words of a shell's, on the last trace.
fn time(harness: &Harness, words: &str) -> Result<Samples<Cost>> {
    let cores: Vec<_> = processes::allowed_cores()?.iter().take(2).map(u32::to_string).collect();
    let script = format!(
        "exec taskset -c {} time -f %M -o peak \"$0\" {words} {TRACE_FILE}",
        cores.join(",")
    );
    let (out, mut runs) = (harness.out(), Vec::new());
    for _ in 0..harness.rounds.min(3) {
        let mut command = Command::new("sh");
        let finished = harness
            .run_reader(command.args(["-c", &script]).arg(harness.acceltrace).current_dir(&out))?;
        let peak_kib: f64 = fs::read_to_string(out.join("peak"))?.trim().parse()?;
        runs.push(Cost { seconds: finished.wall_ns / 1e9, peak_mb: peak_kib * 1024.0 / 1e6 });
        let _ =
            fs::remove_file(out.join("export")).or_else(|_| fs::remove_dir_all(out.join("export")));
    }
    let mut by_tracer: Vec<Vec<Cost>> = harness.tracers.iter().map(|_| Vec::new()).collect();
    by_tracer[1] = runs;
    Ok(Samples::new(by_tracer))
}
