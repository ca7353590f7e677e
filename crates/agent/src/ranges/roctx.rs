//! ROCTX. Its library's exports are redirected, so that ranges need no AMD tracing library and
//! leave its one callback to the program.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use acceltrace_ring::record::RangeBegin;

use super::{begin, end_free, name_thread, pop, text};
use crate::libraries::{self, Library};
use crate::process::Process;
use crate::redirect;

/// Roctracer's library, and rocprofiler-sdk's.
const FILES: [&str; 2] = ["libroctx64.so", "librocprofiler-sdk-roctx.so"];
const NAMES: [&str; 6] = [
    "roctxMarkA",
    "roctxRangePushA",
    "roctxRangePop",
    "roctxRangeStartA",
    "roctxRangeStop",
    "roctxNameOsThread",
];

static NEXT: [[AtomicU64; NAMES.len()]; FILES.len()] =
    [const { [const { AtomicU64::new(0) }; _] }; _];

/// Each function takes at most one word, and returns at most one.
unsafe extern "C" fn wrapper<const FILE: usize, const FUNCTION: usize>(word: u64) -> u64 {
    // Keeps these keys apart from NVTX's.
    let own = (FILE as u64 + 1) << 60;
    // SAFETY: a wrapper is reached only once its library's function is known, and the program
    // passes what that asks for.
    unsafe {
        let result = std::mem::transmute::<u64, unsafe extern "C" fn(u64) -> u64>(
            NEXT[FILE][FUNCTION].load(Relaxed),
        )(word);
        match FUNCTION {
            0 => begin(RangeBegin::MARK, 0, b"", text(word as _)),
            1 => begin(RangeBegin::NESTED, own, b"", text(word as _)),
            2 => pop(own),
            3 => begin(RangeBegin::FREE, own ^ result, b"", text(word as _)),
            4 => end_free(own ^ word),
            _ => name_thread(rustix::thread::gettid().as_raw_pid() as u32, text(word as _)),
        }
        result
    }
}

fn take_over<const FILE: usize>(library: &Library) {
    if !library.file_name().starts_with(FILES[FILE].as_bytes()) {
        return;
    }
    let wrappers: [unsafe extern "C" fn(u64) -> u64; _] = [
        wrapper::<FILE, 0>,
        wrapper::<FILE, 1>,
        wrapper::<FILE, 2>,
        wrapper::<FILE, 3>,
        wrapper::<FILE, 4>,
        wrapper::<FILE, 5>,
    ];
    let redirected = redirect::take_over(library, |name, address| {
        let function = NAMES.iter().position(|known| known.as_bytes() == name)?;
        NEXT[FILE][function].store(address, Relaxed);
        Some(wrappers[function] as usize as u64)
    });
    if !redirected {
        Process::get().inspect(|process| {
            process.note_missing(
                "ROCTX ranges may be missing: the system forbids redirecting its library",
            )
        });
    }
}

pub fn on_libraries_loaded() {
    libraries::each(|library| {
        take_over::<0>(library);
        take_over::<1>(library);
        true
    });
}
