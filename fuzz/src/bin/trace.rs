//! libFuzzer's changes, to one part of one frame at a time. Every input is a trace with right
//! checksums, so any command reads one that fails.

#![no_main]

use acceltrace_fuzz::{Frame, Part, put_together, take_apart};
use libfuzzer_sys::{fuzz_mutator, fuzz_target, fuzzer_mutate};

fuzz_target!(|bytes: &[u8]| acceltrace_fuzz::read(bytes));

fuzz_mutator!(|data: &mut [u8], size: usize, max_size: usize, seed: u32| {
    let mut frames = take_apart(&data[..size]);
    let count = frames.len().max(1);
    let (index, rest) = (seed as usize % count, seed as usize / count);
    match frames.get_mut(index) {
        Some(_) if rest % 16 == 0 => drop(frames.remove(index)),
        Some(frame) => change(frame, rest / 16),
        None => {}
    }
    let changed = put_together(frames);
    if changed.is_empty() || changed.len() > max_size {
        return fuzzer_mutate(data, size, max_size);
    }
    data[..changed.len()].copy_from_slice(&changed);
    changed.len()
});

fn change(frame: &mut Frame, choice: usize) {
    let count = frame.parts.len();
    match frame.parts.get_mut(choice % (count + 1)) {
        Some(Part::Column(bytes)) => {
            let size = bytes.len();
            bytes.resize(size + 32, 0);
            let size = fuzzer_mutate(bytes, size, size + 32);
            bytes.truncate(size);
        }
        Some(Part::Count(number) | Part::Packed(number, _)) => {
            let mut bytes = number.to_le_bytes();
            fuzzer_mutate(&mut bytes, 8, 8);
            *number = u64::from_le_bytes(bytes);
        }
        // Its source, counts and times.
        None => _ = fuzzer_mutate(&mut frame.header[16..44], 28, 28),
    }
}
