//! Looks for runtimes and their devices. It loads vendors' code, so run it in a process of its own.

use std::ffi::CStr;

use serde::{Deserialize, Serialize};

use crate::library::Library;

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

pub fn probe() -> Vec<Found> {
    let untraced = [("HIP", c"libamdhip64.so"), ("Level Zero", c"libze_loader.so.1")];
    let untraced = untraced.into_iter().filter_map(|(name, file)| {
        let (library, advice) = (
            Some(Library::open(file)?.path()),
            Some("this version of acceltrace does not trace it".into()),
        );
        Some(Found { name: name.into(), api: None, library, devices: Vec::new(), advice })
    });
    [opencl()].into_iter().chain(cuda()).chain(sycl()).chain(untraced).collect()
}

fn cuda() -> Option<Found> {
    let (driver, mut devices) = (Library::open(c"libcuda.so.1")?, Vec::new());
    let mut name = [0u8; 256];
    // SAFETY: the array is longer than it is said to be.
    while unsafe {
        driver.succeeds(c"cuInit", [0; 5])
            && driver.succeeds(
                c"cuDeviceGetName",
                [name.as_mut_ptr() as usize, 255, devices.len(), 0, 0],
            )
    } {
        devices.push(CStr::from_bytes_until_nul(&name).ok()?.to_string_lossy().into());
    }
    let advice = "the driver finds no GPU. Check `nvidia-smi` and CUDA_VISIBLE_DEVICES";
    Some(Found {
        name: "CUDA".into(),
        api: Some("cuda_driver".into()),
        library: Some(driver.path()),
        advice: devices.is_empty().then(|| advice.into()),
        devices,
    })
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

fn sycl() -> Option<Found> {
    const GET_PLATFORMS: &CStr = c"_ZN4sycl3_V18platform13get_platformsEv";
    let runtime =
        [c"libsycl.so", c"libsycl.so.9", c"libsycl.so.8"].into_iter().find_map(Library::open)?;
    // A `std::vector`: its start, its end and its capacity.
    let mut platforms = [0usize; 3];
    // SAFETY: the function takes only the place for the vector that it returns.
    unsafe { runtime.succeeds(GET_PLATFORMS, [platforms.as_mut_ptr() as usize, 0, 0, 0, 0]) };
    let advice = "it finds no platform. Install your GPU's driver, or intel-opencl-rt for the CPU, and check ONEAPI_DEVICE_SELECTOR";
    Some(Found {
        name: "SYCL".into(),
        api: Some("ur".into()),
        library: Some(runtime.path()),
        devices: Vec::new(),
        advice: (platforms[0] == platforms[1]).then(|| advice.into()),
    })
}
