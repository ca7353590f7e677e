//! Level Zero.

#[rustfmt::skip]
#[allow(non_snake_case, non_upper_case_globals)]
mod generated;
mod hooks;
mod kernels;
mod loader;
mod route;
mod structs;
mod timing;
mod work;

use generated as ze;
pub use loader::{attach, on_libraries_loaded};
pub use timing::detach;

/// What the generated code names.
mod prelude {
    pub use super::hooks::Hook;
    pub use super::route::{ROUTES, Route};
    pub use super::timing::{Object, Waited};
    pub use super::work::Work;
    pub use crate::wrappers::prelude::*;
}

#[derive(Default)]
pub struct State {
    allocations: super::common::allocations::Allocations,
    group_sizes: kernels::GroupSizes,
    timing: timing::Shared,
}
