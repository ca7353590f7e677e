//! Records each launch, so that it is known even if the device's record never comes.
//!
//! The tracing library gives a launch its number during the call, and the record may arrive on
//! another thread before the call returns. So what the record lacks is set aside with the number.

use std::cell::Cell;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};

use acceltrace_ring::Tally;
use acceltrace_ring::record::Launch;

use super::outstanding::Awaited;
use super::tracer::{Tracer, read_clock, tracer};
use super::{hip, route, session, streams};
use crate::call::Call;
use crate::guard::lock;
use crate::plan::Param;
use crate::process::Process;
use crate::runtimes::common::reported::{self, global_and_local};
use crate::thread::Thread;

pub enum Work {
    Kernel(Named, Shape),
    Copy(Size, Way),
    Fill(Size),
    /// A barrier that records the event.
    Signal(Param),
    /// A barrier that waits for the event.
    Await(Param),
    /// Any number of operations, such as a graph's.
    Several,
}

/// The parameter that stands for a kernel.
pub enum Named {
    Stub(Param),
    Function(Param),
}

/// Where a kernel's sizes start.
pub enum Shape {
    /// Two `dim3`s.
    Dims(Param),
    Blocks(Param),
    /// The first three count threads.
    Threads(Param),
    /// A struct that starts with the six, and has the stream at [`CONFIG_STREAM`].
    Config(Param),
    Unknown,
}

const CONFIG_STREAM: u64 = 32;

/// With the bytes in an element.
pub enum Size {
    Of(Param, u64),
    /// The height follows the width.
    Area(Param, u64),
    Unknown,
}

pub enum Way {
    Up,
    Down,
    Across,
    /// By a `hipMemcpyKind`.
    Told(Param),
    Unknown,
}

/// The launch that a thread is making.
#[derive(Clone, Copy)]
pub struct Command {
    awaited: Awaited,
    /// Zero until the tracing library has given it one.
    number: u64,
}

thread_local! {
    static OPEN: Cell<Option<Command>> = const { Cell::new(None) };
}

/// The id of a launch. HIP does some work of its own under a kernel's number.
pub fn operation(process: &Process, number: u64) -> u64 {
    reported::operation(process, number) | Launch::MAY_HAVE_MORE
}

impl Shape {
    /// The pointers are read safely, since the runtime has yet to accept them.
    fn read(&self, thread: &Thread, call: &Call) -> Option<([u64; 3], [u64; 3])> {
        let six = |first: Param| std::array::from_fn(|index| call.arg(first + index) as u32);
        Some(match *self {
            Self::Dims(grid) => {
                let dims: [[u8; 12]; 2] =
                    [thread.read(call.arg(grid))?, thread.read(call.arg(grid + 1))?];
                global_and_local(zerocopy::transmute!(dims))
            }
            Self::Blocks(first) => global_and_local(six(first)),
            Self::Threads(first) => {
                let [x, y, z, block @ ..]: [u64; 6] = six(first).map(u64::from);
                ([x, y, z], block)
            }
            Self::Config(config) => {
                global_and_local(zerocopy::transmute!(thread.read::<24>(call.arg(config))?))
            }
            Self::Unknown => return None,
        })
    }
}

impl Size {
    fn bytes(&self, call: &Call) -> Option<u64> {
        match *self {
            Self::Of(count, each) => Some(call.arg(count).saturating_mul(each)),
            Self::Area(width, each) => {
                Some(call.arg(width).saturating_mul(call.arg(width + 1)).saturating_mul(each))
            }
            Self::Unknown => None,
        }
    }
}

impl Way {
    fn direction(&self, call: &Call) -> u8 {
        let kind = match *self {
            Self::Up => hip::hipMemcpyHostToDevice,
            Self::Down => hip::hipMemcpyDeviceToHost,
            Self::Across => hip::hipMemcpyDeviceToDevice,
            Self::Told(kind) => call.arg(kind),
            Self::Unknown => hip::hipMemcpyDefault,
        };
        match kind {
            hip::hipMemcpyHostToHost => Launch::HOST_TO_HOST,
            hip::hipMemcpyHostToDevice => Launch::HOST_TO_DEVICE,
            hip::hipMemcpyDeviceToHost => Launch::DEVICE_TO_HOST,
            hip::hipMemcpyDeviceToDevice | hip::hipMemcpyDeviceToDeviceNoCU => {
                Launch::DEVICE_TO_DEVICE
            }
            _ => Launch::NO_DIRECTION,
        }
    }
}

/// Gives the command that was open on this thread, if this one interrupts another.
pub fn begin(call: &Call, work: &Work, per_thread: bool) -> Option<Command> {
    let interrupted = OPEN.take();
    OPEN.set(prepare(call, work, per_thread));
    interrupted
}

fn prepare(call: &Call, work: &Work, per_thread: bool) -> Option<Command> {
    let thread = Thread::current()?;
    let (process, state) = (thread.process, &thread.process.runtimes.hip);
    if !state.tried.load(Relaxed) {
        session::start(process, state, false);
    }
    if !state.active.load(Relaxed) {
        if state.ended.load(Relaxed) && call.recorder().is_some() {
            process.note_missing("HIP's last kernels and copies are not recorded: its tracing library had been shut down");
        }
        return None;
    }
    let handle = match work {
        Work::Kernel(_, Shape::Config(config)) => {
            u64::from_ne_bytes(thread.read(call.arg(*config).wrapping_add(CONFIG_STREAM))?)
        }
        _ => call.plan.queue.map_or(0, |queue| call.arg(queue)),
    };
    // These have no variant for per-thread streams: their second export is a C++ name.
    let per_thread = per_thread && !matches!(work, Work::Kernel(_, Shape::Threads(_)));
    let stream = streams::unless_capturing(thread, handle, per_thread, work, call)?;
    let mut awaited = Awaited::new(stream, thread.clock.ticks());
    match work {
        Work::Kernel(_, shape) => {
            (awaited.kind, awaited.sizes) =
                (Launch::KERNEL, shape.read(thread, call).unwrap_or_default())
        }
        Work::Copy(size, _) | Work::Fill(size) if size.bytes(call) == Some(0) => return None,
        Work::Copy(size, way) => {
            (awaited.kind, awaited.direction) = (Launch::COPY, way.direction(call));
            awaited.bytes = size.bytes(call).unwrap_or(0);
        }
        Work::Fill(size) => {
            (awaited.kind, awaited.bytes) = (Launch::FILL, size.bytes(call).unwrap_or(0))
        }
        Work::Signal(_) | Work::Await(_) if tracer() == Some(Tracer::Sdk) => return None,
        Work::Signal(_) | Work::Await(_) => awaited.is_barrier = true,
        Work::Several => {}
    }
    call.recorder().filter(|thread| thread.times_launch())?;
    state.launching.fetch_add(1, SeqCst);
    session::wake(state);
    Some(Command { awaited, number: 0 })
}

/// roctracer has numbered the open call, which may or may not give the device anything to do.
pub fn take_number(thread: &Thread, number: u64) -> Option<()> {
    let (mut command, state) = (OPEN.get()?, &thread.process.runtimes.hip);
    // One of HIP's functions has called another, and what follows has the inner one's number.
    if command.number != 0 && command.awaited.kind == Launch::KERNEL {
        lock(&state.outstanding)?.forget(command.number);
    } else if command.number != 0 {
        write_launch(thread, &command, 0, thread.clock.ticks());
    }
    command.number = number;
    OPEN.set(Some(command));
    read_clock(thread);
    lock(&state.outstanding)?.expect(number, command.awaited);
    Some(())
}

/// rocprofiler-sdk is about to time an operation for the open call, and asks for its number.
pub fn give_number(thread: &Thread) -> Option<u64> {
    let mut command = OPEN.get()?;
    let mut outstanding = lock(&thread.process.runtimes.hip.outstanding)?;
    if command.number == 0 {
        command.number = outstanding.new_number();
    }
    outstanding.promise(command.number, command.awaited);
    drop(outstanding);
    // A copy in several pieces has its bytes only once.
    command.awaited.bytes = 0;
    OPEN.set(Some(command));
    read_clock(thread);
    Some(command.number)
}

/// For when the runtime has answered.
pub fn finish(call: &Call, work: &Work, interrupted: Option<Command>) -> Option<()> {
    let command = OPEN.replace(interrupted)?;
    let thread = call.recorder()?;
    let (process, state) = (thread.process, &thread.process.runtimes.hip);
    state.launching.fetch_sub(1, SeqCst);
    if call.failed() {
        lock(&state.outstanding)?.forget(command.number);
        return None;
    }
    if command.number == 0 {
        // The host does some copies itself, and a graph may be empty.
        if command.awaited.kind == Launch::KERNEL {
            process.note_missing(
                "HIP's tracing library was not told of some kernels, which are not recorded",
            );
        }
        return None;
    }
    // SAFETY: the runtime has just launched that kernel.
    let kernel = unsafe {
        match *work {
            Work::Kernel(Named::Stub(stub), _) => {
                streams::kernel(process, route::STUBS_NAME, call.arg(stub))
            }
            Work::Kernel(Named::Function(function), _) => {
                streams::kernel(process, route::FUNCTIONS_NAME, call.arg(function))
            }
            _ => None,
        }
    };
    write_launch(thread, &command, kernel.unwrap_or(0), call.ended);
    if call.blocks() {
        lock(&state.outstanding)?.drained(command.awaited.stream, command.awaited.launched);
    }
    Some(())
}

fn write_launch(thread: &Thread, command: &Command, kernel: u64, returned: u64) {
    let Awaited { stream, kind, direction, bytes, sizes: (global_size, local_size), .. } =
        command.awaited;
    let Some(queue) = streams::queue(thread.process, stream) else {
        return thread.writer.count(Tally::Dropped, 1);
    };
    let launch = Launch {
        operation: operation(thread.process, command.number),
        returned,
        queue,
        kind,
        direction,
        dimensions: if kind == Launch::KERNEL { 3 } else { 0 },
        bytes,
        global_size,
        local_size,
        kernel,
    };
    thread.writer.write_body(&launch, b"");
}
