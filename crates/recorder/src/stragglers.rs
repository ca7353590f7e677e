//! Finds the processes that a program has left running, whether or not they have made a call yet.

use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use acceltrace_ring::FOLDER_VARIABLE;

/// When it started, in the kernel's ticks, and its name.
fn start_and_name(process: &Path) -> Option<(u64, String)> {
    let stat = String::from_utf8_lossy(&fs::read(process.join("stat")).ok()?).into_owned();
    let (name, rest) = stat.split_once('(')?.1.rsplit_once(") ")?;
    Some((rest.split(' ').nth(19)?.parse().ok()?, name.into()))
}

/// The names of those that were started with the recording's folder in their environment.
pub fn of(folder: &Path) -> Vec<String> {
    let variable = [FOLDER_VARIABLE.as_bytes(), b"=", folder.as_os_str().as_bytes()].concat();
    let Some((began, _)) = start_and_name("/proc/self".as_ref()) else { return Vec::new() };
    let me = rustix::process::geteuid().as_raw();
    let straggler = |entry: fs::DirEntry| {
        entry.file_name().to_str()?.parse::<u32>().ok()?;
        (entry.metadata().ok()?.uid() == me).then_some(())?;
        // Reading an environment waits for its process's memory, so older ones are left alone.
        let (_, name) = start_and_name(&entry.path()).filter(|(start, _)| *start >= began)?;
        let environment = fs::read(entry.path().join("environ")).ok()?;
        environment.split(|&byte| byte == 0).any(|it| it == variable).then_some(name)
    };
    fs::read_dir("/proc").into_iter().flatten().flatten().filter_map(straggler).collect()
}
