//! `start` and `stop`.

use std::process::ExitCode;

use anyhow::Result;

use crate::running::Running;
use crate::terminal::say;

pub fn run(running: &Running, paused: bool) -> Result<ExitCode> {
    let recording = running.find()?;
    let when = if recording.set_paused(paused)? { "now" } else { "already" };
    say(format_args!("{recording} is {when} {}", if paused { "paused" } else { "recording" }));
    Ok(ExitCode::SUCCESS)
}
