//! The library that is injected into traced programs.
//!
//! It only copies bytes into rings; the recorder does the rest. It installs no signal handler,
//! keeps no descriptor, never panics into its host, and until a runtime is called it does no more
//! than look at the names of the libraries that are loaded.

#[macro_use]
mod wrappers;

mod arch;
mod attach;
mod autograd;
mod background;
mod call;
mod chains;
mod guard;
mod libraries;
mod memory;
mod open_calls;
mod plan;
mod process;
mod ranges;
mod redirect;
mod runtime_events;
mod runtimes;
mod sites;
mod subscribers;
mod thread;

/// Tells the agent of each library that is loaded.
///
/// The start-up code that toolchains put in every shared library calls this function if anything
/// defines it, once the library is relocated and before its constructors run. The other ways to
/// learn this do harm: wrapping `dlopen` changes whose search path it uses, and before glibc 2.35
/// `LD_AUDIT` slows every call between libraries.
#[unsafe(no_mangle)]
pub extern "C" fn __gmon_start__() {
    on_library_loaded();
}

/// A program built with `-pg` has a `__gmon_start__` of its own.
#[used]
#[unsafe(link_section = ".init_array")]
static AT_START: extern "C" fn() = on_library_loaded;

extern "C" fn on_library_loaded() {
    guard::guarded(|| {
        if process::recording_folder().is_some() && libraries::some_are_new() {
            let stacks = process::Process::existing().and_then(|process| process.stacks.get());
            stacks.inspect(|stacks| stacks.libraries_changed());
            take_over_libraries();
        }
    });
}

fn take_over_libraries() {
    runtimes::on_libraries_loaded();
    ranges::on_libraries_loaded();
    autograd::on_libraries_loaded();
}

/// Tells a process that exits from one that is killed, whose objects are no leaks.
#[used]
#[unsafe(link_section = ".fini_array")]
static AT_END: extern "C" fn() = on_exit;

extern "C" fn on_exit() {
    guard::guarded(|| {
        let process = process::Process::existing()?;
        runtimes::at_exit(process);
        Some(process.define(&acceltrace_ring::record::Exiting { pid: process.pid as u64 }, b""))
    });
}
