//! Where wrapped calls go on to: a loader, or the functions that were looked up in a driver.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use super::ze;
use crate::guard::guarded;
use crate::libraries;
use crate::runtimes::common::addresses::Addresses;

pub struct Route(Addresses<{ ze::FUNCTIONS }>);

/// The first is the first loader's. The others serve look-ups, and any further loader.
pub static ROUTES: [Route; 4] = [const { Route(Addresses::new()) }; _];

impl Route {
    /// A route but the first on which `function` goes to `address`.
    pub fn leading_to(function: usize, address: u64) -> Option<&'static Self> {
        ROUTES[1..].iter().find(|route| route.0.claim(function, address))
    }

    #[inline(always)]
    pub fn next(&self, function: usize) -> u64 {
        self.0.get(function)
    }

    pub fn lead(&self, function: usize, address: u64) {
        self.0.set(function, address);
    }

    /// Keeps the loader loaded, since the agent calls it after the program may have closed it.
    pub fn pin(&self) {
        static LATEST: AtomicU64 = AtomicU64::new(0);
        let inside = self.next(ze::zeInit);
        if LATEST.swap(inside, Relaxed) != inside {
            guarded(|| libraries::pin(inside));
        }
    }

    pub fn wrapper(&self, function: usize) -> u64 {
        let on_route = [ze::wrapper::<0>, ze::wrapper::<1>, ze::wrapper::<2>, ze::wrapper::<3>];
        let own = ROUTES.iter().zip(on_route).find(|(route, _)| std::ptr::eq(*route, self));
        own.map_or(0, |(_, wrapper)| wrapper(function))
    }

    /// A call of the agent's own, which no wrapper sees.
    ///
    /// # Safety
    /// The words are valid arguments of the function.
    pub unsafe fn status<const N: usize>(&self, function: usize, words: [u64; N]) -> i32 {
        // SAFETY: the caller vouches for the words.
        unsafe { self.0.call(function, words) }.unwrap_or(ze::ZE_RESULT_ERROR_UNINITIALIZED) as i32
    }

    /// # Safety
    /// As for [`Self::status`].
    pub unsafe fn call<const N: usize>(&self, function: usize, words: [u64; N]) -> Option<()> {
        // SAFETY: the caller vouches for the words.
        (unsafe { self.status(function, words) } == ze::ZE_RESULT_SUCCESS).then_some(())
    }

    /// Calls a function whose last parameter, after these words, is the place for what it makes.
    ///
    /// # Safety
    /// As for [`Self::status`].
    pub unsafe fn make(&self, function: usize, given: &[u64]) -> Option<u64> {
        let (mut words, mut made) = ([0; 8], 0u64);
        words[..given.len()].copy_from_slice(given);
        words[given.len()] = &raw mut made as u64;
        // SAFETY: the caller vouches for the other words.
        unsafe { self.call(function, words) }?;
        Some(made).filter(|&made| made != 0)
    }
}
