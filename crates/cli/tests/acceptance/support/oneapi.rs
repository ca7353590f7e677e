//! Building and running SYCL programs on two releases of Intel's runtime, on its CPU device.

use super::runtimes::{self, WORKSPACE};
use super::{Build, Program};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum OneApi {
    /// 2025.3, with a compiler and `sycl-trace`.
    V2025,
    /// 2026.2, with no compiler: programs get their kernels from `kernels.hpp`.
    V2026,
}

impl OneApi {
    pub const BOTH: [Self; 2] = [Self::V2025, Self::V2026];

    /// A path in its installation.
    pub fn path(self, inside: &str) -> String {
        let name = if self == Self::V2025 { "oneapi-2025" } else { "intel" };
        runtimes::environment(name).canonicalize().unwrap().join(inside).display().to_string()
    }

    /// `tests/programs/sycl/NAME.cpp`, ready to run.
    pub fn program(self, name: &str) -> Program {
        self.running(self.build(name).program())
    }

    pub fn build(self, name: &str) -> Build {
        let kernels = format!("{WORKSPACE}/tests/programs/sycl/kernels.hpp");
        let build = Build::new(name)
            .in_folder("sycl")
            .header("kernels.hpp", std::fs::read_to_string(kernels).unwrap());
        let (include, lib) = (self.path("include"), self.path("lib"));
        match self {
            Self::V2025 => build.compiler(&self.path("bin/icpx")).flags(&[
                "-fsycl",
                "-lOpenCL",
                &format!("-L{lib}"),
            ]),
            Self::V2026 => build.compiler("c++").flags(&[
                "-std=c++17",
                "-w",
                &format!("-isystem{include}"),
                &format!("-L{lib}"),
                &format!("-Wl,-rpath-link,{lib}"),
                "-lsycl",
                "-lOpenCL",
            ]),
        }
    }

    /// Gives a program this release's libraries and device.
    pub fn running(self, program: Program) -> Program {
        match self {
            Self::V2025 => program
                .env("LD_LIBRARY_PATH", &self.path("lib"))
                .env("OCL_ICD_VENDORS", &self.path("etc/OpenCL/vendors")),
            Self::V2026 => runtimes::on_intel(program),
        }
    }
}

/// Intel's own `sycl-trace`, around a program that was built for 2025.3.
pub fn real_sycl_trace(flags: &[&str], program: &Program) -> Program {
    Program::new(&OneApi::V2025.path("bin/sycl-trace")).args(flags).running(program)
}
