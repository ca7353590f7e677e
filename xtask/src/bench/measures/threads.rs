//! What a thread pays for its first call, with and without an ended thread's buffer to reuse.

use anyhow::Result;
use serde::Deserialize;

use crate::bench::harness::{Harness, Scenario};
use crate::bench::table::{Table, Target};

const SCENARIO: Scenario = Scenario { name: "new-threads", count: 1000, threads: 64 };
const TARGET: Target = Target::AtMost(500.0);

/// Each a mean over the threads.
#[derive(Deserialize)]
struct Figures {
    first_call_ns: f64,
    lifetime_ns: f64,
}

pub fn measure(harness: &Harness) -> Result<Table> {
    let runs = harness.repeat(harness.rounds, |tracer| harness.run::<Figures>(tracer, SCENARIO))?;

    let mut table = Table::new("A new thread");
    let label = format!("us in the first call, {} threads that stay", SCENARIO.threads);
    table.row(&label, TARGET, runs.added(|run| run.report.figures.first_call_ns / 1e3));
    let label = format!("us to start, call and join, {} threads in turn", SCENARIO.count);
    table.row(&label, TARGET, runs.added(|run| run.report.figures.lifetime_ns / 1e3));
    let miscounted = runs.each(|run| {
        let is_cheap = |name: &str| harness.runtime.cheap_functions.contains(&name);
        Some((run.output.summary.as_ref()?.calls(is_cheap) - run.report.cheap_calls).abs())
    });
    table.row("calls missing or surplus, all rounds", Target::AtMost(0.0), miscounted.total());
    Ok(table)
}
