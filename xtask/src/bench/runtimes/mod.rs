//! The runtimes to measure on. A new one is a file here, with `bench/runtimes/NAME.c` for its
//! workload and `bench/lttng/NAME.c` for its baseline.

mod opencl;

pub const ALL: &[Runtime] = &[opencl::POCL];

pub struct Runtime {
    /// The name of its C files.
    pub name: &'static str,
    pub title: &'static str,
    pub packages: &'static [&'static str],
    /// Flags for linking the workload.
    pub libraries: &'static [&'static str],
    /// Set for every program. `{cache}` stands for a folder that is kept between runs.
    pub environment: &'static [(&'static str, &'static str)],
    /// The functions that `workload_cheap_call` calls, and that the workload calls nowhere else.
    pub cheap_functions: &'static [&'static str],
    /// A program that others wrote, and that makes the same calls every time.
    pub real_program: &'static [&'static str],
}
