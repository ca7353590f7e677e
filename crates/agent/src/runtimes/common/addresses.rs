//! A vendor's own functions, which wrappers pass calls on to and the agent calls past the wrappers.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};

/// By the function's index, with zero for one that is not there.
pub struct Addresses<const N: usize>([AtomicU64; N]);

/// Each of the generated `NAMES`, with its function's index.
pub fn indexed(names: &'static str) -> impl Iterator<Item = (&'static [u8], usize)> {
    names.split_terminator(' ').map(str::as_bytes).zip(0..)
}

impl<const N: usize> Addresses<N> {
    pub const fn new() -> Self {
        Self([const { AtomicU64::new(0) }; N])
    }

    #[inline(always)]
    pub fn get(&self, function: usize) -> u64 {
        self.0[function].load(Relaxed)
    }

    pub fn set(&self, function: usize, address: u64) {
        self.0[function].store(address, Relaxed);
    }

    /// Sets it unless it leads elsewhere, and says whether it now leads there.
    pub fn claim(&self, function: usize, address: u64) -> bool {
        let taken = self.0[function].compare_exchange(0, address, AcqRel, Acquire).err();
        taken.is_none_or(|taken| taken == address)
    }

    /// Gives what the function returns, or `None` if it is not there. Its parameters past the
    /// words, up to the eighth, get zeros.
    ///
    /// # Safety
    /// The words and those zeros are valid arguments of the function.
    #[inline(always)]
    pub unsafe fn call<const M: usize>(&self, function: usize, words: [u64; M]) -> Option<u64> {
        type Function = unsafe extern "C-unwind" fn(u64, u64, u64, u64, u64, u64, u64, u64) -> u64;
        const { assert!(M <= 8) };
        let [a, b, c, d, e, f, g, h] = std::array::from_fn(|at| words.get(at).map_or(0, |it| *it));
        // SAFETY: a function ignores the words that it has no parameters for, and the caller
        // vouches for the others.
        unsafe {
            let function = std::mem::transmute::<u64, Option<Function>>(self.get(function))?;
            Some(function(a, b, c, d, e, f, g, h))
        }
    }
}
