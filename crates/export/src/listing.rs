//! Lists events a line each, in the order that they started. Chunks are spelt on all cores.

use std::io::{self, Write};
use std::ops::Range;

use acceltrace_tables::Repeats;
use acceltrace_trace::{
    Call, CallChunk, Catalog, Damaged, FrameKind, Nanos, Selection, TimedOp, chunks_of,
    in_time_order,
};

use crate::pool::Pool;

/// Each method appends one line, without its newline.
pub trait LineFormat: Sync {
    fn call(&self, out: &mut Spelling, catalog: &Catalog, call: &Call, words: &[u64]);
    fn device_op(&self, out: &mut String, catalog: &Catalog, op: &TimedOp);
}

/// Lines that have been spelt. Its text is only ever added to.
#[derive(Default)]
pub struct Spelling {
    pub(crate) text: String,
    pub(crate) earlier: Earlier,
}

impl Spelling {
    pub fn into_text(self) -> String {
        self.text
    }
}

/// Where the pieces of earlier lines are, since copying one is faster than spelling it again.
#[derive(Default)]
pub(crate) struct Earlier {
    pub(crate) starts: Pieces,
    pub(crate) arguments: Pieces,
    pub(crate) ends: Pieces,
}

#[derive(Default)]
pub(crate) struct Pieces(Repeats<[usize; 2]>);

impl Pieces {
    /// Appends what `spell` does, which has to follow from the key and the words.
    #[inline(always)]
    pub(crate) fn append(
        &mut self,
        out: &mut String,
        [high, low]: [u32; 2],
        words: &[u64],
        spell: impl FnOnce(&mut String),
    ) {
        let before = out.len();
        let [start, end] = self.0.get_or(u64::from(high) << 32 | u64::from(low), words, || {
            spell(out);
            [before, out.len()]
        });
        if out.len() == before {
            out.extend_from_within(start..end);
        }
    }
}

/// With a call's words, all that its name, arguments and outcome follow from.
pub(crate) fn likeness(call: &Call) -> [u32; 2] {
    [call.kernel.0, call.function.0 << 2 | u32::from(call.failed) << 1 | u32::from(call.returned)]
}

#[derive(Default)]
pub struct Lines {
    text: String,
    lines: Vec<Line>,
}

/// Its time, a number that orders those at the same time, and its place in the text.
type Line = (Nanos, (u64, Range<usize>));

impl Lines {
    pub(crate) fn push(&mut self, time: Nanos, order: u64, write: impl FnOnce(&mut String)) {
        let start = self.text.len();
        write(&mut self.text);
        self.text.push('\n');
        self.lines.push((time, (order, start..self.text.len())));
    }

    pub fn add_calls(
        &mut self,
        format: &dyn LineFormat,
        catalog: &Catalog,
        chunk: &CallChunk,
        keep: impl Fn(&Call) -> bool,
    ) -> Result<(), Damaged> {
        let mut out = Spelling { text: std::mem::take(&mut self.text), ..Spelling::default() };
        let read = chunk.each_with_arguments(&catalog.host_clock, |call, words| {
            if keep(call) {
                let start = out.text.len();
                format.call(&mut out, catalog, call, words);
                out.text.push('\n');
                self.lines.push((call.start, (call.sequence, start..out.text.len())));
            }
        });
        self.text = out.text;
        read
    }

    fn sorted(mut self) -> (Vec<Line>, String) {
        self.lines.sort_by_key(|(time, (order, _))| (*time, *order));
        (self.lines, self.text)
    }

    pub fn each_in_order(self, mut visit: impl FnMut(&str) -> io::Result<()>) -> io::Result<()> {
        let (lines, text) = self.sorted();
        lines.into_iter().try_for_each(|(_, (_, line))| visit(&text[line]))
    }
}

pub(crate) fn list(
    selections: &[Selection],
    kind: FrameKind,
    out: &mut impl Write,
    fill: impl Fn(&mut Lines, &Selection, &acceltrace_trace::Frame) -> Option<()> + Sync,
) -> io::Result<()> {
    let pool = Pool::<String>::default();
    in_time_order(
        chunks_of(selections, kind),
        |(selection, frame)| {
            let mut text = pool.take();
            text.clear();
            let mut lines = Lines { text: std::mem::take(&mut *text), lines: Vec::new() };
            fill(&mut lines, selection, frame);
            let sorted;
            (sorted, *text) = lines.sorted();
            (sorted, text)
        },
        |_, (_, line), text| out.write_all(text[line.clone()].as_bytes()),
    )
}

pub fn list_calls(
    selections: &[Selection],
    format: &dyn LineFormat,
    out: &mut impl Write,
) -> io::Result<()> {
    list(selections, FrameKind::Calls, out, |lines, selection, frame| {
        let trace = selection.trace;
        trace.read_calls(frame, |chunk| {
            lines.add_calls(format, &trace.catalog, chunk, |call| selection.keeps_call(call))
        })
    })
}

pub fn list_device_ops(
    selections: &[Selection],
    format: &dyn LineFormat,
    out: &mut impl Write,
) -> io::Result<()> {
    list(selections, FrameKind::DeviceOps, out, |lines, selection, frame| {
        let catalog = &selection.trace.catalog;
        selection.trace.read_ops(frame, |chunk| {
            chunk.each(catalog, |timed| {
                if selection.keeps_op(timed) {
                    lines.push(timed.position(), timed.op.id, |out| {
                        format.device_op(out, catalog, timed)
                    });
                }
            })
        })
    })
}
