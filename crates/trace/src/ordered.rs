//! Visits the events of many chunks in time order, holding only the chunks that overlap.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use rayon::prelude::*;
use rustc_hash::FxHashMap;

use crate::Nanos;

/// Past this, the one thread that visits cannot keep up, and more would only take memory.
const MOST_AT_ONCE: usize = 16;

/// Loads items on several threads, while this one visits those that came before.
pub fn in_order<Item: Sync, Loaded: Send, Error>(
    items: &[Item],
    load: impl Fn(&Item) -> Loaded + Sync,
    mut visit: impl FnMut(Loaded) -> Result<(), Error>,
) -> Result<(), Error> {
    let mut ready = Vec::new();
    for batch in items.chunks(MOST_AT_ONCE.min(2 * rayon::current_num_threads())) {
        let earlier = std::mem::take(&mut ready);
        rayon::in_place_scope(|scope| {
            scope.spawn(|_| ready = batch.par_iter().with_max_len(1).map(&load).collect());
            earlier.into_iter().try_for_each(&mut visit)
        })?;
    }
    ready.into_iter().try_for_each(visit)
}

/// `chunks` each come with a time before which none of their events lies. `load` runs on several
/// threads, and gives a chunk's events in order, and anything that they refer to. Events at the
/// same time keep the order of their chunks.
pub fn in_time_order<Chunk: Sync, Event: Send, Shared: Send, Error>(
    mut chunks: Vec<(Nanos, Chunk)>,
    load: impl Fn(&Chunk) -> (Vec<(Nanos, Event)>, Shared) + Sync,
    mut visit: impl FnMut(Nanos, &Event, &Shared) -> Result<(), Error>,
) -> Result<(), Error> {
    chunks.sort_by_key(|(earliest, _)| *earliest);
    let (mut loaded, mut count) = (FxHashMap::default(), 0);
    // The time, chunk and index of each chunk's next event.
    let mut next: BinaryHeap<Reverse<(Nanos, usize, usize)>> = BinaryHeap::new();
    let merge = |run: (Vec<(Nanos, Event)>, Shared)| {
        if let Some((time, _)) = run.0.first() {
            next.push(Reverse((*time, count, 0)));
            loaded.insert(count, run);
        }
        count += 1;
        let horizon = (chunks.get(count).map_or(Nanos(u64::MAX), |(earliest, _)| *earliest), count);
        let first_in = |next: &BinaryHeap<Reverse<(Nanos, usize, usize)>>| {
            next.peek().map_or(horizon, |&Reverse((time, number, _))| horizon.min((time, number)))
        };
        while first_in(&next) < horizon
            && let Some(Reverse((_, number, mut index))) = next.pop()
        {
            // A chunk's events come in runs, which need no look at the other chunks.
            let ((events, shared), rival) = (&loaded[&number], first_in(&next));
            while let Some((time, event)) =
                events.get(index).filter(|(time, _)| (*time, number) < rival)
            {
                visit(*time, event, shared)?;
                index += 1;
            }
            match events.get(index) {
                Some((time, _)) => next.push(Reverse((*time, number, index))),
                None => drop(loaded.remove(&number)),
            }
        }
        Ok(())
    };
    in_order(&chunks, |(_, chunk)| load(chunk), merge)
}
