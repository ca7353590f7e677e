//! Functions that a program reaches by lookup are traced like any other.

use serde_json::json;

use crate::support::runtimes::{nvidia_loader, on_intel, on_intel_and_pocl};
use crate::support::*;

#[test]
fn lookups_find_what_they_find_untraced() {
    Recording::unnoticed(&c_program("extensions").arg("lookups")).assert_has_every_call();
}

/// Each platform builds and runs three command buffers, of one kernel and one copy.
#[track_caller]
fn check_command_buffers(program: Program, platforms: usize) {
    let recording = Recording::of(&program.arg("command_buffers"));
    let (run, calls) = (&recording.run, recording.trace.calls());
    assert_eq!(run.all_shown("sum"), vec![json!(3 * 1024); platforms]);
    recording.assert_has_every_call();
    recording.trace.assert_complete();

    let (kernels, copies) =
        (named(&calls, "clCommandNDRangeKernelKHR"), named(&calls, "clCommandCopyBufferKHR"));
    let points = run.all_shown("kernel_point").into_iter().zip(run.all_shown("copy_point"));
    for (index, (kernel_point, copy_point)) in points.enumerate() {
        let kernel = json!({"global_work_size": [1024], "local_work_size": [64], "sync_point": kernel_point});
        assert_has(kernels[index], json!({"kernel": "add", "args": kernel}));
        let copy = json!({
            "src_offset": 16, "dst_offset": 32, "size": 400, "sync_point_wait_list": [kernel_point],
            "sync_point": copy_point,
        });
        assert_has(&copies[index]["args"], copy);
    }

    let ops = recording.trace.device_ops();
    let devices: Vec<_> =
        named(&ops, "clEnqueueCommandBufferKHR").iter().map(|op| op["device"].clone()).collect();
    let expected: Vec<_> =
        run.all_shown("device_name").into_iter().flat_map(|name| vec![name; 3]).collect();
    assert_eq!(devices, expected);
}

#[test]
fn command_buffers_are_decoded_by_pocls_older_signatures() {
    check_command_buffers(c_program("extensions"), 1);
}

#[test]
fn command_buffers_are_traced_under_nvidias_loader() {
    check_command_buffers(Build::new("extensions").linked_to(&nvidia_loader()).program(), 1);
}

#[test]
#[ignore = "needs cargo xtask test --all"]
fn two_vendors_command_buffers_are_traced_in_one_process() {
    check_command_buffers(on_intel_and_pocl(c_program("extensions")), 2);
}

#[test]
#[ignore = "needs cargo xtask test --all"]
fn unified_memory_is_decoded_and_its_copies_have_directions() {
    let recording = Recording::unnoticed(&on_intel(c_program("extensions").arg("unified_memory")));
    recording.assert_whole(counts([("add", 1)]));

    let calls = recording.trace.calls();
    let allocations = named(&calls, "clDeviceMemAllocINTEL");
    assert_has(
        allocations[1],
        json!({"result": "CL_SUCCESS", "args": {"size": 4096, "alignment": 64}}),
    );
    assert_eq!(
        last_named(&calls, "clMemBlockingFreeINTEL")["args"].text("ptr"),
        allocations[0].text("returned")
    );
    let query =
        json!({"param_name": "CL_MEM_ALLOC_TYPE_INTEL", "param_value": "CL_MEM_TYPE_DEVICE_INTEL"});
    assert_has(&last_named(&calls, "clGetMemAllocInfoINTEL")["args"], query);

    let copy = |bytes, direction| json!({"kind": "copy", "bytes": bytes, "direction": direction, "state": "finished"});
    let expected = json!([
        {"kind": "fill", "name": "clEnqueueMemFillINTEL", "bytes": 4096, "state": "finished"},
        copy(100, "host_to_device"),
        {"kind": "kernel"},
        copy(200, "device_to_device"),
        copy(120, "device_to_host"),
        copy(40, "host_to_host"),
    ]);
    assert_has(&recording.trace.device_ops().into(), expected);
}
