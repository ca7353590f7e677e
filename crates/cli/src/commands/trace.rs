use std::fs::File;
use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use acceltrace_export::{LineFormat, Lines, Spelling};
use acceltrace_recorder::{Sink, StackMode, end_like, record};
use acceltrace_trace::{Call, CallChunk, Catalog, FrameKind, Ticks, frames_in};
use anyhow::Result;

use super::print::Format;
use crate::health;
use crate::launch::{Launch, cannot_create};
use crate::terminal::say;

/// A write of up to this much reaches a pipe in one piece, so the program's own output cannot split a line.
const WHOLE_WRITE: usize = 4096;

/// Run a program and print its calls as they return, like strace
#[derive(clap::Args)]
pub struct Args {
    /// Print to this file, and not to standard error
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    #[arg(long, value_enum, default_value_t)]
    format: Format,
    #[command(flatten)]
    launch: Launch,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let options = args.launch.options(Duration::from_millis(20))?;
    let (out, write_size): (Box<dyn Write>, _) = match &args.output {
        Some(path) => {
            let file = if args.launch.force { File::create(path) } else { File::create_new(path) };
            (Box::new(file.map_err(|error| cannot_create(path, error))?), 64 * WHOLE_WRITE)
        }
        None => (Box::new(io::stderr()), WHOLE_WRITE),
    };
    let mut printer = Printer {
        out,
        write_size,
        format: args.format,
        lines: args.format.lines(options.stacks == StackMode::Full),
        catalog: Catalog::default(),
    };
    let outcome = record(&options, &mut printer).inspect_err(|_| {
        let _ =
            args.output.iter().filter(|_| !args.launch.force).try_for_each(std::fs::remove_file);
    })?;
    match outcome.write_error {
        Some(error) if error.kind() == io::ErrorKind::BrokenPipe => end_like(outcome.exit),
        Some(error) => say(format_args!("cannot print the calls: {error}")),
        None => {}
    }
    if outcome.audit.dropped_records != 0 {
        say(health::dropped(outcome.audit.dropped_records));
    }
    printer.catalog.tables.notes.iter().for_each(|note| say(&note.text));
    end_like(outcome.exit)
}

struct Printer {
    out: Box<dyn Write>,
    write_size: usize,
    format: Format,
    lines: Box<dyn LineFormat>,
    catalog: Catalog,
}

impl Sink for Printer {
    fn write(&mut self, batch: &[u8], progress: &dyn Fn()) -> io::Result<()> {
        for (header, payload) in frames_in(batch) {
            if matches!(header.kind(), Some(FrameKind::Checkpoint | FrameKind::Tables)) {
                self.catalog.absorb(payload).map_err(|_| io::ErrorKind::InvalidData)?;
                self.catalog.tables.device_clock.clear();
            }
        }
        let mut lines = Lines::default();
        for (header, payload) in
            frames_in(batch).filter(|(header, _)| header.kind() == Some(FrameKind::Calls))
        {
            CallChunk::parse(header, payload)
                .and_then(|chunk| lines.add_calls(&*self.lines, &self.catalog, &chunk, |_| true))
                .map_err(|_| io::ErrorKind::InvalidData)?;
            progress();
        }
        let mut pending = Vec::new();
        lines.each_in_order(|line| {
            if pending.len() + line.len() > self.write_size {
                self.out.write_all(&pending)?;
                pending.clear();
                progress();
            }
            pending.extend_from_slice(line.as_bytes());
            Ok(())
        })?;
        self.out.write_all(&pending)
    }

    fn still_running(&mut self, call: &Call<Ticks>, words: &[u64]) {
        // A script would count the call twice.
        if self.format == Format::Text {
            let mut line = Spelling::default();
            self.lines.call(
                &mut line,
                &self.catalog,
                &call.with_times(&self.catalog.host_clock),
                words,
            );
            let _ = self.out.write_all(
                (line.into_text().replace("<unfinished>", "<still running>") + "\n").as_bytes(),
            );
        }
    }
}
