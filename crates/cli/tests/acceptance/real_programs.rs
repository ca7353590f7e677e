//! Programs that others wrote behave as they do untraced, and their traces agree with a layer that
//! counts the calls of an untraced run.

use crate::support::*;

/// `steady` removes what differs between any two runs.
#[track_caller]
fn check(program: Program, steady: fn(&str) -> String) -> Recording {
    let layer = CountingLayer::new();
    let untraced = layer.watch(&program).succeed();
    let recording = Recording::of(&program);
    assert_eq!(steady(&recording.run.stdout), steady(&untraced.stdout));

    let expected = layer.counts();
    assert_eq!(recording.trace.call_counts(), expected, "traced, and counted by the layer");
    let kernels: u64 = recording.trace.kernel_counts().values().sum();
    assert_eq!(kernels, expected.get("clEnqueueNDRangeKernel").copied().unwrap_or(0));
    recording.trace.assert_complete();
    recording
}

/// How often the program breaks each rule that does not go by time.
#[track_caller]
fn habits(recording: &Recording) -> Counts {
    let mut habits = Counts::new();
    for finding in recording
        .trace
        .command(&["check", "--json", "--skip", "idle-device,tiny-kernels"])
        .succeed()
        .json()
        .list("findings")
    {
        *habits.entry(finding.text("rule").into()).or_default() += finding.int("count") as u64;
    }
    habits
}

fn without_numbers(text: &str) -> String {
    text.replace(|c: char| c.is_ascii_digit(), "")
}

#[test]
fn clinfo_is_traced_exactly() {
    // PoCL otherwise reports a share of the machine's memory, which can change between runs.
    let recording = check(Program::new("clinfo").env("POCL_MEMORY_LIMIT", "1"), str::to_owned);
    // PoCL gives a context along with "no such device", and clinfo releases it.
    assert!(!habits(&recording).contains_key("double-release"));
}

#[test]
fn clpeak_is_traced_exactly() {
    let recording = check(Program::new("clpeak").arg("--kernel-latency"), without_numbers);
    assert_mentions(&recording.run.stderr, &["clEnqueueNDRangeKernel"]);
    let printed = recording.trace.output(&["print"]);
    let finishes = printed.lines().filter(|line| line.contains("clFinish")).count();
    assert_eq!(finishes as u64, recording.trace.call_counts()["clFinish"]);
    // The first wait, after the warm-up, has a line of its own, and nothing follows the last.
    assert_eq!(
        habits(&recording),
        counts([("deprecated", 1), ("frequent-wait", finishes as u64 - 2)])
    );
}

#[test]
fn clblast_is_traced_exactly() {
    let recording = check(Program::new("clblast_test_xaxpy"), str::to_owned);
    let (habits, calls) = (habits(&recording), recording.trace.call_counts());
    let rules =
        ["allocation-in-loop", "deprecated", "frequent-wait", "needless-wait", "tiny-copies"];
    assert_eq!(Vec::from_iter(habits.keys()), rules);
    assert_eq!(habits["deprecated"], calls["clCreateCommandQueue"]);
    // It waits for each kernel, and then writes through the same queue.
    assert_eq!(habits["needless-wait"], calls["clEnqueueNDRangeKernel"]);
}

#[test]
fn ffmpeg_is_traced_exactly() {
    let args = "-nostdin -init_hw_device opencl=d:0.0 -filter_hw_device d -f lavfi -i testsrc=s=320x240:r=25:d=1 \
                -vf format=rgba,hwupload,avgblur_opencl=3,hwdownload,format=rgba -f framemd5 -";
    let recording = check(
        Program::new("ffmpeg").args(&args.split_whitespace().collect::<Vec<_>>()),
        str::to_owned,
    );
    // Each of 25 frames has three waits, and nothing follows the last.
    assert_eq!(habits(&recording), counts([("deprecated", 2), ("frequent-wait", 74)]));
}

#[test]
fn a_pyopencl_script_is_traced_exactly() {
    let recording = check(python_script("workload"), str::to_owned);
    assert_eq!(recording.trace.kernel_counts(), counts([("add", 10)]));
}
