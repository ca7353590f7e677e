//! roctracer, the tracing library of ROCm 6: its pool of device records, and its clock.

use std::cell::Cell;
use std::ffi::{CStr, c_char};
use std::sync::Mutex;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use acceltrace_ring::Control;
use acceltrace_ring::record::{Executed, Launch};

use super::commands::Work;
use super::exports::exports;
use super::hooks::Hook;
use super::reports::{Report, Taker};
use super::route::{self, HIP};
use super::{callbacks, guests, hip, search, session, with_state};
use crate::guard::{guarded, lock};
use crate::process::Process;

// Those that a profiler in the program shares with the agent come first.
exports! {
    ROCTRACER "libroctracer64";
    ENABLE_CALLBACK "roctracer_enable_op_callback",
    ENABLE_CALLBACKS "roctracer_enable_domain_callback",
    DISABLE_CALLBACK "roctracer_disable_op_callback",
    DISABLE_CALLBACKS "roctracer_disable_domain_callback",
    ENABLE_ACTIVITY "roctracer_enable_op_activity_expl",
    ENABLE_ACTIVITIES "roctracer_enable_domain_activity_expl",
    ENABLE_ACTIVITY_BY_DEFAULT "roctracer_enable_op_activity",
    ENABLE_ACTIVITIES_BY_DEFAULT "roctracer_enable_domain_activity",
    DISABLE_ACTIVITY "roctracer_disable_op_activity",
    DISABLE_ACTIVITIES "roctracer_disable_domain_activity",
    START "roctracer_start",
    STOP "roctracer_stop",
    SET_PROPERTIES "roctracer_set_properties",
    DEFAULT_POOL "roctracer_default_pool",
    OPEN_POOL "roctracer_open_pool_expl",
    CLOSE_POOL "roctracer_close_pool_expl",
    FLUSH "roctracer_flush_activity_expl",
    NEXT_RECORD "roctracer_next_record",
    NAME_OF "roctracer_op_string",
    NUMBER_OF "roctracer_op_code",
    TIME "roctracer_get_timestamp",
}

pub const CALLS: u64 = hip::ACTIVITY_DOMAIN_HIP_API;
pub const OPERATIONS: u64 = hip::ACTIVITY_DOMAIN_HIP_OPS;
pub const KINDS: usize = hip::kHipVdiOpIdNumber as usize;
/// No call has this number. While it has a callback, roctracer stays registered with HIP.
const NO_CALL: u64 = 0;
const POOL_BYTES: u64 = 256 << 10;

/// roctracer's entry for HIP, which stands behind [`tap`].
static ENTRY: AtomicU64 = AtomicU64::new(0);
/// The agent's, or zero.
static POOL: AtomicU64 = AtomicU64::new(0);
/// The pool that each kind of record goes to. It is held while a record is written, so that none
/// is lost or taken twice when that changes, and no pool is closed under a writer.
static POOLS: Mutex<[u64; KINDS]> = Mutex::new([0; KINDS]);

thread_local! {
    static IS_ENGAGING: Cell<bool> = const { Cell::new(false) };
}

/// `activity_record_t`
#[repr(C)]
struct Record {
    domain: u32,
    command: u32,
    kind: u32,
    correlation: u64,
    times: [u64; 2],
    node: u32,
    lane: u64,
    bytes_or_name: u64,
}

/// Stands in for `hipRegisterTracerCallback`.
pub unsafe extern "C" fn register_tracer(entry: u64) {
    if IS_ENGAGING.get() {
        return ENTRY.store(entry, Release);
    }
    if ENTRY.load(Acquire) != 0 {
        with_state(|process, _| {
            process.note_missing("HIP's kernels and copies are missing from where a profiler in the program took roctracer's place")
        });
    }
    // SAFETY: the call is passed on as it came.
    unsafe { HIP.call(route::REGISTER_TRACER, [entry]) };
}

/// All that HIP tells roctracer passes here. That leaves the pools of a profiler in the program
/// alone: the agent reads the records for those on their way in.
unsafe extern "C-unwind" fn tap(domain: u32, id: u32, data: u64) -> i32 {
    type Entry = unsafe extern "C-unwind" fn(u32, u32, u64) -> i32;
    // SAFETY: HIP gets the tap only once the entry is known, and the call is passed on as it came.
    let pass_on =
        || unsafe { std::mem::transmute::<u64, Entry>(ENTRY.load(Acquire))(domain, id, data) };
    if u64::from(domain) != OPERATIONS || data == 0 {
        return pass_on();
    }
    let pools = lock(&POOLS);
    let pool = pools.as_ref().and_then(|pools| pools.get(id as usize).copied()).unwrap_or(0);
    if pool != 0 && pool == POOL.load(Relaxed) {
        // A forked child lacks the pool's thread, and would wait for it for ever.
        let is_served = Process::existing().is_some_and(|it| it.runtimes.hip.tried.load(Relaxed));
        return if is_served { pass_on() } else { -1 };
    }
    let status = pass_on();
    drop(pools);
    // SAFETY: in this domain HIP passes a record.
    guarded(|| Taker::new().map(|taker| unsafe { take(&taker, &*(data as *const Record)) }));
    status
}

/// # Safety
/// The record is one that HIP made.
unsafe fn take(taker: &Taker, record: &Record) {
    let mut executed = Executed { kind: Launch::OTHER, times: record.times, ..Executed::default() };
    let mut name: &[u8] = b"";
    if u64::from(record.kind) == hip::kHipVdiOpIdDispatch {
        executed.kind = Launch::KERNEL;
        if record.bytes_or_name != 0 {
            // SAFETY: a kernel's record points to its name.
            name = unsafe { CStr::from_ptr(record.bytes_or_name as *const c_char) }.to_bytes();
        }
    } else if u64::from(record.kind) == hip::kHipVdiOpIdCopy {
        let command = name_of(OPERATIONS, record.kind.into(), record.command.into());
        let is = |start: &str| command.starts_with(start.as_bytes());
        executed.bytes = record.bytes_or_name;
        (executed.kind, executed.direction) = match () {
            _ if is("Fill") => (Launch::FILL, Launch::NO_DIRECTION),
            _ if is("CopyHostToDevice") || is("Write") => (Launch::COPY, Launch::HOST_TO_DEVICE),
            _ if is("CopyDeviceToHost") || is("Read") => (Launch::COPY, Launch::DEVICE_TO_HOST),
            _ => (Launch::COPY, Launch::DEVICE_TO_DEVICE),
        };
    }
    let (number, nodes, lane) = (record.correlation, [record.node; 2], Some(record.lane));
    taker.take(Report { executed, number, name, nodes, lane });
}

/// Runs on the pool's own thread.
unsafe extern "C" fn on_buffer(mut record: u64, end: u64, _: u64) {
    guarded(|| {
        let taker = Taker::new()?;
        // SAFETY: roctracer passes a run of the records that HIP made, and finds each next one.
        unsafe {
            while record < end {
                take(&taker, &*(record as *const Record));
                ROCTRACER.ask(NEXT_RECORD, [record, &raw mut record as u64]).ok()?;
            }
        }
        Some(())
    });
}

/// HIP's own name for a call or a command, whose numbers differ between releases.
pub fn name_of(domain: u64, id: u64, command: u64) -> &'static [u8] {
    // SAFETY: it takes three numbers, and gives null or a C string of HIP's.
    unsafe {
        let name = ROCTRACER.call(NAME_OF, [domain, id, command]) as *const c_char;
        if name.is_null() { b"" } else { CStr::from_ptr(name).to_bytes() }
    }
}

/// Gets roctracer's entry, and gives HIP the tap in its place.
fn engage() -> Result<(), String> {
    let on_call = callbacks::on_call as *const () as u64;
    // SAFETY: each takes a domain and a number, the first also a callback and a word for that.
    let switch = |function, id| unsafe { ROCTRACER.ask(function, [CALLS, id, on_call, 0]) };
    // The two share a struct on HIP's stack that grew with this function.
    let (newer, mut number) = (c"hipGetDevicePropertiesR0600", 0u32);
    // SAFETY: it takes a domain, a name and one or two places.
    let knows = unsafe {
        ROCTRACER.ask(NUMBER_OF, [CALLS, newer.as_ptr() as u64, &raw mut number as u64, 0])
    };
    let agree = knows.is_ok() == (HIP.address(hip::hipGetDevicePropertiesR0600) != 0);
    IS_ENGAGING.set(true);
    // SAFETY: this domain has no properties, but older releases have to be told so.
    unsafe { ROCTRACER.call(SET_PROPERTIES, [CALLS, 0]) };
    let engaged = switch(ENABLE_CALLBACK, NO_CALL).is_ok() && ENTRY.load(Acquire) != 0;
    let outcome = if !engaged {
        Err("was in use before the recording began, or does not find HIP's runtime".into())
    // roctracer would abort the program on a call that is past the end of its tables.
    } else if !agree || switch(DISABLE_CALLBACK, callbacks::learn_numbers()).is_err() {
        Err("is from another release of ROCm than HIP's runtime".into())
    } else {
        // SAFETY: it takes a callback with the tap's signature.
        unsafe { HIP.call(route::REGISTER_TRACER, [tap as *const () as u64]) };
        Ok(())
    };
    if outcome.is_err() {
        let _ = switch(DISABLE_CALLBACK, NO_CALL);
        ENTRY.store(0, Release);
    }
    IS_ENGAGING.set(false);
    outcome
}

pub fn is_engaged() -> bool {
    ENTRY.load(Acquire) != 0
}

/// Only calls that launch something need a callback, and only if no filter leaves them out.
fn wanted(control: &Control) -> guests::Needs {
    let mut needs = guests::Needs { calls: Vec::new(), kinds: [false; KINDS] };
    for (id, (plan, hook)) in callbacks::known_calls() {
        if control.filters_out(plan.function) {
            continue;
        }
        if let Hook::Command(work) = hook {
            // HIP reports nothing unless it reports kernels.
            needs.kinds[hip::kHipVdiOpIdDispatch as usize] = true;
            needs.kinds[hip::kHipVdiOpIdCopy as usize] |=
                matches!(work, Work::Copy(..) | Work::Fill(_) | Work::Several);
            needs.kinds[hip::kHipVdiOpIdBarrier as usize] |=
                matches!(work, Work::Signal(_) | Work::Await(_));
        }
        needs
            .calls
            .extend((session::came_late() || matches!(hook, Hook::Command(_))).then_some(id));
    }
    needs
}

/// The error completes a sentence that starts with the library's name.
pub fn start(control: &Control) -> Result<(), String> {
    if let Some(function) = route::lack() {
        return Err(format!("cannot trace a HIP runtime that lacks {function}"));
    }
    let path =
        search::load(ROCTRACER.stem, &[".4", ""], libc::RTLD_LOCAL).ok_or("was not found")?;
    if let Some(function) = ROCTRACER.lack(NAMES) {
        return Err(format!("lacks {function} in {}", path.display()));
    }
    if !is_engaged() {
        engage()?;
    }
    // `roctracer_properties_t`: a mode, a size, an allocator and a callback, each of those with a word.
    let (properties, mut pool) = ([0, POOL_BYTES, 0, 0, on_buffer as *const () as u64, 0], 0u64);
    // SAFETY: it takes the properties, and the place for the pool.
    let opened =
        unsafe { ROCTRACER.ask(OPEN_POOL, [properties.as_ptr() as u64, &raw mut pool as u64]) };
    opened.map_err(|status| format!("gave error {status} for a pool"))?;
    POOL.store(pool, Relaxed);
    guests::set_own_needs(wanted(control));
    Ok(())
}

/// Sends each kind of record to a profiler's pool, or else if it is `needed` to the agent's.
pub fn direct_records(theirs: [u64; KINDS], needed: [bool; KINDS]) {
    let wanted: [u64; KINDS] = std::array::from_fn(|kind| match theirs[kind] {
        0 if needed[kind] => POOL.load(Relaxed),
        pool => pool,
    });
    let pools = lock(&POOLS);
    // SAFETY: each takes a domain, and then a kind or a pool, or both.
    unsafe {
        match wanted {
            [0, 0, 0] => _ = ROCTRACER.call(DISABLE_ACTIVITIES, [OPERATIONS]),
            [pool, ..] if wanted == [pool; KINDS] => {
                _ = ROCTRACER.call(ENABLE_ACTIVITIES, [OPERATIONS, pool])
            }
            _ => {
                for (kind, pool) in (0..).zip(wanted) {
                    let function = if pool == 0 { DISABLE_ACTIVITY } else { ENABLE_ACTIVITY };
                    ROCTRACER.call(function, [OPERATIONS, kind, pool]);
                }
            }
        }
    }
    if let Some(mut pools) = pools {
        *pools = wanted;
    }
}

pub fn flush() {
    let pool = POOL.load(Relaxed);
    if pool != 0 {
        // SAFETY: the pool is open: the session never closes it during a flush.
        unsafe { ROCTRACER.call(FLUSH, [pool]) };
    }
}

pub fn rest(resting: bool) -> bool {
    // Calls that pass the wrappers by would have nothing to wake it.
    !session::came_late() && guests::rest(resting)
}

/// roctracer goes on writing to a pool that was closed, so nothing may lead there by then.
pub fn stop() {
    guests::set_own_needs(guests::Needs::NONE);
    // SAFETY: it takes the pool, which it flushes first.
    unsafe { ROCTRACER.call(CLOSE_POOL, [POOL.swap(0, Relaxed)]) };
}

pub fn now() -> u64 {
    let mut now = 0u64;
    // SAFETY: it takes the place for the time.
    unsafe { ROCTRACER.call(TIME, [&raw mut now as u64]) };
    now
}
