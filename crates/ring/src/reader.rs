//! The reading end of a ring. It distrusts the writer, whose program may have scribbled on it.

use std::io;
use std::path::PathBuf;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use rustix::fs::{FallocateFlags, fallocate};

use crate::control::LAYOUT;
use crate::layout::{HEADER_BYTES, Header, LAP, file_bytes};
use crate::mapping::{self, Mapping};
use crate::record::{Head, WRAP};
use crate::{ControlPage, RingName, Tally};

/// The ring holds something that is no record.
#[derive(Debug, PartialEq)]
pub struct Corrupt;

pub struct Reader {
    mapping: Mapping,
    path: PathBuf,
    /// The words that the file was last seen to hold. Reading past its end would raise SIGBUS.
    capacity: u64,
    position: u64,
}

impl Reader {
    /// The rings in the recording's folder, in no order.
    pub fn list(control: &ControlPage) -> io::Result<Vec<RingName>> {
        let entries = std::fs::read_dir(control.folder())?;
        Ok(entries.filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok()).collect())
    }

    /// Opens a ring to read from `position`. `None` means that it is still being made.
    pub fn open(control: &ControlPage, name: RingName, position: u64) -> io::Result<Option<Self>> {
        let path = control.folder().join(name.to_string());
        let file = mapping::open(&path)?;
        if file.metadata()?.len() < HEADER_BYTES as u64 {
            return Ok(None);
        }
        let reader =
            Self { mapping: Mapping::new(&file, file_bytes(LAP))?, path, capacity: 0, position };
        Ok((reader.header().layout.0.load(Acquire) == LAYOUT).then_some(reader))
    }

    fn header(&self) -> &Header {
        // SAFETY: `open` saw that the file holds the header, which is all atomics.
        unsafe { &*self.mapping.start() }
    }

    pub fn head(&self) -> u64 {
        self.header().head.0.load(Acquire)
    }

    pub fn position(&self) -> u64 {
        self.position
    }

    pub fn tally(&self, tally: Tally) -> u64 {
        self.header().tallies[tally as usize].load(Relaxed)
    }

    /// Whether the process that made the ring has neither ended nor called `exec`.
    pub fn writer_lives(&self) -> bool {
        match mapping::open(&self.path) {
            Ok(file) => !mapping::try_lock(&file),
            Err(error) => error.kind() != io::ErrorKind::NotFound,
        }
    }

    /// Visits each record up to `head`, with the words after its head. After an error the
    /// reader stands at `head` too.
    #[inline(always)]
    pub fn read_to(
        &mut self,
        head: u64,
        mut visit: impl FnMut(Head, &[u64]),
    ) -> Result<(), Corrupt> {
        let mut position = std::mem::replace(&mut self.position, head);
        if head < position || head - position > 2 * LAP {
            return Err(Corrupt);
        }
        while position < head {
            let same_lap = position / LAP == head / LAP;
            if !same_lap || head % LAP > self.capacity {
                let bytes = std::fs::metadata(&self.path).map_err(|_| Corrupt)?.len();
                self.capacity = (bytes.saturating_sub(HEADER_BYTES as u64) / 8).min(LAP);
            }
            let end = if same_lap { (head % LAP).min(self.capacity) } else { self.capacity };
            let length = end.checked_sub(position % LAP).ok_or(Corrupt)?;
            // SAFETY: the range lies in the file, and the writer leaves it alone until `release`.
            let mut words = unsafe {
                let first = self
                    .mapping
                    .start::<u64>()
                    .byte_add(HEADER_BYTES)
                    .add((position % LAP) as usize);
                std::slice::from_raw_parts(first, length as usize)
            };
            position = loop {
                let Some(&first) = words.first() else {
                    return if position + length == head { Ok(()) } else { Err(Corrupt) };
                };
                let record = Head(first);
                if record.kind() == WRAP && record.words() == 1 {
                    break (position / LAP + 1) * LAP;
                }
                visit(record, words.get(1..record.words()).ok_or(Corrupt)?);
                words = &words[record.words()..];
            };
        }
        Ok(())
    }

    /// Lets the writer reuse what has been read.
    pub fn release(&self) {
        self.header().tail.0.store(self.position, Release);
    }

    /// Removes the ring of a process that has ended.
    pub fn remove(self, control: &ControlPage) {
        if let Ok(metadata) = std::fs::metadata(&self.path) {
            control.ring_bytes.fetch_sub(metadata.len(), Relaxed);
            // A process that left the recording and lives on still has the file mapped.
            let hole = FallocateFlags::PUNCH_HOLE | FallocateFlags::KEEP_SIZE;
            let _ = mapping::open(&self.path).map(|file| fallocate(file, hole, 0, metadata.len()));
        }
        let _ = std::fs::remove_file(&self.path);
    }
}
