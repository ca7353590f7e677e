//! Lines by section and thread. All but the latest of each wait in a temporary file.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::os::unix::fs::FileExt;

/// Of all blocks together.
const HELD_BYTES: usize = 4 << 20;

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
    held: usize,
}

impl Spool {
    pub fn add(&mut self, section: Section, tid: u32, line: &str) -> io::Result<()> {
        let block = self.blocks.entry((section, tid)).or_default();
        block.lines += 1;
        block.latest.extend([line, "\n"]);
        self.held += line.len() + 1;
        if self.held >= HELD_BYTES {
            self.spill().map_err(|error| {
                let folder = std::env::temp_dir();
                io::Error::other(format!(
                    "no room to work in {}: {error}. Set TMPDIR to another folder",
                    folder.display()
                ))
            })?;
        }
        Ok(())
    }

    fn spill(&mut self) -> io::Result<()> {
        let file = self.file.take().map_or_else(tempfile::tempfile, Ok)?;
        let mut file = BufWriter::new(self.file.insert(file));
        for block in self.blocks.values_mut() {
            // Only a block that is in use keeps its memory.
            block.latest.shrink_to(4 * block.latest.len());
            if !block.latest.is_empty() {
                file.write_all(block.latest.as_bytes())?;
                block.pieces.push((self.length, block.latest.len()));
                self.length += block.latest.len() as u64;
                block.latest.clear();
            }
        }
        self.held = 0;
        file.flush()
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
