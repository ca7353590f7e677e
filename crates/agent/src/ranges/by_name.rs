//! Ranges for code that finds the agent's functions by name. A text is a pointer and a length.

use acceltrace_ring::record::RangeBegin;

/// Each range has a key of its own, since those of coroutines do not end in order.
const OWN: u64 = 1 << 63;

pub fn push(key: u64, name: &[u8]) {
    super::begin(RangeBegin::NESTED, OWN | key, b"", name);
}

#[unsafe(no_mangle)]
unsafe extern "C" fn acceltrace_range_push(key: u64, name: *const u8, length: usize) {
    // SAFETY: the caller passes that many bytes.
    push(key, unsafe { std::slice::from_raw_parts(name, length) });
}

#[unsafe(no_mangle)]
pub extern "C" fn acceltrace_range_pop(key: u64) {
    super::pop(OWN | key);
}
