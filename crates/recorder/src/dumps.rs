//! Writes the sources and binaries that `--dump-kernels` asks for, in a folder beside the trace.

use std::fs::{self, OpenOptions};
use std::io;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use acceltrace_ring::record::Dump;
use acceltrace_trace::ProcessId;

pub fn folder_for(trace: &Path) -> PathBuf {
    trace.with_extension("kernels")
}

pub fn write(folder: &Path, process: ProcessId, piece: &Dump, bytes: &[u8]) -> io::Result<()> {
    let extension: String = piece
        .extension
        .iter()
        .take_while(|byte| byte.is_ascii_alphanumeric())
        .map(|&byte| char::from(byte))
        .collect();
    fs::create_dir_all(folder)?;
    let path = folder.join(format!("process{}-{:03}.{extension}", process.0, piece.file));
    OpenOptions::new()
        .write(true)
        .create(true)
        .truncate(piece.offset == 0)
        .open(path)?
        .write_all_at(bytes, piece.offset)
}
