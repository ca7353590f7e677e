//! Level Zero programs, on the test driver under a real loader.

use std::fs;

use super::runtimes::{self, WORKSPACE};
use super::{Build, Program};

/// `tests/programs/level_zero/NAME.c`, which is built again when any header there changes.
pub fn build(name: &str) -> Build {
    let folder = format!("{WORKSPACE}/tests/programs/level_zero");
    let entries = [folder.clone(), folder + "/driver"].map(|it| fs::read_dir(it).unwrap());
    let mut own: Vec<_> = entries.into_iter().flatten().map(|it| it.unwrap().path()).collect();
    own.retain(|path| path.extension().is_some_and(|extension| extension == "h"));
    own.sort();
    let own = own.iter().map(|path| fs::read_to_string(path).unwrap()).collect();
    let vendors = runtimes::environment("ze-headers");
    Build::new(name).in_folder("level_zero")
        .header("unused.h", own)
        .flags(&["-I", vendors.to_str().unwrap()])
}

/// The path of the test driver, which `tests/programs/level_zero/driver.c` describes.
pub fn driver() -> String {
    build("driver").shared_library()
}

/// Makes the test driver the only one that a program's loader finds.
pub fn on_test_driver(program: Program) -> Program {
    program.env("ZE_ENABLE_ALT_DRIVERS", &driver())
}

/// Linked to the system's loader, and run on the test driver. It may name functions that only a
/// newer loader has.
pub fn program(name: &str) -> Program {
    let flags = ["-l:libze_loader.so.1", "-Wl,--unresolved-symbols=ignore-all,-z,lazy"];
    on_test_driver(build(name).flags(&flags).program())
}

/// The folder of loader 1.33, for `LD_LIBRARY_PATH`. It needs `cargo xtask test --all`.
pub fn new_loader() -> String {
    runtimes::environment("ze-loader").join("lib").display().to_string()
}
