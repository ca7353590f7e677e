//! Live printing to a file, from start to exit, beside Intel's `sycl-trace`.

use std::fs;

use anyhow::{Result, ensure};

use super::ur_calls::{Release, releases, sycl_trace};
use crate::bench::harness::Harness;
use crate::bench::table::{Table, Target};
use crate::bench::tracer::{Kind, Tracer};

/// The program makes a little over twice as many UR calls, and a fiftieth as many submits.
const CALLS: u64 = 500_000;

const FLAGS: [&[&str]; 2] = [&["--ur.call"], &["--ur.call", "--sycl", "--print-format=verbose"]];

fn seconds(harness: &Harness, release: &Release, tool: &[&str]) -> Result<f64> {
    let finished = release.start(harness, &Tracer::untraced(), tool, CALLS)?;
    let bytes = fs::metadata(harness.log())?.len();
    ensure!(bytes > 2 * CALLS * 150, "{} printed only {bytes} bytes", tool[0]);
    Ok(finished.wall_ns / 1e9)
}

pub fn measure(harness: &Harness) -> Result<Table> {
    let (acceltrace, intels) = (harness.acceltrace.to_string_lossy(), sycl_trace());
    let mut table = Table::new("Printing a million UR calls and 11,000 submits to a file");
    for (release, name) in releases()?.iter().zip(["2025.3", "2026.2"]) {
        for flags in FLAGS {
            let time = |tool: &[&str]| seconds(harness, release, &[tool, flags].concat());
            let runs = harness.repeat(harness.rounds.min(3), |tracer| {
                let both = || Ok([time(&[&acceltrace, "sycl-trace"])?, time(&[&intels])?]);
                (tracer.kind == Kind::Acceltrace).then(both).transpose()
            })?;
            let of = |figure: fn([f64; 2]) -> f64| runs.each(|run| run.map(figure));
            table.row(
                &format!("{name}, `{}`: s", flags.join(" ")),
                Target::None,
                of(|[ours, _]| ours),
            );
            table.row(
                "the same under Intel's `sycl-trace`",
                Target::None,
                of(|[_, theirs]| theirs),
            );
            table.row("times as fast", Target::AtLeast(2.0), of(|[ours, theirs]| theirs / ours));
        }
    }
    Ok(table)
}
