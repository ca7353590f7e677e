//! Recordings that a running program starts and ends, through the Python package.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use crate::guard::guarded;
use crate::process::{self, Process};
use crate::{ranges, runtimes};

#[unsafe(no_mangle)]
extern "C" fn acceltrace_is_recording() -> i32 {
    guarded(|| Process::get()?.control()).flatten().is_some().into()
}

#[unsafe(no_mangle)]
extern "C" fn acceltrace_set_paused(paused: i32) {
    guarded(|| Some(Process::get()?.control()?.set_paused(paused != 0)));
    crate::thread::Thread::current().map(runtimes::on_resumed);
}

/// Joins the recording in a folder. Zero means that it could not.
#[unsafe(no_mangle)]
unsafe extern "C" fn acceltrace_attach(folder: *const u8, length: usize) -> i32 {
    // SAFETY: the package passes a `bytes` object.
    let folder = OsStr::from_bytes(unsafe { std::slice::from_raw_parts(folder, length) });
    let outcome = guarded(|| {
        process::switch_to(folder.as_ref());
        let process = Process::get().filter(|process| process.announce())?;
        crate::take_over_libraries();
        runtimes::attach(process);
        Some(())
    });
    outcome.flatten().is_some().into()
}

#[unsafe(no_mangle)]
extern "C" fn acceltrace_detach() {
    guarded(|| {
        let process = Process::existing()?;
        ranges::detach();
        runtimes::detach(process);
        process.leave();
        Some(())
    });
}
