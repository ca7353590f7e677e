//! The way in to loaders that have no layers, such as the CUDA toolkit's.

use std::os::unix::ffi::OsStrExt;
use std::sync::atomic::Ordering::Relaxed;

use super::cl;
use super::route::{Route, function_named};
use crate::libraries::{self, Library};
use crate::process::Process;
use crate::redirect::redirect;
use crate::runtimes::common::loaded;

fn is_loader(library: &Library) -> bool {
    library.file_name().starts_with(b"libOpenCL")
}

pub fn on_libraries_loaded() {
    libraries::each(|library| {
        if is_loader(library) && !will_load_the_layer(library) {
            take_over(library);
        }
        true
    });
}

fn will_load_the_layer(loader: &Library) -> bool {
    // A script between `record` and the program may have replaced the variable.
    let still_named = |layers: &[u8]| layers.windows(13).any(|part| part == b"libacceltrace");
    std::env::var_os("OPENCL_LAYERS").is_some_and(|layers| still_named(layers.as_bytes()))
        && loader.mentions(b"OPENCL_LAYERS")
}

fn take_over(loader: &Library) {
    let address_of = |symbol| loaded::address_of(loader, symbol);
    let mut exports = loader.exported_functions();
    // Those that point elsewhere have been redirected before.
    exports.retain(|(name, symbol)| name.starts_with(b"cl") && loader.holds(address_of(symbol)));
    let known: Vec<_> = exports
        .iter()
        .filter_map(|&(name, symbol)| Some((function_named(name)?, symbol)))
        .collect();
    if known.iter().all(|(function, _)| *function != cl::clGetPlatformIDs) {
        return;
    }
    let functions: Vec<_> =
        known.iter().map(|&(function, symbol)| (function, address_of(symbol))).collect();
    let Some(route) = Route::for_loader(&functions) else { return };
    let wrappers: Vec<_> =
        known.iter().map(|&(function, symbol)| (symbol, route.wrapper(function))).collect();
    if !redirect(loader, &wrappers)
        && let Some(process) = Process::get()
    {
        process.note_missing(
            "OpenCL calls may be missing: the loader has no layers, and the system forbids redirecting it. \
             Put a loader with layers, such as ocl-icd, first in LD_LIBRARY_PATH",
        );
    }
}

/// A loader that is there already may have made queues, whose profiling cannot be turned on now.
pub fn attach(process: &'static Process) {
    if loaded::any(is_loader) {
        process.runtimes.opencl.earlier_kernels.may_exist.store(true, Relaxed);
        process.note_missing(
            "OpenCL was in use before this recording began, so the trace lacks the objects made by \
             then, and the times of any queue that was made outside a recording. \
             `acceltrace record` has the whole program",
        );
    }
}

pub fn detach(_: &Process) {
    super::events::at_exit();
}
