use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::Result;
use clap_complete::{Shell, generate};

/// Print the script with which a shell completes acceltrace's commands and options
#[derive(clap::Args)]
pub struct Args {
    shell: Shell,
}

pub fn run(args: Args, mut command: clap::Command) -> Result<ExitCode> {
    // `generate` panics when it cannot write, as to a closed pipe.
    let mut script = Vec::new();
    generate(args.shell, &mut command, "acceltrace", &mut script);
    io::stdout().write_all(&script)?;
    Ok(ExitCode::SUCCESS)
}
