//! CUPTI's callbacks: launches' numbers, graphs' nodes, and the calls that no wrapper saw.

use std::cell::Cell;
use std::ffi::{c_char, c_void};
use std::ptr::null_mut;
use std::sync::atomic::Ordering::Relaxed;

use acceltrace_ring::record::GraphNode;

use super::cupti::{self, Cupti};
use super::gear::Gear;
use super::hooks::{self, BY_CALLBACK, Hook};
use super::route::RUNTIME_WRAPPED;
use super::{commands, cu, guests};
use crate::call::{Call, Scratch};
use crate::guard::{guarded, lock};
use crate::plan::{Plan, Status};
use crate::runtimes::fields::{Fields, MOST_FIELDS as MOST_PARAMS};
use crate::thread::Thread;
use crate::{memory, sites};

const RESOURCE_EVENTS: [u64; 5] = [
    cu::CUPTI_CBID_RESOURCE_GRAPHNODE_CREATED,
    cu::CUPTI_CBID_RESOURCE_GRAPHNODE_CLONED,
    cu::CUPTI_CBID_RESOURCE_STREAM_DESTROY_STARTING,
    cu::CUPTI_CBID_RESOURCE_CONTEXT_DESTROY_STARTING,
    cu::CUPTI_CBID_RESOURCE_MODULE_UNLOAD_STARTING,
];

/// How CUPTI reports one function. It holds no pointer, which each process would have to relocate.
pub struct Callback {
    domain: u8,
    /// The null stream is the thread's own.
    pub per_thread: bool,
    id: u16,
    function: u16,
    fields: Fields,
}

impl Callback {
    pub const fn new(
        api: u8,
        id: u16,
        function: usize,
        per_thread: bool,
        used: &[(u16, u8)],
    ) -> Self {
        let fields = Fields::new(used);
        let domain =
            [cu::CUPTI_CB_DOMAIN_DRIVER_API, cu::CUPTI_CB_DOMAIN_RUNTIME_API][api as usize];
        Self { domain: domain as u8, per_thread, id, function: function as u16, fields }
    }

    #[inline(always)]
    fn find(domain: u32, id: u32) -> Option<&'static Self> {
        static PLACES: [[u16; 1024]; 3] = {
            let (mut places, mut place) = ([[u16::MAX; _]; _], 0);
            while place < cu::CALLBACKS.len() {
                let callback = &cu::CALLBACKS[place];
                places[callback.domain as usize][callback.id as usize] = place as u16;
                place += 1;
            }
            places
        };
        cu::CALLBACKS.get(usize::from(*PLACES.get(domain as usize)?.get(id as usize)?))
    }

    /// A callback costs ten times what a wrapper does, so queries use one only where they must.
    #[inline(always)]
    fn is_wanted(&self, plan: &Plan, all_calls: bool) -> bool {
        if u64::from(self.domain) == cu::CUPTI_CB_DOMAIN_DRIVER_API {
            !plan.query
        } else {
            !RUNTIME_WRAPPED.load(Relaxed) && (all_calls || !plan.query)
        }
    }

    /// # Safety
    /// `params` is null, or the struct that CUPTI passes with this callback.
    #[inline(always)]
    unsafe fn words(&self, plan: &Plan, params: u64) -> [u64; MOST_PARAMS] {
        // SAFETY: the caller vouches for the struct.
        unsafe { self.fields.words(plan.params, params) }
    }
}

/// `CUpti_CallbackData`
#[repr(C)]
pub struct Data {
    is_exit: u32,
    _function_name: *const c_char,
    params: u64,
    returned: u64,
    pub kernel_name: *const c_char,
    pub context: u64,
    pub context_id: u32,
    _for_the_subscriber: *mut u64,
    pub correlation: u32,
}

/// `CUpti_ResourceData`, with the start of a `CUpti_GraphData`.
#[repr(C)]
struct Resource {
    _context: u64,
    _stream: u64,
    graphs_and_nodes: *const [u64; 4],
}

/// A call that is open from one callback to the next. `call` borrows from the fields after it.
struct Frame {
    call: Option<Call<'static>>,
    given: [u64; MOST_PARAMS],
    passed: [u64; MOST_PARAMS],
    scratch: Scratch,
    key: (*const Callback, u32),
    outer: *mut Frame,
}

struct Open {
    innermost: Cell<*mut Frame>,
    /// The open call was captured into a graph, and so launched nothing.
    made_node: Cell<bool>,
    /// The open call's work is being timed, and holds that gear.
    timed: Cell<bool>,
}

thread_local! {
    static OPEN: Open = const { Open { innermost: Cell::new(null_mut()), made_node: Cell::new(false), timed: Cell::new(false) } };
}

pub fn is_needed(domain: u32, id: u32, all_calls: bool) -> bool {
    if u64::from(domain) == cu::CUPTI_CB_DOMAIN_RESOURCE {
        return RESOURCE_EVENTS.contains(&id.into());
    }
    Callback::find(domain, id).is_some_and(|callback| {
        let described = cu::describe(callback.function.into());
        described.is_some_and(|(plan, _)| callback.is_wanted(plan, all_calls))
    })
}

pub fn enable(cupti: &Cupti, all_calls: bool) {
    switch_calls(cupti, all_calls, true);
    for id in RESOURCE_EVENTS {
        cupti.switch_callback(cu::CUPTI_CB_DOMAIN_RESOURCE as u32, id as u32, true);
    }
}

pub fn switch_calls(cupti: &Cupti, all_calls: bool, on: bool) {
    for callback in cu::CALLBACKS.iter() {
        let (domain, id) = (callback.domain.into(), callback.id.into());
        if is_needed(domain, id, all_calls) && (on || !guests::wants_callback(domain, id)) {
            // An older CUPTI refuses the numbers that it does not know.
            cupti.switch_callback(domain, id, on);
        }
    }
}

/// # Safety
/// CUPTI is the caller.
pub unsafe extern "C" fn on_callback(_: *mut c_void, domain: u32, id: u32, data: *const c_void) {
    // SAFETY: the data is what CUPTI passes for the domain.
    unsafe {
        guests::forward_callback(domain, id, data);
        guarded(|| {
            let thread = Thread::current()?;
            thread.process.runtimes.cuda.active.load(Relaxed).then_some(())?;
            if u64::from(domain) == cu::CUPTI_CB_DOMAIN_RESOURCE {
                on_resource(thread, id.into(), &*data.cast())
            } else {
                on_call(thread, Callback::find(domain, id)?, &*data.cast())
            }
        });
    }
}

/// # Safety
/// The data is what CUPTI passes with the callback.
#[inline(always)]
unsafe fn on_call(thread: &Thread, callback: &'static Callback, data: &Data) -> Option<()> {
    let (plan, hook) = cu::describe(callback.function.into())?;
    // A profiler in the program may have asked for it.
    callback.is_wanted(plan, thread.all_calls).then_some(())?;
    let key = (std::ptr::from_ref(callback), data.correlation);
    let gearbox = &thread.process.runtimes.cuda.gearbox;
    // SAFETY: the caller vouches for the data, and a frame lives until it is taken off the list.
    OPEN.with(|open| unsafe {
        if data.is_exit == 0 {
            open.made_node.set(false);
            let is_open = thread.innermost.get().0 == plan.function;
            if !is_open && !hooks::is_left_out(thread, plan, hook) {
                hook.before();
                // The hold keeps the callback for its exit switched on.
                if !thread.control.is_paused() && gearbox.hold(Gear::Calls) {
                    enter(open, plan, callback.words(plan, data.params), key);
                }
            }
            if matches!(hook, Hook::Command(_)) && thread.depth.get() != 0 && !open.timed.get() {
                open.timed.set(thread.control.is_timing() && gearbox.hold(Gear::Timing));
            }
            return Some(());
        }
        let returned = match plan.status {
            _ if data.returned == 0 => 0,
            Status::Returned => memory::load::<u32>(data.returned).into(),
            _ if plan.returns => memory::load(data.returned),
            _ => 0,
        };
        if let Hook::Command(work) = hook {
            let is_timed = open.timed.take();
            if returned == 0 && !open.made_node.get() {
                let words = callback.words(plan, data.params);
                commands::record(thread, work, plan, &words, callback, data, is_timed);
            }
            if is_timed {
                gearbox.release(Gear::Timing);
            }
        }
        open.innermost.get().as_ref().filter(|frame| frame.key == key)?;
        let frame = open.innermost.get();
        open.innermost.set((*frame).outer);
        if let Some(call) = &mut (*frame).call {
            call.invoke(|_| returned);
            hooks::finish(call);
        }
        drop(Box::from_raw(frame));
        gearbox.release(Gear::Calls);
        Some(())
    })
}

#[inline(never)]
fn enter(open: &Open, plan: &'static Plan, given: [u64; MOST_PARAMS], key: (*const Callback, u32)) {
    let (scratch, outer) = (Scratch::default(), open.innermost.get());
    let frame = Frame { call: None, given, passed: given, scratch, key, outer };
    let frame = Box::into_raw(Box::new(frame));
    // SAFETY: the frame does not move, and the call is dropped before what it borrows.
    unsafe {
        let (given, passed) = (&(*frame).given, &mut (*frame).passed);
        (*frame).call = Call::enter(plan, BY_CALLBACK, given, passed, &(*frame).scratch);
    }
    open.innermost.set(frame);
}

/// # Safety
/// The data is what CUPTI passes with the event.
#[cold]
unsafe fn on_resource(thread: &Thread, event: u64, data: &Resource) -> Option<()> {
    let is_clone = event == cu::CUPTI_CBID_RESOURCE_GRAPHNODE_CLONED;
    if is_clone || event == cu::CUPTI_CBID_RESOURCE_GRAPHNODE_CREATED {
        OPEN.with(|open| open.made_node.set(true));
        // SAFETY: the caller vouches for the data.
        let (cupti, &[.., node, original]) =
            (cupti::current()?, unsafe { data.graphs_and_nodes.as_ref() }?);
        let original = if is_clone { cupti.node_id(original)? } else { 0 };
        // A graph that is captured during a pause may be replayed after it.
        let is_unplaced = !is_clone && thread.depth.get() == 0;
        let stack = if is_unplaced { sites::take(thread).into() } else { 0 };
        let (node, ticks) = (cupti.node_id(node)?, thread.clock.ticks());
        thread.writer.write_body(&GraphNode { node, original, stack, ticks }, b"");
    } else if RESOURCE_EVENTS.contains(&event) {
        lock(&thread.process.runtimes.cuda.known)?.forget_addresses();
    }
    Some(())
}
