//! Where an export goes. It is made under a temporary name and renamed once it is whole, so a
//! failure leaves whatever had the final name as it was.

use std::fs::{self, File};
use std::io;
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};

use acceltrace_trace::{Selection, Trace};
use anyhow::{Context, Result, bail, ensure};

use crate::partial::Partial;
use crate::write_behind::{WriteBehind, write_behind};

pub struct Destination {
    given: PathBuf,
    /// With links followed, so that a link stays a link.
    path: PathBuf,
}

impl Destination {
    /// Refuses to replace a trace, since that cannot be made again.
    pub fn new(given: &Path, inputs: &[Selection]) -> Result<Self> {
        let path = given.canonicalize().unwrap_or_else(|_| given.into());
        let is_input =
            inputs.iter().any(|input| input.trace.path.canonicalize().is_ok_and(|it| it == path));
        let is_trace = path.is_file() && path.extension().is_some_and(|it| it == "actrace");
        ensure!(
            !is_input && !is_trace && !Trace::is_at(&path),
            "{} is a trace, and the export would replace it. Choose another name with -o",
            given.display()
        );
        Ok(Self { given: given.into(), path })
    }

    pub fn given(&self) -> &Path {
        &self.given
    }

    /// The same name, with `tag` before its extension.
    pub fn beside(&self, tag: &str) -> Result<Self> {
        ensure!(!self.is_stream(), "a pipe holds only one. Give a path with -o");
        let extension = self.given.extension().map(|it| format!(".{}", it.display()));
        Self::new(
            &self.given.with_extension(format!("{tag}{}", extension.unwrap_or_default())),
            &[],
        )
    }

    pub fn is_standard_output(&self) -> bool {
        self.given == Path::new("-") || self.given == Path::new("/dev/stdout")
    }

    /// Standard output, a pipe or a device: something that is written to and not replaced.
    pub fn is_stream(&self) -> bool {
        self.is_standard_output()
            || fs::metadata(&self.path).is_ok_and(|found| !found.is_file() && !found.is_dir())
    }

    /// For a format that is written from start to end.
    pub fn stream<T>(&self, write: impl FnOnce(&mut WriteBehind) -> io::Result<T>) -> Result<T> {
        let fill = |file: File| write_behind(file, write);
        if self.is_standard_output() {
            Ok(fill(io::stdout().as_fd().try_clone_to_owned()?.into())?)
        } else if self.is_stream() {
            File::create(&self.path).and_then(fill).with_context(|| self.cannot_write())
        } else {
            self.file(|path| Ok(fill(File::create(path)?)?))
        }
    }

    /// For a format that is given the name of an empty file.
    pub fn file<T>(&self, write: impl FnOnce(&Path) -> Result<T>) -> Result<T> {
        self.whole(|| {
            ensure!(!self.path.is_dir(), "it is a folder. Name a file with -o");
            let permissions = self.path.metadata().ok().map(|old| old.permissions());
            ensure!(
                permissions.as_ref().is_none_or(|it| !it.readonly()),
                "it is read-only. Choose another name with -o"
            );
            let partial = Partial::new_in(self.parent())?;
            let file = File::create(partial.path())?;
            // Some file systems have none to set.
            let _ = permissions.map(|permissions| file.set_permissions(permissions));
            let made = write(&partial.path())?;
            partial.finish(&self.path)?;
            Ok(made)
        })
    }

    /// For a format that is given an empty folder. It replaces a folder's contents only if `is_ours`
    /// holds for the path of every file, counted from that folder.
    pub fn folder(
        &self,
        is_ours: impl Fn(&Path) -> bool,
        write: impl FnOnce(&Path) -> io::Result<()>,
    ) -> Result<()> {
        self.whole(|| {
            // An empty file is most likely a temporary name that a script has just made.
            let is_in_the_way =
                self.path.metadata().is_ok_and(|found| found.is_file() && found.len() != 0);
            ensure!(
                !is_in_the_way,
                "it is a file, and this export is a folder. Choose another name with -o"
            );
            if let Some(other) = self
                .path
                .is_dir()
                .then(|| stranger(&self.path, Path::new(""), &is_ours))
                .transpose()?
                .flatten()
            {
                bail!(
                    "it holds {}, which is no part of this export. Name a new folder with -o",
                    other.display()
                );
            }
            let partial =
                Partial::new_in(if self.path.is_dir() { &self.path } else { self.parent() })?;
            fs::create_dir(partial.path())?;
            write(&partial.path())?;
            Ok(partial.finish(&self.path)?)
        })
    }

    fn whole<T>(&self, make: impl FnOnce() -> Result<T>) -> Result<T> {
        ensure!(!self.is_stream(), "this format cannot go to a pipe. Give a path with -o");
        make().with_context(|| self.cannot_write())
    }

    fn parent(&self) -> &Path {
        self.path.parent().filter(|parent| *parent != Path::new("")).unwrap_or(Path::new("."))
    }

    fn cannot_write(&self) -> String {
        format!("cannot write {}", self.given.display())
    }
}

/// A file under `root` that is not ours.
fn stranger(
    root: &Path,
    within: &Path,
    is_ours: &impl Fn(&Path) -> bool,
) -> io::Result<Option<PathBuf>> {
    for entry in root.join(within).read_dir()? {
        let entry = entry?;
        let path = within.join(entry.file_name());
        let found = match entry.file_type()?.is_dir() {
            true if Partial::is_named(&entry.file_name()) => None,
            true if entry.path().read_dir()?.next().is_none() => Some(path),
            true if within == Path::new("") => stranger(root, &path, is_ours)?,
            is_dir => (is_dir || !is_ours(&path)).then_some(path),
        };
        if found.is_some() {
            return Ok(found);
        }
    }
    Ok(None)
}
