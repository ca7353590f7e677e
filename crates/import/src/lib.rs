//! Other tools' files, read into the event model.
//!
//! Each format's reader fills a `Profile`, which is then joined and written as a trace in an
//! unlinked temporary file, so nothing after this crate knows where a trace came from.

#![forbid(unsafe_code)]

mod convert;
mod functions;
mod kineto;
mod nesting;
mod nsight;
mod profile;
mod python;
mod source;

use std::io::{self, Write};
use std::path::Path;

use acceltrace_trace::{OpenError, Trace};

pub use source::Progress;
use source::{Format, Source};

#[derive(Debug, thiserror::Error)]
pub enum ImportError {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error(
        "it is not an acceltrace trace, a PyTorch profiler JSON file or an Nsight Systems SQLite \
         export. Make one with `acceltrace record -- PROGRAM`"
    )]
    Unknown,
    #[error("it is {0}. {1}")]
    Unsupported(&'static str, &'static str),
    #[error("its gzip data is damaged ({0}). Copy or export it again")]
    Gzip(io::Error),
    #[error("line {line} is not a PyTorch profiler's JSON: {cause}. Export the trace again")]
    Json { line: usize, cause: String },
    #[error(
        "it is JSON with no PyTorch profiler events. Give a file that `export_chrome_trace` wrote"
    )]
    OtherJson,
    #[error("its SQLite data is damaged or cut short ({0}). Copy or export it again")]
    Sqlite(rusqlite::Error),
    #[error(
        "it is an SQLite database with none of Nsight Systems' CUDA or NVTX tables. Record with \
         `nsys profile --trace cuda,nvtx`, and run `nsys export --type sqlite`"
    )]
    OtherDatabase,
    #[error("cannot write a temporary file ({0}). Set TMPDIR to a folder with room")]
    Temporary(io::Error),
    #[error(transparent)]
    Converted(#[from] OpenError),
}

// Not derived: as a source, the cause would be printed a second time.
impl From<rusqlite::Error> for ImportError {
    fn from(error: rusqlite::Error) -> Self {
        Self::Sqlite(error)
    }
}

/// Reads a file that is not an acceltrace trace. Its content decides its format, not its name.
pub fn import(path: &Path, progress: &Progress) -> Result<Trace, ImportError> {
    let source = Source::open(path, progress)?;
    let mut profile = match source.format()? {
        Format::Json => kineto::read(source)?,
        Format::Sqlite => nsight::read(path, source)?,
    };
    if profile.recording.command.is_empty() {
        profile.recording.command.push(path.display().to_string());
    }
    let mut file = tempfile::tempfile().map_err(ImportError::Temporary)?;
    file.write_all(&convert::to_trace(profile)).map_err(ImportError::Temporary)?;
    Ok(Trace::from_file(path, file)?)
}
