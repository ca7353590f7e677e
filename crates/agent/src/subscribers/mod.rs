//! Runs the user's subscribers around calls, and injects faults into them.
//!
//! This stands between the program and a runtime's hook, so the trace holds what the runtime got
//! and answered, and no runtime has code for it. With no subscriber, a call pays one load.

mod faults;
mod library;
mod places;
mod registry;
mod values;
mod visit;

use std::cell::Cell;

use acceltrace_ring::{EventField, EventKind};
use registry::{Hooks, Registry};
pub use registry::{are_configured, are_possible, forget};
use visit::{Subject, Visit};

use crate::call::Call;
use crate::plan::Plan;

/// What a thread is in the middle of: a function and the way that it came in, or one of these.
type Doing = (u32, u32);
const NOTHING: Doing = (u32::MAX, 0);
const CALLING_BACK: Doing = (u32::MAX, 1);

thread_local! {
    static DOING: Cell<Doing> = const { Cell::new(NOTHING) };
}

/// Puts back what the thread was doing, however the call ends.
struct Restore(Doing);

impl Drop for Restore {
    #[inline(always)]
    fn drop(&mut self) {
        DOING.set(self.0);
    }
}

/// Runs work whose calls no subscriber sees and no fault meets.
pub fn bypassed<T>(work: impl FnOnce() -> T) -> T {
    let _outer = Restore(DOING.replace(CALLING_BACK));
    work()
}

/// Whether this thread's calls are a subscriber's own, and so stay out of the trace.
#[inline(always)]
pub fn are_calling() -> bool {
    are_possible() && DOING.get() == CALLING_BACK
}

/// What is hooked to a call, unless it has come in by another way already.
#[inline(always)]
pub fn hooks_of(plan: &Plan, way: u32) -> Option<&'static Hooks> {
    let hooks = are_possible().then(Registry::get)??.of_function(plan.function)?;
    let (function, outer_way) = DOING.get();
    (function != plan.function || outer_way == way).then_some(hooks)
}

#[inline(always)]
pub fn way_of<Route>(route: &'static Route) -> u32 {
    std::ptr::from_ref(route) as u32 | 1
}

/// Runs the prologues and epilogues around a wrapped call. `make` gets the words that the prologues
/// have left, and gives what was returned and any status that went through a parameter.
#[inline(always)]
pub fn around(
    hooks: &'static Hooks,
    plan: &'static Plan,
    way: u32,
    given: &[u64],
    make: impl FnOnce(&[u64]) -> (u64, i32),
) -> u64 {
    let _outer = Restore(DOING.get());
    let mut visit = Visit::new(hooks, true);
    visit.set_call(plan, given);
    visit.run_prologues();
    DOING.set((plan.function, way));
    let (returned, status) = make(visit.words(given.len()));
    visit.run_epilogues(returned, status)
}

fn hooks_of_event(kind: EventKind) -> Option<&'static Hooks> {
    (are_possible() && !are_calling()).then(Registry::get).flatten()?.of_event(kind)
}

/// A bit for each group of a runtime's own events that a subscriber has asked for.
pub fn event_groups() -> u32 {
    let wanted = EventKind::ALL.iter().filter(|&&kind| hooks_of_event(kind).is_some());
    wanted.fold(0, |bits, kind| bits | kind.group().bit())
}

pub fn on_event(kind: EventKind, fields: &[EventField]) {
    if let Some(hooks) = hooks_of_event(kind) {
        let (_outer, mut visit) = (Restore(DOING.get()), Visit::new(hooks, false));
        visit.subject = Subject::Event(fields);
        visit.run_prologues();
    }
}

/// A call that a vendor's library only reports, from one of its callbacks to the next.
pub struct Watched {
    visit: Visit<'static>,
    fault: Option<faults::Fault>,
    _outer: Restore,
}

impl Watched {
    /// Runs the prologues, which cannot change the call. `way` is even.
    #[inline(always)]
    pub fn begin(plan: &'static Plan, way: u32, given: &[u64]) -> Option<Box<Self>> {
        let hooks = hooks_of(plan, way)?;
        Some(Self::with(hooks, plan, way, given))
    }

    #[cold]
    fn with(hooks: &'static Hooks, plan: &'static Plan, way: u32, given: &[u64]) -> Box<Self> {
        let (visit, fault) = (Visit::new(hooks, false), hooks.next_fault());
        let mut watched = Box::new(Self { visit, fault, _outer: Restore(DOING.get()) });
        watched.visit.set_call(plan, given);
        watched.visit.run_prologues();
        DOING.set((plan.function, way));
        watched
    }

    /// For when the call's entry has been recorded, or left out.
    pub fn entered(&self, call: Option<&Call>) {
        if let Some(fault) = self.fault {
            fault.inject_into_reported(self.visit.hooks.name(), call.and_then(Call::recorder));
        }
    }

    /// Runs the epilogues.
    pub fn end(mut self: Box<Self>, returned: u64) {
        self.visit.run_epilogues(returned, 0);
    }
}
