//! Reading the calling thread's stack, whatever addresses the unwind tables lead to.

use std::ops::Range;

use crate::lock::KeptErrno;
use crate::memory::{Checked, Direct, Memory};
use crate::x86_64::thread_pointer;

/// The kernel places no mapping of its own choice this close to the top of the main stack.
const MAIN_STACK_GAP: u64 = 120 << 20;

pub struct ThreadStack {
    /// Whose `bounds` these are.
    thread: u64,
    bounds: Range<u64>,
    elsewhere: Checked,
}

/// The stack during one walk.
pub struct Reader<'a> {
    /// A word at `low + n` is known to be readable if `n < span`.
    low: u64,
    span: u64,
    elsewhere: &'a mut Checked,
}

impl ThreadStack {
    pub fn new() -> Self {
        ThreadStack { thread: 0, bounds: 0..0, elsewhere: Checked::new() }
    }

    /// # Safety
    /// `sp` must be the stack pointer of a function that is running on this thread, and that
    /// outlives the reader.
    #[inline(always)]
    pub unsafe fn reader(&mut self, sp: u64) -> Reader<'_> {
        if self.thread != thread_pointer() {
            self.thread = thread_pointer();
            self.bounds = bounds(sp).unwrap_or(0..0);
        }
        // On a fiber or a signal stack, only the current page is sure to be there.
        let high = if self.bounds.contains(&sp) { self.bounds.end } else { (sp | 4095) + 1 };
        self.elsewhere.forget();
        Reader { low: sp, span: (high - sp).saturating_sub(7), elsewhere: &mut self.elsewhere }
    }
}

impl Reader<'_> {
    #[inline(always)]
    pub fn word(&mut self, address: u64) -> Option<u64> {
        self.word_in_bounds(address).or_else(|| word_elsewhere(self.elsewhere, address))
    }

    #[inline(always)]
    pub fn word_in_bounds(&self, address: u64) -> Option<u64> {
        if address.wrapping_sub(self.low) >= self.span {
            return None;
        }
        // SAFETY: the word lies between a live stack pointer and the top of its stack or page.
        unsafe { Direct::new() }.read(address)
    }
}

#[cold]
#[inline(never)]
fn word_elsewhere(memory: &mut Checked, address: u64) -> Option<u64> {
    memory.read(address)
}

#[cold]
fn bounds(sp: u64) -> Option<Range<u64>> {
    let _errno = KeptErrno::new();
    // For the main thread, `pthread_getattr_np` parses all of /proc/self/maps. These random bytes
    // lie just above its first frame.
    // SAFETY: `getauxval` has no preconditions.
    let top = unsafe { libc::getauxval(libc::AT_RANDOM) };
    let main = top.saturating_sub(MAIN_STACK_GAP)..top;
    if main.contains(&sp) {
        return Some(main);
    }
    let mut attributes = std::mem::MaybeUninit::uninit();
    let (mut low, mut size) = (std::ptr::null_mut(), 0);
    // SAFETY: the attributes are used and destroyed only after the first call has filled them.
    unsafe {
        if libc::pthread_getattr_np(libc::pthread_self(), attributes.as_mut_ptr()) != 0 {
            return None;
        }
        libc::pthread_attr_getstack(attributes.as_ptr(), &mut low, &mut size);
        libc::pthread_attr_destroy(attributes.as_mut_ptr());
    }
    let (low, high) = (low as u64, low as u64 + size as u64);
    // The main thread, first met on a fiber. With no stack limit, its answer takes in the heap.
    Some(if high > main.start && low < main.end { main } else { low..high })
}
