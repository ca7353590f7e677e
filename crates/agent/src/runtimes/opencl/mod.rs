//! OpenCL.

mod commands;
mod devices;
mod events;
#[rustfmt::skip]
#[allow(non_snake_case, non_upper_case_globals)]
mod generated;
mod hooks;
mod layer;
mod layerless;
mod lookup;
mod mappings;
mod programs;
mod queues;
mod route;

use generated as cl;
pub use layerless::{attach, detach, on_libraries_loaded};

/// What the generated code names.
mod prelude {
    pub use acceltrace_ring::record::Launch;

    pub use super::commands::{Size, Work};
    pub use super::hooks::Hook;
    pub use super::route::{ROUTES, Route};
    pub use crate::wrappers::prelude::*;
}

#[derive(Default)]
pub struct State {
    allocations: super::common::allocations::Allocations,
    devices: devices::Devices,
    earlier_kernels: programs::EarlierKernels,
    events: events::Events,
    mappings: mappings::Mappings,
    queues: queues::Queues,
}

impl State {
    pub fn for_forked_child(&self) -> Self {
        Self { queues: self.queues.for_forked_child(), ..Self::default() }
    }
}
