//! One run of one command, seen from outside.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use anyhow::{Context, Result, bail};

use super::processes::{self, Pid};
use crate::command::CommandExt;

/// Only one may exist at a time, since its CPU time is read from the total of all our children.
pub struct Running {
    child: Child,
    line: String,
    log: PathBuf,
    started_ns: f64,
    cpu_before_ns: f64,
}

pub struct Finished {
    pub wall_ns: f64,
    /// On the monotonic clock.
    pub ended_ns: f64,
    /// Of the command and all below it.
    pub cpu_ns: f64,
}

impl Running {
    /// Starts `command` with its output going to `log`, and its input open until [`Self::wait`].
    pub fn start(command: &mut Command, log: &Path) -> Result<Self> {
        let output = File::create(log)?;
        command.stdin(Stdio::piped()).stdout(output.try_clone()?).stderr(output);
        let line = command.line();
        let cpu_before_ns = processes::children_cpu_ns()?;
        let started_ns = processes::monotonic_ns()?;
        let child = command.spawn().with_context(|| format!("cannot start `{line}`"))?;
        Ok(Self { child, line, log: log.into(), started_ns, cpu_before_ns })
    }

    pub fn pid(&self) -> Pid {
        self.child.id() as Pid
    }

    pub fn has_ended(&mut self) -> Result<bool> {
        Ok(self.child.try_wait()?.is_some())
    }

    pub fn wait(mut self) -> Result<Finished> {
        let status = self.child.wait()?;
        let ended_ns = processes::monotonic_ns()?;
        if !status.success() {
            let log = fs::read(&self.log)?;
            let tail = String::from_utf8_lossy(&log[log.len().saturating_sub(2000)..]);
            bail!("`{}` failed ({status}). Its output ends:\n{tail}", self.line);
        }
        let cpu_ns = processes::children_cpu_ns()? - self.cpu_before_ns;
        Ok(Finished { wall_ns: ended_ns - self.started_ns, ended_ns, cpu_ns })
    }
}
