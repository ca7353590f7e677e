use std::io::{self, Write};
use std::process::ExitCode;

use acceltrace_analysis::{DeviceGaps, Gaps};
use acceltrace_export::units::{Count, Share, Time};
use acceltrace_schema::printable;
use anyhow::Result;

use super::summary::write_rest;
use crate::health;
use crate::inputs::Inputs;
use crate::table::Table;
use crate::terminal::{bold, print_json, say};

/// Show why each device was idle, by cause and source line
#[derive(clap::Args)]
pub struct Args {
    /// Write JSON, with every row
    #[arg(long)]
    json: bool,
    /// The most lines listed for each device
    #[arg(long, value_name = "N", default_value_t = 10)]
    top: usize,
    #[command(flatten)]
    inputs: Inputs,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let gaps = args.inputs.read(true, Gaps::of)?;
    if args.json {
        print_json(&gaps)?;
    } else {
        let out = &mut io::stdout().lock();
        writeln!(out, "{}", bold(&printable(&gaps.headline)))?;
        for device in &gaps.devices {
            write_device(out, device, gaps.devices.len() > 1, args.top)?;
        }
    }
    health::notices(&gaps.health).into_iter().for_each(say);
    if !gaps.health.complete || gaps.health.filtered_calls != 0 && gaps.health.pauses == 0 {
        say("work that the trace lacks shows as idle time");
    }
    Ok(ExitCode::SUCCESS)
}

fn write_device(
    out: &mut impl Write,
    gaps: &DeviceGaps,
    is_one_of_many: bool,
    top: usize,
) -> io::Result<()> {
    let (device, split) = (&gaps.device, gaps.split);
    let mut name = device.name.clone();
    if is_one_of_many {
        let place = device.pci.clone().unwrap_or_else(|| device.index.to_string());
        name = format!("{} {place}: {name}", gaps.host).trim_start().into();
    }
    let mut parts = Table::new(&[&name, "time", "share"]);
    let work = [
        ("compute", split.compute_ns),
        ("copies", split.copy_ns),
        ("communication", split.communication_ns),
        ("idle", split.idle_ns),
    ];
    let causes =
        gaps.causes.iter().map(|total| (format!("  {}", total.cause.label()), total.total_ns));
    let rows = work.map(|(label, ns)| (label.to_owned(), ns)).into_iter().chain(causes);
    for (label, ns) in rows.chain([("in all".into(), split.span_ns)]) {
        parts.row(&[&label, &Time(ns), &Share(ns, split.span_ns)]);
    }
    parts.write(out)?;

    let mut stalls = Table::new(&["Idle", "time", "of idle", "gaps", "longest"]);
    for stall in gaps.stalls.iter().take(top) {
        stalls.row(&[
            &stall.in_full(),
            &Time(stall.total_ns),
            &Share(stall.total_ns, split.idle_ns),
            &Count(stall.count),
            &Time(stall.longest_ns),
        ]);
    }
    stalls.write(out)?;
    write_rest(out, gaps.stalls.len(), top)?;
    match gaps.causes.first() {
        Some(most) => writeln!(out, "\nTry: {}", most.advice),
        None => Ok(()),
    }
}
