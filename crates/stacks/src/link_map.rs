//! The dynamic loader's list of modules, read without its lock.
//!
//! `dl_iterate_phdr` would be simpler, but a child hangs in it if another thread was inside at the
//! time of the fork.

use std::ffi::{CStr, c_void};

use crate::memory::{Checked, Memory};

/// Ends the walk of a list that changed under us into a loop.
const MAX_MODULES: usize = 16_384;

/// The public part of glibc's `struct link_map`.
#[derive(Clone, Copy)]
pub struct Link {
    pub bias: u64,
    /// A C string, empty for the executable.
    pub name: u64,
    pub dynamic: u64,
    next: u64,
}

/// `_dl_find_object`, whose result is twelve words with the `link_map` in the fourth.
type FindObject = unsafe extern "C" fn(u64, *mut [u64; 12]) -> i32;

pub struct LinkMap {
    /// The address of `_r_debug`.
    debug: Option<u64>,
    /// From glibc 2.35. Faster than the list, and it also knows `dlmopen`'s namespaces.
    find_object: Option<FindObject>,
}

impl LinkMap {
    pub fn new() -> Self {
        // SAFETY: `RTLD_DEFAULT` is always a valid handle, and the type is glibc's declaration.
        unsafe {
            let find_object = symbol(libc::RTLD_DEFAULT, c"_dl_find_object");
            LinkMap {
                debug: symbol(libc::RTLD_DEFAULT, c"_r_debug"),
                find_object: find_object.map(|at| std::mem::transmute::<u64, FindObject>(at)),
            }
        }
    }

    /// The executable first.
    pub fn links(&self) -> impl Iterator<Item = Link> + use<> {
        let mut memory = Checked::new();
        let first = self.debug.and_then(|debug| memory.field(debug, 8));
        let first = first.and_then(|first| read_link(&mut memory, first));
        std::iter::successors(first, move |link| read_link(&mut memory, link.next))
            .take(MAX_MODULES)
    }

    /// The only module that could hold `pc`.
    pub fn candidate(&self, pc: u64) -> Option<Link> {
        let Some(find_object) = self.find_object else {
            // Reversed, because the last of equals wins and an executable's bias may be 0.
            let below: Vec<_> = self.links().filter(|link| link.bias <= pc).collect();
            return below.into_iter().rev().max_by_key(|link| link.bias);
        };
        let mut found = [0; 12];
        // SAFETY: it takes any address, and `found` has the size of its result.
        let status = unsafe { find_object(pc, &mut found) };
        (status == 0).then(|| read_link(&mut Checked::new(), found[3]))?
    }
}

fn read_link(memory: &mut Checked, address: u64) -> Option<Link> {
    memory.read(address).map(|[bias, name, dynamic, next]: [u64; 4]| Link {
        bias,
        name,
        dynamic,
        next,
    })
}

/// Looks a symbol up, and leaves no error for the program's next `dlerror`.
///
/// # Safety
/// `handle` must be valid for `dlsym`.
pub unsafe fn symbol(handle: *mut c_void, name: &CStr) -> Option<u64> {
    // SAFETY: the caller vouches for the handle.
    unsafe {
        let address = libc::dlsym(handle, name.as_ptr());
        libc::dlerror();
        (!address.is_null()).then_some(address as u64)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_list_alone_finds_the_module_that_dladdr_finds() {
        let old_glibc = LinkMap { find_object: None, ..LinkMap::new() };
        for function in [libc::getpid as *const c_void, read_link as *const c_void] {
            // SAFETY: `dladdr` takes any address, and zeroes are a valid `Dl_info`.
            let base = unsafe {
                let mut info = std::mem::zeroed();
                assert_ne!(libc::dladdr(function, &mut info), 0);
                info.dli_fbase as u64
            };
            assert_eq!(old_glibc.candidate(function as u64).unwrap().bias, base);
        }
    }
}
