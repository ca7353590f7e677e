//! All that the agent and the recorder share.
//!
//! A recording has one private folder in shared memory. It holds the control page, one ring for
//! each traced thread, and one for each process's definitions. They are files, so they outlive
//! the program, and the recorder too.

mod clock;
mod control;
mod counters;
mod events;
mod interference;
mod layout;
mod mapping;
mod questions;
mod rank;
mod reader;
pub mod record;
mod switch;
mod writer;
mod x86_64;

// `tests/model` compiles the ring with loom's in its place.
use std::sync::atomic::AtomicU64;

pub use clock::{Clock, monotonic_ns};
pub use control::{Control, ControlPage, Counted, FOLDER_VARIABLE, Settings, StackMode};
pub use counters::{COUNTERS, Counter, CounterGroup, counters_in};
pub use events::{
    EventField, EventGroup, EventKind, EventPhase, EventValue, decode_fields, encode_fields,
};
pub use interference::{Injection, Interference};
pub use layout::{Owner, RingName, Tally};
pub use rank::own_rank;
pub use reader::{Corrupt, Reader, Records};
pub use switch::{FLIPS_KEPT, LONGEST_TRIGGER};
pub use writer::{Writer, keeping_errno};
pub use x86_64::prefetch_to_write;

#[cfg(test)]
mod tests;
