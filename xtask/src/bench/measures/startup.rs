//! The fixed cost of a recording.

use anyhow::Result;

use crate::bench::harness::Harness;
use crate::bench::table::{Table, Target};

pub fn measure(harness: &Harness) -> Result<Table> {
    // Runs this short are noisy, and cheap to repeat.
    let runs =
        harness.repeat(harness.rounds * 3, |tracer| harness.run_program(tracer, &["true"]))?;

    let mut table = Table::new("Recording `true`");
    table.row("ms from start to exit", Target::AtMost(30.0), runs.each(|run| run.wall_ns / 1e6));
    table.note("The LTTng baseline starts and stops a session daemon for each run, where it can.");
    Ok(table)
}
