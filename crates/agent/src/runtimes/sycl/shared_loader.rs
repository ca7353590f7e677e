//! The way in where UR's loader is a library of its own: wrappers in its table of symbols.
//!
//! XPTI would report the same calls, but those releases leak memory for each one that it does.

use super::release::{self, Functions};
use super::ur;
use crate::libraries::Library;
use crate::process::Process;
use crate::redirect;
use crate::runtimes::common::addresses::Addresses;
use crate::runtimes::common::loaded;

pub struct Route {
    next: Addresses<{ ur::FUNCTIONS }>,
}

pub static ROUTES: [Route; 1] = [Route { next: Addresses::new() }];

impl Route {
    #[inline(always)]
    pub fn next(&self, function: usize) -> u64 {
        self.next.get(function)
    }
}

pub fn is_loader(library: &Library) -> bool {
    library.file_name().starts_with(b"libur_loader")
}

pub fn take_over(library: &Library) {
    let Some(process) = is_loader(library).then(Process::get).flatten() else { return };
    let mut functions = None;
    let redirected = redirect::take_over(library, |name, address| {
        release::is_traced(name).then_some(())?;
        let functions = functions.get_or_insert_with(|| Functions::of(library, process));
        let function = functions.find(name, process)?;
        let next = &ROUTES[0].next;
        // An earlier loader may have been unloaded.
        let earlier = next.get(function);
        if earlier != 0
            && earlier != address
            && loaded::any(|it| is_loader(it) && it.holds(earlier))
        {
            process
                .note_missing("SYCL has two copies of UR's loader, and the second is not traced");
            return None;
        }
        next.set(function, address);
        Some(ur::wrapper::<0>(function))
    });
    if !redirected {
        process.note_missing("SYCL's UR calls may be missing: the system forbids redirecting them");
    }
}
