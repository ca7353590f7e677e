//! Looking at a running recording, and pausing it, from outside and from within.

use std::os::unix::fs::PermissionsExt;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::support::*;

/// The status of a program that hangs, once it has the call's line.
fn hang(job: &mut Steered) -> Value {
    job.step("add 10");
    job.recorder.send("hang\n");
    wait_until("the hang shows", || {
        let status = job.status();
        let call = &status["threads"][0]["calls"][0];
        call["name"] == "clFinish" && !call["site"].is_null()
    });
    job.status()
}

#[test]
fn status_names_the_call_that_hangs_and_the_work_that_it_waits_for() {
    let rings = Folder::new();
    let mut job = Steered::start(&rings, &[]);
    let status = hang(&mut job);
    let call = json!({"name": "clFinish", "args": {"command_queue": job.shown("s->queue")}});
    let pid: u32 = job.shown("getpid()").parse().unwrap();
    assert_has(
        &status,
        json!({
            "paused": false, "recorder_pid": job.recorder.pid(), "trace": job.session.trace.path,
            "threads": [{"pid": pid, "calls": [call]}],
            "outstanding": [{"name": "negate", "count": 3}],
            "device": [{"name": "add", "count": 10}],
        }),
    );
    assert_at_mark(&status["threads"][0]["calls"][0]["site"], "steered.c", "hang");
    let age = |status: &Value| status["threads"][0]["calls"][0].int("age_ns");
    assert!(age(&job.status()) > age(&status));

    let text = job.command(&["status"]).succeed().stdout;
    let line = format!("steered.c:{}", line_of("steered.c", "hang"));
    for words in ["clFinish(", "negate", &line] {
        assert_mentions(&text, &[words]);
    }
}

#[test]
fn status_counts_every_call_so_far_and_its_rate_falls_to_zero() {
    let rings = Folder::new();
    let mut job = Steered::start(&rings, &[]);
    let before = job.status().int("calls");
    job.step("flood 5000");
    assert_eq!(job.status().int("calls"), before + 5001);
    wait_until("there is a rate", || {
        job.step("flood 1");
        job.status().int("calls_per_second") > 0
    });
    wait_until("the rate is zero", || {
        std::thread::sleep(Duration::from_millis(100));
        job.status().int("calls_per_second") == 0
    });
}

#[test]
fn on_a_terminal_status_goes_on_until_the_recording_ends() {
    let rings = Folder::new();
    let mut job = Steered::start(&rings, &[]);
    let viewer = job.command(&["status"]).on_a_terminal().start();
    wait_until("there is a page", || viewer.stdout().contains("a second"));
    job.step("negate 1");
    wait_until("a later page has the kernel", || viewer.stdout().contains("negate"));
    job.finish();
    let shown = viewer.finish();
    shown.assert_exit(0);
    assert_mentions(&shown.stdout, &["has ended"]);
}

#[test]
fn a_recording_is_found_by_its_trace_or_a_pid_and_never_guessed() {
    let rings = Folder::new();
    let [mut one, mut other] = [(); 2].map(|()| Steered::start(&rings, &[]));
    let refused = one.command(&["stop"]).run();
    refused.assert_exit(2);
    for job in [&one, &other] {
        assert_mentions(&refused.stderr, &[&job.session.trace.path]);
        for name in ["run.actrace".into(), job.recorder.pid().to_string(), job.shown("getpid()")] {
            let status = job.command(&["status", "--json", &name]).succeed().json();
            assert_has(&status, json!({"trace": job.session.trace.path, "paused": false}));
        }
    }
    one.command(&["status", "absent.actrace"]).run().assert_exit(2);
    for name in rings.names() {
        let mode = std::fs::metadata(rings.path(&name)).unwrap().permissions().mode();
        assert_eq!(mode & 0o777, 0o700, "only the owner can reach it");
    }

    other.recorder.signal(libc::SIGKILL);
    other.recorder.wait();
    assert_eq!(one.status()["trace"], one.session.trace.path);
    one.finish();
    assert_mentions(&one.command(&["status"]).run().stderr, &["no recording"]);
}

#[test]
fn a_pause_leaves_out_its_calls_and_gives_no_false_leak_or_idle_time() {
    let rings = Folder::new();
    let mut job = Steered::start(&rings, &[]);
    let began = Instant::now();
    job.step("add 3");
    job.command(&["stop"]).succeed();
    let stopped = Instant::now();
    job.step("negate 5");
    assert_eq!(job.status()["paused"], true);
    std::thread::sleep(Duration::from_millis(200));
    let pause = stopped.elapsed().as_nanos() as i64;
    job.command(&["start"]).succeed();
    job.step("add 4");
    let outside = began.elapsed().as_nanos() as i64 - pause;
    job.command(&["stop"]).succeed();
    job.step("release");

    let trace = job.finish();
    trace.assert_complete();
    assert_eq!(trace.kernel_counts(), counts([("add", 7)]));
    let summary = trace.summary();
    assert_has(&summary["health"], json!({"pauses": 2, "filtered_calls": 6 + 6}));
    assert!(summary["health"].int("paused_ns") >= pause);
    assert_mentions(&trace.output(&["summary"]), &["paused 2 times"]);

    let ops = trace.device_ops();
    let span = |first: usize, last: usize| ops[last].int("end_ns") - ops[first].int("start_ns");
    let gaps = trace.command(&["gaps", "--json"]).succeed().json();
    for span_ns in [summary.int("device_span_ns"), gaps["devices"][0].int("span_ns")] {
        assert_eq!(span_ns, span(0, 2) + span(3, 6));
        assert!(span_ns < outside);
    }
    assert!(!trace.output(&["check", "--json"]).contains(r#""rule": "leak""#));
}

#[test]
fn a_recording_that_starts_paused_knows_the_names_of_earlier_kernels() {
    let rings = Folder::new();
    let mut job = Steered::start(&rings, &["--paused"]);
    job.step("add 3");
    job.command(&["start"]).succeed();
    job.step("negate 2");
    let trace = job.finish();
    assert_eq!(trace.call_counts(), counts([("clEnqueueNDRangeKernel", 2), ("clFinish", 1)]));
    assert_eq!(trace.kernel_counts(), counts([("negate", 2)]));
}

#[test]
fn a_duration_runs_from_the_first_start_and_then_is_final() {
    let rings = Folder::new();
    let mut job = Steered::start(&rings, &["--paused", "--duration", "1ms"]);
    job.command(&["start"]).succeed();
    wait_until("it has closed", || job.status()["paused"] == true);
    let refused = job.command(&["start"]).run();
    refused.assert_exit(2);
    assert_mentions(&refused.stderr, &["--duration"]);
    job.step("add 3");
    assert_eq!(job.finish().call_counts(), counts([]));
}

#[test]
fn a_snapshot_has_all_up_to_then_and_the_recording_goes_on() {
    let rings = Folder::new();
    let mut job = Steered::start(&rings, &[]);
    job.step("add 3");
    job.command(&["snapshot"]).succeed();
    job.step("negate 2");
    job.command(&["snapshot", "-o", "run.actrace", "--force"]).run().assert_exit(2);
    assert_eq!(job.finish().kernel_counts(), counts([("add", 3), ("negate", 2)]));

    let snapshot = Trace::at(&job.session.folder.path("run-snapshot.actrace"));
    snapshot.assert_complete();
    assert_eq!(snapshot.kernel_counts(), counts([("add", 3)]));
    assert_mentions(&snapshot.notes(), &["snapshot"]);
    assert!(!snapshot.output(&["check", "--json"]).contains(r#""rule": "leak""#));
}

#[test]
fn a_snapshot_lasts_until_it_is_taken_though_nothing_has_happened() {
    let rings = Folder::new();
    let job = Steered::start(&rings, &["--paused"]);
    job.command(&["snapshot", "-o", "early.actrace"]).succeed();
    let summary = Trace::at(&job.session.folder.path("early.actrace")).summary();
    assert!((1..=summary["runs"][0].int("wall_ns")).contains(&summary["health"].int("paused_ns")));
}

#[test]
fn a_snapshot_of_a_hang_has_the_call_and_the_kernels() {
    let rings = Folder::new();
    let mut job = Steered::start(&rings, &[]);
    hang(&mut job);
    job.command(&["snapshot", "-o", "hung.actrace"]).succeed();
    let expected = json!({
        "cut_short": false, "unfinished_calls": [{"name": "clFinish"}],
        "unfinished_device_ops": 3, "unfinished_device": [{"name": "negate", "count": 3}],
    });
    assert_has(&Trace::at(&job.session.folder.path("hung.actrace")).health(), expected);
}

#[test]
fn python_starts_and_stops_at_the_very_call() {
    let program = python_with_packages("steering", "start_and_stop");
    program.succeed();
    let recording = Recording::with(&["--paused"], &program);
    assert_eq!(recording.trace.kernel_counts(), counts([("add", 3)]));
    assert_has(&recording.trace.health(), json!({"complete": true, "pauses": 4}));
}

#[test]
fn a_trigger_records_just_the_inside_of_its_range_however_that_is_made() {
    let recording =
        Recording::with(&["--trigger", "step"], &python_with_packages("steering", "steps"));
    assert_eq!(recording.trace.kernel_counts(), counts([("add", 8)]));
    assert_has(&recording.trace.health(), json!({"complete": true, "pauses": 7}));
}
