//! Reads a table's parts as they are needed, a few at a time on all cores.

use std::rc::Rc;

use rayon::prelude::*;

use crate::{Batch, Part, Request, Table};

/// Parts are read ahead until they hold this many events for each core, or there are this many cores.
const EVENTS_AHEAD: usize = 1 << 17;
const MOST_CORES: usize = 8;

/// Some rows of a batch.
pub struct Run {
    pub batch: Rc<Batch>,
    /// All of them, if there is no list.
    pub rows: Option<Vec<u32>>,
}

pub type Runs<'a> = Box<dyn Iterator<Item = Run> + 'a>;

impl Run {
    pub fn whole(batch: Batch) -> Self {
        Self { batch: Rc::new(batch), rows: None }
    }

    #[inline]
    pub fn row(&self, position: usize) -> Option<usize> {
        match &self.rows {
            Some(rows) => rows.get(position).map(|&row| row as usize),
            None => (position < self.batch.rows).then_some(position),
        }
    }
}

#[derive(Clone, Copy)]
pub struct Source<'a> {
    pub table: &'a Table,
    pub parts: &'a [Part<'a>],
}

impl<'a> Source<'a> {
    pub fn events(&self) -> usize {
        self.parts.iter().map(Part::events).sum()
    }

    pub fn scan(self, request: Request) -> impl Iterator<Item = Batch> + 'a {
        let (from, to) = request.starts.clone().into_inner();
        let mut parts =
            self.parts.iter().filter(move |part| part.times[0].0 <= to && from <= part.times[1].0);
        let most = EVENTS_AHEAD * rayon::current_num_threads().min(MOST_CORES);
        // It starts small, so that LIMIT answers at once.
        let mut ahead = 1;
        let read_some = move || {
            let (mut some, mut events) = (Vec::new(), 0);
            while events < ahead
                && let Some(part) = parts.next()
            {
                events += part.events().max(256);
                some.push(*part);
            }
            ahead = most.min(4 * events);
            let batches: Vec<_> =
                some.par_chunks(1).map(|part| self.table.read(part, &request)).collect();
            (!some.is_empty()).then_some(batches)
        };
        std::iter::from_fn(read_some).flatten().filter(|batch| batch.rows != 0)
    }
}
