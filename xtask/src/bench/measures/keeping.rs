//! Memory and disk over a very long run under `--keep`.

use std::thread::sleep;
use std::time::Duration;

use anyhow::{Result, ensure};
use serde::de::IgnoredAny;

use crate::bench::harness::{Harness, Scenario};
use crate::bench::outcome::folder_bytes;
use crate::bench::processes::peak_bytes;
use crate::bench::table::{Table, Target};
use crate::bench::tracer::{Kind, Tracer};

const CALLS: u64 = 1_000_000_000;
const KEPT_MB: f64 = 50.0;
/// Each with how many megabytes it may seem to grow by. The disk's peaks are brief, and can be missed.
const WATCHED: [(&str, f64); 3] =
    [("program's memory", 1.0), ("recorder's memory", 5.0), ("disk", 10.0)];

struct Run {
    /// In megabytes: the peaks of the run's first quarter, and of all of it.
    peaks: [[f64; 2]; WATCHED.len()],
    calls_accounted_for: Option<f64>,
}

pub fn measure(harness: &Harness) -> Result<Table> {
    let runs = harness.repeat(1, |tracer| {
        (tracer.kind == Kind::Acceltrace).then(|| watch(harness, tracer)).transpose()
    })?;
    let mut table = Table::new(format!("A billion cheap calls under `--keep {KEPT_MB}MB`"));
    for (index, (name, slack)) in WATCHED.into_iter().enumerate() {
        let peak = |part: usize| runs.each(|run| Some(run.as_ref()?.peaks[index][part]));
        table.row(&format!("{name}, peak MB"), Target::None, peak(1));
        let growth = peak(1).join(&peak(0), |all, early| all - early);
        table.row("  of that, after the first quarter", Target::AtMost(slack), growth);
    }
    let unaccounted =
        runs.each(|run| Some((CALLS as f64 - run.as_ref()?.calls_accounted_for?).max(0.0)));
    table.row("calls neither kept nor counted as discarded", Target::AtMost(0.0), unaccounted);
    Ok(table)
}

fn watch(harness: &Harness, tracer: &Tracer) -> Result<Run> {
    let tracer = tracer.with_options(&["--keep", &format!("{KEPT_MB}MB")]);
    let mut running =
        harness.start(&tracer, Scenario { name: "calls", count: CALLS, threads: 1 })?;
    let program = harness.wait_until_ready(&mut running)?;
    let mut samples = Vec::new();
    while !running.has_ended()? {
        sleep(Duration::from_millis(10));
        samples.push([
            peak_bytes(program),
            peak_bytes(running.pid()),
            folder_bytes(&harness.out()).ok(),
        ]);
    }
    ensure!(samples.len() > 100, "the run was too short to watch");
    let peak = |index: usize, count: usize| {
        samples[..count].iter().filter_map(|sample| sample[index]).fold(0.0, f64::max) / 1e6
    };
    let peaks = std::array::from_fn(|index| [4, 1].map(|part| peak(index, samples.len() / part)));
    let summary = harness.finish::<IgnoredAny>(&tracer, running)?.output.summary;
    let calls_accounted_for = summary.map(|it| it.calls(|_| true) + it.health.discarded_calls);
    Ok(Run { peaks, calls_accounted_for })
}
