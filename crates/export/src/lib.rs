//! Writes traces in other formats, one file for each.

#![forbid(unsafe_code)]

mod folded;
mod hatchet;
mod jsonl;
mod listing;
mod text;
pub mod units;

pub use folded::write_folded;
pub use hatchet::write_hatchet;
pub use jsonl::JsonLines;
pub use listing::{LineFormat, Lines, list_calls, list_device_ops};
pub use text::TextLines;
