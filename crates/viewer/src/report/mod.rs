//! The report, in parts that are worked out one after another. Each lays out an analysis for the page.

mod answers;
mod breakdown;
mod flame;
mod summary;

use serde_json::{Value, json};

use crate::Viewer;

type Part = fn(&Viewer) -> Value;

/// The quickest first. The page asks for them in this order, and a later one's fields replace an earlier one's.
pub const PARTS: [(&str, Part); 6] = [
    ("totals", summary::totals),
    ("summary", summary::summary),
    ("gaps", answers::gaps),
    ("check", answers::check),
    ("flame", flame::flames),
    ("breakdown", breakdown::tables),
];

/// What is known before any chunk is read.
pub fn outline(viewer: &Viewer) -> Value {
    let files = viewer.selections.iter().map(|selection| {
        let name = selection.trace.path.file_name().unwrap_or_default().to_string_lossy();
        let run = acceltrace_analysis::run_of(selection);
        let wall_ns = run.as_ref().map(|run| run.wall_ns);
        json!({"name": name, "command": run.as_ref().map(|run| run.command.join(" ")), "wall_ns": wall_ns, "exit": run.and_then(|run| run.exit)})
    });
    json!({
        "files": files.collect::<Vec<_>>(),
        "extent": viewer.timeline.extent,
        "events": viewer.timeline.events(),
        "tracks": viewer.timeline.tracks,
        "untimed": viewer.timeline.untimed(),
        "is_narrowed": is_narrowed(viewer),
        "parts": PARTS.map(|(name, _)| name),
    })
}

fn is_narrowed(viewer: &Viewer) -> bool {
    viewer.selections.iter().any(|it| !it.has_no_filter() || it.window != Default::default())
}

fn sum(amounts: impl Iterator<Item = u64>) -> u64 {
    amounts.fold(0, u64::saturating_add)
}
