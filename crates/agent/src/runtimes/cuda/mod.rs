//! CUDA: its driver's and its runtime's calls, and what the device did.
//!
//! Calls come in through wrappers. CUPTI gives the device's records, the number that ties each to
//! its call, and the calls that no wrapper can see, such as those of a statically linked runtime.

mod activity;
mod callbacks;
mod clock;
mod commands;
mod cupti;
#[rustfmt::skip]
#[allow(non_snake_case, non_upper_case_globals)]
mod generated;
mod guests;
mod hooks;
mod queues;
mod records;
mod route;
mod search;
mod session;
mod switches;

use std::sync::Mutex;
use std::sync::atomic::AtomicBool;

use generated as cu;
pub use session::{attach, detach};
/// For when this thread has resumed the recording, and its next call may pass no wrapper.
pub use switches::follow as on_resumed;

/// What the generated code names.
mod prelude {
    pub use super::callbacks::Callback;
    pub use super::commands::Work;
    pub use super::hooks::Hook;
    pub use super::route::{ROUTES, Route};
    pub use crate::wrappers::prelude::*;
}

#[derive(Default)]
pub struct State {
    /// There was an attempt to start CUPTI. In a forked child it is false, which keeps the child
    /// away from its parent's.
    tried: AtomicBool,
    /// Device records are being taken.
    active: AtomicBool,
    /// Something was launched since the last flush.
    unflushed: AtomicBool,
    flushes: super::common::reported::FlushBudget,
    faulted: AtomicBool,
    /// The last records have been taken.
    ended: AtomicBool,
    /// The program has called `cudaProfilerStart`, and not `cudaProfilerStop` since.
    profiling: AtomicBool,
    known: Mutex<queues::Known>,
}

pub fn on_libraries_loaded() {
    route::forget_unloaded();
    crate::libraries::each(|library| {
        route::take_over(library);
        guests::take_over(library);
        true
    });
    guests::unite_copies();
}
