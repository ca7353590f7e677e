//! Keeps the agent's own troubles away from the program.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Mutex, MutexGuard, TryLockError};
use std::time::Duration;

use acceltrace_ring::{keeping_errno, monotonic_ns};

use crate::process::Process;

/// Runs the agent's own work: `errno` is kept, and a panic ends here and is noted in the trace.
#[inline(always)]
pub fn guarded<T>(work: impl FnOnce() -> T) -> Option<T> {
    keeping_errno(|| catch_unwind(AssertUnwindSafe(work)).map_err(|panic| note_panic(&*panic)).ok())
}

#[cold]
fn note_panic(panic: &(dyn std::any::Any + Send)) {
    let text = panic
        .downcast_ref::<String>()
        .map(String::as_str)
        .or(panic.downcast_ref::<&str>().copied());
    let note = format!(
        "a bug in the agent lost some detail; please report it: {}",
        text.unwrap_or("a panic")
    );
    let _ = catch_unwind(|| Process::existing().map(|process| process.note_missing(&note)));
}

/// Takes a lock, but never for ever: the holder may be this very thread, interrupted by a signal
/// handler that called `exit`, or a thread that a fork left behind.
#[inline]
pub fn lock<T>(mutex: &Mutex<T>) -> Option<MutexGuard<'_, T>> {
    lock_within(mutex, Duration::from_secs(2))
}

#[inline]
pub fn lock_within<T>(mutex: &Mutex<T>, patience: Duration) -> Option<MutexGuard<'_, T>> {
    let (mut attempts, mut deadline) = (0u32, None);
    loop {
        match mutex.try_lock() {
            Ok(guard) => return Some(guard),
            Err(TryLockError::Poisoned(poisoned)) => return Some(poisoned.into_inner()),
            Err(TryLockError::WouldBlock) => {}
        }
        let now = monotonic_ns();
        if now >= *deadline.get_or_insert(now + patience.as_nanos() as u64) {
            return None;
        }
        attempts += 1;
        match attempts {
            ..64 => std::hint::spin_loop(),
            64..256 => std::thread::yield_now(),
            _ => drop(rustix::thread::nanosleep(&rustix::thread::Timespec {
                tv_sec: 0,
                tv_nsec: 50_000,
            })),
        }
    }
}
