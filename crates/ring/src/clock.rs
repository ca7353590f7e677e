//! The clock that stamps records. What is particular to x86-64 in this crate is here.

use rustix::time::{ClockId, clock_gettime};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u32)]
pub enum Clock {
    /// The processor's time-stamp counter.
    Counter = 0,
    Monotonic = 1,
}

impl Clock {
    /// The counter, unless it may differ between cores or change its rate.
    pub fn best() -> Self {
        const INVARIANT: u32 = 1 << 8;
        // The kernel takes the counter off this list when it sees it misbehave.
        let listed = std::fs::read_to_string(
            "/sys/devices/system/clocksource/clocksource0/available_clocksource",
        );
        let trusted = match listed {
            Ok(sources) => sources.split_whitespace().any(|source| source == "tsc"),
            Err(_) => std::arch::x86_64::__cpuid(0x8000_0007).edx & INVARIANT != 0,
        };
        if trusted { Self::Counter } else { Self::Monotonic }
    }

    #[inline(always)]
    pub fn ticks(self) -> u64 {
        match self {
            // SAFETY: reading the counter has no preconditions.
            Self::Counter => unsafe { std::arch::x86_64::_rdtsc() },
            Self::Monotonic => monotonic_ns(),
        }
    }
}

#[inline(never)]
pub fn monotonic_ns() -> u64 {
    let now = clock_gettime(ClockId::Monotonic);
    now.tv_sec as u64 * 1_000_000_000 + now.tv_nsec as u64
}
