//! `cargo xtask fuzz`

use std::fs;
use std::process::Command;

use anyhow::Result;

use crate::command::CommandExt;
use crate::install::apt;
use crate::workspace::{self, cargo};

const TARGET: &str = "x86_64-unknown-linux-gnu";
/// The counters and comparisons that libFuzzer is guided by. They need no nightly compiler.
const COVERAGE: &str = "-Cpasses=sancov-module -Cllvm-args=-sanitizer-coverage-level=3 \
    -Cllvm-args=-sanitizer-coverage-inline-8bit-counters -Cllvm-args=-sanitizer-coverage-pc-table \
    -Cllvm-args=-sanitizer-coverage-trace-compares";

#[derive(clap::Args)]
pub struct Args {
    #[arg(value_parser = ["trace", "import"])]
    reader: String,
    #[arg(long, default_value_t = 300)]
    seconds: u32,
}

pub fn run(Args { reader, seconds }: &Args) -> Result<()> {
    apt::install(&["g++"])?;
    let folder = workspace::target("fuzz");
    let corpus = folder.join(reader);
    fs::create_dir_all(&corpus)?;
    // The seeded tests write the files that they start from there.
    let seeds = ["test", "--package", "acceltrace", "--test", "acceptance", "mutation::seeds"];
    cargo().args(seeds).env("FUZZ_SEEDS", &folder).run()?;
    cargo()
        .args(["build", "--package", "acceltrace-fuzz", "--features", "libfuzzer-sys"])
        .args(["--profile", "fuzz", "--target", TARGET, "--target-dir"])
        .arg(folder.join("build"))
        .env("RUSTFLAGS", COVERAGE)
        .run()?;
    Command::new(folder.join(format!("build/{TARGET}/fuzz/fuzz-{reader}")))
        .args([&format!("-max_total_time={seconds}"), "-timeout=20", "-max_len=100000"])
        .arg(corpus)
        .env("RAYON_NUM_THREADS", "1")
        .current_dir(folder)
        .run()
}
