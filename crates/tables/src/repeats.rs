//! Remembers what was made of recent calls. Programs loop, and spelling is most of an export's time.

use std::hash::{BuildHasher, BuildHasherDefault};

use rustc_hash::FxHasher;

const SLOTS: usize = 1 << 12;

/// A cache from a key and a call's words to a small value. A newcomer takes its slot.
#[derive(Default)]
pub struct Repeats<Value> {
    /// Each with the place of its words.
    slots: Vec<Option<(u64, [u32; 2], Value)>>,
    words: Vec<u64>,
}

impl<Value: Copy> Repeats<Value> {
    /// Gives what `make` gave for the same key and words, if that is remembered.
    #[inline(always)]
    pub fn get_or(&mut self, key: u64, words: &[u64], make: impl FnOnce() -> Value) -> Value {
        if self.slots.is_empty() || self.words.len() > 64 * SLOTS {
            self.words.clear();
            self.slots.clear();
            self.slots.resize(SLOTS, None);
        }
        let hash = BuildHasherDefault::<FxHasher>::default().hash_one((key, words));
        let slot = &mut self.slots[hash as usize % SLOTS];
        if let Some((known, [start, end], value)) = *slot
            && known == key
            && self.words[start as usize..end as usize] == *words
        {
            return value;
        }
        let (start, value) = (self.words.len() as u32, make());
        self.words.extend_from_slice(words);
        *slot = Some((key, [start, self.words.len() as u32], value));
        value
    }
}
