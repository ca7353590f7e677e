//! Device time by the ranges or the stack that launched it.

use std::collections::BTreeMap;
use std::sync::Mutex;

use acceltrace_trace::{
    DeviceId, Frame, FrameKind, NameId, OpKind, OpState, RangeId, RangeKind, Selection, StackFrame,
    StackId, Tables,
};
use rayon::prelude::*;
use rustc_hash::FxHashMap;
use serde::Serialize;
use wildmatch::WildMatch;

use crate::sampling::Scale;

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Grouping {
    Range,
    Stack,
}

impl Grouping {
    /// By range where the program has any.
    pub fn best_for(selections: &[Selection]) -> Self {
        if selections.iter().all(|selection| selection.trace.catalog.tables.ranges.is_empty()) {
            Self::Stack
        } else {
            Self::Range
        }
    }
}

/// Patterns match any part of a node's name, and may hold `*` and `?`.
#[derive(Default)]
pub struct Branches {
    /// Only the paths through a node that matches.
    pub include: Vec<String>,
    /// No path through a node that matches.
    pub exclude: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Label {
    Root,
    Range,
    Frame(StackFrame),
    /// Stands above the stacks whose outer frames were not kept.
    Truncated,
    Operation {
        kind: OpKind,
    },
}

/// Its figures include its children's.
#[derive(Debug, Serialize)]
pub struct Node {
    pub name: String,
    #[serde(flatten)]
    pub label: Label,
    pub device_ns: u64,
    /// Of device operations.
    pub count: u64,
    /// Of the whole tree's device time, from 0 to 1.
    pub share: f64,
    /// For a range: how often it was open, and for how long in all.
    pub instances: u64,
    pub host_ns: u64,
    pub metrics: BTreeMap<String, f64>,
    pub tflops: Option<f64>,
    pub gb_per_second: Option<f64>,
    /// For an operation: its API, and the first device that ran it.
    #[serde(skip)]
    pub device: Option<(String, DeviceId)>,
    /// The most device time first.
    pub children: Vec<Node>,
}

type Step = (String, Label);

/// No recording goes deeper, and the tree is walked by recursion.
const DEEPEST: usize = 2048;

#[derive(Default)]
struct Amounts {
    device_ns: u64,
    /// Of the operations directly in it that a filter leaves out.
    filtered_ns: u64,
    count: u64,
    instances: u64,
    host_ns: u64,
    metrics: BTreeMap<String, f64>,
    device: Option<(String, DeviceId)>,
}

#[derive(Default)]
struct Growing {
    own: Amounts,
    /// Its own amounts are on a path that the patterns leave out.
    left_out: bool,
    children: BTreeMap<Step, Growing>,
}

impl Node {
    pub fn tree(selections: &[Selection], grouping: Grouping, branches: &Branches) -> Self {
        let mut root = Growing::default();
        for selection in selections {
            add_operations(&mut root, selection, grouping);
            if grouping == Grouping::Range {
                add_ranges(&mut root, selection);
            }
        }
        let patterns = |list: &[String]| {
            list.iter().map(|pattern| WildMatch::new(&format!("*{pattern}*"))).collect::<Vec<_>>()
        };
        root.choose(
            &patterns(&branches.include),
            &patterns(&branches.exclude),
            branches.include.is_empty(),
            false,
        );
        let (mut root, _) = root.finish(("all".into(), Label::Root));
        root.set_shares(root.device_ns);
        root
    }

    fn set_shares(&mut self, whole: u64) {
        self.share = self.device_ns as f64 / whole.max(1) as f64;
        self.children.iter_mut().for_each(|child| child.set_shares(whole));
    }

    /// Drops what lies deeper than `depth` or has less than `share`. The figures of the rest stay.
    pub fn prune(&mut self, depth: usize, share: f64) {
        self.children.retain(|child| depth > 0 && child.share >= share);
        self.children.iter_mut().for_each(|child| child.prune(depth - 1, share));
    }
}

impl Growing {
    fn at(&mut self, path: impl Iterator<Item = Step>) -> &mut Amounts {
        &mut path.fold(self, |node, step| node.children.entry(step).or_default()).own
    }

    fn choose(
        &mut self,
        include: &[WildMatch],
        exclude: &[WildMatch],
        included: bool,
        excluded: bool,
    ) {
        self.left_out = excluded || !included;
        for ((name, label), child) in &mut self.children {
            let full = if let Label::Frame(frame) = label { &frame.in_full() } else { name };
            let matches =
                |patterns: &[WildMatch]| patterns.iter().any(|pattern| pattern.matches(full));
            child.choose(
                include,
                exclude,
                included || matches(include),
                excluded || matches(exclude),
            );
        }
    }

    /// Also gives the device time with nothing left out, which is what a range's metrics are for.
    fn finish(self, (name, label): Step) -> (Node, u64) {
        let Amounts { device_ns, filtered_ns, count, instances, host_ns, metrics, device } =
            self.own;
        let (mut all_ns, kept) = (device_ns.saturating_add(filtered_ns), u64::from(!self.left_out));
        let (device_ns, count) = (device_ns * kept, count * kept);
        let mut node = Node {
            name,
            label,
            device_ns,
            count,
            share: 0.0,
            instances,
            host_ns,
            metrics,
            tflops: None,
            gb_per_second: None,
            device,
            children: Vec::new(),
        };
        for (step, child) in self.children {
            let left_out = child.left_out;
            let (child, child_ns) = child.finish(step);
            let is_empty = child.count == 0 && child.instances == 0;
            if (left_out || is_empty) && child.children.is_empty() {
                // A kernel's time still counts against the work that its range claims; a range takes its own with it.
                all_ns = all_ns.saturating_add(if child.metrics.is_empty() { child_ns } else { 0 });
                continue;
            }
            all_ns = all_ns.saturating_add(child_ns);
            node.device_ns = node.device_ns.saturating_add(child.device_ns);
            node.count += child.count;
            child
                .metrics
                .iter()
                .for_each(|(name, value)| *node.metrics.entry(name.clone()).or_default() += value);
            node.children.push(child);
        }
        node.children.sort_by_key(|child| std::cmp::Reverse((child.device_ns, child.host_ns)));
        let per_nanosecond = |names: &[&str]| {
            let amounts = names.iter().filter_map(|name| node.metrics.get(*name)).copied();
            amounts
                .reduce(|sum, amount| sum + amount)
                .filter(|_| all_ns != 0)
                .map(|sum| sum / all_ns as f64)
        };
        node.tflops = per_nanosecond(&["flops", "flops8", "flops16", "flops32", "flops64"])
            .map(|rate| rate / 1000.0);
        node.gb_per_second = per_nanosecond(&["bytes"]);
        (node, all_ns)
    }
}

/// Runs `add_chunk` on each chunk, in parallel, and sums what they put in their maps.
pub(crate) fn sums<Key: std::hash::Hash + Eq + Send, Value: Default + Send>(
    selection: &Selection,
    kind: FrameKind,
    add_chunk: impl Fn(&Frame, &mut FxHashMap<Key, Value>) + Sync,
    merge: impl Fn(&mut Value, Value) + Sync,
) -> FxHashMap<Key, Value> {
    let all = Mutex::new(FxHashMap::<Key, Value>::default());
    selection.chunks(kind).collect::<Vec<_>>().into_par_iter().for_each(|(_, frame)| {
        let mut some = FxHashMap::default();
        add_chunk(frame, &mut some);
        let mut all = all.lock().expect("no holder panics");
        some.into_iter().for_each(|(key, value)| merge(all.entry(key).or_default(), value));
    });
    all.into_inner().expect("no holder panics")
}

fn add_pair(sum: &mut (u64, u64), (count, nanos): (u64, u64)) {
    *sum = (sum.0 + count, sum.1.saturating_add(nanos));
}

fn range_steps(tables: &Tables, range: RangeId) -> Vec<Step> {
    tables.range_names(range).into_iter().take(DEEPEST).map(|name| (name, Label::Range)).collect()
}

fn stack_steps(tables: &Tables, stack: StackId) -> Vec<Step> {
    let truncated = tables.stacks.get(&stack).is_some_and(|stack| stack.truncated);
    let above = truncated.then(|| ("…".into(), Label::Truncated));
    above.into_iter().chain(tables.frames_of(stack).rev().take(DEEPEST).map(frame_step)).collect()
}

fn frame_step(frame: &StackFrame) -> Step {
    // Calls from one line are one node, wherever in it their instructions lie; with no line, from one function.
    let offset = frame.offset.filter(|_| frame.line.is_none() && frame.function.is_none());
    let name = match &frame.function {
        Some(function) if frame.line.is_some() => format!("{frame} {function}"),
        _ => frame.to_string(),
    };
    (name, Label::Frame(StackFrame { offset, ..frame.clone() }))
}

fn add_operations(root: &mut Growing, selection: &Selection, grouping: Grouping) {
    let (trace, tables) = (selection.trace, &selection.trace.catalog.tables);
    let add_chunk = |frame: &Frame, sums: &mut FxHashMap<_, _>| {
        trace.read_ops(frame, |chunk| {
            chunk.each(&trace.catalog, |timed| {
                let op = &timed.op;
                if op.state != OpState::Unfinished && selection.covers(timed.position()) {
                    // A graph's node stands under its replay, and then where it was captured.
                    let place = match grouping {
                        Grouping::Range => [op.range.0, op.capture_range.0],
                        Grouping::Stack => [op.stack.0, op.capture_stack.0],
                    };
                    let nanos = timed.sound_times().map_or(0, |times| times.end.since(times.start));
                    let what = (op.kind, op.kernel, op.function);
                    let key = (timed.device, place, selection.keeps_op(timed).then_some(what));
                    add_pair(sums.entry(key).or_default(), (1, nanos));
                }
            })
        });
    };
    let sums: BTreeMap<_, _> =
        sums(selection, FrameKind::DeviceOps, add_chunk, add_pair).into_iter().collect();
    let scale = Scale::of(selection);
    for ((device, place, what), (count, nanos)) in sums {
        let (count, nanos) = (scale.up(count), scale.up(nanos));
        let steps_to = |place| match grouping {
            Grouping::Range => range_steps(tables, RangeId(place)),
            Grouping::Stack => stack_steps(tables, StackId(place)),
        };
        let [replay, capture] = place;
        let mut steps: Vec<Step> = steps_to(replay);
        steps.extend(if capture == 0 { Vec::new() } else { steps_to(capture) });
        let Some((kind, kernel, function)) = what else {
            let filtered_ns = &mut root.at(steps.into_iter()).filtered_ns;
            *filtered_ns = filtered_ns.saturating_add(nanos);
            continue;
        };
        let amounts = root.at(steps
            .into_iter()
            .chain([(tables.op_name(kernel, function).into(), Label::Operation { kind })]));
        amounts.count += count;
        amounts.device_ns = amounts.device_ns.saturating_add(nanos);
        amounts.device.get_or_insert_with(|| {
            (
                tables
                    .functions
                    .get(&function)
                    .map(|function| function.api.clone())
                    .unwrap_or_default(),
                device,
            )
        });
    }
}

fn add_ranges(root: &mut Growing, selection: &Selection) {
    type Sum = ((u64, u64), FxHashMap<NameId, f64>);
    let tables = &selection.trace.catalog.tables;
    let add_chunk = |frame: &Frame, sums: &mut FxHashMap<RangeId, Sum>| {
        selection.trace.read_ranges(frame, |range, metrics| {
            if range.kind != RangeKind::Mark && selection.covers(range.start) {
                let (times, amounts) = sums.entry(range.path).or_default();
                add_pair(times, (1, range.end.since(range.start)));
                metrics
                    .iter()
                    .for_each(|metric| *amounts.entry(metric.name).or_default() += metric.value);
            }
        });
    };
    let merge = |sum: &mut Sum, more: Sum| {
        add_pair(&mut sum.0, more.0);
        more.1.into_iter().for_each(|(name, value)| *sum.1.entry(name).or_default() += value);
    };
    for (path, ((instances, nanos), metrics)) in
        sums(selection, FrameKind::Ranges, add_chunk, merge)
    {
        let amounts = root.at(range_steps(tables, path).into_iter());
        amounts.instances += instances;
        amounts.host_ns = amounts.host_ns.saturating_add(nanos);
        for (name, value) in metrics {
            *amounts.metrics.entry(tables.name(name).unwrap_or_default().into()).or_default() +=
                value;
        }
    }
}
