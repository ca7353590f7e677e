//! The cheapest calls in a tight loop, while the recording is paused.

use anyhow::Result;
use serde::Deserialize;

use crate::bench::harness::{Harness, Scenario};
use crate::bench::table::{Table, Target};

const CALLS: u64 = 20_000_000;

#[derive(Deserialize)]
struct Figures {
    cpu_ns: f64,
}

pub fn measure(harness: &Harness) -> Result<Table> {
    let runs = harness.repeat(harness.rounds, |tracer| {
        let scenario = Scenario { name: "calls", count: CALLS, threads: 1 };
        let run = tracer.paused().map(|tracer| harness.run::<Figures>(&tracer, scenario));
        Ok(run.transpose()?.map(|run| run.report.figures.cpu_ns))
    })?;
    let mut table = Table::new("A cheap call while the recording is paused");
    table.row("program's CPU ns a call", Target::AtMost(5.0), runs.added(|&cpu_ns| cpu_ns));
    Ok(table)
}
