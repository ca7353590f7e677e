//! Puts the wrappers in front of the HIP runtime, and knows where calls go on to.

use std::sync::LazyLock;

use rustc_hash::FxHashMap;

use super::exports::{Exports, place_in};
use super::{hip, roctracer, streams, with_state};
use crate::runtimes::common::addresses::indexed;

/// What HIP exports for tracers. None of these touches a thread's last error.
const HELPERS: [&str; 6] = [
    "hipGetStreamDeviceId",
    "hipKernelNameRef",
    "hipKernelNameRefByPtr",
    "hipRegisterTracerCallback",
    "hipApiName",
    "hipGetCmdName",
];
pub const STREAMS_DEVICE: usize = 2 * hip::FUNCTIONS;
pub const FUNCTIONS_NAME: usize = STREAMS_DEVICE + 1;
pub const STUBS_NAME: usize = STREAMS_DEVICE + 2;
pub const REGISTER_TRACER: usize = STREAMS_DEVICE + 3;

/// The functions on each route in turn, and then the helpers.
pub static HIP: Exports<{ STREAMS_DEVICE + HELPERS.len() }> = Exports::new("libamdhip64");

/// The second is for a function's other export: its variant that takes the null stream to be the
/// thread's own, or its C++ name.
pub struct Route(usize);
pub static ROUTES: [Route; 2] = [Route(0), Route(hip::FUNCTIONS)];

impl Route {
    #[inline(always)]
    pub fn next(&self, function: usize) -> u64 {
        HIP.address(self.0 + function)
    }

    #[inline(always)]
    pub fn is_second(&self) -> bool {
        self.0 != 0
    }
}

pub fn function_named(name: &[u8]) -> Option<usize> {
    static FUNCTIONS: LazyLock<FxHashMap<&[u8], usize>> =
        LazyLock::new(|| indexed(hip::NAMES).collect());
    FUNCTIONS.get(name).copied()
}

fn index_of(name: &[u8]) -> Option<usize> {
    // rocBLAS launches through `hipExtModuleLaunchKernel`'s C++ name.
    let other = name.strip_suffix(b"_spt").or_else(|| name.strip_prefix(b"_Z24")?.get(..24));
    match other {
        Some(plain) => Some(hip::FUNCTIONS + function_named(plain)?),
        None => function_named(name).or_else(|| Some(STREAMS_DEVICE + place_in(&HELPERS, name)?)),
    }
}

fn wrapper(index: usize) -> Option<u64> {
    match index / hip::FUNCTIONS {
        0 => Some(hip::wrapper::<0>(index)),
        1 => Some(hip::wrapper::<1>(index - hip::FUNCTIONS)),
        _ => (index == REGISTER_TRACER).then_some(roctracer::register_tracer as *const () as u64),
    }
}

pub fn take_over() {
    let copies = HIP.take_over(index_of, wrapper);
    if copies != 0 {
        with_state(|process, state| {
            // The new library may stand where one with other kernels stood.
            streams::forget_kernels(state);
            if copies > 1 {
                process.note_missing(
                    "HIP's runtime was loaded twice, and only the first copy is traced",
                );
            }
        });
    }
}

/// A helper without which roctracer would abort the program.
pub fn lack() -> Option<&'static str> {
    let mut needed =
        HELPERS.into_iter().zip(STREAMS_DEVICE..).skip(REGISTER_TRACER - STREAMS_DEVICE);
    needed.find(|&(_, index)| HIP.address(index) == 0).map(|(name, _)| name)
}

/// Wheels leave the release out of the file's name, so it is told by a function that came with it.
pub fn is_rocm_7() -> bool {
    HIP.address(hip::hipLaunchKernelExC) != 0
}
