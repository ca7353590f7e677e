//! Stalls of known length come back under their cause and line, and the parts add up.

use serde_json::Value;

use crate::support::*;

/// Also checks that each device's figures add up, and agree with `summary`.
#[track_caller]
pub fn gaps_of(trace: &Trace) -> Value {
    let (gaps, summary) = (trace.command(&["gaps", "--json"]).succeed().json(), trace.summary());
    assert_eq!(gaps.list("devices").len(), summary.list("devices").len());
    for (device, summed) in gaps.list("devices").iter().zip(summary.list("devices")) {
        let busy: i64 =
            ["compute_ns", "copy_ns", "communication_ns"].map(|it| device.int(it)).iter().sum();
        assert_eq!(
            (busy, busy + device.int("idle_ns")),
            (summed.int("busy_ns"), summed.int("span_ns"))
        );
        for list in ["causes", "stalls"] {
            let total: i64 = device.list(list).iter().map(|part| part.int("total_ns")).sum();
            assert_eq!(total, device.int("idle_ns"), "{list}");
        }
    }
    gaps
}

fn is_in(stall: &Value, function: &str) -> bool {
    stall["site"]["function"] == function
}

#[test]
fn planted_stalls_come_back_by_cause_within_five_percent() {
    let recording = Recording::of(&c_program("stalls").arg("every_cause"));
    let gaps = gaps_of(&recording.trace);
    let stalls = gaps["devices"][0].list("stalls");
    for cause in
        ["host", "blocking_call", "compilation", "allocation", "launch_latency", "other_queue"]
    {
        let stall = stalls
            .iter()
            .find(|stall| stall["cause"] == cause && is_in(stall, cause))
            .expect(cause);
        assert_at_mark(&stall["site"], "stalls.c", cause);
        let [least, most] = ["least", "most"]
            .map(|end| recording.run.shown(&format!("{end}_{cause}")).as_i64().unwrap());
        let found = stall.int("total_ns");
        assert!(
            (least * 95 / 100..=most * 105 / 100).contains(&found),
            "{least} to {most}: {stall}"
        );
        assert_eq!((stall.int("count"), stall.int("longest_ns")), (1, found));
    }
}

#[test]
fn the_first_line_names_the_line_that_the_host_went_quiet_after() {
    let recording = Recording::of(&c_program("stalls").args(&["only_host", "200"]));
    let gaps = gaps_of(&recording.trace);
    let stalls = gaps["devices"][0].list("stalls");
    let stall = stalls.iter().find(|stall| stall["cause"] == "host").unwrap();
    assert_at_mark(&stall["next"]["site"], "stalls.c", "next");
    assert_eq!(stall.int("at_ns"), recording.trace.device_ops()[0].int("end_ns"));
    let line = stall["site"].int("line");
    assert_eq!(stall["description"], format!("after the blocking read at stalls.c:{line}"));

    // On a busy machine the launch may take longer than the stall did.
    let text = recording.trace.output(&["gaps"]);
    let first_line = text.lines().next().unwrap();
    assert!(
        first_line.contains("% idle, ") && first_line.ends_with(stalls[0].text("description")),
        "{text}"
    );
}

#[test]
fn a_device_that_waits_for_another_says_so() {
    let recording = Recording::of(
        &c_program("stalls").arg("two_devices").env("POCL_DEVICES", "pthread pthread"),
    );
    let (gaps, ops) = (gaps_of(&recording.trace), recording.trace.device_ops());
    let mut stalls = gaps.list("devices").iter().flat_map(|device| device.list("stalls"));
    let stall = stalls.find(|stall| stall["cause"] == "other_queue").expect("no such stall");
    assert_at_mark(&stall["site"], "stalls.c", "two_devices");
    assert_eq!(
        stall.int("total_ns"),
        ops[1].int("end_ns").min(ops[2].int("start_ns")) - ops[2].int("launch_start_ns")
    );
    assert!(stall.int("total_ns") >= 95_000_000);
}

#[test]
fn a_program_that_uses_no_device_has_no_gaps() {
    let recording = Recording::of(&Program::new("true"));
    assert_mentions(&recording.trace.output(&["gaps"]), &["no timed work"]);
}
