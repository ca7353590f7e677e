//! `cargo xtask ruff`

use anyhow::Result;

use crate::command::CommandExt;
use crate::install::catalog::TOOLS;
use crate::workspace;

pub fn run() -> Result<()> {
    TOOLS.install()?;
    for action in [&["check"][..], &["format", "--diff"]] {
        let mut ruff = TOOLS.module("ruff");
        // Outside a git checkout, nothing else keeps it out of the venvs.
        ruff.args(action).args(["--no-cache", "--exclude=target"]);
        ruff.current_dir(workspace::root()).run()?;
    }
    Ok(())
}
