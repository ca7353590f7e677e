//! Calls that a vendor's tool interface reports, and that stay open from one callback to the next.

use std::cell::Cell;
use std::ptr::null_mut;

use crate::call::{Call, Scratch};
use crate::memory;
use crate::plan::Plan;
use crate::subscribers::{self, Watched};

pub const MOST_PARAMS: usize = 20;

/// What both callbacks of one call have in common, and no other open call of the thread has.
pub type Key = (usize, u64);

/// `call` borrows from the fields after it.
#[derive(Default)]
struct Frame {
    call: Option<Call<'static>>,
    given: [u64; MOST_PARAMS],
    passed: [u64; MOST_PARAMS],
    scratch: Scratch,
    watched: Option<Box<Watched>>,
    key: Key,
    next: *mut Frame,
}

/// One thread's. Frames are never freed, so a call allocates only if it is the deepest so far.
#[derive(Default)]
pub struct OpenCalls {
    innermost: Cell<*mut Frame>,
    spare: Cell<*mut Frame>,
}

impl OpenCalls {
    /// Records a call's entry. `read` fills in one word for each parameter.
    #[inline(always)]
    pub fn begin(&self, plan: &'static Plan, way: u32, key: Key, read: impl FnOnce(&mut [u64])) {
        if subscribers::are_calling() {
            return;
        }
        if self.spare.get().is_null() {
            self.spare.set(acceltrace_ring::keeping_errno(|| Box::into_raw(Box::default())));
        }
        let frame = self.spare.get();
        // SAFETY: a frame never moves, only this thread has it, and its call is dropped before
        // the words that it borrows change.
        unsafe {
            self.spare.set((*frame).next);
            let given = (*frame).given.split_at_mut(plan.params).0;
            let passed = (*frame).passed.split_at_mut(plan.params).0;
            read(given);
            // A word at a time, since wider loads would wait for the stores just made.
            memory::copy_words(given.as_ptr() as u64, passed.as_mut_ptr(), size_of_val(given));
            (*frame).watched = Watched::begin(plan, way, given);
            (*frame).call = Call::enter(plan, way, given, passed, &(*frame).scratch);
            if let Some(watched) = &(*frame).watched {
                watched.entered((*frame).call.as_ref());
            }
            (*frame).key = key;
            (*frame).next = self.innermost.replace(frame);
        }
    }

    /// Shows the call that has just begun.
    pub fn with_innermost(&self, look: impl FnOnce(&Call)) {
        // SAFETY: as in `begin`.
        unsafe { self.innermost.get().as_ref() }.and_then(|frame| frame.call.as_ref()).map(look);
    }

    /// Gives `finish` the call that began with this key, if any did, for it to record the exit.
    /// Says whether one did.
    #[inline(always)]
    pub fn end(&self, key: Key, returned: u64, finish: impl FnOnce(&mut Call)) -> bool {
        let frame = self.innermost.get();
        // SAFETY: as in `begin`.
        unsafe {
            if frame.is_null() || (*frame).key != key || subscribers::are_calling() {
                return false;
            }
            self.innermost.set((*frame).next);
            if let Some(call) = &mut (*frame).call {
                call.invoke(|_| returned);
                finish(call);
            }
            (*frame).call = None;
            if let Some(watched) = (*frame).watched.take() {
                watched.end(returned);
            }
            (*frame).next = self.spare.replace(frame);
        }
        true
    }

    /// For a new thread: those that a dead one left open are not its own.
    pub fn forget(&self) {
        self.innermost.set(null_mut());
    }
}
