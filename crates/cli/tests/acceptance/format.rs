//! Whatever is written to a trace is read back the same.

use acceltrace_trace::{FrameKind, Trace};

use crate::support::{Folder, Random};
use crate::synthetic::Synthetic;

#[test]
fn random_events_come_back_as_they_were_written() {
    let folder = Folder::new();
    for seed in 0..60 {
        // The longest fills more than one chunk of operations.
        let count = if seed == 0 { 80_000 } else { 1 + Random(seed).below(1 << (seed % 11)) };
        let written = Synthetic::new(seed, count, true);
        let trace = Trace::open(folder.write("random.actrace", &written.bytes).as_ref()).unwrap();
        let clock = &trace.catalog.host_clock;

        let mut calls = written.calls.iter();
        for frame in trace.frames_of(FrameKind::Calls) {
            trace.read_calls(frame, |chunk| {
                chunk.each_with_arguments(clock, |call, words| {
                    let (expected, its_words) = calls.next().unwrap();
                    assert_eq!((call, words), (&expected.with_times(clock), &its_words[..]));
                    assert_eq!((call.start.0, call.end.0), (expected.start.0, expected.end.0));
                })
            });
        }
        let mut ops = written.ops.iter();
        for frame in trace.frames_of(FrameKind::DeviceOps) {
            trace.read_ops(frame, |chunk| chunk.each_raw(|op| assert_eq!(Some(&op), ops.next())));
        }
        let mut ranges = written.ranges.iter();
        for frame in trace.frames_of(FrameKind::Ranges) {
            trace.read_ranges(frame, |range, metrics| {
                let read = serde_json::json!((range, metrics));
                assert_eq!(read, serde_json::json!(ranges.next()));
            });
        }
        assert_eq!([calls.len(), ops.len(), ranges.len()], [0; 3], "seed {seed}");
        trace.check_the_rest();
        assert_eq!(trace.damaged_bytes(), 0, "seed {seed}");
    }
}
