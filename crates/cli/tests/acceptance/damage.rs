//! A trace that is cut or damaged at any byte gets a clear message, and the rest is still read.

use std::collections::HashSet;
use std::fs;

use serde_json::Value;

use crate::support::*;

/// Before this, a file may be too short or too wrong to be known as a trace.
const SIGNATURE_BYTES: usize = 64;

/// Both ends of the file, where its framing is, and a repeatable scatter between them.
fn offsets(length: usize) -> impl Iterator<Item = usize> {
    let scatter = std::iter::successors(Some(2027_u64), |state| {
        Some(state.wrapping_mul(6364136223846793005) | 1)
    });
    let scatter = scatter.skip(1).map(move |state| (state >> 33) as usize % length);
    (0..40).chain(scatter.take(100)).chain(length - 20..length)
}

/// What identifies a call. Its times may move a little when later clock samples are lost.
fn identity(call: &Value) -> String {
    format!("{} {} {}", call["name"], call["tid"], call["args"])
}

/// Returns the damaged trace's health, or nothing if it was refused.
fn read_harmed(trace: &Trace, original: &HashSet<String>) -> Option<Value> {
    let summary = trace.command(&["summary", "--json"]).run();
    let print = trace.command(&["print", "--format", "jsonl"]).run();
    if summary.status.code() == Some(2) {
        print.assert_exit(2);
        assert_mentions(&summary.stderr, &["harmed.actrace"]);
        return None;
    }
    summary.assert_exit(0);
    print.assert_exit(0);
    assert_mentions(&print.stderr, &["damaged", "cut short"]);
    for call in json_lines(&print.stdout) {
        assert!(original.contains(&identity(&call)), "a call that was never made: {call}");
    }
    let health = summary.json()["health"].take();
    assert_eq!(health.list("unfinished_calls"), [Value::Null; 0]);
    Some(health)
}

fn for_each_offset(harm: fn(&mut Vec<u8>, usize), check: fn(usize, Option<Value>)) {
    let recording = Recording::of(&c_program("workload"));
    let original = recording.trace.calls().iter().map(identity).collect();
    let whole = fs::read(&recording.trace.path).unwrap();
    for offset in offsets(whole.len()) {
        eprintln!("at byte {offset} of {}", whole.len());
        let mut bytes = whole.clone();
        harm(&mut bytes, offset);
        check(
            offset,
            read_harmed(&Trace::at(&recording.folder.write("harmed.actrace", bytes)), &original),
        );
    }
}

#[test]
fn a_trace_cut_at_any_byte_is_read_with_a_notice() {
    for_each_offset(Vec::truncate, |offset, health| match health {
        Some(health) => {
            assert_has(&health, serde_json::json!({"cut_short": true, "complete": false}))
        }
        None => assert!(offset < SIGNATURE_BYTES, "a prefix of a trace is a trace"),
    });
}

#[test]
fn damage_at_any_byte_is_noticed_and_invents_nothing() {
    for_each_offset(
        |bytes, offset| bytes[offset] ^= 1 << (offset % 8),
        |_, health| {
            let noticed =
                |health: &Value| health.int("damaged_bytes") > 0 || health["cut_short"] == true;
            assert!(health.as_ref().is_none_or(noticed), "{health:?}");
        },
    );
}

#[test]
fn chunks_before_and_after_the_damage_are_still_read() {
    let session = Session::new();
    session.command(&[], &c_program("flood").arg("1000000")).succeed();
    let mut bytes = fs::read(&session.trace.path).unwrap();
    let middle = bytes.len() / 2;

    let cut = Trace::at(&session.folder.write("cut.actrace", &bytes[..middle]));
    assert!((300_000..700_000).contains(&cut.call_counts()["clSetKernelArg"]));
    assert_eq!(cut.kernel_counts(), counts([("add", 10)]));

    bytes[middle..middle + 4096].fill(0);
    let holed = Trace::at(&session.folder.write("holed.actrace", &bytes));
    assert!((700_000..1_000_000).contains(&holed.call_counts()["clSetKernelArg"]));
    assert_eq!(holed.kernel_counts(), counts([("add", 20)]));
    assert_eq!(holed.health()["complete"], false);
    assert_mentions(&holed.output(&["summary"]), &["damaged"]);
}

#[test]
fn a_file_that_is_no_trace_is_refused_by_name() {
    let folder = Folder::new();
    let files = [
        folder.write("empty.actrace", ""),
        folder.write("text.actrace", "not a trace\n".repeat(100)),
        folder.write("zeros.actrace", [0; 100_000]),
        folder.path("absent.actrace"),
        "/bin/sh".to_owned(),
    ];
    for file in files {
        for command in ["summary", "print"] {
            let run = acceltrace(&[command, &file]).run();
            run.assert_exit(2);
            assert_eq!(run.stdout, "");
            assert_mentions(&run.stderr, &[&file]);
        }
    }
}
