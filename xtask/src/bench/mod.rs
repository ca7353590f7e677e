//! `cargo xtask bench`: acceltrace against its targets and other tracers, as Markdown tables.
//!
//! Each file in `measures` runs under every tracer, on every runtime in `runtimes`. The programs
//! that they trace are in the repository's `bench` folder.

mod harness;
mod launch;
mod measures;
mod outcome;
mod processes;
mod runtimes;
mod samples;
mod table;
mod tracer;

use std::fs;

use anyhow::Result;
use clap::builder::PossibleValuesParser;
use clap::value_parser;

use harness::Harness;
use tracer::Tracer;

use crate::install::apt;
use crate::workspace;

/// For the baseline and its reader, `taskset` and `time`.
const PACKAGES: &[&str] =
    &["build-essential", "liblttng-ust-dev", "lttng-tools", "babeltrace2", "util-linux", "time"];

#[derive(clap::Args)]
pub struct Args {
    /// Run only this benchmark; may be repeated
    #[arg(long, value_name = "NAME", value_parser = PossibleValuesParser::new(measures::names()))]
    only: Vec<String>,
    /// Another tracer to compare with; may be repeated
    ///
    /// The prefix is split at spaces, with no shell, and put before the program. `{out}` in it
    /// stands for an empty folder, whose size afterwards is taken as the trace's.
    #[arg(long, value_name = "NAME=COMMAND PREFIX", value_parser = Tracer::parse_peer)]
    peer: Vec<Tracer>,
    /// Take the median of this many runs of each tracer, in shuffled order
    #[arg(long, value_name = "N", default_value_t = 5, value_parser = value_parser!(u32).range(1..))]
    rounds: u32,
    /// Give the other tracers 1/N of the calls in long runs, which would else take gigabytes
    #[arg(long, value_name = "N", default_value_t = 10, value_parser = value_parser!(u64).range(1..=1000))]
    peer_divisor: u64,
}

pub fn run(args: &Args) -> Result<()> {
    let for_runtimes = runtimes::ALL.iter().flat_map(|runtime| runtime.packages);
    apt::install(&PACKAGES.iter().chain(for_runtimes).copied().collect::<Vec<_>>())?;
    let acceltrace = workspace::build_acceltrace()?;

    println!("{}.\n", machine()?);
    println!(
        "Medians over shuffled rounds. `+` marks what a tracer adds to the untraced figure of the \
         same round, and `-` alone what was not measured. In long runs the other tracers get 1/{} \
         of the calls.",
        args.peer_divisor
    );
    for runtime in runtimes::ALL {
        let harness = Harness::new(runtime, &acceltrace, args)?;
        println!("\n## {}", runtime.title);
        for (name, measure) in measures::ALL {
            if args.only.is_empty() || args.only.iter().any(|only| only == name) {
                eprintln!("\nMeasuring {name}");
                print!("\n{}", measure(&harness)?.markdown(&harness.tracers));
            }
        }
        harness.remove_output()?;
    }
    Ok(())
}

fn machine() -> Result<String> {
    let cpuinfo = fs::read_to_string("/proc/cpuinfo")?;
    let model = cpuinfo.lines().find_map(|line| line.strip_prefix("model name")?.split_once(": "));
    let load = fs::read_to_string("/proc/loadavg")?;
    Ok(format!(
        "{}, {} cores, load average {} at the start",
        model.map_or("Unknown processor", |(_, name)| name),
        processes::allowed_cores()?.len(),
        load.split(' ').next().unwrap_or_default(),
    ))
}
