//! One folder for each runtime: its overlay, its generated wrappers, its way in and its device timing.

mod cuda;
mod fields;
mod opencl;
mod reported;
mod sycl;
mod vendor_clock;

pub use sycl::with_location;

use crate::libraries;
use crate::process::Process;

/// Runtimes whose absence from a trace could be taken for an idle GPU.
const UNTRACED: [(&str, &str); 2] = [("libamdhip64.so", "HIP"), ("libze_loader.so", "Level Zero")];

/// What the runtimes keep for each process.
#[derive(Default)]
pub struct State {
    cuda: cuda::State,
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
    opencl::attach(process);
    sycl::attach(process);
}

pub use cuda::on_resumed;

pub fn detach(process: &'static Process) {
    sycl::detach(process);
    cuda::detach(process);
    opencl::detach();
}

pub fn at_exit(process: &'static Process) {
    sycl::at_exit(process);
}

pub fn on_libraries_loaded() {
    cuda::on_libraries_loaded();
    opencl::on_libraries_loaded();
    sycl::on_libraries_loaded();
    let mut loaded = Vec::new();
    libraries::each(|library| {
        loaded.extend(
            UNTRACED.iter().filter(|(file, _)| library.file_name().starts_with(file.as_bytes())),
        );
        true
    });
    for (_, runtime) in loaded {
        Process::get().inspect(|process| {
            process.note(&format!("{runtime} was loaded, and its own calls are not traced"))
        });
    }
}
