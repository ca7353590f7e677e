//! Health, and where the time went.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use acceltrace_analysis::{DeviceSample, Health, Memory, OpRow, Overview, Summary, Timing};
use acceltrace_trace::OpKind;
use serde_json::{Value, json};

use super::{is_narrowed, sum};
use crate::Viewer;
use crate::table::{Cell, Link, Table};

const MOST_ON_TOP: usize = 10;

fn health(viewer: &Viewer, health: &Health) -> Value {
    json!({
        "complete": health.complete,
        "notices": (viewer.notices)(health),
        "clock_error_ns": health.clock_error_ns,
    })
}

/// From the chunks' own totals, which know of no filter and make no estimate.
pub fn totals(viewer: &Viewer) -> Value {
    if is_narrowed(viewer) || DeviceSample::of(viewer.selections).is_some() {
        return json!({});
    }
    let mut by_name = BTreeMap::<String, [u64; 2]>::new();
    for total in viewer.selections.iter().flat_map(|selection| Overview::of(selection.trace).device)
    {
        let [count, nanos] = by_name.entry(total.name).or_default();
        (*count, *nanos) =
            (count.saturating_add(total.count), nanos.saturating_add(total.total_ns));
    }
    let mut totals = Vec::from_iter(by_name);
    totals.sort_by_key(|(_, [_, nanos])| Reverse(*nanos));
    let all_ns = sum(totals.iter().map(|(_, [_, nanos])| *nanos));
    let rows = totals.iter().take(MOST_ON_TOP).map(|&(ref name, [count, nanos])| {
        (
            [Cell::kernel(name), Cell::Count(count), Cell::Time(nanos), Cell::share(nanos, all_ns)],
            Link::to_name(name),
        )
    });
    json!({
        "top": Table::new("Most device time", ["name", "count", "total", "share"], rows),
        "health": health(viewer, &Health::of_what_was_read(viewer.selections)),
    })
}

fn spread(timing: Timing) -> Cell {
    Cell::Spread([timing.min_ns, timing.p50_ns, timing.p90_ns, timing.p99_ns, timing.max_ns])
}

fn joined<T, const BEFORE: usize, const AFTER: usize, const ALL: usize>(
    before: [T; BEFORE],
    timing: [T; 8],
    after: [T; AFTER],
) -> [T; ALL] {
    const { assert!(BEFORE + 8 + AFTER == ALL) };
    let mut all = before.into_iter().chain(timing).chain(after);
    std::array::from_fn(|_| all.next().expect("the lengths add up"))
}

const TIMING_COLUMNS: [&str; 8] =
    ["count", "total", "share", "mean", "min", "median", "p99", "max"];

/// Those of [`TIMING_COLUMNS`].
pub fn timing_cells(count: u64, timing: Timing, all_ns: u64) -> [Cell; 8] {
    let Timing { total_ns, min_ns, p50_ns, p99_ns, max_ns, .. } = timing;
    let [total, mean, min, median, p99, max] =
        [total_ns, total_ns / count.max(1), min_ns, p50_ns, p99_ns, max_ns].map(Cell::Time);
    [Cell::Count(count), total, Cell::share(total_ns, all_ns), mean, min, median, p99, max]
}

pub fn summary(viewer: &Viewer) -> Value {
    let summary = Summary::of(viewer.selections);
    let device_ns = sum(summary.device.iter().map(|row| row.timing.total_ns));
    let of_kinds = |kinds: &'static [OpKind]| {
        summary.device.iter().filter(move |row| kinds.contains(&row.kind))
    };
    let top = of_kinds(&[OpKind::Kernel]).take(MOST_ON_TOP).map(|row| {
        let [count, total, share, _, _, median, p99, _] =
            timing_cells(row.count, row.timing, device_ns);
        (
            [Cell::kernel(&row.name), count, total, share, median, p99, spread(row.timing)],
            Link::to_name(&row.name),
        )
    });
    let calls_ns = summary.calls_ns();
    let calls = summary.calls.iter().map(|row| {
        let before = [Cell::text(&row.name), Cell::text(&row.api)];
        let after = [Cell::unless_zero(Cell::Count, row.errors), spread(row.timing)];
        (
            joined(before, timing_cells(row.count, row.timing, calls_ns), after),
            Link::to_name(&row.name),
        )
    });
    let call_columns: [_; 12] = joined(["name", "API"], TIMING_COLUMNS, ["failed", "distribution"]);
    let title = |title| summary.health.marking_estimates(title);
    json!({
        "health": health(viewer, &summary.health),
        "top": Table::new(title("Top kernels"), ["name", "count", "total", "share", "median", "p99", "distribution"], top),
        "calls": [Table::new("Calls", call_columns, calls)],
        "kernels": [op_table(&title("Kernels"), of_kinds(&[OpKind::Kernel]), device_ns)],
        "transfers": [
            op_table(&title("Copies and fills"), of_kinds(&[OpKind::Copy, OpKind::Fill]), device_ns),
            op_table(&title("Other commands"), of_kinds(&[OpKind::Other]), device_ns),
        ],
        "memory": summary.device_memory.iter().map(|it| memory(viewer, it)).collect::<Vec<_>>(),
    })
}

fn op_table<'a>(title: &str, rows: impl Iterator<Item = &'a OpRow>, device_ns: u64) -> Table {
    let rows = rows.map(|row| {
        let timing = timing_cells(row.count, row.timing, device_ns);
        let (name, site) = (Cell::kernel(&row.name), Cell::maybe(row.site.as_ref()));
        let direction =
            Cell::maybe(row.direction.map(|direction| direction.name().replace('_', " ")));
        let (size, failed) =
            (Cell::unless_zero(Cell::Bytes, row.bytes), Cell::unless_zero(Cell::Count, row.errors));
        let rate = row.bytes_per_second.map_or(Cell::Empty, Cell::Rate);
        (joined([name, direction], timing, [size, rate, failed, site]), Link::to_name(&row.name))
    });
    let columns: [_; 14] =
        joined(["name", "direction"], TIMING_COLUMNS, ["size", "rate", "failed", "site"]);
    Table::new(title, columns, rows)
}

fn memory(viewer: &Viewer, memory: &Memory) -> Value {
    let time = |nanos| viewer.timeline.time_in_any(nanos);
    let holders = memory.holders.iter().map(|holder| {
        let share = Cell::share(holder.bytes, memory.peak_bytes);
        (
            [
                Cell::text(&holder.location),
                Cell::Count(holder.count),
                Cell::Bytes(holder.bytes),
                share,
            ],
            None,
        )
    });
    let levels = memory
        .over_time
        .iter()
        .map(|level| [time(level.at_ns), level.most_bytes, level.last_bytes]);
    json!({
        "pid": memory.pid,
        "peak_bytes": memory.peak_bytes,
        "peak_at": time(memory.peak_at_ns),
        "unsized_allocations": memory.unsized_allocations,
        "levels": levels.collect::<Vec<_>>(),
        "holders": Table::new("Held at the peak", ["allocated by", "count", "size", "share"], holders),
    })
}
