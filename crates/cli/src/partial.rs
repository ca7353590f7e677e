//! The hidden folder in which an export is made. It goes when the export ends or is interrupted,
//! and after a SIGKILL with the next export to the same place.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, Once, PoisonError};

use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGXCPU, SIGXFSZ};
use signal_hook::iterator::Signals;
use signal_hook::low_level::emulate_default_handler;

const PREFIX: &str = ".acceltrace-";
const SUFFIX: &str = ".partial";
/// Locked for as long as the folder's maker lives.
const LOCK: &str = "lock";

static IN_USE: Mutex<Vec<PathBuf>> = Mutex::new(Vec::new());

/// Whoever holds it is not interrupted.
fn in_use() -> MutexGuard<'static, Vec<PathBuf>> {
    IN_USE.lock().unwrap_or_else(PoisonError::into_inner)
}

pub struct Partial {
    folder: PathBuf,
    lock: Option<File>,
}

impl Partial {
    pub fn new_in(parent: &Path) -> io::Result<Self> {
        static WATCHING: Once = Once::new();
        WATCHING.call_once(remove_all_when_interrupted);
        remove_abandoned(parent);
        let mut all = in_use();
        parent.metadata()?;
        let folder = tempfile::Builder::new().prefix(PREFIX).suffix(SUFFIX).tempdir_in(parent);
        // Its own message would name the hidden folder.
        let folder = folder.map_err(|error| error.kind())?;
        // It gets its name once it is locked. Where files cannot be locked, it never looks free.
        let lock = File::create(folder.path().join("unlocked"))?;
        if lock.try_lock().is_ok() {
            fs::rename(folder.path().join("unlocked"), folder.path().join(LOCK))?;
        }
        all.push(folder.path().into());
        Ok(Self { folder: folder.keep(), lock: Some(lock) })
    }

    /// Where to make the file or folder.
    pub fn path(&self) -> PathBuf {
        self.folder.join("new")
    }

    pub fn is_named(name: &OsStr) -> bool {
        name.to_str().is_some_and(|name| name.starts_with(PREFIX) && name.ends_with(SUFFIX))
    }

    /// Puts it in the place of what is at `path`. A folder that is there stays, and gets its contents:
    /// it may be private, a mount point, or where a shell stands.
    pub fn finish(self, path: &Path) -> io::Result<()> {
        let (_uninterrupted, new, old) = (in_use(), self.path(), self.folder.join("old"));
        if new.is_dir() && path.is_dir() {
            fs::create_dir(&old)?;
            let placed = move_contents(path, &old).and_then(|()| {
                move_contents(&new, path).inspect_err(|_| drop(move_contents(path, &new)))
            });
            return placed.inspect_err(|_| drop(move_contents(&old, path)));
        }
        if new.is_dir() && path.exists() {
            fs::rename(path, &old)?;
        }
        fs::rename(new, path).inspect_err(|_| drop(fs::rename(old, path)))
    }
}

fn move_contents(from: &Path, to: &Path) -> io::Result<()> {
    let names = from.read_dir()?.map(|entry| Ok(entry?.file_name()));
    let mut names =
        names.collect::<io::Result<Vec<_>>>()?.into_iter().filter(|it| !Partial::is_named(it));
    names.try_for_each(|name| fs::rename(from.join(&name), to.join(&name)))
}

impl Drop for Partial {
    fn drop(&mut self) {
        let mut all = in_use();
        // On NFS, a folder that holds an open file cannot be removed.
        self.lock = None;
        let _ = fs::remove_dir_all(&self.folder);
        all.retain(|folder| *folder != self.folder);
    }
}

fn remove_abandoned(parent: &Path) {
    for entry in parent.read_dir().into_iter().flatten().flatten() {
        let name = entry.file_name();
        let is_free = || {
            let lock = File::options().write(true).open(entry.path().join(LOCK));
            lock.is_ok_and(|lock| lock.try_lock().is_ok())
        };
        if Partial::is_named(&name) && is_free() {
            let _ = fs::remove_dir_all(entry.path());
        }
    }
}

fn remove_all_when_interrupted() {
    let wanted = [SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGXCPU, SIGXFSZ];
    let ignored = ignored_signals().unwrap_or(0);
    let heeded = wanted.into_iter().filter(|signal| ignored >> (signal - 1) & 1 == 0);
    let Ok(mut signals) = Signals::new(heeded) else { return };
    std::thread::spawn(move || {
        for signal in &mut signals {
            let all = in_use();
            for folder in all.iter() {
                // The export runs on, and may add a file just before its folder would have gone.
                let _ = (0..100).any(|_| fs::remove_dir_all(folder).is_ok());
            }
            let _ = emulate_default_handler(signal);
        }
    });
}

/// A bit for each, such as SIGHUP's under `nohup`.
fn ignored_signals() -> Option<u64> {
    let status = fs::read_to_string("/proc/self/status").ok()?;
    let mask = status.lines().find_map(|line| line.strip_prefix("SigIgn:"))?;
    u64::from_str_radix(mask.trim(), 16).ok()
}
