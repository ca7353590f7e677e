//! When the events that a command waited for let it go, in one trace.

use std::collections::VecDeque;

use acceltrace_trace::Nanos;
use rustc_hash::FxHashMap;

use super::events::{Handle, Op};

/// At least this many of the latest events are remembered, and as many waits in each queue.
const REMEMBERED: usize = 1 << 17;
/// An event from further back in its queue is taken to have been over in good time.
const LATEST_OPS: usize = 32;

#[derive(Clone, Copy)]
struct Signal {
    /// The start of the call that named it.
    time: Nanos,
    queue: Option<u64>,
}

#[derive(Default)]
struct Queue {
    /// Events, each with the start of the call that named it.
    waits: VecDeque<(Nanos, u64)>,
    /// The launch and the end of the last operations to start.
    latest: VecDeque<(Nanos, Nanos)>,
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
        self.signals.insert(event, Signal { time, queue });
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
        queue.latest.truncate(LATEST_OPS - 1);
        queue.latest.push_front((op.launch.map_or(now, |launch| launch.start), op.end));
        let Some(launch) = op.launch.filter(|_| !queue.waits.is_empty()) else { return Nanos(0) };
        let first =
            if op.in_order { 0 } else { queue.waits.partition_point(|wait| wait.0 < launch.start) };
        let own = first..queue.waits.partition_point(|wait| wait.0 <= launch.start);
        let (process, handle) = op.queue;
        let released = self.queues[&op.queue].waits.range(own.clone()).filter_map(|&(_, event)| {
            let event = (process, event);
            let signal = self.signals.get(&event).or_else(|| self.older_signals.get(&event))?;
            let Some(other) = signal.queue else { return Some(signal.time) };
            let other = self.queues.get(&(process, other)).filter(|_| other != handle)?;
            other.latest.iter().find(|(launch, _)| *launch <= signal.time).map(|&(_, end)| end)
        });
        let released = released.max().unwrap_or_default();
        self.queues.entry(op.queue).or_default().waits.drain(own);
        released
    }
}
