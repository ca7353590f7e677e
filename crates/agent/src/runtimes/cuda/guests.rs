//! Shares CUPTI with a profiler in the program, such as `torch.profiler`, Proton or JAX's.
//!
//! CUPTI has room for one subscriber, one pair of buffer callbacks and one clock. So the functions
//! that set them are redirected: the agent keeps the subscription and passes on the callbacks that
//! the guest asked for, and while the guest records, the agent reads the guest's buffers.
//! A guest may bring a second copy of CUPTI, as Proton does. The driver serves only one, so the
//! second's functions lead to the first's, whose records and numbers are compatible.

use std::ffi::c_void;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU64};

use acceltrace_ring::monotonic_ns;
use rustc_hash::FxHashMap;
use rustix::time::ClockId;

use super::activity::{self, TimeSource};
use super::cupti::{self, Cupti, Function};
use super::hooks::with_state;
use super::records::KINDS;
use super::{callbacks, cu, session, switches};
use crate::libraries::{self, Library};
use crate::process::Process;
use crate::runtimes::common::loaded::address_of;
use crate::runtimes::common::vendor_clock::system_ns;
use crate::{memory, redirect};

macro_rules! requests {
    ($($request:ident $name:literal,)*) => {
        #[derive(Clone, Copy, PartialEq)]
        enum Request { $($request,)* }

        const REQUESTS: &[(Request, &str)] = &[$((Request::$request, $name),)*];

        fn wrappers<const COPY: usize>() -> [Function; REQUESTS.len()] {
            [$(wrapper::<COPY, { Request::$request as usize }>,)*]
        }
    };
}

requests! {
    Subscribe "cuptiSubscribe",
    SubscribeNamed "cuptiSubscribe_v2",
    Unsubscribe "cuptiUnsubscribe",
    Finalize "cuptiFinalize",
    Callback "cuptiEnableCallback",
    Domain "cuptiEnableDomain",
    AllDomains "cuptiEnableAllDomains",
    Buffers "cuptiActivityRegisterCallbacks",
    Clock "cuptiActivityRegisterTimestampCallback",
    Time "cuptiGetTimestamp",
    Enable "cuptiActivityEnable",
    EnableAndDump "cuptiActivityEnableAndDump",
    EnableIn "cuptiActivityEnableContext",
    Disable "cuptiActivityDisable",
    DisableIn "cuptiActivityDisableContext",
}

/// A loaded copy of CUPTI: its path, and its own functions.
struct Loaded {
    path: PathBuf,
    bias: u64,
    united: AtomicBool,
    next: [AtomicU64; REQUESTS.len()],
}

static COPIES: [OnceLock<Loaded>; 4] = [const { OnceLock::new() }; _];
const WRAPPERS: [fn() -> [Function; REQUESTS.len()]; 4] =
    [wrappers::<0>, wrappers::<1>, wrappers::<2>, wrappers::<3>];

/// How long after it stops a guest is left to collect its last buffers itself.
const GRACE_NS: u64 = 1_000_000_000;
const DOMAINS: usize = 8;
const IDS: usize = 1024;

/// What the guest has asked for. Functions are null until it gives them.
struct Guest {
    callback: AtomicU64,
    user_data: AtomicU64,
    /// A bit for each domain's each id.
    callbacks: [[AtomicU64; IDS / 64]; DOMAINS],
    buffer_source: AtomicU64,
    buffer_sink: AtomicU64,
    clock: AtomicU64,
    /// A bit for each kind of record.
    kinds: AtomicU64,
    stopped_ns: AtomicU64,
    asked_ns: AtomicU64,
    /// The process is exiting, so the guest's objects may be gone.
    dismissed: AtomicBool,
}

// SAFETY: it is all atomics, for which zeros are valid.
static GUEST: Guest = unsafe { std::mem::zeroed() };

type BufferSource = unsafe extern "C" fn(*mut u64, *mut usize, *mut usize);
type BufferSink = unsafe extern "C" fn(u64, u32, u64, usize, usize);

fn is_subscribed() -> bool {
    GUEST.callback.load(Relaxed) != 0
}

pub fn wants(kind: u32) -> bool {
    GUEST.kinds.load(Relaxed) & bit(kind.into()) != 0
}

fn is_recording() -> bool {
    GUEST.kinds.load(Relaxed) != 0 && !GUEST.dismissed.load(Relaxed)
}

pub fn has_the_buffers() -> bool {
    let stopped = GUEST.stopped_ns.load(Relaxed);
    is_recording() || stopped != 0 && monotonic_ns() < stopped + GRACE_NS
}

/// Whether it relies on the agent to leave CUPTI as it is.
pub fn is_at_work() -> bool {
    let asked = GUEST.asked_ns.load(Relaxed);
    has_the_buffers() || asked != 0 && monotonic_ns() < asked + GRACE_NS
}

#[inline(always)]
pub fn wants_callback(domain: u32, id: u32) -> bool {
    word_for(domain, id).is_some_and(|word| word.load(Relaxed) & bit(id.into()) != 0)
}

pub fn dismiss() {
    GUEST.dismissed.store(true, Relaxed);
}

pub fn buffer_source() -> Option<BufferSource> {
    // SAFETY: the word is null, or the guest's callback.
    let source: Option<BufferSource> =
        unsafe { std::mem::transmute(GUEST.buffer_source.load(Acquire)) };
    source.filter(|_| is_recording())
}

pub fn buffer_sink() -> Option<BufferSink> {
    // SAFETY: the word is null, or the guest's callback.
    let sink: Option<BufferSink> = unsafe { std::mem::transmute(GUEST.buffer_sink.load(Acquire)) };
    sink.filter(|_| !GUEST.dismissed.load(Relaxed))
}

fn bit(number: u64) -> u64 {
    1 << (number % 64)
}

fn word_for(domain: u32, id: u32) -> Option<&'static AtomicU64> {
    GUEST.callbacks.get(domain as usize)?.get(id as usize / 64)
}

/// # Safety
/// The arguments are those of a callback from CUPTI.
#[inline(always)]
pub unsafe fn forward_callback(domain: u32, id: u32, data: *const c_void) {
    type Callback = Option<unsafe extern "C" fn(u64, u32, u32, *const c_void)>;
    // SAFETY: the word is null or the guest's callback, to which the call is passed on as it came.
    unsafe {
        if let Some(theirs) = std::mem::transmute::<u64, Callback>(GUEST.callback.load(Acquire))
            && wants_callback(domain, id)
        {
            theirs(GUEST.user_data.load(Relaxed), domain, id, data);
        }
    }
}

pub fn take_over(library: &Library) {
    if !library.file_name().starts_with(b"libcupti") {
        return;
    }
    let fresh = || Loaded {
        path: std::ffi::OsStr::from_bytes(library.path()).into(),
        bias: library.bias(),
        united: false.into(),
        next: Default::default(),
    };
    let is_this = |copy: &OnceLock<Loaded>| copy.get_or_init(fresh).bias == library.bias();
    let Some(place) = COPIES.iter().position(is_this) else { return };
    redirect::take_over(library, |name, address| {
        let request = REQUESTS.iter().position(|(_, known)| known.as_bytes() == name)?;
        COPIES[place].get()?.next[request].store(address, Release);
        Some(WRAPPERS[place]()[request] as usize as u64)
    });
}

unsafe extern "C" fn wrapper<const COPY: usize, const REQUEST: usize>(
    first: u64,
    second: u64,
    third: u64,
    fourth: u64,
) -> i32 {
    // SAFETY: the call is passed on as it came.
    unsafe { answer(COPY, REQUESTS[REQUEST].0, [first, second, third, fourth]) }
}

/// # Safety
/// The words are the arguments of the request's function.
#[inline(never)]
unsafe fn answer(place: usize, request: Request, words: [u64; 4]) -> i32 {
    // SAFETY: the word is null, or that copy's function for the request.
    let next_in = |place: usize| unsafe {
        let address = COPIES[place].get()?.next[request as usize].load(Acquire);
        std::mem::transmute::<u64, Option<Function>>(address)
    };
    let is_own_call = cupti::is_own_call();
    let pass_on = || {
        let in_use = place_in_use().filter(|_| !is_own_call).and_then(next_in);
        let next = in_use.or_else(|| next_in(place));
        // SAFETY: the caller vouches for the words.
        next.map_or(cu::CUPTI_ERROR_UNKNOWN as i32, |next| unsafe { cupti::call(next, words) })
    };
    let shared = (!is_own_call).then(|| {
        with_state(|process, state| {
            // The guest may come before CUDA has started.
            if cupti::current().is_none() && !state.tried.load(Relaxed) {
                session::start(process, state, Cupti::load(&COPIES[place].get()?.path));
            }
            if request != Request::Time {
                GUEST.asked_ns.store(monotonic_ns(), Relaxed);
                switches::make_way(process);
            }
            // SAFETY: the caller vouches for the words.
            Some(unsafe { share(process, cupti::current()?, request, words, &pass_on) })
        })
    });
    shared.flatten().flatten().unwrap_or_else(pass_on)
}

/// Which of the copies the agent is subscribed to.
fn place_in_use() -> Option<usize> {
    let subscribe = cupti::current()?.subscribe as usize;
    WRAPPERS.iter().position(|all| all()[Request::Subscribe as usize] as usize == subscribe)
}

/// Leads the functions of every other copy to the one in use.
pub fn unite_copies() {
    let Some(in_use) = place_in_use().and_then(|place| COPIES[place].get()) else { return };
    let others = COPIES.iter().filter_map(OnceLock::get).filter(|copy| copy.bias != in_use.bias);
    for other in others.filter(|copy| !copy.united.swap(true, Relaxed)) {
        let mut functions = FxHashMap::default();
        libraries::each(|library| {
            if library.bias() == in_use.bias {
                let exports = library.exported_functions().into_iter();
                functions.extend(
                    exports.map(|(name, symbol)| (name.to_vec(), address_of(library, symbol))),
                );
            }
            true
        });
        libraries::each(|library| {
            if library.bias() == other.bias {
                let counterpart = |name: &[u8]| functions.get(name).copied();
                redirect::take_over(library, |name, _| {
                    counterpart(name).filter(|_| name.starts_with(b"cupti"))
                });
            }
            true
        });
    }
}

extern "C" fn wall_clock() -> u64 {
    system_ns(ClockId::Realtime)
}

/// Starts the guest off with no records of the agent's, and on its own clock or CUPTI's usual one.
fn hand_over(cupti: &Cupti, is_active: bool) {
    // SAFETY: the word is null, or the guest's callback.
    let clock: Option<TimeSource> = unsafe { std::mem::transmute(GUEST.clock.load(Acquire)) };
    session::undisturbed(|| {
        if is_active {
            session::drain(cupti);
        }
        activity::promise_zeros(cupti, false);
        activity::use_clock(cupti, clock.unwrap_or(wall_clock), |kind| is_active || wants(kind));
    });
}

/// # Safety
/// The words are the arguments of the request's function.
unsafe fn share(
    process: &'static Process,
    cupti: &Cupti,
    request: Request,
    words @ [first, second, third, fourth]: [u64; 4],
    pass_on: &dyn Fn() -> i32,
) -> i32 {
    let is_active = process.runtimes.cuda.active.load(Relaxed);
    let all_calls = process.control().filter(|_| is_active).map(|it| it.settings().all_calls);
    // One by one, so that the agent's own are never off.
    let withdraw = |is_chosen: &dyn Fn(u32, u32) -> bool| {
        let all =
            (0..DOMAINS as u32).flat_map(|domain| (0..IDS as u32).map(move |id| (domain, id)));
        for (domain, id) in all.filter(|&(domain, id)| is_chosen(domain, id)) {
            let before =
                word_for(domain, id).map_or(0, |it| it.fetch_and(!bit(id.into()), Relaxed));
            let is_needed = all_calls.is_some_and(|all| callbacks::is_needed(domain, id, all));
            if before & bit(id.into()) != 0 && !is_needed {
                cupti.switch_callback(domain, id, false);
            }
        }
    };
    let is_agents = |kind: u32| is_active && KINDS.contains(&kind);
    let in_context = matches!(request, Request::EnableIn | Request::DisableIn);
    let kind = words[usize::from(in_context)] as u32;
    match request {
        // CUPTI refuses these, as it would have without the agent.
        Request::Subscribe | Request::SubscribeNamed if is_subscribed() || first == 0 => {
            return pass_on();
        }
        Request::Subscribe | Request::SubscribeNamed => {
            GUEST.user_data.store(third, Relaxed);
            GUEST.callback.store(second, Release);
            // SAFETY: it is the place for the subscription.
            unsafe { memory::store(first, cupti.subscriber.load(Relaxed)) };
        }
        Request::Unsubscribe | Request::Finalize => {
            GUEST.callback.store(0, Release);
            withdraw(&|_, _| true);
            if request == Request::Finalize {
                let theirs = (0..64).filter(|&kind| wants(kind) && !is_agents(kind));
                theirs.for_each(|kind| _ = cupti.switch(kind, false));
                GUEST.kinds.store(0, Relaxed);
            }
            all_calls.inspect(|&all| callbacks::enable(cupti, all));
        }
        Request::Callback if first as u32 == 0 => {
            // It stays on in CUPTI, where it costs little.
            word_for(third as u32, fourth as u32).map(|it| it.fetch_and(!bit(fourth), Relaxed));
        }
        Request::Domain if first as u32 == 0 => withdraw(&|domain, _| domain == third as u32),
        Request::AllDomains if first as u32 == 0 => withdraw(&|_, _| true),
        Request::Callback | Request::Domain | Request::AllDomains => {
            let (domain, id) = (third as u32, fourth as u32);
            let (chosen, mask) = match request {
                Request::Callback => (word_for(domain, id).map(std::slice::from_ref), bit(fourth)),
                Request::Domain => (GUEST.callbacks.get(domain as usize).map(|it| &it[..]), !0),
                _ => (Some(GUEST.callbacks.as_flattened()), !0),
            };
            chosen.unwrap_or_default().iter().for_each(|word| _ = word.fetch_or(mask, Relaxed));
            return pass_on();
        }
        Request::Buffers => {
            GUEST.buffer_sink.store(second, Release);
            GUEST.buffer_source.store(first, Release);
        }
        Request::Clock => {
            if GUEST.clock.swap(first, Release) != first && is_recording() {
                hand_over(cupti, is_active);
            }
        }
        Request::Time => {
            // SAFETY: the word is null or the guest's callback, and the other is the place for a time.
            unsafe {
                let clock: Option<TimeSource> = std::mem::transmute(GUEST.clock.load(Acquire));
                if first == 0 {
                    return pass_on();
                }
                memory::store(first, clock.unwrap_or(wall_clock)());
            }
        }
        Request::Enable | Request::EnableAndDump | Request::EnableIn => {
            if !is_recording() {
                hand_over(cupti, is_active);
                process.note(
                    "the program ran a profiler of its own, and acceltrace shared its CUDA records",
                );
            }
            GUEST.kinds.fetch_or(bit(kind.into()), Relaxed);
            // Handing over waits for the device, which may have outlasted the grace.
            switches::make_way(process);
            let status = if is_agents(kind) { cu::CUPTI_SUCCESS } else { pass_on() };
            if status != cu::CUPTI_SUCCESS {
                GUEST.kinds.fetch_and(!bit(kind.into()), Relaxed);
            }
            return status;
        }
        Request::Disable | Request::DisableIn => {
            GUEST.stopped_ns.store(monotonic_ns(), Relaxed);
            let before = GUEST.kinds.fetch_and(!bit(kind.into()), Relaxed);
            if before & bit(kind.into()) != 0 && !is_agents(kind) {
                return pass_on();
            }
        }
    }
    cu::CUPTI_SUCCESS
}
