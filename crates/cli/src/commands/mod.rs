//! One file for each command.

pub mod doctor;
pub mod export;
pub mod print;
pub mod record;
pub mod summary;
pub mod trace;
pub mod tree;
