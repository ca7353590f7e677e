//! `cargo xtask wheel`

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use crate::command::CommandExt;
use crate::install::apt;
use crate::install::catalog::{POCL, WHEEL};
use crate::workspace::{self, empty_folder};

/// That of manylinux2014.
const OLDEST_GLIBC: [u32; 2] = [2, 17];

/// Uses the package as its user would, and loads each plugin that it declares.
const SCRIPT: &str = "
import importlib.metadata, subprocess, acceltrace
for entry in importlib.metadata.distribution('acceltrace').entry_points:
    entry.load()
with acceltrace.range('from the wheel'):
    subprocess.run(['clpeak', '--kernel-latency'], check=True)
";

pub fn run() -> Result<()> {
    apt::install(&["binutils", "clpeak", POCL])?;
    WHEEL.install()?;
    let wheel = build()?;
    try_out(&wheel, tempfile::tempdir()?.path())?;
    println!("{}", wheel.display());
    Ok(())
}

fn build() -> Result<PathBuf> {
    let folder = workspace::target("wheels");
    empty_folder(&folder)?;
    // maturin finds Zig through the first Python on the path.
    let (tools, path) =
        (WHEEL.python().with_file_name(""), env::var_os("PATH").unwrap_or_default());
    WHEEL
        .module("maturin")
        .args(["build", "--release", "--zig", "--compatibility", "manylinux2014", "--out"])
        .arg(&folder)
        .env("PATH", env::join_paths([tools].into_iter().chain(env::split_paths(&path)))?)
        .current_dir(workspace::root())
        .run()?;
    Ok(folder.read_dir()?.next().context("maturin built no wheel")??.path())
}

fn try_out(wheel: &Path, folder: &Path) -> Result<()> {
    let cache = folder.join("cache");
    let installed = |program: &str| {
        let mut command = Command::new(folder.join("venv/bin").join(program));
        command.current_dir(folder).env("XDG_CACHE_HOME", &cache).env_remove("PYTHONPATH");
        command
    };
    Command::new("python3").args(["-m", "venv"]).arg(folder.join("venv")).run()?;
    installed("pip")
        .args(["install", "--disable-pip-version-check"])
        .arg(wheel)
        .arg("pytest")
        .run()?;

    let record = ["record", "-o", "run.actrace", "--", "venv/bin/python", "-c", SCRIPT];
    installed("acceltrace").args(record).run()?;
    installed("acceltrace").args(["summary", "run.actrace"]).run()?;
    let summary = installed("acceltrace").args(["summary", "--json", "run.actrace"]).read()?;
    let summary: Value = serde_json::from_str(&summary)?;
    ensure!(summary["health"]["complete"] == true, "the trace is not complete");
    let kernel = &summary["device"][0];
    ensure!(kernel["kind"] == "kernel" && kernel["total_ns"] != 0, "no kernel was timed");
    let ranges = installed("acceltrace").args(["print", "--ranges", "run.actrace"]).read()?;
    ensure!(ranges.contains("from the wheel"), "the Python package's range is not in the trace");

    // maturin checks the command, but cannot see the agent that is packed inside it.
    let unpacked =
        cache.join("acceltrace").read_dir()?.next().context("no agent was unpacked")??;
    for entry in fs::read_dir(unpacked.path())? {
        let library = entry?.path();
        let needed = newest_glibc(&Command::new("readelf").arg("-V").arg(&library).read()?);
        ensure!(needed <= Some(OLDEST_GLIBC), "{} needs glibc {needed:?}", library.display());
    }
    Ok(())
}

fn newest_glibc(versions: &str) -> Option<[u32; 2]> {
    let version = |rest: &str| {
        let mut numbers = rest.split(|it: char| !it.is_ascii_digit()).map(str::parse);
        Some([numbers.next()?.ok()?, numbers.next()?.ok()?])
    };
    versions.split("GLIBC_").skip(1).filter_map(version).max()
}

#[cfg(test)]
mod tests {
    #[test]
    fn versions_are_compared_as_numbers() {
        let listing = "Name: GLIBC_2.3.4  Flags: none\n 2 (GLIBC_2.34) GLIBC_PRIVATE GLIBC_2.9 ";
        assert_eq!(super::newest_glibc(listing), Some([2, 34]));
    }
}
