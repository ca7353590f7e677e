//! AMD's own HIP runtime and roctracer. With no GPU, most calls fail.

use serde_json::json;

use super::rocm::{built, from_inside, roctracer, site};
use crate::support::*;

fn runtime_folder() -> String {
    format!("{}/lib", runtimes::environment("hip").display())
}

fn on_rocm(program: Program, roctracer: &str) -> Program {
    // No GPU, also on a machine that has one.
    program
        .env("LD_LIBRARY_PATH", &format!("{}:{roctracer}", runtime_folder()))
        .env("ROCR_VISIBLE_DEVICES", "-1")
}

#[test]
#[ignore = "needs cargo xtask test --all"]
fn calls_have_their_arguments_results_sites_and_ranges_whether_linked_or_opened_late() {
    let Some(folder) = roctracer() else { return };
    let libraries =
        [format!("{}/libamdhip64.so.6", runtime_folder()), format!("{folder}/libroctx64.so.4")];
    for path in [
        built("calls.c", "linked", &[&libraries[0], &libraries[1]]),
        built("calls.c", "late", &["-DLATE"]),
    ] {
        let Recording { trace, run, folder: _folder } =
            Recording::unnoticed(&on_rocm(Program::new(&path), &folder));
        trace.assert_complete();
        assert_mentions(&trace.notes(), &["libroctracer64"]);
        let mut calls = trace.calls();
        calls.retain(|call| call["name"] != "hipGetErrorName");
        let results =
            calls.iter().map(|call| format!("{} {}", call.text("name"), call.text("result")));
        let shown = run
            .all_shown("call")
            .into_iter()
            .map(|line| line.as_str().unwrap().replace("_spt", ""));
        assert_eq!(results.take(11).collect::<Vec<_>>(), shown.collect::<Vec<_>>());
        assert_has(
            &calls.into(),
            json!([
                {"api": "hip", "result": "hipSuccess", "args": {"runtimeVersion": run.shown("version")}},
                {"result": "hipErrorInvalidValue", "args": {"runtimeVersion": null}},
                {"result": "hipErrorNoDevice"},
                {"args": {"size": 4096}, "site": site("calls.c", "malloc"), "ranges": ["setup"]},
                {"args": {"flags": "hipEventBlockingSync|hipEventDisableTiming"}},
                {"args": {"fname": "kernels.hsaco"}},
                {"args": {"dst": "0x1000", "sizeBytes": 64, "kind": "hipMemcpyHostToDevice", "stream": "0x3000"}},
                {"args": {"numBlocks": {"x": 4, "y": 2, "z": 1}, "sharedMemBytes": 16}},
                {"args": {"pitchedDevPtr": {"pitch": 256}, "value": 7, "extent": {"width": 8, "height": 4, "depth": 2}}},
                {"args": {"p": "0x8"}},
                {"name": "hipStreamSynchronize"},
                {"name": "hipExtModuleLaunchKernel", "args": {"globalWorkSizeX": 256, "flags": 1}},
            ]),
        );
    }
}

#[test]
#[ignore = "needs cargo xtask test --all"]
fn a_user_of_roctracer_keeps_its_callbacks_and_records() {
    let Some(folder) = roctracer() else { return };
    let libraries =
        [format!("{}/libamdhip64.so.6", runtime_folder()), format!("{folder}/libroctracer64.so.4")];
    let program =
        Program::new(&built("roctracer_guest.c", "real_guest", &[&libraries[0], &libraries[1]]));
    let recording = Recording::unnoticed(&on_rocm(program.arg("late"), &folder));
    assert_mentions(&recording.run.stdout, &["10 calls, 10 external"]);
    assert_eq!(recording.trace.call_counts()["hipLaunchKernel"], 60);
}

#[test]
#[ignore = "needs cargo xtask test --all"]
fn calls_that_only_roctracer_sees_have_their_arguments_and_results() {
    let Some(roctracer) = roctracer() else { return };
    let (folder, python) = (Folder::new(), on_rocm(runtimes::python(), &roctracer));
    for (trace, statuses) in from_inside(python, "libamdhip64.so.6", &folder) {
        let calls = trace.calls();
        assert_eq!(statuses, vec![100; calls.len()]);
        assert!(calls.iter().all(|call| call["result"] == "hipErrorNoDevice"), "{calls:?}");
        assert_has(&calls[0], json!({"name": "hipSetDevice", "args": {"deviceId": 9}}));
        assert_has(
            &calls[1],
            json!({"name": "hipModuleLaunchKernel", "args": {"gridDimX": 3, "blockDimX": 32}}),
        );
    }
}

#[test]
#[ignore = "needs cargo xtask test --all"]
fn doctor_sees_the_calls_and_says_that_there_is_no_gpu() {
    let report = on_rocm(acceltrace(&["doctor", "--json"]), "/nonexistent").succeed().json();
    let check = last_named(report.list("checks"), "HIP");
    assert_mentions(&check["details"].to_string(), &["saw its calls"]);
    assert_mentions(check.text("advice"), &["finds no GPU"]);
}
