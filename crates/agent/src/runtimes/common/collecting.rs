//! Collecting the device's times: its cost, and its last chance.

use std::sync::Once;

use acceltrace_ring::Tally;

use crate::thread::Thread;

/// Books the time that `work` takes as the tracer's cost.
pub fn booked(thread: &Thread, work: impl FnOnce()) {
    let began = thread.clock.ticks();
    work();
    thread.writer.count(Tally::Collecting, thread.clock.ticks().saturating_sub(began));
}

pub struct ExitHandler(Once, extern "C" fn());

impl ExitHandler {
    pub const fn new(handler: extern "C" fn()) -> Self {
        Self(Once::new(), handler)
    }

    /// Call it once the vendor's libraries have registered theirs, so that it runs before them.
    pub fn register(&self) {
        // SAFETY: the agent is never unloaded.
        self.0.call_once(|| _ = unsafe { libc::atexit(self.1) });
    }
}
