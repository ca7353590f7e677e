//! Looks for runtimes and their devices. It loads vendors' code, so run it in a process of its own.

use std::ffi::{CStr, CString};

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
    [Some(opencl()), level_zero(), sycl(), cuda(), hip()].into_iter().flatten().collect()
}

/// CUDA and HIP have the same two functions for this.
fn gpus(library: &Library, [start, name_of]: [&CStr; 2]) -> Vec<String> {
    let (mut name, mut devices) = ([0u8; 256], Vec::new());
    // SAFETY: the array is longer than it is said to be.
    while unsafe {
        library.succeeds(start, [0; 5])
            && library.succeeds(name_of, [name.as_mut_ptr() as usize, 255, devices.len(), 0, 0])
    } {
        devices
            .push(CStr::from_bytes_until_nul(&name).unwrap_or_default().to_string_lossy().into());
    }
    devices
}

fn hip() -> Option<Found> {
    let root = std::env::var("ROCM_PATH").unwrap_or_else(|_| "/opt/rocm".into());
    let files = ["", &format!("{root}/lib/")]
        .map(|folder| ["", ".7", ".6"].map(|release| format!("{folder}libamdhip64.so{release}")));
    let runtime =
        files.into_iter().flatten().find_map(|file| Library::open(&CString::new(file).ok()?))?;
    let devices = gpus(&runtime, [c"hipInit", c"hipDeviceGetName"]);
    let advice = "the runtime finds no GPU. Check `rocminfo`, your access to /dev/kfd, and HIP_VISIBLE_DEVICES";
    Some(Found {
        name: "HIP".into(),
        api: Some("hip".into()),
        library: Some(runtime.path()),
        advice: devices.is_empty().then(|| advice.into()),
        devices,
    })
}

fn level_zero() -> Option<Found> {
    let loader = Library::open(c"libze_loader.so.1")?;
    let devices = level_zero_devices(&loader);
    let advice = "the loader finds no device. For an Intel GPU, install its driver (Debian and \
         Ubuntu: libze-intel-gpu1), and check that you can open /dev/dri/renderD*";
    Some(Found {
        name: "Level Zero".into(),
        api: Some("level_zero".into()),
        library: Some(loader.path()),
        advice: devices.is_empty().then(|| advice.into()),
        devices,
    })
}

fn level_zero_devices(loader: &Library) -> Vec<String> {
    /// `ze_device_properties_t`, with its tag.
    #[repr(C, align(8))]
    struct Properties(u32, [u32; 27], [u8; 256]);
    const DEVICE_PROPERTIES: u32 = 3;
    let (mut drivers, mut count, mut names) = ([0usize; 16], 16u32, Vec::new());
    // SAFETY: each array is as long as it is said to be, and each handle is the loader's own.
    unsafe {
        let words = [&raw mut count as usize, drivers.as_mut_ptr() as usize, 0, 0, 0];
        let _ = loader.succeeds(c"zeInit", [0; 5]) && loader.succeeds(c"zeDriverGet", words);
        for driver in drivers.into_iter().take_while(|&driver| driver != 0) {
            let (mut devices, mut count) = ([0usize; 64], 64u32);
            let words = [driver, &raw mut count as usize, devices.as_mut_ptr() as usize, 0, 0];
            loader.succeeds(c"zeDeviceGet", words);
            for device in devices.into_iter().take_while(|&device| device != 0) {
                let mut answer = Properties(DEVICE_PROPERTIES, [0; _], [0; _]);
                loader.succeeds(
                    c"zeDeviceGetProperties",
                    [device, &raw mut answer as usize, 0, 0, 0],
                );
                let name = CStr::from_bytes_until_nul(&answer.2);
                names.extend(name.map(|name| name.to_string_lossy().into_owned()));
            }
        }
    }
    names
}

fn cuda() -> Option<Found> {
    let driver = Library::open(c"libcuda.so.1")?;
    let devices = gpus(&driver, [c"cuInit", c"cuDeviceGetName"]);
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
