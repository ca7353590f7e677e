//! Lists events a line each, in the order that they started. Chunks are spelt on all cores.

use std::io::{self, Write};
use std::ops::Range;

use acceltrace_trace::{
    Call, CallChunk, Catalog, Damaged, FrameKind, Nanos, Selection, TimedOp, chunks_of,
    in_time_order,
};

use crate::pool::Pool;

/// Each method appends one line, without its newline.
pub trait LineFormat: Sync {
    fn call(&self, out: &mut String, catalog: &Catalog, call: &Call, words: &[u64]);
    fn device_op(&self, out: &mut String, catalog: &Catalog, op: &TimedOp);
}

#[derive(Default)]
pub struct Lines {
    text: String,
    /// Each with its time, and a number that orders those at the same time.
    lines: Vec<(Nanos, (u64, Range<usize>))>,
}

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
        chunk.each_with_arguments(&catalog.host_clock, |call, words| {
            if keep(call) {
                self.push(call.start, call.sequence, |out| format.call(out, catalog, call, words));
            }
        })
    }

    fn sorted(mut self) -> (Vec<(Nanos, (u64, Range<usize>))>, String) {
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
