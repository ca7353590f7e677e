//! The cheapest calls in a tight loop, with an empty subscriber, against a recording with none.

use std::process::Command;

use anyhow::Result;
use serde::Deserialize;

use crate::bench::harness::{Harness, Scenario};
use crate::bench::table::{Table, Target};
use crate::bench::tracer::Kind;
use crate::command::CommandExt;
use crate::workspace;

const CALLS: u64 = 10_000_000;

#[derive(Deserialize)]
struct Figures {
    cpu_ns: f64,
}

fn build(name: &str, functions: &str) -> Result<String> {
    let library = workspace::target("bench").join(name);
    let mut cc = Command::new("cc");
    cc.current_dir(workspace::root()).args(["-O2", "-shared", "-fPIC", "bench/empty_subscriber.c"]);
    cc.args(["-Icrates/subscriber/include", &format!("-DFUNCTIONS={functions:?}")]);
    cc.arg("-o").arg(&library).run()?;
    Ok(format!("--subscriber={}", library.display()))
}

pub fn measure(harness: &Harness) -> Result<Table> {
    let (on_all, on_another) = (build("on_all.so", "*")?, build("on_another.so", "clFlush")?);
    let runs = harness.repeat(harness.rounds, |tracer| {
        let cpu_ns = |options: &[&str]| {
            let scenario = Scenario { name: "calls", count: CALLS, threads: 1 };
            let run = harness.run::<Figures>(&tracer.with_options(options), scenario);
            run.map(|run| run.report.figures.cpu_ns)
        };
        let is_ours = tracer.kind == Kind::Acceltrace;
        is_ours
            .then(|| Ok([cpu_ns(&[])?, cpu_ns(&[&on_another])?, cpu_ns(&[&on_all])?]))
            .transpose()
    })?;
    let over_none = |place: usize| runs.each(|runs| runs.map(|runs| runs[place] - runs[0]));
    let mut table = Table::new("A subscriber, in CPU ns a call over a recording with none");
    table.row("an empty prologue and epilogue", Target::AtMost(15.0), over_none(2));
    table.row("a subscriber to another function", Target::None, over_none(1));
    Ok(table)
}
