//! What runtimes have in common whose tool library reports device operations in late buffers.

use std::hash::{DefaultHasher, Hasher};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use acceltrace_ring::record::{KernelName, Launch};
use acceltrace_ring::{Tally, monotonic_ns};
use rustc_hash::FxHashSet;

use crate::process::Process;
use crate::thread::Thread;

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

/// The kernels that the trace has been told of.
#[derive(Default)]
pub struct KernelNames(FxHashSet<u64>);

impl KernelNames {
    /// A kernel's handle is the hash of its name, which unlike an address is never used for another.
    pub fn handle(&mut self, process: &'static Process, name: &[u8]) -> u64 {
        let mut hasher = DefaultHasher::new();
        hasher.write(name);
        let handle = hasher.finish() | 1;
        if !self.0.contains(&handle) && process.define(&KernelName { handle, since: 0 }, name) {
            self.0.insert(handle);
        }
        handle
    }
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
            let began = thread.clock.ticks();
            flush();
            thread.writer.count(Tally::Collecting, thread.clock.ticks().saturating_sub(began));
        }
    }
}
