//! Which frames are the user's own, and which of them is the call site.

use std::os::unix::ffi::OsStrExt;

use acceltrace_stacks::is_system_module;

use crate::frame::{Frame, Module, Origin};

/// The starts of function names that end up in the user's binary from headers and static runtimes.
#[rustfmt::skip]
const WRAPPER_NAMES: &[&str] = &[
    "cl::", "sycl::", "hipsycl::", "acpp::", "std::", "__gnu_cxx::", "core::", "alloc::", "thrust::",
    "cub::", "cuda::", "cudart::", "__cuda", "libcudart_static", "__device_stub_",
    "__wrapper__device_stub_",
];

/// Parts of the paths of system and vendor sources.
#[rustfmt::skip]
const WRAPPER_PATHS: &[&str] = &[
    "/usr/include/", "/usr/local/include/", "/usr/local/cuda", "/opt/intel/", "/opt/nvidia/",
    "/opt/rocm", "/include/c++/", "/lib/gcc/", "/lib/clang/", "/CL/cl.hpp", "/CL/cl2.hpp",
    "/CL/opencl.hpp", "/include/sycl/", "/include/hip/", "/include/cuda_runtime", "/tmpxft_",
    "/site-packages/", "/dist-packages/", "/rustc/", "/.cargo/registry/",
];

/// Parts of the paths of Python code that PyTorch and pyopencl write as they run, and of
/// acceltrace's own decorator.
const GENERATED_PYTHON: &[&str] =
    &["<eval_with_key>", "/torchinductor_", "<generated", "/acceltrace/_ranges.py"];

/// Whether the user wrote this frame's code: it is not a runtime's, a wrapper's, the Python
/// standard library's or an installed package's.
pub fn is_own(frame: &Frame) -> bool {
    match &frame.origin {
        Origin::Native { .. } => in_users_module(frame) && !is_wrapper(frame),
        Origin::Anonymous { .. } => false,
        Origin::Python => python_source(frame) == Source::Own,
    }
}

/// The index of the frame to show for a call, given its frames innermost first.
///
/// That is the first own frame with a line, or else the first own frame. A program that is itself
/// an installed Python package has none, so that package stands in. Failing that, it is the
/// innermost frame that is Python's, in the user's binary, or in a library. SYCL's own threads, and
/// a stack of `_start` alone, have none.
pub fn call_site<'a>(frames: impl IntoIterator<Item = &'a Frame>) -> Option<usize> {
    let frames = Vec::from_iter(frames);
    let first = |wanted: &dyn Fn(&Frame) -> bool| frames.iter().position(|it| wanted(it));
    let stands_for_kernel =
        |index: usize| index > 0 && is_stub_of(frames[index - 1], frames[index]);
    (0..frames.len())
        .find(|&it| frames[it].line.is_some() && is_own(frames[it]) && !stands_for_kernel(it))
        .or_else(|| first(&is_own))
        .or_else(|| {
            let program = frames.iter().rev().find_map(|it| package(it))?;
            first(&|frame| package(frame) == Some(program))
        })
        .or_else(|| first(&|frame| frame.origin == Origin::Python))
        .or_else(|| first(&|frame| in_users_module(frame) && !is_plumbing(frame)))
        .or_else(|| first(&|_| true).filter(|&innermost| !is_plumbing(frames[innermost])))
}

/// It says nothing of why a call was made.
fn is_plumbing(frame: &Frame) -> bool {
    let Origin::Native { module, .. } = &frame.origin else { return false };
    let name = module.path.file_name().unwrap_or_default().as_bytes();
    frame.function.as_deref() == Some("_start")
        || ["libsycl.", "libur_", "libxpti"].iter().any(|it| name.starts_with(it.as_bytes()))
}

/// nvcc makes a host function with each kernel's name and line, which calls a stub that launches it.
fn is_stub_of(stub: &Frame, kernel: &Frame) -> bool {
    let Some((stub, kernel)) = stub.function.as_deref().zip(kernel.function.as_deref()) else {
        return false;
    };
    let kernel = kernel.replace("(anonymous namespace)", "");
    let name = kernel.split(['(', '<']).next().and_then(|path| path.rsplit("::").next());
    let name = name.unwrap_or_default();
    // The stub has the mangled name, or for a template the plain one.
    stub.contains("__device_stub_") && stub.contains(&format!("{}{name}", name.len()))
        || stub.contains(&format!("__wrapper__device_stub_{name}<"))
}

fn in_users_module(frame: &Frame) -> bool {
    matches!(&frame.origin, Origin::Native { module, .. } if is_users_module(module))
}

/// The executable is the user's even in /usr/bin, unless it is only their interpreter.
pub(crate) fn is_users_module(module: &Module) -> bool {
    if module.is_executable {
        let name = module.path.file_name().unwrap_or_default().as_bytes();
        !name
            .strip_prefix(b"python")
            .is_some_and(|rest| rest.first().is_none_or(u8::is_ascii_digit))
    } else {
        !is_system_module(module.path.as_os_str().as_bytes())
    }
}

fn is_wrapper(frame: &Frame) -> bool {
    let name = frame.function.as_deref().unwrap_or_default();
    // CUDA's runtime is linked statically by default, and has names but no lines.
    let is_cuda_call =
        name.strip_prefix("cuda").is_some_and(|it| it.starts_with(char::is_uppercase));
    name == "_start"
        || (is_cuda_call && frame.line.is_none())
        || name.contains("::__wrapper__device_stub_")
        || WRAPPER_NAMES.iter().any(|start| name.starts_with(start))
        || frame.file.as_ref().is_some_and(|file| WRAPPER_PATHS.iter().any(|it| file.contains(it)))
}

#[derive(PartialEq)]
enum Source<'a> {
    Own,
    /// An installed package, by its top-level name.
    Package(&'a str),
    /// The standard library, generated code, or a launcher.
    Machinery,
}

fn package(frame: &Frame) -> Option<&str> {
    match python_source(frame) {
        Source::Package(name) if frame.origin == Origin::Python => Some(name),
        _ => None,
    }
}

fn python_source(frame: &Frame) -> Source<'_> {
    let file = frame.file.as_deref().unwrap_or_default();
    let installed =
        ["/site-packages/", "/dist-packages/"].iter().find_map(|it| file.rsplit_once(it));
    if let Some((_, inside)) = installed {
        return Source::Package(inside.split('/').next().unwrap_or_default());
    }
    let (folder, name) = file.rsplit_once('/').unwrap_or_default();
    // The few lines that an installer puts in `bin` would otherwise be every call's site.
    let is_launcher = folder.ends_with("/bin")
        && !name.ends_with(".py")
        && frame.function.as_deref() == Some("<module>");
    let is_standard = ["/lib/python3.", "/lib64/python3."].iter().any(|it| file.contains(it));
    let is_generated = GENERATED_PYTHON.iter().any(|it| file.contains(it));
    if is_launcher || is_standard || is_generated || file.starts_with("<frozen ") {
        Source::Machinery
    } else {
        Source::Own
    }
}
