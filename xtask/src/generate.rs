//! `cargo xtask generate`. The generator is its own package, so that xtask builds without bindgen.

use anyhow::Result;

use crate::command::CommandExt;
use crate::install::{Headers, apt, catalog, level_zero};
use crate::workspace::cargo;

#[derive(clap::Args)]
pub struct Args {
    /// Write nothing, and fail if the committed code is out of date
    #[arg(long)]
    check: bool,
}

pub fn run(args: &Args) -> Result<()> {
    apt::install(catalog::GENERATOR_PACKAGES)?;
    catalog::HEADERS.iter().try_for_each(Headers::install)?;
    let without = (!level_zero::for_generator()?).then_some(["--without", "level_zero"]);
    cargo()
        .args(["run", "--package", "acceltrace-codegen", "--"])
        .arg(Headers::root())
        .args(args.check.then_some("--check"))
        .args(without.into_iter().flatten())
        .run()
}
