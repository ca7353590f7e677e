//! Asking after a vendor's libraries, and loading them.

use std::ffi::{CString, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::ptr::NonNull;

use crate::libraries::{self, Library};

pub fn any(is_it: impl Fn(&Library) -> bool) -> bool {
    let mut found = false;
    libraries::each(|library| {
        found = is_it(library);
        !found
    });
    found
}

/// Where the symbol leads now, which is outside the library once it has been redirected.
pub fn address_of(library: &Library, symbol: &libc::Elf64_Sym) -> u64 {
    library.bias().wrapping_add(symbol.st_value)
}

/// Loads a tracing library for good, and gives its handle.
pub fn open(path: &Path, flags: i32) -> Option<NonNull<c_void>> {
    let path = CString::new(path.as_os_str().as_bytes()).ok()?;
    // SAFETY: a tracing library does nothing until it is called.
    unsafe {
        let library = libc::dlopen(path.as_ptr(), flags | libc::RTLD_LAZY | libc::RTLD_NODELETE);
        // The program's next `dlerror` is not to tell of the agent's failure.
        libc::dlerror();
        NonNull::new(library)
    }
}
