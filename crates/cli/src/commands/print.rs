use std::io::{self, IsTerminal};
use std::process::ExitCode;

use acceltrace_analysis::Health;
use acceltrace_export::{
    JsonLines, LineFormat, SyclTraceFormat, SyclTraceLines, TextLines, list_calls, list_device_ops,
    list_ranges, list_runtime_events,
};
use anyhow::{Result, ensure};

use crate::health;
use crate::inputs::Inputs;
use crate::terminal::say;
use crate::write_behind::write_behind;

#[derive(Clone, Copy, Default, PartialEq, clap::ValueEnum)]
pub enum Format {
    #[default]
    Text,
    /// One JSON object a line
    Jsonl,
    /// As Intel's sycl-trace prints with that format
    Classic,
    /// The same
    Compact,
    /// The same
    Verbose,
}

impl Format {
    pub fn of_sycl_trace(self) -> Option<SyclTraceFormat> {
        match self {
            Self::Text | Self::Jsonl => None,
            Self::Classic => Some(SyclTraceFormat::Classic),
            Self::Compact => Some(SyclTraceFormat::Compact),
            Self::Verbose => Some(SyclTraceFormat::Verbose),
        }
    }

    /// `apis` are those of `--api`.
    pub fn lines(self, stacks: bool, apis: &[String]) -> Box<dyn LineFormat> {
        let apis =
            if apis.is_empty() { SyclTraceLines::APIS.map(Into::into).into() } else { apis.into() };
        match self.of_sycl_trace() {
            Some(format) => Box::new(SyclTraceLines { format, apis }),
            None if self == Self::Jsonl => Box::new(JsonLines { stacks }),
            None => Box::new(TextLines { stacks }),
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
    /// List only the runtime's own events, which `record --sycl-events` takes
    #[arg(long, conflicts_with_all = ["device", "ranges"])]
    events: bool,
    /// Show each whole stack, and not only its call site
    #[arg(long)]
    stacks: bool,
    #[command(flatten)]
    inputs: Inputs,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let (format, stacks) = (if args.json { Format::Jsonl } else { args.format }, args.stacks);
    ensure!(
        format.of_sycl_trace().is_none() || !(args.device || args.ranges || stacks),
        "sycl-trace's formats have no device operations, ranges or stacks. Use --format text or jsonl"
    );
    let lines = &*format.lines(stacks, args.inputs.apis());
    let health = args.inputs.read(!io::stdout().is_terminal(), |selections| {
        write_behind(io::stdout(), |out| {
        if args.device && format == Format::Jsonl {
            list_device_ops(selections, &JsonLines { stacks }, out)
        } else if args.device {
            list_device_ops(selections, &TextLines { stacks }, out)
        } else if args.events {
            list_runtime_events(selections, lines, out)
        } else if args.ranges {
            list_ranges(selections, format == Format::Jsonl, out)
        } else {
            list_calls(selections, lines, out)
        }})?;
        let mut functions = selections.iter().flat_map(|it| it.trace.catalog.tables.functions.values());
        if format.of_sycl_trace().is_some() && !functions.any(|it| SyclTraceLines::APIS.contains(&&*it.api)) {
            say("this format shows only UR, Level Zero and CUDA driver calls, and there are none. Use --format text");
        }
        io::Result::Ok(Health::of(selections))
    })??;
    health::notices(&health).into_iter().for_each(say);
    Ok(ExitCode::SUCCESS)
}
