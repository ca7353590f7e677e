//! Peak resident memory, shared pages included, in a short and a long loop of cheap calls.

use std::thread::sleep;
use std::time::Duration;

use anyhow::Result;
use serde::Deserialize;

use crate::bench::harness::{Harness, Scenario};
use crate::bench::processes;
use crate::bench::table::{Table, Target};
use crate::bench::tracer::Tracer;

const MILLIONS: [u64; 2] = [10, 100];

#[derive(Deserialize)]
struct Figures {
    peak_bytes: f64,
}

struct Peaks {
    program_mb: f64,
    recorder_mb: Option<f64>,
    dropped_records: Option<f64>,
}

pub fn measure(harness: &Harness) -> Result<Table> {
    // Memory hardly varies, and these are the longest runs.
    let runs = harness.repeat(harness.rounds.min(3), |tracer| {
        let [short, long] = MILLIONS.map(|millions| harness.share(tracer, millions * 1_000_000));
        Ok([watch(harness, tracer, short)?, watch(harness, tracer, long)?])
    })?;

    let mut table = Table::new("Peak memory: cheap calls on one thread");
    for (i, millions) in MILLIONS.into_iter().enumerate() {
        let label = |whose| format!("{whose} MB, {millions} million calls");
        table.row(&label("program's"), Target::AtMost(8.0), runs.added(|run| run[i].program_mb));
        table.row(&label("recorder's"), Target::AtMost(100.0), runs.each(|run| run[i].recorder_mb));
    }
    let growth = runs.each(|[short, long]| long.program_mb - short.program_mb);
    table.row("program's MB, long run less short", Target::None, growth);
    let growth = runs.each(|[short, long]| Some(long.recorder_mb? - short.recorder_mb?));
    table.row("recorder's MB, long run less short", Target::None, growth);
    let dropped = runs.each(|[short, long]| Some(short.dropped_records? + long.dropped_records?));
    table.row("records dropped, all rounds", Target::AtMost(0.0), dropped.total());
    table.note("The recorder is every process that the tracer runs beside the program.");
    Ok(table)
}

/// Polls, because the peak that `wait` reports is that of the largest process: the program.
fn watch(harness: &Harness, tracer: &Tracer, count: u64) -> Result<Peaks> {
    let mut running = harness.start(tracer, Scenario { name: "calls", count, threads: 1 })?;
    let program = harness.wait_until_ready(&mut running)?;
    let mut peak = 0.0_f64;
    while !running.has_ended()? {
        let others = processes::family(running.pid())?.into_iter().filter(|&pid| pid != program);
        peak = peak.max(others.filter_map(processes::peak_bytes).sum());
        sleep(Duration::from_millis(20));
    }
    let run = harness.finish::<Figures>(tracer, running)?;

    // Polling can miss the last moments, which acceltrace's own reading covers.
    let reported =
        run.output.summary.map_or(0.0, |summary| summary.health.cost.recorder_peak_bytes);
    Ok(Peaks {
        program_mb: run.report.figures.peak_bytes / 1e6,
        recorder_mb: run.output.recorder_is_visible.then_some(peak.max(reported) / 1e6),
        dropped_records: run.output.dropped_records,
    })
}
