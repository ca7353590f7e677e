//! What the Python package calls. A text is a pointer and a length.

use acceltrace_ring::record::{Metric, RangeBegin};

use super::{begin, mark, pop};
use crate::thread::Thread;

/// Each range has a key of its own, since those of coroutines do not end in order.
const OWN: u64 = 1 << 63;

#[unsafe(no_mangle)]
unsafe extern "C" fn acceltrace_range_push(key: u64, name: *const u8, length: usize) {
    // SAFETY: the package passes a `bytes` object.
    begin(RangeBegin::NESTED, OWN | key, b"", unsafe { std::slice::from_raw_parts(name, length) });
}

/// For the range that this thread pushed last.
#[unsafe(no_mangle)]
unsafe extern "C" fn acceltrace_range_metric(name: *const u8, length: usize, value: f64) {
    if let Some(thread) = Thread::current() {
        // SAFETY: the package passes a `bytes` object.
        thread
            .writer
            .write_body(&Metric { value }, unsafe { std::slice::from_raw_parts(name, length) });
    }
}

#[unsafe(no_mangle)]
extern "C" fn acceltrace_range_pop(key: u64) {
    pop(OWN | key);
}

#[unsafe(no_mangle)]
unsafe extern "C" fn acceltrace_mark(name: *const u8, length: usize) {
    // SAFETY: the package passes a `bytes` object.
    mark(unsafe { std::slice::from_raw_parts(name, length) });
}
