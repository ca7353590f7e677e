//! The agent's state in one process. A forked child starts afresh.

use std::collections::{HashSet, VecDeque};
use std::path::{Path, PathBuf};
use std::ptr::null_mut;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU64};
use std::sync::{Mutex, OnceLock};

use acceltrace_ring::record::{self, Body, PIECE_BYTES};
use acceltrace_ring::{ControlPage, Counted, FOLDER_VARIABLE, Owner, Writer};
use rustix::mm::{Advice, MapFlags, ProtFlags, madvise, mmap_anonymous};

use crate::guard::lock;
use crate::runtimes;
use crate::thread::Thread;

static FOLDER: AtomicPtr<PathBuf> = AtomicPtr::new(null_mut());

/// Read at start-up, since a program may clear its environment.
pub fn recording_folder() -> Option<&'static Path> {
    if FOLDER.load(Acquire).is_null() {
        FOLDER.store(Box::into_raw(Box::new(std::env::var_os(FOLDER_VARIABLE)?.into())), Release);
    }
    // SAFETY: the pointer is a leaked path.
    unsafe { FOLDER.load(Acquire).as_ref() }.map(PathBuf::as_path)
}

/// Starts afresh in another recording, as a forked child does in the same one.
pub fn switch_to(folder: &Path) {
    FOLDER.store(Box::into_raw(Box::new(folder.into())), Release);
    Process::existing().inspect(|process| process.current.store(null_mut(), Release));
    crate::subscribers::forget();
}

/// A word that reads as null in a forked child.
static CURRENT: OnceLock<Option<&'static AtomicPtr<Process>>> = OnceLock::new();
/// Survives a fork. It also keeps all of the agent's memory in sight of a leak checker.
static LATEST: AtomicPtr<Process> = AtomicPtr::new(null_mut());

fn map_wiped_word() -> Option<&'static AtomicPtr<Process>> {
    extern "C" fn wipe() {
        CURRENT.get().copied().flatten().inspect(|word| word.store(null_mut(), Relaxed));
    }
    // Each call reads the word just after storing a ring's head, which starts a page, and a load
    // waits for an earlier store at the same place in any page.
    const OFFSET: usize = 0xc80;
    let length = OFFSET + size_of::<AtomicPtr<Process>>();
    // SAFETY: a fresh mapping is zeros, which is a null pointer, and it is never unmapped.
    unsafe {
        let page = mmap_anonymous(
            null_mut(),
            length,
            ProtFlags::READ | ProtFlags::WRITE,
            MapFlags::PRIVATE,
        )
        .ok()?;
        // The kernel's wipe also covers forks that bypass the C library. Some sandboxes lack it.
        if madvise(page, length, Advice::LinuxWipeOnFork).is_err() {
            libc::pthread_atfork(None, None, Some(wipe));
        }
        Some(&*page.byte_add(OFFSET).cast())
    }
}

pub struct Process {
    current: &'static AtomicPtr<Process>,
    /// `None` when the recording is over or out of reach.
    control: Option<ControlPage>,
    pub id: u32,
    pub pid: i32,
    definitions: Mutex<Option<Writer>>,
    notes: Mutex<HashSet<String>>,
    /// Every thread's state, for a new thread to take over a dead one's.
    pub threads: Mutex<VecDeque<&'static Thread>>,
    /// When to try again for a ring, after shared memory was full.
    pub retry_ns: AtomicU64,
    dumps: AtomicU64,
    pub triggers: Mutex<Vec<crate::ranges::Trigger>>,
    pub stacks: OnceLock<acceltrace_stacks::Stacks>,
    /// For each injected fault, the calls of its function so far.
    pub injection_counts: OnceLock<Box<[AtomicU64]>>,
    /// The latest call of `backward()`: its loan, and in the lower half its stack.
    pub backward: AtomicU64,
    has_left: AtomicBool,
    pub runtimes: runtimes::State,
    _parent: Option<&'static Process>,
}

impl Process {
    #[inline(always)]
    pub fn existing() -> Option<&'static Self> {
        // SAFETY: the pointer is null, or a leaked `Process`.
        unsafe { CURRENT.get()?.as_ref()?.load(Acquire).as_ref() }
    }

    #[inline]
    pub fn get() -> Option<&'static Self> {
        Self::existing().or_else(Self::create)
    }

    #[cold]
    fn create() -> Option<&'static Self> {
        let current = (*CURRENT.get_or_init(map_wiped_word))?;
        // SAFETY: the pointer is null, or a leaked `Process`.
        let parent = unsafe { LATEST.load(Acquire).as_ref() };
        if parent.is_none() {
            // The default hook would write to the program's standard error.
            std::panic::set_hook(Box::new(|_| {}));
        }
        let control = recording_folder().and_then(|folder| ControlPage::join(folder).ok());
        let fresh = Box::into_raw(Box::new(Self {
            current,
            id: control.as_ref().map_or(0, |control| control.new_id(Counted::Process)),
            control,
            pid: rustix::process::getpid().as_raw_pid(),
            definitions: Mutex::default(),
            notes: Mutex::default(),
            threads: Mutex::default(),
            retry_ns: 0.into(),
            dumps: 0.into(),
            triggers: Mutex::default(),
            backward: 0.into(),
            has_left: false.into(),
            stacks: OnceLock::new(),
            injection_counts: OnceLock::new(),
            runtimes: parent.map(|parent| parent.runtimes.for_forked_child()).unwrap_or_default(),
            _parent: parent,
        }));
        match current.compare_exchange(null_mut(), fresh, AcqRel, Acquire) {
            Ok(_) => LATEST.store(fresh, Release),
            // SAFETY: another thread won, so nothing else has seen this box.
            Err(_) => drop(unsafe { Box::from_raw(fresh) }),
        }
        Self::existing()
    }

    /// False for the parent's state, seen from a forked child.
    #[inline(always)]
    pub fn is_current(&self) -> bool {
        std::ptr::eq(self.current.load(Relaxed), self)
    }

    /// The current process, if its recording is paused.
    #[inline(always)]
    pub fn paused() -> Option<&'static Self> {
        Self::existing().filter(|it| it.control.as_ref().is_some_and(|it| it.is_paused()))
    }

    /// The control page, while the recording lasts.
    pub fn control(&self) -> Option<&ControlPage> {
        self.control.as_ref().filter(|control| !control.is_closed() && !self.has_left.load(Relaxed))
    }

    /// Ends this process's part in the recording. To the recorder it looks as if it had exited.
    pub fn leave(&self) {
        self.has_left.store(true, Relaxed);
        switch_to(Path::new("/nonexistent"));
        lock(&self.definitions).map(|mut definitions| definitions.take());
    }

    /// Makes the ring of definitions, which must exist before any thread's does.
    pub fn announce(&'static self) -> bool {
        self.with_definitions(|_| true)
    }

    fn with_definitions(&'static self, write: impl FnOnce(&Writer) -> bool) -> bool {
        let Some(control) = self.control() else { return false };
        let Some(mut definitions) = lock(&self.definitions) else {
            control.count_ringless();
            return false;
        };
        if definitions.is_none() {
            *definitions =
                Writer::create(control, Owner::Process, self.id).ok().inspect(|writer| {
                    let name = std::fs::read("/proc/self/comm").unwrap_or_default();
                    let rank = acceltrace_ring::own_rank().map_or(0, |rank| u64::from(rank) + 1);
                    writer.write_body(
                        &record::Process { pid: self.pid as u64, rank },
                        name.trim_ascii_end(),
                    );
                });
        }
        definitions.as_ref().is_some_and(write)
    }

    /// The recorder reads a definition before any record that was written after it.
    pub fn define(&'static self, body: &impl Body, text: &[u8]) -> bool {
        self.with_definitions(|writer| writer.write_body(body, text))
    }

    pub fn note(&'static self, text: &str) {
        self.note_once(false, text);
    }

    /// Notes something that the trace lacks.
    pub fn note_missing(&'static self, text: &str) {
        self.note_once(true, text);
    }

    fn note_once(&'static self, missing: bool, text: &str) {
        if lock(&self.notes).is_some_and(|mut notes| notes.insert(text.into())) {
            self.define(&record::Note { missing: missing.into() }, text.as_bytes());
        }
    }

    pub fn dumps_kernels(&self) -> bool {
        self.control().is_some_and(|control| control.settings().dump_kernels)
    }

    /// Has the recorder keep a kernel's source or binary in a file.
    pub fn dump(&'static self, extension: &str, contents: &[u8]) {
        let mut piece =
            record::Dump { file: self.dumps.fetch_add(1, Relaxed), ..Default::default() };
        piece.extension[..extension.len()].copy_from_slice(extension.as_bytes());
        for bytes in contents.chunks(PIECE_BYTES) {
            self.define(&piece, bytes);
            piece.offset += bytes.len() as u64;
        }
    }
}
