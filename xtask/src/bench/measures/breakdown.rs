//! `gaps` on a PyTorch profiler file, against HolisticTraceAnalysis's breakdown of the same time.

use std::fs;
use std::process::Command;

use anyhow::{Context, Result};
use serde::Deserialize;

use super::answers::run_with_peak;
use crate::bench::harness::Harness;
use crate::bench::processes::on_two_cores;
use crate::bench::table::{Table, Target};
use crate::bench::tracer::Kind;
use crate::command::CommandExt;
use crate::install::Venv;
use crate::workspace;

const MEGABYTES: u32 = 100;

const PEER: Venv =
    Venv { name: "hta", requirements: &["HolisticTraceAnalysis==0.5.0", "pandas<3"] };

/// Written by `bench/breakdown.py`.
#[derive(Deserialize)]
struct Breakdown {
    elapsed_ns: f64,
    idle_ns: f64,
}

#[derive(Deserialize)]
struct Gaps {
    devices: Vec<Device>,
}

#[derive(Deserialize)]
struct Device {
    idle_ns: f64,
}

pub fn measure(harness: &Harness) -> Result<Table> {
    PEER.install()?;
    let (scripts, folder) = (workspace::root().join("bench"), harness.out());
    workspace::empty_folder(&folder)?;
    let file = folder.join("profile.json");
    Command::new(PEER.python())
        .arg(scripts.join("kineto.py"))
        .arg(&file)
        .arg(MEGABYTES.to_string())
        .run()?;
    let answer = Command::new(harness.acceltrace).args(["gaps", "--json"]).arg(&file).read()?;
    let answer: Gaps = serde_json::from_str(&answer)?;
    let idle_ns = answer.devices.first().context("`gaps` found no device")?.idle_ns;

    let runs = harness.repeat(harness.rounds, |tracer| {
        if tracer.kind != Kind::Acceltrace {
            return Ok(None);
        }
        let report = folder.join("report");
        harness.run_reader(
            on_two_cores(PEER.python())?.arg(scripts.join("breakdown.py")).args([&file, &report]),
        )?;
        let theirs: Breakdown = serde_json::from_slice(&fs::read(report)?)?;
        let (ours, peak_bytes) = run_with_peak(harness, "gaps", &[&file])?;
        Ok(Some((ours.wall_ns, theirs, peak_bytes)))
    })?;

    let mut table = Table::new(format!("Breakdown: a PyTorch profiler file of {MEGABYTES} MB"));
    let mut row = |label, target, figure: &dyn Fn(f64, &Breakdown) -> f64| {
        table.row(
            label,
            target,
            runs.each(|run| run.as_ref().map(|(ours, theirs, _)| figure(*ours, theirs))),
        );
    };
    row("seconds", Target::None, &|ours, _| ours / 1e9);
    row("MB of JSON a second", Target::AtLeast(300.0), &|ours, _| {
        f64::from(MEGABYTES) / ours * 1e9
    });
    row("HolisticTraceAnalysis's seconds", Target::None, &|_, theirs| theirs.elapsed_ns / 1e9);
    row("times as fast", Target::AtLeast(15.0), &|ours, theirs| theirs.elapsed_ns / ours);
    row("idle time differs by, %", Target::AtMost(0.0), &|_, theirs| {
        (theirs.idle_ns - idle_ns).abs() / idle_ns * 100.0
    });
    let peak = runs.each(|run| Some(run.as_ref()?.2 / 1e6));
    table.row("peak MB", Target::AtMost(f64::from(MEGABYTES) / 2.0), peak);
    table.note("All of `acceltrace gaps`, against loading and `get_temporal_breakdown` without Python's imports.");
    Ok(table)
}
