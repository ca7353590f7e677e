//! Packages for Node, which only the checks of the viewer's page need.

use std::path::PathBuf;
use std::process::Command;

use anyhow::Result;

use super::{apt, stamp};
use crate::command::{CommandExt, is_on_path};
use crate::workspace;

/// Gives their `node_modules`.
pub fn install(name: &str, packages: &[&str]) -> Result<PathBuf> {
    if !is_on_path("node") || !is_on_path("npm") {
        apt::install(&["nodejs", "npm"])?;
    }
    let folder = workspace::target(name);
    stamp::fill_once(&folder, &packages.join("\n"), || {
        let mut npm = Command::new("npm");
        npm.args(["install", "--no-save", "--no-package-lock", "--ignore-scripts"]);
        npm.args(["--no-audit", "--no-fund", "--prefix"]).arg(&folder).args(packages).run()
    })?;
    Ok(folder.join("node_modules"))
}
