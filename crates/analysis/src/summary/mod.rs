//! Where the time went: by function on the host, and by kernel or command on the devices.

mod calls;
mod device;
mod tally;

use std::collections::BTreeMap;

use acceltrace_trace::{Exit, FrameKind, Process, Selection};
use serde::Serialize;

pub use self::calls::CallRow;
use self::calls::call_rows;
use self::device::device_rows;
pub use self::device::{DeviceRow, OpRow};
use crate::{Energy, Health, Memory, Ranks};

#[derive(Serialize)]
pub struct Summary {
    pub runs: Vec<Run>,
    pub processes: Vec<Process>,
    pub threads: usize,
    pub calls: Vec<CallRow>,
    pub device: Vec<OpRow>,
    pub device_span_ns: u64,
    pub device_busy_ns: u64,
    pub devices: Vec<DeviceRow>,
    pub energy: Vec<Energy>,
    /// For each process that allocated any.
    pub device_memory: Vec<Memory>,
    pub ranks: Ranks,
    pub health: Health,
}

#[derive(Serialize)]
pub struct Run {
    pub command: Vec<String>,
    pub host: String,
    pub start_ns: u64,
    pub wall_ns: u64,
    pub exit: Option<Exit>,
    /// It comes from another tool's file.
    pub imported: bool,
}

impl Summary {
    /// The time in calls, with that of one API's calls inside another's counted once.
    pub fn calls_ns(&self) -> u64 {
        let own = self.calls.iter().map(|row| row.timing.total_ns.saturating_sub(row.nested_ns));
        own.fold(0, u64::saturating_add)
    }

    pub fn of(selections: &[Selection]) -> Self {
        // The calls fill the time in which the operations' pass is down to one thread.
        let memory_and_calls =
            || (selections.iter().flat_map(Memory::of).collect(), call_rows(selections));
        let ((device, impossible, busy, devices), (device_memory, calls)) =
            rayon::join(|| device_rows(selections), memory_and_calls);
        let all_tables = || selections.iter().map(|selection| &selection.trace.catalog.tables);
        let processes = all_tables().flat_map(|tables| {
            tables.processes.iter().collect::<BTreeMap<_, _>>().into_values().cloned()
        });
        Self {
            runs: selections.iter().filter_map(run_of).collect(),
            processes: processes.collect(),
            threads: selections.iter().map(threads_with_calls).sum(),
            calls,
            device,
            device_span_ns: busy.span_ns,
            device_busy_ns: busy.busy_ns,
            devices,
            energy: Energy::of(selections),
            device_memory,
            ranks: Ranks::of(selections),
            health: Health { impossible_device_ops: impossible, ..Health::of(selections) },
        }
    }
}

pub fn run_of(Selection { trace, .. }: &Selection) -> Option<Run> {
    let recording = trace.catalog.tables.recording.as_ref()?;
    let ending = trace.commit.ending.as_ref();
    let exit = ending.and_then(|ending| ending.exit);
    // The last commit of a trace that was recovered is from whenever that happened.
    let end = if exit.is_some() || ending.is_some_and(|ending| ending.is_snapshot) {
        trace.commit.watermark
    } else {
        trace.frames.iter().map(|frame| frame.header.last()).max()?
    };
    let wall_ns = trace.catalog.host_clock.convert(end).since(recording.started);
    Some(Run {
        command: recording.command.clone(),
        host: recording.host.clone(),
        start_ns: recording.started.0,
        wall_ns,
        exit,
        imported: recording.imported,
    })
}

fn threads_with_calls(selection: &Selection) -> usize {
    selection
        .chunks(FrameKind::Calls)
        .map(|(_, frame)| frame.header.source())
        .collect::<rustc_hash::FxHashSet<_>>()
        .len()
}
