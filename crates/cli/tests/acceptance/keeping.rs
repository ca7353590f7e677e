//! `--keep`: only the end of the run, in bounded space.

use std::fs;
use std::os::unix::fs::MetadataExt;

use serde_json::json;

use crate::support::*;

fn disk_used(folder: &Folder) -> u64 {
    let size = |name: &String| fs::metadata(folder.path(name)).map_or(0, |file| file.len());
    folder.names().iter().map(size).sum()
}

fn discarded(trace: &Trace) -> u64 {
    trace.health().int("discarded_calls") as u64
}

/// Every call is either in the trace or counted as dropped from its start.
#[track_caller]
fn assert_keeps_the_end_of(trace: &Trace, calls: u64) {
    assert!(discarded(trace) > 0);
    assert_eq!(discarded(trace) + trace.call_counts().values().sum::<u64>(), calls);
    assert_eq!(trace.kernel_counts(), counts([("negate", 2)]));
    assert_has(&trace.health(), json!({"damaged_bytes": 0, "dropped_records": 0}));
}

/// Runs kernels, floods until the file has been replaced, and runs others.
fn overflow(rings: &Folder, keep: &str, flood: u64, at_most: u64) -> Steered {
    let mut job = Steered::start(rings, &["--keep", keep]);
    job.step("add 3");
    let inode = |job: &Steered| fs::metadata(&job.session.trace.path).unwrap().ino();
    for _replacement in 0..2 {
        let before = inode(&job);
        wait_until("the trace is replaced", || {
            job.step(&format!("flood {flood}"));
            job.status();
            assert!(disk_used(&job.session.folder) <= at_most);
            std::thread::sleep(std::time::Duration::from_millis(10));
            inode(&job) != before
        });
    }
    job.step("negate 2");
    job
}

#[test]
fn a_size_bounds_the_disk_and_the_trace_has_the_end_with_its_names() {
    let rings = Folder::new();
    let mut job = overflow(&rings, "1MB", 30_000, 3_000_000);
    let calls = job.status().int("calls") as u64;
    job.command(&["snapshot", "-o", &rings.path("snapshot.actrace")]).succeed();
    assert_keeps_the_end_of(&Trace::at(&rings.path("snapshot.actrace")), calls);

    job.step("release");
    let trace = job.finish();
    assert_keeps_the_end_of(trace, calls + 6);
    trace.assert_complete();
    assert_mentions(&trace.output(&["summary"]), &["only the end"]);
    assert_mentions(&trace.output(&["check", "--json"]), &["lacks some calls"]);
    assert_eq!(job.session.folder.names(), ["run.actrace"]);
    assert!((500_000..=1_001_000).contains(&disk_used(&job.session.folder)));
}

#[test]
fn a_time_keeps_at_least_that_long() {
    let rings = Folder::new();
    let mut job = overflow(&rings, "1s", 5, u64::MAX);
    let calls = job.status().int("calls") as u64;
    let trace = job.finish();
    assert_keeps_the_end_of(trace, calls);
    let kept = trace.calls();
    let first = &kept[0];
    assert_ne!(first["name"], "clGetPlatformIDs");
    let run = &trace.summary()["runs"][0];
    assert!(run.int("start_ns") + run.int("wall_ns") - first.int("start_ns") >= 1_000_000_000);
}

#[test]
fn after_a_kill_of_the_recorder_the_end_is_there_and_the_rings_are_added() {
    let rings = Folder::new();
    let mut job = overflow(&rings, "1MB", 30_000, 3_000_000);
    let calls = job.status().int("calls") as u64;
    job.recorder.signal(libc::SIGKILL);
    job.recorder.wait();
    job.step("flood 100");
    assert_keeps_the_end_of(&job.session.trace, calls + 101);
    assert_eq!(job.session.folder.names(), ["run.actrace"]);
}

#[test]
fn a_run_that_fits_is_kept_whole() {
    let recording = Recording::with(&["--keep", "1h"], &c_program("family").arg("work"));
    recording.assert_whole(counts([("add", 10)]));
    assert_eq!(discarded(&recording.trace), 0);
}

#[test]
fn an_amount_that_is_unclear_or_an_output_that_cannot_be_replaced_is_refused_at_once() {
    let folder = Folder::new();
    for amount in ["30", "10kB", "1ms", "much"] {
        let run = acceltrace(&["record", "--keep", amount, "--", "echo", "started"]).run();
        run.assert_exit(125);
        assert_mentions(&run.stderr, &["200MB"]);
    }
    let record =
        acceltrace(&["record", "--keep", "1s", "--force", "-o", "pipe", "--", "echo", "started"]);
    let run =
        Program::shell(r#"mkfifo pipe; cat pipe & "$@""#).running(&record).in_folder(&folder).run();
    run.assert_exit(125);
    assert_eq!(run.stdout, "");
    assert_mentions(&run.stderr, &["plain file"]);
}
