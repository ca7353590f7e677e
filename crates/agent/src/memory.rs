//! Reads the program's memory.
//!
//! Nothing here goes through `memcpy` or `strlen`: AddressSanitizer wraps those, and would report
//! a read past a too-short array that the runtime refused without reading.

use acceltrace_ring::keeping_errno;
use rustix::pipe::{PipeFlags, pipe_with};

use crate::arch::PAGE;
use crate::libraries;
use crate::thread::Thread;

#[derive(Clone, Copy)]
#[repr(C, packed)]
struct Unaligned<T>(T);

/// # Safety
/// A `T` at `address` can be read.
#[inline(always)]
pub unsafe fn load<T: Copy>(address: u64) -> T {
    // SAFETY: the caller vouches for the address, and the wrapper needs no alignment.
    unsafe { (address as *const Unaligned<T>).read_volatile().0 }
}

/// An argument of `size` bytes as a wrapper would have it. Zero stands for a struct.
///
/// # Safety
/// The bytes can be read.
#[inline(always)]
pub unsafe fn load_word(address: u64, size: u8) -> u64 {
    // SAFETY: the caller vouches for the bytes.
    unsafe {
        match size {
            0 => address,
            1 => load::<u8>(address).into(),
            2 => load::<u16>(address).into(),
            4 => load::<u32>(address).into(),
            _ => load(address),
        }
    }
}

/// # Safety
/// A `T` at `address` can be written.
#[inline(always)]
pub unsafe fn store<T>(address: u64, value: T) {
    // SAFETY: the caller vouches for the address.
    unsafe { (address as *mut T).write_unaligned(value) }
}

/// Copies `length` bytes, and zeros up to the next whole word.
///
/// # Safety
/// The bytes can be read, and `to` has room for the words.
#[inline(always)]
pub unsafe fn copy_words(from: u64, to: *mut u64, length: usize) {
    // SAFETY: every access stays within the `length` bytes and their words.
    unsafe {
        for index in 0..length / 8 {
            to.add(index).write(load(from + index as u64 * 8));
        }
        let rest = from + (length & !7) as u64;
        let last = match length % 8 {
            0 => return,
            4 => load::<u32>(rest).into(),
            odd => (0..odd as u64)
                .fold(0, |word, index| word | u64::from(load::<u8>(rest + index)) << (index * 8)),
        };
        to.add(length / 8).write(last);
    }
}

/// Fills `into` from any address. Unless it is a constant of the program's, that goes through the
/// kernel, so that a bad one cannot fault.
pub fn read(from: u64, into: &mut [u8]) -> bool {
    if libraries::is_constant_of_program(from, into.len() as u64) {
        // SAFETY: the program's own file stays mapped.
        into.iter_mut().zip(from..).for_each(|(byte, address)| *byte = unsafe { load(address) });
        return true;
    }
    let local = libc::iovec { iov_base: into.as_mut_ptr().cast(), iov_len: into.len() };
    let remote = libc::iovec { iov_base: from as *mut _, iov_len: into.len() };
    keeping_errno(|| {
        // A thread's id serves even after the main thread has ended.
        let me = Thread::own_tid();
        // SAFETY: the kernel writes only to `into`, and checks the other address.
        let copied = unsafe {
            libc::syscall(libc::SYS_process_vm_readv, me, &local, 1usize, &remote, 1usize, 0usize)
        };
        let forbidden =
            copied < 0 && std::io::Error::last_os_error().raw_os_error() != Some(libc::EFAULT);
        if forbidden { read_through_pipe(from, into) } else { copied == into.len() as i64 }
    })
}

/// For sandboxes that forbid the direct way.
fn read_through_pipe(from: u64, into: &mut [u8]) -> bool {
    use std::os::fd::AsRawFd;
    let Ok((reader, writer)) = pipe_with(PipeFlags::CLOEXEC | PipeFlags::NONBLOCK) else {
        return false;
    };
    (0..).zip(into.chunks_mut(PAGE as usize)).all(|(page, piece)| {
        // SAFETY: the kernel checks the address.
        let sent = unsafe {
            libc::syscall(
                libc::SYS_write,
                writer.as_raw_fd(),
                from.wrapping_add(page * PAGE),
                piece.len(),
            )
        };
        sent == piece.len() as i64 && rustix::io::read(&reader, &mut *piece) == Ok(sent as usize)
    })
}

pub fn read_bytes(from: u64, length: usize) -> Option<Vec<u8>> {
    let mut bytes = Vec::new();
    bytes.try_reserve_exact(length).ok()?;
    bytes.resize(length, 0);
    read(from, &mut bytes).then_some(bytes)
}

pub fn read_words(from: u64, count: usize) -> Option<Vec<u64>> {
    Some(words_of(&read_bytes(from, count.checked_mul(8)?)?).collect())
}

pub fn words_of(bytes: &[u8]) -> impl Iterator<Item = u64> {
    bytes.as_chunks().0.iter().map(|word| u64::from_ne_bytes(*word))
}

/// Reads on, a page at a time, until `end_of` finds the end or there are `cap` bytes.
/// `end_of` gets all the bytes and how many of them it has seen before.
fn read_until(
    from: u64,
    cap: usize,
    end_of: impl Fn(&[u8], usize) -> Option<usize>,
) -> Option<Vec<u8>> {
    let mut bytes = Vec::new();
    while bytes.len() < cap {
        let (seen, next) = (bytes.len(), from.wrapping_add(bytes.len() as u64));
        bytes.resize(seen + (PAGE - next % PAGE) as usize, 0);
        read(next, &mut bytes[seen..]).then_some(())?;
        if let Some(end) = end_of(&bytes, seen) {
            bytes.truncate(end);
            break;
        }
    }
    bytes.truncate(cap);
    Some(bytes)
}

/// A C string, without its NUL.
pub fn read_text(from: u64, cap: usize) -> Option<Vec<u8>> {
    read_until(from, cap, |bytes, seen| {
        Some(seen + bytes[seen..].iter().position(|&byte| byte == 0)?)
    })
}

/// A property list, with its closing zero. A key in `lists` is followed by words up to a zero.
pub fn read_properties(from: u64, cap: usize, lists: &[u64]) -> Option<Vec<u8>> {
    read_until(from, cap, |bytes, _| {
        let mut words = words_of(bytes).enumerate();
        loop {
            match words.next()? {
                (index, 0) => return Some((index + 1) * 8),
                (_, key) if lists.contains(&key) => words.find(|(_, word)| *word == 0)?,
                _ => words.next()?,
            };
        }
    })
}
