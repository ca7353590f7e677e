//! The slowest of the cheap calls. A run of its own, since timing each call costs more than the call.

use anyhow::Result;
use serde::Deserialize;

use crate::bench::harness::{Harness, Scenario};
use crate::bench::table::{Table, Target};

const CALLS: u64 = 20_000_000;

#[derive(Deserialize)]
struct Figures {
    p999_ns: f64,
}

pub fn measure(harness: &Harness) -> Result<Table> {
    let runs = harness.repeat(harness.rounds, |tracer| {
        let count = harness.share(tracer, CALLS);
        harness.run::<Figures>(tracer, Scenario { name: "latency", count, threads: 1 })
    })?;

    let mut table = Table::new(format!("{} million cheap calls, each timed", CALLS / 1_000_000));
    let p999 = runs.added(|run| run.report.figures.p999_ns);
    table.row("ns at the 99.9th percentile", Target::AtMost(500.0), p999);
    let dropped = runs.each(|run| run.output.dropped_records);
    table.row("records dropped, all rounds", Target::AtMost(0.0), dropped.total());
    Ok(table)
}
