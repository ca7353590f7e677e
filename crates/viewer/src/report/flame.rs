//! Device time by range and by stack.

use acceltrace_analysis::{Branches, DeviceSample, Grouping, Label, Node};
use acceltrace_trace::short_kernel_name;
use serde_json::{Value, json};

use crate::Viewer;

/// Anything less is under a pixel wide.
const LEAST_SHARE: f64 = 0.0005;
const DEEPEST: usize = 100;

pub fn flames(viewer: &Viewer) -> Value {
    let has_ranges = Grouping::best_for(viewer.selections) == Grouping::Range;
    let is_sampled = DeviceSample::of(viewer.selections).is_some();
    let title = if is_sampled { "Device time (estimated)" } else { "Device time" };
    let flames =
        has_ranges.then_some(Grouping::Range).into_iter().chain([Grouping::Stack]).map(|by| {
            let mut root = Node::tree(viewer.selections, by, &Branches::default());
            root.prune(DEEPEST, LEAST_SHARE);
            json!({"by": by, "title": title, "root": flame(&root)})
        });
    json!({"flames": flames.collect::<Vec<_>>()})
}

fn flame(node: &Node) -> Value {
    let is_operation = matches!(node.step.label, Label::Operation { .. });
    let mut flame = json!({
        "name": if is_operation { short_kernel_name(&node.step.name) } else { node.step.name.clone() },
        "is_operation": is_operation,
        "ns": node.device_ns,
        "count": node.count,
        "share": node.share,
    });
    flame["children"] = node.children.iter().map(self::flame).collect();
    flame
}
