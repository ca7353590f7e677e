//! A vendor's library, found at run time.

use std::ffi::{CStr, c_void};

pub struct Library(*mut c_void);

impl Library {
    pub fn open(name: &CStr) -> Option<Self> {
        // SAFETY: a vendor's library may be loaded at any time.
        let handle = unsafe { libc::dlopen(name.as_ptr(), libc::RTLD_LAZY) };
        (!handle.is_null()).then_some(Self(handle))
    }

    pub fn path(&self) -> String {
        /// The start of the C library's `link_map`.
        #[repr(C)]
        struct LinkMap(usize, *const std::ffi::c_char);
        let mut map = std::ptr::null::<LinkMap>();
        // SAFETY: the handle is open, and a success sets the pointer.
        unsafe {
            let found = libc::dlinfo(self.0, libc::RTLD_DI_LINKMAP, (&raw mut map).cast()) == 0;
            if found { CStr::from_ptr((*map).1).to_string_lossy().into() } else { String::new() }
        }
    }

    /// # Safety
    /// The function takes up to five integers or pointers, for which these are valid.
    pub unsafe fn succeeds(&self, name: &CStr, [a, b, c, d, e]: [usize; 5]) -> bool {
        type Function = Option<unsafe extern "C" fn(usize, usize, usize, usize, usize) -> i32>;
        // SAFETY: the caller vouches for the signature.
        unsafe {
            std::mem::transmute::<*mut c_void, Function>(libc::dlsym(self.0, name.as_ptr()))
                .is_some_and(|function| function(a, b, c, d, e) == 0)
        }
    }
}
