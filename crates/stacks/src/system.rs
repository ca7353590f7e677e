//! Tells, from its path, a library that the user did not write.

/// Where distributions and vendors install.
const ROOTS: &[&str] = &[
    "/lib/",
    "/lib64/",
    "/usr/lib/",
    "/usr/lib64/",
    "/usr/local/cuda",
    "/usr/local/nvidia/",
    "/opt/amdgpu",
    "/opt/cray/",
    "/opt/intel/",
    "/opt/nvidia/",
    "/opt/rocm",
    "/nix/store/",
    "[",
];

const FOLDERS: &[&str] = &["/site-packages/", "/dist-packages/", "/lib-dynload/"];

/// The starts of file names, for runtimes that Conda, Spack or a user put somewhere else. Each is
/// long enough to spare a user's `libcube.so` or `libhippo.so`.
#[rustfmt::skip]
const NAMES: &[&str] = &[
    // The agent, the C and C++ runtimes, and Python.
    "libacceltrace", "ld-linux", "libc.so", "libm.so", "libdl.so", "libpthread.so", "librt.so",
    "libgcc_s.", "libstdc++.", "libc++.", "libc++abi.", "libgomp", "libomp.", "libomptarget",
    "libiomp5", "libtbb", "libasan.", "libtsan.", "libubsan.", "libclang_rt.", "libffi.",
    "libpython3", "libmpi.",
    // OpenCL, Level Zero and SYCL.
    "libOpenCL", "libpocl", "libintelocl", "libigdrcl", "libamdocl", "libRusticlOpenCL",
    "libclblast", "libze_", "libsycl", "libur_", "libpi_opencl", "libpi_level_zero", "libxpti",
    "libacpp-", "libmkl_", "libdnnl",
    // CUDA.
    "libcuda.", "libcudart", "libcupti", "libcublas", "libcudnn", "libcufft", "libcurand",
    "libcusolver", "libcusparse", "libcutensor", "libnccl", "libnvidia-", "libnvrtc",
    "libnvToolsExt", "libnvinfer",
    // HIP.
    "libamdhip64", "libhsa-runtime", "libhipblas", "libhipfft", "libhipsparse", "librocblas",
    "librocfft", "librocprofiler", "libroctracer", "libroctx", "librccl", "libMIOpen",
    // PyTorch.
    "libtorch.", "libtorch_", "libc10",
];

/// Whether a library belongs to the system, a vendor or an installed Python package. Call sites
/// are never in one. Do not ask about the executable, which is the user's wherever it lies.
pub fn is_system_module(path: &[u8]) -> bool {
    let path = String::from_utf8_lossy(path);
    let name = path.rsplit('/').next().unwrap_or_default();
    ROOTS.iter().any(|root| path.starts_with(root))
        || FOLDERS.iter().any(|folder| path.contains(folder))
        || NAMES.iter().any(|start| name.starts_with(start))
}
