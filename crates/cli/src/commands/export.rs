use std::path::PathBuf;
use std::process::ExitCode;

use acceltrace_analysis::Health;
use acceltrace_export::{JsonLines, list_calls, write_folded, write_hatchet};
use acceltrace_trace::Selection;
use anyhow::Result;

use crate::destination::Destination;
use crate::health;
use crate::inputs::Inputs;
use crate::terminal::say;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Format {
    /// One JSON object a call, as `print --format jsonl` writes them
    Jsonl,
    /// A call tree of device time, for Hatchet and proton-viewer
    Hatchet,
    /// A call tree of device time, for flame graphs
    Folded,
}

/// Write traces in a format that another tool reads
#[derive(clap::Args)]
pub struct Args {
    #[arg(long, value_enum)]
    format: Format,
    /// Where to write it; - is standard output
    #[arg(short, long, value_name = "PATH")]
    output: PathBuf,
    #[command(flatten)]
    shape: super::tree::Shape,
    #[command(flatten)]
    inputs: Inputs,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let to = Destination::new(&args.output, &args.inputs.traces)?;
    let health = args.inputs.read(!to.is_standard_output(), |selections| {
        write(&args, selections, &to).map(|()| Health::of(selections))
    })??;
    health::notices(&health).into_iter().for_each(say);
    Ok(ExitCode::SUCCESS)
}

fn write(args: &Args, selections: &[Selection], to: &Destination) -> Result<()> {
    match args.format {
        Format::Jsonl => to.stream(|out| list_calls(selections, &JsonLines { stacks: false }, out)),
        Format::Hatchet => to.stream(|out| write_hatchet(&args.shape.tree(selections).1, out)),
        Format::Folded => to.stream(|out| write_folded(&args.shape.tree(selections).1, out)),
    }
}
