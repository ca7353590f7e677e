//! The largest totals, from the chunks' own, so that they come at once however long the trace is.

use acceltrace_trace::{CallTotal, Frame, FrameKind, Ticks, Trace};
use rayon::prelude::*;
use rustc_hash::FxHashMap;

use crate::layers::has_layers;

#[derive(Clone, Debug, Default)]
pub struct Total {
    pub name: String,
    pub count: u64,
    pub errors: u64,
    pub total_ns: u64,
}

/// Both lists have the most time first. A call inside another API's has no time or error of its own.
pub struct Overview {
    pub calls: Vec<Total>,
    pub device: Vec<Total>,
}

/// A name with its count, errors and nanoseconds.
type Row<'a> = (&'a str, [u64; 3]);

impl Overview {
    pub fn of(trace: &Trace) -> Self {
        let (tables, clock) = (&trace.catalog.tables, &trace.catalog.host_clock);
        let calls = sum(trace, FrameKind::Calls, |frame| {
            let rows = trace.read_calls(frame, |chunk| {
                let row = |total: &CallTotal| {
                    let nanos = clock.nanos_in(Ticks(total.ticks));
                    (tables.function_name(total.function), [total.returned, total.failed, nanos])
                };
                let mut rows: Vec<Row> = chunk.totals.iter().map(row).collect();
                if has_layers(tables, chunk) {
                    chunk.each_call(clock, |call, place| {
                        if call.depth != 0 && call.returned {
                            let [_, errors, nanos] = &mut rows[place].1;
                            *errors = errors.saturating_sub(call.failed.into());
                            *nanos = nanos.saturating_sub(call.duration());
                        }
                    })?;
                }
                Ok(rows)
            });
            rows.unwrap_or_default()
        });
        let device = sum(trace, FrameKind::DeviceOps, |frame| {
            let totals =
                trace.read_ops(frame, |chunk| chunk.totals(&trace.catalog)).into_iter().flatten();
            totals
                .map(|total| {
                    (tables.op_name(total.kernel, total.function), [total.count, 0, total.nanos])
                })
                .collect()
        });
        Self { calls, device }
    }
}

fn sum<'a>(
    trace: &'a Trace,
    kind: FrameKind,
    rows_of: impl Fn(&Frame) -> Vec<Row<'a>> + Sync,
) -> Vec<Total> {
    let add = |mut sums: FxHashMap<&'a str, [u64; 3]>, (name, more): Row<'a>| {
        let sum = sums.entry(name).or_default();
        *sum = std::array::from_fn(|index| sum[index].saturating_add(more[index]));
        sums
    };
    let sums = (trace.frames_of(kind).collect::<Vec<_>>().into_par_iter())
        .flat_map_iter(&rows_of)
        .fold(FxHashMap::default, add)
        .reduce(FxHashMap::default, |one, other| other.into_iter().fold(one, add));
    let mut totals: Vec<_> = sums
        .into_iter()
        .map(|(name, [count, errors, total_ns])| Total {
            name: name.into(),
            count,
            errors,
            total_ns,
        })
        .collect();
    totals.sort_by(|one, other| (other.total_ns, &one.name).cmp(&(one.total_ns, &other.name)));
    totals
}
