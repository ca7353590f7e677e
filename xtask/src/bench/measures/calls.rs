//! The cheapest calls in a tight loop, timed by the program from the first to the last.

use anyhow::Result;
use serde::Deserialize;

use crate::bench::harness::{Harness, Scenario};
use crate::bench::outcome::Outcome;
use crate::bench::table::{Table, Target};

const CALLS: u64 = 20_000_000;

/// Each for one call.
#[derive(Deserialize)]
struct Figures {
    wall_ns: f64,
    cpu_ns: f64,
}

type Run = Outcome<Figures>;

pub fn measure(harness: &Harness) -> Result<Table> {
    let runs = harness.repeat(harness.rounds, |tracer| {
        let count = harness.share(tracer, CALLS);
        let run = |threads| harness.run_net(tracer, Scenario { name: "calls", count, threads });
        Ok([run(1)?, run(2)?])
    })?;

    let functions = harness.runtime.cheap_functions;
    let mut table = Table::new(format!(
        "A cheap call: {} million of {}",
        CALLS / 1_000_000,
        functions.join(" and ")
    ));
    let program_cpu = |i: usize| runs.added(|run: &[Run; 2]| run[i].report.figures.cpu_ns);
    let recorder_cpu = |i: usize| runs.each(|run| per_call(&run[i], run[i].recorder_cpu_ns));
    for (i, threads, target) in
        [(0, "1 thread", Target::AtMost(35.0)), (1, "2 threads", Target::None)]
    {
        let wall = runs.added(|run| run[i].report.figures.wall_ns);
        table.row(&format!("{threads}: wall ns a call"), target, wall);
        table.row(&format!("{threads}: program's CPU ns a call"), Target::None, program_cpu(i));
        table.row(&format!("{threads}: recorder's CPU ns a call"), Target::None, recorder_cpu(i));
        let stalled = runs.each(|run| per_call(&run[i], stalled_ns(&run[i])));
        table.row(&format!("{threads}: stalled ns a call, as reported"), Target::None, stalled);
    }
    let all_cpu = |i| program_cpu(i).join(&recorder_cpu(i), |program, recorder| program + recorder);
    let ratio = all_cpu(1).join(&all_cpu(0), |two, one| two / one);
    table.row("all added CPU a call, 2 threads over 1", Target::AtMost(1.0), ratio);

    let bytes = runs.each(|[one, _]| per_call(one, one.output.bytes));
    table.row("bytes a call", Target::AtMost(3.0), bytes);
    let delay = runs.each(|[one, _]| (one.finished.ended_ns - one.report.ended_ns) / 1e6);
    table.row("ms from the program's end to the tracer's", Target::AtMost(300.0), delay);

    let dropped =
        runs.each(|[one, two]| Some(one.output.dropped_records? + two.output.dropped_records?));
    table.row("records dropped, all rounds", Target::AtMost(0.0), dropped.total());
    let miscounted = |run: &Run| {
        let traced = run.output.summary.as_ref()?.calls(|name| functions.contains(&name));
        Some((traced - run.report.cheap_calls).abs())
    };
    let miscounted = runs.each(|[one, two]| Some(miscounted(one)? + miscounted(two)?));
    table.row("calls missing or surplus, all rounds", Target::AtMost(0.0), miscounted.total());

    table.note("The recorder's CPU is all that is spent outside the program, less its start-up.");
    Ok(table)
}

fn per_call(run: &Run, total: Option<f64>) -> Option<f64> {
    Some(total? / run.report.cheap_calls)
}

fn stalled_ns(run: &Run) -> Option<f64> {
    Some(run.output.summary.as_ref()?.health.cost.stalled_ns)
}
