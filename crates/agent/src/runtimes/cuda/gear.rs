//! Switches off what CUPTI does for the agent while a pause or `--device-sample` has no use for it.
//!
//! A launch has to find CUPTI on, so the program's own threads switch it on. Only the background
//! switches it off, which spares a window that opens and closes all the time the switching.

use std::sync::Mutex;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicU8, AtomicU32};

use acceltrace_ring::{Control, Tally};

use super::hooks::{unseen, with_state};
use super::records::KINDS;
use super::{callbacks, cupti, guests};
use crate::guard::lock;
use crate::process::Process;
use crate::thread::Thread;

/// Each has less on than the one before. Graphs' nodes and destroyed objects are always reported.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum Gear {
    /// Callbacks for calls, and the device's records.
    Timing,
    /// Callbacks for calls.
    Calls,
    Off,
}

#[derive(Default)]
pub struct Gearbox {
    gear: AtomicU8,
    /// For each gear that has something on, how many open calls rely on it.
    holds: [AtomicU32; 2],
    shifting: Mutex<()>,
}

impl Gear {
    #[inline(always)]
    fn wanted_by(control: &Control) -> Self {
        match control.is_timing() {
            _ if control.is_paused() => Self::Off,
            true => Self::Timing,
            false => Self::Calls,
        }
    }
}

impl Gearbox {
    #[inline(always)]
    fn gear(&self) -> Gear {
        match self.gear.load(SeqCst) {
            0 => Gear::Timing,
            1 => Gear::Calls,
            _ => Gear::Off,
        }
    }

    /// Keeps at least this much on until [`Self::release`]. False, with nothing held, if it is off.
    #[inline(always)]
    pub fn hold(&self, gear: Gear) -> bool {
        self.holds[gear as usize].fetch_add(1, SeqCst);
        let is_on = self.gear() <= gear;
        if !is_on {
            self.release(gear);
        }
        is_on
    }

    #[inline(always)]
    pub fn release(&self, gear: Gear) {
        self.holds[gear as usize].fetch_sub(1, SeqCst);
    }

    /// Keeps the gear as it is while `work` changes how CUPTI is set up.
    pub fn undisturbed<T>(&self, work: impl FnOnce() -> T) -> T {
        let _shifting = lock(&self.shifting);
        work()
    }
}

/// Switches on whatever the recording needs now.
#[inline(always)]
pub fn catch_up(thread: &Thread) {
    let gear = thread.process.runtimes.cuda.gearbox.gear();
    if gear != Gear::Timing && Gear::wanted_by(thread.control) < gear {
        catch_up_now(thread);
    }
}

#[cold]
fn catch_up_now(thread: &Thread) {
    let began = thread.clock.ticks();
    with_state(|process, _| shift(process, false));
    thread.writer.count(Tally::Collecting, thread.clock.ticks().saturating_sub(began));
}

/// Goes to the gear that the recording and a profiler in the program need.
pub fn shift(process: &Process, may_switch_off: bool) -> Option<()> {
    let (state, gearbox) = (&process.runtimes.cuda, &process.runtimes.cuda.gearbox);
    let _shifting = lock(&gearbox.shifting)?;
    (state.active.load(Relaxed) && !state.ended.load(Relaxed)).then_some(())?;
    let (cupti, control, old) = (cupti::current()?, process.control()?, gearbox.gear());
    let new = if guests::is_at_work() { Gear::Timing } else { Gear::wanted_by(control) };
    (new < old || new > old && may_switch_off).then_some(())?;
    if new > old {
        // Either a call sees the new gear, or its hold is seen here.
        gearbox.gear.store(new as u8, SeqCst);
        if gearbox.holds[..new as usize].iter().any(|holds| holds.load(SeqCst) != 0) {
            gearbox.gear.store(old as u8, SeqCst);
            return None;
        }
    }
    unseen(|| {
        if old == Gear::Timing || new == Gear::Timing {
            KINDS.into_iter().for_each(|kind| _ = cupti.switch(kind, new == Gear::Timing));
        }
        if old == Gear::Off || new == Gear::Off {
            callbacks::switch_calls(cupti, control.settings().all_calls, old == Gear::Off);
        }
    });
    gearbox.gear.store(new as u8, SeqCst);
    Some(())
}
