//! The Python of this process, and when its memory can be trusted.

use std::ops::Range;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use super::frames::{self, Event, RawFrame, Source};
use super::layout::Layout;
use crate::hash::pair;
use crate::lock::KeptErrno;
use crate::memory::{Checked, Direct};

/// Both only read a variable, and need no GIL.
pub type ThreadState = extern "C" fn() -> u64;
pub type IsFinalizing = extern "C" fn() -> i32;

pub struct Symbols {
    pub thread_state: ThreadState,
    pub is_finalizing: IsFinalizing,
    pub code_type: u64,
    /// The code of `_PyEval_EvalFrameDefault`.
    pub evaluator: Range<u64>,
}

/// Which native frame is running a Python frame.
#[derive(Clone)]
pub enum Anchor {
    /// The one that holds this address of the C stack.
    Holds(u64),
    /// The next one in this function. Python 3.9 offers nothing better.
    NextCallOf(Range<u64>),
}

impl Anchor {
    pub fn is_in(&self, pc: u64, frame_end: u64) -> bool {
        match self {
            Anchor::Holds(address) => *address < frame_end,
            Anchor::NextCallOf(function) => function.contains(&pc),
        }
    }
}

pub struct Interpreter {
    layout: &'static Layout,
    symbols: Symbols,
    /// Whether a walk has led to code objects, or to something else. Until the first has, the
    /// layout is a guess from the version number, which a patched build could prove wrong.
    confirmed: AtomicBool,
    refuted: AtomicBool,
}

impl Interpreter {
    pub fn new(layout: &'static Layout, symbols: Symbols) -> Self {
        Interpreter { layout, symbols, confirmed: false.into(), refuted: false.into() }
    }

    pub fn note(&self) -> Option<&'static str> {
        self.refuted.load(Relaxed).then_some(
            "this Python is not laid out like the CPython release of its version, \
             so stacks have native frames only",
        )
    }

    /// A hash of this thread's Python stack, if it has one.
    #[inline(never)]
    pub fn fingerprint(&self) -> Option<u64> {
        let mut print = 0;
        let truncated = self.walk(|event| {
            if let Event::Frame(frame) = event {
                print = pair(print, frame.print);
            }
        })?;
        (print != 0).then(|| pair(print, truncated.into()))
    }

    /// This thread's frames, innermost first, and whether there are more.
    pub fn frames(&self) -> Option<(Vec<(RawFrame, Anchor)>, bool)> {
        let (mut frames, mut anchored) = (Vec::new(), 0);
        let evaluator = &self.symbols.evaluator;
        let truncated = self.walk(|event| match event {
            Event::Frame(frame) => frames.push((frame, Anchor::Holds(u64::MAX))),
            Event::Entry(address) => {
                let anchor = address.map_or(Anchor::NextCallOf(evaluator.clone()), Anchor::Holds);
                frames[anchored..].iter_mut().for_each(|frame| frame.1 = anchor.clone());
                anchored = frames.len();
            }
        })?;
        Some((frames, truncated))
    }

    /// `Some(None)` for a frame that has not started, which Python hides too.
    pub fn source(&self, frame: &RawFrame) -> Option<Option<Source>> {
        frames::source(self.layout, frame)
    }

    #[inline(always)]
    fn walk(&self, mut visit: impl FnMut(Event)) -> Option<bool> {
        let thread = (self.symbols.thread_state)();
        if thread == 0 {
            return None;
        }
        // At shutdown, the main thread frees the frames of daemon threads that are still running.
        if !self.confirmed.load(Relaxed) || (self.symbols.is_finalizing)() != 0 {
            return self.walk_checked(thread, &mut visit);
        }
        // SAFETY: the layout is confirmed, and the walk reads only this thread's frames, which
        // stand still, and the immutable objects that they keep alive.
        let mut memory = unsafe { Direct::new() };
        frames::walk(&mut memory, self.layout, self.symbols.code_type, thread, visit)
    }

    #[cold]
    #[inline(never)]
    fn walk_checked(&self, thread: u64, visit: &mut dyn FnMut(Event)) -> Option<bool> {
        if self.refuted.load(Relaxed) {
            return None;
        }
        let _errno = KeptErrno::new();
        let mut any = false;
        let walked = frames::walk(
            &mut Checked::new(),
            self.layout,
            self.symbols.code_type,
            thread,
            |event| {
                any |= matches!(event, Event::Frame(_));
                visit(event);
            },
        );
        if (self.symbols.is_finalizing)() == 0 {
            match walked {
                Some(_) => self.confirmed.fetch_or(any, Relaxed),
                None => self.refuted.swap(true, Relaxed),
            };
        }
        walked
    }
}
