//! Remembers what was made of recent calls. Programs loop, and spelling is most of an export's time.

/// It starts small, since a slow thread's chunks have only a few calls each.
const SLOTS: [usize; 2] = [1 << 5, 1 << 12];
/// Past this many words for each slot it starts afresh, and so stays in the processor's cache.
const WORDS_A_SLOT: usize = 16;

#[derive(Clone, Copy)]
struct Slot<Value> {
    hash: u64,
    /// Where its key and its words lie.
    place: [u32; 2],
    value: Value,
}

/// A cache from a key and a call's words to a small value. A newcomer takes its slot.
#[derive(Default)]
pub struct Repeats<Value> {
    slots: Vec<Slot<Value>>,
    words: Vec<u64>,
    most_words: usize,
}

impl<Value: Copy + Default> Repeats<Value> {
    /// Gives what `make` gave for the same key and words, if that is remembered.
    #[inline(always)]
    pub fn get_or(&mut self, key: u64, words: &[u64], make: impl FnOnce() -> Value) -> Value {
        if self.words.len() >= self.most_words {
            self.forget();
        }
        let mixed = words.iter().fold(key, |mixed, word| mixed.rotate_left(23).wrapping_add(*word));
        let hash = (mixed ^ mixed >> 32).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        let place = (hash >> 48) as usize & (self.slots.len() - 1);
        let slot = &mut self.slots[place];
        if slot.hash == hash
            && let [known_key, known @ ..] = &self.words[slot.place[0] as usize..slot.place[1] as usize]
            && (*known_key, known.len()) == (key, words.len())
            // Word by word, since they were just stored so, and a wider load would stall.
            && known.iter().zip(words).all(|(known, word)| known == word)
        {
            return slot.value;
        }
        let (start, value) = (self.words.len() as u32, make());
        self.words.push(key);
        self.words.extend_from_slice(words);
        *slot = Slot { hash, place: [start, self.words.len() as u32], value };
        value
    }

    #[cold]
    fn forget(&mut self) {
        let slots = SLOTS[usize::from(!self.slots.is_empty())];
        self.most_words = slots * WORDS_A_SLOT;
        self.words.clear();
        self.slots.clear();
        self.slots.resize(slots, Slot { hash: 0, place: [0; 2], value: Value::default() });
    }
}
