//! Writes the sources and binaries that `--dump-kernels` asks for, in a folder beside the trace.

use std::fs::{self, OpenOptions};
use std::io;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use acceltrace_ring::record::Dump;
use acceltrace_trace::ProcessId;

pub fn folder_for(trace: &Path) -> PathBuf {
    match trace.extension() {
        Some(extension) if extension == "actrace" => trace.with_extension("kernels"),
        _ => trace.with_added_extension("kernels"),
    }
}

/// Removes those of the trace that had this name before, and nothing else.
pub fn clear(folder: &Path) {
    let is_dump = |name: &str| {
        let (numbers, _) = name.strip_prefix("process")?.split_once('.')?;
        let (process, file) = numbers.split_once('-')?;
        process.parse::<u32>().and(file.parse::<u32>()).ok()
    };
    for entry in folder.read_dir().into_iter().flatten().flatten() {
        if entry.file_name().to_str().and_then(is_dump).is_some() {
            let _ = fs::remove_file(entry.path());
        }
    }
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
