//! What the agent does around a call besides recording it. The overlay gives each function its hook.

use std::sync::atomic::Ordering::Relaxed;

use acceltrace_ring::Tally;

use super::callbacks::MADE_NODE;
use super::commands::{self, Work};
use super::route::{self, Route};
use super::switches::{self, Part, Passage};
use super::{cu, cupti, session};
use crate::call::{Call, Scratch};
use crate::guard::guarded;
use crate::plan::{Param, Plan};
use crate::runtimes::common::around::BY_WRAPPER;
pub use crate::runtimes::with_state::cuda as with_state;
use crate::subscribers;
use crate::thread::Thread;
use crate::wrappers::Hooked;

/// Stands as the thread's innermost call while the agent itself uses CUDA.
const OWN_CALL: (u32, u32) = (u32::MAX, BY_WRAPPER);

pub enum Hook {
    None,
    Init,
    Lookup {
        found: Param,
    },
    /// It may destroy a context or a module, and with it the records that were not flushed.
    Teardown,
    /// It starts or stops a profiler.
    Profile(bool),
    /// CUPTI's callback does the work, since only it has the launch's number.
    Command(Work),
}

/// Runs work whose calls to CUDA stay out of the trace.
pub fn unseen<T>(work: impl FnOnce() -> T) -> T {
    let outer = Thread::current().map(|thread| (thread, thread.innermost.replace(OWN_CALL)));
    let result = subscribers::bypassed(work);
    outer.inspect(|(thread, outer)| thread.innermost.set(*outer));
    result
}

pub fn needs_wrapper(function: usize, all_calls: bool) -> bool {
    cu::describe(function)
        .is_some_and(|(plan, hook)| all_calls || !plan.query || !matches!(hook, Hook::None))
}

#[inline(always)]
fn is_runtime(function: u32) -> bool {
    let first = const { cu::describe(cu::cudaDeviceReset).unwrap().0.function };
    let last = const { cu::describe(cu::FUNCTIONS - 1).unwrap().0.function };
    (first..=last).contains(&function)
}

/// Whether a call stays out of the trace. Without `--all-calls`, that goes for queries and for
/// what the runtime asks of the driver, also as it cleans up after `exit`.
#[inline(always)]
pub fn is_left_out(thread: &Thread, plan: &Plan, hook: &Hook) -> bool {
    let outer = thread.innermost.get();
    // Where a filter leaves the runtime's call out, the driver's stand for it.
    let outer_counts = || {
        thread.depth.get() != 0
            || thread.control.is_paused() && !thread.control.filters_out(outer.0)
    };
    let is_for_runtime = || {
        is_runtime(outer.0) && outer_counts()
            || matches!(hook, Hook::Teardown)
                && !is_runtime(plan.function)
                && thread.process.runtimes.cuda.ended.load(Relaxed)
    };
    outer == OWN_CALL || !thread.all_calls && (plan.query || is_for_runtime())
}

impl Hook {
    #[inline(always)]
    pub fn before(&self) {
        if matches!(self, Self::Teardown) {
            with_state(|_, state| session::flush_before_teardown(state));
        }
    }
}

/// Ends a call that the runtime has answered.
#[inline(always)]
pub fn finish(call: &mut Call) {
    call.exit();
    if call.failed() {
        after_failure(call.status);
    } else if call.blocks() {
        with_state(|_, state| session::flush_after_wait(state));
    }
}

/// After a fault on the device its context is dead, and the program is about to be.
#[cold]
fn after_failure(status: i32) {
    // The runtime's errors have the same numbers.
    let fault = match status as u64 {
        cu::CUDA_ERROR_ILLEGAL_ADDRESS => "an illegal memory access",
        cu::CUDA_ERROR_MISALIGNED_ADDRESS => "a misaligned address",
        cu::CUDA_ERROR_LAUNCH_TIMEOUT => "a kernel that ran out of time",
        cu::CUDA_ERROR_ASSERT => "a failed assertion",
        cu::CUDA_ERROR_HARDWARE_STACK_ERROR..=cu::CUDA_ERROR_LAUNCH_FAILED => "a kernel's fault",
        _ => return,
    };
    with_state(|process, state| {
        if !state.faulted.swap(true, Relaxed) {
            let is_seen = process.control().is_some_and(|it| it.is_timing() && !it.is_paused());
            let cause = if is_seen {
                "the cause is among the device operations that were not seen to finish"
            } else {
                "the device was not being timed, so the cause may be in no device operation here"
            };
            process.note(&format!("the GPU reported {fault}: {cause}"));
            session::flush(state, true);
        }
    });
}

/// Under `--paused`, the recording runs while any process is between its start and its stop.
#[cold]
fn follow_profiler_call(thread: &Thread, starts: bool) {
    let profiling = &thread.process.runtimes.cuda.profiling;
    if thread.control.follows_profiler_calls() && profiling.swap(starts, Relaxed) != starts {
        guarded(|| thread.control.count_trigger(if starts { 1 } else { -1 }));
        switches::follow(thread);
    }
}

/// The short way of a cheap call. It is no bypass, since the driver's calls that a runtime's call
/// makes would then be counted too.
#[inline(always)]
fn pass_in_a_pause(thread: &Thread, plan: &Plan, counts: bool, call: impl FnOnce() -> u64) -> u64 {
    if !counts {
        return call();
    }
    thread.writer.count(Tally::Filtered, 1);
    let outer = thread.innermost.replace((plan.function, BY_WRAPPER));
    let returned = call();
    thread.innermost.set(outer);
    returned
}

impl Hooked for Hook {
    type Route = Route;

    #[inline(always)]
    fn trace(
        &self,
        plan: &Plan,
        _: &'static Route,
        given: &[u64],
        passed: &mut [u64],
        runtime: impl Fn(&[u64]) -> u64,
    ) -> u64 {
        self.before();
        let (thread, scratch) = (Thread::current(), Scratch::default());
        let is_recorded = thread.is_some_and(|thread| !is_left_out(thread, plan, self));
        if plan.cheap
            && matches!(self, Self::None | Self::Command(_))
            && !Part::DriverCallbacks.is_on()
            && let Some(thread) = thread.filter(|it| it.control.is_paused())
        {
            return pass_in_a_pause(thread, plan, is_recorded, || runtime(given));
        }
        let call = is_recorded.then(
            #[inline(always)]
            || Call::enter(plan, BY_WRAPPER, given, passed, &scratch),
        );
        if let Some(thread) = thread.filter(|it| !plan.query && it.innermost.get() != OWN_CALL) {
            switches::follow(thread);
        }
        let passage = (!plan.query && !cupti::is_own_call()).then(Passage::begin);
        // With no callback to count it, a launch between the windows is counted here.
        let uncounted = match self {
            Self::Command(work) if !Part::DriverCallbacks.is_on() => thread.map(|it| (it, work)),
            _ => None,
        };
        uncounted.inspect(|_| MADE_NODE.set(false));
        let runtime = |words: &[u64]| {
            let returned = runtime(words);
            if let Some((thread, work)) = uncounted
                && returned as i32 == cu::CUDA_SUCCESS
                && commands::launches(thread, work, words)
            {
                thread.writer.count(Tally::Unsampled, 1);
            }
            returned
        };
        let returned = match call.flatten() {
            Some(mut call) => {
                call.invoke(runtime);
                finish(&mut call);
                call.returned
            }
            None => runtime(given),
        };
        drop(passage);
        match *self {
            _ if returned as i32 != cu::CUDA_SUCCESS => {}
            Self::Init => _ = with_state(|process, state| session::start(process, state, None)),
            Self::Profile(starts) => _ = thread.map(|it| follow_profiler_call(it, starts)),
            Self::Lookup { found } if given[found] != 0 => {
                if let Some(thread) = thread {
                    let all_calls = thread.all_calls || subscribers::are_possible();
                    // SAFETY: the call succeeded.
                    unsafe { route::wrap_found(given[found], all_calls) };
                }
            }
            _ => {}
        }
        returned
    }
}
