//! Draws slices on a thread's track or beside it, and names tracks and slices.

use acceltrace_trace::{
    DeviceId, QueueId, RangeId, RangeKind, RuntimeEvent, SeriesId, Tables, ThreadId,
};
use rustc_hash::FxHashMap;

use super::lanes::Lanes;
use super::load::{Launch, NEVER, Name, Timed};
use super::tracks::{Tracks, or_unnamed};
use super::{Format, Slice, Track};

pub struct Thread {
    process: Track,
    pub track: Track,
    /// Of the slices that are open on its track, outermost first.
    ends: Vec<u64>,
    /// For what does not nest there.
    beside: Lanes,
    /// What its next call is about to launch.
    pub launches: Vec<Launch>,
    pub ranges: Vec<OpenRange>,
}

pub struct OpenRange {
    pub path: RangeId,
    pub end: u64,
    /// For each queue, the first start and the last end of what was launched in it.
    pub ran: Vec<(QueueId, [u64; 2])>,
}

impl OpenRange {
    pub fn cover(&mut self, queue: QueueId, [start, end]: [u64; 2]) {
        match self.ran.iter_mut().find(|(known, _)| *known == queue) {
            Some((_, ran)) => *ran = [ran[0].min(start), ran[1].max(end)],
            None => self.ran.push((queue, [start, end])),
        }
    }
}

#[derive(Clone, Copy)]
pub struct Drawn<'a> {
    pub timed: &'a Timed,
    /// The buffer that its spans are in.
    pub details: &'a [u8],
    pub arrows_out: &'a [u64],
    pub arrow_in: Option<u64>,
}

impl<'a> Drawn<'a> {
    pub fn plain(timed: &'a Timed, details: &'a [u8]) -> Self {
        Self { timed, details, arrows_out: &[], arrow_in: None }
    }
}

/// For one trace.
pub struct Canvas<'a, F: Format> {
    pub tracks: &'a mut Tracks<F>,
    pub rank: usize,
    pub is_one_of_many: bool,
    pub tables: &'a Tables,
    pub labels: FxHashMap<Name, F::Label>,
    /// By pid, so that a process keeps its place when it runs another program.
    pub processes: FxHashMap<u32, Track>,
}

impl<F: Format> Canvas<'_, F> {
    #[inline(always)]
    pub fn draw(
        &mut self,
        track: Track,
        drawn: Drawn,
        write: impl FnOnce(&mut F, &mut Vec<u8>, &Slice<F::Label>),
    ) {
        let Drawn { timed, details, arrows_out, arrow_in } = drawn;
        let label = self
            .labels
            .entry(timed.name)
            .or_insert_with(|| label(self.tracks, self.rank, self.tables, timed.name));
        let start = timed.start;
        let end = (timed.end != NEVER).then(|| timed.end.max(timed.start));
        let details = timed
            .details
            .map(|[from, to]| details.get(from as usize..to as usize).unwrap_or_default());
        let slice = Slice { label, track, start, end, details, arrows_out, arrow_in };
        write(&mut self.tracks.format, &mut self.tracks.out, &slice);
    }

    #[inline(always)]
    fn end(&mut self, track: Track, time: u64) {
        if time != NEVER {
            self.tracks.format.end(&mut self.tracks.out, track, time);
        }
    }

    pub fn whole(&mut self, track: Track, drawn: Drawn) {
        self.draw(track, drawn, F::begin);
        self.end(track, drawn.timed.end.max(drawn.timed.start));
    }

    #[inline(always)]
    pub fn close_slices(&mut self, thread: &mut Thread, time: u64) {
        while let Some(end) = thread.ends.pop_if(|end| *end <= time) {
            self.end(thread.track, end);
        }
    }

    #[inline]
    pub fn nest(&mut self, thread: &mut Thread, drawn: Drawn) {
        let (start, end) = (drawn.timed.start, drawn.timed.end.max(drawn.timed.start));
        self.close_slices(thread, start);
        if thread.ends.last().is_some_and(|&outer| outer < end) {
            return self.beside(thread, drawn);
        }
        thread.ends.push(end);
        self.draw(thread.track, drawn, F::begin);
    }

    pub fn beside(&mut self, thread: &mut Thread, drawn: Drawn) {
        let new =
            || self.tracks.lane(thread.process, &format!("beside thread {}", thread.track.tid));
        let track = thread.beside.take(drawn.timed.start, drawn.timed.end, new);
        self.whole(track, drawn);
    }

    /// Draws, beside each queue, the ranges that are over on the host by `time`.
    pub fn close_ranges(
        &mut self,
        thread: &mut Thread,
        time: u64,
        queues: &mut FxHashMap<(QueueId, usize), Lanes>,
    ) {
        while let Some(range) = thread.ranges.pop_if(|range| range.end <= time) {
            for (queue, ran @ [start, end]) in range.ran {
                let lanes = queues.entry((queue, thread.ranges.len() + 1)).or_default();
                let track =
                    lanes.take(start, end, || self.queue_lane(thread.process, queue, " ranges"));
                let timed = Timed {
                    name: Name::OnDevice(range.path),
                    start,
                    end,
                    details: Default::default(),
                };
                self.whole(track, Drawn::plain(&timed, &[]));
                thread.ranges.last_mut().into_iter().for_each(|outer| outer.cover(queue, ran));
            }
        }
    }

    pub fn sample(&mut self, track: Track, series: SeriesId, time: u64, value: f64) {
        let name = Name::Series(series);
        let label = self
            .labels
            .entry(name)
            .or_insert_with(|| label(self.tracks, self.rank, self.tables, name));
        self.tracks.format.sample(&mut self.tracks.out, track, label, time, value);
    }

    pub fn process_of(&mut self, thread: ThreadId) -> Track {
        let process =
            self.tables.threads.get(&thread).and_then(|it| self.tables.processes.get(&it.process));
        let (pid, name) = process.map_or((0, "devices"), |process| (process.pid, &process.name));
        *self.processes.entry(pid).or_insert_with(|| {
            let whose = match self.tables.rank_of_thread(thread) {
                Some(rank) => format!(" (rank {rank})"),
                None if self.is_one_of_many => format!(" (trace {})", self.rank),
                None => String::new(),
            };
            self.tracks.process(pid, &format!("{name}{whose}"))
        })
    }

    #[cold]
    pub fn thread(&mut self, id: ThreadId) -> Thread {
        let (process, known) = (self.process_of(id), self.tables.threads.get(&id));
        let (tid, name) = known.map_or((0, ""), |thread| (thread.tid, &thread.name));
        let track = self.tracks.thread(process, tid, name);
        Thread {
            process,
            track,
            ends: Vec::new(),
            beside: Lanes::default(),
            launches: Vec::new(),
            ranges: Vec::new(),
        }
    }

    pub fn queue_lane(&mut self, process: Track, queue: QueueId, suffix: &str) -> Track {
        let device = self.tables.queues.get(&queue).map(|queue| queue.device).unwrap_or_default();
        self.tracks.lane(
            process,
            &format!("{}queue {}{suffix}", device_prefix(self.tables, device), queue.0),
        )
    }

    pub fn counter(&mut self, id: SeriesId) -> Track {
        let process =
            self.process_of(self.tables.threads.keys().min().copied().unwrap_or_default());
        let unit = self.tables.series.get(&id).map_or("", |series| &series.unit);
        self.tracks.counter(process, &series_name(self.tables, id), unit)
    }
}

fn device_prefix(tables: &Tables, id: DeviceId) -> String {
    match tables.devices.get(&id).map(|device| (&device.name, &device.pci, device.index)) {
        Some((name, Some(pci), _)) => format!("{name} at {pci}: "),
        Some((name, None, index @ 1..)) if !name.ends_with(&format!(" {index}")) => {
            format!("{name} #{index}: ")
        }
        Some((name, ..)) => format!("{name}: "),
        None => String::new(),
    }
}

fn series_name(tables: &Tables, id: SeriesId) -> String {
    tables
        .series
        .get(&id)
        .map(|series| device_prefix(tables, series.device) + &series.name)
        .unwrap_or_default()
}

#[cold]
fn label<F: Format>(tracks: &mut Tracks<F>, rank: usize, tables: &Tables, name: Name) -> F::Label {
    let range = |id| tables.ranges.get(&id).map(|path| tables.range_name(path)).unwrap_or_default();
    let mut call = None;
    let (category, text) = match name {
        Name::Call(id) => {
            call = tables.functions.get(&id).map(|function| (rank, function));
            (call.map_or("call", |(_, function)| &function.api), tables.function_name(id).into())
        }
        Name::Op(kind, kernel, function, is_over) => (
            if is_over { kind.name() } else { "unfinished" },
            tables.op_name(kernel, function).into(),
        ),
        Name::Range(id, RangeKind::Mark) => ("mark", range(id)),
        Name::Range(id, _) => ("range", range(id)),
        Name::OnDevice(id) => ("device_range", range(id)),
        Name::Runtime(kind, name) => ("runtime_event", RuntimeEvent::title(kind, name, tables)),
        Name::Series(id) => ("counter", series_name(tables, id)),
    };
    tracks.format.label(&mut tracks.out, category, or_unnamed(&text), call)
}
