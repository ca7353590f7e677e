use std::collections::BTreeSet;
use std::io;
use std::process::ExitCode;

use acceltrace_analysis::{Branches, Grouping, Health, Label, Node};
use acceltrace_export::units::{Count, Time};
use acceltrace_trace::{Selection, short_kernel_name};
use anyhow::Result;

use crate::health;
use crate::inputs::Inputs;
use crate::table::{Maybe, Table};
use crate::terminal::{print_json, say};

/// In columns of indentation.
const CHAINS_FLAT_FROM: usize = 10;

/// Show device time by the range or the call stack that launched it
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    shape: Shape,
    /// Show this many levels
    #[arg(long, value_name = "N")]
    depth: Option<usize>,
    /// Hide what has less than this share of the device time, such as 1%
    #[arg(long, value_name = "PERCENT", value_parser = parse_percent, default_value = "0%")]
    threshold: f64,
    /// Show kernels' names in full
    #[arg(long)]
    full_names: bool,
    /// Write JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    inputs: Inputs,
}

/// The options that the tree's exports take too.
#[derive(clap::Args)]
pub struct Shape {
    /// What a call tree groups by [default: range, if the program has any]
    #[arg(long, value_enum)]
    by: Option<By>,
    /// Only a call tree's paths through a node whose name holds this; it may have * and ?
    #[arg(long, value_name = "TEXT")]
    include: Vec<String>,
    /// No path through a node whose name holds this
    #[arg(long, value_name = "TEXT")]
    exclude: Vec<String>,
    /// Leave out the frames whose name or path holds this, and keep what they call
    #[arg(long, value_name = "TEXT")]
    skip_frames: Vec<String>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum By {
    Range,
    Stack,
}

impl Shape {
    pub fn tree(&self, selections: &[Selection]) -> (Grouping, Node) {
        let grouping = match self.by {
            Some(By::Range) => Grouping::Range,
            Some(By::Stack) => Grouping::Stack,
            None => Grouping::best_for(selections),
        };
        let branches = Branches {
            include: self.include.clone(),
            exclude: self.exclude.clone(),
            skip: self.skip_frames.clone(),
        };
        (grouping, Node::tree(selections, grouping, &branches))
    }
}

#[derive(serde::Serialize)]
struct Report<'a> {
    by: Grouping,
    health: &'a Health,
    root: &'a Node,
}

fn parse_percent(text: &str) -> Result<f64, String> {
    let percent = text
        .trim()
        .trim_end_matches('%')
        .trim()
        .parse::<f64>()
        .ok()
        .filter(|percent| (0.0..=100.0).contains(percent));
    percent.map(|percent| percent / 100.0).ok_or_else(|| "give a share from 0% to 100%".into())
}

pub fn run(args: Args) -> Result<ExitCode> {
    let ((grouping, mut root), health) = args
        .inputs
        .read(true, |selections| (args.shape.tree(selections), Health::of(selections)))?;
    let is_flat =
        root.children.iter().all(|child| matches!(child.step.label, Label::Operation { .. }));
    root.prune(args.depth.unwrap_or(usize::MAX), args.threshold);
    if args.json {
        print_json(&Report { by: grouping, health: &health, root: &root })?;
    } else {
        let metrics: BTreeSet<&str> = root.metrics.keys().map(String::as_str).collect();
        let heading = if grouping == Grouping::Range { "Range" } else { "Stack" };
        let fixed = [
            &health.marking_estimates(heading),
            "device",
            "share",
            "count",
            "TFLOP/s",
            "GB/s",
            "on host",
            "instances",
        ];
        let mut table =
            Table::new(&fixed.into_iter().chain(metrics.iter().copied()).collect::<Vec<_>>());
        add_rows(&mut table, &root, ("", ""), &metrics, args.full_names);
        table.write(&mut io::stdout().lock())?;
    }
    if root.count == 0 {
        say("no device operation was selected");
    } else if is_flat && grouping == Grouping::Range {
        say("nothing here was launched inside a range. Try --by stack");
    } else if is_flat && args.shape.skip_frames.is_empty() {
        say("nothing here has a stack, as after `record --stacks none`");
    }
    health::notices(&health).into_iter().for_each(say);
    Ok(ExitCode::SUCCESS)
}

/// `lines` is what stands before this node's name, and before its children's.
fn add_rows(
    table: &mut Table,
    node: &Node,
    lines: (&str, &str),
    metrics: &BTreeSet<&str>,
    full_names: bool,
) {
    let name = if matches!(node.step.label, Label::Operation { .. }) && !full_names {
        &short_kernel_name(&node.step.name)
    } else {
        &node.step.name
    };
    let of_range = (node.instances != 0).then_some(node);
    table.row(&[
        &format_args!("{}{name}", lines.0),
        &Time(node.device_ns),
        &format_args!("{:.1}%", node.share * 100.0),
        &Count(node.count),
        &Maybe(node.tflops.map(significant)),
        &Maybe(node.gb_per_second.map(significant)),
        &Maybe(of_range.map(|range| Time(range.host_ns))),
        &Maybe(of_range.map(|range| Count(range.instances))),
    ]);
    for name in metrics {
        table.cell(&Maybe(node.metrics.get(*name).copied().map(significant)));
    }
    for (index, child) in node.children.iter().enumerate() {
        // Deep down, a chain with no forks is not indented, or it would leave no room for its names.
        let is_chained = node.children.len() == 1 && lines.1.chars().count() >= CHAINS_FLAT_FROM;
        let (own, below) = match index + 1 == node.children.len() {
            true if is_chained && child.children.len() == 1 => ("↳ ", ""),
            true if is_chained => ("↳ ", "  "),
            true => ("└ ", "  "),
            false => ("├ ", "│ "),
        };
        add_rows(
            table,
            child,
            (&format!("{}{own}", lines.1), &format!("{}{below}", lines.1)),
            metrics,
            full_names,
        );
    }
}

fn significant(value: f64) -> String {
    match value.abs() {
        0.0 | 100.0..1e6 => format!("{value:.0}"),
        0.01..100.0 => format!("{value:.3}").trim_end_matches('0').trim_end_matches('.').into(),
        _ => format!("{value:.2e}"),
    }
}
