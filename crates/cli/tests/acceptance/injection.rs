//! `record --inject`.

use serde_json::{Value, json};

use crate::support::*;

fn record(faults: &[&str]) -> Recording {
    let options: Vec<_> = faults.iter().flat_map(|fault| ["--inject", fault]).collect();
    Recording::with(&options, &c_program("subscribed").arg("buffers"))
}

#[test]
fn the_third_call_fails_and_the_trace_marks_it() {
    let recording = record(&["clCreateBuffer:error=CL_OUT_OF_RESOURCES:when=3"]);
    assert_eq!(recording.run.all_shown("status"), [0, -5, 0, 0, 0, 1]);
    assert_eq!(recording.run.all_shown("made"), [1, 0, 1, 1, 1, 1]);
    recording.assert_whole(counts([("add", 3)]));
    let mut marked = recording.trace.calls();
    marked.retain(|call| call.get("injected").is_some());
    let expected = json!([{
        "name": "clCreateBuffer", "injected": "error", "failed": true,
        "result": "CL_OUT_OF_RESOURCES", "returned": null, "args": {"size": 64},
        "site": {"function": "buffers"},
    }]);
    assert_has(&marked.into(), expected);
    assert_eq!(recording.trace.output(&["print"]).matches("(injected error)").count(), 1);
    let sql = "SELECT name FROM calls WHERE injected = 'error'";
    assert_eq!(
        recording.trace.output(&["query", "--sql", sql]).matches("clCreateBuffer").count(),
        1
    );
    assert_mentions(&recording.trace.notes(), &["ran with --inject clCreateBuffer:error"]);
}

#[test]
fn when_chooses_calls_as_strace_does() {
    // The set-up makes the first call.
    let cases = [
        ("2..4", [0, 0, 0, 1, 1, 1]),
        ("6+", [1, 1, 1, 1, 0, 0]),
        ("3+2", [1, 0, 1, 0, 1, 0]),
        ("2..6+3", [0, 1, 1, 0, 1, 1]),
    ];
    for (when, made) in cases {
        let run = record(&[&format!("clCreateBuffer:when={when}:error=-5")]).run;
        assert_eq!(run.all_shown("made"), made, "{when}");
    }
}

#[test]
fn a_launch_that_is_made_to_fail_never_reaches_the_device() {
    let recording = record(&["clEnqueueNDRange*:error=CL_INVALID_KERNEL:when=2"]);
    assert_eq!(recording.run.all_shown("launched"), [0, -48, 0]);
    assert_eq!(recording.run.shown("sum"), 2);
    recording.assert_whole(counts([("add", 2)]));
}

#[test]
fn a_delay_lies_inside_the_call_which_is_still_made() {
    let recording = record(&["clFinish,clEnqueueNDRangeKernel:delay=30ms", "clFinish:delay=20ms"]);
    recording.run.assert_same_as(&c_program("subscribed").arg("buffers").succeed());
    recording.assert_whole(counts([("add", 3)]));
    let calls = recording.trace.calls();
    for (name, least) in [("clFinish", 49_000_000), ("clEnqueueNDRangeKernel", 29_000_000)] {
        let call = last_named(&calls, name);
        assert_has(call, json!({"injected": "delay", "result": "CL_SUCCESS"}));
        assert!(call.int("end_ns") - call.int("start_ns") >= least, "{call}");
    }
}

#[test]
fn faults_do_not_depend_on_what_is_recorded() {
    let fault = ["--inject", "clFinish:error=CL_OUT_OF_RESOURCES"];
    for leaving_out in ["--paused", "--exclude-function=clFinish"] {
        let program = c_program("subscribed").arg("buffers");
        let recording = Recording::with(&[fault[0], fault[1], leaving_out], &program);
        assert_eq!(recording.run.shown("finished"), -5);
        assert_eq!(named(&recording.trace.calls(), "clFinish"), Vec::<&Value>::new());
    }
}

#[test]
fn a_fault_that_makes_no_sense_is_refused_before_the_program_starts() {
    let cases = [
        ("clCreateBufer:error=CL_OUT_OF_RESOURCES", "nearest name is `clCreateBuffer`"),
        ("clFinish:error=CL_OUT_OF_RESOURCE", "nearest name is `CL_OUT_OF_RESOURCES`"),
        ("clFinish:eror=-5", "nearest name is `error`"),
        ("clFinish:error=CL_SUCCESS", "is no error"),
        ("clFinish", "clFinish:delay=5ms"),
        ("clFinish:when=3", "no error and no delay"),
        ("clFinish:delay=5", "a unit"),
        ("clFinish:delay=5ms:when=0", "write `when` as"),
        ("clFinish:delay=5ms:when=4..2", "write `when` as"),
        ("clFinish:delay=5ms:delay=1s", "given twice"),
        ("clSVMAlloc:error=-5", "error=NULL"),
        ("clSVMFree:error=-5", "no way to report"),
    ];
    for (fault, reason) in cases {
        let run =
            Recording::however_it_ends(&["--inject", fault], &Program::shell("echo started")).run;
        run.assert_exit(125);
        assert_mentions(&run.stderr, &[reason]);
        assert_eq!(run.stdout, "");
    }
}
