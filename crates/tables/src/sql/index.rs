//! A table held in memory for the inner side of a join. SQLite builds no index on a virtual table,
//! and would read it again for each row of the outer side.

use std::hash::{Hash, Hasher};
use std::rc::Rc;

use rayon::prelude::*;
use rustc_hash::FxHasher;

use super::plan::{Plan, Wanted};
use super::scan::{Run, Runs, Source};
use crate::{Batch, Request, Value};

pub const MOST_ROWS: usize = 20_000_000;

pub struct Index {
    batches: Vec<Rc<Batch>>,
    /// The hash of the columns that have to be equal, the start, the batch and the row, in order.
    entries: Vec<(u64, u64, u32, u32)>,
}

fn hash<'a>(values: impl Iterator<Item = Value<'a>>) -> u64 {
    let mut hasher = FxHasher::default();
    for value in values {
        match value {
            Value::Null => hasher.write_u8(1),
            Value::Integer(number) => number.hash(&mut hasher),
            Value::Real(number) => (number + 0.0).to_bits().hash(&mut hasher),
            Value::Text(text) => text.hash(&mut hasher),
        }
    }
    hasher.finish()
}

impl Index {
    pub fn new(source: Source, plan: &Plan, wanted: &Wanted) -> Self {
        let (table, start) = (source.table, source.table.column("start_ns"));
        let keys = wanted.equal.iter().map(|(column, _)| *column);
        let columns = keys.clone().chain(start).fold(plan.columns, |bits, column| bits | 1 << column);
        let request = Request { columns, row_ids: true, ..Request::EVERYTHING };
        let batches: Vec<_> = source.scan(request).map(Rc::new).collect();
        let mut entries = Vec::with_capacity(batches.iter().map(|batch| batch.rows).sum());
        for (number, batch) in (0..).zip(&batches) {
            entries.extend((0..batch.rows).map(|row| {
                let key = keys.clone().map(|key| batch.columns[key].get(table.columns[key].kind, row));
                let time = start.map_or(0, |start| batch.columns[start].words[row].max(0) as u64);
                (hash(key), time, number, row as u32)
            }));
        }
        entries.par_sort_unstable();
        Self { batches, entries }
    }

    pub fn find(self: Rc<Self>, wanted: &Wanted) -> Runs<'static> {
        let (mut from, mut to) = (0, self.entries.len());
        if wanted.equal.iter().all(|(_, value)| value.is_some()) {
            let key = hash(wanted.equal.iter().filter_map(|(_, value)| *value));
            from = self.entries.partition_point(|entry| (entry.0, entry.1) < (key, *wanted.starts.start()));
            to = self.entries.partition_point(|entry| (entry.0, entry.1) <= (key, *wanted.starts.end()));
        }
        if wanted.equal.iter().any(|(_, value)| *value == Some(Value::Null)) {
            to = from;
        }
        Box::new(std::iter::from_fn(move || {
            let run = self.entries.get(from..to)?.chunk_by(|one, other| one.2 == other.2).next()?;
            from += run.len();
            let rows = Some(run.iter().map(|entry| entry.3).collect());
            Some(Run { batch: self.batches[run[0].2 as usize].clone(), rows })
        }))
    }
}
