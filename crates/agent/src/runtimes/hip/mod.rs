//! HIP: its calls, and what the device did.
//!
//! Calls come in through wrappers, which see what each returns. One of AMD's two tracing libraries,
//! roctracer or rocprofiler-sdk, gives the device's records and the number that ties each to its call.

mod commands;
mod exports;
#[rustfmt::skip]
#[allow(non_snake_case, non_upper_case_globals)]
mod generated;
mod hooks;
mod hsa;
mod outstanding;
mod reports;
mod roctracer;
mod route;
mod sdk;
mod search;
mod session;
mod streams;
mod tracer;

use std::sync::atomic::{AtomicBool, AtomicU32};
use std::sync::{Mutex, OnceLock};

use generated as hip;
pub use session::{attach, detach};

use super::with_state::hip as with_state;

/// What the generated code names.
mod prelude {
    pub use super::commands::{Named, Shape, Size, Way, Work};
    pub use super::hooks::Hook;
    pub use super::roctracer::Callback;
    pub use super::route::{ROUTES, Route};
    pub use super::streams::Change;
    pub use crate::wrappers::prelude::*;
}

#[derive(Default)]
pub struct State {
    /// There was an attempt to start. In a forked child it is false, like all the rest.
    tried: AtomicBool,
    /// Device records are being taken.
    active: AtomicBool,
    /// The last records have been taken.
    ended: AtomicBool,
    /// The device is not being timed, since nothing has been wanted of it for a while.
    resting: AtomicBool,
    /// How many calls are launching something right now.
    launching: AtomicU32,
    flushes: super::common::reported::FlushBudget,
    /// The first reading of the tracing library's clock.
    origin: OnceLock<[u64; 2]>,
    gpus: OnceLock<Vec<hsa::Gpu>>,
    known: Mutex<streams::Known>,
    outstanding: Mutex<outstanding::Outstanding>,
}

pub fn on_libraries_loaded() {
    route::take_over();
    hsa::take_over();
    roctracer::take_over();
    sdk::take_over();
}
