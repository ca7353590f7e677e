//! The clock that CUPTI stamps records by: the agent's, until a profiler in the program wants its own.

use std::sync::Mutex;

use acceltrace_ring::{Clock, monotonic_ns};

use super::cupti::{self, Cupti};
use super::records::KINDS;
use crate::guard::lock;
use crate::runtimes::common::vendor_clock::{Line, read_both};

pub type TimeSource = extern "C" fn() -> u64;

/// A clock other than the agent's, with a reading of both from when CUPTI began to use it.
static FOREIGN: Mutex<Option<(TimeSource, [u64; 2])>> = Mutex::new(None);
static OWN: Mutex<Clock> = Mutex::new(Clock::Monotonic);

extern "C" fn counter() -> u64 {
    Clock::Counter.ticks()
}

extern "C" fn monotonic() -> u64 {
    monotonic_ns()
}

pub fn use_own(cupti: &Cupti, clock: Clock) {
    if let Some((mut own, mut foreign)) = lock(&OWN).zip(lock(&FOREIGN)) {
        (*own, *foreign) = (clock, None);
    }
    let source: TimeSource = if clock == Clock::Counter { counter } else { monotonic };
    // SAFETY: it takes a callback with this signature.
    unsafe { cupti::call(cupti.register_clock, [source as usize as u64]) };
}

/// Has CUPTI stamp records as a profiler in the program expects. No record may be outstanding.
pub fn use_foreign(cupti: &Cupti, source: TimeSource, enabled: impl Fn(u32) -> bool) -> Option<()> {
    let own = *lock(&OWN)?;
    let now @ [theirs, ours] = read_both(|| source(), own);
    // PyTorch reads the same counter.
    let wanted = (theirs.abs_diff(ours) > 100_000).then_some((source, now));
    let address = |clock: Option<(TimeSource, _)>| clock.map(|(source, _)| source as usize);
    if address(wanted) != address(*lock(&FOREIGN)?) {
        let kinds = || KINDS.into_iter().filter(|&kind| enabled(kind));
        kinds().for_each(|kind| _ = cupti.switch(kind, false));
        // SAFETY: it takes a callback with this signature.
        unsafe { cupti::call(cupti.register_clock, [source as usize as u64]) };
        *lock(&FOREIGN)? = wanted;
        kinds().for_each(|kind| _ = cupti.switch(kind, true));
    }
    Some(())
}

/// Turns CUPTI's recent times into ticks. Zero means that there is no time.
pub fn to_ticks(own: Clock) -> impl Fn(u64) -> u64 {
    let foreign = lock(&FOREIGN).and_then(|foreign| *foreign);
    let line = foreign.map(|(source, then)| Line::through(then, read_both(|| source(), own)));
    move |time| line.map_or(time, |line| line.ticks(time))
}
