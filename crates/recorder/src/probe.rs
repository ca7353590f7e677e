//! Looks for runtimes and their devices. It loads vendors' code, so run it in a process of its own.

use std::ffi::{CStr, c_void};

use serde::{Deserialize, Serialize};

#[derive(Debug, Serialize, Deserialize)]
pub struct Found {
    pub name: String,
    /// The API that its calls have in a trace, if acceltrace traces it.
    pub api: Option<String>,
    pub library: Option<String>,
    pub devices: Vec<String>,
    /// How to get it working, where it is not.
    pub advice: Option<String>,
}

struct Library(*mut c_void);

impl Library {
    fn open(name: &CStr) -> Option<Self> {
        // SAFETY: this process exists to run the library's code.
        let handle = unsafe { libc::dlopen(name.as_ptr(), libc::RTLD_LAZY) };
        (!handle.is_null()).then_some(Self(handle))
    }

    fn path(&self) -> String {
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
    unsafe fn succeeds(&self, name: &CStr, [a, b, c, d, e]: [usize; 5]) -> bool {
        type Function = Option<unsafe extern "C" fn(usize, usize, usize, usize, usize) -> i32>;
        // SAFETY: the caller vouches for the signature.
        unsafe {
            std::mem::transmute::<*mut c_void, Function>(libc::dlsym(self.0, name.as_ptr()))
                .is_some_and(|function| function(a, b, c, d, e) == 0)
        }
    }
}

pub fn probe() -> Vec<Found> {
    let untraced = [
        ("CUDA", c"libcuda.so.1"),
        ("HIP", c"libamdhip64.so"),
        ("Level Zero", c"libze_loader.so.1"),
        ("SYCL", c"libsycl.so"),
    ];
    let untraced = untraced.into_iter().filter_map(|(name, file)| {
        let (library, advice) = (
            Some(Library::open(file)?.path()),
            Some("this version of acceltrace does not trace it".into()),
        );
        Some(Found { name: name.into(), api: None, library, devices: Vec::new(), advice })
    });
    [opencl()].into_iter().chain(untraced).collect()
}

fn opencl() -> Found {
    let loader = Library::open(c"libOpenCL.so.1");
    let devices = loader.as_ref().map(opencl_devices).unwrap_or_default();
    let advice = match &loader {
        None => Some(
            "install a loader (Debian and Ubuntu: ocl-icd-libopencl1). A program that brings its own is still traced",
        ),
        Some(_) if devices.is_empty() => Some(
            "install your GPU's OpenCL driver, or PoCL for the CPU (Debian and Ubuntu: pocl-opencl-icd)",
        ),
        Some(_) => None,
    };
    Found {
        name: "OpenCL".into(),
        api: Some("opencl".into()),
        library: loader.map(|loader| loader.path()),
        devices,
        advice: advice.map(Into::into),
    }
}

fn opencl_devices(loader: &Library) -> Vec<String> {
    const ALL_TYPES: usize = 0xffff_ffff;
    const DEVICE_NAME: usize = 0x102b;
    let (mut platforms, mut names) = ([0usize; 64], Vec::new());
    // SAFETY: each array is as long as it is said to be, and each handle is the runtime's own.
    unsafe {
        loader.succeeds(
            c"clGetPlatformIDs",
            [platforms.len(), platforms.as_mut_ptr() as usize, 0, 0, 0],
        );
        for platform in platforms.into_iter().take_while(|&platform| platform != 0) {
            let mut devices = [0usize; 64];
            loader.succeeds(
                c"clGetDeviceIDs",
                [platform, ALL_TYPES, devices.len(), devices.as_mut_ptr() as usize, 0],
            );
            for device in devices.into_iter().take_while(|&device| device != 0) {
                let mut name = [0u8; 1024];
                loader.succeeds(
                    c"clGetDeviceInfo",
                    [device, DEVICE_NAME, name.len() - 1, name.as_mut_ptr() as usize, 0],
                );
                names.extend(
                    CStr::from_bytes_until_nul(&name)
                        .map(|name| name.to_string_lossy().trim().to_owned()),
                );
            }
        }
    }
    names
}
