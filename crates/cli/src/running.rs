//! The argument that names a running recording.

use std::ffi::OsString;

use acceltrace_recorder::{Remote, RemoteError};

#[derive(clap::Args)]
pub struct Running {
    /// Its trace file, or the pid of its recorder or program [default: the one that is running]
    #[arg(value_name = "RECORDING")]
    recording: Option<OsString>,
}

impl Running {
    pub fn find(&self) -> Result<Remote, RemoteError> {
        Remote::find(self.recording.as_deref())
    }
}
