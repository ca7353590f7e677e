//! The summary's figures, worked out again here from the single calls and operations.

use serde_json::{Value, json};

use crate::support::*;

#[track_caller]
fn assert_near(row: &Value, key: &str, expected: i64, slack: i64) {
    assert!(
        (row.int(key) - expected).abs() <= slack,
        "{key} should be {expected} within {slack}: {row}"
    );
}

#[track_caller]
fn check_rows(rows: &[Value], events: &[Value]) {
    assert_eq!(rows.len(), count_each(names(events)).len());
    for row in rows {
        let mut durations: Vec<_> = named(events, row.text("name"))
            .iter()
            .map(|event| event.int("end_ns") - event.int("start_ns"))
            .collect();
        durations.sort_unstable();
        let count = durations.len();
        assert_eq!(row["count"], count);
        // Each printed time is rounded to a nanosecond, and clocks are converted at slightly varying rates.
        let total = durations.iter().sum();
        assert_near(row, "total_ns", total, 2 * count as i64 + total / 1000);
        for (key, exact) in [("min_ns", durations[0]), ("max_ns", durations[count - 1])] {
            assert_near(row, key, exact, 2 + exact / 1000);
        }
        // Percentiles may come from a histogram, and definitions of them differ by one rank.
        for percent in [50, 90, 99] {
            let rank = count * percent / 100;
            let (low, high) =
                (durations[rank.saturating_sub(1)], durations[(rank + 1).min(count - 1)]);
            let range = low * 95 / 100 - 2..=high * 105 / 100 + 2;
            assert!(
                range.contains(&row.int(&format!("p{percent}_ns"))),
                "p{percent} should be in {range:?}: {row}"
            );
        }
    }
}

#[test]
fn totals_and_percentiles_agree_with_the_single_events() {
    let recording = Recording::of(&c_program("workload"));
    let summary = recording.trace.summary();
    check_rows(summary.list("calls"), &recording.trace.calls());
    check_rows(summary.list("device"), &recording.trace.device_ops());
    for row in summary.list("calls") {
        assert_has(
            row,
            json!({"api": "opencl", "errors": u8::from(row["name"] == "clSetKernelArg")}),
        );
    }
}

#[test]
fn copies_have_bytes_direction_and_bandwidth() {
    let summary = Recording::of(&c_program("workload")).trace.summary();
    for (name, direction) in
        [("clEnqueueWriteBuffer", "host_to_device"), ("clEnqueueReadBuffer", "device_to_host")]
    {
        let row = last_named(summary.list("device"), name);
        assert_has(row, json!({"kind": "copy", "bytes": 4096, "direction": direction}));
        let expected = 4096e9 / row.int("total_ns") as f64;
        assert!((row["bytes_per_second"].as_f64().unwrap() / expected - 1.0).abs() < 0.01, "{row}");
    }
}

#[test]
fn busy_time_counts_overlapping_operations_once() {
    let recording = Recording::of(&c_program("commands").arg("overlap"));
    let mut spans: Vec<_> = recording
        .trace
        .device_ops()
        .iter()
        .map(|op| (op.int("start_ns"), op.int("end_ns")))
        .collect();
    spans.sort_unstable();
    let (mut busy, mut reached) = (0, spans[0].0);
    for &(start, end) in &spans {
        busy += (end - start.max(reached)).max(0);
        reached = reached.max(end);
    }

    let summary = recording.trace.summary();
    let [device] = summary.list("devices") else { panic!("expected one device: {summary}") };
    assert_has(device, json!({"name": recording.run.shown("device_name"), "pci": null}));
    for (row, prefix) in [(&summary, "device_"), (device, "")] {
        assert_near(row, &format!("{prefix}busy_ns"), busy, 2 * spans.len() as i64 + busy / 1000);
        assert_near(row, &format!("{prefix}span_ns"), reached - spans[0].0, 2 + busy / 1000);
    }
}

#[test]
fn the_text_summary_names_calls_kernels_and_copies_without_colour_in_a_pipe() {
    let text = Recording::of(&c_program("workload")).trace.output(&["summary"]);
    for expected in ["clBuildProgram", "negate", "B/s", "p99", "busy", "complete"] {
        assert_mentions(&text, &[expected]);
    }
    assert!(!text.contains('\u{1b}'), "{text:?}");
}
