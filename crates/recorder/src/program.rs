//! Says why a program gave nothing to record.

use std::ffi::OsStr;
use std::fs::File;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};

use acceltrace_trace::Note;

/// The file that a shell would run for `name`.
fn find_program(name: &OsStr) -> Option<PathBuf> {
    if name.as_encoded_bytes().contains(&b'/') {
        return Some(name.into());
    }
    let is_executable = |path: &PathBuf| {
        path.metadata().is_ok_and(|file| file.is_file() && file.mode() & 0o111 != 0)
    };
    std::env::split_paths(&std::env::var_os("PATH")?)
        .map(|folder| folder.join(name))
        .find(is_executable)
}

pub fn explain_silence(name: &OsStr) -> Note {
    match find_program(name).and_then(|path| obstacle(&path)) {
        Some(obstacle) => Note { text: format!("nothing was recorded: {} {obstacle}", name.display()), missing: true },
        None => Note {
            text: "the program used no GPU runtime that acceltrace traces, so no calls were recorded. \
                   If it should have, run `acceltrace doctor`"
                .into(),
            missing: false,
        },
    }
}

fn obstacle(path: &Path) -> Option<&'static str> {
    let (file, mut header) = (File::open(path).ok()?, [0; 64]);
    file.read_exact_at(&mut header, 0).ok().filter(|()| header.starts_with(b"\x7fELF"))?;
    let number =
        |bytes: &[u8]| bytes.iter().rev().fold(0u64, |value, &byte| value << 8 | u64::from(byte));
    if header[4] != 2 {
        return Some("is a 32-bit program, and acceltrace traces only 64-bit ones");
    }
    let (table, entry_size, entries) =
        (number(&header[32..40]), number(&header[54..56]), number(&header[56..58]));
    let is_interpreter = |index: u64| {
        let mut kind = [0; 4];
        file.read_exact_at(&mut kind, table.wrapping_add(index * entry_size)).is_ok()
            && number(&kind) == u64::from(libc::PT_INTERP)
    };
    if !(0..entries).any(is_interpreter) {
        return Some(
            "is statically linked, so the agent cannot be loaded into it. Link it dynamically",
        );
    }
    let (metadata, me) = (file.metadata().ok()?, rustix::process::getuid().as_raw());
    (metadata.mode() & libc::S_ISUID != 0 && metadata.uid() != me).then_some(
        "is set-user-ID, so the system keeps the agent out. Record it as the user that it runs as",
    )
}
