//! Records each launch, so that it is known even if the device's record never comes.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use acceltrace_ring::Tally;
use acceltrace_ring::record::Launch;

use super::callbacks::{Callback, Data, MADE_NODE};
use super::queues;
use crate::memory;
use crate::plan::{Param, Plan};
use crate::process::Process;
use crate::runtimes::common::reported::{self, global_and_local};
use crate::thread::Thread;

#[derive(Clone, Copy)]
pub enum Work {
    /// With the first of its six sizes.
    Kernel {
        sizes: Param,
    },
    Configured {
        config: Param,
    },
    /// With a count which, if zero, means that there is nothing to do.
    Copy(Option<Param>),
    Fill(Param),
    /// Any number of operations, such as a graph's.
    Several,
}

/// The start of a `CUlaunchConfig`.
#[derive(Clone, Copy)]
#[repr(C)]
struct Config {
    sizes: [u32; 6],
    _shared_bytes: u32,
    stream: u64,
}

/// A recent correlation number, counted on past the 32 bits that CUPTI keeps.
static RECENT: AtomicU64 = AtomicU64::new(1 << 32);

#[inline]
fn widened(correlation: u32) -> u64 {
    let recent = RECENT.load(Relaxed);
    recent.wrapping_add_signed((correlation.wrapping_sub(recent as u32) as i32).into())
}

pub fn saw_correlation(correlation: u32) {
    RECENT.fetch_max(widened(correlation), Relaxed);
}

/// The id of a launch.
#[inline]
pub fn operation(process: &Process, correlation: u32) -> u64 {
    reported::operation(process, widened(correlation))
}

/// Whether a call that the driver has accepted gave the device work, and is itself being recorded.
#[inline(always)]
pub fn launches(thread: &Thread, work: &Work, words: &[u64]) -> bool {
    let is_empty =
        matches!(*work, Work::Copy(Some(count)) | Work::Fill(count) if words[count] == 0);
    thread.depth.get() != 0 && !is_empty && !MADE_NODE.get()
}

/// # Safety
/// The driver has accepted the call, and the data is its callback's.
#[inline(always)]
pub unsafe fn record(
    thread: &Thread,
    work: &Work,
    plan: &Plan,
    words: &[u64],
    callback: &Callback,
    data: &Data,
) -> Option<()> {
    let mut stream = plan.queue.map_or(0, |queue| words[queue]);
    let (kind, sizes) = match *work {
        Work::Kernel { sizes } => {
            (Launch::KERNEL, Some(std::array::from_fn(|index| words[sizes + index] as u32)))
        }
        Work::Configured { config } => {
            // SAFETY: the driver has just read it.
            let config: Config = unsafe { memory::load(words[config]) };
            stream = config.stream;
            (Launch::KERNEL, Some(config.sizes))
        }
        Work::Copy(_) => (Launch::COPY, None),
        Work::Fill(_) => (Launch::FILL, None),
        Work::Several => (Launch::OTHER, None),
    };
    let name = if sizes.is_some() { data.kernel_name } else { std::ptr::null() };
    let stream =
        queues::Stream { context: data.context, handle: stream, per_thread: callback.per_thread };
    // SAFETY: CUPTI gives a launch's callback the kernel's name.
    let Some((queue, kernel)) =
        (unsafe { queues::of_launch(thread, stream, data.context_id, name) })
    else {
        thread.writer.count(Tally::Dropped, 1);
        return None;
    };
    let (global_size, local_size) = sizes.map(global_and_local).unwrap_or_default();
    let launch = Launch {
        operation: operation(thread.process, data.correlation),
        returned: thread.clock.ticks(),
        queue,
        kind,
        kernel,
        dimensions: if sizes.is_some() { 3 } else { 0 },
        global_size,
        local_size,
        ..Launch::default()
    };
    thread.writer.write_body(&launch, b"");
    let unflushed = &thread.process.runtimes.cuda.unflushed;
    if !unflushed.load(Relaxed) {
        unflushed.store(true, Relaxed);
    }
    Some(())
}
