//! What a table is, and how it divides into parts that can be read side by side.

use acceltrace_trace::{Frame, FrameKind, Nanos, Selection};

use crate::{Batch, Request};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Integer,
    Real,
    Boolean,
    Text,
}

pub struct Column {
    pub name: &'static str,
    pub kind: Kind,
}

pub struct Table {
    pub name: &'static str,
    /// The first is `trace`. There are at most 63.
    pub columns: &'static [Column],
    /// Where its rows are, if it is a table of events.
    pub(crate) frames: Option<FrameKind>,
    pub(crate) fill: fn(&Part, &Request, &mut Batch),
}

/// One chunk of events, or one trace's share of any other table.
#[derive(Clone, Copy)]
pub struct Part<'a> {
    pub trace: usize,
    pub(crate) selection: &'a Selection<'a>,
    pub(crate) frame: Option<&'a Frame>,
    /// Its place among the table's parts.
    pub(crate) number: usize,
    /// None of its events starts outside these times.
    pub(crate) times: [Nanos; 2],
}

impl Part<'_> {
    /// No fewer than it has rows, for a chunk.
    pub fn events(&self) -> usize {
        self.frame.map_or(0, |frame| frame.header.events() as usize)
    }
}

impl Table {
    pub fn column(&self, name: &str) -> Option<usize> {
        self.columns.iter().position(|column| column.name == name)
    }

    /// Trace by trace, in the order of the file.
    pub fn parts<'a>(&self, selections: &'a [Selection<'a>]) -> Vec<Part<'a>> {
        let mut parts = Vec::new();
        for (trace, selection) in selections.iter().enumerate() {
            let mut add = |frame, times| {
                parts.push(Part { trace, selection, frame, number: parts.len(), times });
            };
            let catalog = &selection.trace.catalog;
            let Some(kind) = self.frames else {
                add(None, [Nanos(0), Nanos(u64::MAX)]);
                continue;
            };
            let error = catalog.clock_error_ns();
            for (first, frame) in selection.chunks(kind) {
                let last = catalog.host_clock.convert(frame.header.last()).0.saturating_add(error);
                add(Some(frame), [first, Nanos(last)]);
            }
        }
        parts
    }

    /// The rows of some parts, which have to be of one trace.
    pub fn read(&self, parts: &[Part], request: &Request) -> Batch {
        let mut batch = Batch::new(self, request, parts.iter().map(Part::events).sum());
        for part in parts {
            batch.start(part);
            (self.fill)(part, request, &mut batch);
        }
        batch.columns.iter_mut().for_each(crate::Cells::seal);
        batch
    }
}

/// Defines `TABLE`, and `push`, which adds a row. A column is worked out only if it is asked for.
/// The module has to have a function `fill` that calls `push`.
macro_rules! table {
    ($name:literal, $frames:expr, |$($given:ident: $ty:ty),*| $($column:literal $kind:ident => $cell:expr,)*) => {
        pub static TABLE: $crate::Table = $crate::Table {
            name: $name,
            columns: &[
                $crate::Column { name: "trace", kind: $crate::Kind::Integer },
                $($crate::Column { name: $column, kind: $crate::Kind::$kind },)*
            ],
            frames: $frames,
            fill,
        };

        #[inline(always)]
        fn push(batch: &mut $crate::Batch, $($given: $ty),*) {
            let (trace, mut index) = (batch.add_row(), 0);
            batch.add_cell(index, || trace);
            $(
                index += 1;
                batch.add_cell(index, || $cell);
            )*
        }
    };
}

pub(crate) use table;
