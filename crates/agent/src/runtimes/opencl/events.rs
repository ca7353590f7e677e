//! Holds the events of commands in flight, and collects their times.
//!
//! Events are polled, since completion callbacks cost NVIDIA's driver 20 µs each: before the
//! program's wait returns, every few thousand commands, at exit, and ten times a second from a
//! thread that exists only while commands are in flight.

use std::cell::Cell;
use std::collections::VecDeque;
use std::sync::{Mutex, MutexGuard};
use std::time::Duration;

use acceltrace_ring::record::Finish;
use acceltrace_ring::{Tally, prefetch_to_write};

use super::cl;
use super::queues::Identity;
use super::route::Route;
use crate::call::Call;
use crate::guard::{guarded, lock, lock_within};
use crate::process::Process;
use crate::runtimes::common::around::Runtime;
use crate::runtimes::common::collecting::ExitHandler;
use crate::runtimes::with_state::opencl as with_state;
use crate::thread::Thread;
use crate::{background, memory};

const WATCH_INTERVAL: Duration = Duration::from_millis(100);
const PREFETCH_AHEAD: usize = 4;
const IDLE_INTERVALS: u32 = 10;

#[derive(Clone, Copy)]
pub struct Pending {
    pub event: u64,
    pub operation: u64,
    pub route: &'static Route,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Urgency {
    /// The program may die the moment that its wait returns.
    Waited,
    /// The same, but this may be a callback that holds a lock which another collector needs.
    Polled,
    /// Only to keep the backlog short.
    Spare,
}

impl Urgency {
    /// How long to wait for another collector.
    fn patience(self) -> Duration {
        Duration::from_millis(match self {
            Self::Waited => 2000,
            Self::Polled => 50,
            Self::Spare => 0,
        })
    }

    /// How many running commands of an out-of-order queue to look past.
    fn look_past(self) -> usize {
        if self == Self::Spare { 16 } else { 256 }
    }
}

/// Lists the events that the program has just seen to be over. They are collected however many
/// running commands they overtook.
pub type KnownOver<'a> = &'a dyn Fn() -> Vec<u64>;

/// Two locks, so that an enqueue never waits while the runtime is being called.
#[derive(Default)]
pub struct Events {
    incoming: Mutex<Incoming>,
    held: Mutex<Held>,
}

#[derive(Default)]
struct Incoming {
    commands: Vec<(Pending, Identity)>,
    watched: bool,
}

#[derive(Default)]
struct Held {
    /// In order of the queue's id.
    lanes: Vec<(Identity, VecDeque<Pending>)>,
    spare: Vec<(Pending, Identity)>,
    /// The runtime may be shutting down, so only the program's own threads may call it.
    exiting: bool,
}

thread_local! {
    /// Releasing an event can run the program's destructor callbacks, which may call OpenCL.
    static HOLDING: Cell<bool> = const { Cell::new(false) };
}

struct Holder<'a>(MutexGuard<'a, Held>);

impl Drop for Holder<'_> {
    fn drop(&mut self) {
        HOLDING.set(false);
    }
}

impl Events {
    #[inline]
    pub fn add(&self, pending: Pending, queue: Identity) {
        let Some(mut incoming) = lock(&self.incoming) else { return };
        incoming.commands.push((pending, queue));
        if !std::mem::replace(&mut incoming.watched, true) {
            drop(incoming);
            start_watching();
        }
    }

    /// Takes the held events, with all that has come in.
    fn hold(&self, patience: Duration) -> Option<Holder<'_>> {
        (!HOLDING.get()).then_some(())?;
        let mut holder = Holder(lock_within(&self.held, patience)?);
        HOLDING.set(true);
        let Held { lanes, spare, .. } = &mut *holder.0;
        std::mem::swap(&mut lock(&self.incoming)?.commands, spare);
        for (pending, queue) in spare.drain(..) {
            let lane = lanes.binary_search_by_key(&queue.id, |(queue, _)| queue.id).unwrap_or_else(
                |place| {
                    lanes.insert(place, (queue, VecDeque::new()));
                    place
                },
            );
            lanes[lane].1.push_back(pending);
        }
        Some(holder)
    }
}

impl Held {
    fn is_empty(&self) -> bool {
        self.lanes.iter().all(|(_, lane)| lane.is_empty())
    }

    fn collect(&mut self, look_past: usize, known_over: KnownOver) {
        if self.is_empty() {
            return;
        }
        let thread = Thread::current();
        let now = || thread.map_or(0, |thread| thread.clock.ticks());
        let began = now();
        let settle = |pending: &Pending| {
            let Some(finish) = pending.outcome() else { return false };
            thread.map(|thread| thread.writer.write_body(&Finish { seen: now(), ..finish }, b""));
            // SAFETY: this is the agent's own reference.
            unsafe { pending.route.call(cl::clReleaseEvent, [pending.event]) };
            true
        };
        for (queue, lane) in &mut self.lanes {
            let mut misses_left = look_past;
            for _ in 0..lane.len() {
                let Some(pending) = lane.pop_front() else { break };
                lane.get(PREFETCH_AHEAD).inspect(|later| later.prefetch());
                if settle(&pending) {
                    continue;
                }
                if queue.in_order || misses_left == 0 {
                    lane.push_front(pending);
                    if !queue.in_order {
                        settle_known(lane, known_over(), &settle);
                    }
                    break;
                }
                lane.push_back(pending);
                misses_left -= 1;
            }
        }
        // A few idle lanes are kept, to spare the usual enqueue and wait an allocation.
        if self.lanes.len() > 8 {
            self.lanes.retain(|(_, lane)| !lane.is_empty());
        }
        thread
            .inspect(|thread| thread.writer.count(Tally::Collecting, now().saturating_sub(began)));
    }
}

#[cold]
fn settle_known(
    lane: &mut VecDeque<Pending>,
    mut over: Vec<u64>,
    settle: &dyn Fn(&Pending) -> bool,
) {
    if !over.is_empty() {
        over.sort_unstable();
        lane.retain(|pending| !(over.binary_search(&pending.event).is_ok() && settle(pending)));
    }
}

impl Pending {
    /// The runtime's own threads wrote the event last, so each of its cache lines is far away.
    #[inline(always)]
    fn prefetch(&self) {
        (0..6).for_each(|line| prefetch_to_write((self.event + line * 64) as _));
    }

    /// `None` while the command is not over.
    #[inline]
    fn outcome(&self) -> Option<Finish> {
        let time = |name| self.route.info::<u64>(cl::clGetEventProfilingInfo, self.event, name);
        // Times are refused until a command is complete, which saves asking for its status.
        let (mut end, mut status) = (time(cl::CL_PROFILING_COMMAND_END).filter(|&end| end != 0), 0);
        if end.is_none() {
            status = self
                .route
                .info(cl::clGetEventInfo, self.event, cl::CL_EVENT_COMMAND_EXECUTION_STATUS)
                .unwrap_or(0);
            (status <= 0).then_some(())?;
            end = time(cl::CL_PROFILING_COMMAND_END);
        }
        let times = end.and_then(|end| {
            let (queued, submitted) =
                (time(cl::CL_PROFILING_COMMAND_QUEUED)?, time(cl::CL_PROFILING_COMMAND_SUBMIT)?);
            Some([queued, submitted, time(cl::CL_PROFILING_COMMAND_START)?, end])
        });
        let has_times = times.is_some().into();
        Some(Finish {
            operation: self.operation,
            seen: 0,
            times: times.unwrap_or_default(),
            status,
            has_times,
        })
    }
}

pub fn collect(urgency: Urgency) {
    collect_knowing(urgency, &Vec::new);
}

pub fn collect_knowing(urgency: Urgency, known_over: KnownOver) {
    with_state(|_, state| {
        state
            .events
            .hold(urgency.patience())
            .map(|mut held| held.0.collect(urgency.look_past(), known_over))
    });
}

#[cold]
fn start_watching() {
    static AT_EXIT: ExitHandler = ExitHandler::new(at_exit);
    AT_EXIT.register();
    background::spawn(watch);
}

/// Sees commands finish while the program is blocked, or never waits.
fn watch() {
    let Some(events) = Process::existing().map(|process| &process.runtimes.opencl.events) else {
        return;
    };
    let mut idle = 0;
    loop {
        std::thread::sleep(WATCH_INTERVAL);
        let Some(mut held) = events.hold(Duration::ZERO) else { continue };
        if held.0.exiting {
            return;
        }
        idle = if held.0.is_empty() { idle + 1 } else { 0 };
        held.0.collect(usize::MAX, &Vec::new);
        if idle >= IDLE_INTERVALS
            && let Some(mut incoming) =
                lock(&events.incoming).filter(|incoming| incoming.commands.is_empty())
        {
            incoming.watched = false;
            return;
        }
    }
}

pub extern "C" fn at_exit() {
    guarded(|| {
        let mut held =
            Process::existing()?.runtimes.opencl.events.hold(Urgency::Waited.patience())?;
        if !std::mem::replace(&mut held.0.exiting, true) {
            held.0.collect(usize::MAX, &Vec::new);
        }
        Some(())
    });
}

/// Whether `clGetEventInfo` has just told the program that a command is over.
#[inline(always)]
pub fn reported_over(call: &Call) -> bool {
    let is_status =
        call.arg(1) == cl::CL_EVENT_COMMAND_EXECUTION_STATUS && call.arg(3) != 0 && !call.failed();
    // SAFETY: the runtime has just written the status there.
    is_status && unsafe { memory::load::<i32>(call.arg(3)) } <= 0
}

/// Leaves the agent's own reference out of an event's count.
pub fn answer_reference_count(call: &mut Call, runtime: Runtime) {
    let held = with_state(|_, state| state.events.hold(Urgency::Waited.patience())).flatten();
    call.invoke(runtime);
    let is_held = held.is_some_and(|held| {
        held.0.lanes.iter().flat_map(|(_, lane)| lane).any(|pending| pending.event == call.arg(0))
    });
    if is_held && !call.failed() && call.arg(3) != 0 {
        // SAFETY: the runtime has just written the count there.
        unsafe { memory::store(call.arg(3), memory::load::<u32>(call.arg(3)).saturating_sub(1)) };
    }
}
