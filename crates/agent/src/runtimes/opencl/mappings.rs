//! What is mapped for writing, and so goes back to the device when it is unmapped.

use std::sync::Mutex;

use rustc_hash::FxHashMap;

use crate::guard::lock;

/// Sizes, by the host's pointer. A region that is mapped for writing may overlap no other.
#[derive(Default)]
pub struct Mappings(Mutex<FxHashMap<u64, u64>>);

impl Mappings {
    pub fn add(&self, pointer: u64, bytes: u64) {
        lock(&self.0).map(|mut sizes| sizes.insert(pointer, bytes));
    }

    pub fn remove(&self, pointer: u64) -> Option<u64> {
        lock(&self.0)?.remove(&pointer)
    }
}
