//! Reading a trace that does not compress unfairly well, from the page cache, on two cores.

use std::path::Path;
use std::process::Command;

use anyhow::Result;
use serde::Deserialize;

use crate::bench::harness::{Harness, Scenario};
use crate::bench::outcome::Outcome;
use crate::bench::processes;
use crate::bench::table::{Table, Target};
use crate::bench::tracer::{Kind, TRACE_FILE, Tracer};

const CALLS: u64 = 10_000_000;

#[derive(Deserialize)]
struct Figures {
    calls: f64,
}

struct Reading {
    run: Outcome<Figures>,
    /// Of the whole command, start-up included.
    wall_ns: Option<f64>,
}

pub fn measure(harness: &Harness) -> Result<Table> {
    let readings = harness.repeat(harness.rounds, |tracer| {
        let count = harness.share(tracer, CALLS);
        let run = harness.run(tracer, Scenario { name: "mixed", count, threads: 1 })?;
        let read = reader(harness, tracer)?.map(|mut reader| harness.run_reader(&mut reader));
        Ok(Reading { run, wall_ns: read.transpose()?.map(|finished| finished.wall_ns) })
    })?;

    let mut table = Table::new(format!(
        "Reading: {} million calls that launch 32 kernels with random arguments",
        CALLS / 1_000_000
    ));
    let speed = readings.each(|r| Some(r.run.report.figures.calls / r.wall_ns? * 1e3));
    table.row("million calls a second", Target::AtLeast(50.0), speed);
    let bytes = readings.each(|r| Some(r.run.output.bytes? / r.run.report.figures.calls));
    table.row("bytes a call", Target::None, bytes);
    let dropped = readings.each(|r| r.run.output.dropped_records);
    table.row("records dropped, all rounds", Target::AtMost(0.0), dropped.total());
    let miscounted = readings
        .each(|r| Some((r.run.output.summary.as_ref()?.kernels() - r.run.report.kernels).abs()));
    table.row("kernels missing or surplus, all rounds", Target::AtMost(0.0), miscounted.total());
    table.note(
        "`acceltrace summary`, against babeltrace2 decoding the baseline and printing nothing.",
    );
    Ok(table)
}

fn reader(harness: &Harness, tracer: &Tracer) -> Result<Option<Command>> {
    let (program, argument, trace) = match tracer.kind {
        Kind::Acceltrace => (harness.acceltrace, "summary", TRACE_FILE),
        Kind::Baseline => (Path::new("babeltrace2"), "--output-format=dummy", "trace"),
        Kind::Untraced | Kind::Peer => return Ok(None),
    };
    let mut command = processes::on_two_cores(program)?;
    command.arg(argument).arg(harness.out().join(trace));
    Ok(Some(command))
}
