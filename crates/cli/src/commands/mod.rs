//! One file for each command.

pub mod capture;
pub mod check;
pub mod completions;
pub mod diff;
pub mod doctor;
pub mod export;
pub mod gaps;
pub mod print;
pub mod query;
pub mod rcprof;
pub mod record;
pub mod snapshot;
pub mod status;
pub mod summary;
pub mod switch;
pub mod sycl_trace;
pub mod trace;
pub mod tree;
pub mod view;
