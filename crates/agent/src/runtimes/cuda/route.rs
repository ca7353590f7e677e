//! Puts the wrappers in front of the driver and the shared runtime, and knows where calls go on to.

use std::collections::BTreeMap;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{LazyLock, Mutex};

use rustc_hash::FxHashMap;

use super::{cu, hooks};
use crate::guard::lock;
use crate::libraries::Library;
use crate::process::Process;
use crate::runtimes::common::addresses::{Addresses, indexed};
use crate::runtimes::common::loaded;
use crate::subscribers;
use crate::{memory, redirect};

pub struct Route {
    next: Addresses<{ cu::FUNCTIONS }>,
}

/// The second is for the variants that take the null stream to be the thread's own.
pub static ROUTES: [Route; 2] = [const { Route { next: Addresses::new() } }; _];

/// Whether a shared runtime's calls come in through the wrappers.
pub static RUNTIME_WRAPPED: AtomicBool = AtomicBool::new(false);

/// A library's bias and its file's name.
type Identity = (u64, Vec<u8>);

/// For each library, the routes and functions that lead into it.
static TAKEN: Mutex<BTreeMap<Identity, Vec<(usize, usize)>>> = Mutex::new(BTreeMap::new());

/// In CUDA 12's runtime these have other parameters. The driver's calls show them there.
const CHANGED_IN_13: [&str; 15] = [
    "cudaGetDeviceProperties",
    "cudaGraphAddDependencies",
    "cudaGraphAddNode",
    "cudaGraphGetEdges",
    "cudaGraphNodeGetDependencies",
    "cudaGraphNodeGetDependentNodes",
    "cudaGraphRemoveDependencies",
    "cudaMemAdvise",
    "cudaMemPrefetchAsync",
    "cudaMemcpy3DBatchAsync",
    "cudaMemcpyBatchAsync",
    "cudaSignalExternalSemaphoresAsync",
    "cudaStreamGetCaptureInfo",
    "cudaStreamUpdateCaptureDependencies",
    "cudaWaitExternalSemaphoresAsync",
];

impl Route {
    #[inline(always)]
    pub fn next(&self, function: usize) -> u64 {
        self.next.get(function)
    }
}

fn wrapper(route: usize, function: usize) -> u64 {
    [cu::wrapper::<0>, cu::wrapper::<1>][route](function)
}

/// The route and the function of an exported name.
fn exported_as(name: &[u8]) -> Option<(usize, usize)> {
    static FUNCTIONS: LazyLock<FxHashMap<&[u8], usize>> =
        LazyLock::new(|| indexed(cu::NAMES).collect());
    let plain = name.strip_suffix(b"_ptsz").or(name.strip_suffix(b"_ptds"));
    Some((plain.is_some().into(), *FUNCTIONS.get(plain.unwrap_or(name))?))
}

/// A program may open the driver to probe for a GPU, close it, and later get it at another place.
pub fn forget_unloaded() {
    let known = lock(&TAKEN).map(|taken| Vec::from_iter(taken.keys().cloned()));
    let is_gone =
        |(bias, name): &Identity| !loaded::any(|it| it.bias() == *bias && it.file_name() == name);
    for library in known.into_iter().flatten().filter(is_gone) {
        let places = lock(&TAKEN).and_then(|mut taken| taken.remove(&library));
        places.into_iter().flatten().for_each(|(route, it)| ROUTES[route].next.set(it, 0));
    }
}

pub fn take_over(library: &Library) {
    let file = library.file_name();
    // Wheels put a hash in the names of the libraries that they carry.
    let is_runtime = file.starts_with(b"libcudart.") || file.starts_with(b"libcudart-");
    let is_release = |release: &[u8]| file.windows(release.len()).any(|part| part == release);
    let (is_12, is_13) = (is_release(b".so.12"), is_release(b".so.13"));
    if !(file.starts_with(b"libcuda.so") || is_runtime && (is_12 || is_13)) {
        return;
    }
    let Some((process, control)) = Process::get().and_then(|it| Some((it, it.control()?))) else {
        return;
    };
    let all_calls = control.settings().all_calls || subscribers::are_configured();
    let (mut any, mut fresh) = (false, Vec::new());
    let redirected = redirect::take_over(library, |name, address| {
        let (route, function) = exported_as(name)?;
        let changed = |old: &&str| name.starts_with(old.as_bytes());
        (!is_12 || !CHANGED_IN_13.iter().any(changed)).then_some(())?;
        // Of two runtimes, the first keeps the wrappers. The other's calls show as the driver's.
        let was_free = ROUTES[route].next(function) == 0;
        ROUTES[route].next.claim(function, address).then_some(())?;
        fresh.extend(was_free.then_some((route, function)));
        any = true;
        hooks::needs_wrapper(function, all_calls).then(|| wrapper(route, function))
    });
    if let Some(mut taken) = lock(&TAKEN) {
        taken.entry((library.bias(), file.into())).or_default().append(&mut fresh);
    }
    RUNTIME_WRAPPED.fetch_or(is_runtime && any && redirected, Relaxed);
    if !redirected {
        super::switches::keep_driver_callbacks();
        process.note_missing("CUDA calls may be missing: the system forbids redirecting them");
    }
}

/// Gives the wrapper in place of a function that `cuGetProcAddress` has found. A name stands for
/// several versions, so the function is told by its address.
///
/// # Safety
/// The driver has just written to `found`.
pub unsafe fn wrap_found(found: u64, all_calls: bool) {
    // SAFETY: the caller vouches for it.
    let address: u64 = unsafe { memory::load(found) };
    let place = ROUTES.iter().enumerate().filter(|_| address != 0).find_map(|(route, table)| {
        Some((route, (0..cu::FUNCTIONS).find(|&function| table.next(function) == address)?))
    });
    if let Some((route, function)) = place.filter(|it| hooks::needs_wrapper(it.1, all_calls)) {
        // SAFETY: as above, and the wrapper has the function's signature.
        unsafe { memory::store(found, wrapper(route, function)) };
    }
}

/// A call of the agent's own to the driver, which no wrapper sees. True if it succeeded.
///
/// # Safety
/// The words are the function's valid arguments.
pub unsafe fn call_driver<const N: usize>(function: usize, words: [u64; N]) -> bool {
    // SAFETY: the caller vouches for the words.
    let status = hooks::unseen(|| unsafe { ROUTES[0].next.call(function, words) });
    status.is_some_and(|status| status as i32 == cu::CUDA_SUCCESS)
}
