//! Stalls of known length come back under their cause and line, and the parts add up.

use serde_json::{Value, json};

use crate::support::foreign::{kineto_event as event, kineto_file, shared_trace};
use crate::support::*;

/// Also checks that each device's figures add up, and agree with `summary`.
#[track_caller]
fn gaps_of(trace: &Trace) -> Value {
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

#[test]
fn an_imported_trace_is_split_and_explained_exactly() {
    let on_device =
        |correlation| json!({"device": 0, "stream": correlation, "correlation": correlation});
    let call = |name, times, correlation| {
        event("cuda_runtime", name, times, json!({"correlation": correlation}))
    };
    let file = kineto_file(&[
        call("cudaLaunchKernel", [990.0, 2.0], 1),
        call("cudaLaunchKernel", [994.0, 2.0], 2),
        event("kernel", "gemm", [1000.0, 30.0], on_device(1)),
        event("kernel", "ncclDevKernel_AllReduce", [1020.0, 30.0], on_device(2)),
        event("python_function", "train.py(212): step", [997.0, 60.0], json!({})),
        call("cudaStreamSynchronize", [998.0, 55.0], 3),
        call("cudaMalloc", [1093.0, 7.0], 4),
        call("cudaMemcpyAsync", [1100.0, 1.0], 5),
        event("gpu_memcpy", "Memcpy HtoD (Pinned -> Device)", [1105.0, 9.0], on_device(5)),
        event("kernel", "from_before", [1116.0, 4.0], on_device(6)),
    ]);
    let folder = Folder::new();
    let gaps = gaps_of(&Trace::at(&folder.write("step.json", file.to_string())));
    let causes = [
        ("host", 40),
        ("allocation", 7),
        ("launch_latency", 5),
        ("blocking_call", 3),
        ("unknown", 2),
    ];
    let device = json!({
        "compute_ns": 34_000, "communication_ns": 20_000, "copy_ns": 9_000, "idle_ns": 57_000,
        "causes": causes.map(|(cause, us)| json!({"cause": cause, "total_ns": us * 1000})),
    });
    assert_has(
        &gaps,
        json!({"headline": "48% idle, mostly after the wait at train.py:212", "devices": [device]}),
    );
}

#[test]
fn many_short_gaps_are_put_down_to_launching_and_long_ones_to_the_hosts_work() {
    for (apart_us, advice) in [(30, "fewer launches"), (3000, "make the host's faster")] {
        let events = (1..200).flat_map(|launch| {
            let at = f64::from(launch * apart_us);
            let on_device = json!({"device": 0, "stream": 1, "correlation": launch});
            [
                event(
                    "cuda_runtime",
                    "cudaLaunchKernel",
                    [at, 2.0],
                    json!({"correlation": launch}),
                ),
                event("kernel", "tiny", [at + 3.0, 1.0], on_device),
            ]
        });
        let (folder, file) = (Folder::new(), kineto_file(&events.collect::<Vec<_>>()));
        let trace = Trace::at(&folder.write("steps.json", file.to_string()));
        assert_mentions(&trace.output(&["gaps"]), &[advice]);
    }
}

#[test]
fn real_imported_traces_add_up_to_their_known_idle_time() {
    for (name, busy, span) in [
        ("kineto-h100-bert.json.gz", 309_437, 3_907_825),
        ("kineto-h100-qwen.json.gz", 45_647_300, 49_652_832),
        ("kineto-vllm-graph.json.gz", 10_717_708, 10_743_181),
        ("kineto-ns-resolution.json.gz", 472_454_441, 480_029_179),
        ("kineto-mi250.json.gz", 149_042, 8_911_887),
    ] {
        let Some(trace) = shared_trace(name) else { continue };
        assert_has(&gaps_of(&trace)["devices"], json!([{"span_ns": span, "idle_ns": span - busy}]));
    }
}

#[test]
fn waiting_behind_a_kernel_that_is_filtered_out_is_no_launch_latency() {
    let launch = |(id, name): (u32, &str)| {
        let on_device = json!({"device": 0, "stream": 7, "correlation": id});
        [
            event("cuda_runtime", "cudaLaunchKernel", [id.into(), 0.5], json!({"correlation": id})),
            event("kernel", name, [1000.0 * f64::from(id), 1000.0], on_device),
        ]
    };
    let events: Vec<_> = (1..).zip(["a", "b", "a"]).flat_map(launch).collect();
    let folder = Folder::new();
    let trace = Trace::at(&folder.write("behind.json", kineto_file(&events).to_string()));
    let gaps = gaps_of(&trace.with(&["--kernel", "a"]));
    assert_has(
        &gaps["devices"][0]["causes"],
        json!([{"cause": "filtered", "total_ns": 1_000_000}]),
    );
}
