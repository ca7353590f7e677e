//! Tunes the C library's allocator for reading.

/// Each chunk takes megabytes of buffers and then frees them. By default they would go back to the
/// system each time, and a quarter of an export would be page faults.
#[allow(unsafe_code)]
pub fn keep_freed_memory() {
    // SAFETY: it only changes two numbers, under the allocator's own lock.
    unsafe {
        libc::mallopt(libc::M_MMAP_THRESHOLD, 32 << 20);
        libc::mallopt(libc::M_TRIM_THRESHOLD, 128 << 20);
    }
}
