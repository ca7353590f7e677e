//! Gives rows in the order of their names, so that `GROUP BY name` needs no sorting.
//!
//! Reading a trace again is far cheaper than SQLite's sorter. A common name gets a pass of its own,
//! which holds nothing, and rarer ones share a pass that holds a bounded number of rows.

use std::collections::BTreeMap;
use std::rc::Rc;

use super::scan::{Run, Runs, Source};
use crate::{Batch, Request};

const MOST_BYTES_HELD: usize = 128 << 20;
const BYTES_OF_ARGUMENTS: usize = 200;

pub fn by_name(source: Source<'_>, name: usize, request: Request) -> Runs<'_> {
    let mut counts = BTreeMap::<String, usize>::new();
    for batch in source.scan(Request { columns: 1 << name, row_ids: false, ..request.clone() }) {
        let cells = &batch.columns[name];
        let mut by_code = vec![0; cells.texts().len()];
        cells.words.iter().for_each(|&code| by_code[code as usize] += 1);
        for (text, count) in cells.texts().zip(by_code) {
            *counts.entry(text.into()).or_default() += count;
        }
    }
    let columns = request.columns | 1 << name;
    let has_arguments = source.table.column("args").is_some_and(|args| columns & 1 << args != 0);
    let row_bytes =
        12 + 8 * columns.count_ones() as usize + usize::from(has_arguments) * BYTES_OF_ARGUMENTS;
    let passes = passes(counts, MOST_BYTES_HELD / row_bytes);
    Box::new(passes.into_iter().flat_map(move |names| -> Runs {
        let is_one = names.len() == 1;
        let batches = source.scan(Request {
            columns,
            names: Some(names.into_iter().collect()),
            ..request.clone()
        });
        if is_one { Box::new(batches.map(Run::whole)) } else { Box::new(sorted(batches, name)) }
    }))
}

fn passes(counts: BTreeMap<String, usize>, most_rows: usize) -> Vec<Vec<String>> {
    let (mut passes, mut room) = (Vec::<Vec<String>>::new(), 0);
    for (name, count) in counts {
        match passes.last_mut().filter(|_| count <= room) {
            Some(pass) => pass.push(name),
            None => {
                passes.push(vec![name]);
                room = most_rows;
            }
        }
        room = room.saturating_sub(count);
    }
    passes
}

fn sorted(batches: impl Iterator<Item = Batch>, name: usize) -> impl Iterator<Item = Run> {
    let mut runs = BTreeMap::<String, Vec<Run>>::new();
    for batch in batches.map(Rc::new) {
        let cells = &batch.columns[name];
        let mut by_code = vec![Vec::new(); cells.texts().len()];
        (0..).zip(&cells.words).for_each(|(row, &code)| by_code[code as usize].push(row));
        for (text, rows) in cells.texts().zip(by_code) {
            runs.entry(text.into())
                .or_default()
                .push(Run { batch: batch.clone(), rows: Some(rows) });
        }
    }
    runs.into_values().flatten()
}

#[cfg(test)]
mod tests {
    use super::passes;

    #[test]
    fn a_name_with_too_many_rows_to_hold_gets_a_pass_of_its_own() {
        let counts = [("a", 4), ("b", 6), ("c", 1), ("d", 11), ("e", 1), ("f", 9)];
        let counts = counts.into_iter().map(|(name, count)| (name.to_owned(), count)).collect();
        assert_eq!(passes(counts, 10), [&["a", "b"][..], &["c"], &["d"], &["e", "f"]]);
    }
}
