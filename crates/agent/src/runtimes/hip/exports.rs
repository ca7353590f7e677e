//! The functions of one of ROCm's libraries, in the copy of it that the process uses.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use crate::libraries;
use crate::process::Process;
use crate::redirect;
use crate::runtimes::common::addresses::Addresses;

pub struct Exports<const N: usize> {
    /// The start of its file's name.
    pub stem: &'static str,
    /// Of the copy in use, or zero.
    bias: AtomicU64,
    addresses: Addresses<N>,
}

/// Declares a library's `Exports` and `NAMES`, and a constant for each function's index.
macro_rules! exports {
    ($library:ident $stem:literal; $($function:ident $name:literal,)*) => {
        #[allow(non_camel_case_types, clippy::upper_case_acronyms)]
        enum Index { $($function,)* }
        $(pub const $function: usize = Index::$function as usize;)*
        pub const NAMES: &[&str] = &[$($name,)*];
        pub static $library: super::exports::Exports<{ NAMES.len() }> = super::exports::Exports::new($stem);
    };
}
pub(super) use exports;

/// Wheels put a hash in the names of the libraries that they carry.
pub fn is_named(file: &[u8], stem: &str) -> bool {
    file.strip_prefix(stem.as_bytes()).is_some_and(|rest| match rest.split_at_checked(9) {
        Some(([b'-', hash @ ..], _)) => hash.iter().all(u8::is_ascii_hexdigit),
        _ => rest.starts_with(b".so"),
    })
}

pub fn place_in(names: &[&str], name: &[u8]) -> Option<usize> {
    names.iter().position(|known| known.as_bytes() == name)
}

impl<const N: usize> Exports<N> {
    pub const fn new(stem: &'static str) -> Self {
        Self { stem, bias: AtomicU64::new(0), addresses: Addresses::new() }
    }

    pub fn is_loaded(&self) -> bool {
        self.bias.load(Relaxed) != 0
    }

    #[inline(always)]
    pub fn address(&self, function: usize) -> u64 {
        self.addresses.get(function)
    }

    /// The name of a function that the library lacks.
    pub fn lack(&self, names: &[&'static str]) -> Option<&'static str> {
        (0..N).find(|&function| self.address(function) == 0).map(|function| names[function])
    }

    /// Finds the functions that `index_of` knows, and redirects those that have a `wrapper`.
    /// Says how many copies are loaded; the first stays in use for as long as it is.
    pub fn take_over(
        &self,
        index_of: impl Fn(&[u8]) -> Option<usize>,
        wrapper: impl Fn(usize) -> Option<u64>,
    ) -> usize {
        let mut copies = Vec::new();
        libraries::each(|library| {
            copies.extend(is_named(library.file_name(), self.stem).then(|| library.bias()));
            true
        });
        let in_use = self.bias.load(Relaxed);
        let bias = *copies.iter().find(|&&it| it == in_use).or(copies.first()).unwrap_or(&0);
        if bias != self.bias.swap(bias, Relaxed) {
            (0..N).for_each(|function| self.addresses.set(function, 0));
        }
        let mut redirected = true;
        if bias != 0 {
            libraries::each(|library| {
                if library.bias() == bias {
                    redirected = redirect::take_over(library, |name, address| {
                        let function = index_of(name)?;
                        self.addresses.set(function, address);
                        wrapper(function)
                    });
                }
                library.bias() != bias
            });
        }
        if let Some(process) = (!redirected).then(Process::get).flatten() {
            let stem = self.stem;
            process.note_missing(&format!(
                "HIP's calls and kernels may be missing: the system forbids redirecting {stem}"
            ));
        }
        copies.len()
    }

    /// Calls the library's own function, past any wrapper. One that it lacks gives all ones.
    ///
    /// # Safety
    /// The words start with the function's valid arguments.
    #[inline]
    pub unsafe fn call<const M: usize>(&self, function: usize, words: [u64; M]) -> u64 {
        // SAFETY: the caller vouches for the arguments.
        unsafe { self.addresses.call(function, words) }.unwrap_or(u64::MAX)
    }

    /// The same for a function that returns a status, which is zero for success in all of ROCm.
    ///
    /// # Safety
    /// As for [`Self::call`].
    pub unsafe fn ask<const M: usize>(&self, function: usize, words: [u64; M]) -> Result<(), i32> {
        // SAFETY: the caller vouches for the arguments.
        let status = unsafe { self.call(function, words) } as i32;
        if status == 0 { Ok(()) } else { Err(status) }
    }
}
