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
    // To zsh, two colons would make a trace of every word after the first trace, options too.
    io::stdout()
        .write_all(String::from_utf8(script)?.replace("'*::traces", "'*:traces").as_bytes())?;
    Ok(ExitCode::SUCCESS)
}
