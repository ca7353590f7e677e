//! `cargo xtask page`

use std::process::Command;

use anyhow::Result;

use crate::command::CommandExt;
use crate::install::{catalog, npm};
use crate::workspace;

pub fn check() -> Result<()> {
    let modules = npm::install("page", catalog::PAGE_TOOLS)?;
    for (tool, args) in [
        ("eslint", ["--max-warnings=0", "--config=eslint.config.cjs", "page"]),
        ("prettier", ["--check", "--print-width=100", "page/*.{js,ts}"]),
        ("tsc", ["--checkJs", "--noEmit", "--pretty"]),
    ] {
        let mut command = Command::new(modules.join(".bin").join(tool));
        command.args(args).env("NODE_PATH", &modules);
        command.current_dir(workspace::root().join("crates/viewer")).run()?;
    }
    Ok(())
}
