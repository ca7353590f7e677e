//! Every kind of argument is decoded. The expected values are those written in arguments.c.

use serde_json::{Value, json};

use crate::support::*;

fn record(args: &[&str]) -> (Outcome, Vec<Value>) {
    let recording = Recording::of(&c_program("arguments").args(args));
    recording.assert_has_every_call();
    let calls = recording.trace.calls();
    (recording.run, calls)
}

#[track_caller]
fn assert_args(calls: &[Value], function: &str, expected: Value) {
    assert_has(&last_named(calls, function)["args"], expected);
}

#[test]
fn numbers_handles_flags_enums_and_bools_are_decoded() {
    let (run, calls) = record(&["scalars"]);
    let buffer = json!({
        "api": "opencl", "result": "CL_SUCCESS", "returned": run.shown("buffer"), "depth": 0,
        "args": {
            "context": run.shown("s.context"), "flags": "CL_MEM_READ_ONLY|CL_MEM_ALLOC_HOST_PTR", "size": 12345,
            "host_ptr": null, "errcode_ret": null,
        },
    });
    assert_has(last_named(&calls, "clCreateBuffer"), buffer);
    let sampler = json!({
        "normalized_coords": true, "addressing_mode": "CL_ADDRESS_REPEAT", "filter_mode": "CL_FILTER_LINEAR",
        "errcode_ret": "CL_SUCCESS",
    });
    assert_args(&calls, "clCreateSampler", sampler);
    let argument = json!({"kernel": run.shown("s.add"), "arg_index": 1, "arg_size": 4, "arg_value": "0x11223344"});
    assert_has(last_named(&calls, "clSetKernelArg"), json!({"kernel": "add", "args": argument}));
}

#[test]
fn the_error_code_is_known_when_the_program_gave_no_place_for_it() {
    let (_, calls) = record(&["scalars"]);
    let expected = json!({"result": "CL_INVALID_KERNEL_NAME", "args": {"kernel_name": "absent", "errcode_ret": null}});
    assert_has(last_named(&calls, "clCreateKernel"), expected);
}

#[test]
fn arrays_are_as_they_were_during_the_call() {
    let (run, calls) = record(&["arrays"]);
    let events = [0, 1, 2].map(|index| run.shown(&format!("events[{index}]")));
    let launch = json!({
        "command_queue": run.shown("s.queue"), "work_dim": 3, "global_work_offset": [1, 2, 3],
        "global_work_size": [8, 4, 2], "local_work_size": [4, 2, 1], "num_events_in_wait_list": 2,
        "event_wait_list": events[..2], "event": events[2],
    });
    assert_args(&calls, "clEnqueueNDRangeKernel", launch);
    assert_args(&calls, "clWaitForEvents", json!({"num_events": 3, "event_list": events}));
}

#[test]
fn structs_and_property_lists_are_decoded_by_field() {
    let (run, calls) = record(&["structures"]);
    let context = json!({"properties": {"CL_CONTEXT_PLATFORM": run.shown("s.platform")}, "devices": [run.shown("s.device")]});
    assert_args(&calls, "clCreateContext", context);
    let queue =
        json!({"properties": {"CL_QUEUE_PROPERTIES": "CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE"}});
    assert_args(&calls, "clCreateCommandQueueWithProperties", queue);
    let image = json!({
        "image_format": {"image_channel_order": "CL_RGBA", "image_channel_data_type": "CL_UNSIGNED_INT8"},
        "image_desc": {"image_type": "CL_MEM_OBJECT_IMAGE2D", "image_width": 32, "image_height": 16},
    });
    assert_args(&calls, "clCreateImage", image);
    let part = json!({
        "buffer_create_type": "CL_BUFFER_CREATE_TYPE_REGION", "buffer_create_info": {"origin": 1024, "size": 512},
    });
    assert_args(&calls, "clCreateSubBuffer", part);
}

#[test]
fn outputs_are_what_the_runtime_wrote() {
    let (run, calls) = record(&["outputs"]);
    let devices = json!({
        "device_type": "CL_DEVICE_TYPE_CPU", "num_entries": 8, "devices": [run.shown("devices[0]")],
        "num_devices": run.shown("found"),
    });
    assert_args(&calls, "clGetDeviceIDs", devices);
    assert_args(
        &calls,
        "clGetPlatformInfo",
        json!({"param_value_size_ret": run.shown("name_size")}),
    );
    for (function, name, value) in [
        ("clGetPlatformInfo", "CL_PLATFORM_NAME", run.shown("name")),
        ("clGetDeviceInfo", "CL_DEVICE_TYPE", json!("CL_DEVICE_TYPE_CPU")),
        ("clGetMemObjectInfo", "CL_MEM_SIZE", json!(4096)),
        ("clGetCommandQueueInfo", "CL_QUEUE_CONTEXT", run.shown("s.context")),
        ("clGetKernelWorkGroupInfo", "CL_KERNEL_COMPILE_WORK_GROUP_SIZE", json!([0, 0, 0])),
        ("clGetEventInfo", "CL_EVENT_COMMAND_EXECUTION_STATUS", json!("CL_COMPLETE")),
    ] {
        assert_args(&calls, function, json!({"param_name": name, "param_value": value}));
    }
}

#[test]
fn arguments_are_the_programs_and_not_what_the_tracer_passed_on() {
    let (_, calls) = record(&["kernel_names"]);
    assert_args(&calls, "clEnqueueNDRangeKernel", json!({"event": null, "event_wait_list": null}));
    let queue = last_named(&calls, "clCreateCommandQueue");
    assert!(!queue.to_string().contains("PROFILING"), "{queue}");
}

#[test]
fn a_failed_build_keeps_its_options_and_log() {
    let (_, calls) =
        record(&["build", "kernel void broken() { not_declared_anywhere = 1; }", "-DN=3 -w"]);
    let [good, failed] = named(&calls, "clBuildProgram")[..] else { panic!("expected two builds") };
    assert_has(
        failed,
        json!({"result": "CL_BUILD_PROGRAM_FAILURE", "args": {"options": "-DN=3 -w"}}),
    );
    assert_mentions(failed.text("build_log"), &["not_declared_anywhere"]);
    assert_eq!(good["build_log"], Value::Null);
}

#[test]
fn kernels_are_named_however_they_were_made() {
    let recording = Recording::of(&c_program("arguments").arg("kernel_names"));
    let expected = ["negate", "add"].repeat(11);
    assert_eq!(names(&recording.trace.device_ops()), expected);
    let calls = recording.trace.calls();
    let launched: Vec<_> =
        named(&calls, "clEnqueueNDRangeKernel").iter().map(|call| call.text("kernel")).collect();
    assert_eq!(launched, expected);
}

#[test]
fn escape_codes_in_build_options_stay_text() {
    let options = "-DA=\u{1b}[31m\u{7}\u{9b}2J\r\"\\é";
    let program = c_program("arguments").args(&["build", "kernel void empty() {}", options]);
    let recording = Recording::of(&program);
    assert_args(&recording.trace.calls(), "clBuildProgram", json!({"options": options}));

    let folder = Folder::new();
    acceltrace(&["trace", "-o", &folder.path("live"), "--"]).running(&program).succeed();
    for text in [recording.trace.output(&["print"]), folder.read("live")] {
        assert_mentions(&text, &["[31m"]);
        assert!(!text.contains(|c: char| c.is_control() && c != '\n'), "{text:?}");
    }
}
