use std::fs::File;
use std::io;
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use acceltrace_export::{SyclTraceFormat, SyclTraceLines};
use acceltrace_recorder::{EventGroup, Options, StackMode, end_like, record};
use anyhow::Result;

use super::print::Format;
use crate::launch::{Launch, cannot_create};
use crate::live::{Printer, unbuffered};

pub const INTERVAL: Duration = Duration::from_millis(20);

/// Run a program and print its calls as they return, like strace
#[derive(clap::Args)]
pub struct Args {
    /// Print to this file, and not to standard error; - is standard output
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    #[arg(long, value_enum, default_value_t)]
    format: Format,
    #[command(flatten)]
    launch: Launch,
}

/// Records what the format shows, and no more.
pub fn suit(options: &mut Options, format: SyclTraceFormat) {
    if options.filter.apis.is_empty() {
        options.filter.apis = SyclTraceLines::APIS.map(Into::into).into();
    }
    match format {
        SyclTraceFormat::Verbose => options.runtime_events |= EventGroup::Location.bit(),
        _ => options.stacks = StackMode::None,
    }
}

pub fn run(args: Args) -> Result<ExitCode> {
    let mut options = args.launch.options(INTERVAL)?;
    args.format.of_sycl_trace().into_iter().for_each(|format| suit(&mut options, format));
    let is_stream = |path: &Path| {
        path == "-"
            || path.starts_with("/dev") && path.is_symlink()
            || path.metadata().is_ok_and(|it| !it.is_file())
    };
    let made = args.output.as_ref().filter(|path| !is_stream(path));
    let out = match &args.output {
        Some(path) if path == "-" => unbuffered(io::stdout().as_fd())?,
        Some(path) if is_stream(path) => {
            File::options().append(true).open(path).map_err(|error| cannot_create(path, error))?
        }
        Some(path) => {
            let file = if args.launch.force { File::create(path) } else { File::create_new(path) };
            file.map_err(|error| cannot_create(path, error))?
        }
        None => unbuffered(io::stderr().as_fd())?,
    };
    let lines = args.format.lines(options.stacks == StackMode::Full, &options.filter.apis);
    let mut printer = Printer::new(out, lines, args.format != Format::Jsonl);
    let outcome = record(&options, &mut printer).inspect_err(|_| {
        let _ = made.filter(|_| !args.launch.force).map(std::fs::remove_file);
    })?;
    printer.finish(&outcome);
    end_like(outcome.exit)
}
