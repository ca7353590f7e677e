//! What the seeded tests and `cargo xtask fuzz` share: changing a trace behind its checksums, and
//! reading a file in every way.

#![forbid(unsafe_code)]

mod frames;
mod reading;

pub use frames::{Frame, Part, coded, put_together, take_apart};
pub use reading::read;
