//! What docs/format.md promises, of traces of random events.

use acceltrace_fuzz::{Frame, Part, put_together, take_apart};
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

/// Every call and device operation with its names, or `None` if anything is damaged.
fn listing(folder: &Folder, bytes: &[u8]) -> Option<Vec<String>> {
    let trace = Trace::open(folder.write("part.actrace", bytes).as_ref()).unwrap();
    let (tables, mut lines) = (&trace.catalog.tables, Vec::new());
    for frame in &trace.frames {
        match frame.header.kind() {
            Some(FrameKind::Calls) => trace.read_calls(frame, |chunk| {
                chunk.each_with_arguments(&trace.catalog.host_clock, |call, words| {
                    let names = (tables.function_name(call.function), tables.name(call.kernel));
                    lines.push(format!("{call:?} {names:?} {words:?}"));
                })
            }),
            Some(FrameKind::DeviceOps) => trace.read_ops(frame, |chunk| {
                chunk.each_raw(|op| lines.push(format!("{op:?} {:?}", tables.name(op.kernel))))
            }),
            _ => None,
        };
    }
    trace.check_the_rest();
    (trace.damaged_bytes() == 0).then_some(lines)
}

#[test]
fn any_prefix_is_a_trace_of_the_first_events() {
    let folder = Folder::new();
    for seed in 0..20 {
        let (bytes, mut random) = (Synthetic::new(seed, 60, true).bytes, Random(seed));
        let whole = listing(&folder, &bytes).unwrap();
        let mut cuts = [(); 10].map(|()| 1 + random.below(bytes.len() as u64) as usize);
        cuts.sort();
        let prefixes = cuts.map(|cut| listing(&folder, &bytes[..cut]).unwrap());
        assert!(prefixes.iter().all(|prefix| whole.starts_with(prefix)), "seed {seed}");
        assert!(prefixes.is_sorted_by_key(Vec::len) && !prefixes[9].is_empty(), "seed {seed}");
    }
}

#[test]
fn each_segment_is_read_by_itself() {
    let folder = Folder::new();
    for seed in (1..60).step_by(3) {
        let bytes = Synthetic::new(seed, 90, true).bytes;
        let (mut frames, mut segments) = (take_apart(&bytes), Vec::new());
        while let Some(start) = frames.iter().rposition(|frame| frame.kind() == 0) {
            segments.insert(0, listing(&folder, &put_together(frames.split_off(start))).unwrap());
        }
        assert!(segments.iter().filter(|events| !events.is_empty()).count() >= 3);
        assert_eq!(segments.concat(), listing(&folder, &bytes).unwrap(), "seed {seed}");
    }
}

#[test]
fn frames_and_fields_of_a_later_release_are_passed_over() {
    let folder = Folder::new();
    for seed in 0..20 {
        let (bytes, mut random) = (Synthetic::new(seed, 60, true).bytes, Random(seed));
        let mut frames = take_apart(&bytes);
        for frame in frames.iter_mut().filter(|frame| frame.kind() == 4) {
            let [_, Part::Count(rows), Part::Count(fields), ..] = &mut frame.parts[..] else {
                panic!("operations are totals and then rows")
            };
            *fields += 1;
            let column = Part::Column(vec![7; *rows as usize]);
            frame.parts.push(column);
        }
        let mut unknown = Frame { header: frames[0].header, parts: vec![Part::Count(seed)] };
        unknown.header[10] = 200;
        frames.insert(random.below(frames.len() as u64) as usize, unknown);
        assert_eq!(
            listing(&folder, &put_together(frames)),
            listing(&folder, &bytes),
            "seed {seed}"
        );
    }
}

#[test]
fn a_chunks_header_and_totals_agree_with_its_calls() {
    let folder = Folder::new();
    for seed in 0..20 {
        let written = Synthetic::new(seed, 300, true);
        let trace = Trace::open(folder.write("random.actrace", &written.bytes).as_ref()).unwrap();
        let mut rest = &written.calls[..];
        for frame in trace.frames_of(FrameKind::Calls) {
            let calls = rest.split_off(..frame.header.events() as usize).unwrap();
            let calls = || calls.iter().map(|(call, _)| call);
            let times = (calls().map(|it| it.start).min(), calls().map(|it| it.end).max());
            assert_eq!(times, (Some(frame.header.first()), Some(frame.header.last())));
            assert_eq!(calls().filter(|it| !it.returned).count() as u32, frame.header.incomplete());
            for total in trace.read_calls(frame, |chunk| Ok(chunk.totals.clone())).unwrap() {
                let its = || calls().filter(|call| call.function == total.function);
                assert_eq!(its().filter(|call| call.returned).count() as u64, total.returned);
                assert_eq!(its().filter(|call| call.failed).count() as u64, total.failed);
                assert_eq!(its().map(|call| call.end.0 - call.start.0).sum::<u64>(), total.ticks);
            }
        }
        assert!(rest.is_empty());
    }
}
