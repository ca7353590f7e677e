//! AMD's roctracer and ROCTX libraries. No registry has them built, so they are built from Debian's
//! source package, which comes through the machine's own mirror.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Result, ensure};

use super::catalog::{HEADER_PARSER, HIP_HEADERS, HIP_RUNTIME};
use super::{Headers, deb, stamp};
use crate::command::CommandExt;
use crate::workspace;

const VERSION: &str = "6.4.1";
const SHA256: &str = "57d61441d95b05b12cd05210a80d81cd1d7a21dab7487680897427dfbdafddca";
/// In place of the libraries, this file says why their source could not be had.
const EXCUSE: &str = "unavailable";

/// Gives the root that holds `lib`, or `None` where the source cannot be had.
pub fn install() -> Result<Option<PathBuf>> {
    HIP_HEADERS.install()?;
    HIP_RUNTIME.install()?;
    let root = workspace::target("runtimes/roctracer");
    if root.join(EXCUSE).exists() {
        stamp::forget(&root);
    }
    stamp::fill_once(&root, &format!("{VERSION} {}", HIP_HEADERS.wheel), || {
        let work = root.join("work");
        fs::create_dir(&work)?;
        match download(&work) {
            Ok(()) => build(&work, &root.join("lib"))?,
            Err(error) => fs::write(root.join(EXCUSE), format!("{error:#}"))?,
        }
        Ok(fs::remove_dir_all(work)?)
    })?;
    let Ok(why) = fs::read_to_string(root.join(EXCUSE)) else { return Ok(Some(root)) };
    eprintln!("\nWARNING: ALL THAT NEEDS ROCTRACER IS SKIPPED. Its source cannot be had: {why}\n");
    Ok(None)
}

/// Leaves the source in `work/source`.
fn download(work: &Path) -> Result<()> {
    let mirror = deb::Mirror::find()?;
    let (address, suite) = (&mirror.0, mirror.newest_suite());
    // This machine may lack the suite's key. The checksum below stands in for it.
    let mut apt = deb::private_apt(work, &format!("deb-src [trusted=yes] {address} {suite}"))?;
    apt.args(["source", "--download-only", "--tar-only", "roctracer"]).run()?;
    let tarball = work.join(format!("roctracer_{VERSION}.orig.tar.gz"));
    ensure!(tarball.exists(), "the mirror no longer has roctracer {VERSION}");
    let sum = Command::new("sha256sum").arg(&tarball).read()?;
    ensure!(sum.starts_with(SHA256), "{} has the wrong checksum", tarball.display());
    fs::create_dir(work.join("source"))?;
    let unpack = ["--strip-components=1", "--directory=source", "-xf"];
    Command::new("tar").args(unpack).arg(tarball).current_dir(work).run()
}

/// Its own build needs all of ROCm's CMake files, and does no more than this for the two libraries.
fn build(work: &Path, libraries: &Path) -> Result<()> {
    HEADER_PARSER.install()?;
    fs::create_dir(libraries)?;
    let runtime = HIP_RUNTIME.folder();
    std::os::unix::fs::symlink(runtime.join("include/hsa"), work.join("hsa"))?;
    let run =
        |program: &Path, words: &[&str]| Command::new(program).args(words).current_dir(work).read();
    let python = HEADER_PARSER.python();
    run(&python, &["source/script/hsaap.py", ".", "hsa"])?;
    run("cc".as_ref(), &["-E", "hsa/hsa.h", "-o", "hsa.i"])?;
    run("cc".as_ref(), &["-E", "hsa/hsa_ext_amd.h", "-o", "amd.i"])?;
    run(
        &python,
        &["source/script/gen_ostream_ops.py", "-in", "hsa.i,amd.i", "-out", "hsa_ostream_ops.h"],
    )?;
    // Only AMD's own tool prints HIP's types.
    fs::write(work.join("hip_ostream_ops.h"), "")?;

    for (name, folders) in [("roctracer", &["roctracer", "util"][..]), ("roctx", &["roctx"])] {
        let file = format!("lib{name}64.so.4");
        let mut compiler = Command::new("g++");
        compiler.args([
            "-std=c++17",
            "-O2",
            "-w",
            "-shared",
            "-fPIC",
            "-pthread",
            "-fvisibility=hidden",
        ]);
        compiler.args([
            "-DNDEBUG",
            "-DAMD_INTERNAL_BUILD",
            "-DPROF_API_IMPL",
            "-D__HIP_PLATFORM_AMD__",
        ]);
        compiler.arg(format!("-D{}_EXPORTS", name.to_uppercase()));
        compiler.args(["-I.", "-Isource/inc", "-Isource/src/roctracer", "-Isource/src/util", "-I"]);
        compiler.arg(Headers::root().join(HIP_HEADERS.folder));
        for folder in folders {
            let files =
                fs::read_dir(work.join("source/src").join(folder))?.flatten().map(|it| it.path());
            compiler.args(files.filter(|path| path.extension().is_some_and(|it| it == "cpp")));
        }
        compiler.arg(format!(
            "-Wl,--as-needed,--version-script=source/src/{name}/exportmap,-soname,{file}"
        ));
        compiler.arg(runtime.join("lib/libhsa-runtime64.so.1")).args(["-lstdc++fs", "-ldl", "-o"]);
        compiler.arg(libraries.join(file)).current_dir(work).run()?;
    }
    Ok(())
}
