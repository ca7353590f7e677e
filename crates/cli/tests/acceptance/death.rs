//! A program that dies leaves everything it did, and a record of what it was doing.

use std::os::unix::process::ExitStatusExt;

use serde_json::{Value, json};

use crate::support::*;

#[track_caller]
fn die_after_finish(how: &str) -> Outcome {
    let recording =
        Recording::however_it_ends(&[], &c_program("death").args(&["after_finish", how]));
    recording.assert_whole(counts([("add", 1000)]));
    assert!(recording.trace.device_ops().iter().all(|op| op["state"] == "finished"));
    recording.run
}

#[test]
fn sigkill_leaves_every_call_and_kernel() {
    assert_eq!(die_after_finish("kill").status.signal(), Some(libc::SIGKILL));
}

#[test]
fn a_segmentation_fault_leaves_every_call_and_kernel() {
    assert_eq!(die_after_finish("segv").status.signal(), Some(libc::SIGSEGV));
}

#[test]
fn abort_leaves_every_call_and_kernel() {
    assert_eq!(die_after_finish("abort").status.signal(), Some(libc::SIGABRT));
}

#[test]
fn an_exit_without_handlers_leaves_every_call_and_kernel() {
    die_after_finish("_exit").assert_exit(7);
}

#[track_caller]
fn die_inside(function: &str, arguments: fn(&Outcome) -> Value) {
    let recording =
        Recording::however_it_ends(&[], &c_program("death").args(&["while_blocked", function]));
    let Recording { run, trace, .. } = &recording;
    assert_eq!(run.status.signal(), Some(libc::SIGKILL));
    recording.assert_has_every_call();

    let call = json!({"name": function, "pid": run.shown("getpid()"), "args": arguments(run)});
    let health = trace.health();
    assert_has(
        &health,
        json!({"complete": false, "dropped_records": 0, "unfinished_calls": [call]}),
    );
    assert_has(last_named(health.list("unfinished_device"), "negate"), json!({"count": 3}));
    assert!(health.int("unfinished_device_ops") >= 3);

    let last = trace.calls().pop().unwrap();
    assert_has(&last, call);
    assert_has(&last, json!({"end_ns": null, "result": null}));

    let ops = trace.device_ops();
    assert_has(&json!(named(&ops, "add")), json!(vec![json!({"state": "finished"}); 10]));
    assert_has(
        &json!(named(&ops, "negate")),
        json!(vec![json!({"state": "unfinished", "end_ns": null}); 3]),
    );
    for report in [&run.stderr, &trace.output(&["summary"])] {
        assert_mentions(report, &[function]);
        assert_mentions(report, &["negate"]);
    }
}

#[test]
fn killed_in_finish_the_trace_names_the_call_and_the_stuck_kernels() {
    die_inside("clFinish", |run| json!({"command_queue": run.shown("s.queue")}));
}

#[test]
fn killed_in_a_wait_the_trace_has_the_events_waited_for() {
    die_inside("clWaitForEvents", |run| json!({"event_list": run.all_shown("held[i]")}));
}

#[test]
fn killed_in_a_blocking_read_the_trace_has_its_arguments() {
    die_inside("clEnqueueReadBuffer", |run| {
        json!({
            "buffer": run.shown("s.buffer"), "blocking_read": true, "offset": 8, "size": 100,
            "event_wait_list": run.all_shown("held[i]"),
        })
    });
}

#[test]
fn a_program_can_exit_with_a_kernel_that_never_ran() {
    let recording = Recording::of(&c_program("death").arg("abandoning_a_kernel"));
    let expected = json!({
        "complete": false, "unfinished_calls": [], "unfinished_device_ops": 1,
        "unfinished_device": [{"name": "add", "count": 1}],
    });
    assert_has(&recording.trace.health(), expected);
}

#[test]
fn a_kernel_that_was_waited_for_is_kept_however_many_it_overtook() {
    let recording = Recording::however_it_ends(&[], &c_program("death").arg("after_overtaking"));
    assert_has(last_named(&recording.trace.device_ops(), "add"), json!({"state": "finished"}));
    assert_eq!(recording.trace.health()["unfinished_device_ops"], 1000);
}
