//! Makes one job of several traces: one time line, and only the ranks that are asked for.

use crate::{DeviceId, FrameKind, Note, ThreadId, Trace};

/// A host's traces whose clocks began closer together than this have the very same clock, which is
/// exact where the wall clock is not. A time namespace or a reboot gives a host another.
const SAME_CLOCK_NS: u64 = 1_000_000_000;

/// Moves traces onto the clock that began first, through each one's wall clock.
pub fn align(traces: &mut [Trace]) {
    let mut clocks: Vec<(String, u64)> = Vec::new();
    let mut origin_of = |trace: &Trace| {
        let recording = trace.catalog.tables.recording.as_ref()?;
        let origin = recording
            .started_unix_ns
            .checked_sub(recording.started.0)
            .filter(|&origin| origin != 0)?;
        let is_same = |(host, known): &&(String, u64)| {
            // Another tool's file may count from its own start.
            let within = if recording.imported { 1 } else { SAME_CLOCK_NS };
            *host == recording.host && known.abs_diff(origin) < within
        };
        clocks.iter().find(is_same).map(|&(_, known)| known).or_else(|| {
            clocks.push((recording.host.clone(), origin));
            Some(origin)
        })
    };
    let origins: Vec<_> = traces.iter().map(&mut origin_of).collect();
    let first = origins.iter().flatten().copied().min().unwrap_or(0);
    for (trace, origin) in traces.iter_mut().zip(origins) {
        if let Some(shift @ 1..) = origin.map(|origin| origin - first) {
            trace.read_tables(shift);
            let text = format!(
                "{} clocks were lined up by the hosts' wall clocks, and agree only as well as those do",
                clocks.len()
            );
            trace.catalog.tables.notes.insert(Note { text, missing: false });
        }
    }
}

impl Trace {
    /// Leaves out every process that has none of these ranks, and says whether any is left.
    pub fn keep_ranks(&mut self, ranks: &[u32]) -> bool {
        let tables = &mut self.catalog.tables;
        tables.ranks.retain(|_, rank| ranks.contains(rank));
        tables.processes.retain(|process, _| tables.ranks.contains_key(process));
        tables.threads.retain(|_, thread| tables.ranks.contains_key(&thread.process));
        tables.device_owners.retain(|_, process| tables.ranks.contains_key(process));
        self.frames.retain(|frame| match (frame.header.kind(), frame.header.source()) {
            (Some(FrameKind::Calls), thread) => tables.threads.contains_key(&ThreadId(thread)),
            (Some(FrameKind::DeviceOps), id) => tables.device_owners.contains_key(&DeviceId(id)),
            _ => true,
        });
        self.is_narrowed = true;
        !tables.ranks.is_empty()
    }
}
