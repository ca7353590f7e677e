//! The agent's state in one thread.
//!
//! It has no destructor, since programs make calls from their own thread-local destructors.
//! A new thread takes over the state and the ring of one that has ended.

use std::cell::{Cell, RefCell};
use std::mem::MaybeUninit;
use std::sync::atomic::AtomicI32;
use std::sync::atomic::Ordering::Relaxed;

use acceltrace_ring::{
    COUNTERS, Clock, Control, Counted, CounterGroup, EventGroup, Owner, StackMode, Tally, Writer,
    monotonic_ns, record,
};
use acceltrace_stacks::Walker;

use crate::guard::{guarded, lock};
use crate::open_calls::OpenCalls;
use crate::process::Process;
use crate::{arch, memory};

/// How many threads a new one checks for having ended, at a system call each.
const REUSE_CANDIDATES: usize = 16;
const RETRY_NS: u64 = 100_000_000;

pub struct Thread {
    pub writer: Writer,
    pub process: &'static Process,
    pub control: &'static Control,
    pub clock: Clock,
    pub stack_mode: StackMode,
    pub all_calls: bool,
    /// On one of autograd's threads, the `backward()` that it last worked for.
    pub borrowed: Cell<Option<u64>>,
    pub has_counters: bool,
    /// Its calls are recorded with host counters, or with the place that a runtime gives.
    pub has_extras: bool,
    counters: RefCell<Option<CounterGroup>>,
    pub walker: RefCell<Walker>,
    pub event_fields: crate::runtime_events::Scratch,
    stack: Cell<(u64, u64)>,
    /// How many recorded calls are open.
    pub depth: Cell<u32>,
    /// The innermost open call's function and way in, or zeros.
    pub innermost: Cell<(u32, u32)>,
    pub open_calls: OpenCalls,
    last_operation: Cell<u64>,
    tid: AtomicI32,
}

// SAFETY: only the thread that `tid` names touches the other fields.
unsafe impl Sync for Thread {}

thread_local! {
    static CURRENT: Cell<Option<&'static Thread>> = const { Cell::new(None) };
}

impl Thread {
    /// `None` means that this thread cannot record, which has been counted.
    #[inline(always)]
    pub fn current() -> Option<&'static Self> {
        CURRENT.get().filter(|thread| thread.process.is_current()).or_else(Self::attach)
    }

    /// The same with two loads fewer, for a caller that has the current process.
    #[inline(always)]
    pub fn current_in(process: &Process) -> Option<&'static Self> {
        CURRENT.get().filter(|thread| std::ptr::eq(thread.process, process)).or_else(Self::attach)
    }

    /// With no system call, once the thread has recorded anything.
    pub fn own_tid() -> i32 {
        let known = CURRENT.get().filter(|thread| thread.process.is_current());
        known.map_or_else(|| rustix::thread::gettid().as_raw_pid(), |it| it.tid.load(Relaxed))
    }

    #[cold]
    fn attach() -> Option<&'static Self> {
        guarded(|| {
            let process = Process::get()?;
            let control = process.control()?;
            let now = monotonic_ns();
            let may_try = now >= process.retry_ns.load(Relaxed);
            let thread = may_try.then(|| Self::claim(process)).flatten();
            if thread.is_none() {
                control.count_ringless();
                if may_try {
                    process.retry_ns.store(now + RETRY_NS, Relaxed);
                }
            }
            CURRENT.set(thread);
            thread
        })
        .flatten()
    }

    fn claim(process: &'static Process) -> Option<&'static Self> {
        let tid = rustix::thread::gettid().as_raw_pid();
        let thread = Self::take_over(process, tid).or_else(|| Self::create(process, tid))?;
        let id = thread.control.new_id(Counted::Thread);
        thread.stack.set(stack_bounds());
        thread.depth.set(0);
        if thread.has_counters {
            thread.counters.replace(CounterGroup::open(thread.control.settings().counters).ok());
        }
        thread.innermost.set((0, 0));
        thread.open_calls.forget();
        thread.last_operation.set(u64::from(id) << 40);
        let name = rustix::thread::name().unwrap_or_default();
        thread.borrowed.set(crate::autograd::is_worker(name.as_bytes()).then_some(0));
        thread
            .writer
            .write_body(&record::Thread { id, tid: tid as u32 }, name.as_bytes())
            .then_some(thread)
    }

    fn take_over(process: &Process, tid: i32) -> Option<&'static Self> {
        let mut threads = lock(&process.threads)?;
        for _ in 0..threads.len().min(REUSE_CANDIDATES) {
            threads.rotate_left(1);
            let candidate = *threads.back()?;
            let owner = candidate.tid.load(Relaxed);
            // SAFETY: signal 0 sends nothing.
            let refused = owner != tid
                && unsafe { libc::syscall(libc::SYS_tgkill, process.pid, owner, 0) } != 0;
            if owner == tid
                || refused && std::io::Error::last_os_error().raw_os_error() == Some(libc::ESRCH)
            {
                candidate.tid.store(tid, Relaxed);
                return Some(candidate);
            }
        }
        None
    }

    fn create(process: &'static Process, tid: i32) -> Option<&'static Self> {
        let control = process.control().filter(|_| process.announce())?;
        let thread = Box::leak(Box::new(Self {
            writer: Writer::create(control, Owner::Thread, process.id).ok()?,
            process,
            control,
            clock: control.settings().clock,
            stack_mode: control.settings().stacks,
            all_calls: control.settings().all_calls,
            borrowed: Cell::default(),
            has_counters: control.settings().counters != 0,
            has_extras: control.settings().counters != 0
                || control.runtime_events() & EventGroup::Location.bit() != 0,
            counters: RefCell::default(),
            walker: RefCell::default(),
            event_fields: RefCell::default(),
            stack: Cell::default(),
            depth: Cell::default(),
            innermost: Cell::default(),
            open_calls: OpenCalls::default(),
            last_operation: Cell::default(),
            tid: tid.into(),
        }));
        lock(&process.threads)?.push_back(thread);
        Some(thread)
    }

    /// Whether the bytes lie in the used part of this thread's stack, which is surely mapped.
    #[inline(always)]
    pub fn stack_holds(&self, address: u64, length: u64) -> bool {
        let ((bottom, top), pointer) = (self.stack.get(), arch::stack_pointer());
        // On a fibre or a signal stack, the pointer is outside the bounds.
        bottom <= pointer && pointer <= address && address <= top && length <= top - address
    }

    /// Reads from any address without a fault, and with no system call where it is on the stack.
    #[inline(always)]
    pub fn read<const N: usize>(&self, address: u64) -> Option<[u8; N]> {
        if self.stack_holds(address, N as u64) {
            // SAFETY: the bytes lie on the stack.
            return Some(unsafe { memory::load(address) });
        }
        let mut bytes = [0; N];
        memory::read(address, &mut bytes).then_some(bytes)
    }

    /// Gives the host counters' values to `record`.
    #[cold]
    pub fn read_counters(&self, record: impl FnOnce(&[u64])) {
        guarded(|| {
            match self.counters.borrow().as_ref().and_then(|group| group.read(&mut [0; 1 + COUNTERS.len()]).map(record)) {
            Some(()) => {}
            None => self.process.note_missing("some calls lack host counters: the program closed their descriptors, or had none to spare"),
        }
        });
    }

    /// Whether a recorded launch is to be timed. Ask once for each: one that is not gets counted,
    /// for the estimates, and must get no `Launch` record.
    #[inline(always)]
    pub fn times_launch(&self) -> bool {
        let is_timing = self.control.is_timing();
        if !is_timing {
            self.writer.count(Tally::Unsampled, 1);
        }
        is_timing
    }

    /// Its id in the recording.
    pub fn id(&self) -> u32 {
        (self.last_operation.get() >> 40) as u32
    }

    /// An id for a device operation, unique in the recording.
    pub fn new_operation(&self) -> u64 {
        self.last_operation.set(self.last_operation.get() + 1);
        self.last_operation.get()
    }
}

fn stack_bounds() -> (u64, u64) {
    let (mut attributes, mut bottom, mut size) = (MaybeUninit::uninit(), std::ptr::null_mut(), 0);
    // SAFETY: the attributes are used only once they have been written.
    unsafe {
        if libc::pthread_getattr_np(libc::pthread_self(), attributes.as_mut_ptr()) == 0 {
            libc::pthread_attr_getstack(attributes.as_ptr(), &mut bottom, &mut size);
            libc::pthread_attr_destroy(attributes.as_mut_ptr());
        }
    }
    // With no limit on its size, the main thread's stack is said to reach down to the heap.
    let top = bottom as u64 + size as u64;
    (top - (size as u64).min(64 << 20), top)
}
