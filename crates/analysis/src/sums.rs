//! Sums over a trace's chunks, on all cores.

use std::sync::Mutex;

use acceltrace_trace::{Frame, FrameKind, Selection};
use rayon::prelude::*;
use rustc_hash::FxHashMap;

/// Runs `add_chunk` on each chunk, in parallel, and sums what they put in their maps.
pub fn sums<Key: std::hash::Hash + Eq + Send, Value: Default + Send>(
    selection: &Selection,
    kind: FrameKind,
    add_chunk: impl Fn(&Frame, &mut FxHashMap<Key, Value>) + Sync,
    merge: impl Fn(&mut Value, Value) + Sync,
) -> FxHashMap<Key, Value> {
    let all = Mutex::new(FxHashMap::<Key, Value>::default());
    selection.chunks(kind).collect::<Vec<_>>().into_par_iter().for_each(|(_, frame)| {
        let mut some = FxHashMap::default();
        add_chunk(frame, &mut some);
        let mut all = all.lock().expect("no holder panics");
        some.into_iter().for_each(|(key, value)| merge(all.entry(key).or_default(), value));
    });
    all.into_inner().expect("no holder panics")
}
