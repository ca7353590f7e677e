//! A mapped ELF file that knows whether it has been written to since.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use acceltrace_stacks::file_stamp;
use memmap2::Mmap;
use object::Object;

pub type Elf<'a> = object::read::elf::ElfFile64<'a>;

pub struct ElfFile {
    /// With links followed, since debug files lie beside the real one.
    pub path: PathBuf,
    pub stamp: u64,
    pub bytes: Mmap,
    file: File,
}

impl ElfFile {
    pub fn open(path: &Path) -> io::Result<Self> {
        let path = path.canonicalize()?;
        // Opening a pipe would block.
        if !path.is_file() {
            return Err(io::Error::other("not a regular file"));
        }
        let file = File::open(&path)?;
        let stamp = file_stamp(&file.metadata()?);
        // SAFETY: sound while nobody writes to the file. Linkers replace files instead, and
        // `is_unchanged` is asked before each use. Reading instead of mapping would take seconds.
        let bytes = unsafe { Mmap::map(&file) }?;
        Ok(ElfFile { path, stamp, bytes, file })
    }

    pub fn elf(&self) -> Option<Elf<'_>> {
        Elf::parse(&*self.bytes).ok()
    }

    pub fn build_id(&self) -> Option<&[u8]> {
        self.elf()?.build_id().ok()?
    }

    pub fn has_lines(&self) -> bool {
        self.elf().is_some_and(|elf| elf.has_debug_symbols())
    }

    /// Whether the mapping still holds what it held. A file that was unlinked or replaced does.
    pub fn is_unchanged(&self) -> bool {
        self.file.metadata().is_ok_and(|now| file_stamp(&now) == self.stamp)
    }

    /// Whether opening the path again would give this file.
    pub fn is_at_its_path(&self) -> bool {
        self.path.metadata().is_ok_and(|now| file_stamp(&now) == self.stamp)
    }
}
