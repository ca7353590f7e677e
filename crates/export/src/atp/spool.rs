//! Lines by section and thread. All but the latest of each wait in a temporary file.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::FileExt;

const HELD_BYTES: usize = 32 << 10;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Section {
    Api,
    Timestamps,
    Stacks,
    Markers,
}

#[derive(Default)]
struct Block {
    lines: u64,
    /// Each piece's offset and length in the file.
    pieces: Vec<(u64, usize)>,
    latest: String,
}

#[derive(Default)]
pub struct Spool {
    blocks: BTreeMap<(Section, u32), Block>,
    file: Option<File>,
    length: u64,
}

impl Spool {
    pub fn add(&mut self, section: Section, tid: u32, line: &str) -> io::Result<()> {
        let block = self.blocks.entry((section, tid)).or_default();
        block.lines += 1;
        block.latest.extend([line, "\n"]);
        if block.latest.len() >= HELD_BYTES {
            let mut spill = || {
                let file = self.file.take().map_or_else(tempfile::tempfile, Ok)?;
                self.file.insert(file).write_all(block.latest.as_bytes())
            };
            spill().map_err(|error| {
                let folder = std::env::temp_dir();
                io::Error::other(format!(
                    "no room to work in {}: {error}. Set TMPDIR to another folder",
                    folder.display()
                ))
            })?;
            block.pieces.push((self.length, block.latest.len()));
            self.length += block.latest.len() as u64;
            block.latest.clear();
        }
        Ok(())
    }

    fn blocks_of(&self, section: Section) -> impl Iterator<Item = (&(Section, u32), &Block)> {
        self.blocks.range((section, 0)..=(section, u32::MAX))
    }

    pub fn has(&self, section: Section) -> bool {
        self.blocks_of(section).next().is_some()
    }

    pub fn write(&self, section: Section, out: &mut impl Write) -> io::Result<()> {
        let mut piece = Vec::new();
        for ((_, tid), block) in self.blocks_of(section) {
            writeln!(out, "{tid}\n{}", block.lines)?;
            for (file, &(offset, length)) in self.file.iter().cycle().zip(&block.pieces) {
                piece.resize(length, 0);
                file.read_exact_at(&mut piece, offset)?;
                out.write_all(&piece)?;
            }
            out.write_all(block.latest.as_bytes())?;
        }
        Ok(())
    }
}
