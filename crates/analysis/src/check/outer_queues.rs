//! The queues of an API that runs on another. A trace describes only the back end's.

use acceltrace_trace::ThreadId;
use rustc_hash::FxHashMap;

use super::Queues;
use crate::step::Step;

#[derive(Default)]
pub(super) struct OuterQueues {
    /// The queue that each thread's outermost call submits to.
    open: FxHashMap<ThreadId, u64>,
    /// The back end's queue that each was first seen to use.
    beneath: FxHashMap<u64, u64>,
}

impl OuterQueues {
    /// Gives an outer queue the facts of the one beneath it, from its first command on.
    #[inline]
    pub fn take(&mut self, step: &Step, nested: bool, queues: &mut Queues) {
        let queue = step.param(step.shape.queue).filter(|_| step.shape.submits());
        let is_outer =
            |queue: &u64| !queues.contains_key(queue) || self.beneath.contains_key(queue);
        if nested {
            queue.and_then(|inner| self.join(step.call.thread, inner, queues));
        } else if let Some(outer) = queue.filter(is_outer) {
            self.open.insert(step.call.thread, outer);
        } else if !self.open.is_empty() {
            self.open.remove(&step.call.thread);
        }
    }

    fn join(&mut self, thread: ThreadId, inner: u64, queues: &mut Queues) -> Option<()> {
        let (&outer, &facts) = self.open.get(&thread).zip(queues.get(&inner))?;
        let is_only_one = *self.beneath.entry(outer).or_insert(inner) == inner;
        // One that spreads its commands over several may run them in any order.
        queues.entry(outer).or_insert(facts).in_order &= facts.in_order && is_only_one;
        Some(())
    }
}
