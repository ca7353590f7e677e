use std::collections::BTreeSet;
use std::io::{self, Write};
use std::process::ExitCode;

use acceltrace_analysis::{OpRow, Summary};
use acceltrace_export::units::{Bytes, Count, Counted, Share, Time};
use acceltrace_schema::printable;
use acceltrace_trace::{Exit, OpKind, short_kernel_name};
use anyhow::Result;

use crate::health;
use crate::inputs::Inputs;
use crate::table::Table;
use crate::terminal::{bold, print_json, say, shell_word};

/// A job may have hundreds of traces, all alike.
const MOST_RUNS: usize = 8;

/// Show where the time went, and how far the trace can be trusted
#[derive(clap::Args)]
pub struct Args {
    /// Write JSON, with every row
    #[arg(long)]
    json: bool,
    /// The most rows in each table
    #[arg(long, value_name = "N", default_value_t = 30)]
    top: usize,
    /// Show kernels' names in full
    #[arg(long)]
    full_names: bool,
    #[command(flatten)]
    inputs: Inputs,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let summary = args.inputs.read(true, Summary::of)?;
    if args.json {
        print_json(&summary)?;
        if !summary.health.complete {
            health::notices(&summary.health).into_iter().for_each(say);
        }
    } else {
        let out = &mut io::stdout().lock();
        write_heading(out, &summary)?;
        write_device_tables(out, &summary, args.top, args.full_names)?;
        crate::spread::write(out, &summary.ranks, args.top)?;
        write_memory(out, &summary, args.top)?;
        write_calls(out, &summary, args.top)?;
        write_health(out, &summary)?;
    }
    Ok(ExitCode::SUCCESS)
}

fn write_heading(out: &mut impl Write, summary: &Summary) -> io::Result<()> {
    for run in summary.runs.iter().take(MOST_RUNS) {
        let command = run.command.iter().map(|word| shell_word(word)).collect::<Vec<_>>().join(" ");
        let ending = match run.exit {
            Some(Exit::Status(status)) => format!(", exit status {status}"),
            Some(Exit::Signal(signal)) => format!(", killed by signal {signal}"),
            None => String::new(),
        };
        writeln!(out, "{} ({}{ending})", bold(&printable(&command)), Time(run.wall_ns))?;
    }
    if let Some(more @ 1..) = summary.runs.len().checked_sub(MOST_RUNS) {
        writeln!(out, "and {more} more (see --json)")?;
    }
    writeln!(
        out,
        "{} and {}{}, from {} in {}",
        Counted(summary.calls.iter().map(|row| row.count).sum(), "call"),
        if summary.health.device_sample.is_some() { "an estimated " } else { "" },
        Counted(summary.device.iter().map(|row| row.count).sum(), "device operation"),
        Counted(summary.threads as u64, "thread"),
        Counted(summary.processes.len() as u64, "process"),
    )
}

fn unless_zero(count: u64) -> String {
    if count == 0 { String::new() } else { Count(count).to_string() }
}

pub fn write_rest(out: &mut impl Write, rows: usize, top: usize) -> io::Result<()> {
    if rows > top {
        writeln!(out, "and {} more (--top {rows} shows them)", rows - top)
    } else {
        Ok(())
    }
}

fn write_device_tables(
    out: &mut impl Write,
    summary: &Summary,
    top: usize,
    full_names: bool,
) -> io::Result<()> {
    let is_sampled = summary.health.device_sample.is_some();
    let heading = if is_sampled { "Device (in the windows)" } else { "Device" };
    let mut devices = Table::new(&[heading, "busy", "share", "of span", "PCI"]);
    for row in &summary.devices {
        let (busy, pci) = (row.busy, row.device.pci.as_deref().unwrap_or_default());
        devices.row(&[
            &row.device.name,
            &Time(busy.busy_ns),
            &Share(busy.busy_ns, busy.span_ns),
            &Time(busy.span_ns),
            &pci,
        ]);
    }
    devices.write(out)?;
    write_energy(out, summary)?;

    let all_ns =
        summary.device.iter().fold(0u64, |sum, row| sum.saturating_add(row.timing.total_ns));
    let groups: [(&str, &[OpKind]); 3] = [
        ("Kernel", &[OpKind::Kernel]),
        ("Copy or fill", &[OpKind::Copy, OpKind::Fill]),
        ("Other command", &[OpKind::Other]),
    ];
    for (heading, kinds) in groups {
        let rows: Vec<&OpRow> =
            summary.device.iter().filter(|row| kinds.contains(&row.kind)).collect();
        let heading = summary.health.marking_estimates(heading);
        let mut table = Table::new(&[
            &heading, "count", "total", "share", "site", "failed", "bytes", "rate", "median",
            "p90", "p99", "max",
        ]);
        for row in rows.iter().take(top) {
            let (timing, direction) = (
                row.timing,
                row.direction.map(|direction| format!(" ({})", direction.name().replace('_', " "))),
            );
            table.row(&[
                &format_args!(
                    "{}{}",
                    if full_names { row.name.clone() } else { short_kernel_name(&row.name) },
                    direction.unwrap_or_default()
                ),
                &Count(row.count),
                &Time(timing.total_ns),
                &Share(timing.total_ns, all_ns),
                &row.site
                    .as_ref()
                    .map(|site| format!("{:.40}", site.to_string()))
                    .unwrap_or_default(),
                &unless_zero(row.errors),
                &if row.bytes == 0 { String::new() } else { Bytes(row.bytes).to_string() },
                &row.bytes_per_second.map(|rate| format!("{}/s", Bytes(rate))).unwrap_or_default(),
                &Time(timing.p50_ns),
                &Time(timing.p90_ns),
                &Time(timing.p99_ns),
                &Time(timing.max_ns),
            ]);
        }
        table.write(out)?;
        write_rest(out, rows.len(), top)?;
    }
    Ok(())
}

fn write_energy(out: &mut impl Write, summary: &Summary) -> io::Result<()> {
    let mut table = Table::new(&[
        "Whole device",
        "energy",
        "in",
        "mean power",
        "peak power",
        "utilization",
        "peak memory",
    ]);
    let amount =
        |value: Option<f64>, unit| value.map(|it| format!("{it:.0}{unit}")).unwrap_or_default();
    for row in &summary.energy {
        table.row(&[
            &row.device.name,
            &amount(row.joules, " J"),
            &Time(row.sampled_ns),
            &amount(row.mean_watts, " W"),
            &amount(row.peak_watts, " W"),
            &amount(row.mean_utilization_percent, "%"),
            &row.peak_memory_bytes.map(|bytes| Bytes(bytes).to_string()).unwrap_or_default(),
        ]);
    }
    table.write(out)
}

fn write_memory(out: &mut impl Write, summary: &Summary, top: usize) -> io::Result<()> {
    // Ranks are alike, and the largest is the one that runs out.
    let Some(memory) = summary.device_memory.iter().max_by_key(|memory| memory.peak_bytes) else {
        return Ok(());
    };
    let mut heading = format!("Peak device memory: {}", Bytes(memory.peak_bytes));
    if summary.device_memory.len() > 1 {
        heading += &format!(" in process {}", memory.pid);
    }
    if memory.unsized_allocations != 0 {
        heading += &format!(
            ", besides {} of unknown size",
            Counted(memory.unsized_allocations, "allocation")
        );
    }
    if memory.holders.is_empty() {
        return writeln!(out, "\n{}", bold(&heading));
    }
    let mut table = Table::new(&[&heading, "count", "bytes", "share"]);
    for holder in memory.holders.iter().take(top) {
        let share = Share(holder.bytes, memory.peak_bytes);
        table.row(&[&holder.location, &Count(holder.count), &Bytes(holder.bytes), &share]);
    }
    table.write(out)?;
    write_rest(out, memory.holders.len(), top)
}

fn write_calls(out: &mut impl Write, summary: &Summary, top: usize) -> io::Result<()> {
    let all_ns = summary.calls_ns();
    let mut table =
        Table::new(&["Call", "count", "total", "share", "failed", "median", "p90", "p99", "max"]);
    for row in summary.calls.iter().take(top) {
        let timing = row.timing;
        table.row(&[
            &row.name,
            &Count(row.count),
            &Time(timing.total_ns),
            &Share(timing.total_ns, all_ns),
            &unless_zero(row.errors),
            &Time(timing.p50_ns),
            &Time(timing.p90_ns),
            &Time(timing.p99_ns),
            &Time(timing.max_ns),
        ]);
    }
    table.write(out)?;
    write_rest(out, summary.calls.len(), top)?;

    let names: BTreeSet<&str> =
        summary.calls.iter().flat_map(|row| row.counters.keys()).map(String::as_str).collect();
    let mut counters = Table::new(
        &["Host counters in"].into_iter().chain(names.iter().copied()).collect::<Vec<_>>(),
    );
    for row in summary.calls.iter().take(top).filter(|row| !row.counters.is_empty()) {
        let amounts: Vec<_> =
            names.iter().map(|name| Count(row.counters.get(*name).copied().unwrap_or(0))).collect();
        counters.row(
            &[&row.name as _]
                .into_iter()
                .chain(amounts.iter().map(|amount| amount as _))
                .collect::<Vec<_>>(),
        );
    }
    counters.write(out)
}

fn write_health(out: &mut impl Write, summary: &Summary) -> io::Result<()> {
    let (health, cost) = (&summary.health, &summary.health.cost);
    writeln!(
        out,
        "\n{}",
        bold(if health.complete { "Health: complete" } else { "Health: INCOMPLETE" })
    )?;
    for notice in health::notices(health) {
        writeln!(out, "  {}", printable(&notice))?;
    }
    // Another tool's file tells of neither its clock error nor its cost.
    if summary.runs.iter().any(|run| run.imported) {
        return Ok(());
    }
    // Times that the runtime itself put on the host's clock have no known error.
    if summary.devices.iter().any(|row| !row.device.uses_ticks) {
        writeln!(out, "  device times are right to within {}", Time(health.clock_error_ns))?;
    }
    let [collecting, stalled, recorder] =
        [cost.collecting_ns, cost.stalled_ns, cost.recorder_cpu_ns].map(Time);
    writeln!(
        out,
        "  tracing: {collecting} collecting times, {stalled} stalled, {recorder} of recorder CPU"
    )
}
