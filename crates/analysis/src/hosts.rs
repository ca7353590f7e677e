//! One time line for the traces of several hosts.

use acceltrace_trace::Selection;
use rustc_hash::FxHashMap;

/// What to add to each trace's times. Each host's clock starts at its boot, so hosts are lined up
/// by their wall clocks.
pub fn host_shifts(selections: &[Selection]) -> Vec<u64> {
    let mut hosts = FxHashMap::default();
    let boots = selections.iter().map(|selection| {
        let recording = selection.trace.catalog.tables.recording.as_ref()?;
        let boot = recording.started_unix_ns.checked_sub(recording.started.0)?;
        Some(*hosts.entry(&recording.host).or_insert(boot))
    });
    let boots: Vec<Option<u64>> = boots.collect();
    let first = boots.iter().flatten().min();
    boots.iter().map(|boot| boot.zip(first).map_or(0, |(boot, first)| boot - first)).collect()
}
