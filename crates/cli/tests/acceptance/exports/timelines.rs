use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::made_up::{self, STEPS};
use super::{HOSTILE, Totals, export, known_program, reader, rows, summary_totals, totals};
use crate::support::{Fields, Folder, Program, Recording, Trace, assert_has, c_program, named};

const NOT_IN_A_SUMMARY: [&str; 5] =
    ["runtime_event", "range", "mark", "device_range", "unfinished"];

fn chrome_events(trace: &Trace) -> Vec<Value> {
    let text = trace.output(&["export", "--format", "chrome", "-o", "-"]);
    assert!(!text.contains(|c: char| c.is_control() && c != '\n'));
    serde_json::from_str::<Value>(&text).unwrap().list("traceEvents").to_vec()
}

fn nanos(event: &Value, key: &str) -> i64 {
    (event[key].as_f64().unwrap() * 1000.0).round() as i64
}

fn chrome_totals(events: &[Value]) -> Totals {
    let slices =
        events.iter().filter(|it| it["ph"] == "X" && !NOT_IN_A_SUMMARY.contains(&it.text("cat")));
    let row = |it: &Value| json!({"kind": it["cat"], "name": it["name"], "count": 1, "total_ns": nanos(it, "dur")});
    totals(&slices.map(row).collect::<Vec<_>>())
}

#[test]
fn chrome_json_has_the_summarys_slices_with_their_arguments_and_arrows() {
    let recording = known_program();
    let events = chrome_events(&recording.trace);
    assert_eq!(chrome_totals(&events), summary_totals(&recording.trace));
    let arrows = |phase: &str| events.iter().filter(|it| it["ph"] == phase).count();
    assert_eq!([arrows("s"), arrows("f")], [recording.trace.device_ops().len(); 2]);
    let args = json!({"size": 4096, "blocking_write": true, "result": "CL_SUCCESS", "buffer": recording.run.shown("s.buffer")});
    assert_has(named(&events, "clEnqueueWriteBuffer")[0], json!({"args": args}));
    let mut places: Vec<_> = named(&events, HOSTILE).iter().map(|it| it.text("cat")).collect();
    places.sort();
    assert_eq!(places, [["device_range"; 3], ["range"; 3]].concat());
}

#[test]
fn slices_on_one_track_nest_or_keep_apart_however_they_overlap() {
    let folder = Folder::new();
    let trace = made_up::trace(&folder, "made-up.actrace");
    let events = chrome_events(&trace);
    assert_eq!(chrome_totals(&events), summary_totals(&trace));
    let mut tracks = BTreeMap::<i64, Vec<i64>>::new();
    for event in events.iter().filter(|it| it["ph"] == "X") {
        let (ends, start) = (tracks.entry(event.int("tid")).or_default(), nanos(event, "ts"));
        ends.retain(|&end| end > start);
        let end = start + nanos(event, "dur");
        assert!(ends.iter().all(|&outer| outer >= end && event["cat"] != "kernel"), "{event}");
        ends.push(end);
    }
    let on_device = events.iter().filter(|it| it["cat"] == "device_range");
    let on_device: Vec<_> =
        on_device.map(|it| (it.text("name"), nanos(it, "ts") % 1000, nanos(it, "dur"))).collect();
    assert_eq!(on_device, [("step", 200, 500); STEPS as usize]);
}

#[test]
fn a_window_has_just_what_starts_in_it_and_no_loose_arrow() {
    let folder = Folder::new();
    // The kernels of the first step in it were launched before it.
    let trace =
        made_up::trace(&folder, "made-up.actrace").with(&["--from", "5100ns", "--to", "8us"]);
    let events = chrome_events(&trace);
    assert_eq!(chrome_totals(&events), summary_totals(&trace));
    let count = |key: &str, value: &str| events.iter().filter(|it| it[key] == value).count();
    assert_eq!(
        [count("cat", "kernel"), count("ph", "s"), count("ph", "f"), count("ph", "C")],
        [9, 6, 6, 2]
    );
}

#[test]
fn a_timeline_too_large_for_its_viewer_is_announced_unless_filters_shrink_it() {
    let recording = Recording::of(
        &Program::shell("unset TALLY; echo | \"$@\"").running(&c_program("flood").arg("1000100")),
    );
    let said = |options| {
        recording
            .trace
            .with(options)
            .command(&["export", "--format", "chrome", "-o", "/dev/null"])
            .succeed()
            .stderr
    };
    assert!(said(&[]).contains("too large for chrome://tracing"));
    assert!(!said(&["--exclude-function", "clSetKernelArg"]).contains("too large"));
}

/// Holds both exports against the summary, and gives each one's answers to more queries.
fn processed(trace: &Trace, more: &[&str]) -> [Vec<Value>; 2] {
    let slices = format!(
        "SELECT category AS kind, name, count(*) AS count, sum(dur) AS total_ns FROM slice
         WHERE dur >= 0 AND category NOT IN ('{}') GROUP BY 1, 2",
        NOT_IN_A_SUMMARY.join("', '")
    );
    let faults = "SELECT name, value FROM stats WHERE value != 0 AND (severity != 'info' OR name GLOB 'flow_*' OR name GLOB '*misplaced*')";
    let arrows = "SELECT a.name AS call, b.name, count(*) AS count FROM flow
        JOIN slice a ON a.id = slice_out JOIN slice b ON b.id = slice_in GROUP BY 1, 2 ORDER BY 1, 2";
    let launches = rows(
        trace,
        "SELECT call, name, count(*) AS count FROM device_ops GROUP BY 1, 2 ORDER BY 1, 2",
    );
    let folder = Folder::new();
    ["perfetto", "chrome"].map(|format| {
        let script = reader("trace_processor").arg(&export(trace, format, &folder));
        let answers = script.args(&[faults, &slices, arrows]).args(more).succeed().json();
        assert_eq!(answers[0], json!([]), "{format}");
        assert_eq!(totals(answers[1].as_array().unwrap()), summary_totals(trace), "{format}");
        assert_eq!(answers[2], json!(launches), "{format}");
        answers.as_array().unwrap()[3..].to_vec()
    })
}

#[test]
#[ignore = "needs cargo xtask test --all"]
fn perfetto_reads_both_exports_of_a_known_program() {
    let recording = known_program();
    let ranges = "SELECT name, depth, count(*) AS count FROM slice WHERE category = 'range' GROUP BY 1, 2 ORDER BY 2";
    let sizes = "SELECT DISTINCT display_value AS size FROM slice JOIN args USING (arg_set_id)
        WHERE name = 'clEnqueueWriteBuffer' AND key GLOB '*.size'";
    let thread = "SELECT DISTINCT tid, pid FROM slice JOIN thread_track t ON track_id = t.id JOIN thread USING (utid)
        JOIN process USING (upid) WHERE slice.name = 'clEnqueueWriteBuffer' AND category = 'opencl'";
    let pid = recording.run.shown("getpid()");
    for answers in processed(&recording.trace, &[ranges, sizes, thread]) {
        let ranges = json!([{"name": "one step", "depth": 0, "count": 3}, {"name": HOSTILE, "depth": 1, "count": 3}]);
        assert_eq!(answers, [ranges, json!([{"size": "4096"}]), json!([{"tid": pid, "pid": pid}])]);
    }
}

#[test]
#[ignore = "needs cargo xtask test --all"]
fn perfetto_reads_overlaps_ties_and_counters_of_two_ranks_with_the_same_pid() {
    let folder = Folder::new();
    let other = made_up::trace(&folder, "one.actrace");
    let both = made_up::trace(&folder, "two.actrace").with(&[&other.path]);
    let depths = "SELECT DISTINCT name, depth FROM slice WHERE category IN ('kernel', 'opencl') ORDER BY depth";
    let power = "SELECT count(DISTINCT track_id) AS tracks, count(*) AS count, max(value) AS most FROM counter";
    for answers in processed(&both, &[depths, power]) {
        let depths = json!([{"name": "overlapping", "depth": 0}, {"name": "clFinish", "depth": 1}, {"name": "clEnqueueTask", "depth": 2}]);
        assert_eq!(answers, [depths, json!([{"tracks": 2, "count": 2 * STEPS, "most": 39.5}])]);
    }
}

#[test]
#[ignore = "needs cargo xtask test --all"]
fn perfetto_shows_the_call_that_a_killed_program_was_in() {
    let recording =
        Recording::however_it_ends(&[], &c_program("death").args(&["while_blocked", "clFinish"]));
    for answers in processed(&recording.trace, &["SELECT name FROM slice WHERE dur = -1"]) {
        assert_eq!(answers, [json!([{"name": "clFinish"}])]);
    }
}

#[test]
#[ignore = "needs cargo xtask test --all"]
fn perfetto_reads_both_exports_of_clpeak() {
    processed(&Recording::of(&Program::new("clpeak").arg("--kernel-latency")).trace, &[]);
}
