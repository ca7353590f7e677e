//! Summarising a job of many ranks, from the page cache, on two cores.

use std::process::Command;

use anyhow::Result;
use serde_json::Value;

use crate::bench::harness::Harness;
use crate::bench::processes;
use crate::bench::table::{Table, Target};
use crate::bench::tracer::{Kind, Tracer};
use crate::command::CommandExt;

const RANKS: u32 = 64;
/// With their kernels, one for every five, they make a million events.
const CALLS: u32 = 835_000;

pub fn measure(harness: &Harness) -> Result<Table> {
    // All at once, so that their events are mingled in time as a job's are.
    let script = format!(
        r#"for rank in $(seq 0 {}); do
            RANK=$rank "$0" record --quiet -o "$1/" -- "$2" "$1/report$rank" mixed {CALLS} 1 &
        done; wait"#,
        RANKS - 1
    );
    let paths = [harness.acceltrace.into(), harness.out(), harness.workload()];
    let [acceltrace, out, workload] = paths.map(|path| path.display().to_string());
    harness
        .run_program(&Tracer::untraced(), &["sh", "-c", &script, &acceltrace, &out, &workload])?;

    let summary = Command::new(&acceltrace).args(["summary", "--json", &out]).read()?;
    let summary: Value = serde_json::from_str(&summary)?;
    let list = |rows: &Value| rows.as_array().cloned().unwrap_or_default();
    let rows = [list(&summary["calls"]), list(&summary["device"])].concat();
    let events: f64 = rows.iter().filter_map(|row| row["count"].as_f64()).sum();
    let ranks = list(&summary["ranks"]["members"]).len() as f64;

    let runs = harness.repeat(harness.rounds, |tracer| {
        let mut reader = processes::on_two_cores(&acceltrace)?;
        let read = || harness.run_reader(reader.args(["summary", &out]));
        (tracer.kind == Kind::Acceltrace).then(read).transpose()
    })?;
    let mut table = Table::new(format!("`summary` of {RANKS} ranks"));
    let ours = |figure: f64| runs.each(|run| run.as_ref().map(|_| figure));
    table.row("ranks", Target::AtLeast(RANKS.into()), ours(ranks));
    table.row("million calls and kernels", Target::AtLeast(RANKS.into()), ours(events / 1e6));
    table.row("seconds", Target::AtMost(5.0), runs.each(|run| Some(run.as_ref()?.wall_ns / 1e9)));
    table.row("CPU seconds", Target::None, runs.each(|run| Some(run.as_ref()?.cpu_ns / 1e9)));
    Ok(table)
}
