//! When the events that a command waited for let it go, in one trace.

use std::collections::VecDeque;

use acceltrace_trace::Nanos;
use rustc_hash::FxHashMap;

use super::events::{Handle, Op};

/// At least this many of the latest events are remembered, and as many waits in each queue.
const REMEMBERED: usize = 1 << 17;

#[derive(Clone, Copy)]
enum Signal {
    Queue(u64),
    Host(Nanos),
}

#[derive(Default)]
struct Queue {
    /// Events, each with the start of the call that named it.
    waits: VecDeque<(Nanos, u64)>,
    /// The ends of the last operation to start, and of the one before.
    ends: [Nanos; 2],
}

#[derive(Default)]
pub(super) struct Dependencies {
    queues: FxHashMap<Handle, Queue>,
    signals: FxHashMap<Handle, Signal>,
    older_signals: FxHashMap<Handle, Signal>,
}

impl Dependencies {
    pub fn signal(&mut self, time: Nanos, event: Handle, queue: Option<u64>) {
        if self.signals.len() >= REMEMBERED {
            self.older_signals = std::mem::take(&mut self.signals);
        }
        self.signals.insert(event, queue.map_or(Signal::Host(time), Signal::Queue));
    }

    pub fn depend(&mut self, time: Nanos, queue: Handle, event: u64) {
        let waits = &mut self.queues.entry(queue).or_default().waits;
        if waits.len() >= REMEMBERED {
            waits.pop_front();
        }
        waits.push_back((time, event));
    }

    /// Takes in an operation that starts `now`, and gives the last moment at which the host or
    /// another queue held it back.
    pub fn start(&mut self, now: Nanos, op: &Op) -> Nanos {
        let queue = self.queues.entry(op.queue).or_default();
        queue.ends = [op.end, queue.ends[0]];
        let Some(launch) = op.launch.filter(|_| !queue.waits.is_empty()) else { return Nanos(0) };
        let first =
            if op.in_order { 0 } else { queue.waits.partition_point(|wait| wait.0 < launch.start) };
        let own = first..queue.waits.partition_point(|wait| wait.0 <= launch.start);
        let (process, handle) = op.queue;
        let released = self.queues[&op.queue].waits.range(own.clone()).filter_map(|&(_, event)| {
            let event = (process, event);
            match *self.signals.get(&event).or_else(|| self.older_signals.get(&event))? {
                Signal::Host(time) => Some(time),
                Signal::Queue(other) if other == handle => None,
                Signal::Queue(other) => {
                    self.queues.get(&(process, other))?.ends.into_iter().find(|&end| end <= now)
                }
            }
        });
        let released = released.max().unwrap_or_default();
        self.queues.entry(op.queue).or_default().waits.drain(own);
        released
    }
}
