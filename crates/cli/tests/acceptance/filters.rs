//! A filter selects the same calls and device operations when recording as when reading.

use crate::support::*;

#[track_caller]
fn check(filter: &[&str], calls: Counts, ops: Counts) {
    let program = c_program("workload");
    let (whole, filtered) = (Recording::of(&program), Recording::with(filter, &program));
    assert_eq!(filtered.run.stdout, whole.run.stdout);
    for (when, trace) in [("reading", &whole.trace.with(filter)), ("recording", &filtered.trace)] {
        assert_eq!(count_each(names(&trace.calls())), calls, "print, filtered when {when}");
        assert_eq!(trace.call_counts(), calls, "summary, filtered when {when}");
        assert_eq!(
            count_each(names(&trace.device_ops())),
            ops,
            "print --device, filtered when {when}"
        );
        let timed: i64 = trace.summary().list("device").iter().map(|row| row.int("count")).sum();
        assert_eq!(timed as u64, ops.values().sum::<u64>(), "summary, filtered when {when}");
    }

    filtered.trace.assert_complete();
    let left_out = filtered.own_counts().values().sum::<u64>() - calls.values().sum::<u64>();
    assert_eq!(filtered.trace.health()["filtered_calls"], left_out);
}

#[test]
fn functions_are_chosen_by_patterns_repeated_or_joined_by_commas() {
    let transfers = [("clEnqueueReadBuffer", 1), ("clEnqueueWriteBuffer", 1)];
    let calls = counts([transfers[0], transfers[1], ("clFinish", 1), ("clReleaseKernel", 2)]);
    check(
        &["--function", "clEnqueue*Buffer,clFinish", "--function", "clRelease?ernel"],
        calls,
        counts(transfers),
    );
}

#[test]
fn a_launch_keeps_its_kernel_when_the_calls_that_made_it_are_left_out() {
    let calls = counts([("clEnqueueNDRangeKernel", 105)]);
    check(
        &["--function", "clEnqueue*", "--exclude-function", "*Buffer"],
        calls,
        counts([("add", 100), ("negate", 5)]),
    );
}

#[test]
fn a_kernel_filter_keeps_the_calls_on_that_kernel() {
    let calls = counts([
        ("clCreateKernel", 1),
        ("clSetKernelArg", 1),
        ("clEnqueueNDRangeKernel", 5),
        ("clReleaseKernel", 1),
    ]);
    check(&["--kernel", "neg*"], calls, counts([("negate", 5)]));
}

#[test]
fn failed_keeps_only_the_calls_that_failed() {
    check(&["--failed"], counts([("clSetKernelArg", 1)]), counts([]));
}

#[test]
fn an_api_filter_keeps_that_api_alone() {
    check(&["--api", "opencl", "--function", "clFinish"], counts([("clFinish", 1)]), counts([]));
    check(&["--api", "hip"], counts([]), counts([]));
}

#[test]
fn an_unknown_api_is_refused_with_the_known_ones() {
    let run = Recording::of(&Program::new("true"))
        .trace
        .with(&["--api", "opengl"])
        .command(&["print"])
        .run();
    run.assert_exit(2);
    assert_mentions(&run.stderr, &["opencl"]);
}

#[test]
fn a_kernel_is_chosen_by_the_name_that_tables_show() {
    let kernel =
        |name| foreign::kineto_event("kernel", name, [1.0, 1.0], serde_json::json!({"device": 0}));
    let events =
        ["void lib::scale<4, float>(float*)", "void lib::scale<8, float>(float*)", "other"];
    let folder = Folder::new();
    let trace =
        Trace::at(&folder.write("k.json", foreign::kineto_file(&events.map(kernel)).to_string()));
    for (name, count) in [("scale", 2), ("scale<4, float>,other", 2), (events[1], 1), ("cale", 0)] {
        assert_eq!(trace.with(&["--kernel", name]).device_ops().len(), count, "{name}");
    }
}
