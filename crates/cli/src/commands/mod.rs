//! One file for each command.

pub mod check;
pub mod diff;
pub mod doctor;
pub mod export;
pub mod gaps;
pub mod print;
pub mod query;
pub mod rcprof;
pub mod record;
pub mod summary;
pub mod trace;
pub mod tree;
pub mod view;
