//! Where the time went: by function on the host, and by kernel or command on the devices.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::sync::Mutex;

use acceltrace_schema::{Arguments, FunctionId};
use acceltrace_trace::{
    CallChunk, Damaged, Device, Direction, Exit, Frame, FrameKind, NameId, Nanos, OpKind, OpState,
    Process, Selection, StackFrame, StackId, Tables, Window, chunks_of, in_time_order,
};
use rayon::prelude::*;
use rustc_hash::FxHashMap;
use serde::Serialize;

use crate::durations::Durations;
use crate::hardware::Hardware;
use crate::{Busy, Energy, Health, Memory, Ranks, Timing};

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
    /// For each process that allocated any.
    pub device_memory: Vec<Memory>,
    pub ranks: Ranks,
    pub health: Health,
}

#[derive(Serialize)]
pub struct Run {
    pub command: Vec<String>,
    pub host: String,
    pub start_ns: u64,
    pub wall_ns: u64,
    pub exit: Option<Exit>,
    /// It comes from another tool's file.
    pub imported: bool,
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
        // The calls fill the time in which the operations' pass is down to one thread.
        let ((device, impossible, busy, devices), calls) =
            rayon::join(|| device_rows(selections), || call_rows(selections));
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
            device_memory: selections.iter().flat_map(Memory::of).collect(),
            ranks: Ranks::of(selections),
            health: Health { impossible_device_ops: impossible, ..Health::of(selections) },
        }
    }
}

pub fn run_of(Selection { trace, .. }: &Selection) -> Option<Run> {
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
        imported: recording.imported,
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
    if selection.has_no_filter()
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

type OpKey<'a> = (OpKind, &'a str, Option<Direction>);

#[derive(PartialEq, Eq)]
struct Launched(NameId, FunctionId, StackId, OpKind, Option<Direction>);

/// One word that nearly always tells them apart.
impl std::hash::Hash for Launched {
    #[inline(always)]
    fn hash<H: std::hash::Hasher>(&self, hasher: &mut H) {
        hasher
            .write_u64(u64::from(self.0.0) << 32 ^ u64::from(self.1.0) << 20 ^ u64::from(self.2.0));
    }
}

/// One thread's tallies for one trace. They stay by id until the end, as a chunk is too short to
/// pay for looking up names.
#[derive(Default)]
struct OpTallies {
    by_launch: FxHashMap<Launched, Tally>,
}

impl OpTallies {
    /// Tallies a chunk, and gives its intervals in order, each with the resumption before it.
    fn add_chunk(&mut self, selection: &Selection, frame: &Frame) -> Vec<(Nanos, (Nanos, Nanos))> {
        let mut intervals = Vec::with_capacity(frame.header.events().min(1 << 16) as usize);
        selection.trace.read_ops(frame, |chunk| {
            chunk.each(
                &selection.trace.catalog,
                #[inline(always)]
                |timed| {
                    let op = &timed.op;
                    if op.state == OpState::Unfinished || !selection.keeps_op(timed) {
                        return;
                    }
                    let key = Launched(op.kernel, op.function, op.stack, op.kind, op.direction);
                    let tally = match self.by_launch.get_mut(&key) {
                        Some(tally) => tally,
                        None => self.by_launch.entry(key).or_default(),
                    };
                    tally.errors += u64::from(op.state == OpState::Failed);
                    tally.impossible += u64::from(timed.impossible);
                    tally.bytes = tally.bytes.saturating_add(op.bytes);
                    let Some(times) = timed.sound_times() else { return tally.untimed += 1 };
                    tally.durations.add(times.end.since(times.start));
                    tally.timed_bytes = tally.timed_bytes.saturating_add(op.bytes);
                    let resumed = selection.trace.catalog.resumed_before(op.launch_start);
                    intervals.push((times.start, (times.end, resumed)));
                },
            )
        });
        intervals.sort_unstable();
        intervals
    }

    fn by_name<'a>(self, tables: &'a Tables) -> impl Iterator<Item = (OpKey<'a>, Tally)> {
        self.by_launch.into_iter().map(
            |(Launched(kernel, function, stack, kind, direction), mut tally)| {
                tally.sites.extend(
                    tables
                        .site(stack)
                        .map(|site| (site.clone(), tally.durations.timing().total_ns)),
                );
                ((kind, tables.op_name(kernel, function), direction), tally)
            },
        )
    }
}

fn device_rows(selections: &[Selection]) -> (Vec<OpRow>, u64, Busy, Vec<DeviceRow>) {
    let (all, hardware) = (Tallies::new(), Hardware::of(selections));
    let (mut overall, mut each) = (Busy::default(), vec![Busy::default(); hardware.count()]);
    let idle: Vec<Mutex<Vec<OpTallies>>> = selections.iter().map(|_| Mutex::default()).collect();
    let load = |&(selection, frame): &(&Selection, &Frame)| {
        let idle = || {
            idle[selections.element_offset(selection).unwrap_or(0)]
                .lock()
                .expect("no holder panics")
        };
        let mut tallies = idle().pop().unwrap_or_default();
        let intervals = tallies.add_chunk(selection, frame);
        idle().push(tallies);
        (intervals, hardware.index(selection, frame))
    };
    let Ok(()) = in_time_order::<_, _, _, Infallible>(
        chunks_of(selections, FrameKind::DeviceOps),
        load,
        |start, &(end, resumed), &device| {
            for busy in [&mut overall, &mut each[device]] {
                busy.skip_pause(resumed, start);
                busy.add(start, end);
            }
            Ok(())
        },
    );
    for (selection, idle) in selections.iter().zip(idle) {
        let each_thread = idle.into_inner().expect("no holder panics").into_iter();
        all.add(each_thread.flat_map(|tallies| tallies.by_name(&selection.trace.catalog.tables)));
    }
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
    let device_rows = hardware
        .hosts_and_devices()
        .zip(each)
        .map(|((host, device), busy)| DeviceRow { host, device, busy });
    (rows.collect(), impossible, overall, device_rows.collect())
}
