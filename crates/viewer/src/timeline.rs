//! Answers "what is on these tracks, in this window, at this resolution" in bounded time.
//!
//! Each chunk has a digest: its spans, merged to a grain of one part for every so many events. A
//! window takes the digest wherever that is fine enough. So it decodes a chunk only where a pixel
//! holds fewer events than a part does, and the work goes by the screen's width, not the trace's length.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::OnceLock;
use std::time::Instant;

use acceltrace_analysis::run_of;
use acceltrace_trace::{Frame, FrameKind, Nanos, Selection, short_kernel_name};
use rayon::prelude::*;
use rustc_hash::{FxHashMap, FxHashSet};
use serde::{Deserialize, Serialize};

use crate::spans::{Name, Row, Rows, Span, lanes};
use crate::tracks::{Source, Track};

/// With how many events go to a part of a digest. Calls are the quickest to decode.
const KINDS: [(FrameKind, u32); 5] = [
    (FrameKind::Calls, 128),
    (FrameKind::DeviceOps, 32),
    (FrameKind::Ranges, 32),
    (FrameKind::RuntimeEvents, 32),
    (FrameKind::Samples, 32),
];
const FEWEST_PARTS: u32 = 8;
/// Samples no further apart than this are joined at any zoom.
const SAMPLES_APART_NS: u64 = 1_000_000_000;

pub struct Timeline<'a> {
    pub sources: Vec<Source<'a>>,
    pub tracks: Vec<Track>,
    /// In the order of their first times.
    pub chunks: Vec<Chunk<'a>>,
    pub extent: [u64; 2],
}

pub struct Chunk<'a> {
    pub rank: usize,
    pub frame: &'a Frame,
    pub first: u64,
    pub last: u64,
    pub tracks: Range<u32>,
    grain: u64,
    digest: OnceLock<Digest>,
}

struct Digest {
    rows: Vec<(Row, Vec<Span>)>,
    /// Nothing was merged, so it does for any resolution.
    is_exact: bool,
}

#[derive(Clone, Copy, Deserialize)]
pub struct Window {
    pub from: u64,
    pub to: u64,
    pub resolution: u64,
    pub first_track: u32,
    pub last_track: u32,
}

pub struct Picture {
    pub lanes: Vec<(Row, Vec<Span>)>,
    /// The chunks that there was no time for. Asking again gives more.
    pub pending: usize,
}

/// The start, length, name's number, count, busy time or sample, and 1 for trouble.
type WireSpan = (u64, u64, usize, u32, serde_json::Number, u8);

#[derive(Serialize)]
pub struct WirePicture {
    names: Vec<String>,
    lanes: Vec<(Row, Vec<WireSpan>)>,
    pending: usize,
}

/// Asks for the first event at or after a place, or the last one before it.
#[derive(Deserialize)]
pub struct Search {
    text: String,
    start: u64,
    row: Row,
    backward: bool,
}

/// Tells one event from all others.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Spot {
    pub start: u64,
    pub row: Row,
    pub length: u64,
}

impl Spot {
    pub fn of((row, span): (Row, Span)) -> Self {
        Self { start: span.start, row, length: span.end - span.start }
    }
}

impl<'a> Timeline<'a> {
    pub fn new(selections: &'a [Selection<'a>]) -> Self {
        let origin = selections
            .iter()
            .map(|selection| selection.trace.catalog.started().0)
            .min()
            .unwrap_or(0);
        let (mut sources, mut tracks, mut chunks, mut extents) =
            (Vec::new(), Vec::new(), Vec::new(), Vec::new());
        for (rank, selection) in selections.iter().enumerate() {
            let prefix =
                if selections.len() > 1 { format!("trace {rank}: ") } else { String::new() };
            let mut source = Source::new(selection, rank, &prefix, origin, &mut tracks);
            let mut own = chunks_of(&source, rank);
            let catalog = &selection.trace.catalog;
            let closes =
                selection.window.to.map(|to| Nanos(catalog.started().0.saturating_add(to)));
            source.end = own.iter().map(|chunk| chunk.last).max().unwrap_or(0);
            let has_open_call = |chunk: &Chunk| {
                chunk.frame.header.kind() == Some(FrameKind::Calls)
                    && chunk.frame.header.incomplete() != 0
            };
            // A call that never returned lasted for as long as the run did.
            if let Some(run) = run_of(selection).filter(|_| own.iter().any(has_open_call)) {
                source.end =
                    source.end.max(source.time(Nanos(run.start_ns.saturating_add(run.wall_ns))));
            }
            if let Some(first) = own.iter().map(|chunk| chunk.first).min() {
                let last = closes.map_or(source.end, |closes| source.time(closes).min(source.end));
                extents.push([first.max(source.time(selection.start())), last]);
            }
            own.iter_mut().filter(|it| has_open_call(it)).for_each(|chunk| chunk.last = source.end);
            chunks.append(&mut own);
            sources.push(source);
        }
        chunks.sort_by_key(|chunk| chunk.first);
        let extent =
            extents.into_iter().reduce(|one, other| [one[0].min(other[0]), one[1].max(other[1])]);
        let [first, last] = extent.unwrap_or_default();
        Self { sources, tracks, chunks, extent: [first, last.max(first)] }
    }

    pub fn events(&self) -> u64 {
        self.chunks.iter().map(|chunk| u64::from(chunk.frame.header.events())).sum()
    }

    /// For each trace, the stretches in which its devices were not timed.
    pub fn untimed(&self) -> Vec<Vec<[u64; 2]>> {
        let of = |source: &Source| {
            let trace = source.selection.trace;
            let stretches = trace.untimed().into_iter().chain(trace.pauses());
            stretches.map(|ends| ends.map(|end| source.time(end))).collect()
        };
        self.sources.iter().map(of).collect()
    }

    /// For a time from an analysis of all traces, which does not say whose clock it is on.
    pub fn time_in_any(&self, nanos: u64) -> u64 {
        let time = |source: &Source| source.time(Nanos(nanos));
        let holder = self.sources.iter().find(|source| {
            nanos >= source.selection.trace.catalog.started().0 && time(source) <= source.end
        });
        holder.or(self.sources.first()).map_or(0, time)
    }

    pub fn digest_all(&self) {
        // From the end, since a request makes the digests that it lacks from the start.
        self.chunks.iter().rev().par_bridge().for_each(|chunk| _ = self.digest(chunk));
    }

    fn digest<'chunk>(&self, chunk: &'chunk Chunk) -> &'chunk Digest {
        // Not `get_or_init` alone, which would have a request wait for a thread of low priority.
        chunk.digest.get().unwrap_or_else(|| {
            let mut rows = Rows::new(chunk.grain);
            self.sources[chunk.rank].each_span(
                chunk.frame,
                #[inline(always)]
                |(row, span)| rows.add(row, &span),
            );
            let tidy = |(row, spans)| {
                let mut spans = lanes(spans, chunk.grain).concat();
                spans.sort_by_key(|span| span.start);
                (row, spans)
            };
            let rows: Vec<(Row, Vec<Span>)> = rows.rows.into_iter().map(tidy).collect();
            let is_exact = rows.iter().flat_map(|(_, spans)| spans).all(|span| span.count == 1);
            chunk.digest.get_or_init(|| Digest { rows, is_exact })
        })
    }

    /// Past the deadline it makes no more digests.
    pub fn picture(&self, window: Window, deadline: Option<Instant>) -> Picture {
        let Window { from, to, resolution, first_track, last_track } = window;
        // A counter's line comes from its sample before the window, and goes to the one after.
        let margin = |is_sample: bool| {
            if is_sample { to.saturating_sub(from).max(SAMPLES_APART_NS) } else { 0 }
        };
        let reaches = |first: u64, last: u64, margin: u64| {
            first <= to.saturating_add(margin) && last.saturating_add(margin) >= from
        };
        let is_sampled = |chunk: &Chunk| chunk.frame.header.kind() == Some(FrameKind::Samples);
        let chunks = self.chunks.iter().filter(|chunk| {
            reaches(chunk.first, chunk.last, margin(is_sampled(chunk)))
                && chunk.tracks.start <= last_track
                && chunk.tracks.end > first_track
        });
        let is_late = || deadline.is_some_and(|deadline| Instant::now() > deadline);
        let of_chunk = |chunk: &&Chunk| {
            let (mut rows, margin) = (Rows::new(resolution), margin(is_sampled(chunk)));
            let mut add = |row: Row, span: &Span| {
                if reaches(span.start, span.end, margin)
                    && (first_track..=last_track).contains(&(row >> 8))
                {
                    rows.add(row, span);
                }
            };
            let digest = match chunk.digest.get() {
                Some(digest) if digest.is_exact => Some(digest),
                _ if chunk.grain > resolution => None,
                None if is_late() => return None,
                _ => Some(self.digest(chunk)),
            };
            match digest {
                Some(digest) => {
                    digest
                        .rows
                        .iter()
                        .for_each(|(row, spans)| spans.iter().for_each(|span| add(*row, span)));
                }
                None => self.sources[chunk.rank].each_span(
                    chunk.frame,
                    #[inline(always)]
                    |(row, span)| add(row, &span),
                ),
            }
            Some(rows.rows)
        };
        let parts: Vec<_> = chunks.collect::<Vec<_>>().par_iter().map(of_chunk).collect();
        let pending = parts.iter().filter(|part| part.is_none()).count();
        let mut rows = BTreeMap::<Row, Vec<Span>>::new();
        for (row, mut spans) in parts.into_iter().flatten().flatten() {
            rows.entry(row).or_default().append(&mut spans);
        }
        let in_lanes =
            |(row, spans)| lanes(spans, resolution).into_iter().map(move |lane| (row, lane));
        Picture { lanes: rows.into_iter().flat_map(in_lanes).collect(), pending }
    }

    pub fn to_wire(&self, picture: &Picture) -> WirePicture {
        let (mut names, mut numbers) = (Vec::new(), FxHashMap::default());
        let lanes = picture.lanes.iter().map(|(row, spans)| {
            let rank = self.tracks[(row >> 8) as usize].rank;
            let spans = spans.iter().map(|span| {
                let name = *numbers.entry((rank, span.name)).or_insert_with(|| {
                    let text = span.name.text(self.sources[rank].tables);
                    names.push(if matches!(span.name, Name::Kernel(_)) {
                        short_kernel_name(&text)
                    } else {
                        text
                    });
                    names.len() - 1
                });
                let sample =
                    serde_json::Number::from_f64(span.peak).filter(|_| span.name == Name::None);
                let amount = sample.unwrap_or_else(|| span.busy.into());
                (span.start, span.end - span.start, name, span.count, amount, span.trouble.into())
            });
            (*row, spans.collect())
        });
        let lanes = lanes.collect();
        WirePicture { names, lanes, pending: picture.pending }
    }

    pub fn find(&self, search: &Search) -> Option<Spot> {
        let (text, cursor) = (search.text.to_lowercase(), (search.start, search.row));
        let wanted: Vec<_> = self.sources.iter().map(|source| names_with(source, &text)).collect();
        // Both orders have the nearest first.
        let order = |time: u64| if search.backward { !time } else { time };
        let nearest_edge =
            |chunk: &Chunk| order(if search.backward { chunk.last } else { chunk.first });
        let rank_of = |spot: &Spot| (order(spot.start), order(spot.row.into()));
        let is_ahead = |chunk: &&Chunk| {
            !wanted[chunk.rank].is_empty()
                && if search.backward {
                    chunk.first <= search.start
                } else {
                    chunk.last >= search.start
                }
        };
        let mut chunks: Vec<_> = self.chunks.iter().filter(is_ahead).collect();
        chunks.sort_by_key(|chunk| nearest_edge(chunk));
        let mut best: Option<Spot> = None;
        for batch in chunks.chunks(8) {
            if best.is_some_and(|best| order(best.start) < nearest_edge(batch[0])) {
                break;
            }
            let found = batch.par_iter().filter_map(|chunk| {
                let (source, wanted, mut best) =
                    (&self.sources[chunk.rank], &wanted[chunk.rank], None);
                if may_hold(source, chunk.frame, wanted) {
                    source.each_span(chunk.frame, |(row, span)| {
                        if ((span.start, row) < cursor) == search.backward
                            && span.name.is_among(wanted)
                        {
                            best =
                                best.into_iter().chain([Spot::of((row, span))]).min_by_key(rank_of);
                        }
                    });
                }
                best
            });
            best = best.into_iter().chain(found.min_by_key(rank_of)).min_by_key(rank_of);
        }
        best
    }
}

fn chunks_of<'a>(source: &Source<'a>, rank: usize) -> Vec<Chunk<'a>> {
    let catalog = &source.selection.trace.catalog;
    let of_kind = |(kind, events_in_a_part): (FrameKind, u32)| {
        // Only device times can lie outside what a header says.
        let error = if kind == FrameKind::DeviceOps { catalog.clock_error_ns() } else { 0 };
        source.selection.chunks(kind).map(move |(_, frame)| {
            let [first, last] = [frame.header.first(), frame.header.last()]
                .map(|it| source.time(catalog.host_clock.convert(it)));
            let (first, last) = (first.saturating_sub(error), last.saturating_add(error));
            let parts = (frame.header.events() / events_in_a_part).max(FEWEST_PARTS);
            let grain = last.saturating_sub(first) / u64::from(parts);
            Chunk {
                rank,
                frame,
                first,
                last,
                tracks: source.tracks_of(frame),
                grain,
                digest: OnceLock::new(),
            }
        })
    };
    KINDS.into_iter().flat_map(of_kind).collect()
}

/// The names that hold this text, in full or as the timeline shortens them.
fn names_with(source: &Source, lower_case: &str) -> FxHashSet<Name> {
    let tables = source.tables;
    let names = (tables.functions.keys().map(|id| Name::Function(*id)))
        .chain(tables.names.keys().map(|id| Name::Kernel(*id)))
        .chain(tables.ranges.keys().map(|id| Name::Range(*id)));
    let holds = |text: &str| text.to_lowercase().contains(lower_case);
    names
        .filter(|name| {
            let text = name.text(tables);
            holds(&text) || matches!(name, Name::Kernel(_)) && holds(&short_kernel_name(&text))
        })
        .collect()
}

/// Goes by a chunk's totals, which leave out the operations that never finished.
fn may_hold(source: &Source, frame: &Frame, wanted: &FxHashSet<Name>) -> bool {
    let trace = source.selection.trace;
    let holds = match frame.header.kind() {
        Some(FrameKind::Calls) => trace.read_calls(frame, |chunk| {
            Ok(chunk.totals.iter().any(|total| wanted.contains(&Name::Function(total.function))))
        }),
        Some(FrameKind::DeviceOps) => trace.read_ops(frame, |chunk| {
            let mut totals = chunk.totals(&trace.catalog)?.into_iter();
            Ok(frame.header.incomplete() != 0
                || totals.any(|total| wanted.contains(&Name::of_op(total.kernel, total.function))))
        }),
        kind => Some(matches!(kind, Some(FrameKind::Ranges | FrameKind::RuntimeEvents))),
    };
    holds.unwrap_or(false)
}
