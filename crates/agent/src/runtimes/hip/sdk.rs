//! rocprofiler-sdk, the tracing library of ROCm 7.
//!
//! It takes tools only as it starts, which has to be before HSA does. The agent does not export
//! `rocprofiler_configure`, since ROCm would then abort any program that lacks the library.
//! It starts the library itself, or if the program does, joins in at that moment.

use std::cell::Cell;
use std::ffi::{CStr, c_char};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};
use std::sync::{Mutex, OnceLock};

use acceltrace_ring::Tally;
use acceltrace_ring::record::{Executed, Launch};
use rustc_hash::FxHashMap;

use super::exports::{exports, place_in};
use super::reports::{Report, Taker};
use super::route::HIP;
use super::{commands, hip, hsa, search, session, with_state};
use crate::guard::{guarded, lock};
use crate::memory;
use crate::process::Process;
use crate::thread::Thread;

exports! {
    SDK "librocprofiler-sdk";
    CONFIGURE "rocprofiler_force_configure",
    TAKE_TABLE "rocprofiler_set_api_table",
    NEW_CONTEXT "rocprofiler_create_context",
    NEW_BUFFER "rocprofiler_create_buffer",
    NEW_THREAD "rocprofiler_create_callback_thread",
    ASSIGN_THREAD "rocprofiler_assign_callback_thread",
    WANT_RECORDS "rocprofiler_configure_buffer_tracing_service",
    WANT_CALLBACKS "rocprofiler_configure_callback_tracing_service",
    WANT_REQUESTS "rocprofiler_configure_external_correlation_id_request_service",
    EACH_AGENT "rocprofiler_query_available_agents",
    START "rocprofiler_start_context",
    STOP "rocprofiler_stop_context",
    FLUSH "rocprofiler_flush_buffer",
    TIME "rocprofiler_get_timestamp",
}

const BUFFER_BYTES: u64 = 512 << 10;
/// The library sets this, so that HSA hands it its functions.
const FORCE_LOAD: &str = "ROCPROFILER_REGISTER_FORCE_LOAD";
/// Of `rocprofiler_agent_v0_t`, which only grows at its end.
const AGENT_HANDLE: u64 = 8;
const AGENT_TYPE: u64 = 16;
const AGENT_NODE: u64 = 280;

/// How the agent's set-up went, with the function that failed.
static SET_UP: OnceLock<Result<(), (usize, i32)>> = OnceLock::new();
static VERSION: AtomicU32 = AtomicU32::new(0);
static CONTEXT: AtomicU64 = AtomicU64::new(0);
static BUFFER: AtomicU64 = AtomicU64::new(0);
/// The HSA node of each of the library's agents that is a GPU.
static NODES: OnceLock<FxHashMap<u64, u32>> = OnceLock::new();
static KERNELS: Mutex<FxHashMap<u64, Kernel>> =
    Mutex::new(FxHashMap::with_hasher(rustc_hash::FxBuildHasher));
static MUST_RESTORE: AtomicBool = AtomicBool::new(false);

thread_local! {
    /// The function with which the program is starting the library. That takes only one, so the
    /// agent's own stands for both.
    static THEIR_CONFIGURE: Cell<u64> = const { Cell::new(0) };
}

struct Kernel {
    name: Box<[u8]>,
    registers: u32,
    /// Its code is gone, and it is kept only for records that are on their way.
    unloaded: bool,
}

/// `rocprofiler_tool_configure_result_t`
#[derive(Clone, Copy)]
#[repr(C)]
struct Tool {
    size: usize,
    initialize: Option<unsafe extern "C-unwind" fn(u64, u64) -> i32>,
    finalize: Option<unsafe extern "C-unwind" fn(u64)>,
    data: u64,
}

/// `rocprofiler_record_header_t`
#[repr(C)]
struct Header {
    category: u32,
    kind: u32,
    record: u64,
}

/// The start of a kernel's record or a copy's.
#[derive(Clone, Copy)]
#[repr(C)]
struct Record<Rest> {
    _size_and_kind: [u32; 3],
    operation: u32,
    _internal_number: u64,
    number: u64,
    _thread: u64,
    times: [u64; 2],
    rest: Rest,
}

#[derive(Clone, Copy)]
#[repr(C)]
struct Dispatch {
    _size: u64,
    agent: u64,
    lane: u64,
    kernel: u64,
    _dispatch: u64,
    _private_bytes: u32,
    shared_bytes: u32,
    local_size: [u32; 3],
    global_size: [u32; 3],
}

#[derive(Clone, Copy)]
#[repr(C)]
struct Transfer {
    to: u64,
    from: u64,
    bytes: u64,
}

/// The start of a `rocprofiler_callback_tracing_code_object_kernel_symbol_register_data_t`.
#[repr(C)]
struct Symbol {
    _size: u64,
    kernel: u64,
    _code_object: u64,
    name: *const c_char,
    _address: u64,
    _segments_and_scalars: [u32; 5],
    vector_registers: [u32; 2],
}

/// `rocprofiler_callback_tracing_record_t`, which is passed by value, on the caller's stack.
/// Version 1 has a word more before its last three.
#[repr(C)]
struct Event([u64; 8]);

pub fn take_over() {
    let wrappers = [force_configure as *const () as u64, set_api_table as *const () as u64];
    SDK.take_over(|name| place_in(NAMES, name), |function| wrappers.get(function).copied());
}

fn join() {
    if session::tracer().is_none() {
        with_state(|process, state| session::start(process, state, true));
    }
}

/// Proton starts the library this way.
unsafe extern "C-unwind" fn force_configure(theirs: u64) -> u64 {
    THEIR_CONFIGURE.set(theirs);
    join();
    if theirs != 0 && THEIR_CONFIGURE.replace(0) == 0 {
        return 0;
    }
    // SAFETY: the call is passed on as it came.
    let status = unsafe { SDK.call(CONFIGURE, [theirs]) };
    if status as u32 != 0 && SET_UP.get().is_some() {
        with_state(|process, _| {
            process.note("rocprofiler-sdk had started, and refused a profiler in the program. Load that before HIP's first call")
        });
    }
    status
}

/// ROCm starts the library this way, when it finds a tool such as PyTorch's profiler.
unsafe extern "C-unwind" fn set_api_table(a: u64, b: u64, c: u64, d: u64, e: u64) -> u64 {
    join();
    // SAFETY: the call is passed on as it came.
    unsafe { SDK.call(TAKE_TABLE, [a, b, c, d, e]) }
}

/// The error completes a sentence that starts with the library's name.
pub fn start(is_starting: bool) -> Result<(), String> {
    if SET_UP.get().is_none() {
        // ROCm looks for the library among all global symbols.
        if !is_starting {
            search::loaded("librocprofiler-register").ok_or("cannot trace this build of ROCm")?;
            (!hsa::has_started()).then_some(()).ok_or("has to start before HSA does")?;
            search::load(SDK.stem, &[".1", ".0", ""], libc::RTLD_GLOBAL).ok_or("was not found")?;
        }
        if let Some(function) = SDK.lack(NAMES) {
            return Err(format!(
                "lacks {function} in {}",
                search::loaded(SDK.stem).unwrap_or_default().display()
            ));
        }
        MUST_RESTORE
            .store(THEIR_CONFIGURE.get() == 0 && std::env::var_os(FORCE_LOAD).is_none(), Relaxed);
        // SAFETY: it takes a function with this signature.
        unsafe { SDK.call(CONFIGURE, [configure as *const () as u64]) };
    }
    match SET_UP.get() {
        None => Err("was started before the recording was".into()),
        Some(Err((function, status))) => {
            Err(format!("gave error {status} in {}", NAMES[*function]))
        }
        Some(Ok(())) => rest(false).then_some(()).ok_or("has been shut down".into()),
    }
}

/// For when HSA has started. A child with another ROCm would else abort for lack of the library.
pub fn restore_environment() {
    if MUST_RESTORE.swap(false, Relaxed) {
        // SAFETY: the C library frees nothing here, so a thread that reads meanwhile is unharmed.
        unsafe { std::env::remove_var(FORCE_LOAD) };
    }
}

unsafe extern "C-unwind" fn configure(
    version: u32,
    text: u64,
    priority: u32,
    client: u64,
) -> *const Tool {
    type Configure = Option<unsafe extern "C-unwind" fn(u32, u64, u32, u64) -> *const Tool>;
    VERSION.store(version, Relaxed);
    // SAFETY: the program gave a function with this signature, whose answer is null or a tool.
    let theirs = unsafe {
        let configure = std::mem::transmute::<u64, Configure>(THEIR_CONFIGURE.replace(0));
        configure.and_then(|configure| configure(version, text, priority, client).as_ref().copied())
    };
    let data = theirs.map_or(0, |tool| Box::into_raw(Box::new(tool)) as u64);
    Box::leak(Box::new(Tool {
        size: size_of::<Tool>(),
        initialize: Some(initialize),
        finalize: Some(finalize),
        data,
    }))
}

unsafe extern "C-unwind" fn initialize(finalizer: u64, theirs: u64) -> i32 {
    // SAFETY: `configure` made the word from the program's tool, if there is one.
    let status = unsafe {
        (theirs as *const Tool)
            .as_ref()
            .and_then(|tool| Some(tool.initialize?(finalizer, tool.data)))
    };
    guarded(|| SET_UP.get_or_init(set_up));
    status.unwrap_or(0)
}

unsafe extern "C-unwind" fn finalize(theirs: u64) {
    guarded(|| Process::existing().map(session::detach));
    // SAFETY: as in `initialize`.
    unsafe {
        if let Some(Tool { finalize: Some(finalize), data, .. }) = (theirs as *const Tool).as_ref()
        {
            finalize(*data);
        }
    }
}

/// Kernels' names have a context of their own, which goes on while the other rests.
fn set_up() -> Result<(), (usize, i32)> {
    let ask = |function, words: &[u64]| {
        let words: [u64; 7] = std::array::from_fn(|index| words.get(index).copied().unwrap_or(0));
        // SAFETY: each call below has the function's arguments, less a last word for a callback.
        unsafe { SDK.ask(function, words) }.map_err(|status| (function, status))
    };
    let (mut names, mut context, mut buffer, mut nodes) =
        (0u64, 0u64, 0u64, FxHashMap::<u64, u32>::default());
    let on_agents = on_agents as *const () as u64;
    ask(
        EACH_AGENT,
        &[hip::ROCPROFILER_AGENT_INFO_VERSION_0, on_agents, AGENT_NODE + 4, &raw mut nodes as u64],
    )?;
    NODES.get_or_init(|| nodes);

    ask(NEW_CONTEXT, &[&raw mut names as u64])?;
    let events = [hip::ROCPROFILER_CODE_OBJECT_DEVICE_KERNEL_SYMBOL_REGISTER as u32];
    let (kind, on_symbol) =
        (hip::ROCPROFILER_CALLBACK_TRACING_CODE_OBJECT, on_symbol as *const () as u64);
    ask(WANT_CALLBACKS, &[names, kind, events.as_ptr() as u64, 1, on_symbol])?;

    ask(NEW_CONTEXT, &[&raw mut context as u64])?;
    let (policy, on_buffer) =
        (hip::ROCPROFILER_BUFFER_POLICY_LOSSLESS, on_buffer as *const () as u64);
    ask(
        NEW_BUFFER,
        &[context, BUFFER_BYTES, BUFFER_BYTES / 2, policy, on_buffer, 0, &raw mut buffer as u64],
    )?;
    // On the common thread, a flush would wait for the callbacks of a profiler in the program.
    let mut thread = 0u64;
    ask(NEW_THREAD, &[&raw mut thread as u64])?;
    ask(ASSIGN_THREAD, &[buffer, thread])?;
    for kind in [
        hip::ROCPROFILER_BUFFER_TRACING_KERNEL_DISPATCH,
        hip::ROCPROFILER_BUFFER_TRACING_MEMORY_COPY,
    ] {
        ask(WANT_RECORDS, &[context, kind, 0, 0, buffer])?;
    }
    let requests = [
        hip::ROCPROFILER_EXTERNAL_CORRELATION_REQUEST_KERNEL_DISPATCH as u32,
        hip::ROCPROFILER_EXTERNAL_CORRELATION_REQUEST_MEMORY_COPY as u32,
    ];
    ask(WANT_REQUESTS, &[context, requests.as_ptr() as u64, 2, on_request as *const () as u64])?;
    CONTEXT.store(context, Relaxed);
    BUFFER.store(buffer, Relaxed);
    ask(START, &[names])?;
    ask(START, &[context])
}

unsafe extern "C" fn on_agents(
    _: u32,
    agents: *const u64,
    count: usize,
    nodes: &mut FxHashMap<u64, u32>,
) -> i32 {
    // SAFETY: the library passes that many agents, each at least as long as was asked for.
    unsafe {
        for agent in (0..count).map(|index| *agents.add(index)) {
            if u64::from(memory::load::<u32>(agent + AGENT_TYPE)) == hip::ROCPROFILER_AGENT_TYPE_GPU
            {
                nodes.insert(memory::load(agent + AGENT_HANDLE), memory::load(agent + AGENT_NODE));
            }
        }
    }
    0
}

unsafe extern "C" fn on_symbol(Event(words): Event, _: u64, _: u64) {
    /// Past this many kernels, those that were unloaded long ago are forgotten.
    const MANY: usize = 1 << 16;
    let [_kind, phase, symbol] = words[4 + usize::from(VERSION.load(Relaxed) >= 10_000)..][..3]
    else {
        return;
    };
    // SAFETY: this event's payload is a symbol.
    let symbol = unsafe { &*(symbol as *const Symbol) };
    guarded(|| {
        let mut kernels = lock(&KERNELS)?;
        if u64::from(phase as u32) == hip::ROCPROFILER_CALLBACK_PHASE_UNLOAD {
            return kernels.get_mut(&symbol.kernel).map(|kernel| kernel.unloaded = true);
        }
        if symbol.kernel.is_multiple_of(MANY as u64) {
            kernels.retain(|&id, kernel| !kernel.unloaded || id + MANY as u64 > symbol.kernel);
        }
        // SAFETY: a symbol's name is null or a C string.
        let name =
            (!symbol.name.is_null()).then(|| unsafe { CStr::from_ptr(symbol.name) }.to_bytes())?;
        let name = name.strip_suffix(b".kd").unwrap_or(name).into();
        let registers = symbol.vector_registers[0].saturating_add(symbol.vector_registers[1]);
        kernels.insert(symbol.kernel, Kernel { name, registers, unloaded: false });
        Some(())
    });
}

/// Runs on the launching thread, as a kernel or a copy goes to the device.
unsafe extern "C" fn on_request(
    _: u64,
    _: u64,
    _: u32,
    _: u32,
    _: u64,
    number: &mut u64,
    _: u64,
) -> i32 {
    *number = guarded(|| commands::give_number(Thread::current()?)).flatten().unwrap_or(0);
    0
}

/// Runs on a thread of the library's.
unsafe extern "C" fn on_buffer(
    _: u64,
    _: u64,
    headers: *const &Header,
    count: usize,
    _: u64,
    dropped: u64,
) {
    static DROPPED: AtomicU64 = AtomicU64::new(0);
    guarded(|| {
        // Without HIP, the work is another runtime's.
        let taker = Taker::new().filter(|_| HIP.is_loaded())?;
        taker
            .thread
            .writer
            .count(Tally::Dropped, dropped.saturating_sub(DROPPED.swap(dropped, Relaxed)));
        // SAFETY: the library passes that many headers.
        (0..count).for_each(|index| _ = unsafe { take(&taker, *headers.add(index)) });
        Some(())
    });
}

/// # Safety
/// The header is the library's.
unsafe fn take(taker: &Taker, header: &Header) -> Option<()> {
    (u64::from(header.category) == hip::ROCPROFILER_BUFFER_CATEGORY_TRACING).then_some(())?;
    let node = |agent| NODES.get()?.get(&agent).copied();
    match header.kind.into() {
        hip::ROCPROFILER_BUFFER_TRACING_KERNEL_DISPATCH => {
            // SAFETY: the header says which struct it is.
            let Record::<Dispatch> { number, times, rest, .. } =
                unsafe { memory::load(header.record) };
            let kernel = lock(&KERNELS)
                .and_then(|all| all.get(&rest.kernel).map(|it| (it.name.clone(), it.registers)));
            let (name, registers) = kernel.unwrap_or_default();
            let executed = Executed {
                kind: Launch::KERNEL,
                times,
                registers,
                shared_bytes: rest.shared_bytes,
                global_size: rest.global_size.map(u64::from),
                local_size: rest.local_size.map(u64::from),
                ..Executed::default()
            };
            let nodes = [node(rest.agent).unwrap_or(0); 2];
            taker.take(Report { executed, number, name: &name, nodes, lane: Some(rest.lane) });
        }
        hip::ROCPROFILER_BUFFER_TRACING_MEMORY_COPY => {
            // SAFETY: as above.
            let Record::<Transfer> { operation, number, times, rest, .. } =
                unsafe { memory::load(header.record) };
            let direction = match operation.into() {
                hip::ROCPROFILER_MEMORY_COPY_HOST_TO_HOST => Launch::HOST_TO_HOST,
                hip::ROCPROFILER_MEMORY_COPY_HOST_TO_DEVICE => Launch::HOST_TO_DEVICE,
                hip::ROCPROFILER_MEMORY_COPY_DEVICE_TO_HOST => Launch::DEVICE_TO_HOST,
                hip::ROCPROFILER_MEMORY_COPY_DEVICE_TO_DEVICE => Launch::DEVICE_TO_DEVICE,
                _ => Launch::NO_DIRECTION,
            };
            let executed = Executed {
                kind: Launch::COPY,
                times,
                direction,
                bytes: rest.bytes,
                ..Executed::default()
            };
            let (from, to) = (node(rest.from), node(rest.to));
            let nodes = [from.or(to), to.or(from)].map(|node| node.unwrap_or(0));
            taker.take(Report { executed, number, nodes, ..Report::default() });
        }
        _ => {}
    }
    Some(())
}

/// It returns when the buffer's callback has.
pub fn flush() {
    // SAFETY: it takes the buffer.
    unsafe { SDK.call(FLUSH, [BUFFER.load(Relaxed)]) };
}

pub fn rest(resting: bool) -> bool {
    // SAFETY: both take the context.
    unsafe { SDK.ask(if resting { STOP } else { START }, [CONTEXT.load(Relaxed)]) }.is_ok()
}

pub fn now() -> u64 {
    let mut now = 0u64;
    // SAFETY: it takes the place for the time.
    unsafe { SDK.call(TIME, [&raw mut now as u64]) };
    now
}
