//! Remembers what was made of recent calls. Programs loop, and spelling is most of an export's time.

/// It starts small, since a slow thread's chunks have only a few calls each.
const FEWEST_SLOTS: usize = 1 << 6;
const MOST_SLOTS: usize = 1 << 14;
/// Past this many words for each slot it starts afresh, and so stays in the processor's cache.
const WORDS_A_SLOT: usize = 8;

#[derive(Clone, Copy, Default)]
struct Slot<Value> {
    hash: u32,
    /// Where its key lies, followed by the number of its words and those words.
    place: u32,
    value: Value,
}

/// A cache from a key and a call's words to a small value. A newcomer takes its slot.
#[derive(Default)]
pub struct Repeats<Value> {
    slots: Vec<Slot<Value>>,
    words: Vec<u64>,
}

impl<Value: Copy + Default> Repeats<Value> {
    /// Gives what `make` gave for the same key and words, if that is remembered.
    #[inline(always)]
    pub fn get_or(&mut self, key: u64, words: &[u64], make: impl FnOnce() -> Value) -> Value {
        if self.words.len() >= self.slots.len() * WORDS_A_SLOT {
            self.start_afresh();
        }
        let mixed = words.iter().fold(key, |mixed, word| mixed.rotate_left(23).wrapping_add(*word));
        let hash = (mixed ^ mixed >> 32).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        let place = (hash >> (64 - self.slots.len().trailing_zeros())) as usize;
        // An empty slot's is even.
        let (slot, hash) = (&mut self.slots[place], (hash >> 16) as u32 | 1);
        if slot.hash == hash
            && let [known_key, count, known @ ..] = &self.words[slot.place as usize..]
            && (*known_key, *count) == (key, words.len() as u64)
            // Word by word, since they were just stored so, and a wider load would stall.
            && known.iter().zip(words).all(|(known, word)| known == word)
        {
            return slot.value;
        }
        *slot = Slot { hash, place: self.words.len() as u32, value: make() };
        self.words.extend([key, words.len() as u64]);
        self.words.extend_from_slice(words);
        slot.value
    }

    #[cold]
    fn start_afresh(&mut self) {
        let slots = (self.slots.len() * 256).clamp(FEWEST_SLOTS, MOST_SLOTS);
        self.words.clear();
        self.slots.clear();
        self.slots.resize(slots, Slot::default());
    }
}
