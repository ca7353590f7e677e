//! Subscribers' libraries: the examples, and the one with the tests' scenarios.

use std::sync::LazyLock;

use super::runtimes::WORKSPACE;
use super::{Build, Folder, Program};

fn in_crate(path: &str) -> String {
    format!("{WORKSPACE}/crates/subscriber/{path}")
}

/// tests/programs/opencl/subscriber.c
pub fn for_tests(flags: &[&str]) -> String {
    let header = std::fs::read_to_string(in_crate("include/acceltrace_subscriber.h")).unwrap();
    let build = Build::new("subscriber").header("acceltrace_subscriber.h", header);
    build.flags(flags).flags(&["-lOpenCL"]).shared_library()
}

/// Built as the example's own comment says, with every warning an error.
fn in_c(name: &str, folder: &Folder) -> String {
    let library = folder.path(&format!("lib{name}_c.so"));
    Program::new("cc")
        .args(&["-shared", "-fPIC", "-Wall", "-Werror", "-I", &in_crate("include")])
        .args(&["-o", &library, &in_crate(&format!("examples/{name}.c"))])
        .succeed();
    library
}

/// With rustc alone, since cargo is busy running the tests.
pub fn in_rust(source: &str, folder: &Folder) -> String {
    const BUILT: &str = concat!(env!("CARGO_TARGET_TMPDIR"), "/libacceltrace_subscriber.rlib");
    fn rustc(kind: &str, output: &str, source: &str) -> Program {
        let rustc = Program::new("rustc").args(&["--edition=2024", "--crate-type", kind]);
        rustc.args(&["-o", output, source])
    }
    static CRATE: LazyLock<String> = LazyLock::new(|| {
        let name = "--crate-name=acceltrace_subscriber";
        rustc("lib", BUILT, &in_crate("src/lib.rs")).arg(name).succeed();
        format!("--extern=acceltrace_subscriber={BUILT}")
    });
    let library = folder.path("librust.so");
    rustc("cdylib", &library, source).arg(&CRATE).succeed();
    library
}

/// An example in both of its languages.
pub fn examples(name: &str, folder: &Folder) -> [String; 2] {
    [in_c(name, folder), in_rust(&in_crate(&format!("examples/{name}.rs")), folder)]
}
