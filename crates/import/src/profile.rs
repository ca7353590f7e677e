//! What a reader found in a file. Events come in any order and refer to ones far ahead, so they
//! are held until the file ends, in a few dozen bytes each.

use std::hash::Hash;

use acceltrace_trace::{Device, Direction, HostMemory, Note, OpKind, Recording};
use rustc_hash::FxHashMap;

/// Nanoseconds on the file's own clock, which may be negative.
pub type Time = i64;

/// A text's place in [`Texts`]. Zero is the empty text.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct TextId(pub u32);

#[derive(Default)]
pub struct Texts(FxHashMap<Box<str>, TextId>);

impl Texts {
    pub fn id(&mut self, text: &str) -> TextId {
        if let Some(&id) = self.0.get(text).or(text.is_empty().then_some(&TextId(0))) {
            return id;
        }
        let id = TextId(self.0.len() as u32 + 1);
        self.0.insert(text.into(), id);
        id
    }

    pub fn into_list(self) -> Vec<Box<str>> {
        let mut list = vec![Box::default(); self.0.len() + 1];
        self.0.into_iter().for_each(|(text, id)| list[id.0 as usize] = text);
        list
    }
}

/// Numbers distinct values from zero.
pub struct Distinct<T> {
    places: FxHashMap<T, u32>,
    pub values: Vec<T>,
}

impl<T> Default for Distinct<T> {
    fn default() -> Self {
        Self { places: FxHashMap::default(), values: Vec::new() }
    }
}

impl<T: Copy + Eq + Hash> Distinct<T> {
    pub fn place(&mut self, value: T) -> u32 {
        *self.places.entry(value).or_insert_with(|| {
            self.values.push(value);
            self.values.len() as u32 - 1
        })
    }
}

/// Ties a call to the work that it launched. The default ties nothing.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Correlation {
    /// Zero where the whole file shares one numbering.
    pub pid: u32,
    pub id: u32,
}

#[derive(Clone, Copy)]
pub struct HostCall {
    pub start: Time,
    pub end: Time,
    pub correlation: Correlation,
    pub name: TextId,
    pub status: i32,
}

#[derive(Clone, Copy)]
pub struct Span {
    pub start: Time,
    /// [`Span::OPEN`] if it never ended.
    pub end: Time,
    pub name: TextId,
    pub domain: TextId,
}

impl Span {
    pub const OPEN: Time = Time::MAX;
}

#[derive(Default)]
pub struct ThreadEvents {
    pub calls: Vec<HostCall>,
    pub python_frames: Vec<Span>,
    pub nested_ranges: Vec<Span>,
    pub free_ranges: Vec<Span>,
    pub marks: Vec<Span>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Stream {
    /// As in [`Correlation`].
    pub pid: u32,
    pub device: u32,
    pub context: u64,
    pub id: u64,
}

/// What the many runs of one device operation have in common.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Work {
    pub kind: OpKind,
    pub stream: Stream,
    pub kernel: TextId,
    pub direction: Option<Direction>,
    pub host_memory: HostMemory,
    /// In groups. Zeros where unknown.
    pub grid: [u32; 3],
    pub block: [u32; 3],
    pub registers: u32,
    pub shared_bytes: u32,
}

impl Work {
    pub fn new(kind: OpKind, stream: Stream) -> Self {
        Self {
            kind,
            stream,
            kernel: TextId::default(),
            direction: None,
            host_memory: HostMemory::Unknown,
            grid: [0; 3],
            block: [0; 3],
            registers: 0,
            shared_bytes: 0,
        }
    }
}

#[derive(Clone, Copy)]
pub struct Operation {
    pub start: Time,
    pub end: Time,
    pub correlation: Correlation,
    pub bytes: u64,
    /// Its place in [`Profile::works`].
    pub work: u32,
}

impl Operation {
    /// CUPTI gives zeros for what it could not time.
    pub fn is_timed(&self) -> bool {
        (self.start, self.end) != (0, 0)
    }
}

#[derive(Default)]
pub struct Profile {
    /// `started_unix_ns` is the wall clock at the file's time zero.
    pub recording: Recording,
    pub rank: Option<u32>,
    pub texts: Texts,
    /// By pid and tid.
    pub threads: FxHashMap<(u32, u32), ThreadEvents>,
    pub thread_names: FxHashMap<(u32, u32), String>,
    pub process_names: FxHashMap<u32, String>,
    /// By a stream's pid and device.
    pub devices: FxHashMap<(u32, u32), Device>,
    pub works: Distinct<Work>,
    pub operations: Vec<Operation>,
    /// Sizes that the file gives with the call, and not with the operation.
    pub call_bytes: FxHashMap<Correlation, u64>,
    /// The streams that calls waited for.
    pub waited_streams: FxHashMap<Correlation, u64>,
    pub has_statuses: bool,
    pub notes: Vec<Note>,
    pub cut_short: bool,
}

impl Profile {
    pub fn thread(&mut self, pid_and_tid: (u32, u32)) -> &mut ThreadEvents {
        self.threads.entry(pid_and_tid).or_default()
    }

    pub fn is_empty(&self) -> bool {
        self.threads.is_empty() && self.operations.is_empty()
    }

    pub fn note_missing(&mut self, text: String) {
        self.notes.push(Note { text, missing: true });
    }

    /// The first and the last time of any call, range or operation.
    pub fn extent(&self) -> (Time, Time) {
        let on_host = self.threads.values().flat_map(|thread| {
            let spans = thread.nested_ranges.iter().chain(&thread.free_ranges).chain(&thread.marks);
            let calls = thread.calls.iter().map(|call| [call.start, call.end]);
            calls.chain(spans.map(|span| [span.start, span.end]))
        });
        let timed = self.operations.iter().filter(|operation| operation.is_timed());
        (on_host.chain(timed.map(|operation| [operation.start, operation.end])).flatten())
            .filter(|&time| time != Span::OPEN)
            .map(|time| (time, time))
            .reduce(|(first, last), (time, _)| (first.min(time), last.max(time)))
            .unwrap_or_default()
    }
}
