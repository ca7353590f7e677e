//! The size of a real program's trace, with all its headers and tables.

use anyhow::{Context, Result, ensure};

use crate::bench::harness::Harness;
use crate::bench::table::{Table, Target};

pub fn measure(harness: &Harness) -> Result<Table> {
    let program = harness.runtime.real_program;
    // Sizes hardly vary.
    let outputs = harness.repeat(harness.rounds.min(3), |tracer| {
        harness.run_program(tracer, program)?;
        harness.output(tracer)
    })?;

    // The least, so that no size looks smaller than it is.
    let counts = outputs.iter().filter_map(|output| Some(output.summary.as_ref()?.calls(|_| true)));
    let calls = counts.reduce(f64::min).context("acceltrace did not run")?;
    ensure!(calls > 0.0, "acceltrace saw no calls in `{}`", program.join(" "));

    let mut table = Table::new(format!("On disk: `{}`, {calls} calls", program.join(" ")));
    table.row("bytes a call", Target::AtMost(12.0), outputs.each(|out| Some(out.bytes? / calls)));
    let dropped = outputs.each(|output| output.dropped_records);
    table.row("records dropped, all rounds", Target::AtMost(0.0), dropped.total());
    table.note("Every tracer's bytes are divided by acceltrace's count of calls.");
    Ok(table)
}
