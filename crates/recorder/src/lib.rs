//! Launches a program, drains its rings into a trace, and recovers what a dead recorder left.

mod agent;
mod clocks;
mod decode;
mod definitions;
mod dumps;
mod folder;
mod kernels;
mod launches;
mod library;
mod output;
mod probe;
mod program;
mod ranges;
mod recover;
mod reports;
mod rounds;
mod run;
mod sensors;
mod signals;
mod stacks;
mod window;

pub use acceltrace_ring::{COUNTERS, StackMode};
pub use agent::Agent;
pub use folder::shared_memory;
pub use output::{Sink, TraceFile};
pub use probe::{Found, probe};
pub use recover::{Recovery, recover};
pub use run::{Error, Options, Outcome, host, record};
pub use signals::end_like;
pub use window::RecordingWindow;
