//! Black-box tests: real programs on real runtimes, under the built `acceltrace` command.
//!
//! They are one binary so that they link once and share compiled programs. Each module is a topic.

mod arguments;
mod check;
mod damage;
mod death;
mod device;
mod diff;
mod doctor;
mod exports;
mod extensions;
mod filters;
mod gaps;
mod imports;
mod launching;
mod live;
mod loaders;
mod loss;
mod memory;
mod privacy;
mod processes;
mod ranges;
mod reading;
mod real_programs;
mod refused;
mod sites;
mod summary;
mod support;
mod timeline;
mod transparency;
mod tree;
mod view;
mod windows;
