//! PyTorch profiler JSON and Nsight Systems exports, through the reading commands.

use std::fs;

use serde_json::{Value, json};

use crate::support::foreign::{kineto_event as event, kineto_file, shared_trace};
use crate::support::{
    Fields, Folder, Program, Trace, acceltrace, assert_has, assert_mentions, counts, last_named,
    names,
};

/// The count of device operations, the busy time and the span.
fn device_figures(trace: &Trace) -> [i64; 3] {
    let summary = trace.summary();
    let count = summary.list("device").iter().map(|row| row.int("count")).sum();
    [count, summary.int("device_busy_ns"), summary.int("device_span_ns")]
}

fn gzip(path: &str) -> String {
    Program::new("gzip").args(&["--keep", path]).succeed();
    format!("{path}.gz")
}

const STEP_FIGURES: [i64; 3] = [3, 42_501, 85_000];

/// Device operations come before their launches here, as they may in a real file.
pub fn training_step() -> Value {
    let on_device = |correlation| json!({"device": 0, "stream": 7, "correlation": correlation});
    let (mut kernel, mut copy) = (on_device(1), on_device(2));
    (kernel["grid"], kernel["block"], copy["bytes"]) =
        (json!([4, 2, 1]), json!([64, 1, 1]), json!(4096));
    kineto_file(&[
        event("kernel", "gemm<\"é\">", [1030.25, 30.501], kernel),
        event("gpu_memcpy", "Memcpy DtoH (Device -> Pageable)", [1080.0, 5.0], copy),
        event("kernel", "from_before", [1000.0, 7.0], on_device(99)),
        event("gpu_user_annotation", "step", [1000.0, 85.0], on_device(0)),
        event("cpu_op", "aten::mm", [1015.0, 10.0], json!({"Input Dims": [[2, 3], []]})),
        event("user_annotation", "step", [1010.0, 90.0], json!({})),
        event("python_function", "train.py(12): step", [1011.0, 80.0], json!({})),
        event("python_function", "torch/nn/linear.py(99): forward", [1012.0, 20.0], json!({})),
        event("python_function", "<built-in function linear>", [1013.0, 18.0], json!({})),
        event("cuda_runtime", "cudaLaunchKernel", [1020.0, 3.0], json!({"correlation": 1})),
        event("cuda_runtime", "cudaMemcpy", [1070.0, 18.0], json!({"correlation": 2})),
    ])
}

#[test]
fn real_pytorch_traces_give_their_known_values() {
    for (name, figures) in [
        ("kineto-h100-bert.json.gz", [61, 309_437, 3_907_825]),
        ("kineto-h100-qwen.json.gz", [1_707, 45_647_300, 49_652_832]),
        ("kineto-vllm-graph.json.gz", [434, 10_717_708, 10_743_181]),
        ("kineto-ns-resolution.json.gz", [6_095, 472_454_441, 480_029_179]),
        ("kineto-mi250.json.gz", [16, 149_042, 8_911_887]),
    ] {
        let Some(trace) = shared_trace(name) else { continue };
        assert_eq!(device_figures(&trace), figures, "{name}");
    }
}

#[test]
fn real_nsight_exports_give_their_known_values() {
    for (name, figures) in [
        ("nsys-before.sqlite.gz", [4_010, 535_200_650]),
        ("nsys-after.sqlite.gz", [3_587, 488_835_406]),
    ] {
        let Some(summary) = shared_trace(name).map(|trace| trace.summary()) else { continue };
        let kernels = || summary.list("device").iter().filter(|row| row["kind"] == "kernel");
        let sum = |key| kernels().map(|row| row.int(key)).sum::<i64>();
        assert_eq!([sum("count"), sum("total_ns")], figures, "{name}");
    }
}

#[test]
fn pytorch_calls_get_their_operations_sites_and_ranges() {
    let folder = Folder::new();
    let trace = Trace::at(&folder.write("step.json", training_step().to_string()));
    assert_eq!(device_figures(&trace), STEP_FIGURES);
    trace.assert_complete();
    let site = json!({"file": "train.py", "line": 12, "function": "step"});
    assert_has(
        &trace.calls().into(),
        json!([
            {"api": "cuda_runtime", "name": "cudaLaunchKernel", "pid": 40, "tid": 41,
             "start_ns": 1_020_000, "end_ns": 1_023_000, "site": site},
            {"name": "cudaMemcpy", "args": {"stream": 7, "bytes": 4096, "blocking": true}, "site": site},
        ]),
    );
    assert_has(
        &trace.device_ops().into(),
        json!([
            {"name": "from_before", "call": "(no launch record)"},
            {"name": "gemm<\"é\">", "call": "cudaLaunchKernel", "start_ns": 1_030_250,
             "global_size": [256, 2, 1], "local_size": [64, 1, 1], "device": "Card (GPU 0)"},
            {"kind": "copy", "direction": "device_to_host", "bytes": 4096},
        ]),
    );
    let folded = folder.path("step.folded");
    trace.output(&["export", "--format", "folded", "-o", &folded]);
    assert_mentions(&folder.read("step.folded"), &["step;aten::mm;gemm"]);
}

#[test]
fn every_spelling_of_the_json_gives_the_same_events() {
    let (folder, step) = (Folder::new(), training_step());
    let (compact, pretty) = (step.to_string(), serde_json::to_string_pretty(&step).unwrap());
    let plain = Trace::at(&folder.write("plain.json", &compact));
    let expected = (plain.calls(), plain.device_ops());
    let long_text = format!("{{\"note\":\"{}\",", "]}\\\"é".repeat(200_000));
    let spellings = [
        format!("\u{feff}{}", pretty.replace('\n', "\r\n\t")).into_bytes(),
        compact
            .replace('é', "\\u00e9")
            .replace("\"ts\"", "\"\\u0074s\"")
            .replace('/', "\\/")
            .into(),
        compact.replace("1030.25", "1.03025E+3").replace("4096", "4.096e3").into(),
        compact.replace("\"tid\":41", "\"tid\":\"41\"").into(),
        compact.replacen('{', &long_text, 1).into(),
        format!("\u{feff}{pretty}").encode_utf16().flat_map(u16::to_le_bytes).collect(),
        fs::read(gzip(&plain.path)).unwrap(),
    ];
    for (number, spelling) in spellings.iter().enumerate() {
        let trace = Trace::at(&folder.write("other", spelling));
        assert_eq!((trace.calls(), trace.device_ops()), expected, "spelling {number}");
    }
}

#[test]
fn times_keep_every_nanosecond_and_a_kernel_before_its_launch_still_counts() {
    let folder = Folder::new();
    let text = r#"[
        {"ph":"X","cat":"kernel","name":"k","ts":1712195495505582.988,"dur":0.003,"args":{"correlation":5}},
        {"ph":"X","cat":"cuda_runtime","name":"hipLaunchKernel","ts":1712195495505590,"dur":2,"args":{"correlation":5}}
    ]"#;
    let trace = Trace::at(&folder.write("skewed.json", text));
    assert_eq!(trace.device_ops()[0].int("start_ns"), 1_712_195_495_505_582_988);
    assert_eq!(device_figures(&trace), [1, 3, 3]);
    assert_eq!(trace.calls()[0]["api"], "hip");
    assert_mentions(&trace.health()["notes"].to_string(), &["before their launch"]);
}

#[test]
fn json_that_is_cut_short_gives_its_whole_events_and_a_notice() {
    let (folder, text) = (Folder::new(), training_step().to_string());
    let first_end = text.find("1030.25}").unwrap() + "1030.25}".len();
    let second_end = text.find("1080.0}").unwrap() + "1080.0}".len();
    for (length, operations) in [
        (first_end - 1, 0),
        (first_end, 1),
        (second_end - 2, 1),
        (second_end + 1, 2),
        (text.len() - 1, 3),
    ] {
        let trace = Trace::at(&folder.write("cut.json", &text.as_bytes()[..length]));
        assert_eq!(device_figures(&trace)[0], operations, "{length} bytes");
        assert_mentions(&trace.command(&["summary", "--json"]).succeed().stderr, &["cut short"]);
    }
    let packed = fs::read(gzip(&folder.write("whole.json", &text))).unwrap();
    let trace = Trace::at(&folder.write("cut.json.gz", &packed[..packed.len() - 24]));
    assert_eq!(device_figures(&trace), STEP_FIGURES);
    assert_has(&trace.health(), json!({"complete": false, "cut_short": true}));
}

#[test]
fn any_other_file_gets_a_message_that_names_the_cause() {
    let (folder, step) = (Folder::new(), training_step().to_string());
    let other_database =
        fs::read(database(&folder, "other.sqlite", "CREATE TABLE users(name)")).unwrap();
    let cases: [(&[u8], &str); 9] = [
        (b"{\"name\": \"package\"}", "no PyTorch profiler events"),
        (
            b"{\"traceEvents\": [{\"ph\": \"X\", \"cat\": \"v8\", \"ts\": 1, \"dur\": 1}]}",
            "no PyTorch profiler events",
        ),
        (b"{\"traceEvents\": [\n{\"ph\" \"X\"}]}", "line 2"),
        (b"[{\"ph\": \"X\", \"cat\": \"kernel\", \"ts\": 1e40, \"dur\": 1}]", "`ts`"),
        (&step.repeat(2).into_bytes(), "more follows"),
        (b"\x1f\x8bthis is no gzip data", "gzip"),
        (b"NVIDIA Tegra Profiler Report", "nsys export"),
        (b"name,time\n", "not an acceltrace trace"),
        (&other_database, "none of Nsight Systems'"),
    ];
    for (content, cause) in cases {
        let outcome = acceltrace(&["summary", &folder.write("file", content)]).run();
        outcome.assert_exit(2);
        assert_mentions(&outcome.stderr, &[cause]);
    }
}

pub fn database(folder: &Folder, name: &str, sql: &str) -> String {
    rusqlite::Connection::open(folder.path(name)).unwrap().execute_batch(sql).unwrap();
    folder.path(name)
}

/// Processes 1 and 2 use the same correlation, and each calls its own GPU 0.
pub const EXPORT: &str = "
    CREATE TABLE StringIds(id, value);
    INSERT INTO StringIds VALUES (1, 'cudaLaunchKernel_v7000'), (2, 'first'), (3, 'second'),
        (4, 'cudaMemcpyAsync_v3020'), (5, 'cudaEventQuery_v3020'), (6, 'cudaMalloc_v3020');
    CREATE TABLE TARGET_INFO_GPU(id, name, busLocation);
    INSERT INTO TARGET_INFO_GPU VALUES (0, 'Card', '0000:01:00.0'), (1, 'Card', '0000:02:00.0');
    CREATE TABLE TARGET_INFO_CUDA_DEVICE(pid, cudaId, gpuId);
    INSERT INTO TARGET_INFO_CUDA_DEVICE VALUES (1, 0, 0), (2, 0, 1);
    CREATE TABLE NVTX_EVENTS(start, end, eventType, text, globalTid);
    INSERT INTO NVTX_EVENTS VALUES (0, NULL, 59, 'epoch', 1 << 24 | 11),
        (90, 130, 59, 'aten::mm, seq = 3, op_id = 8', 1 << 24 | 11);
    CREATE TABLE CUPTI_ACTIVITY_KIND_RUNTIME(start, end, globalTid, correlationId, nameId, returnValue);
    INSERT INTO CUPTI_ACTIVITY_KIND_RUNTIME VALUES (100, 110, 1 << 24 | 11, 7, 1, 0),
        (105, 115, 2 << 24 | 22, 7, 1, 0), (140, 150, 1 << 24 | 11, 8, 4, 0),
        (160, 161, 1 << 24 | 11, 9, 5, 600), (170, 171, 1 << 24 | 11, 10, 6, 2);
    CREATE TABLE CUPTI_ACTIVITY_KIND_MEMCPY(start, end, deviceId, streamId, correlationId, globalPid,
        bytes, copyKind, srcKind, dstKind);
    INSERT INTO CUPTI_ACTIVITY_KIND_MEMCPY VALUES (400, 410, 0, 7, 8, 1 << 24, 64, 1, 0, 2);
    CREATE TABLE CUPTI_ACTIVITY_KIND_KERNEL(start, end, deviceId, streamId, correlationId, globalPid,
        demangledName);
    INSERT INTO CUPTI_ACTIVITY_KIND_KERNEL VALUES (200, 300, 0, 7, 7, 1 << 24, 2),
        (250, 350, 0, 7, 7, 2 << 24, 3);";

#[test]
fn nsight_operations_join_the_calls_of_their_own_process() {
    let folder = Folder::new();
    let path = database(&folder, "report.sqlite", EXPORT);
    for trace in [Trace::at(&path), Trace::at(&gzip(&path))] {
        assert_eq!(device_figures(&trace), [3, 160, 210]);
        assert_has(
            &trace.device_ops().into(),
            json!([
                {"name": "first", "pid": 1, "tid": 11, "pci": "0000:01:00.0"},
                {"name": "second", "pid": 2, "tid": 22, "pci": "0000:02:00.0"},
                {"name": "cudaMemcpyAsync", "direction": "host_to_device", "bytes": 64},
            ]),
        );
        assert_eq!(last_named(&trace.calls(), "cudaEventQuery")["result"], "cudaErrorNotReady");
    }
    let trace = Trace::at(&path);
    let folded = folder.path("report.folded");
    trace.output(&["export", "--format", "folded", "-o", &folded]);
    assert_mentions(&folder.read("report.folded"), &["epoch;aten::mm;first"]);

    let check = trace.command(&["check", "--json"]).run().json();
    let failed: Vec<_> =
        check.list("findings").iter().filter(|it| it["rule"] == "failed-call").collect();
    assert_eq!(failed.len(), 1, "{check}");
    assert_mentions(failed[0].text("message"), &["cudaErrorMemoryAllocation"]);
}

#[test]
fn an_export_that_is_cut_short_gives_what_it_holds_and_a_notice() {
    let folder = Folder::new();
    let many_kernels = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 5000)
        INSERT INTO CUPTI_ACTIVITY_KIND_KERNEL SELECT i * 1000, i * 1000 + 9, 0, 7, 0, 1 << 24, 2 FROM n";
    let whole =
        fs::read(database(&folder, "whole.sqlite", &format!("{EXPORT}{many_kernels}"))).unwrap();
    let trace = Trace::at(&folder.write("cut.sqlite", &whole[..whole.len() * 3 / 4 + 100]));
    assert!((2000..5000).contains(&trace.kernel_counts()["first"]));
    assert_has(&trace.health(), json!({"complete": false, "cut_short": true}));
}

#[test]
fn a_folder_of_ranks_is_read_as_one_and_filters_apply() {
    let folder = Folder::new();
    for rank in 0..2 {
        let mut step = training_step();
        step["distributedInfo"] = json!({"rank": rank});
        folder.write(&format!("rank{rank}.pt.trace.json"), step.to_string());
    }
    let trace = Trace::at(folder.root());
    assert_eq!(trace.summary().list("devices").len(), 2);
    assert_eq!(
        trace.with(&["--function", "cudaLaunchKernel"]).kernel_counts(),
        counts([("gemm<\"é\">", 2)])
    );
    assert_eq!(names(&trace.with(&["--from", "60us"]).calls()), ["cudaMemcpy"; 2]);
}
