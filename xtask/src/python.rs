//! `cargo xtask ruff` and `cargo xtask mypy`

use anyhow::Result;

use crate::command::CommandExt;
use crate::install::catalog::{MYPY, TOOLS};
use crate::workspace;

pub fn ruff() -> Result<()> {
    TOOLS.install()?;
    for action in [&["check"][..], &["format", "--diff"]] {
        let mut ruff = TOOLS.module("ruff");
        // Outside a git checkout, nothing else keeps it out of the venvs.
        ruff.args(action).args(["--no-cache", "--exclude=target"]);
        ruff.current_dir(workspace::root()).run()?;
    }
    Ok(())
}

pub fn mypy() -> Result<()> {
    MYPY.install()?;
    let mut mypy = MYPY.module("mypy");
    mypy.args(["--strict", "python/acceltrace", "--cache-dir"]).arg(workspace::target("mypy"));
    mypy.current_dir(workspace::root()).run()
}
