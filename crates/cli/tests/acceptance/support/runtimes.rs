//! Where the loaders and runtimes are. One that is missing fails the test; nothing is skipped.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use super::Program;

pub const WORKSPACE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../..");

fn installed(folder: impl AsRef<Path>, name_starts: &str) -> PathBuf {
    let folder = folder.as_ref();
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let found =
        entries.filter(|entry| entry.file_name().to_string_lossy().starts_with(name_starts));
    found.map(|entry| entry.path()).min().unwrap_or_else(|| {
        panic!(
            "no {name_starts} in {}: run cargo xtask test (with --all for Intel's runtime)",
            folder.display()
        )
    })
}

pub fn environment(name: &str) -> PathBuf {
    installed(format!("{WORKSPACE}/target/runtimes"), name)
}

pub fn site_packages(name: &str) -> PathBuf {
    installed(environment(name).join("lib"), "python3").join("site-packages")
}

fn python_package(folder: &str) -> PathBuf {
    site_packages("python").join(folder)
}

/// The path as /proc/self/maps gives it.
fn real(path: PathBuf) -> String {
    path.canonicalize().unwrap().into_os_string().into_string().unwrap()
}

/// A folder of vendors that lists PoCL alone, whatever else the machine has.
pub fn pocl_only() -> &'static str {
    static FOLDER: LazyLock<&str> = LazyLock::new(|| {
        // NVIDIA's loader needs the final slash.
        let folder = concat!(env!("CARGO_TARGET_TMPDIR"), "/vendors/");
        fs::create_dir_all(folder).unwrap();
        fs::copy(installed("/etc/OpenCL/vendors", "pocl"), format!("{folder}pocl.icd")).unwrap();
        folder
    });
    *FOLDER
}

pub fn python() -> Program {
    python_in("python")
}

pub fn python_in(name: &str) -> Program {
    Program::new(installed(environment(name).join("bin"), "python").to_str().unwrap())
}

/// The headers in one of NVIDIA's wheels.
pub fn nvidia_headers(wheel: &str) -> String {
    let packages = installed(environment("cuda").join("lib"), "python3").join("site-packages");
    real(packages.join("nvidia").join(wheel).join("include"))
}

pub fn system_loader() -> String {
    real(installed("/usr/lib/x86_64-linux-gnu", "libOpenCL.so.1"))
}

pub fn pyopencl_loader() -> String {
    real(installed(python_package("pyopencl/.libs"), "libOpenCL"))
}

/// The loader of the CUDA toolkit, which has no layers. It runs PoCL like any other.
pub fn nvidia_loader() -> String {
    real(installed(python_package("nvidia/cuda_opencl/lib"), "libOpenCL.so.1"))
}

/// It loads only in a program that has [`with_intel_libraries`].
pub fn khronos_loader() -> String {
    real(installed(environment("intel").join("lib"), "libOpenCL.so.1"))
}

/// Puts Intel's libraries, and so the Khronos loader, on the library path.
pub fn with_intel_libraries(program: Program) -> Program {
    program.env("LD_LIBRARY_PATH", &real(environment("intel").join("lib")))
}

/// Intel's CPU runtime as the first platform and PoCL as the second.
pub fn on_intel_and_pocl(program: Program) -> Program {
    let runtime = installed(environment("intel").join("lib"), "libintelocl.so");
    with_intel_libraries(program).env("OCL_ICD_FILENAMES", runtime.to_str().unwrap())
}

pub fn on_intel(program: Program) -> Program {
    without_vendors(on_intel_and_pocl(program))
}

pub fn without_vendors(program: Program) -> Program {
    program.env("OCL_ICD_VENDORS", "/nonexistent")
}
