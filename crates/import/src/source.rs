//! A file's content, unpacked if it is gzip, and what format that is.

use std::fs::File;
use std::io::{self, ErrorKind, Read};
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use flate2::read::MultiGzDecoder;

use crate::ImportError;

const BLOCK: u64 = 128 << 10;

/// Starts of files that people may well try, with what each is and what to do.
const UNSUPPORTED: [(&[u8], &str, &str); 6] = [
    (b"NVIDIA Tegra", "an Nsight Systems report", "Run `nsys export --type sqlite` on it first"),
    (b"\x89actrace", "a compressed acceltrace trace", "Run gunzip on it first"),
    (b"PK\x03\x04", "a zip archive", "Unpack it first"),
    (b"\x28\xb5\x2f\xfd", "compressed with zstd", "Unpack it first"),
    (b"\xfd7zXZ", "compressed with xz", "Unpack it first"),
    (b"version https://git-lfs", "a Git LFS pointer", "Run `git lfs pull` first"),
];

/// How much of a file has been read, for another thread to look at.
#[derive(Default)]
pub struct Progress {
    read: AtomicU64,
    length: AtomicU64,
}

impl Progress {
    pub fn share(&self) -> f64 {
        (self.read.load(Relaxed) as f64 / self.length.load(Relaxed).max(1) as f64).min(1.0)
    }
}

struct Watched<'a>(File, &'a Progress);

impl Read for Watched<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.0.read(buffer)?;
        self.1.read.fetch_add(count as u64, Relaxed);
        Ok(count)
    }
}

pub enum Format {
    Json,
    Sqlite,
}

pub struct Source<'a> {
    reader: Box<dyn Read + Send + 'a>,
    /// The bytes at hand. There are none once the content has ended.
    pub block: Vec<u8>,
    pub is_gzip: bool,
}

impl<'a> Source<'a> {
    pub fn open(path: &Path, progress: &'a Progress) -> Result<Self, ImportError> {
        let (file, mut magic) = (File::open(path)?, [0; 2]);
        progress.length.store(file.metadata()?.len(), Relaxed);
        let is_gzip = file.read_exact_at(&mut magic, 0).is_ok() && magic == [0x1f, 0x8b];
        let file = Watched(file, progress);
        let reader: Box<dyn Read + Send> =
            if is_gzip { Box::new(MultiGzDecoder::new(file)) } else { Box::new(file) };
        let mut source = Self { reader, block: Vec::with_capacity(BLOCK as usize), is_gzip };
        source.advance()?;
        Ok(source)
    }

    /// Moves on to the next block. Gzip data that was cut short just ends, as a plain file would.
    pub fn advance(&mut self) -> Result<(), ImportError> {
        self.block.clear();
        match self.reader.by_ref().take(BLOCK).read_to_end(&mut self.block) {
            Ok(_) => {}
            Err(error) if error.kind() == ErrorKind::UnexpectedEof => {
                self.reader = Box::new(io::empty());
            }
            Err(error) if self.is_gzip => return Err(ImportError::Gzip(error)),
            Err(error) => return Err(error.into()),
        }
        Ok(())
    }

    /// The content as text. A byte order mark is heeded, and what is not valid is replaced.
    pub fn into_texts(mut self) -> impl Iterator<Item = Result<String, ImportError>> + Send {
        let mut decoder = encoding_rs::UTF_8.new_decoder();
        std::iter::from_fn(move || {
            let room = decoder
                .max_utf8_buffer_length(self.block.len())
                .filter(|_| !self.block.is_empty())?;
            let mut text = String::with_capacity(room);
            let _ = decoder.decode_to_string(&self.block, &mut text, false);
            Some(self.advance().map(|()| text))
        })
    }

    /// Judges by the first block.
    pub fn format(&self) -> Result<Format, ImportError> {
        if self.block.starts_with(b"SQLite format 3\0") {
            return Ok(Format::Sqlite);
        }
        if let Some((_, what, remedy)) =
            UNSUPPORTED.iter().find(|(start, ..)| self.block.starts_with(start))
        {
            return Err(ImportError::Unsupported(what, remedy));
        }
        match encoding_rs::UTF_8.decode(&self.block).0.trim_start().chars().next() {
            Some('{' | '[') => Ok(Format::Json),
            None if self.block.len() as u64 == BLOCK => Ok(Format::Json),
            None if self.is_gzip => Err(ImportError::Unsupported(
                "gzip data that is empty, or cut short at its start",
                "Copy or export it again",
            )),
            _ => Err(ImportError::Unknown),
        }
    }
}
