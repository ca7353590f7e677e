//! A call that the runtime refuses gives the same error traced as untraced, and is recorded.

use serde_json::json;

use crate::support::*;

#[track_caller]
fn check(scenario: &str) -> Recording {
    let recording = Recording::unnoticed(&c_program("refused").arg(scenario));
    recording.assert_whole(counts([]));
    assert!(recording.trace.device_ops().is_empty(), "a refused enqueue launches nothing");

    let statuses = recording.run.stdout.lines().filter_map(|line| line.split_once("=-"));
    let refused: Vec<_> = statuses.map(|(function, _)| function).collect();
    assert_eq!(names(&recording.trace.with(&["--failed"]).calls()), refused);
    recording.trace.output(&["print"]);
    recording
}

#[test]
fn null_pointers_are_refused_as_untraced() {
    check("null_pointers");
}

#[test]
fn wild_pointers_are_refused_as_untraced_and_shown_as_addresses() {
    let calls = check("wild_pointers").trace.calls();
    let launch = json!({"result": "CL_INVALID_WORK_DIMENSION", "args": {"work_dim": 0}});
    assert_has(named(&calls, "clEnqueueNDRangeKernel")[0], launch);
    let lists = json!({"global_work_size": "0x10", "event_wait_list": "0x10"});
    assert_has(&named(&calls, "clEnqueueNDRangeKernel")[1]["args"], lists);
}

#[test]
fn pointers_to_too_little_memory_are_refused_as_untraced() {
    check("short_pointers");
}

#[test]
fn bad_handles_are_refused_as_untraced() {
    check("bad_handles");
}

#[test]
fn huge_counts_are_refused_as_untraced() {
    let calls = check("huge_counts").trace.calls();
    let expected = json!({"result": "CL_INVALID_BUFFER_SIZE", "args": {"size": u64::MAX}});
    assert_has(last_named(&calls, "clCreateBuffer"), expected);
}

#[test]
fn bad_queue_properties_are_refused_as_untraced() {
    check("bad_queue_properties");
}
