//! `diff`: exact figures on made-up traces, and the gate on real runs.

use std::fs;

use serde_json::{Value, json};

use crate::support::foreign::{kineto_event as event, kineto_file, shared_trace};
use crate::support::{
    Fields, Folder, Outcome, Program, Recording, Steered, acceltrace, assert_has, assert_mentions,
    c_program, names,
};

/// A program of 100 steps. Each runs kernels of these names and lengths in microseconds, and a copy.
#[derive(Clone, Copy)]
struct Steps<'a> {
    kernels: &'a [(&'a str, f64)],
    /// Of each kernel's length, the share that it varies by.
    spread: f64,
    /// The kernels of a step start together.
    overlap: bool,
    pause: f64,
    bytes: u64,
}

const BASE: Steps = Steps {
    kernels: &[("big", 900.0), ("small", 100.0)],
    spread: 0.0,
    overlap: false,
    pause: 50.0,
    bytes: 1000,
};

impl Steps<'_> {
    fn write(self, folder: &Folder, name: &str) -> String {
        let (mut events, mut now) = (Vec::new(), 100.0);
        for step in 0..100u32 {
            let (began, scale) = (now, 1.0 + self.spread * f64::from(step * 37 % 100) / 100.0);
            let kernels =
                self.kernels.iter().map(|&(name, length)| ("kernel", name, length * scale));
            for (category, name, length) in kernels.chain([("gpu_memcpy", "Memcpy HtoD", 10.0)]) {
                let (call, bytes) = if category == "kernel" {
                    ("cudaLaunchKernel", 0)
                } else {
                    ("cudaMemcpyAsync", self.bytes)
                };
                let (id, start) = (events.len() + 1, if self.overlap { began } else { now });
                events.push(event("cuda_runtime", call, [start, 0.0], json!({"correlation": id})));
                events.push(event(
                    category,
                    name,
                    [start, length],
                    json!({"device": 0, "correlation": id, "bytes": bytes}),
                ));
                now = f64::max(now, start + length);
            }
            now += self.pause;
            events.push(event(
                "user_annotation",
                &format!("ProfilerStep#{step}"),
                [began, now - began],
                json!({}),
            ));
            events.push(event(
                "python_function",
                "train.py(7): step",
                [began, now - began],
                json!({}),
            ));
        }
        folder.write(name, kineto_file(&events).to_string())
    }
}

fn gate(before: &str, after: &str) -> Outcome {
    acceltrace(&["diff", "--json", "--fail-over", "5%", before, after]).run()
}

fn compare(before: Steps, after: Steps) -> (Value, Outcome) {
    let folder = Folder::new();
    let outcome = gate(&before.write(&folder, "before.json"), &after.write(&folder, "after.json"));
    (outcome.json(), outcome)
}

#[track_caller]
fn row<'a>(diff: &'a Value, group: &str, name: &str) -> &'a Value {
    let found = diff.list("rows").iter().find(|row| row["group"] == group && row["name"] == name);
    found.unwrap_or_else(|| panic!("no {group} {name} in {diff}"))
}

#[test]
fn each_kernel_call_range_and_line_has_its_change_in_count_time_and_bytes() {
    let after =
        Steps { kernels: &[("big", 450.0), ("new", 20.0), ("new", 20.0)], bytes: 3000, ..BASE };
    let (diff, outcome) = compare(BASE, after);
    outcome.assert_exit(0);
    let time = |before: u64, after: u64| json!({"before_ns": before * 100_000, "after_ns": after * 100_000, "verdict": "less"});
    assert_has(
        &diff,
        json!({"wall": time(1060, 550), "device_busy": time(1010, 500), "summed_kernel_time": time(1000, 490)}),
    );
    assert_mentions(diff.text("headline"), &["faster"]);
    assert_has(row(&diff, "kernel", "big"), time(900, 450));
    assert_has(
        row(&diff, "kernel", "small"),
        json!({"verdict": "vanished", "before": {"count": 100}}),
    );
    assert_has(
        row(&diff, "kernel", "new"),
        json!({"verdict": "appeared", "after": {"count": 200}}),
    );
    assert_has(row(&diff, "range", "ProfilerStep"), time(1060, 550));
    assert_has(row(&diff, "range_on_device", "ProfilerStep"), time(1010, 500));
    assert_has(row(&diff, "line_on_device", "train.py:7 step"), time(1010, 500));
    assert_has(
        row(&diff, "line", "train.py:7 step"),
        json!({"before": {"count": 300}, "after": {"count": 400}}),
    );
    let bytes =
        json!({"verdict": "same", "before": {"bytes": 100_000}, "after": {"bytes": 300_000}});
    assert_has(row(&diff, "command", "cudaMemcpyAsync (host to device)"), bytes.clone());
    assert_has(row(&diff, "call", "cudaMemcpyAsync"), bytes);
}

#[test]
fn one_slower_kernel_fails_the_gate_though_the_totals_hide_it() {
    let before = Steps { spread: 0.1, ..BASE };
    let (diff, outcome) =
        compare(before, Steps { kernels: &[("big", 900.0), ("small", 130.0)], ..before });
    outcome.assert_exit(1);
    assert_eq!(names(diff["gate"].list("regressions")), ["small"]);
}

#[test]
fn a_kernel_that_slows_only_at_its_largest_size_fails_the_gate() {
    let folder = Folder::new();
    let with_largest = |length: f64| {
        let launch = |number: u32| {
            let (groups, length) =
                if number.is_multiple_of(10) { (4096, length) } else { (1, 10.0) };
            let args = json!({"device": 0, "grid": [groups, 1, 1], "block": [64, 1, 1]});
            event("kernel", "attention", [f64::from(number) * 5000.0, length], args)
        };
        let events: Vec<_> = (1..=200).map(launch).collect();
        folder.write(&format!("{length}.json"), kineto_file(&events).to_string())
    };
    gate(&with_largest(1000.0), &with_largest(1300.0)).assert_exit(1);
}

#[test]
fn many_new_kernels_fail_the_gate_though_each_is_small() {
    let names: Vec<_> = (0..20).map(|number| format!("new{number}")).collect();
    let new = names.iter().map(|name| (name.as_str(), 10.0));
    let kernels: Vec<_> = BASE.kernels.iter().copied().chain(new).collect();
    let (diff, outcome) = compare(BASE, Steps { kernels: &kernels, ..BASE });
    outcome.assert_exit(1);
    assert_eq!(diff["summed_kernel_time"]["verdict"], "more");
}

#[test]
fn a_slower_host_fails_the_gate_by_elapsed_time_alone() {
    let (diff, outcome) = compare(BASE, Steps { pause: 400.0, ..BASE });
    outcome.assert_exit(1);
    assert_eq!(names(diff["gate"].list("regressions")), ["wall time", "device span"]);
}

#[test]
fn a_difference_within_the_spread_is_too_noisy_to_judge() {
    let before = Steps { spread: 1.0, ..BASE };
    let (diff, outcome) = compare(before, Steps { spread: 1.3, ..before });
    outcome.assert_exit(0);
    assert_has(
        &diff,
        json!({"gate": {"outcome": "too_noisy"}, "summed_kernel_time": {"verdict": "noise"}}),
    );
    assert_eq!(compare(before, before).0["gate"]["outcome"], "pass");
}

#[test]
fn less_summed_kernel_time_in_the_same_elapsed_time_is_no_win() {
    let before = Steps { kernels: &[("long", 900.0), ("beside", 800.0)], overlap: true, ..BASE };
    let (diff, _) =
        compare(before, Steps { kernels: &[("long", 900.0), ("beside", 300.0)], ..before });
    assert_has(
        &diff,
        json!({"wall": {"verdict": "same"}, "summed_kernel_time": {"verdict": "less"}}),
    );
    assert_mentions(diff.text("headline"), &["no change"]);
}

#[test]
fn the_real_nsight_pair_is_no_win() {
    let pair = ["nsys-before.sqlite.gz", "nsys-after.sqlite.gz"].map(shared_trace);
    let [Some(before), Some(after)] = pair else { return };
    let text = acceltrace(&["diff", &before.path, &after.path]).succeed().stdout;
    assert!(text.starts_with("No change in elapsed time"), "{text}");
    assert_mentions(&text, &["4,010 kernels before, and 3,587 after"]);
}

#[test]
fn a_trace_that_was_cut_short_is_not_judged() {
    let folder = Folder::new();
    let whole = BASE.write(&folder, "whole.json");
    let cut = folder.write("cut.json", &folder.read("whole.json")[..50_000]);
    for outcome in [gate(&whole, &cut), gate(&cut, &whole)] {
        outcome.assert_exit(0);
        assert_eq!(outcome.json()["gate"]["outcome"], "incomplete");
        assert_mentions(&outcome.stderr, &["cut short"]);
    }
}

#[test]
fn runs_that_are_not_alike_are_not_judged() {
    let program = c_program("phases").arg("20");
    let (whole, shell) = (Recording::of(&program), Program::shell("\"$@\"; exit 3"));
    let crashed = Recording::however_it_ends(&[], &shell.running(&program));
    let filtered = Recording::with(&["--function", "clFinish"], &program);
    for (before, after, options, reason) in [
        (&whole, &crashed, &[][..], "different ways"),
        (&crashed, &whole, &[], "different ways"),
        (&filtered, &whole, &[], "different filters"),
        (&whole, &whole, &["--from", "1h"], "no call"),
    ] {
        let words =
            ["diff", "--json", "--fail-over", "1000000%", &before.trace.path, &after.trace.path];
        let gate = acceltrace(&words).args(options).succeed().json()["gate"].take();
        assert_eq!(gate["outcome"], "incomplete", "{reason}");
        assert_mentions(gate.text("reason"), &[reason]);
    }
}

#[test]
fn limits_that_cut_nothing_and_the_order_of_filters_do_not_stop_the_gate() {
    let record = |options: &[&str]| Recording::with(options, &c_program("phases").arg("20"));
    for (one, other) in [
        (&["--duration", "1h"][..], &["--max-calls", "1000000"][..]),
        (&["--function", "clFinish,clEnq*"], &["--function", "clEnq*,clFinish"]),
    ] {
        let gate = gate(&record(one).trace.path, &record(other).trace.path).json();
        assert_eq!(gate["gate"]["reason"], Value::Null);
    }
}

#[test]
fn stretches_of_time_are_judged_by_what_each_kernel_takes() {
    let stretch = |launches: u32| {
        let rings = Folder::new();
        let mut job = Steered::start(&rings, &["--delay", "1h"]);
        job.command(&["start"]).succeed();
        job.step(&format!("add {launches}"));
        job.finish();
        job.session
    };
    let (few, many) = (stretch(20), stretch(20_000));
    let words = ["diff", "--json", "--fail-over", "10000%", &few.trace.path, &many.trace.path];
    let diff = acceltrace(&words).succeed().json();
    assert_has(
        &diff,
        json!({"after": {"kernels": 20_000}, "gate": {"regressions": [], "reason": null}}),
    );
}

#[test]
fn with_several_runs_noise_is_what_differs_between_them() {
    let side = |lengths: &[f64]| {
        let folder = Folder::new();
        for &length in lengths {
            Steps { kernels: &[("only", length)], ..BASE }
                .write(&folder, &format!("{length}.json"));
        }
        folder
    };
    let before = side(&[100.0, 105.0, 130.0]);
    let against = |after: Folder| {
        acceltrace(&["diff", "--runs", "--fail-over=5", before.root(), after.root()]).run()
    };
    assert_mentions(&against(side(&[102.0, 125.0, 128.0])).stdout, &["Too noisy to judge: these"]);
    against(side(&[140.0, 150.0, 160.0])).assert_exit(1);
    against(side(&[140.0])).assert_exit(2);
}

#[test]
fn a_limit_that_could_be_a_fraction_is_refused() {
    let folder = Folder::new();
    let trace = BASE.write(&folder, "trace.json");
    for limit in ["0.05", "-5%", "inf", "much"] {
        let outcome = acceltrace(&["diff", &format!("--fail-over={limit}"), &trace, &trace]).run();
        outcome.assert_exit(2);
        assert_mentions(&outcome.stderr, &["such as 5%"]);
    }
}

#[test]
fn real_runs_pass_against_themselves_and_fail_with_a_kernel_30_percent_slower() {
    let folder = Folder::new();
    let record = |length: &str, name: &str| {
        fs::copy(&Recording::of(&c_program("spin").arg(length)).trace.path, folder.path(name))
            .unwrap();
        folder.path(name)
    };
    c_program("spin").arg("1").succeed();
    // Other work on the machine can make one run truly slower than the next, or drown a change.
    let mut reports = Vec::new();
    let is_judged_right = (0..20).any(|_| {
        let before = record("100000", "before.actrace");
        let same = gate(&before, &record("100000", "same.actrace"));
        let slower = gate(&before, &record("130000", "slower.actrace"));
        let gates = [same.json()["gate"].take(), slower.json()["gate"].take()];
        let blamed = names(gates[1].list("regressions"));
        let is_right = [same.status.code(), slower.status.code()] == [Some(0), Some(1)]
            && blamed.contains(&"varied")
            && !blamed.contains(&"steady");
        reports.push(gates);
        is_right
    });
    assert!(is_judged_right, "{}", json!(reports));
}
