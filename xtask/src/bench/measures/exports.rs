//! Exports, listings and queries, from the page cache and on two cores.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use serde::de::IgnoredAny;

use super::answers::run_with_peak;
use crate::bench::harness::{Harness, Scenario};
use crate::bench::samples::Samples;
use crate::bench::table::{Table, Target};
use crate::bench::tracer::{Kind, TRACE_FILE, Tracer};

const CALLS: u64 = 10_000_000;
/// With their kernels, 100 million events.
const MANY_CALLS: u64 = 83_400_000;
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

struct Recorded {
    calls: f64,
    kernels: f64,
    seconds: f64,
}

pub fn measure(harness: &Harness) -> Result<Table> {
    let mut table = Table::new(format!(
        "Exports: {} million calls that launch 32 kernels with random arguments",
        CALLS / 1_000_000
    ));
    let output = harness.out().join("export").display().to_string();
    let export = |format: &str, more: &[&str]| {
        time(harness, "export", &[&["--format", format, "-o", &output], more].concat())
    };
    let Recorded { calls, kernels, .. } = record(harness, CALLS)?;
    for (format, least) in FORMATS {
        let (runs, target) = (export(format, &[])?, least.map_or(Target::None, Target::AtLeast));
        table.row(
            &format!("{format}: million events a second"),
            target,
            runs.each(|run| (calls + kernels) / run.seconds / 1e6),
        );
        table.row(&format!("{format}: peak MB"), Target::None, runs.each(|run| run.peak_mb));
    }
    for format in ["text", "jsonl"] {
        let runs = time(harness, "print", &["--format", format])?;
        table.row(
            &format!("print, {format}: million calls a second"),
            Target::AtLeast(3.0),
            runs.each(|run| calls / run.seconds / 1e6),
        );
    }
    let runs = time(harness, "query", &["--sql", GROUP_BY])?;
    table.row("GROUP BY name: seconds", Target::AtMost(3.0), runs.each(|run| run.seconds));

    let long = record(harness, MANY_CALLS)?;
    let label = |what: &str| {
        format!(
            "{:.0} million events in {:.0} s, {what}",
            (long.calls + long.kernels) / 1e6,
            long.seconds
        )
    };
    let [from, to] = [0.0, 1.0].map(|later| (long.seconds / 2.0 + later).to_string());
    let runs = export("perfetto", &["--from", &from, "--to", &to])?;
    table.row(
        &label("the middle second to perfetto: seconds"),
        Target::AtMost(0.5),
        runs.each(|run| run.seconds),
    );
    let runs = time(harness, "export", &["--format", "perfetto", "-o", "/dev/null"])?;
    table.row(&label("perfetto: peak MB"), Target::None, runs.each(|run| run.peak_mb));
    table.row(
        &label("parquet: peak MB"),
        Target::None,
        export("parquet", &[])?.each(|run| run.peak_mb),
    );
    table
        .note("Events are calls and kernels. Each time includes starting up and writing the file.");
    Ok(table)
}

fn record(harness: &Harness, count: u64) -> Result<Recorded> {
    let ours = harness
        .tracers
        .iter()
        .find(|tracer| tracer.kind == Kind::Acceltrace)
        .context("no acceltrace")?;
    let run = harness.run::<IgnoredAny>(ours, Scenario { name: "mixed", count, threads: 1 })?;
    let summary = run.output.summary.context("no summary")?;
    Ok(Recorded {
        calls: summary.calls(|_| true),
        kernels: summary.kernels(),
        seconds: run.finished.wall_ns / 1e9,
    })
}

/// Runs one of acceltrace's commands on the last trace.
fn time(harness: &Harness, command: &str, options: &[&str]) -> Result<Samples<Cost>> {
    let (trace, output) = (harness.out().join(TRACE_FILE), harness.out().join("export"));
    let words: Vec<&Path> = options.iter().map(Path::new).chain([trace.as_path()]).collect();
    let run = |_| {
        let (finished, peak_bytes) = run_with_peak(harness, command, &words)?;
        let _ = fs::remove_file(&output).or_else(|_| fs::remove_dir_all(&output));
        Ok(Cost { seconds: finished.wall_ns / 1e9, peak_mb: peak_bytes / 1e6 })
    };
    let of_tracer = |tracer: &Tracer| {
        let rounds = if tracer.kind == Kind::Acceltrace { harness.rounds.min(3) } else { 0 };
        (0..rounds).map(run).collect()
    };
    Ok(Samples::new(harness.tracers.iter().map(of_tracer).collect::<Result<_>>()?))
}
