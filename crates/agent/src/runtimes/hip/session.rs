//! Starts and stops the tracing library, and flushes it so that a killed program loses little.

use std::sync::Mutex;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::time::Duration;

use acceltrace_ring::monotonic_ns;
use acceltrace_ring::record::Idle;

use super::outstanding::Count;
use super::route::{self, HIP};
use super::tracer::{Tracer, candidates, tracer};
use super::{State, commands, hip, roctracer, sdk, search};
use crate::guard::{guarded, lock};
use crate::process::Process;
use crate::runtimes::common::collecting::ExitHandler;
use crate::runtimes::common::reported::FLUSH_INTERVAL;
use crate::thread::Thread;
use crate::{background, libraries};

const FLUSHES_A_SWEEP: u32 = 12;
const MILLISECOND: u64 = 1_000_000;

/// The program had HIP before it had the agent, and may call it past the wrappers.
static CAME_LATE: AtomicBool = AtomicBool::new(false);
/// Held while the library is flushed in the background, switched or shut down.
static STEERING: Mutex<()> = Mutex::new(());

#[inline(always)]
pub fn came_late() -> bool {
    CAME_LATE.load(Relaxed)
}

/// `sdk_is_starting` if the program is about to start rocprofiler-sdk, which takes no tool after that.
#[cold]
pub fn start(process: &'static Process, state: &State, sdk_is_starting: bool) {
    let Some(control) = process.control().filter(|_| !state.tried.swap(true, Relaxed)) else {
        return;
    };
    // Any of them may have been unloaded.
    super::on_libraries_loaded();
    libraries::pin(HIP.address(hip::hipInit));
    let mut refusals = Vec::new();
    for tracer in candidates(sdk_is_starting) {
        // Threads that the library makes are not to take the program's signals.
        let (stem, outcome) = match tracer {
            Tracer::Sdk if sdk_is_starting => (sdk::SDK.stem, sdk::start(true)),
            Tracer::Sdk => (sdk::SDK.stem, background::without_signals(|| sdk::start(false))),
            Tracer::Roctracer => (
                roctracer::ROCTRACER.stem,
                background::without_signals(|| roctracer::start(control)),
            ),
        };
        match outcome {
            Err(why) => refusals.push(format!("{} {why}", tracer.name())),
            Ok(()) => {
                tracer.choose();
                state.active.store(true, SeqCst);
                let path = search::loaded(stem).unwrap_or_default();
                process.note(&format!("HIP's device operations come from {}", path.display()));
                static AT_EXIT: ExitHandler = ExitHandler::new(at_exit);
                AT_EXIT.register();
                background::spawn(watch);
                return;
            }
        }
    }
    let package = if route::is_rocm_7() { "rocprofiler-sdk" } else { "roctracer" };
    process.note_missing(&format!(
        "HIP's kernels and copies are not recorded: {}. Install the {package} package of the ROCm \
         release that the program uses, and if it is not beside HIP's runtime, set ROCM_PATH",
        refusals.join("; ")
    ));
}

/// Flushes until `patience` says that nothing more is worth waiting for. It gives how long, in
/// milliseconds, no record may arrive.
fn settle(state: &State, patience: impl Fn(Count) -> u64) -> Option<()> {
    let (mut arrivals, mut since) = (None, 0);
    loop {
        tracer()?.flush();
        let (count, arrived) = lock(&state.outstanding).map(|it| (it.count(), it.arrivals))?;
        if arrivals.replace(arrived) != Some(arrived) {
            since = monotonic_ns();
        }
        if monotonic_ns() - since >= patience(count) * MILLISECOND {
            return Some(());
        }
        std::thread::sleep(Duration::from_micros(200));
    }
}

pub fn flush_after_wait(state: &State) {
    let is_due =
        state.active.load(Relaxed) && lock(&state.outstanding).is_some_and(|it| !it.is_empty());
    if let Some(thread) = Thread::current().filter(|_| is_due) {
        state.flushes.spend(thread, || {
            let (_steering, until) = (lock(&STEERING), monotonic_ns() + 20 * MILLISECOND);
            if state.active.load(Relaxed) {
                settle(
                    state,
                    |count| if count.due != 0 && monotonic_ns() < until { 20 } else { 0 },
                );
            }
        });
    }
}

fn sweep(state: &State, is_the_end: bool) -> Option<()> {
    let idle = lock(&state.outstanding)?.sweep(monotonic_ns(), is_the_end);
    for number in idle {
        let thread = Thread::current()?;
        thread
            .writer
            .write_body(&Idle { operation: commands::operation(thread.process, number) }, b"");
    }
    Some(())
}

/// Has the device timed again, for a launch that `launching` already counts.
#[inline]
pub fn wake(state: &State) {
    if state.resting.load(SeqCst) {
        let _steering = lock(&STEERING);
        if state.resting.load(SeqCst) {
            tracer().map(|tracer| tracer.rest(false));
            state.resting.store(false, SeqCst);
        }
    }
}

/// Timing slows the device, so it stops while the recording is paused or between samples.
fn rest_if_idle(state: &State, tracer: Tracer) {
    if !state.resting.swap(true, SeqCst) {
        let is_idle = state.launching.load(SeqCst) == 0
            && lock(&state.outstanding).is_some_and(|it| it.is_empty());
        state.resting.store(is_idle && tracer.rest(true), SeqCst);
    }
}

fn watch() {
    let Some((process, tracer)) = Process::existing().zip(tracer()) else { return };
    let state = &process.runtimes.hip;
    for round in (0..FLUSHES_A_SWEEP).cycle() {
        std::thread::sleep(FLUSH_INTERVAL);
        let Some(_steering) = lock(&STEERING) else { continue };
        if !state.active.load(Relaxed) {
            return;
        }
        let Some(control) = process.control() else { return stop(state) };
        let arrivals = || lock(&state.outstanding).map(|it| it.arrivals);
        let before = arrivals();
        tracer.flush();
        if arrivals() != before {
            control.wake_recorder();
        } else if control.is_paused() || !control.is_timing() {
            rest_if_idle(state, tracer);
        }
        if round == 0 {
            sweep(state, false);
        }
    }
}

fn stop(state: &State) {
    match tracer() {
        Some(Tracer::Roctracer) => roctracer::stop(),
        _ => _ = sdk::rest(true),
    }
    state.resting.store(false, SeqCst);
    state.active.store(false, SeqCst);
    state.ended.store(true, SeqCst);
}

/// Takes the last records. Work that the program never waited for holds up its exit for a second.
pub fn conclude(state: &State) {
    let _steering = lock(&STEERING);
    if state.active.load(Relaxed) {
        let until = monotonic_ns() + 10_000 * MILLISECOND;
        settle(state, |count| match count {
            _ if monotonic_ns() > until => 0,
            Count { due: 1.., .. } => 5000,
            Count { sure: 1.., .. } => 1000,
            Count { is_in_doubt: true, .. } => 100,
            _ => 0,
        });
        stop(state);
        sweep(state, true);
    }
}

extern "C" fn at_exit() {
    guarded(|| Process::existing().map(detach));
}

/// Starts in a process that may have been using HIP for a while.
pub fn attach(process: &'static Process) {
    if HIP.is_loaded() {
        CAME_LATE.store(true, Relaxed);
        start(process, &process.runtimes.hip, false);
    }
}

pub fn detach(process: &Process) {
    conclude(&process.runtimes.hip);
}
