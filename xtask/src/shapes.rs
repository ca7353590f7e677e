//! `cargo xtask shapes`: builds `bench/shapes` for one runtime, and hands it to the script there.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;

use crate::command::CommandExt;
use crate::install::catalog::{self, HIP_HEADERS, LEVEL_ZERO_LOADER, NVTX, ONEAPI_2025};
use crate::install::{Headers, apt, level_zero};
use crate::workspace;

#[derive(Clone, Copy, clap::ValueEnum)]
enum Runtime {
    /// On PoCL
    Opencl,
    /// On Intel's loader and the test driver
    LevelZero,
    /// On Intel's CPU runtime
    Sycl,
    /// On the stand-ins
    Hip,
    /// On a GPU, with nvcc
    Cuda,
}

#[derive(clap::Args)]
pub struct Args {
    runtime: Runtime,
    /// The script's options; try --help
    #[arg(last = true)]
    script_args: Vec<String>,
}

pub fn run(args: &Args) -> Result<()> {
    let (acceltrace, folder) = (workspace::build_acceltrace()?, workspace::target("shapes"));
    workspace::empty_folder(&folder)?;
    NVTX.install()?;
    let object = folder.join("shapes.o");
    let nvtx = NVTX.site_packages()?.join("nvidia/cu13/include");
    compiler("cc", "bench/shapes/shapes.c", &object).args(["-c", "-isystem"]).arg(nvtx).run()?;

    let (mut script, program) = (Command::new("python3"), folder.join("program"));
    let link = |name, source| {
        let mut link = compiler(name, &format!("bench/shapes/{source}"), &program);
        link.arg(&object).args(["-ldl", "-lpthread"]);
        link
    };
    match args.runtime {
        Runtime::Opencl => {
            apt::install(&[catalog::POCL, "ocl-icd-opencl-dev"])?;
            link("cc", "opencl.c").arg("-lOpenCL").run()?;
            script.env("OCL_ICD_VENDORS", "/etc/OpenCL/vendors/pocl.icd");
        }
        Runtime::LevelZero => {
            LEVEL_ZERO_LOADER.install()?;
            let (headers, lib) =
                (level_zero::for_programs()?, LEVEL_ZERO_LOADER.folder().join("lib"));
            let driver = folder.join("driver.so");
            let mut cc = compiler("cc", "tests/programs/level_zero/driver.c", &driver);
            cc.args(["-shared", "-fPIC", "-I"]).arg(&headers).run()?;
            link("cc", "level_zero.c")
                .arg(lib.join("libze_loader.so.1"))
                .arg("-I")
                .arg(headers)
                .run()?;
            script.env("LD_LIBRARY_PATH", lib).env("ZE_ENABLE_ALT_DRIVERS", driver);
        }
        Runtime::Sycl => {
            ONEAPI_2025.install()?;
            let (root, lib) = (ONEAPI_2025.folder(), ONEAPI_2025.folder().join("lib"));
            let mut link = link("c++", "sycl.cpp");
            link.args(["-std=c++17", "-w", "-isystem"]).arg(root.join("include"));
            link.arg(lib.join("libsycl.so")).env("LD_LIBRARY_PATH", &lib).run()?;
            script
                .env("LD_LIBRARY_PATH", lib)
                .env("OCL_ICD_VENDORS", root.join("etc/OpenCL/vendors"));
        }
        Runtime::Hip => {
            let runtime = hip_stand_ins(&folder)?;
            with_hip(&mut link("cc", "hip.c")).arg(runtime).run()?;
            script.env("LD_LIBRARY_PATH", &folder).env("STAND_IN_QUICK", "1");
        }
        Runtime::Cuda => link("nvcc", "cuda.c").arg("-lcuda").run()?,
    }
    script.arg(workspace::root().join("bench/shapes/run.py")).arg("--acceltrace").arg(acceltrace);
    script.args(&args.script_args).arg(folder.join("traces")).arg(program).run()?;
    Ok(fs::remove_dir_all(folder)?)
}

fn compiler(name: &str, source: &str, output: &Path) -> Command {
    let mut compiler = Command::new(name);
    compiler.current_dir(workspace::root()).args(["-g", "-O2", source, "-o"]).arg(output);
    compiler
}

fn with_hip(compiler: &mut Command) -> &mut Command {
    compiler.args(["-D__HIP_PLATFORM_AMD__", "-DRELEASE=7", "-Wl,--allow-shlib-undefined", "-I"]);
    compiler.arg(Headers::root().join(HIP_HEADERS.folder))
}

/// Gives the runtime's path.
fn hip_stand_ins(folder: &Path) -> Result<PathBuf> {
    HIP_HEADERS.install()?;
    let build = |source: &str, name: &str, more: &[&Path]| {
        let library = folder.join(name);
        let mut cc = compiler("cc", &format!("tests/programs/hip/stand_in_{source}.c"), &library);
        with_hip(&mut cc).args(["-shared", "-fPIC", "-Wl,-Bsymbolic-functions,--no-as-needed"]);
        cc.arg(format!("-Wl,-soname,{name}")).args(more).run().map(|()| library)
    };
    let register = build("register", "librocprofiler-register.so.0", &[])?;
    let versions = Path::new("-Wl,--version-script=tests/programs/hip/hsa.map");
    let hsa = build("hsa", "libhsa-runtime64.so.1", &[versions, &register])?;
    build("sdk", "librocprofiler-sdk.so.1", &[&hsa])?;
    build("hip", "libamdhip64.so", &[&hsa])
}
