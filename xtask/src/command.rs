//! Running other programs, with errors that say which one failed.

use std::env;
use std::iter;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};

pub trait CommandExt {
    /// The command line, for messages.
    fn line(&self) -> String;
    /// Shows the command line, then runs it on this terminal.
    fn run(&mut self) -> Result<()>;
    /// Runs it and returns its standard output.
    fn read(&mut self) -> Result<String>;
}

impl CommandExt for Command {
    fn line(&self) -> String {
        let words = iter::once(self.get_program()).chain(self.get_args());
        words.map(|word| word.to_string_lossy()).collect::<Vec<_>>().join(" ")
    }

    fn run(&mut self) -> Result<()> {
        eprintln!("$ {}", self.line());
        let status = self.status().with_context(|| format!("cannot start `{}`", self.line()))?;
        ensure!(status.success(), "`{}` failed ({status})", self.line());
        Ok(())
    }

    fn read(&mut self) -> Result<String> {
        let output = self.stderr(Stdio::inherit()).output();
        let output = output.with_context(|| format!("cannot start `{}`", self.line()))?;
        ensure!(output.status.success(), "`{}` failed ({})", self.line(), output.status);
        Ok(String::from_utf8_lossy(&output.stdout).into_owned())
    }
}

pub fn is_on_path(program: &str) -> bool {
    let path = env::var_os("PATH").unwrap_or_default();
    env::split_paths(&path).any(|folder| folder.join(program).is_file())
}
