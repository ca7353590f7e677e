//! Recording only a stretch of a run.

use crate::support::{Fields, Recording, Session, assert_mentions, c_program, names, wait_until};

/// It accounts for every call, says why some are missing, and finds no leak in what it did not see.
fn assert_honest(recording: &Recording, option: &str) {
    let (health, made) = (recording.trace.health(), recording.own_counts().values().sum::<u64>());
    assert_eq!(recording.trace.calls().len() as i64 + health.int("filtered_calls"), made as i64);
    assert_mentions(&health["notes"].to_string(), &[option]);
    recording.trace.assert_complete();
    let findings = recording.trace.command(&["check", "--json"]).succeed().json();
    assert!(findings.list("findings").iter().all(|finding| finding["rule"] != "leak"));
}

#[test]
fn a_limit_keeps_just_the_first_calls_and_their_kernels() {
    let recording = Recording::with(&["--max-calls", "30"], &c_program("phases").arg("300"));
    assert_honest(&recording, "--max-calls 30");
    let calls = recording.trace.calls();
    assert_eq!((calls.len(), names(&calls)[0]), (30, "clGetPlatformIDs"));
    // Ten calls set it up, and then each launch has its clFinish.
    assert_eq!(recording.trace.kernel_counts()["add"], 10);
}

#[test]
fn calls_that_a_filter_leaves_out_do_not_count_toward_the_limit() {
    let options = ["--kernel", "add", "--max-calls", "30"];
    assert_eq!(Recording::with(&options, &c_program("phases").arg("300")).trace.calls().len(), 30);
}

#[test]
fn a_delay_leaves_out_the_start_and_still_names_the_kernels() {
    let session = Session::new();
    let program = c_program("phases").arg("100000");
    let recorder =
        session.command(&["--delay", "1s", "--exclude-function", "clFinish"], &program).start();
    wait_until("a kernel is recorded", || {
        session.trace.command(&["print", "--device"]).run().stdout.contains("kernel")
    });
    recorder.signal(libc::SIGTERM);
    recorder.finish();
    let (calls, summary) = (session.trace.calls(), session.trace.summary());
    assert!(calls[0].int("start_ns") - summary["runs"][0].int("start_ns") >= 1_000_000_000);
    assert!(!names(&calls).contains(&"clFinish"));
    assert_eq!(session.trace.kernel_counts().into_keys().collect::<Vec<_>>(), ["add"]);
}

#[test]
fn after_its_duration_the_program_runs_on_unrecorded() {
    let recording = Recording::with(&["--duration", "1ns"], &c_program("phases").arg("2000"));
    assert_honest(&recording, "--duration");
    assert!(
        recording.run.stdout.contains("done")
            && !names(&recording.trace.calls()).contains(&"clReleaseContext")
    );
}
