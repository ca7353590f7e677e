//! Puts the work of PyTorch's autograd threads under the line and the range that called
//! `backward()`. Those threads have no frames of the user's.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use acceltrace_ring::record::{Borrow, Lend};

use crate::libraries::{self, Library};
use crate::thread::Thread;
use crate::wrappers::Words;
use crate::{redirect, sites};

/// `torch::autograd::Engine::execute`, whose parameters' types differ between releases.
const EXECUTE: &[u8] = b"_ZN5torch8autograd6Engine7executeE";

static NEXT: AtomicU64 = AtomicU64::new(0);

/// It takes eight words. Passing on more does no harm, and allows for a later release.
type Execute = unsafe extern "C-unwind" fn(u64, u64, u64, u64, u64, u64, Words<6>) -> u64;

pub fn is_pytorch(library: &Library) -> bool {
    library.file_name().starts_with(b"libtorch_cpu")
}

pub fn is_worker(thread_name: &[u8]) -> bool {
    thread_name.starts_with(b"pt_autograd")
}

/// On one of autograd's threads, the stack of the latest `backward()`.
#[inline(always)]
pub fn borrowed_stack(thread: &Thread) -> Option<u32> {
    let before = thread.borrowed.get()?;
    let latest = thread.process.backward.load(Acquire);
    if latest != before {
        thread.borrowed.set(Some(latest));
        thread.writer.write_body(&Borrow { loan: latest >> 32 }, b"");
    }
    Some(latest as u32).filter(|&stack| stack != 0)
}

unsafe extern "C-unwind" fn execute(
    a: u64,
    b: u64,
    c: u64,
    d: u64,
    e: u64,
    f: u64,
    rest: Words<6>,
) -> u64 {
    static LOANS: AtomicU64 = AtomicU64::new(1);
    // A checkpoint calls `backward()` again from one of the workers.
    if let Some(thread) = Thread::current().filter(|thread| thread.borrowed.get().is_none()) {
        let (loan, stack) = (LOANS.fetch_add(1, Relaxed) as u32, sites::take(thread));
        thread.writer.write_body(&Lend { loan: loan.into(), ticks: thread.clock.ticks() }, b"");
        thread.process.backward.store(u64::from(loan) << 32 | u64::from(stack), Release);
    }
    // SAFETY: the call is passed on as it came.
    unsafe { std::mem::transmute::<u64, Execute>(NEXT.load(Acquire))(a, b, c, d, e, f, rest) }
}

pub fn on_libraries_loaded() {
    libraries::each(|library| {
        // The library has some 100,000 exports, so it gets one look.
        if is_pytorch(library) && NEXT.compare_exchange(0, 1, Relaxed, Relaxed).is_ok() {
            redirect::take_over(library, |name, address| {
                name.starts_with(EXECUTE).then_some(())?;
                NEXT.compare_exchange(1, address, Release, Relaxed).ok()?;
                Some(execute as Execute as usize as u64)
            });
        }
        true
    });
}
