//! Visits the events of many chunks in time order, holding only the chunks that overlap.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};
use std::sync::mpsc::{Receiver, TryRecvError, sync_channel};

use rayon::Yield;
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
    let ahead = MOST_AT_ONCE.min(2 * rayon::current_num_threads() + 1);
    rayon::in_place_scope_fifo(|scope| {
        let load = &load;
        let mut started = items.iter().map(|item| {
            let (sender, receiver) = sync_channel(1);
            scope.spawn_fifo(move |_| drop(sender.send(load(item))));
            receiver
        });
        let mut coming: VecDeque<_> = started.by_ref().take(ahead).collect();
        // With no answer the load has panicked, which the scope passes on.
        while let Some(loaded) = coming.pop_front().and_then(wait_for) {
            coming.extend(started.next());
            visit(loaded)?;
        }
        Ok(())
    })
}

/// One of the pool's own threads must work while it waits, since it may be the only one.
fn wait_for<T>(receiver: Receiver<T>) -> Option<T> {
    loop {
        match receiver.try_recv() {
            Err(TryRecvError::Empty) if rayon::yield_now() == Some(Yield::Executed) => {}
            Ok(loaded) => return Some(loaded),
            Err(_) => return receiver.recv().ok(),
        }
    }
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
