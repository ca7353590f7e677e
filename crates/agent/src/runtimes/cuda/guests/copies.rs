//! Redirects the contested functions in each loaded copy of CUPTI.
//!
//! A guest may bring a second copy, as Proton does. The driver serves only one, so the second's
//! functions lead to the first's, whose records and numbers are compatible.

use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU64};

use acceltrace_ring::monotonic_ns;
use rustc_hash::FxHashMap;

use super::super::cupti::{self, Cupti, Function};
use super::super::hooks::with_state;
use super::super::{cu, session, switches};
use super::GUEST;
use super::requests::share;
use crate::libraries::{self, Library};
use crate::redirect;
use crate::runtimes::common::loaded::address_of;

macro_rules! requests {
    ($($request:ident $name:literal,)*) => {
        #[derive(Clone, Copy, PartialEq)]
        pub enum Request { $($request,)* }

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
