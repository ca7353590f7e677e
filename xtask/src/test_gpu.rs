//! `cargo xtask test-gpu`. The tests are Python scripts, so that they run where there is no Rust.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use anyhow::Result;

use crate::command::CommandExt;
use crate::install::{Headers, catalog};
use crate::workspace;

const TESTS: &str = "tests/gpu/test_gpu.py";
const COMPARISON: &str = "bench/cuda/compare.py";
const PACKED: [&str; 7] = [
    "tests/gpu",
    "crates/subscriber",
    "tests/programs/cuda",
    "bench/cuda",
    "bench/shapes",
    "python",
    "target/headers/opencl/CL",
];

#[derive(clap::Args)]
pub struct Args {
    /// Compare speed with other profilers, instead of testing
    #[arg(long)]
    compare: bool,
    /// Run nothing, and write an archive with all that is needed on a machine with no Rust
    #[arg(long, value_name = "FILE.tar.gz", conflicts_with = "compare")]
    pack: Option<PathBuf>,
    /// Parts of tests' names, or the comparison's options
    #[arg(last = true)]
    script_args: Vec<String>,
}

pub fn run(args: &Args) -> Result<()> {
    let acceltrace = workspace::build_acceltrace()?;
    let mut for_opencl = catalog::HEADERS.iter().filter(|it| it.folder.starts_with("opencl"));
    for_opencl.try_for_each(Headers::install)?;
    let Some(archive) = &args.pack else {
        let script = workspace::root().join(if args.compare { COMPARISON } else { TESTS });
        let mut python = Command::new("python3");
        return python.arg(script).args(&args.script_args).env("ACCELTRACE", acceltrace).run();
    };
    let staging = workspace::target("gpu-pack");
    workspace::empty_folder(&staging.join("target/release"))?;
    fs::copy(acceltrace, staging.join("target/release/acceltrace"))?;
    let mut tar = Command::new("tar");
    tar.args(["--exclude=__pycache__", "-chzf"]).arg(archive);
    tar.arg("-C").arg(workspace::root()).args(PACKED).arg("-C").arg(staging).arg("target").run()?;
    eprintln!(
        "Unpack it on the machine with the GPU, and run `python3 {TESTS}` or `python3 {COMPARISON}`."
    );
    Ok(())
}
