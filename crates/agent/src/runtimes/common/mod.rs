//! What the runtimes build on.

pub mod addresses;
pub mod allocations;
pub mod around;
pub mod collecting;
pub mod fields;
pub mod kernels;
pub mod loaded;
pub mod reported;
pub mod vendor_clock;
