//! One folder for each runtime: its overlay, its generated wrappers, its way in and its device timing.

mod common;
mod cuda;
mod hip;
mod level_zero;
mod opencl;
mod sycl;

pub use cuda::on_resumed;
pub use sycl::{at_exit, is_ur, with_location};

use crate::guard::guarded;
use crate::process::Process;

/// Each runtime has a `State`, and its own `on_libraries_loaded`, `attach` and `detach`.
macro_rules! runtimes {
    ($($runtime:ident)*) => {
        /// What the runtimes keep for each process.
        #[derive(Default)]
        pub struct State {
            $($runtime: $runtime::State,)*
        }

        /// For each runtime, a function that runs the agent's own work on its state.
        mod with_state {
            use super::{Process, guarded};

            $(#[inline]
            #[allow(dead_code)]
            pub fn $runtime<T>(
                work: impl FnOnce(&'static Process, &'static super::$runtime::State) -> T,
            ) -> Option<T> {
                guarded(|| Process::get().map(|it| work(it, &it.runtimes.$runtime))).flatten()
            })*
        }

        pub fn on_libraries_loaded() {
            $($runtime::on_libraries_loaded();)*
        }

        /// For a recording that starts while the program runs.
        pub fn attach(process: &'static Process) {
            $($runtime::attach(process);)*
        }

        pub fn detach(process: &'static Process) {
            $($runtime::detach(process);)*
        }
    };
}

runtimes!(cuda hip level_zero opencl sycl);

impl State {
    pub fn for_forked_child(&self) -> Self {
        Self { opencl: self.opencl.for_forked_child(), ..Self::default() }
    }
}
