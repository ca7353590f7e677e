//! Shares CUPTI with a profiler in the program, such as `torch.profiler`, Proton or JAX's.
//!
//! CUPTI has room for one subscriber, one pair of buffer callbacks and one clock. So the functions
//! that set them are redirected: the agent keeps the subscription and passes on the callbacks that
//! the guest asked for, and while the guest records, the agent reads the guest's buffers.

mod copies;
mod requests;

use std::ffi::c_void;
use std::sync::atomic::Ordering::{Acquire, Relaxed};
use std::sync::atomic::{AtomicBool, AtomicU64};

use acceltrace_ring::monotonic_ns;
pub use copies::{take_over, unite_copies};

/// How long after it stops a guest is left to collect its last buffers itself.
const GRACE_NS: u64 = 1_000_000_000;
const DOMAINS: usize = 8;
const IDS: usize = 1024;

/// What the guest has asked for. Functions are null until it gives them.
struct Guest {
    callback: AtomicU64,
    user_data: AtomicU64,
    /// A bit for each domain's each id.
    callbacks: [[AtomicU64; IDS / 64]; DOMAINS],
    buffer_source: AtomicU64,
    buffer_sink: AtomicU64,
    clock: AtomicU64,
    /// A bit for each kind of record.
    kinds: AtomicU64,
    stopped_ns: AtomicU64,
    asked_ns: AtomicU64,
    /// The process is exiting, so the guest's objects may be gone.
    dismissed: AtomicBool,
}

// SAFETY: it is all atomics, for which zeros are valid.
static GUEST: Guest = unsafe { std::mem::zeroed() };

type BufferSource = unsafe extern "C" fn(*mut u64, *mut usize, *mut usize);
type BufferSink = unsafe extern "C" fn(u64, u32, u64, usize, usize);

fn is_subscribed() -> bool {
    GUEST.callback.load(Relaxed) != 0
}

pub fn wants(kind: u32) -> bool {
    GUEST.kinds.load(Relaxed) & bit(kind.into()) != 0
}

fn is_recording() -> bool {
    GUEST.kinds.load(Relaxed) != 0 && !GUEST.dismissed.load(Relaxed)
}

pub fn has_the_buffers() -> bool {
    let stopped = GUEST.stopped_ns.load(Relaxed);
    is_recording() || stopped != 0 && monotonic_ns() < stopped + GRACE_NS
}

/// Whether it relies on the agent to leave CUPTI as it is.
pub fn is_at_work() -> bool {
    let asked = GUEST.asked_ns.load(Relaxed);
    has_the_buffers() || asked != 0 && monotonic_ns() < asked + GRACE_NS
}

#[inline(always)]
pub fn wants_callback(domain: u32, id: u32) -> bool {
    word_for(domain, id).is_some_and(|word| word.load(Relaxed) & bit(id.into()) != 0)
}

pub fn dismiss() {
    GUEST.dismissed.store(true, Relaxed);
}

pub fn buffer_source() -> Option<BufferSource> {
    // SAFETY: the word is null, or the guest's callback.
    let source: Option<BufferSource> =
        unsafe { std::mem::transmute(GUEST.buffer_source.load(Acquire)) };
    source.filter(|_| is_recording())
}

pub fn buffer_sink() -> Option<BufferSink> {
    // SAFETY: the word is null, or the guest's callback.
    let sink: Option<BufferSink> = unsafe { std::mem::transmute(GUEST.buffer_sink.load(Acquire)) };
    sink.filter(|_| !GUEST.dismissed.load(Relaxed))
}

fn bit(number: u64) -> u64 {
    1 << (number % 64)
}

fn word_for(domain: u32, id: u32) -> Option<&'static AtomicU64> {
    GUEST.callbacks.get(domain as usize)?.get(id as usize / 64)
}

/// # Safety
/// The arguments are those of a callback from CUPTI.
#[inline(always)]
pub unsafe fn forward_callback(domain: u32, id: u32, data: *const c_void) {
    type Callback = Option<unsafe extern "C" fn(u64, u32, u32, *const c_void)>;
    // SAFETY: the word is null or the guest's callback, to which the call is passed on as it came.
    unsafe {
        if let Some(theirs) = std::mem::transmute::<u64, Callback>(GUEST.callback.load(Acquire))
            && wants_callback(domain, id)
        {
            theirs(GUEST.user_data.load(Relaxed), domain, id, data);
        }
    }
}
