use super::Runtime;
use crate::install::catalog;

pub const POCL: Runtime = Runtime {
    name: "opencl",
    title: "OpenCL on PoCL",
    packages: &[catalog::POCL, "ocl-icd-opencl-dev", "clpeak"],
    libraries: &["-lOpenCL"],
    environment: &[
        // The targets are PoCL's, whatever else is installed.
        ("OCL_ICD_VENDORS", "/etc/OpenCL/vendors/pocl.icd"),
        ("POCL_CACHE_DIR", "{cache}"),
    ],
    cheap_functions: &["clGetDeviceInfo", "clSetKernelArg"],
    real_program: &["clpeak", "--kernel-latency"],
};
