//! Writes traces in other formats, one file for each.

#![forbid(unsafe_code)]

mod atp;
mod chrome;
mod csv;
mod folded;
mod hatchet;
mod jsonl;
mod listing;
mod parquet;
mod perfetto;
mod pool;
mod protobuf;
mod range_lines;
mod text;
mod timeline;
mod turns;
pub mod units;

pub use atp::{AtpOptions, LeftOut, opencl_processes, write_atp};
pub use chrome::write_chrome;
pub use csv::{CsvRows, write_csv};
pub use folded::write_folded;
pub use hatchet::write_hatchet;
pub use jsonl::JsonLines;
pub use listing::{LineFormat, Lines, Spelling, list_calls, list_device_ops};
pub use parquet::write_parquet;
pub use perfetto::write_perfetto;
pub use range_lines::list_ranges;
pub use text::TextLines;
pub use timeline::has_more_slices;
