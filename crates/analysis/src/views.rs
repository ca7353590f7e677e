//! A buffer's memory stays for as long as any of its sub-buffers does.

use std::collections::hash_map::Entry;

use rustc_hash::FxHashMap;

use crate::lifetimes::Object;

#[derive(Default)]
pub(crate) struct Views {
    wholes: FxHashMap<u64, u64>,
    /// How many each buffer has, and the buffer once the program has released it.
    viewed: FxHashMap<u64, (usize, Option<Object>)>,
}

impl Views {
    pub fn add(&mut self, view: u64, whole: u64) {
        self.wholes.insert(view, whole);
        self.viewed.entry(whole).or_default().0 += 1;
    }

    /// For an object's last release. `gone` gets each object whose memory goes with that.
    #[inline]
    pub fn end(&mut self, key: u64, object: &Object, mut gone: impl FnMut(&Object)) {
        match self.viewed.get_mut(&key) {
            Some((_, released)) => *released = Some(*object),
            None => gone(object),
        }
        if !self.wholes.is_empty()
            && let Some(whole) = self.wholes.remove(&key)
            && let Entry::Occupied(mut viewed) = self.viewed.entry(whole)
        {
            viewed.get_mut().0 -= 1;
            if viewed.get().0 == 0 {
                viewed.remove().1.inspect(|whole| gone(whole));
            }
        }
    }
}
