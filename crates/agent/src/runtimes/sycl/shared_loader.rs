//! The way in where UR's loader is a library of its own: wrappers in its table of symbols.
//!
//! XPTI would report the same calls, but those releases leak memory for each one that it does.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use super::release::{self, Functions};
use super::ur;
use crate::libraries::{self, Library};
use crate::process::Process;
use crate::redirect;

pub struct Route {
    next: [AtomicU64; ur::FUNCTIONS],
}

pub static ROUTES: [Route; 1] = [Route { next: [const { AtomicU64::new(0) }; _] }];

impl Route {
    #[inline(always)]
    pub fn next(&self, function: usize) -> u64 {
        self.next[function].load(Relaxed)
    }
}

pub fn is_loader(library: &Library) -> bool {
    library.file_name().starts_with(b"libur_loader")
}

fn is_loaded(address: u64) -> bool {
    let mut found = false;
    libraries::each(|library| {
        found = is_loader(library) && library.holds(address);
        !found
    });
    found
}

pub fn take_over(library: &Library) {
    let Some(process) = is_loader(library).then(Process::get).flatten() else { return };
    let mut functions = None;
    let redirected = redirect::take_over(library, |name, address| {
        release::is_traced(name).then_some(())?;
        let functions = functions.get_or_insert_with(|| Functions::of(library, process));
        let function = functions.find(name, process)?;
        let next = &ROUTES[0].next[function];
        // An earlier loader may have been unloaded.
        let earlier = next.load(Relaxed);
        if earlier != 0 && earlier != address && is_loaded(earlier) {
            process
                .note_missing("SYCL has two copies of UR's loader, and the second is not traced");
            return None;
        }
        next.store(address, Relaxed);
        Some(ur::wrapper::<0>(function))
    });
    if !redirected {
        process.note_missing("SYCL's UR calls may be missing: the system forbids redirecting them");
    }
}
