//! A summary's rows for calls.

use std::collections::BTreeMap;

use acceltrace_schema::Arguments;
use acceltrace_trace::{CallChunk, Damaged, Frame, FrameKind, Selection, Window, chunks_of};
use rayon::prelude::*;
use serde::Serialize;

use super::tally::{Tallies, Tally, add_to};
use crate::Timing;
use crate::layers::has_layers;

#[derive(Serialize)]
pub struct CallRow {
    pub api: String,
    pub name: String,
    pub count: u64,
    pub errors: u64,
    #[serde(flatten)]
    pub timing: Timing,
    /// The part of the total that was spent inside calls of another API.
    #[serde(skip)]
    pub nested_ns: u64,
    /// How far each host counter rose in these calls.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub counters: BTreeMap<String, u64>,
}

pub fn call_rows(selections: &[Selection]) -> Vec<CallRow> {
    let all = Tallies::new();
    chunks_of(selections, FrameKind::Calls).into_par_iter().for_each(|(_, (selection, frame))| {
        let catalog = &selection.trace.catalog;
        selection.trace.read_calls(frame, |chunk| {
            let mut tallies = tally_calls(selection, frame, chunk)?;
            add_counters(selection, chunk, &mut tallies)?;
            all.add(chunk.totals.iter().zip(tallies).map(|(total, tally)| {
                let api = catalog
                    .tables
                    .functions
                    .get(&total.function)
                    .map_or("", |function| &function.api);
                ((api, catalog.tables.function_name(total.function)), tally)
            }));
            Ok(())
        });
    });
    let rows = all.most_time_first().into_iter().map(|((api, name), tally, timing)| CallRow {
        api: api.into(),
        name: name.into(),
        count: tally.durations.count(),
        errors: tally.errors,
        timing,
        nested_ns: tally.nested_ns,
        counters: tally.counters,
    });
    rows.filter(|row| row.count != 0).collect()
}

/// One tally for each of the chunk's totals.
fn tally_calls(
    selection: &Selection,
    frame: &Frame,
    chunk: &CallChunk,
) -> Result<Vec<Tally>, Damaged> {
    let clock = &selection.trace.catalog.host_clock;
    let mut tallies: Vec<Tally> = chunk.totals.iter().map(|_| Tally::default()).collect();
    let has_layers = has_layers(&selection.trace.catalog.tables, chunk);
    if selection.has_no_filter()
        && !has_layers
        && selection.window == Window::default()
        && frame.header.incomplete() == 0
    {
        tallies.iter_mut().zip(&chunk.totals).for_each(|(tally, total)| {
            tally.errors = total.failed.min(frame.header.events().into())
        });
        chunk.each_duration(
            clock,
            #[inline(always)]
            |nanos, place| tallies[place].durations.add(nanos),
        )?;
        return Ok(tallies);
    }
    chunk.each_call(
        clock,
        #[inline(always)]
        |call, place| {
            if call.returned && selection.keeps_call(call) {
                tallies[place].durations.add(call.duration());
                tallies[place].errors += u64::from(call.failed);
                if has_layers && call.depth != 0 && selection.has_no_filter() {
                    let nested_ns = &mut tallies[place].nested_ns;
                    *nested_ns = nested_ns.saturating_add(call.duration());
                }
            }
        },
    )?;
    Ok(tallies)
}

/// A pass of its own, since it has to unpack the arguments.
fn add_counters(
    selection: &Selection,
    chunk: &CallChunk,
    tallies: &mut [Tally],
) -> Result<(), Damaged> {
    let catalog = &selection.trace.catalog;
    let Some(recording) =
        catalog.tables.recording.as_ref().filter(|recording| !recording.counters.is_empty())
    else {
        return Ok(());
    };
    chunk.each_with_arguments(&catalog.host_clock, |call, words| {
        let place = chunk.totals.iter().position(|total| total.function == call.function);
        if let Some((place, function)) = place
            .zip(catalog.tables.functions.get(&call.function))
            .filter(|_| selection.keeps_call(call))
        {
            for (name, (before, after)) in
                recording.counters.iter().zip(Arguments { function, words }.counters())
            {
                add_to(&mut tallies[place].counters, name, after.saturating_sub(before));
            }
        }
    })
}
