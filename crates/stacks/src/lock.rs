//! The lock of the cold path.

use std::ops::{Deref, DerefMut};
use std::sync::{Mutex, MutexGuard, TryLockError};
use std::time::{Duration, Instant};

/// The holder may be stopped, or be this very thread under a signal handler. A call without a
/// stack is better than a program that hangs. On a busy machine, a holder can also go a long while
/// without the processor.
const PATIENCE: Duration = Duration::from_secs(5);

/// A mutex whose waiters give up.
pub struct Lock<T>(Mutex<T>);

/// Holds the lock, and puts `errno` back once the work under it is done.
pub struct Guard<'a, T> {
    inner: MutexGuard<'a, T>,
    _errno: KeptErrno,
}

impl<T> Lock<T> {
    pub fn new(value: T) -> Self {
        Lock(Mutex::new(value))
    }

    pub fn lock(&self) -> Option<Guard<'_, T>> {
        let errno = KeptErrno::new();
        let mut since = None;
        loop {
            match self.0.try_lock() {
                Ok(inner) => return Some(Guard { inner, _errno: errno }),
                Err(TryLockError::Poisoned(_)) => return None,
                Err(TryLockError::WouldBlock) => {}
            }
            if since.get_or_insert_with(Instant::now).elapsed() > PATIENCE {
                return None;
            }
            std::thread::sleep(Duration::from_micros(20));
        }
    }
}

impl<T> Deref for Guard<'_, T> {
    type Target = T;
    fn deref(&self) -> &T {
        &self.inner
    }
}

impl<T> DerefMut for Guard<'_, T> {
    fn deref_mut(&mut self) -> &mut T {
        &mut self.inner
    }
}

/// Restores `errno` when dropped.
pub struct KeptErrno(i32);

impl KeptErrno {
    pub fn new() -> Self {
        // SAFETY: the C library gives the address of this thread's `errno`.
        KeptErrno(unsafe { *libc::__errno_location() })
    }
}

impl Drop for KeptErrno {
    fn drop(&mut self) {
        // SAFETY: as above.
        unsafe { *libc::__errno_location() = self.0 };
    }
}
