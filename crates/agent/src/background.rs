//! Threads of the agent's own, which take none of the program's signals.

use std::ffi::c_void;
use std::mem::MaybeUninit;

use crate::guard::guarded;

/// Whether the thread started.
pub fn spawn(work: fn()) -> bool {
    extern "C" fn run(work: *mut c_void) -> *mut c_void {
        let _ = rustix::thread::set_name(c"acceltrace");
        // SAFETY: `spawn` passes a `fn()`.
        guarded(unsafe { std::mem::transmute::<*mut c_void, fn()>(work) });
        std::ptr::null_mut()
    }
    let mut thread = 0;
    // SAFETY: `run` has the signature that is asked for.
    without_signals(|| unsafe {
        libc::pthread_create(&mut thread, std::ptr::null(), run, work as *mut c_void) == 0
            && libc::pthread_detach(thread) == 0
    })
}

/// Threads that `work` starts inherit the mask.
pub fn without_signals<T>(work: impl FnOnce() -> T) -> T {
    let (mut all, mut before) = (MaybeUninit::uninit(), MaybeUninit::uninit());
    // SAFETY: each set is written before it is read.
    unsafe {
        libc::sigfillset(all.as_mut_ptr());
        libc::pthread_sigmask(libc::SIG_SETMASK, all.as_ptr(), before.as_mut_ptr());
        let result = work();
        libc::pthread_sigmask(libc::SIG_SETMASK, before.as_ptr(), std::ptr::null_mut());
        result
    }
}
