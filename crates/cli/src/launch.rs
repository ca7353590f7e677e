//! What `record` and `trace` share: running a program under the agent.

use std::ffi::OsString;
use std::time::Duration;

use acceltrace_recorder::{Agent, Error, Options};
use anyhow::Result;

use crate::filters::Filters;

/// As `env` and `timeout` have it, to tell it from the program's own statuses.
pub const OWN_FAILURE: u8 = 125;

pub const AGENT: Agent = Agent {
    bytes: include_bytes!(concat!(env!("OUT_DIR"), "/agent.so")),
    hash: env!("AGENT_HASH"),
};

#[derive(clap::Args)]
pub struct Launch {
    /// The program to run, and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "PROGRAM")]
    pub command: Vec<OsString>,
    /// Overwrite the output file if it exists
    #[arg(long)]
    pub force: bool,
    #[command(flatten)]
    filters: Filters,
}

impl Launch {
    pub fn options(&self, interval: Duration) -> Result<Options> {
        Ok(Options {
            command: self.command.clone(),
            agent: AGENT,
            filter: self.filters.checked([])?,
            dump_kernels: false,
            interval,
        })
    }
}

pub fn cannot_create(path: &std::path::Path, error: std::io::Error) -> anyhow::Error {
    match error.kind() {
        std::io::ErrorKind::AlreadyExists => anyhow::anyhow!(
            "{} exists. Choose another name, or overwrite it with --force",
            path.display()
        ),
        _ => anyhow::anyhow!(
            "cannot write {}: {error}. Choose another place with -o",
            path.display()
        ),
    }
}

/// What a shell exits with when it cannot start a program.
pub fn shell_status(error: &anyhow::Error) -> Option<u8> {
    match error.downcast_ref()? {
        Error::NotFound(_) => Some(127),
        Error::CannotRun(..) => Some(126),
        _ => None,
    }
}
