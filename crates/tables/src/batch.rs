//! Some rows of a table, and what was asked of them.

use std::ops::RangeInclusive;

use rustc_hash::FxHashSet;

use crate::cells::Cell;
use crate::{Cells, Part, Table};

/// The columns to work out, and the rows that are worth it.
#[derive(Clone)]
pub struct Request {
    /// A bit for each.
    pub(crate) columns: u64,
    /// Of the column `start_ns`.
    pub(crate) starts: RangeInclusive<u64>,
    /// Of the column `name`.
    pub(crate) names: Option<FxHashSet<String>>,
    pub(crate) row_ids: bool,
}

impl Request {
    pub const EVERYTHING: Self =
        Self { columns: u64::MAX, starts: 0..=u64::MAX, names: None, row_ids: false };

    #[inline]
    pub(crate) fn wants_name(&self, name: &str) -> bool {
        self.names.as_ref().is_none_or(|names| names.contains(name))
    }
}

pub struct Batch {
    pub rows: usize,
    /// Empty where they were not asked for.
    pub columns: Vec<Cells>,
    /// The same for a row whatever was asked, which SQLite relies on.
    pub(crate) row_ids: Vec<i64>,
    wanted: u64,
    wants_row_ids: bool,
    trace: usize,
    next_id: i64,
}

impl Batch {
    pub(crate) fn new(table: &Table, request: &Request, events: usize) -> Self {
        /// A chunk's header is only a hint, since a file cannot be trusted.
        const MOST_RESERVED: usize = 1 << 18;
        let mut columns: Vec<Cells> = table.columns.iter().map(|_| Cells::default()).collect();
        for (index, cells) in columns.iter_mut().enumerate() {
            if request.columns & 1 << index != 0 {
                cells.words.reserve(events.min(MOST_RESERVED));
            }
        }
        let (wanted, wants_row_ids) = (request.columns, request.row_ids);
        Self { rows: 0, columns, row_ids: Vec::new(), wanted, wants_row_ids, trace: 0, next_id: 0 }
    }

    pub(crate) fn start(&mut self, part: &Part) {
        (self.trace, self.next_id) = (part.trace, (part.number as i64) << 32);
    }

    pub(crate) fn wants(&self, column: Option<usize>) -> bool {
        column.is_some_and(|column| self.wanted & 1 << column != 0)
    }

    /// Passes over a row unless it is `wanted`, and gives that back.
    #[inline(always)]
    pub(crate) fn admits(&mut self, wanted: bool) -> bool {
        self.next_id += i64::from(!wanted);
        wanted
    }

    /// Gives its trace's place.
    #[inline(always)]
    pub(crate) fn add_row(&mut self) -> usize {
        if self.wants_row_ids {
            self.row_ids.push(self.next_id);
        }
        self.next_id += 1;
        self.rows += 1;
        self.trace
    }

    #[inline(always)]
    pub(crate) fn add_cell<C: Cell>(&mut self, column: usize, cell: impl FnOnce() -> C) {
        if self.wanted & 1 << column != 0 {
            let cells = &mut self.columns[column];
            let word = cell().word(cells);
            cells.words.push(word);
        }
    }
}
