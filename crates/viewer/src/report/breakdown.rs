//! Device work by device, queue and context, and the longest operations.

use std::cmp::Reverse;

use acceltrace_analysis::{Breakdown, Work};
use acceltrace_trace::{QueueId, Tables, TimedOp, short_kernel_name};
use serde_json::{Value, json};

use super::sum;
use super::summary::timing_cells;
use crate::Viewer;
use crate::table::{Cell, Link, Table};
use crate::tracks::{Source, device_name};

type Parts<'a> = [(&'a Source<'a>, Cell, Breakdown<'a>)];

pub fn tables(viewer: &Viewer) -> Value {
    let sources = &viewer.timeline.sources;
    let parts = sources.iter().enumerate().map(|(rank, source)| {
        (source, Cell::maybe((sources.len() > 1).then_some(rank)), Breakdown::of(source.selection))
    });
    let parts: Vec<_> = parts.collect();
    json!({
        "more_kernels": [
            kernels_by_device(&parts),
            longest("Longest kernels", &parts, |it| &it.longest_kernels),
        ],
        "more_transfers": [
            transfers_by_queue(&parts),
            contexts(&parts),
            transfers_by_context(&parts),
            longest("Longest transfers", &parts, |it| &it.longest_transfers),
        ],
    })
}

/// These tables hold what was timed, beside others that hold estimates for the whole run.
fn titled(title: &str, parts: &Parts) -> String {
    let is_sampled = parts.iter().any(|(source, ..)| source.selection.trace.launches().1 != 0);
    format!("{title}{}", if is_sampled { " (in the timed windows)" } else { "" })
}

fn handle(handle: u64) -> Cell {
    Cell::maybe((handle != 0).then(|| format!("{handle:#x}")))
}

fn context_of(tables: &Tables, queue: QueueId) -> Cell {
    handle(tables.queues.get(&queue).map_or(0, |queue| queue.context))
}

/// The count, time, size and rate.
fn moved(work: &Work) -> [Cell; 4] {
    let nanos = work.timing().total_ns;
    [
        Cell::Count(work.count()),
        Cell::Time(nanos),
        Cell::Bytes(work.bytes),
        Cell::rate(work.bytes, nanos),
    ]
}

fn kernels_by_device(parts: &Parts) -> Table {
    let all_ns =
        sum(parts.iter().flat_map(|(.., it)| &it.kernels).map(|(_, work)| work.timing().total_ns));
    let rows = parts.iter().flat_map(|(source, trace, breakdown)| {
        breakdown.kernels.iter().map(move |&((name, device), ref work)| {
            let [count, total, share, mean, min, _, _, max] =
                timing_cells(work.count(), work.timing(), all_ns);
            let device = Cell::Text(device_name(source.tables, device));
            (
                [Cell::kernel(name), trace.clone(), device, count, total, share, mean, min, max],
                Link::to_name(name),
            )
        })
    });
    Table::new(
        titled("Kernels by device", parts),
        ["name", "trace", "device", "count", "total", "of kernels", "mean", "min", "max"],
        rows,
    )
}

fn transfers_by_queue(parts: &Parts) -> Table {
    let rows = parts.iter().flat_map(|(source, trace, breakdown)| {
        breakdown.transfers.iter().map(move |&((name, kind, queue), ref work)| {
            let ([count, total, size, rate], context) =
                (moved(work), context_of(source.tables, queue));
            let (kind, queue) = (Cell::text(kind.name()), Cell::Count(queue.0.into()));
            (
                [Cell::text(name), kind, trace.clone(), context, queue, count, total, size, rate],
                Link::to_name(name),
            )
        })
    });
    Table::new(
        titled("Transfers by queue", parts),
        ["name", "kind", "trace", "context", "queue", "count", "total", "size", "rate"],
        rows,
    )
}

fn contexts(parts: &Parts) -> Table {
    let rows = parts.iter().flat_map(|(source, trace, breakdown)| {
        breakdown.contexts.iter().map(move |((process, context), row)| {
            let pid = Cell::maybe(source.tables.processes.get(process).map(|it| it.pid));
            let [buffers, images] =
                [row.buffers, row.images].map(|count| Cell::unless_zero(Cell::Count, count));
            ([handle(*context), trace.clone(), pid, Cell::Count(row.queues), buffers, images], None)
        })
    });
    Table::new(
        "Contexts",
        ["context", "trace", "process", "queues used", "buffers", "images"],
        rows,
    )
}

fn transfers_by_context(parts: &Parts) -> Table {
    let rows = parts.iter().flat_map(|(_, trace, breakdown)| {
        breakdown.contexts.iter().flat_map(move |((_, context), row)| {
            row.transfers.iter().map(move |(kind, work)| {
                let [count, total, size, rate] = moved(work);
                (
                    [
                        handle(*context),
                        trace.clone(),
                        Cell::text(kind.name()),
                        count,
                        total,
                        size,
                        rate,
                    ],
                    None,
                )
            })
        })
    });
    Table::new(
        titled("Transfers by context", parts),
        ["context", "trace", "kind", "count", "total", "size", "rate"],
        rows,
    )
}

fn longest(
    title: &str,
    parts: &Parts,
    list: for<'a> fn(&'a Breakdown<'a>) -> &'a Vec<TimedOp>,
) -> Table {
    let ops = parts.iter().flat_map(|(source, trace, breakdown)| {
        list(breakdown).iter().map(move |timed| (source, trace, timed, source.place_op(timed).1))
    });
    let mut ops: Vec<_> = ops.collect();
    ops.sort_by_key(|(.., span)| Reverse(span.busy));
    let rows = ops.into_iter().map(|(source, trace, timed, span)| {
        let (op, tables) = (&timed.op, source.tables);
        let name = tables.op_name(op.kernel, op.function);
        let cells = [
            Cell::kernel(name),
            Cell::Time(span.busy),
            Cell::Moment(span.start),
            Cell::sizes(op.global_size()),
            Cell::sizes(op.local_size()),
            Cell::unless_zero(Cell::Bytes, op.bytes),
            Cell::rate(op.bytes, span.busy),
            trace.clone(),
            Cell::Text(device_name(tables, timed.device)),
            context_of(tables, op.queue),
            Cell::Count(op.queue.0.into()),
            Cell::maybe((op.sequence != 0).then(|| tables.pid_and_tid(op.thread).1)),
            Cell::unless_zero(Cell::Count, op.sequence),
        ];
        (
            cells,
            Some(Link {
                stretch: Some([span.start, span.end]),
                name: Some(short_kernel_name(name)),
            }),
        )
    });
    let columns = [
        "name",
        "duration",
        "start",
        "global size",
        "group size",
        "size",
        "rate",
        "trace",
        "device",
        "context",
        "queue",
        "thread",
        "call",
    ];
    Table::new(title, columns, rows)
}
