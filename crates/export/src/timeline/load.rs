//! Turns a chunk into events in their turns, with their arguments spelt.

use acceltrace_schema::{Arguments, FunctionId};
use acceltrace_tables::Repeats;
use acceltrace_trace::{
    Call, DeviceOp, Fields, Frame, FrameKind, NameId, Nanos, OpKind, OpState, Phase, QueueId,
    RangeId, RangeKind, Selection, SeriesId, StackId, Tables, ThreadId, TimedOp,
};

use super::{Details, Key};
use crate::turns::Turn;

/// Where some details lie in their chunk's buffer.
pub type Span = [u32; 2];

/// The end of what never ended.
pub const NEVER: u64 = u64::MAX;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Name {
    Call(FunctionId),
    /// With whether it was seen to be over.
    Op(OpKind, NameId, FunctionId, bool),
    Range(RangeId, RangeKind),
    OnDevice(RangeId),
    Series(SeriesId),
    /// A runtime event's kind and name.
    Runtime(NameId, NameId),
}

#[derive(Clone, Copy)]
pub struct Timed {
    pub name: Name,
    pub start: u64,
    pub end: u64,
    pub details: [Span; 2],
}

#[derive(Clone, Copy)]
pub struct Launch {
    pub op: u64,
    pub sequence: u64,
    pub time: u64,
    pub queue: QueueId,
    /// Its start and end, if they can be believed.
    pub ran: Option<[u64; 2]>,
}

pub enum Event {
    Range(ThreadId, RangeId, RangeKind, Timed),
    Launch(ThreadId, Launch),
    Call(ThreadId, u64, Timed),
    Op(ThreadId, QueueId, u64, Timed),
    Sample(SeriesId, u64, f64),
    Runtime(ThreadId, Phase, Timed),
}

#[inline(always)]
fn span<D: Details>(details: &mut D, write: impl FnOnce(&mut D)) -> Span {
    let start = details.bytes().len() as u32;
    write(details);
    [start, details.bytes().len() as u32]
}

pub fn events(
    rank: usize,
    selection: &Selection,
    frame: &Frame,
    details: &mut impl Details,
) -> Vec<(Nanos, Event)> {
    details.clear();
    let mut events = Vec::with_capacity(frame.header.events().min(1 << 16) as usize);
    match frame.header.kind() {
        Some(FrameKind::Calls) => calls(rank, selection, frame, details, &mut events),
        Some(FrameKind::DeviceOps) => ops(selection, frame, details, &mut events),
        Some(FrameKind::Ranges) => ranges(selection, frame, details, &mut events),
        Some(FrameKind::RuntimeEvents) => runtime_events(selection, frame, details, &mut events),
        _ => selection.trace.read_samples(frame, |sample| {
            if selection.covers(sample.time) && sample.value.is_finite() {
                events.push((
                    Turn::Device.at(sample.time),
                    Event::Sample(sample.series, sample.time.0, sample.value),
                ));
            }
        }),
    };
    // A chunk is in the order of ends, and what encloses another has to come before it.
    events.sort_by_key(|(turn, event)| match event {
        Event::Call(_, sequence, timed) => (*turn, !timed.end, *sequence),
        Event::Range(_, path, _, timed) => (*turn, !timed.end, path.0.into()),
        Event::Runtime(_, _, timed) => (*turn, !timed.end, 0),
        _ => (*turn, 0, 0),
    });
    events
}

fn site(details: &mut impl Details, tables: &Tables, stack: StackId) {
    if let Some(site) = tables.site(stack) {
        details.text(Key::Site, &site.to_string());
    }
}

fn calls(
    rank: usize,
    selection: &Selection,
    frame: &Frame,
    details: &mut impl Details,
    events: &mut Vec<(Nanos, Event)>,
) -> Option<()> {
    let catalog = &selection.trace.catalog;
    let (tables, mut spelt, mut places) = (&catalog.tables, Repeats::default(), Repeats::default());
    let counters = tables.recording.as_ref().map_or(&[][..], |recording| &recording.counters);
    let mut add = |call: &Call, words: &[u64]| {
        let arguments =
            spelt.get_or(u64::from(call.function.0) << 1 | u64::from(call.returned), words, || {
                span(details, |details| {
                    let Some(function) = tables.functions.get(&call.function) else { return };
                    let arguments = Arguments { function, words };
                    details.arguments(rank, tables, arguments, call.returned);
                    if !counters.is_empty() {
                        for (name, (before, after)) in counters.iter().zip(arguments.counters()) {
                            details.amount(name, after.saturating_sub(before) as f64);
                        }
                    }
                })
            });
        let place =
            places.get_or(u64::from(call.stack.0) << 32 | u64::from(call.kernel.0), &[], || {
                span(details, |details| {
                    if let Some(kernel) = tables.name(call.kernel) {
                        details.text(Key::ForKernel, kernel);
                    }
                    site(details, tables, call.stack);
                })
            });
        let (name, end) =
            (Name::Call(call.function), if call.returned { call.end.0 } else { NEVER });
        let timed = Timed { name, start: call.start.0, end, details: [arguments, place] };
        events.push((Turn::Call.at(call.start), Event::Call(call.thread, call.sequence, timed)));
    };
    selection.trace.read_calls(frame, |chunk| {
        chunk.each_with_arguments(&catalog.host_clock, |call, words| {
            if selection.keeps_call(call) {
                add(call, words);
            }
        })
    })
}

fn ops(
    selection: &Selection,
    frame: &Frame,
    details: &mut impl Details,
    events: &mut Vec<(Nanos, Event)>,
) -> Option<()> {
    let catalog = &selection.trace.catalog;
    let (mut described, mut launches) = (Repeats::default(), Vec::new());
    let mut add = |timed: &TimedOp| {
        let (op, times, start) = (&timed.op, timed.sound_times(), timed.position());
        let description = described.get_or(0, &likeness(op), || {
            span(details, |details| describe(details, &catalog.tables, op))
        });
        let outcome = span(details, |details| match times {
            Some(times) => details.number(Key::WaitedNs, times.start.since(times.queued)),
            None => details.text(
                Key::State,
                if timed.impossible { "impossible times" } else { op.state.name() },
            ),
        });
        if op.sequence != 0 {
            let ran = times.map(|times| [times.start.0, times.end.0]);
            let launch = Launch {
                op: op.id,
                sequence: op.sequence,
                time: op.launch_start.0,
                queue: op.queue,
                ran,
            };
            launches.push((Turn::Launch.at(op.launch_start), Event::Launch(op.thread, launch)));
        }
        let name = Name::Op(op.kind, op.kernel, op.function, op.state != OpState::Unfinished);
        let end = times.map_or(start, |times| times.end).0;
        let slice = Timed { name, start: start.0, end, details: [description, outcome] };
        events.push((Turn::Device.at(start), Event::Op(op.thread, op.queue, op.id, slice)));
    };
    let read = selection.trace.read_ops(frame, |chunk| {
        chunk.each(catalog, |timed| {
            if selection.keeps_op(timed) {
                add(timed);
            }
        })
    });
    events.append(&mut launches);
    read
}

/// All that `describe` goes by.
fn likeness(op: &DeviceOp) -> [u64; 10] {
    let pair = |high: u32, low: u32| u64::from(high) << 32 | u64::from(low);
    let ([gx, gy, gz], [lx, ly, lz]) = (op.global_size, op.local_size);
    let shape =
        u32::from(op.dimensions) << 8 | op.direction.map_or(0, |direction| direction as u32 + 1);
    let (place, needs) = (pair(op.stack.0, op.range.0), pair(op.registers, op.shared_bytes));
    [pair(op.function.0, shape), place, needs, op.bytes, gx, gy, gz, lx, ly, lz]
}

fn describe(details: &mut impl Details, tables: &Tables, op: &DeviceOp) {
    if let Some(function) = tables.functions.get(&op.function) {
        details.text(Key::Call, &function.name);
    }
    for (key, sizes) in [(Key::GlobalSize, op.global_size()), (Key::LocalSize, op.local_size())] {
        sizes.into_iter().for_each(|sizes| details.text(key, &format!("{sizes:?}")));
    }
    let amounts = [
        (Key::Registers, op.registers.into()),
        (Key::SharedBytes, op.shared_bytes.into()),
        (Key::Bytes, op.bytes),
    ];
    for (key, amount) in amounts.into_iter().filter(|(_, amount)| *amount != 0) {
        details.number(key, amount);
    }
    op.direction.into_iter().for_each(|direction| details.text(Key::Direction, direction.name()));
    if op.range != RangeId(0) {
        details.text(Key::Range, &tables.range_names(op.range).join(" > "));
    }
    site(details, tables, op.stack);
}

fn runtime_events(
    selection: &Selection,
    frame: &Frame,
    details: &mut impl Details,
    events: &mut Vec<(Nanos, Event)>,
) -> Option<()> {
    let tables = &selection.trace.catalog.tables;
    selection.trace.read_runtime_events(frame, |event, fields| {
        if !selection.keeps_whole_event(event) {
            return;
        }
        let described = span(details, |details| {
            let others = fields.shown().filter(|(name, _)| !Fields::PLACE.contains(name));
            others.for_each(|field| details.field(field));
            if let Some(site) = event.site(fields, tables) {
                details.text(Key::Site, &site.to_string());
            }
            if event.phase == Phase::Unended {
                details.text(Key::State, "never ended");
            }
        });
        let (name, details) = (Name::Runtime(event.kind, event.name), [described, Span::default()]);
        let timed = Timed { name, start: event.start.0, end: event.time.0, details };
        events
            .push((Turn::Range.at(event.start), Event::Runtime(event.thread, event.phase, timed)));
    })
}

fn ranges(
    selection: &Selection,
    frame: &Frame,
    details: &mut impl Details,
    events: &mut Vec<(Nanos, Event)>,
) -> Option<()> {
    let tables = &selection.trace.catalog.tables;
    selection.trace.read_ranges(frame, |range, metrics| {
        if !selection.covers(range.start) {
            return;
        }
        let claimed = span(details, |details| {
            for metric in metrics.iter().filter(|metric| metric.value.is_finite()) {
                details.amount(tables.name(metric.name).unwrap_or_default(), metric.value);
            }
        });
        let end = if range.ended { range.end.0 } else { NEVER };
        let name = Name::Range(range.path, range.kind);
        let timed = Timed { name, start: range.start.0, end, details: [claimed, Span::default()] };
        events.push((
            Turn::Range.at(range.start),
            Event::Range(range.thread, range.path, range.kind, timed),
        ));
    })
}
