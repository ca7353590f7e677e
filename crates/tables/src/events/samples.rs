use acceltrace_trace::{FrameKind, Sample, Series};

use super::unless_zero;
use crate::table::table;
use crate::{Batch, Part, Request};

table! {
    "samples", Some(FrameKind::Samples),
    |sample: &Sample, name: &str, series: Option<&Series>|
    "name" Text => name,
    "unit" Text => series.map(|series| series.unit.as_str()),
    "device_id" Integer => series.and_then(|series| unless_zero(series.device.0)),
    "start_ns" Integer => sample.time.0,
    "value" Real => sample.value,
}

fn fill(part: &Part, request: &Request, batch: &mut Batch) {
    let (selection, Some(frame)) = (part.selection, part.frame) else { return };
    selection.trace.read_samples(frame, |sample| {
        let series = selection.trace.catalog.tables.series.get(&sample.series);
        let name = series.map_or("", |series| &series.name);
        if batch.admits(selection.covers(sample.time) && request.wants_name(name)) {
            push(batch, sample, name, series);
        }
    });
}
