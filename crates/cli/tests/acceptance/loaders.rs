//! Every way a program reaches OpenCL is traced once, beside whatever the user had already put in.

use serde_json::json;

use crate::support::runtimes::*;
use crate::support::*;

fn linked(loader: &str) -> Program {
    Build::new("workload").linked_to(loader).program().arg(loader)
}

fn opening(loaders: &[&str]) -> Program {
    Build::new("workload").flags(&["-DVIA_DLOPEN"]).program().args(loaders)
}

#[track_caller]
fn check(program: Program, loaders: u64) {
    let recording = Recording::unnoticed(&program);
    assert_eq!(
        recording.run.all_shown("mapped"),
        vec![json!(1); loaders as usize],
        "a loader was not the one asked for"
    );
    recording.assert_whole(counts([("add", 100 * loaders), ("negate", 5 * loaders)]));
}

#[test]
fn the_system_loader_is_traced_when_linked() {
    check(linked(&system_loader()), 1);
}

#[test]
fn the_system_loader_is_traced_through_dlopen() {
    check(opening(&[&system_loader()]), 1);
}

#[test]
fn pyopencls_loader_is_traced_when_linked() {
    check(linked(&pyopencl_loader()), 1);
}

#[test]
fn pyopencls_loader_is_traced_through_dlopen() {
    check(opening(&[&pyopencl_loader()]), 1);
}

#[test]
fn nvidias_loader_is_traced_when_linked() {
    check(linked(&nvidia_loader()), 1);
}

#[test]
fn nvidias_loader_is_traced_through_dlopen() {
    check(opening(&[&nvidia_loader()]), 1);
}

#[test]
fn nvidias_loader_is_traced_when_first_on_the_library_path() {
    let loader = nvidia_loader();
    let (folder, _) = loader.rsplit_once('/').unwrap();
    check(c_program("workload").arg(&loader).env("LD_LIBRARY_PATH", folder), 1);
}

#[test]
#[ignore = "needs cargo xtask test --all"]
fn the_khronos_loader_is_traced_when_linked() {
    check(with_intel_libraries(linked(&khronos_loader())), 1);
}

#[test]
#[ignore = "needs cargo xtask test --all"]
fn the_khronos_loader_is_traced_through_dlopen() {
    check(on_intel(opening(&[&khronos_loader()])), 1);
}

#[test]
fn two_loaders_with_layers_count_each_call_once() {
    check(opening(&[&system_loader(), &pyopencl_loader()]), 2);
}

#[test]
fn loaders_with_and_without_layers_count_each_call_once_in_either_order() {
    check(opening(&[&system_loader(), &nvidia_loader()]), 2);
    check(opening(&[&nvidia_loader(), &system_loader()]), 2);
}

#[test]
#[ignore = "needs cargo xtask test --all"]
fn all_four_loaders_in_one_process_count_each_call_once() {
    let loaders = [khronos_loader(), nvidia_loader(), system_loader(), pyopencl_loader()];
    check(with_intel_libraries(opening(&loaders.each_ref().map(String::as_str))), 4);
}

#[test]
fn the_users_own_layer_sees_the_programs_calls_and_none_of_the_tracers() {
    let layer = CountingLayer::new();
    let recording = Recording::of(&layer.watch(&c_program("workload")));
    recording.assert_whole(counts([("add", 100), ("negate", 5)]));
    assert_eq!(layer.counts(), recording.own_counts());
}

#[test]
fn the_users_own_preloaded_library_still_works() {
    let library = Build::new("preload").shared_library();
    let recording = Recording::unnoticed(&c_program("workload").env("LD_PRELOAD", &library));
    assert_mentions(&recording.run.stdout, &["the preloaded library saw clFinish"]);
    recording.assert_whole(counts([("add", 100), ("negate", 5)]));
}

#[test]
fn a_script_may_replace_either_of_the_tracers_variables() {
    for setting in ["OPENCL_LAYERS=", "LD_PRELOAD="] {
        check(Program::new("env").arg(setting).running(&linked(&system_loader())), 1);
    }
}

#[test]
fn a_loader_may_be_closed_and_opened_again() {
    for loader in [system_loader(), pyopencl_loader(), nvidia_loader()] {
        check(opening(&[&loader, &loader]).env("CLOSE_LOADERS", "1"), 2);
    }
}

#[track_caller]
fn check_every_function(loader: &str, prepare: fn(Program) -> Program) {
    let header = std::fs::read_to_string("/usr/include/CL/cl.h").unwrap();
    let declarations = header.lines().filter(|line| line.starts_with("cl"));
    let functions: Vec<_> =
        declarations.filter_map(|line| Some(line.split_once('(')?.0.trim())).collect();
    assert!(functions.len() > 100, "{functions:?}");
    let program = Build::new("every_function").linked_to(loader).program().args(&functions);
    Recording::unnoticed(&prepare(program)).assert_whole(counts([]));
}

#[test]
fn every_function_of_opencl_3_is_traced() {
    for loader in [system_loader(), pyopencl_loader(), nvidia_loader()] {
        check_every_function(&loader, |program| program);
    }
}

#[test]
#[ignore = "needs cargo xtask test --all"]
fn every_function_of_opencl_3_is_traced_under_the_khronos_loader() {
    check_every_function(&khronos_loader(), with_intel_libraries);
}

fn sanitized(loader: &str) -> Program {
    let program = Build::new("workload")
        .flags(&["-fsanitize=address"])
        .linked_to(loader)
        .program()
        .arg(loader);
    // The leak checker cannot run where ptrace is forbidden, as in many containers.
    program.env("ASAN_OPTIONS", "detect_leaks=0")
}

#[test]
fn a_program_built_with_address_sanitizer_is_traced() {
    check(sanitized(&system_loader()), 1);
}

#[test]
fn a_program_built_with_address_sanitizer_is_traced_under_nvidias_loader() {
    check(sanitized(&nvidia_loader()), 1);
}
