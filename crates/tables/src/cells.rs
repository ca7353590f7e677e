//! One column of a batch. Every value is a word: a text is its place in the column's dictionary.

use std::hash::BuildHasher;

use rustc_hash::{FxBuildHasher, FxHashMap};

use crate::{Kind, Repeats};

/// The word of a missing value. As a real it is -0.0, which is stored as 0.0.
pub const NULL: i64 = i64::MIN;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Value<'a> {
    Null,
    Integer(i64),
    Real(f64),
    Text(&'a str),
}

#[derive(Default)]
pub struct Cells {
    pub words: Vec<i64>,
    dictionary: Dictionary,
    by_key: FxHashMap<u64, i64>,
    last_key: Option<(u64, i64)>,
    by_words: Repeats<i64>,
}

#[derive(Default)]
struct Dictionary {
    text: String,
    ends: Vec<usize>,
    by_hash: FxHashMap<u64, u32>,
}

impl Dictionary {
    #[inline]
    fn get(&self, code: usize) -> &str {
        &self.text[code.checked_sub(1).map_or(0, |before| self.ends[before])..self.ends[code]]
    }

    /// The code of what `write` appends, which is null if that is nothing.
    fn add(&mut self, write: impl FnOnce(&mut String)) -> i64 {
        let start = self.text.len();
        write(&mut self.text);
        if self.text.len() == start { NULL } else { self.keep_from(start) }
    }

    fn keep_from(&mut self, start: usize) -> i64 {
        let (new, hash) = (self.ends.len() as u32, FxBuildHasher.hash_one(&self.text[start..]));
        let code = *self.by_hash.entry(hash).or_insert(new);
        if code != new && *self.get(code as usize) == self.text[start..] {
            self.text.truncate(start);
            return code.into();
        }
        self.ends.push(self.text.len());
        new.into()
    }
}

impl Cells {
    /// The dictionary, in the order of its codes.
    pub fn texts(&self) -> impl ExactSizeIterator<Item = &str> {
        (0..self.dictionary.ends.len()).map(|code| self.dictionary.get(code))
    }

    #[inline]
    pub fn get(&self, kind: Kind, row: usize) -> Value<'_> {
        match (kind, self.words.get(row).copied().unwrap_or(NULL)) {
            (_, NULL) => Value::Null,
            (Kind::Integer | Kind::Boolean, word) => Value::Integer(word),
            (Kind::Real, word) => Value::Real(f64::from_bits(word as u64)),
            (Kind::Text, code) => Value::Text(self.dictionary.get(code as usize)),
        }
    }

    /// Frees what only adding needs.
    pub(crate) fn seal(&mut self) {
        (self.by_key, self.by_words, self.dictionary.by_hash) = Default::default();
        if self.words.len() < self.words.capacity() / 2 {
            self.words.shrink_to_fit();
        }
    }
}

/// What a column's definition may give for a row.
pub(crate) trait Cell {
    fn word(self, cells: &mut Cells) -> i64;
}

macro_rules! integers {
    ($($ty:ty),*) => {$(
        impl Cell for $ty {
            #[inline(always)]
            fn word(self, _: &mut Cells) -> i64 {
                i64::try_from(self).unwrap_or(i64::MAX)
            }
        }
    )*};
}

integers!(bool, i32, u32, u64, usize);

impl Cell for f64 {
    fn word(self, _: &mut Cells) -> i64 {
        // SQLite has no NaN.
        if self.is_nan() { NULL } else { (self + 0.0).to_bits() as i64 }
    }
}

impl<T: Cell> Cell for Option<T> {
    #[inline(always)]
    fn word(self, cells: &mut Cells) -> i64 {
        self.map_or(NULL, |value| value.word(cells))
    }
}

impl Cell for &str {
    /// By its address: these are borrowed from a trace's tables or from the program itself.
    #[inline(always)]
    fn word(self, cells: &mut Cells) -> i64 {
        let key = self.as_ptr() as u64 ^ (self.len() as u64) << 48;
        cells.keyed(key, |dictionary| {
            let start = dictionary.text.len();
            dictionary.text.push_str(self);
            dictionary.keep_from(start)
        })
    }
}

/// A text that is written once for each key. An empty one is null.
pub(crate) struct Keyed<F: FnOnce(&mut String)>(pub u64, pub F);

impl<F: FnOnce(&mut String)> Cell for Keyed<F> {
    #[inline(always)]
    fn word(self, cells: &mut Cells) -> i64 {
        cells.keyed(self.0, |dictionary| dictionary.add(self.1))
    }
}

/// A text that follows from a key and some words. An empty one is null.
pub(crate) struct Spelt<'a, F: FnOnce(&mut String)>(pub u64, pub &'a [u64], pub F);

impl<F: FnOnce(&mut String)> Cell for Spelt<'_, F> {
    #[inline(always)]
    fn word(self, cells: &mut Cells) -> i64 {
        cells.by_words.get_or(self.0, self.1, || cells.dictionary.add(self.2))
    }
}

/// A text that is not likely to come again. An empty one is null.
impl Cell for String {
    fn word(self, cells: &mut Cells) -> i64 {
        cells.dictionary.add(|out| out.push_str(&self))
    }
}

impl Cells {
    #[inline(always)]
    fn keyed(&mut self, key: u64, add: impl FnOnce(&mut Dictionary) -> i64) -> i64 {
        match self.last_key {
            Some((last, code)) if last == key => code,
            _ => {
                let code = self.by_key.get(&key).copied().unwrap_or_else(|| {
                    let code = add(&mut self.dictionary);
                    self.by_key.insert(key, code);
                    code
                });
                self.last_key = Some((key, code));
                code
            }
        }
    }
}
