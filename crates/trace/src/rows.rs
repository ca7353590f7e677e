//! Rows of integers, stored a column for each field. A value is stored as its distance from a
//! prediction, which may use the row's earlier fields and the row before.

use crate::columns::{BLOCK, Cursor, near, pack, put, put_near};
use crate::{Damaged, limits};

#[inline(always)]
pub fn same_as_before<const N: usize>(field: usize, _so_far: &[u64; N], before: &[u64; N]) -> u64 {
    before[field]
}

/// Rows on their way into a chunk.
pub struct Rows<const N: usize> {
    columns: [Vec<u8>; N],
    before: [u64; N],
    count: u64,
}

impl<const N: usize> Default for Rows<N> {
    fn default() -> Self {
        Self { columns: [const { Vec::new() }; N], before: [0; N], count: 0 }
    }
}

impl<const N: usize> Rows<N> {
    #[inline(always)]
    pub fn push(&mut self, row: [u64; N], predict: impl Fn(usize, &[u64; N], &[u64; N]) -> u64) {
        for (field, column) in self.columns.iter_mut().enumerate() {
            put_near(column, row[field], predict(field, &row, &self.before));
        }
        (self.before, self.count) = (row, self.count + 1);
    }

    /// Appends the number of rows, the number of columns, and the columns, and starts afresh.
    pub fn finish(&mut self, out: &mut Vec<u8>) {
        put(out, std::mem::take(&mut self.count));
        put(out, N as u64);
        for column in &mut self.columns {
            pack(out, column);
            column.clear();
        }
        self.before = [0; N];
    }
}

pub fn encode<const N: usize>(
    out: &mut Vec<u8>,
    all: impl Iterator<Item = [u64; N]>,
    predict: impl Fn(usize, &[u64; N], &[u64; N]) -> u64,
) {
    let mut rows = Rows::default();
    all.for_each(|row| rows.push(row, &predict));
    rows.finish(out);
}

/// Fields that the file lacks are zero, and those that this version lacks are passed over, so a
/// field can be added at the end with no new format version.
#[inline(always)]
pub fn decode<const N: usize>(
    from: &mut Cursor,
    predict: impl Fn(usize, &[u64; N], &[u64; N]) -> u64,
    mut visit: impl FnMut([u64; N]) -> Result<(), Damaged>,
) -> Result<(), Damaged> {
    let (rows, stored) = (from.take()?, from.take()?);
    if rows > limits::EVENTS || stored > limits::FIELDS {
        return Err(Damaged);
    }
    let packed =
        (0..stored).map(|_| from.take_numbers(rows as usize)).collect::<Result<Vec<_>, _>>()?;
    let unpacked =
        packed.iter().take(N).map(|column| column.unpack()).collect::<Result<Vec<_>, _>>()?;
    let mut columns: Vec<Cursor> = unpacked.iter().map(|column| Cursor(column)).collect();
    if columns.is_empty() {
        return Err(Damaged);
    }
    // The padding keeps the columns from sharing one set of the cache.
    let (mut before, mut block) = ([0; N], vec![[0; BLOCK + 8]; N]);
    let block: &mut [_; N] = block.first_chunk_mut().ok_or(Damaged)?;
    for first in (0..rows).step_by(BLOCK) {
        let count = (rows - first).min(BLOCK as u64) as usize;
        for (column, coded) in columns.iter_mut().zip(block.iter_mut()) {
            column.take_many(&mut coded[..count])?;
        }
        for index in 0..count {
            let mut row = [0; N];
            // Unrolled, so that the fields that `visit` does not use cost nothing here.
            macro_rules! each_field {
                ($($field:literal)*) => {
                    const { assert!(N <= [$($field),*].len()) };
                    $(if let Some(coded) = block.get($field) {
                        row[$field % N] = near(coded[index], predict($field, &row, &before));
                    })*
                };
            }
            each_field!(0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21 22 23 24 25 26 27 28 29 30 31 32 33 34 35 36 37 38 39);
            before = row;
            visit(row)?;
        }
    }
    Ok(())
}
