//! Tries subscribers before the program starts, in a process of their own.

use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode, Stdio};

use anyhow::{Result, anyhow, bail};

use crate::launch::AGENT;

/// Load these subscribers, and say what is wrong with them
#[derive(clap::Args)]
pub struct Args {
    libraries: Vec<PathBuf>,
}

pub fn run_trial(args: &Args) -> Result<ExitCode> {
    let is_sound = AGENT.try_subscribers(&args.libraries).map_err(|why| anyhow!(why))?;
    Ok(if is_sound { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

/// The libraries, as the program can find them from any folder.
pub fn checked(given: &[PathBuf]) -> Result<Vec<PathBuf>> {
    if given.is_empty() {
        return Ok(Vec::new());
    }
    // A bare name that is not in this folder is left to the dynamic linker's search.
    let is_bare = |path: &Path| path.parent() == Some("".as_ref()) && !path.exists();
    let located =
        |path: &PathBuf| if is_bare(path) { Ok(path.clone()) } else { std::path::absolute(path) };
    let libraries = given.iter().map(located).collect::<Result<Vec<_>, _>>()?;
    let mut trial = Command::new(std::env::current_exe()?);
    let trial =
        trial.args(["try-subscribers", "--"]).args(&libraries).stdin(Stdio::null()).output()?;
    if !trial.status.success() {
        let said = String::from_utf8_lossy(&trial.stderr);
        let said = said.trim().lines().collect::<Vec<_>>().join("; ");
        match trial.status.code() {
            Some(_) => bail!("cannot use --subscriber: {said}"),
            None => bail!("a subscriber crashed as it was loaded ({}). {said}", trial.status),
        }
    }
    Ok(libraries)
}
