//! The choice of a call site, on stacks like those of common programs.

use std::sync::Arc;

use acceltrace_symbols::{Frame, Module, Origin, call_site, demangle};

fn python(file: &str, function: &str) -> Frame {
    Frame::python(file.as_bytes(), function.as_bytes(), 1)
}

fn installed(file: &str) -> Frame {
    python(&format!("/home/u/venv/lib/python3.12/site-packages/{file}"), "f")
}

/// A path with a `bin` folder is the executable.
fn native(path: &str, function: Option<&str>, file: Option<&str>) -> Frame {
    let is_executable = path.contains("/bin/");
    let module = Arc::new(Module { path: path.into(), build_id: vec![], stamp: 0, is_executable });
    Frame {
        function: function.map(str::to_owned),
        file: file.map(str::to_owned),
        line: file.map(|_| 1),
        origin: Origin::Native { module, address: 0 },
    }
}

#[test]
fn a_script_is_found_under_packages_generated_code_and_the_interpreter() {
    let frames = [
        native("/home/u/venv/lib/python3.12/site-packages/x/_c.so", Some("run"), Some("x.cpp")),
        native("/home/u/.pyenv/bin/python3.12", Some("_PyEval_Vector"), Some("Python/ceval.c")),
        python("/tmp/torchinductor_u/ab/cab.py", "call"),
        installed("torch/nn/modules/linear.py"),
        python("/usr/lib/python3/dist-packages/pyopencl/__init__.py", "enqueue_copy"),
        python("/usr/lib/python3.12/contextlib.py", "inner"),
        python("<frozen importlib._bootstrap>", "_load"),
        python("/home/u/model.py", "forward"),
        python("/home/u/train.py", "<module>"),
    ];
    assert_eq!(call_site(&frames), Some(7));
    assert_eq!(call_site(&[installed("a.py"), python("<string>", "<module>")]), Some(1));
}

#[test]
fn a_program_that_is_an_installed_package_has_its_sites_there() {
    for launcher in [python("/home/u/venv/bin/vllm", "<module>"), python("<frozen runpy>", "run")] {
        let frames = [
            installed("torch/ops.py"),
            installed("vllm/model.py"),
            installed("vllm/cli.py"),
            launcher,
        ];
        assert_eq!(call_site(&frames), Some(1));
    }
}

#[test]
fn a_stripped_system_program_is_still_the_users() {
    let frames = [
        native("/lib/x86_64-linux-gnu/libOpenCL.so.1", Some("clFinish"), None),
        native("/usr/bin/clpeak", None, None),
        native("/lib/x86_64-linux-gnu/libc.so.6", Some("__libc_start_call_main"), Some("start.h")),
    ];
    assert_eq!(call_site(&frames), Some(1));
}

#[test]
fn a_librarys_thread_has_a_site_and_sycls_own_has_none() {
    let alone = |path, function| call_site(&[native(path, Some(function), None)]);
    assert_eq!(alone("/usr/lib/libavfilter.so.8", "filter_frame"), Some(0));
    assert_eq!(alone("/home/u/lib/libxptifw.so", "xpti::Notifications::notifySubscribers"), None);
    assert_eq!(alone("/home/u/lib/libsycl.so.9", "ur::opencl::urEventWait"), None);
    assert_eq!(alone("/home/u/bin/app", "_start"), None);
}

#[test]
fn a_frame_with_a_line_is_preferred() {
    let frames = [
        native("/home/u/bin/app", Some("cudaLaunchKernel"), None),
        native("/home/u/bin/app", Some("sycl::_V1::queue::wait()"), Some("/home/u/queue.hpp")),
        native("/home/u/libsolver.so", Some("solve"), None),
        native("/home/u/bin/app", Some("main"), Some("/home/u/main.c")),
    ];
    assert_eq!(call_site(&frames), Some(3));
    assert_eq!(call_site(&frames[..3]), Some(2));
    assert_eq!(call_site(&frames[..2]), Some(0), "something is better than nothing");
    assert_eq!(call_site(&[]), None);
}

#[test]
fn only_mangled_names_are_changed() {
    assert_eq!(demangle("_ZNK2cl12CommandQueue6finishEv"), "cl::CommandQueue::finish() const");
    assert_eq!(demangle("_ZN3app3runIiEEvT_"), "app::run<int>(int)");
    assert_eq!(demangle("_ZN3app4main17h0123456789abcdefE"), "app::main");
    let hard = "_ZN2cl6Kernel6setArgIfEENSt9enable_ifIXntsrSt10is_pointerIT_E5valueEiE4typeEjRKS4_";
    assert!(demangle(hard).starts_with("cl::Kernel::setArg<"));
    for name in ["f", "main", "_Z", "_Rubbish", ""] {
        assert_eq!(demangle(name), name);
    }
}

#[test]
fn a_cuda_kernels_site_is_its_launch_and_not_the_host_function_of_its_name() {
    let frame = |function, file| native("/home/u/bin/app", Some(function), Some(file));
    let stub = frame("__device_stub__Z4tickPy(unsigned long long*)", "/tmp/tmpxft_1_app.stub.c");
    let (kernel, caller) = (frame("tick(unsigned long long*)", "app.cu"), frame("main", "app.cu"));
    assert_eq!(call_site(&[stub.clone(), kernel, caller.clone()]), Some(2));
    // Optimised, the host function jumps to its stub and leaves no frame.
    assert_eq!(call_site(&[stub, caller]), Some(1));
}
