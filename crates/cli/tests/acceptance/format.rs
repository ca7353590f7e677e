//! Whatever is written to a trace is read back the same.

use acceltrace_trace::{FieldValue, FrameKind, Trace};

use crate::support::{Folder, Random};
use crate::synthetic::Synthetic;

#[test]
fn random_events_come_back_as_they_were_written() {
    let folder = Folder::new();
    for seed in 0..60 {
        // The longest fills more than one chunk of operations.
        let count = if seed == 0 { 80_000 } else { 1 + Random(seed).below(1 << (seed % 11)) };
        let written = Synthetic::with_runtime_events(seed, count);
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
        let mut events = written.events.iter();
        for frame in trace.frames_of(FrameKind::RuntimeEvents) {
            trace.read_runtime_events(frame, |event, fields| {
                let (expected, its_fields) = events.next().unwrap();
                assert_eq!(serde_json::json!(event), serde_json::json!(expected));
                assert_eq!(fields.0.len(), its_fields.len());
                for (&(name, value), &(its_name, its_value)) in fields.0.iter().zip(its_fields) {
                    assert_eq!(name.as_bytes(), its_name);
                    match value {
                        FieldValue::Text(text) => {
                            assert_eq!(FieldValue::Text(text.as_bytes()), its_value)
                        }
                        _ => assert_eq!(format!("{value:?}"), format!("{its_value:?}")),
                    }
                }
            });
        }
        assert_eq!([calls.len(), ops.len(), ranges.len(), events.len()], [0; 4], "seed {seed}");
        trace.check_the_rest();
        assert_eq!(trace.damaged_bytes(), 0, "seed {seed}");
    }
}
