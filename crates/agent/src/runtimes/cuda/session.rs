//! Starts and stops CUPTI, and flushes it so that a killed program loses little.

use std::sync::atomic::Ordering::Relaxed;

use acceltrace_ring::Tally;
use acceltrace_ring::record::AllReported;

use super::cupti::{self, Cupti};
use super::hooks::{unseen, with_state};
use super::route::call_driver;
use super::{State, activity, callbacks, cu, guests, search, switches};
use crate::background;
use crate::guard::lock;
use crate::process::Process;
use crate::runtimes::common::collecting::ExitHandler;
use crate::runtimes::common::loaded;
use crate::runtimes::common::reported::FLUSH_INTERVAL;
use crate::thread::Thread;

const QUERIES_LEFT_OUT: &str = "CUDA's queries, and the driver calls that its runtime makes, are \
    left out; --all-calls records them";

/// The driver calls this as it starts, from the library in `CUDA_INJECTION64_PATH`.
#[unsafe(no_mangle)]
extern "C" fn InitializeInjection() -> i32 {
    // NVIDIA's OpenCL calls it too, and has no use for CUPTI. Beside that, `cuInit` starts it.
    if !loaded::any(|library| library.file_name().starts_with(b"libnvidia-opencl")) {
        with_state(|process, state| start(process, state, None));
    }
    1
}

/// Uses the `chosen` copy of CUPTI, or else the best one.
pub fn start(process: &'static Process, state: &State, chosen: Option<&'static Cupti>) {
    let Some(control) = process.control().filter(|_| !state.tried.swap(true, Relaxed)) else {
        return;
    };
    if !control.settings().all_calls {
        process.note(QUERIES_LEFT_OUT);
    }
    if begin(process, state, chosen) {
        static AT_EXIT: ExitHandler = ExitHandler::new(at_exit);
        AT_EXIT.register();
        background::spawn(watch);
    }
}

fn begin(process: &'static Process, state: &State, chosen: Option<&'static Cupti>) -> bool {
    let mut refusal = None;
    let mut works = |cupti: &'static Cupti| {
        let outcome = unseen(|| subscribe(process, cupti));
        outcome.map_err(|status| _ = refusal.get_or_insert((cupti, status))).is_ok()
    };
    let active = match chosen.or(cupti::current()) {
        Some(cupti) => works(cupti),
        None => search::copies().any(works),
    };
    state.active.store(active, Relaxed);
    if !active {
        let why = match refusal {
            None => search::remedy(),
            Some((_, status))
                if status as u64 == cu::CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED =>
            {
                "another profiler had CUPTI first. Start recording before it, or run without it"
                    .into()
            }
            Some((cupti, status)) => refused(cupti, status),
        };
        note_no_records(process, &why);
    }
    active
}

pub fn refused(cupti: &Cupti, status: i32) -> String {
    let (answer, variable) = (cupti.name_of(status), search::VARIABLE);
    format!("CUPTI answered {answer}. Name one that fits the driver in {variable}")
}

pub fn note_no_records(process: &'static Process, why: &str) {
    process.note_missing(&format!("CUDA's kernels and copies are not recorded: {why}"));
}

fn subscribe(process: &'static Process, cupti: &'static Cupti) -> Result<(), i32> {
    let check = |status| if status == cu::CUPTI_SUCCESS { Ok(()) } else { Err(status) };
    let Some(control) = process.control() else { return Ok(()) };
    let settings = control.settings();
    if cupti.subscriber.load(Relaxed) == 0 {
        let words = [cupti.subscriber.as_ptr() as u64, callbacks::on_callback as *const () as u64];
        // SAFETY: it takes the place for the subscription, a callback, and a word for that.
        check(unsafe { cupti::call(cupti.subscribe, words) })?;
        cupti::set_current(Some(cupti));
        activity::register(cupti, settings.clock);
    }
    if let Err(status) = check(switches::begin(cupti, control)) {
        leave(cupti);
        return Err(status);
    }
    callbacks::enable(cupti, settings.all_calls);
    guests::unite_copies();
    Ok(())
}

/// Frees the driver for another copy of CUPTI.
fn leave(cupti: &Cupti) {
    // SAFETY: the first takes the subscription, and the second nothing.
    unsafe {
        cupti::call(cupti.unsubscribe, [cupti.subscriber.swap(0, Relaxed)]);
        cupti::call(cupti.finalize, []);
    }
    cupti::set_current(None);
}

/// Waits for this thread's device, and takes every record.
pub fn drain(cupti: &Cupti) {
    // SAFETY: it takes nothing.
    unsafe { call_driver(cu::cuCtxSynchronize, []) };
    cupti.flush(true);
}

/// While a profiler in the program runs, the buffers are its own, and so is the flushing.
pub fn flush(state: &State, forced: bool) {
    let may_flush = state.active.load(Relaxed) && (forced || !guests::has_the_buffers());
    let Some((cupti, thread)) = cupti::current().filter(|_| may_flush).zip(Thread::current())
    else {
        return;
    };
    state.unflushed.store(false, Relaxed);
    unseen(|| cupti.flush(forced));
    if !guests::has_the_buffers() {
        thread.writer.count(Tally::Dropped, cupti.take_dropped());
    }
}

pub fn flush_before_teardown(state: &State) {
    if !state.ended.load(Relaxed) {
        flush(state, false);
    }
}

pub fn flush_after_wait(state: &State) {
    if let Some(thread) = Thread::current().filter(|_| state.unflushed.load(Relaxed)) {
        state.flushes.spend(thread, || flush(state, false));
    }
}

/// Held while flushing in the background, so that CUPTI is not shut down under that.
static WATCHING: std::sync::Mutex<()> = std::sync::Mutex::new(());

fn watch() {
    let Some(process) = Process::existing() else { return };
    let state = &process.runtimes.cuda;
    loop {
        std::thread::sleep(FLUSH_INTERVAL);
        let Some(_watching) = lock(&WATCHING) else { continue };
        if state.ended.load(Relaxed) {
            return;
        }
        let Some(control) = process.control() else { return stop(state) };
        flush(state, false);
        switches::follow_in_background(process);
        control.wake_recorder();
    }
}

/// Keeps the background from flushing while `work` changes how CUPTI is set up.
pub fn undisturbed<T>(work: impl FnOnce() -> T) -> T {
    let _watching = lock(&WATCHING);
    work()
}

/// Takes the last records. A launch that has none by now gave the device nothing to do.
fn conclude(state: &State) {
    if state.active.load(Relaxed) {
        undisturbed(|| {
            state.ended.store(true, Relaxed);
            flush(state, true);
        });
        if let Some(thread) = Thread::current().filter(|_| !state.faulted.load(Relaxed)) {
            thread.writer.write_body(&AllReported { ticks: thread.clock.ticks() }, b"");
        }
    }
}

/// The subscription stays, since a profiler in the program may be sharing it.
fn stop(state: &State) {
    switches::all_off(|| state.active.swap(false, Relaxed));
}

extern "C" fn at_exit() {
    crate::guard::guarded(|| {
        let state = &Process::existing()?.runtimes.cuda;
        guests::dismiss();
        conclude(state);
        Some(())
    });
}

/// Starts in a process that may have been using CUDA for a while.
pub fn attach(process: &'static Process) {
    let mut count = 0;
    // SAFETY: it takes the place for an integer, and fails until the driver has been started.
    if unsafe { call_driver(cu::cuDeviceGetCount, [&raw mut count as u64]) } {
        switches::keep_driver_callbacks();
        start(process, &process.runtimes.cuda, None);
    }
}

pub fn detach(process: &Process) {
    let state = &process.runtimes.cuda;
    if state.active.load(Relaxed) {
        // SAFETY: it takes nothing.
        unsafe { call_driver(cu::cuCtxSynchronize, []) };
    }
    conclude(state);
    stop(state);
}
