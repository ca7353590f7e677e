//! Puts the lines of inner calls inside those of the call that made them, so that the whole is
//! written in one piece. Calls come in the order that they returned.

use std::io;

use acceltrace_trace::ThreadId;
use rustc_hash::FxHashMap;

use crate::listing::Line;

/// In the text of an outer call, the inner ones go after this.
pub(crate) const OPENING: &str = "\n {\n";
/// More than this is written before the outer call, not inside it.
const MOST_HELD: usize = 16 << 20;

#[derive(Clone, Copy, PartialEq)]
pub enum Nesting {
    Apart,
    Inner,
    Outer,
}

#[derive(Default)]
struct Held {
    text: String,
    /// Each call's sequence number, and where its text starts.
    calls: Vec<(u64, usize)>,
}

#[derive(Default)]
pub struct Nester {
    held: FxHashMap<ThreadId, Held>,
}

impl Nester {
    #[inline(always)]
    pub(crate) fn add(
        &mut self,
        line: &Line,
        text: &str,
        write: &mut impl FnMut(&str) -> io::Result<()>,
    ) -> io::Result<()> {
        if line.nesting != Nesting::Inner && self.held.is_empty() {
            return write(text);
        }
        self.hold_or_enclose(line, text, write)
    }

    fn hold_or_enclose(
        &mut self,
        line: &Line,
        text: &str,
        write: &mut impl FnMut(&str) -> io::Result<()>,
    ) -> io::Result<()> {
        if line.nesting == Nesting::Inner {
            let held = self.held.entry(line.thread).or_default();
            if held.text.len() > MOST_HELD {
                write(&std::mem::take(held).text)?;
            }
            held.calls.push((line.order, held.text.len()));
            held.text.push_str(text);
            return Ok(());
        }
        let Some(mut held) = self.held.remove(&line.thread) else { return write(text) };
        let opening = text.find(OPENING).filter(|_| line.nesting == Nesting::Outer);
        let (head, tail) = text.split_at(opening.map_or(0, |at| at + OPENING.len()));
        // Those that began before this call were made by one that is not listed.
        let first_inside = held.calls.iter().find(|(sequence, _)| *sequence > line.order);
        held.text.insert_str(first_inside.map_or(held.text.len(), |(_, start)| *start), head);
        write(&(held.text + tail))
    }

    /// Writes the inner calls whose outer one never came.
    pub fn finish(&mut self, write: &mut impl FnMut(&str) -> io::Result<()>) -> io::Result<()> {
        self.held.drain().try_for_each(|(_, held)| write(&held.text))
    }
}
