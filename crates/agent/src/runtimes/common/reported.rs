//! What runtimes have in common whose tool library reports device operations in late buffers.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use acceltrace_ring::monotonic_ns;
use acceltrace_ring::record::Launch;

use super::collecting::booked;
use crate::process::Process;
use crate::thread::Thread;

/// Shorter than the recorder's own interval, so that its rounds follow the flushes and find few
/// launches that they have to save as still in flight.
pub const FLUSH_INTERVAL: Duration = Duration::from_millis(80);

/// The id of the launch that the tool library knows by this number.
#[inline]
pub fn operation(process: &Process, correlation: u64) -> u64 {
    Launch::REPORTED | u64::from(process.id) << 44 | correlation & ((1 << 44) - 1)
}

/// In threads, as every runtime's are, and then in a block.
pub fn global_and_local([x, y, z, block @ ..]: [u32; 6]) -> ([u64; 3], [u64; 3]) {
    let block = block.map(u64::from);
    (std::array::from_fn(|axis| u64::from([x, y, z][axis]) * block[axis]), block)
}

/// The program may die the moment that its wait returns. A flush takes a part of a millisecond,
/// though, so a program that waits all the time leaves most of them to the background.
#[derive(Default)]
pub struct FlushBudget {
    flushes: AtomicU64,
    last_ns: AtomicU64,
}

impl FlushBudget {
    /// Flushes if that can be afforded, and books the time as the tracer's cost.
    pub fn spend(&self, thread: &Thread, flush: impl FnOnce()) {
        const SECOND: u64 = 1_000_000_000;
        /// These all flush, and then one a second does. Idle time earns no more, or a job that
        /// works in bursts would flush at every wait.
        const FIRST_WAITS: u64 = 32;
        let now = monotonic_ns();
        if self.flushes.load(Relaxed) < FIRST_WAITS || now >= self.last_ns.load(Relaxed) + SECOND {
            self.flushes.fetch_add(1, Relaxed);
            self.last_ns.store(now, Relaxed);
            booked(thread, flush);
        }
    }
}
