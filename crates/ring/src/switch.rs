//! The switch that pauses a recording. The program, the recorder and the owner's commands all flip
//! it themselves, so that it takes effect at once; the recorder reads afterwards when they did.

use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicU8, AtomicU32, AtomicU64};

use crate::Control;

/// How many of the latest flips have their times kept.
pub const FLIPS_KEPT: u64 = 2048;
/// In bytes.
pub const LONGEST_TRIGGER: usize = 256;

#[repr(C, align(64))]
pub(crate) struct Switch {
    /// Odd while the recording is paused.
    flips: AtomicU64,
    /// Set between the windows of `--device-sample`.
    untimed: AtomicU32,
    sealed: AtomicU32,
    follows_profiler: AtomicU32,
    trigger_length: AtomicU32,
    trigger: [AtomicU8; LONGEST_TRIGGER],
    triggers_open: AtomicU32,
    ticks: [AtomicU64; FLIPS_KEPT as usize],
}

impl Control {
    #[inline(always)]
    pub fn is_paused(&self) -> bool {
        self.switch.flips.load(Relaxed) % 2 == 1
    }

    /// Says whether that changed anything.
    pub fn set_paused(&self, paused: bool) -> bool {
        // Read first, so that no call after a resumption seems to be from before it.
        let now = self.settings().clock.ticks();
        let flips = self.flips();
        if (flips % 2 == 1) == paused || !paused && self.is_sealed() {
            return false;
        }
        self.switch.ticks[(flips % FLIPS_KEPT) as usize].store(now, Relaxed);
        let next = flips.wrapping_add(1);
        // Whoever got in between made this same change.
        let flipped = self.switch.flips.compare_exchange(flips, next, SeqCst, SeqCst).is_ok();
        // The first resumption starts the clock of `--duration`.
        if flips % (FLIPS_KEPT / 4) == 1 {
            self.wake_recorder();
        }
        flipped
    }

    /// Whether the device is being timed now. It is, except between `--device-sample`'s windows.
    #[inline(always)]
    pub fn is_timing(&self) -> bool {
        self.switch.untimed.load(Relaxed) == 0
    }

    pub fn set_timing(&self, timing: bool) {
        self.switch.untimed.store((!timing).into(), SeqCst);
    }

    /// Makes a runtime's own calls to start and stop a profiler the recording's trigger.
    pub fn follow_profiler_calls(&self) {
        self.switch.follows_profiler.store(1, Relaxed);
    }

    pub fn follows_profiler_calls(&self) -> bool {
        self.switch.follows_profiler.load(Relaxed) != 0
    }

    /// Pauses for good.
    pub fn seal(&self) {
        self.switch.sealed.store(1, SeqCst);
        self.set_paused(true);
        self.skip_all();
    }

    pub fn is_sealed(&self) -> bool {
        self.switch.sealed.load(SeqCst) != 0
    }

    pub fn flips(&self) -> u64 {
        self.switch.flips.load(SeqCst)
    }

    /// Flips count from zero, and the even ones pause.
    pub fn ticks_of_flip(&self, flip: u64) -> u64 {
        self.switch.ticks[(flip % FLIPS_KEPT) as usize].load(Relaxed)
    }

    /// Names the range that the recording follows, before the program starts.
    pub fn set_trigger(&self, name: &[u8]) {
        self.switch.trigger.iter().zip(name).for_each(|(place, &byte)| place.store(byte, Relaxed));
        self.switch.trigger_length.store(name.len() as u32, Relaxed);
    }

    #[inline(always)]
    pub fn has_trigger(&self) -> bool {
        self.switch.trigger_length.load(Relaxed) != 0
    }

    pub fn is_trigger(&self, name: &[u8]) -> bool {
        let mut pairs = self.switch.trigger.iter().zip(name);
        self.switch.trigger_length.load(Relaxed) as usize == name.len()
            && pairs.all(|(place, &byte)| place.load(Relaxed) == byte)
    }

    /// Counts a trigger that began (1) or ended (-1). The recording runs while any is open.
    pub fn count_trigger(&self, change: i32) {
        let open = &self.switch.triggers_open;
        let mut count = open.fetch_add(change as u32, SeqCst).wrapping_add(change as u32);
        loop {
            self.set_paused(count == 0);
            // Another thread may have counted and flipped in between.
            let before = std::mem::replace(&mut count, open.load(SeqCst));
            if (before == 0) == (count == 0) {
                return;
            }
        }
    }
}
