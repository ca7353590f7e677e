use std::io::{self, BufWriter, IsTerminal, Write};
use std::process::ExitCode;

use acceltrace_analysis::Health;
use acceltrace_export::{
    JsonLines, LineFormat, TextLines, list_calls, list_device_ops, list_ranges,
};
use anyhow::Result;

use crate::health;
use crate::inputs::Inputs;
use crate::terminal::say;

#[derive(Clone, Copy, Default, PartialEq, clap::ValueEnum)]
pub enum Format {
    #[default]
    Text,
    /// One JSON object a line
    Jsonl,
}

impl Format {
    pub fn lines(self, stacks: bool) -> Box<dyn LineFormat> {
        match self {
            Self::Text => Box::new(TextLines { stacks }),
            Self::Jsonl => Box::new(JsonLines { stacks }),
        }
    }
}

/// List each call, with decoded arguments
#[derive(clap::Args)]
pub struct Args {
    #[arg(long, value_enum, default_value_t)]
    format: Format,
    /// The same as --format jsonl
    #[arg(long, conflicts_with = "format")]
    json: bool,
    /// List kernels, copies and other device operations in place of calls
    #[arg(long)]
    device: bool,
    /// List ranges and marks in place of calls
    #[arg(long, conflicts_with_all = ["device", "stacks"])]
    ranges: bool,
    /// Show each whole stack, and not only its call site
    #[arg(long)]
    stacks: bool,
    #[command(flatten)]
    inputs: Inputs,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let format = &*if args.json { Format::Jsonl } else { args.format }.lines(args.stacks);
    let health = args.inputs.read(!io::stdout().is_terminal(), |selections| {
        let mut out = BufWriter::with_capacity(1 << 18, io::stdout().lock());
        if args.device {
            list_device_ops(selections, format, &mut out)
        } else if args.ranges {
            list_ranges(selections, args.json || args.format == Format::Jsonl, &mut out)
        } else {
            list_calls(selections, format, &mut out)
        }?;
        out.flush().map(|()| Health::of(selections))
    })??;
    health::notices(&health).into_iter().for_each(say);
    Ok(ExitCode::SUCCESS)
}
