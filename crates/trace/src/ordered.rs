//! Visits the events of many chunks in time order, holding only the chunks that overlap.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;

use rayon::prelude::*;
use rustc_hash::FxHashMap;

use crate::Nanos;

/// `chunks` each come with a time before which none of their events lies. `load` runs on several
/// threads, and gives a chunk's events in order, and anything that they refer to. Events at the
/// same time keep the order of their chunks.
pub fn in_time_order<Chunk: Sync, Event: Send, Shared: Send, Error>(
    mut chunks: Vec<(Nanos, Chunk)>,
    load: impl Fn(&Chunk) -> (Vec<(Nanos, Event)>, Shared) + Sync,
    mut visit: impl FnMut(Nanos, &Event, &Shared) -> Result<(), Error>,
) -> Result<(), Error> {
    chunks.sort_by_key(|(earliest, _)| *earliest);
    let mut loaded = FxHashMap::default();
    let mut next: BinaryHeap<Reverse<(Nanos, usize, usize)>> = BinaryHeap::new();
    let at_once = 2 * rayon::current_num_threads();
    for first in (0..chunks.len()).step_by(at_once) {
        let batch = &chunks[first..chunks.len().min(first + at_once)];
        for (number, run) in
            (first..).zip(batch.par_iter().map(|(_, chunk)| load(chunk)).collect::<Vec<_>>())
        {
            if let Some((time, _)) = run.0.first() {
                next.push(Reverse((*time, number, 0)));
                loaded.insert(number, run);
            }
        }
        let horizon = chunks.get(first + at_once).map(|(earliest, _)| *earliest);
        while let Some(mut top) =
            next.peek_mut().filter(|top| horizon.is_none_or(|horizon| top.0.0 < horizon))
        {
            let Reverse((time, number, index)) = *top;
            let (events, shared) = &loaded[&number];
            visit(time, &events[index].1, shared)?;
            match events.get(index + 1) {
                Some((time, _)) => *top = Reverse((*time, number, index + 1)),
                None => {
                    PeekMut::pop(top);
                    loaded.remove(&number);
                }
            }
        }
    }
    Ok(())
}
