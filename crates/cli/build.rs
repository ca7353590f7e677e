//! Builds the agent, so that the command can carry it and needs no file beside it.

use std::hash::{DefaultHasher, Hasher};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

fn main() {
    let variable = |name| env::var_os(name).expect("cargo sets it");
    let workspace = Path::new(&variable("CARGO_MANIFEST_DIR")).join("../..");
    let out = PathBuf::from(variable("OUT_DIR"));
    // Beside `debug` and `release`, so that every profile shares one build of it.
    let target_dir = out.ancestors().nth(4).unwrap_or(&out).join("embedded");
    let status = Command::new(variable("CARGO"))
        .args(["build", "--package", "acceltrace-agent", "--profile", "agent", "--target"])
        .arg(variable("TARGET"))
        .arg("--target-dir")
        .arg(&target_dir)
        .current_dir(&workspace)
        .env_remove("RUSTC_WORKSPACE_WRAPPER")
        .status()
        .expect("cargo runs");
    assert!(status.success(), "the agent did not build");

    let built = target_dir.join(variable("TARGET")).join("agent/libacceltrace_agent.so");
    let library = fs::read(built).expect("the agent was built");
    let mut hasher = DefaultHasher::new();
    hasher.write(&library);
    fs::write(out.join("agent.so"), library).expect("the build folder can be written");
    println!("cargo::rustc-env=AGENT_HASH={:016x}", hasher.finish());
    let crates =
        ["agent", "ring", "schema", "stacks", "subscriber"].map(|it| format!("crates/{it}"));
    for input in crates.iter().map(String::as_str).chain(["Cargo.toml", "Cargo.lock"]) {
        println!("cargo::rerun-if-changed={}", workspace.join(input).display());
    }
}
