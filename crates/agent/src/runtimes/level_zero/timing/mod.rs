//! Device times.
//!
//! Each kernel, copy and fill signals an event that has timestamps: the program's, whose pool was
//! given them, or one of the agent's. The host reads it when the program has waited, and ten times
//! a second. If the device is about to overwrite an event that has not been read, it is first
//! told to save the times, so nothing ever waits for the device.

mod commands;
mod devices;
mod events;
mod executions;
mod flight;
mod objects;
mod saves;
mod stock;
mod timer;

use std::cell::Cell;
use std::sync::Mutex;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

pub use commands::{append, before_reset};
pub use events::create_pool;
pub use executions::execute;
pub use objects::Object;
use rustc_hash::FxHashMap;

use super::hooks::with_state;
use super::route::Route;
use crate::background;
use crate::guard::lock;
use crate::process::Process;
use crate::runtimes::common::collecting::ExitHandler;

const WATCH_INTERVAL: Duration = Duration::from_millis(100);
const IDLE_INTERVALS: u32 = 10;
/// How many running commands of a queue are looked past, after a wait and in the background.
const LOOK_PAST: [usize; 2] = [16, 1024];

#[derive(Default)]
pub struct Shared {
    timing: Mutex<Timing>,
    /// Spares a poll the lock.
    is_busy: AtomicBool,
}

#[derive(Default)]
struct Timing {
    /// Command queues too.
    lists: FxHashMap<u64, objects::List>,
    events: events::Events,
    flight: flight::Flight,
    /// While a graph is being captured, what is appended to an immediate list may not run.
    captures: u32,
    is_watched: bool,
    /// The driver may be shutting down, so only the program's own threads may call it.
    is_exiting: bool,
}

/// Where a list's or a queue's commands run.
#[derive(Clone, Copy)]
struct Engine {
    route: &'static Route,
    context: u64,
    device: u64,
    ordinal: u32,
    /// An engine that only copies cannot save timestamps.
    computes: bool,
    in_order: bool,
}

fn with_timing<T>(work: impl FnOnce(&'static Process, &mut Timing) -> Option<T>) -> Option<T> {
    thread_local! {
        /// Another tool's callback may call Level Zero from inside a call of the agent's.
        static HOLDING: Cell<bool> = const { Cell::new(false) };
    }
    if HOLDING.replace(true) {
        return None;
    }
    let outcome = with_state(|process, state| {
        let mut timing = lock(&state.timing.timing)?;
        let outcome = work(process, &mut timing);
        let is_busy = !timing.flight.is_empty();
        state.timing.is_busy.store(is_busy, Relaxed);
        if is_busy && !std::mem::replace(&mut timing.is_watched, true) {
            start_watching();
        }
        outcome
    });
    HOLDING.set(false);
    outcome.flatten()
}

/// What the program has seen to be over.
#[derive(Clone, Copy)]
pub enum Waited {
    Event,
    Queue,
    Other,
}

/// Whether a wait may find something to collect.
#[inline(always)]
fn is_busy(process: &Process) -> bool {
    process.runtimes.level_zero.timing.is_busy.load(Relaxed)
}

/// The program may die the moment that its wait returns.
#[inline(always)]
pub fn after_wait(waited: Waited, handle: u64) {
    if Process::existing().is_some_and(is_busy) {
        collect_after(waited, handle);
    }
}

fn collect_after(waited: Waited, handle: u64) {
    with_timing(|_, timing| {
        timing.flight.collect(LOOK_PAST[0]);
        match waited {
            Waited::Event => _ = timing.flight.settle(handle, u64::MAX, false),
            Waited::Queue => timing.flight.drained(timing.lists.get(&handle)?.lane?),
            Waited::Other => {}
        }
        Some(())
    });
}

#[cold]
fn start_watching() {
    static AT_EXIT: ExitHandler = ExitHandler::new(at_exit);
    AT_EXIT.register();
    background::spawn(watch);
}

/// Sees commands finish while the program is blocked, or never waits, and before the timer wraps.
fn watch() {
    let mut idle = 0;
    let mut goes_on = |timing: &mut Timing| {
        if !timing.is_exiting {
            idle = if timing.flight.is_empty() { idle + 1 } else { 0 };
            timing.flight.collect(LOOK_PAST[1]);
            timing.is_watched = idle < IDLE_INTERVALS;
        }
        timing.is_watched && !timing.is_exiting
    };
    let started_in = Process::existing();
    loop {
        std::thread::sleep(WATCH_INTERVAL);
        if !started_in.is_some_and(Process::is_current)
            || with_timing(|_, timing| Some(goes_on(timing))) == Some(false)
        {
            return;
        }
    }
}

extern "C" fn at_exit() {
    // A forked child inherits the handler, and has nothing to collect.
    Process::existing().inspect(|process| detach(process));
}

pub fn detach(_: &Process) {
    with_timing(|_, timing| {
        let is_first = !std::mem::replace(&mut timing.is_exiting, true);
        is_first.then(|| timing.flight.collect(usize::MAX))
    });
}
