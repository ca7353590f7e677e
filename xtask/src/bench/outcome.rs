//! What a run leaves behind: the workload's report and the tracer's output.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};
use serde::Deserialize;

use super::launch::Finished;
use super::tracer::{Kind, TRACE_FILE, Tracer};
use crate::command::CommandExt;

pub struct Outcome<F> {
    pub finished: Finished,
    pub report: Report<F>,
    pub output: Output,
    /// All the CPU time spent outside the program.
    pub recorder_cpu_ns: Option<f64>,
}

/// Written by `bench/driver.c` as it ends.
#[derive(Deserialize)]
pub struct Report<F> {
    pub cheap_calls: f64,
    pub kernels: f64,
    pub cpu_ns: f64,
    pub ended_ns: f64,
    /// The scenario's own.
    pub figures: F,
}

/// Each field is `None` for a tracer that does not tell.
pub struct Output {
    pub bytes: Option<f64>,
    pub dropped_records: Option<f64>,
    pub summary: Option<Summary>,
    /// Whether what runs beside the program was below the command that we started.
    pub recorder_is_visible: bool,
}

/// The part of `acceltrace summary --json` that we use.
#[derive(Deserialize)]
pub struct Summary {
    calls: Vec<Calls>,
    device: Vec<DeviceOps>,
    pub health: Health,
}

#[derive(Deserialize)]
struct Calls {
    name: String,
    count: f64,
}

#[derive(Deserialize)]
struct DeviceOps {
    kind: String,
    count: f64,
}

#[derive(Deserialize)]
pub struct Health {
    dropped_records: f64,
    pub discarded_calls: f64,
    pub cost: Cost,
}

#[derive(Deserialize)]
pub struct Cost {
    pub stalled_ns: f64,
    pub collecting_ns: f64,
    pub recorder_peak_bytes: f64,
}

impl Output {
    pub fn read(tracer: &Tracer, out: &Path, acceltrace: &Path) -> Result<Self> {
        let mut output = Self {
            bytes: tracer.writes_to_out().then(|| folder_bytes(out)).transpose()?,
            dropped_records: None,
            summary: None,
            recorder_is_visible: tracer.kind != Kind::Untraced,
        };
        match tracer.kind {
            Kind::Acceltrace => {
                let mut command = Command::new(acceltrace);
                let json = command.args(["summary", "--json"]).arg(out.join(TRACE_FILE)).read()?;
                let summary: Summary =
                    serde_json::from_str(&json).context("cannot read `summary --json`")?;
                output.dropped_records = Some(summary.health.dropped_records);
                output.summary = Some(summary);
            }
            Kind::Baseline => {
                let discarded = fs::read_to_string(out.join("discarded"))?;
                output.dropped_records = Some(discarded.trim().parse()?);
                output.recorder_is_visible = !out.join("borrowed-daemon").exists();
            }
            Kind::Untraced | Kind::Peer => {}
        }
        Ok(output)
    }
}

impl Summary {
    pub fn calls(&self, is_wanted: impl Fn(&str) -> bool) -> f64 {
        self.calls.iter().filter(|calls| is_wanted(&calls.name)).map(|calls| calls.count).sum()
    }

    pub fn kernels(&self) -> f64 {
        self.device.iter().filter(|ops| ops.kind == "kernel").map(|ops| ops.count).sum()
    }
}

pub fn folder_bytes(folder: &Path) -> Result<f64> {
    let mut total = 0.0;
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        let metadata = entry.metadata()?;
        total +=
            if metadata.is_dir() { folder_bytes(&entry.path())? } else { metadata.len() as f64 };
    }
    Ok(total)
}
