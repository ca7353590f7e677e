//! A shared file, mapped.

use std::ffi::c_void;
use std::fs::{File, OpenOptions};
use std::io;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use rustix::fs::{FallocateFlags, FlockOperation, fallocate, flock};
use rustix::io::retry_on_intr;
use rustix::mm::{Advice, MapFlags, ProtFlags, madvise, mmap, munmap};
use rustix::process::{Resource, getrlimit};

pub struct Mapping {
    start: *mut c_void,
    length: usize,
}

// SAFETY: the mapping is plain shared memory; its users say how they order their accesses.
unsafe impl Send for Mapping {}
// SAFETY: as above.
unsafe impl Sync for Mapping {}

impl Mapping {
    /// The mapping may be longer than the file. A forked child does not inherit it.
    pub fn new(file: &File, length: usize) -> io::Result<Self> {
        let access = ProtFlags::READ | ProtFlags::WRITE;
        // SAFETY: the kernel picks the address, so nothing is replaced.
        let start =
            unsafe { mmap(std::ptr::null_mut(), length, access, MapFlags::SHARED, file, 0)? };
        // SAFETY: the range was just mapped, and the advice changes no contents.
        let _ = unsafe { madvise(start, length, Advice::LinuxDontFork) };
        Ok(Self { start, length })
    }

    pub fn start<T>(&self) -> *mut T {
        self.start.cast()
    }

    /// Takes a range's page faults in one go, where the kernel can.
    pub fn prefault(&self, from: usize, to: usize) {
        debug_assert!(from <= to && to <= self.length);
        // SAFETY: the range lies in the mapping, and the advice changes no contents.
        let _ =
            unsafe { madvise(self.start.byte_add(from), to - from, Advice::LinuxPopulateWrite) };
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: nothing borrowed from the mapping outlives it.
        let _ = unsafe { munmap(self.start, self.length) };
    }
}

pub fn open(path: &Path) -> io::Result<File> {
    OpenOptions::new().read(true).write(true).open(path)
}

/// Makes a file of `bytes` bytes, locked for as long as it is open or mapped.
///
/// The lock tells others that the maker lives. It needs no descriptor, which a program might
/// close, and no pid, which may be reused or lie in another namespace; and it ends at `exec`.
pub fn create_locked(path: &Path, bytes: usize) -> io::Result<File> {
    let file = OpenOptions::new().read(true).write(true).create_new(true).mode(0o600).open(path)?;
    let made =
        retry_on_intr(|| flock(&file, FlockOperation::LockExclusive)).map_err(io::Error::from);
    made.and_then(|()| extend(&file, bytes)).inspect_err(|_| drop(std::fs::remove_file(path)))?;
    Ok(file)
}

pub fn try_lock(file: &File) -> bool {
    flock(file, FlockOperation::NonBlockingLockExclusive).is_ok()
}

/// Reserves the space now: touching a page that a full file system cannot back raises SIGBUS.
pub fn extend(file: &File, bytes: usize) -> io::Result<()> {
    // Going past this limit raises SIGXFSZ.
    if getrlimit(Resource::Fsize).current.is_some_and(|limit| limit < bytes as u64) {
        return Err(io::ErrorKind::FileTooLarge.into());
    }
    Ok(retry_on_intr(|| fallocate(file, FallocateFlags::empty(), 0, bytes as u64))?)
}
