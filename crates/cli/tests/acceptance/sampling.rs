//! `--device-sample`: every call, and the device only in windows.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use serde_json::json;

use crate::support::*;

const LAUNCHES: i64 = 2000;

static SAMPLED: LazyLock<Recording> = LazyLock::new(|| {
    Recording::with(&["--device-sample", "40%"], &c_program("phases").arg(&LAUNCHES.to_string()))
});

#[test]
fn every_call_is_kept_and_the_launches_between_windows_are_counted_and_not_missed() {
    SAMPLED.assert_has_every_call();
    let (health, timed) = (SAMPLED.trace.health(), SAMPLED.trace.device_ops().len() as i64);
    let sample = json!({"timed_launches": timed, "untimed_launches": LAUNCHES - timed});
    assert_has(&health, json!({"complete": true, "device_sample": sample}));
    assert!((1..LAUNCHES).contains(&timed), "{timed}");
}

#[test]
fn totals_are_scaled_up_to_all_launches_and_called_estimates() {
    let (trace, summary) = (&SAMPLED.trace, SAMPLED.trace.summary());
    let times = trace.device_ops().into_iter().map(|op| op.int("end_ns") - op.int("start_ns"));
    let mean = times.clone().sum::<i64>() / times.count() as i64;
    let tree = trace.command(&["tree", "--json"]).succeed().json();
    let diff = trace.command(&["diff", "--json", &trace.path]).succeed().json();
    assert_has(&summary["device"], json!([{"name": "add", "count": LAUNCHES}]));
    assert_eq!([tree["root"].int("count"), diff["after"].int("kernels")], [LAUNCHES; 2]);
    let summed = diff["summed_kernel_time"].int("after_ns");
    for total in [summary["device"][0].int("total_ns"), tree["root"].int("device_ns"), summed] {
        assert!((total / LAUNCHES).abs_diff(mean) <= 1, "{total} for a mean of {mean}");
    }
    assert_mentions(&trace.output(&["summary"]), &["Kernel (estimated)"]);
    assert_mentions(&trace.output(&["tree"]), &["(estimated)"]);
    assert_mentions(&trace.output(&["diff", &trace.path]), &["estimates"]);
    for command in ["gaps", "check", "print"] {
        assert_mentions(&trace.command(&[command]).succeed().stderr, &["of the windows alone"]);
    }
}

#[test]
fn the_time_between_windows_is_not_idle() {
    let (trace, ops) = (&SAMPLED.trace, SAMPLED.trace.device_ops());
    let timed: BTreeSet<_> = ops.iter().map(|op| op.int("launch_start_ns")).collect();
    let (first, last) = (*timed.first().unwrap(), ops.last().unwrap().int("end_ns"));
    let calls = trace.calls();
    let starts = named(&calls, "clEnqueueNDRangeKernel").into_iter().map(|it| it.int("start_ns"));
    let starts: Vec<_> =
        starts.filter(|start| start >= &first && Some(start) <= timed.last()).collect();
    let untimed = starts.windows(2).filter(|pair| pair.iter().all(|it| !timed.contains(it)));
    let untimed: i64 = untimed.map(|pair| pair[1] - pair[0]).sum();
    let in_windows = last - first - untimed;
    assert!(untimed > 0);

    let gaps = trace.command(&["gaps", "--json"]).succeed().json();
    assert!(gaps.text("headline").starts_with("In the timed windows"), "{gaps}");
    assert!((1..=in_windows).contains(&gaps["devices"][0].int("span_ns")), "{in_windows}: {gaps}");
    assert_eq!(trace.summary()["device_span_ns"], gaps["devices"][0]["span_ns"]);
    let check = trace.command(&["check", "--json"]).succeed().json();
    for finding in check.list("findings").iter().filter(|it| it["rule"] == "idle-device") {
        assert!(finding.int("time_ns") <= in_windows, "{in_windows}: {finding}");
    }
}

/// It may have run between the windows on the other side.
#[test]
fn a_kernel_that_no_window_saw_has_not_vanished() {
    let rings = Folder::new();
    let mut job = Steered::start(&rings, &[]);
    job.step("negate 2000");
    let diff = SAMPLED.trace.command(&["diff", "--json", &job.finish().path]).succeed().json();
    assert_has(last_named(diff.list("rows"), "negate"), json!({"verdict": "noise"}));
}

#[test]
fn launches_that_keep_dropped_are_in_no_estimate() {
    let rings = Folder::new();
    let mut job = Steered::start(&rings, &["--device-sample", "40%", "--keep", "1MB"]);
    let straddle_a_window = |job: &mut Steered, kernel: &str| {
        let (untimed_before, mut launches) = (job.status().int("untimed_launches"), 0);
        wait_until("some launches are timed and some are not", || {
            job.step(&format!("{kernel} 100"));
            launches += 100;
            (1..launches).contains(&(job.status().int("untimed_launches") - untimed_before))
        });
        launches
    };
    straddle_a_window(&mut job, "negate");
    wait_until("the start is dropped", || {
        job.step("flood 100000");
        !job.session.trace.output(&["print", "--function", "clEnqueue*"]).contains("negate")
    });
    let kept = straddle_a_window(&mut job, "add");
    let trace = job.finish();
    let sample = &trace.health()["device_sample"];
    assert_eq!(sample.int("timed_launches") + sample.int("untimed_launches"), kept);
    assert_eq!(trace.kernel_counts(), counts([("add", kept as u64)]));
    let sql = "SELECT untimed_launches + (SELECT count(*) FROM device_ops) FROM traces \
               WHERE discarded_calls > 0 AND discarded_device_ops > 0";
    let answer = trace.output(&["query", "--format", "csv", "--sql", sql]);
    assert_eq!(answer.lines().nth(1), Some(&*kept.to_string()));
}

#[test]
fn a_run_that_timed_nothing_passes_no_gate() {
    let rings = Folder::new();
    let mut job = Steered::start(&rings, &["--device-sample", "0.1%"]);
    // The first window is then over, and the next is minutes away.
    std::thread::sleep(std::time::Duration::from_millis(300));
    job.status();
    job.status();
    job.step("add 5");
    let (late, timely) = (&job.finish().path, &SAMPLED.trace.path);
    for [before, after] in [[timely, late], [late, timely]] {
        let gate = acceltrace(&["diff", "--json", "--fail-over", "5%", before, after]).succeed();
        assert_mentions(gate.json()["gate"].text("reason"), &["timed no work"]);
    }
}

#[test]
fn a_share_that_is_not_a_percentage_is_refused() {
    for share in ["0.1", "0%", "101%", "NaN%"] {
        let outcome = acceltrace(&["record", "--device-sample", share, "--", "true"]).run();
        outcome.assert_exit(125);
        assert_mentions(&outcome.stderr, &["such as 10%"]);
    }
}
