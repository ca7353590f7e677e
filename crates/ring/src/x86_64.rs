//! What is particular to x86-64.

use std::arch::asm;
use std::arch::x86_64::{__cpuid, _rdtsc};

#[inline(always)]
pub fn read_counter() -> u64 {
    // SAFETY: reading the counter has no preconditions.
    unsafe { _rdtsc() }
}

pub fn counter_is_invariant() -> bool {
    __cpuid(0x8000_0007).edx & 1 << 8 != 0
}

/// Starts to take a cache line over from the core that last used it. Any address will do.
#[inline(always)]
pub fn prefetch_to_write(address: *const u64) {
    // SAFETY: a prefetch cannot fault, and changes nothing that a program can see.
    unsafe { asm!("prefetchw [{}]", in(reg) address, options(readonly, nostack, preserves_flags)) };
}

#[inline(always)]
pub fn prefetch_to_read(address: *const u64) {
    // SAFETY: as above.
    unsafe {
        asm!("prefetcht0 [{}]", in(reg) address, options(readonly, nostack, preserves_flags))
    };
}
