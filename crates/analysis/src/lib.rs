//! Answers from traces. Each streams the chunks, so its memory does not grow with them.

#![forbid(unsafe_code)]

mod busy;
mod durations;
mod energy;
mod health;
mod overview;
mod summary;
mod tree;

pub use busy::Busy;
pub use durations::Timing;
pub use energy::Energy;
pub use health::{Cost, Health, UnfinishedCall};
pub use overview::{Overview, Total};
pub use summary::{CallRow, DeviceRow, OpRow, Summary};
pub use tree::{Branches, Grouping, Label, Node};
