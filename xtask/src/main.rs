//! The project's own chores, run as `cargo xtask COMMAND`.

mod bench;
mod command;
mod demo;
mod fuzz;
mod generate;
mod install;
mod page;
mod python;
mod shapes;
mod test;
mod test_gpu;
mod wheel;
mod workspace;

use std::process::ExitCode;

use clap::Parser;

/// The project's own chores. Each installs what it needs, and says so.
#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Record a small real program and show its summary
    Demo,
    /// Run the tests
    Test(test::Args),
    /// Run the tests that need an NVIDIA GPU, or pack them for another machine
    TestGpu(test_gpu::Args),
    /// Measure speed, size and memory against their targets and against other tracers
    Bench(bench::Args),
    /// Time recording and every command on programs of awkward shapes
    Shapes(shapes::Args),
    /// Fuzz the trace reader or the importers, guided by coverage. What fails is kept in target/fuzz
    Fuzz(fuzz::Args),
    /// Regenerate the capture code and API tables from the vendors' headers
    Generate(generate::Args),
    /// Check the lints and formatting of every Python file
    Ruff,
    /// Check the types of the Python package
    Mypy,
    /// Check the lints, formatting and types of the viewer's page
    Page,
    /// Build the manylinux wheel, and try it outside the checkout
    Wheel,
}

fn main() -> ExitCode {
    let outcome = match Task::parse() {
        Task::Demo => demo::run(),
        Task::Test(args) => test::run(&args),
        Task::TestGpu(args) => test_gpu::run(&args),
        Task::Bench(args) => bench::run(&args),
        Task::Shapes(args) => shapes::run(&args),
        Task::Fuzz(args) => fuzz::run(&args),
        Task::Generate(args) => generate::run(&args),
        Task::Ruff => python::ruff(),
        Task::Mypy => python::mypy(),
        Task::Page => page::check(),
        Task::Wheel => wheel::run(),
    };
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("xtask: {error:#}");
            ExitCode::FAILURE
        }
    }
}
