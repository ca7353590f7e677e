//! Where the time went: by function on the host, and by kernel or command on the devices.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::sync::Mutex;

use acceltrace_schema::Arguments;
use acceltrace_trace::{
    CallChunk, Damaged, Device, Direction, Exit, Frame, FrameKind, Nanos, OpKind, OpState, Process,
    Selection, StackFrame, StackId, chunks_of, in_time_order,
};
use rayon::prelude::*;
use rustc_hash::FxHashMap;
use serde::Serialize;

use crate::durations::Durations;
use crate::{Busy, Energy, Health, Timing};

#[derive(Serialize)]
pub struct Summary {
    pub runs: Vec<Run>,
    pub processes: Vec<Process>,
    pub threads: usize,
    pub calls: Vec<CallRow>,
    pub device: Vec<OpRow>,
    pub device_span_ns: u64,
    pub device_busy_ns: u64,
    pub devices: Vec<DeviceRow>,
    pub energy: Vec<Energy>,
    pub health: Health,
}

#[derive(Serialize)]
pub struct Run {
    pub command: Vec<String>,
    pub host: String,
    pub start_ns: u64,
    pub wall_ns: u64,
    pub exit: Option<Exit>,
}

#[derive(Serialize)]
pub struct CallRow {
    pub api: String,
    pub name: String,
    pub count: u64,
    pub errors: u64,
    #[serde(flatten)]
    pub timing: Timing,
    /// How far each host counter rose in these calls.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub counters: BTreeMap<String, u64>,
}

#[derive(Serialize)]
pub struct OpRow {
    pub kind: OpKind,
    pub name: String,
    pub direction: Option<Direction>,
    pub count: u64,
    pub errors: u64,
    #[serde(flatten)]
    pub timing: Timing,
    pub bytes: u64,
    /// Of the copies and fills that were timed.
    pub bytes_per_second: Option<u64>,
    /// The call site with the most of its time.
    pub site: Option<StackFrame>,
}

#[derive(Serialize)]
pub struct DeviceRow {
    pub host: String,
    #[serde(flatten)]
    pub device: Device,
    #[serde(flatten)]
    pub busy: Busy,
}

#[derive(Default)]
struct Tally {
    durations: Durations,
    errors: u64,
    untimed: u64,
    impossible: u64,
    bytes: u64,
    timed_bytes: u64,
    /// Nanoseconds by call site.
    sites: BTreeMap<StackFrame, u64>,
    counters: BTreeMap<String, u64>,
}

impl Tally {
    fn merge(&mut self, other: &Self) {
        self.durations.merge(&other.durations);
        self.errors += other.errors;
        self.untimed += other.untimed;
        self.impossible += other.impossible;
        self.bytes = self.bytes.saturating_add(other.bytes);
        self.timed_bytes = self.timed_bytes.saturating_add(other.timed_bytes);
        other.sites.iter().for_each(|(site, nanos)| add_to(&mut self.sites, site, *nanos));
        other.counters.iter().for_each(|(name, amount)| add_to(&mut self.counters, name, *amount));
    }
}

fn add_to<Key: Ord + Clone>(sums: &mut BTreeMap<Key, u64>, key: &Key, amount: u64) {
    match sums.get_mut(key) {
        Some(sum) => *sum = sum.saturating_add(amount),
        None => _ = sums.insert(key.clone(), amount),
    }
}

/// Tallies by name, since ids differ from trace to trace.
struct Tallies<Key>(Mutex<BTreeMap<Key, Tally>>);

impl<Key: Ord> Tallies<Key> {
    fn new() -> Self {
        Self(Mutex::new(BTreeMap::new()))
    }

    fn add(&self, more: impl Iterator<Item = (Key, Tally)>) {
        let mut all = self.0.lock().expect("no holder panics");
        more.for_each(|(key, tally)| all.entry(key).or_default().merge(&tally));
    }

    fn most_time_first(self) -> Vec<(Key, Tally, Timing)> {
        let all = self.0.into_inner().expect("no holder panics").into_iter();
        let mut all: Vec<_> = all
            .map(|(key, tally)| (tally.durations.timing(), key, tally))
            .map(|(timing, key, tally)| (key, tally, timing))
            .collect();
        all.sort_by_key(|(.., timing)| std::cmp::Reverse(timing.total_ns));
        all
    }
}

impl Summary {
    pub fn of(selections: &[Selection]) -> Self {
        let calls = call_rows(selections);
        let (device, impossible, busy, devices) = device_rows(selections);
        let all_tables = || selections.iter().map(|selection| &selection.trace.catalog.tables);
        let processes = all_tables().flat_map(|tables| {
            tables.processes.iter().collect::<BTreeMap<_, _>>().into_values().cloned()
        });
        Self {
            runs: selections.iter().filter_map(run_of).collect(),
            processes: processes.collect(),
            threads: selections.iter().map(threads_with_calls).sum(),
            calls,
            device,
            device_span_ns: busy.span_ns,
            device_busy_ns: busy.busy_ns,
            devices,
            energy: Energy::of(selections),
            health: Health { impossible_device_ops: impossible, ..Health::of(selections) },
        }
    }
}

fn run_of(Selection { trace, .. }: &Selection) -> Option<Run> {
    let recording = trace.catalog.tables.recording.as_ref()?;
    let exit = trace.commit.ending.as_ref().and_then(|ending| ending.exit);
    // The last commit of a trace that was recovered is from whenever that happened.
    let end = exit
        .map(|_| trace.commit.watermark)
        .or_else(|| trace.frames.iter().map(|frame| frame.header.last()).max())?;
    let wall_ns = trace.catalog.host_clock.convert(end).since(recording.started);
    Some(Run {
        command: recording.command.clone(),
        host: recording.host.clone(),
        start_ns: recording.started.0,
        wall_ns,
        exit,
    })
}

fn threads_with_calls(selection: &Selection) -> usize {
    selection
        .chunks(FrameKind::Calls)
        .map(|(_, frame)| frame.header.source())
        .collect::<rustc_hash::FxHashSet<_>>()
        .len()
}

fn call_rows(selections: &[Selection]) -> Vec<CallRow> {
    let all = Tallies::new();
    chunks_of(selections, FrameKind::Calls).into_par_iter().for_each(|(_, (selection, frame))| {
        let catalog = &selection.trace.catalog;
        selection.trace.read_calls(frame, |chunk| {
            let mut tallies: Vec<Tally> = chunk.totals.iter().map(|_| Tally::default()).collect();
            chunk.each_call(
                &catalog.host_clock,
                #[inline(always)]
                |call, place| {
                    if call.returned && selection.keeps_call(call) {
                        tallies[place].durations.add(call.duration());
                        tallies[place].errors += u64::from(call.failed);
                    }
                },
            )?;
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
        counters: tally.counters,
    });
    rows.filter(|row| row.count != 0).collect()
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

type OpKey<'a> = (OpKind, &'a str, Option<Direction>);

/// Tallies a chunk, and gives its intervals in order.
fn tally_ops<'a>(
    selection: &Selection<'a>,
    frame: &Frame,
    all: &Tallies<OpKey<'a>>,
) -> Vec<(Nanos, Nanos)> {
    let catalog = &selection.trace.catalog;
    let (mut tallies, mut intervals) =
        (FxHashMap::<_, (Tally, FxHashMap<StackId, u64>)>::default(), Vec::new());
    selection.trace.read_ops(frame, |chunk| {
        chunk.each(catalog, |timed| {
            let op = &timed.op;
            if op.state == OpState::Unfinished || !selection.keeps_op(timed) {
                return;
            }
            let (tally, stacks) =
                tallies.entry((op.kind, op.kernel, op.function, op.direction)).or_default();
            let at_stack = stacks.entry(op.stack).or_default();
            tally.errors += u64::from(op.state == OpState::Failed);
            tally.impossible += u64::from(timed.impossible);
            tally.bytes = tally.bytes.saturating_add(op.bytes);
            let Some(times) = timed.sound_times() else { return tally.untimed += 1 };
            tally.durations.add(times.end.since(times.start));
            tally.timed_bytes = tally.timed_bytes.saturating_add(op.bytes);
            *at_stack = at_stack.saturating_add(times.end.since(times.start));
            intervals.push((times.start, times.end));
        })
    });
    all.add(tallies.into_iter().map(
        |((kind, kernel, function, direction), (mut tally, stacks))| {
            for (stack, nanos) in stacks {
                catalog.tables.site(stack).inspect(|site| add_to(&mut tally.sites, site, nanos));
            }
            ((kind, catalog.tables.op_name(kernel, function), direction), tally)
        },
    ));
    intervals.sort_unstable();
    intervals
}

fn device_rows(selections: &[Selection]) -> (Vec<OpRow>, u64, Busy, Vec<DeviceRow>) {
    fn hardware<'a>(selection: &Selection<'a>, frame: &Frame) -> (&'a str, Option<&'a Device>) {
        let tables = &selection.trace.catalog.tables;
        (
            tables.recording.as_ref().map_or("", |recording| &recording.host),
            tables.devices.get(&acceltrace_trace::DeviceId(frame.header.source())),
        )
    }
    let (all, chunks) = (Tallies::new(), chunks_of(selections, FrameKind::DeviceOps));
    let mut devices: Vec<_> =
        chunks.iter().map(|(_, (selection, frame))| hardware(selection, frame)).collect();
    devices.sort_unstable();
    devices.dedup();
    let (mut overall, mut each) = (Busy::default(), vec![Busy::default(); devices.len()]);
    let Ok(()) = in_time_order::<_, _, _, Infallible>(
        chunks,
        |&(selection, frame)| {
            (
                tally_ops(selection, frame, &all),
                devices.partition_point(|device| *device < hardware(selection, frame)),
            )
        },
        |start, &end, &device| {
            overall.add(start, end);
            each[device].add(start, end);
            Ok(())
        },
    );
    let tallies = all.most_time_first();
    let impossible = tallies.iter().map(|(_, tally, _)| tally.impossible).sum();
    let rows = tallies.into_iter().map(|((kind, name, direction), tally, timing)| OpRow {
        kind,
        name: name.into(),
        direction,
        count: tally.durations.count() + tally.untimed,
        errors: tally.errors,
        timing,
        bytes: tally.bytes,
        site: tally.sites.into_iter().max_by_key(|(_, nanos)| *nanos).map(|(site, _)| site),
        bytes_per_second: (matches!(kind, OpKind::Copy | OpKind::Fill) && timing.total_ns != 0)
            .then(|| (tally.timed_bytes as f64 * 1e9 / timing.total_ns as f64) as u64),
    });
    let device_rows = devices.into_iter().zip(each).map(|((host, device), busy)| DeviceRow {
        host: host.into(),
        device: device.cloned().unwrap_or_default(),
        busy,
    });
    (rows.collect(), impossible, overall, device_rows.collect())
}
