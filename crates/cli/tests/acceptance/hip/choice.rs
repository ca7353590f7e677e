//! Which tracing library is used, and what is said when none can be.

use serde_json::{Value, json};

use super::rocm::{Rocm, folder_of, roctracer, sdk};
use crate::support::*;

fn hip_check(program: Program) -> Value {
    let report = program.succeed().json();
    named(report.list("checks"), "HIP").pop().cloned().unwrap_or_default()
}

fn doctor(rocm: &Rocm) -> Value {
    hip_check(rocm.running(acceltrace(&["doctor", "--json"])))
}

#[test]
fn without_rocm_nothing_speaks_of_hip() {
    assert_eq!(
        hip_check(acceltrace(&["doctor", "--json"]).env("ROCM_PATH", "/nonexistent")),
        Value::Null
    );
    let recording = Recording::of(&Program::shell("env; cat /proc/self/maps"));
    let own_path = env!("CARGO_MANIFEST_DIR").strip_suffix("/crates/cli").unwrap();
    let seen = [recording.run.stdout, recording.run.stderr, recording.trace.notes()]
        .concat()
        .replace(own_path, "");
    for word in ["ROCP", "librocprofiler", "libroctracer", "HIP's", "HSA_TOOLS"] {
        assert!(!seen.contains(word), "{word} in {seen}");
    }
}

#[test]
fn without_a_tracing_library_the_calls_are_kept_and_the_lack_is_told() {
    for (release, package) in
        [(6, "Install the roctracer package"), (7, "Install the rocprofiler-sdk package")]
    {
        let rocm = Rocm::bare(release);
        let recording = Recording::unnoticed(&rocm.scenario("each"));
        assert_eq!(recording.trace.call_counts()["hipLaunchKernel"], 3);
        assert_has(
            &recording.trace.health(),
            json!({"complete": false, "unfinished_device_ops": 0}),
        );
        assert_mentions(&recording.run.stderr, &[package]);
        assert_mentions(doctor(&rocm).text("advice"), &[package]);
    }
}

#[test]
fn a_missing_symbol_is_named() {
    let rocm = Rocm::bare(7).with(folder_of(&sdk(7, Some("-DINCOMPLETE"))));
    let recording = Recording::unnoticed(&rocm.scenario("each"));
    assert_mentions(&recording.trace.notes(), &["lacks rocprofiler_get_timestamp"]);
    assert_mentions(doctor(&rocm).text("advice"), &["lacks rocprofiler_get_timestamp"]);
}

#[test]
fn doctor_names_the_devices_and_the_tracing_library() {
    let check = doctor(&Rocm::with_sdk(7));
    assert_has(&check, json!({"ok": true}));
    for detail in ["device: Stand-in C", "saw its calls", "librocprofiler-sdk.so.1"] {
        assert_mentions(&check["details"].to_string(), &[detail]);
    }
}

#[test]
#[ignore = "needs cargo xtask test --all"]
fn with_both_installed_each_release_gets_its_own_and_only_that() {
    let Some(folder) = roctracer() else { return };
    for (release, used, unused) in
        [(6, "libroctracer64", "librocprofiler-sdk"), (7, "librocprofiler-sdk", "libroctracer64")]
    {
        let recording = Recording::of(&Rocm::with_sdk(release).with(&folder).scenario("maps"));
        assert_eq!(recording.trace.kernel_counts(), counts([("tick", 1)]));
        assert_mentions(&recording.trace.notes(), &[used]);
        assert!(recording.run.stdout.contains(used) && !recording.run.stdout.contains(unused));
    }
}

#[test]
#[ignore = "needs cargo xtask test --all"]
fn roctracer_is_found_in_rocm_path_and_serves_rocm_7_too() {
    let Some(folder) = roctracer() else { return };
    let recording =
        Recording::of(&Rocm::bare(7).scenario("maps").env("ROCM_PATH", folder_of(&folder)));
    assert_eq!(recording.trace.kernel_counts(), counts([("tick", 1)]));
}

/// Such a roctracer aborts a program that makes one of the newer calls.
#[test]
#[ignore = "needs cargo xtask test --all"]
fn a_roctracer_that_is_older_than_the_runtime_is_not_used() {
    let Some(rocm) = Rocm::with_roctracer(8) else { return };
    let recording = Recording::unnoticed(&rocm.scenario("count"));
    assert_mentions(&recording.trace.notes(), &["roctracer is from another release"]);
}
