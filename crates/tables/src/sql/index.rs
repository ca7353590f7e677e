//! A table held in memory for the inner side of a join. SQLite builds no index on a virtual table,
//! and would read it again for each row of the outer side.

use std::hash::{Hash, Hasher};
use std::rc::Rc;

use rayon::prelude::*;
use rustc_hash::FxHasher;

use super::plan::{Plan, Wanted};
use super::scan::{Run, Runs, Source};
use crate::{Batch, Kind, Request, Value};

pub const MOST_ROWS: usize = 20_000_000;

pub struct Index {
    batches: Vec<Rc<Batch>>,
    /// In order.
    entries: Vec<Entry>,
}

/// The hash of the columns that have to be equal, the start, the batch and the row.
type Entry = (u64, u64, u32, u32);

fn same_batch(one: &Entry, other: &Entry) -> bool {
    one.2 == other.2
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
        let columns =
            keys.clone().chain(start).fold(plan.columns, |bits, column| bits | 1 << column);
        let request = Request { columns, row_ids: true, ..Request::EVERYTHING };
        let batches: Vec<_> = source.scan(request).map(Rc::new).collect();
        let mut entries = Vec::with_capacity(batches.iter().map(|batch| batch.rows).sum());
        for (number, batch) in (0..).zip(&batches) {
            entries.extend((0..batch.rows).map(|row| {
                let key =
                    keys.clone().map(|key| batch.columns[key].get(table.columns[key].kind, row));
                let time = start.map_or(0, |start| batch.columns[start].words[row].max(0) as u64);
                (hash(key), time, number, row as u32)
            }));
        }
        entries.par_sort_unstable();
        Self { batches, entries }
    }

    /// With `by`, in the order of that column of texts.
    pub fn find(self: Rc<Self>, wanted: &Wanted, by: Option<usize>) -> Runs<'static> {
        let (mut from, mut to) = (0, self.entries.len());
        if wanted.equal.iter().all(|(_, value)| value.is_some()) {
            let key = hash(wanted.equal.iter().filter_map(|(_, value)| *value));
            from = self
                .entries
                .partition_point(|entry| (entry.0, entry.1) < (key, *wanted.starts.start()));
            // Most lookups find a row or two, and each step of a long search misses the cache.
            let is_in = |entry: &Entry| (entry.0, entry.1) <= (key, *wanted.starts.end());
            let rest = &self.entries[from..];
            let near = rest.get(..4).filter(|near| !is_in(&near[3])).unwrap_or(rest);
            to = from + near.partition_point(is_in);
        }
        if wanted.equal.iter().any(|(_, value)| *value == Some(Value::Null)) {
            to = from;
        }
        if let Some(by) = by {
            let mut found = self.entries.get(from..to).unwrap_or_default().to_vec();
            found.sort_by_key(|&(.., batch, row)| {
                match self.batches[batch as usize].columns[by].get(Kind::Text, row as usize) {
                    Value::Text(text) => text,
                    _ => "",
                }
            });
            let runs = found.chunk_by(same_batch).map(|entries| self.run(entries));
            return Box::new(runs.collect::<Vec<_>>().into_iter());
        }
        Box::new(std::iter::from_fn(move || {
            let entries = self.entries.get(from..to)?.chunk_by(same_batch).next()?;
            from += entries.len();
            Some(self.run(entries))
        }))
    }

    fn run(&self, entries: &[Entry]) -> Run {
        let rows = Some(entries.iter().map(|entry| entry.3).collect());
        Run { batch: self.batches[entries[0].2 as usize].clone(), rows }
    }
}
