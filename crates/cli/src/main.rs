//! The `acceltrace` command.

#![forbid(unsafe_code)]

mod commands;
mod destination;
mod filters;
mod health;
mod inputs;
mod launch;
mod table;
mod terminal;

use std::io;
use std::process::ExitCode;

use clap::{Parser, Subcommand};

use crate::commands::{doctor, export, print, record, summary, trace, tree};

/// Traces and profiles unmodified GPU programs.
#[derive(Parser)]
#[command(
    name = "acceltrace",
    version,
    after_help = "Start with: acceltrace record -- PROGRAM ARGS..."
)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    Record(record::Args),
    Trace(trace::Args),
    Summary(summary::Args),
    Print(print::Args),
    Tree(tree::Args),
    Export(export::Args),
    Doctor(doctor::Args),
}

const BAD_USAGE_OR_FILE: u8 = 2;

fn main() -> ExitCode {
    let runs_a_program =
        std::env::args_os().nth(1).is_some_and(|command| command == "record" || command == "trace");
    let own_failure = if runs_a_program { launch::OWN_FAILURE } else { BAD_USAGE_OR_FILE };
    let command = match Cli::try_parse() {
        Ok(cli) => cli.command,
        Err(error) => {
            let _ = error.print();
            return if error.use_stderr() { own_failure.into() } else { ExitCode::SUCCESS };
        }
    };
    let result = match command {
        Command::Record(args) => record::run(args),
        Command::Trace(args) => trace::run(args),
        Command::Summary(args) => summary::run(args),
        Command::Print(args) => print::run(args),
        Command::Tree(args) => tree::run(args),
        Command::Export(args) => export::run(args),
        Command::Doctor(args) => doctor::run(args),
    };
    result.unwrap_or_else(|error| {
        if error
            .downcast_ref::<io::Error>()
            .is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe)
        {
            return ExitCode::SUCCESS;
        }
        terminal::say(format_args!("{error:#}"));
        launch::shell_status(&error).unwrap_or(own_failure).into()
    })
}
