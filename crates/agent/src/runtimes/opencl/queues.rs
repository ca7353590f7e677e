//! Turns profiling on for every queue, and hides that from a program that did not ask for it.

use std::sync::Mutex;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use acceltrace_ring::{Counted, record};
use rustc_hash::FxHashMap;

use super::events::{self, Urgency};
use super::layer::answer_query;
use super::route::Route;
use super::{State, cl};
use crate::call::Call;
use crate::guard::{guarded, lock, lock_within};
use crate::memory;
use crate::process::Process;
use crate::runtimes::common::around::Runtime;
use crate::runtimes::with_state::opencl as with_state;

const PROFILING: u64 = cl::CL_QUEUE_PROFILING_ENABLE;
/// The parameter that holds the properties, in both ways to create a queue.
const PROPERTIES: usize = 2;

/// Spares programs that ask for profiling everywhere a look-up in each profiling query.
static ANY_HIDDEN: AtomicBool = AtomicBool::new(false);

/// How the trace knows a queue.
#[derive(Clone, Copy)]
pub struct Identity {
    pub id: u32,
    pub in_order: bool,
}

#[derive(Clone, Default)]
struct Queue {
    identity: Option<Identity>,
    /// The agent turned profiling on, and the program did not.
    hidden: bool,
    /// The program's property list, where the runtime got a longer one.
    shorter_list: Option<Vec<u8>>,
}

/// An entry outlives its queue, as the queue's events may, until the handle is used again.
#[derive(Default)]
pub struct Queues(Mutex<FxHashMap<u64, Queue>>);

impl Queues {
    pub fn for_forked_child(&self) -> Self {
        let mut queues =
            lock_within(&self.0, Duration::ZERO).map(|queues| queues.clone()).unwrap_or_default();
        queues.values_mut().for_each(|queue| queue.identity = None);
        Self(queues.into())
    }

    fn hides(&self, queue: u64) -> bool {
        lock(&self.0).is_some_and(|queues| queues.get(&queue).is_some_and(|queue| queue.hidden))
    }

    fn update(&self, queue: u64, change: impl FnOnce(&mut Queue)) {
        if let Some(mut queues) = lock(&self.0) {
            let queue = queues.entry(queue).or_default();
            change(queue);
            ANY_HIDDEN.fetch_or(queue.hidden, Relaxed);
        }
    }
}

#[inline]
pub fn identity(
    process: &'static Process,
    state: &State,
    route: &Route,
    queue: u64,
) -> Option<Identity> {
    let known = lock(&state.queues.0)?.get(&queue).and_then(|queue| queue.identity);
    known.or_else(|| describe(process, state, route, queue))
}

#[cold]
fn describe(
    process: &'static Process,
    state: &State,
    route: &Route,
    handle: u64,
) -> Option<Identity> {
    route.pin();
    let info = |name| route.info::<u64>(cl::clGetCommandQueueInfo, handle, name);
    let in_order = info(cl::CL_QUEUE_PROPERTIES)? & cl::CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE == 0;
    let description = record::Queue {
        id: process.control()?.new_id(Counted::Queue),
        device: state.devices.id(process, route, info(cl::CL_QUEUE_DEVICE)?)?,
        handle,
        context: info(cl::CL_QUEUE_CONTEXT)?,
        in_order: in_order.into(),
    };
    process.define(&description, b"").then_some(())?;
    let mut identity = Identity { id: description.id, in_order };
    state.queues.update(handle, |queue| identity = *queue.identity.get_or_insert(identity));
    Some(identity)
}

fn needs_profiling(properties: u64) -> bool {
    properties & (PROFILING | cl::CL_QUEUE_ON_DEVICE) == 0
}

pub fn create(route: &Route, call: &mut Call, runtime: Runtime) {
    let properties = call.arg(PROPERTIES);
    create_as(
        route,
        call,
        runtime,
        needs_profiling(properties).then_some(properties | PROFILING),
        None,
    );
}

pub fn create_with_properties(route: &Route, call: &mut Call, runtime: Runtime) {
    let (list, shorter) = guarded(|| with_profiling(call.arg(PROPERTIES))).flatten().unzip();
    create_as(
        route,
        call,
        runtime,
        list.as_ref().map(|list| list.as_ptr() as u64),
        shorter.flatten(),
    );
}

/// The list with profiling turned on, and the program's own if that made it longer.
fn with_profiling(address: u64) -> Option<(Vec<u64>, Option<Vec<u8>>)> {
    const CAP: usize = 4096;
    let given = if address == 0 { Vec::new() } else { memory::read_properties(address, CAP, &[])? };
    (given.len() < CAP).then_some(())?;
    let mut list: Vec<u64> = memory::words_of(&given).collect();
    match list.as_chunks_mut().0.iter_mut().find(|[key, _]| *key == cl::CL_QUEUE_PROPERTIES) {
        Some([_, properties]) => {
            needs_profiling(*properties).then(|| *properties |= PROFILING)?;
            Some((list, None))
        }
        None => {
            list.pop();
            list.extend([cl::CL_QUEUE_PROPERTIES, PROFILING, 0]);
            Some((list, Some(given)))
        }
    }
}

/// Tries the `profiled` properties, and then the program's own, so that a refusal is the one that it would have had.
fn create_as(
    route: &Route,
    call: &mut Call,
    runtime: Runtime,
    profiled: Option<u64>,
    shorter_list: Option<Vec<u8>>,
) {
    let recording = with_state(|process, _| process.control().is_some()) == Some(true);
    let mut queue = Queue::default();
    if let Some(properties) = profiled.filter(|_| recording) {
        call.passed[PROPERTIES] = properties;
        call.invoke(runtime);
        call.passed[PROPERTIES] = call.arg(PROPERTIES);
        if !call.failed() {
            queue = Queue { identity: None, hidden: true, shorter_list };
        }
    }
    if !queue.hidden {
        call.invoke(runtime);
    }
    if !call.failed() {
        with_state(|process, state| {
            state.queues.update(call.returned, |entry| *entry = queue);
            describe(process, state, route, call.returned)
        });
    }
}

/// `clSetCommandQueueProperty(queue, properties, enable, old_properties)`
pub fn set_property(call: &mut Call, runtime: Runtime) {
    let [queue, properties, enable, old] = [0, 1, 2, 3].map(|param| call.arg(param));
    if enable == 0 {
        call.passed[1] &= !PROFILING;
    }
    call.invoke(runtime);
    if call.failed() {
        return;
    }
    with_state(|_, state| {
        state.queues.update(queue, |queue| {
            if queue.hidden && old != 0 {
                // SAFETY: the runtime has just written there.
                unsafe { clear_profiling(old) };
            }
            if properties & PROFILING != 0 {
                queue.hidden = enable == 0;
            }
            // Its order may have changed.
            queue.identity = None;
        });
    });
}

/// # Safety
/// The word can be read and written.
unsafe fn clear_profiling(address: u64) {
    // SAFETY: the caller vouches for it.
    unsafe { memory::store(address, memory::load::<u64>(address) & !PROFILING) };
}

/// `clGetCommandQueueInfo(queue, name, size, value, size_returned)`
pub fn answer_info(call: &mut Call, runtime: Runtime) {
    let [queue, name, size, value] = [0, 1, 2, 3].map(|param| call.arg(param));
    if name == cl::CL_QUEUE_REFERENCE_COUNT {
        // The agent's events may hold references to the queue.
        events::collect(Urgency::Polled);
    }
    let is_about_properties =
        matches!(name, cl::CL_QUEUE_PROPERTIES | cl::CL_QUEUE_PROPERTIES_ARRAY);
    let known = is_about_properties
        .then(|| with_state(|_, state| lock(&state.queues.0)?.get(&queue).cloned()));
    let Some(known) = known.flatten().flatten().filter(|known| known.hidden) else {
        return call.invoke(runtime);
    };
    if let Some(list) = known.shorter_list.filter(|_| name == cl::CL_QUEUE_PROPERTIES_ARRAY) {
        // The runtime still decides whether it knows the query and the queue.
        let mut length = 0u64;
        call.invoke(|_| runtime(&[queue, name, 0, 0, &raw mut length as u64]));
        if !call.failed() {
            // SAFETY: the runtime would have written to the same places.
            call.answer(unsafe { answer_query(&list, size, value, call.passed[4]) });
        }
        return;
    }
    call.invoke(runtime);
    if call.failed() || value == 0 {
        return;
    }
    // SAFETY: the runtime has just written these words.
    unsafe {
        if name == cl::CL_QUEUE_PROPERTIES {
            return clear_profiling(value);
        }
        let keys = (0..call.filled(call.plan.outputs[0].1) / 16).map(|pair| value + pair * 16);
        keys.filter(|&key| memory::load::<u64>(key) == cl::CL_QUEUE_PROPERTIES)
            .for_each(|key| clear_profiling(key + 8));
    }
}

/// Whether the program would have had no times for this event.
#[inline(always)]
pub fn hides_times_of(route: &Route, event: u64) -> bool {
    ANY_HIDDEN.load(Relaxed)
        && with_state(|_, state| {
            route
                .info(cl::clGetEventInfo, event, cl::CL_EVENT_COMMAND_QUEUE)
                .is_some_and(|queue| state.queues.hides(queue))
        }) == Some(true)
}
