//! Two ways to read the program's memory: directly, or through the kernel, which cannot fault.
//!
//! Neither calls `memcpy` on that memory, since AddressSanitizer checks those calls.

use crate::MAX_NAME;
use crate::lock::KeptErrno;

const PAGE: u64 = 4096;

/// # Safety
/// Every bit pattern must be a value of the type.
pub unsafe trait Plain: Copy {}

macro_rules! plain {
    ($($type:ty),*) => {$(
        // SAFETY: the type is an integer, or a C struct of integers.
        unsafe impl Plain for $type {}
    )*};
}
plain!(u8, u16, u32, i32, u64, libc::Elf64_Ehdr, libc::Elf64_Phdr);

// SAFETY: an array has no bits but its elements'.
unsafe impl<T: Plain, const N: usize> Plain for [T; N] {}

pub trait Memory {
    fn read<T: Plain>(&mut self, address: u64) -> Option<T>;

    /// Reads at an offset from a pointer that came from the program, and so may be anything.
    #[inline(always)]
    fn field<T: Plain>(&mut self, base: u64, offset: u64) -> Option<T> {
        self.read(base.wrapping_add(offset))
    }
}

/// Plain loads, of integers only.
pub struct Direct(());

impl Direct {
    /// # Safety
    /// Every address that is read through it must be readable.
    pub unsafe fn new() -> Self {
        Direct(())
    }
}

impl Memory for Direct {
    #[inline(always)]
    fn read<T: Plain>(&mut self, address: u64) -> Option<T> {
        // `read_unaligned` would become a `memcpy` in an unoptimised build.
        #[repr(C, packed)]
        struct Unaligned<T>(T);
        // SAFETY: whoever made `self` vouched for the address, and any bits are a `T`.
        Some(unsafe { (*(address as *const Unaligned<T>)).0 })
    }
}

/// Reads that fail instead of faulting. It keeps the last block, so make one for each job.
pub struct Checked {
    start: Option<u64>,
    block: Box<[u8; Checked::BLOCK]>,
}

impl Checked {
    /// Divides the page size, so that a block is readable as a whole or not at all.
    const BLOCK: usize = 1024;

    pub fn new() -> Self {
        Checked { start: None, block: Box::new([0; Self::BLOCK]) }
    }

    pub fn forget(&mut self) {
        self.start = None;
    }

    /// What lies between `address` and the end of its block.
    fn rest_of_block(&mut self, address: u64) -> Option<&[u8]> {
        let start = address & !(Self::BLOCK as u64 - 1);
        if self.start != Some(start) {
            self.start = copy_block(start, &mut self.block).then_some(start);
        }
        self.start.map(|_| &self.block[(address - start) as usize..])
    }

    fn fill(&mut self, mut address: u64, mut into: &mut [u8]) -> Option<()> {
        while !into.is_empty() {
            let rest = self.rest_of_block(address)?;
            let (now, later) = into.split_at_mut(rest.len().min(into.len()));
            now.copy_from_slice(&rest[..now.len()]);
            address += now.len() as u64;
            into = later;
        }
        Some(())
    }

    /// Refuses more than 16 MiB, since lengths come from the program too.
    pub fn bytes(&mut self, address: u64, len: u64) -> Option<Vec<u8>> {
        let mut bytes = (len <= 16 << 20).then(|| vec![0; len as usize])?;
        self.fill(address, &mut bytes)?;
        Some(bytes)
    }

    pub fn c_string(&mut self, address: u64) -> Option<Vec<u8>> {
        let mut text = Vec::new();
        while text.len() < MAX_NAME {
            match self.field(address, text.len() as u64)? {
                0u8 => break,
                byte => text.push(byte),
            }
        }
        Some(text)
    }
}

impl Memory for Checked {
    fn read<T: Plain>(&mut self, address: u64) -> Option<T> {
        // SAFETY: any bits are a `T`, and the slice covers exactly the value.
        unsafe {
            let mut value: T = std::mem::zeroed();
            let bytes = std::slice::from_raw_parts_mut((&raw mut value).cast(), size_of::<T>());
            self.fill(address, bytes)?;
            Some(value)
        }
    }
}

fn copy_block(start: u64, into: &mut [u8; Checked::BLOCK]) -> bool {
    if start < PAGE {
        return false;
    }
    let _errno = KeptErrno::new();
    let local = libc::iovec { iov_base: into.as_mut_ptr().cast(), iov_len: into.len() };
    let remote = libc::iovec { iov_base: start as *mut _, iov_len: into.len() };
    // SAFETY: the kernel writes only to `into`, and checks the source. It is given the thread's id
    // because the process's stops working once the main thread has ended.
    let copied = unsafe {
        let thread = libc::syscall(libc::SYS_gettid);
        libc::syscall(libc::SYS_process_vm_readv, thread, &local, 1usize, &remote, 1usize, 0usize)
    };
    copied == into.len() as i64 || (!failed_with(libc::EFAULT) && probe_and_copy(start, into))
}

/// For sandboxes that refuse `process_vm_readv`. Second best, because another thread could unmap
/// the block between the probe and the copy.
fn probe_and_copy(start: u64, into: &mut [u8; Checked::BLOCK]) -> bool {
    // SAFETY: the kernel reads the set before it rejects the operation, so nothing is changed.
    unsafe { libc::syscall(libc::SYS_rt_sigprocmask, -1isize, start, 0usize, 8usize) };
    let readable = failed_with(libc::EINVAL);
    if readable {
        for (byte, address) in into.iter_mut().zip(start..) {
            // SAFETY: the kernel has just read from this page.
            *byte = unsafe { (address as *const u8).read_volatile() };
        }
    }
    readable
}

fn failed_with(error: i32) -> bool {
    std::io::Error::last_os_error().raw_os_error() == Some(error)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn checked_reads_stop_at_an_unreadable_page() {
        // SAFETY: maps two fresh pages, fills the first and forbids the second.
        let page = unsafe {
            let (access, flags) = (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_ANONYMOUS);
            let start =
                libc::mmap(std::ptr::null_mut(), 8192, access, flags | libc::MAP_PRIVATE, -1, 0);
            start.cast::<u8>().write_bytes(7, 4096);
            assert_eq!(libc::mprotect(start.byte_add(4096), 4096, libc::PROT_NONE), 0);
            start as u64
        };
        let mut memory = Checked::new();
        assert_eq!(memory.bytes(page + 1, 4095), Some(vec![7; 4095]));
        for address in [0, page + 4089, page + 4096, u64::MAX - 3] {
            assert_eq!(memory.read::<u64>(address), None);
        }
        let mut block = [0; Checked::BLOCK];
        assert!(!probe_and_copy(page + 4096, &mut block));
        assert!(probe_and_copy(page, &mut block));
        assert_eq!(block, [7; Checked::BLOCK]);
    }
}
