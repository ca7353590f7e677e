//! Black-box tests: real programs on real runtimes, under the built `acceltrace` command.
//!
//! They are one binary so that they link once and share compiled programs. Each module is a topic.

mod arguments;
mod check;
mod completions;
mod cuda;
mod damage;
mod death;
mod device;
mod diff;
mod doctor;
mod exports;
mod extensions;
mod filters;
mod format;
mod gaps;
mod imports;
mod keeping;
mod launching;
mod level_zero;
mod live;
mod loaders;
mod loss;
mod memory;
mod mutation;
mod privacy;
mod processes;
mod ranges;
mod ranks;
mod reading;
mod real_programs;
mod refused;
mod released;
mod signals;
mod sites;
mod steering;
mod summary;
mod support;
mod sycl_events;
mod synthetic;
mod timeline;
mod transparency;
mod tree;
mod trials;
mod view;
mod windows;
