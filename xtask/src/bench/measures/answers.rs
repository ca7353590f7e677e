//! `gaps`, `check` and `diff` on one very long trace, from the page cache, on two cores.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use serde::Deserialize;

use crate::bench::harness::{Harness, Scenario};
use crate::bench::launch::Finished;
use crate::bench::processes::on_two_cores;
use crate::bench::table::{Table, Target};
use crate::bench::tracer::{Kind, TRACE_FILE};

/// With one kernel for every five, that is 100 million events.
const CALLS: u64 = 83_400_000;

#[derive(Deserialize)]
struct Figures {
    calls: f64,
}

pub fn measure(harness: &Harness) -> Result<Table> {
    let ours = harness
        .tracers
        .iter()
        .find(|tracer| tracer.kind == Kind::Acceltrace)
        .context("no acceltrace")?;
    let report =
        harness.run::<Figures>(ours, Scenario { name: "mixed", count: CALLS, threads: 1 })?.report;
    let events = report.figures.calls + report.kernels;

    let mut table = Table::new(format!("Answers: {:.0} million calls and kernels", events / 1e6));
    let trace = harness.out().join(TRACE_FILE);
    // `diff` reads the trace twice, once for each side.
    for (name, traces) in [("gaps", 1), ("check", 1), ("diff", 2)] {
        let events = events * traces as f64;
        let runs = harness.repeat(harness.rounds, |tracer| {
            if tracer.kind != Kind::Acceltrace {
                return Ok(None);
            }
            run_with_peak(harness, name, &vec![trace.as_path(); traces]).map(Some)
        })?;
        let speed = runs.each(|run| Some(events / run.as_ref()?.0.wall_ns * 1e3));
        table.row(&format!("{name}: million events a second"), Target::AtLeast(10.0), speed);
        let cpu = runs.each(|run| Some(run.as_ref()?.0.cpu_ns / events));
        table.row(&format!("{name}: CPU ns an event"), Target::None, cpu);
        let peak = runs.each(|run| Some(run.as_ref()?.1 / 1e6));
        table.row(&format!("{name}: peak MB"), Target::AtMost(500.0), peak);
    }
    Ok(table)
}

/// Runs one of acceltrace's commands on two cores, and also gives its peak memory in bytes.
pub fn run_with_peak(harness: &Harness, name: &str, traces: &[&Path]) -> Result<(Finished, f64)> {
    let (mut command, peak_file) = (on_two_cores("time")?, harness.out().join("peak"));
    command.args(["--format=%M", "--output"]).arg(&peak_file);
    let finished = harness.run_reader(command.arg(harness.acceltrace).arg(name).args(traces))?;
    Ok((finished, fs::read_to_string(&peak_file)?.trim().parse::<f64>()? * 1024.0))
}
