//! One folder for each runtime: its overlay, its generated wrappers, its way in and its device timing.

mod allocations;
mod cuda;
mod fields;
mod hip;
mod level_zero;
mod opencl;
mod reported;
mod sycl;
mod vendor_clock;

pub use sycl::{is_ur, with_location};

use crate::process::Process;

/// What the runtimes keep for each process.
#[derive(Default)]
pub struct State {
    cuda: cuda::State,
    hip: hip::State,
    level_zero: level_zero::State,
    opencl: opencl::State,
    sycl: sycl::State,
}

impl State {
    pub fn for_forked_child(&self) -> Self {
        Self { opencl: self.opencl.for_forked_child(), ..Self::default() }
    }
}

/// For a recording that starts while the program runs.
pub fn attach(process: &'static Process) {
    cuda::attach(process);
    hip::attach(process);
    level_zero::attach(process);
    opencl::attach(process);
    sycl::attach(process);
}

pub use cuda::on_resumed;

pub fn detach(process: &'static Process) {
    sycl::detach(process);
    cuda::detach(process);
    hip::detach(process);
    level_zero::detach();
    opencl::detach();
}

pub fn at_exit(process: &'static Process) {
    sycl::at_exit(process);
}

pub fn on_libraries_loaded() {
    cuda::on_libraries_loaded();
    hip::on_libraries_loaded();
    level_zero::on_libraries_loaded();
    opencl::on_libraries_loaded();
    sycl::on_libraries_loaded();
}
