//! Where wrapped calls go on to.
//!
//! Each loader in the process has a route of its own, with its own wrappers, and gets a further
//! one when two vendors hand out extension functions of the same name.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};

use super::cl;
use crate::libraries;
use crate::process::Process;
use crate::runtimes::common::addresses::{Addresses, indexed};
use crate::wrappers::way_of;

pub struct Route {
    next: Addresses<{ cl::FUNCTIONS }>,
    /// The table that a loader with layers calls through.
    pub dispatch: [AtomicU64; cl::DISPATCH.len()],
    /// Which loader it belongs to: the way of that loader's first route.
    loader: AtomicU64,
    pinned: AtomicBool,
}

pub static ROUTES: [Route; 8] = [const {
    Route {
        next: Addresses::new(),
        dispatch: [const { AtomicU64::new(0) }; _],
        loader: AtomicU64::new(0),
        pinned: AtomicBool::new(false),
    }
}; _];

pub fn function_named(name: &[u8]) -> Option<usize> {
    indexed(cl::NAMES).position(|(known, _)| known == name)
}

impl Route {
    /// A route for a loader with these functions. A loader that is loaded again at the same place
    /// gets the route that it had.
    pub fn for_loader(functions: &[(usize, u64)]) -> Option<&'static Self> {
        let same = |route: &&Self| {
            functions.iter().all(|&(function, address)| route.next(function) == address)
        };
        ROUTES.iter().find(same).or_else(|| Self::claim(functions.iter().copied(), None))
    }

    fn claim(
        functions: impl Iterator<Item = (usize, u64)>,
        loader: Option<u64>,
    ) -> Option<&'static Self> {
        static CLAIMED: AtomicUsize = AtomicUsize::new(0);
        let Some(route) = ROUTES.get(CLAIMED.fetch_add(1, Relaxed)) else {
            Process::get()?.note_missing(
                "some OpenCL calls are not traced: there are more than 8 loaders and vendors",
            );
            return None;
        };
        functions.for_each(|(function, address)| route.next.set(function, address));
        route.loader.store(loader.unwrap_or(way_of(route).into()), Release);
        Some(route)
    }

    /// A route of the same loader on which `function` goes to `address`.
    pub fn leading_to(&self, function: usize, address: u64) -> Option<&'static Self> {
        let loader = self.loader.load(Acquire);
        let fits = |route: &&Self| {
            route.loader.load(Acquire) == loader && route.next.claim(function, address)
        };
        let core = cl::DISPATCH.iter().flatten().map(|&core| (core.into(), self.next(core.into())));
        ROUTES
            .iter()
            .find(fits)
            .or_else(|| Self::claim(core.chain([(function, address)]), Some(loader)))
    }

    #[inline(always)]
    pub fn next(&self, function: usize) -> u64 {
        self.next.get(function)
    }

    #[inline(always)]
    pub fn is_the_only_one() -> bool {
        ROUTES[1].loader.load(Relaxed) == 0
    }

    pub fn wrapper(&self, function: usize) -> u64 {
        let on_route = [
            cl::wrapper::<0>,
            cl::wrapper::<1>,
            cl::wrapper::<2>,
            cl::wrapper::<3>,
            cl::wrapper::<4>,
            cl::wrapper::<5>,
            cl::wrapper::<6>,
            cl::wrapper::<7>,
        ];
        ROUTES
            .iter()
            .zip(on_route)
            .find(|(route, _)| std::ptr::eq(*route, self))
            .map_or(0, |(_, wrapper)| wrapper(function))
    }

    /// Keeps the loader loaded, since the agent calls it after the program may have closed it.
    pub fn pin(&self) {
        if !self.pinned.swap(true, Relaxed) {
            libraries::pin(self.next(cl::clGetPlatformIDs));
        }
    }

    /// A call of the agent's own, which no wrapper sees.
    ///
    /// # Safety
    /// The words are valid arguments of the function, which returns a status.
    #[inline(always)]
    pub unsafe fn call<const N: usize>(&self, function: usize, words: [u64; N]) -> i32 {
        // SAFETY: the caller vouches for the words.
        unsafe { self.next.call(function, words) }.map_or(cl::CL_INVALID_OPERATION, |it| it as i32)
    }

    /// Asks a `clGet*Info` function about an object that the runtime has accepted.
    #[inline(always)]
    pub fn info<T: Default + Copy>(&self, function: usize, object: u64, name: u64) -> Option<T> {
        let mut value = T::default();
        // SAFETY: the runtime writes no more than the size that it is given.
        let status = unsafe {
            self.call(function, [object, name, size_of::<T>() as u64, &raw mut value as u64, 0])
        };
        (status == cl::CL_SUCCESS).then_some(value)
    }

    /// The same for an answer of any length. `about` is the parameters up to the query's name.
    pub fn info_bytes(&self, function: usize, about: &[u64]) -> Option<Vec<u8>> {
        let ask = |size: u64, value: u64, size_returned: u64| {
            let mut words = [0; 6];
            words[..about.len()].copy_from_slice(about);
            words[about.len()..][..3].copy_from_slice(&[size, value, size_returned]);
            // SAFETY: the runtime writes no more than the size that it is given.
            (unsafe { self.call(function, words) } == cl::CL_SUCCESS).then_some(())
        };
        let mut size = 0u64;
        ask(0, 0, &raw mut size as u64)?;
        let mut bytes = vec![0; size as usize];
        ask(size, bytes.as_mut_ptr() as u64, 0)?;
        Some(bytes)
    }

    pub fn info_text(&self, function: usize, about: &[u64]) -> Option<Vec<u8>> {
        let mut text = self.info_bytes(function, about)?;
        text.truncate(text.iter().position(|&byte| byte == 0).unwrap_or(text.len()));
        Some(text)
    }

    pub fn devices_of(&self, platform: u64) -> Vec<u64> {
        let (mut devices, mut count) = (vec![0u64; 256], 0u32);
        let words = [
            platform,
            cl::CL_DEVICE_TYPE_ALL,
            devices.len() as u64,
            devices.as_mut_ptr() as u64,
            &raw mut count as u64,
        ];
        // SAFETY: the array is as long as it is said to be.
        let status = unsafe { self.call(cl::clGetDeviceIDs, words) };
        devices.truncate(if status == cl::CL_SUCCESS { count as usize } else { 0 });
        devices
    }
}
