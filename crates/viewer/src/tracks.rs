//! Where each of a trace's events goes on the timeline: its row, and its time from the origin.

use std::collections::BTreeSet;
use std::ops::Range as Among;

use acceltrace_trace::{
    Call, DeviceId, Frame, FrameKind, Nanos, OpState, Phase, QueueId, Range, RangeKind,
    RuntimeEvent, Selection, SeriesId, Tables, ThreadId, TimedOp,
};
use rustc_hash::FxHashMap;
use serde::Serialize;

use crate::spans::{Name, Row, Span};

/// The layers of a thread's track. Nested ranges take those before, and calls those after.
const FREE_RANGES: u32 = 60;
const MARKS: u32 = 61;
const RUNTIME_MOMENTS: u32 = 62;
const RUNTIME_SPANS: u32 = 63;
const CALLS: u32 = 64;
const DEEPEST_CALL: u32 = 15;

#[derive(Serialize)]
pub struct Track {
    kind: Kind,
    name: String,
    /// Its device or its process.
    owner: String,
    /// Of a counter.
    unit: String,
    /// The trace that it is from.
    #[serde(rename = "trace")]
    pub rank: usize,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
enum Kind {
    Queue,
    /// Shown only if something is in it.
    Optional,
    Counter,
    Thread,
}

/// One trace's part of the timeline.
pub struct Source<'a> {
    pub selection: &'a Selection<'a>,
    pub tables: &'a Tables,
    /// Where the timeline starts.
    origin: u64,
    /// What never ended is drawn up to here.
    pub end: u64,
    queues: FxHashMap<QueueId, u32>,
    series: FxHashMap<SeriesId, u32>,
    threads: FxHashMap<ThreadId, u32>,
    /// Its tracks are those of devices, then one for what the tables do not place, then those of the host.
    first: u32,
    stray: u32,
    last: u32,
}

pub fn device_name(tables: &Tables, id: DeviceId) -> String {
    match tables.devices.get(&id) {
        // An import has the number in the name.
        Some(device)
            if device.index == 0 || device.name.contains(&format!("GPU {}", device.index)) =>
        {
            device.name.clone()
        }
        Some(device) => format!("#{} {}", device.index, device.name),
        None => "unknown device".into(),
    }
}

impl<'a> Source<'a> {
    /// Appends its tracks.
    pub fn new(
        selection: &'a Selection<'a>,
        rank: usize,
        prefix: &str,
        origin: u64,
        tracks: &mut Vec<Track>,
    ) -> Self {
        let (tables, first) = (&selection.trace.catalog.tables, tracks.len() as u32);
        let mut add = |kind, name: String, (in_job, owner): (Option<u32>, String), unit: &str| {
            let prefix = in_job.map_or(prefix.into(), |rank| format!("rank {rank}: "));
            tracks.push(Track {
                kind,
                name,
                owner: format!("{prefix}{owner}"),
                unit: unit.into(),
                rank,
            });
            tracks.len() as u32 - 1
        };
        let queues: BTreeSet<_> =
            tables.queues.iter().map(|(id, queue)| (queue.device, *id)).collect();
        let queues = queues.into_iter().map(|(device, id)| {
            let owner = (tables.rank_of_device(device), device_name(tables, device));
            (id, add(Kind::Queue, format!("queue {}", id.0), owner, ""))
        });
        let queues = queues.collect();
        let stray =
            add(Kind::Optional, "unknown queue or thread".into(), (None, String::new()), "");
        let series = BTreeSet::from_iter(tables.series.keys()).into_iter().map(|id| {
            let series = &tables.series[id];
            let owner = tables
                .devices
                .contains_key(&series.device)
                .then(|| device_name(tables, series.device));
            let owner = (tables.rank_of_device(series.device), owner.unwrap_or_default());
            (*id, add(Kind::Counter, series.name.clone(), owner, &series.unit))
        });
        let series = series.collect();
        let callers: BTreeSet<_> =
            selection.chunks(FrameKind::Calls).map(|(_, frame)| frame.header.source()).collect();
        let threads: BTreeSet<_> =
            tables.threads.iter().map(|(id, it)| (it.process, *id)).collect();
        let threads = threads.into_iter().map(|(process, id)| {
            let (thread, process) = (&tables.threads[&id], tables.processes.get(&process));
            let owner = process.map(|it| format!("{} {}", it.name, it.pid)).unwrap_or_default();
            let number = format!("thread {}", thread.tid);
            let name = format!("{number} {}", thread.name.trim_start_matches(&number).trim());
            let kind = if callers.contains(&id.0) { Kind::Thread } else { Kind::Optional };
            (id, add(kind, name, (tables.rank_of_thread(id), owner), ""))
        });
        let threads = threads.collect();
        let last = tracks.len() as u32 - 1;
        Self { selection, tables, origin, end: 0, queues, series, threads, first, stray, last }
    }

    #[inline(always)]
    pub fn time(&self, time: Nanos) -> u64 {
        time.0.saturating_sub(self.origin)
    }

    /// The tracks that a chunk's events can be in.
    pub fn tracks_of(&self, frame: &Frame) -> Among<u32> {
        match frame.header.kind() {
            Some(FrameKind::Calls) => {
                let track = self.thread_track(ThreadId(frame.header.source()));
                track..track + 1
            }
            Some(FrameKind::DeviceOps) => self.first..self.stray + 1,
            _ => self.stray..self.last + 1,
        }
    }

    pub fn thread_track(&self, thread: ThreadId) -> u32 {
        self.threads.get(&thread).copied().unwrap_or(self.stray)
    }

    #[inline(always)]
    pub fn place_call(&self, track: u32, call: &Call) -> (Row, Span) {
        let end = if call.returned { self.time(call.end) } else { self.end };
        let (name, trouble) = (Name::Function(call.function), call.failed || !call.returned);
        let row = track << 8 | (CALLS + call.depth.min(DEEPEST_CALL));
        (row, Span::event(self.time(call.start), end, name, trouble))
    }

    /// One without sound times is a moment at its launch.
    #[inline(always)]
    pub fn place_op(&self, timed: &TimedOp) -> (Row, Span) {
        let (op, start) = (&timed.op, timed.position());
        let end = timed.sound_times().map_or(start, |times| times.end);
        let trouble = timed.impossible || op.state == OpState::Failed || op.lacks_times();
        let track = self.queues.get(&op.queue).copied().unwrap_or(self.stray);
        (
            track << 8,
            Span::event(
                self.time(start),
                self.time(end),
                Name::of_op(op.kernel, op.function),
                trouble,
            ),
        )
    }

    pub fn place_range(&self, range: &Range) -> (Row, Span) {
        let layer = match range.kind {
            RangeKind::Nested => {
                self.tables.ranges_around(range.path).skip(1).take(FREE_RANGES as usize - 1).count()
                    as u32
            }
            RangeKind::Free => FREE_RANGES,
            RangeKind::Mark => MARKS,
        };
        let span = Span::event(
            self.time(range.start),
            self.time(range.end),
            Name::Range(range.path),
            false,
        );
        (self.thread_track(range.thread) << 8 | layer, span)
    }

    pub fn place_runtime_event(&self, event: &RuntimeEvent) -> (Row, Span) {
        let layer = if event.phase == Phase::Moment { RUNTIME_MOMENTS } else { RUNTIME_SPANS };
        let (name, trouble) =
            (Name::Runtime(event.kind, event.name), event.phase == Phase::Unended);
        let span = Span::event(self.time(event.start), self.time(event.time), name, trouble);
        (self.thread_track(event.thread) << 8 | layer, span)
    }

    /// Visits each event of a chunk that the selection keeps.
    #[inline(always)]
    pub fn each_span(&self, frame: &Frame, mut visit: impl FnMut((Row, Span))) {
        let (selection, trace) = (self.selection, self.selection.trace);
        match frame.header.kind() {
            Some(FrameKind::Calls) => trace.read_calls(frame, |chunk| {
                let track = self.thread_track(chunk.thread());
                chunk.each_call(
                    &trace.catalog.host_clock,
                    #[inline(always)]
                    |call, _| {
                        if selection.keeps_call(call) {
                            visit(self.place_call(track, call));
                        }
                    },
                )
            }),
            Some(FrameKind::DeviceOps) => trace.read_ops(frame, |chunk| {
                chunk.each(
                    &trace.catalog,
                    #[inline(always)]
                    |timed| {
                        if selection.keeps_op(timed) {
                            visit(self.place_op(timed));
                        }
                    },
                )
            }),
            Some(FrameKind::Ranges) => trace.read_ranges(frame, |range, _| {
                if selection.covers(range.start) {
                    visit(self.place_range(range));
                }
            }),
            Some(FrameKind::RuntimeEvents) => trace.read_runtime_events(frame, |event, _| {
                if selection.keeps_whole_event(event) {
                    visit(self.place_runtime_event(event));
                }
            }),
            _ => trace.read_samples(frame, |sample| {
                if let Some(track) = self.series.get(&sample.series)
                    && selection.covers(sample.time)
                    && sample.value.is_finite()
                {
                    let time = self.time(sample.time);
                    visit((
                        track << 8,
                        Span { peak: sample.value, ..Span::event(time, time, Name::None, false) },
                    ));
                }
            }),
        };
    }
}
