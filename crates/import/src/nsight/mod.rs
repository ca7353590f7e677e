//! The SQLite export of an Nsight Systems report.

mod database;
mod events;
mod system;

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::FileExt;
use std::path::Path;

use rusqlite::Connection;
use rustc_hash::FxHashMap;
use tempfile::NamedTempFile;

use crate::ImportError;
use crate::profile::Profile;
use crate::source::Source;
use database::{Cell, Database};

/// The texts that other tables refer to by number.
struct Strings(FxHashMap<i64, Box<str>>);

impl Strings {
    fn get(&self, id: Cell) -> Option<&str> {
        self.0.get(&id.given()?).map(|text| &**text)
    }
}

/// Splits a `globalTid` or `globalPid`, which has 24 bits for each.
fn pid_and_tid(global: Cell) -> (u32, u32) {
    ((global.int() >> 24) as u32 & 0xff_ffff, global.small() & 0xff_ffff)
}

pub fn read(path: &Path, source: Source) -> Result<Profile, ImportError> {
    let (connection, file) = if source.is_gzip {
        unpack(source)?
    } else {
        (Database::connect(path)?, File::open(path)?)
    };
    let mut database = Database::open(connection, file.metadata()?.len())?;
    let cut_short = is_cut_short(&file)?;
    if !events::TABLES.iter().any(|table| database.has(table)) {
        return Err(if cut_short {
            ImportError::Unsupported(
                "an SQLite database that is cut short before any CUDA or NVTX table",
                "Copy or export it again",
            )
        } else {
            ImportError::OtherDatabase
        });
    }
    let mut strings = Strings(FxHashMap::default());
    database.each_row("StringIds", ["id", "value"], |[id, value]| {
        strings.0.insert(id.int(), value.text().into());
    })?;
    let mut profile = Profile { has_statuses: true, cut_short, ..Profile::default() };
    events::read(&mut database, &strings, &mut profile)?;
    system::read(&mut database, &strings, &mut profile)?;
    database.damaged.dedup();
    if !database.damaged.is_empty() {
        profile.note_missing(format!(
            "tables that could not be read to their end: {}",
            database.damaged.join(", ")
        ));
    }
    Ok(profile)
}

fn unpack(mut source: Source) -> Result<(Connection, File), ImportError> {
    let named = NamedTempFile::new().map_err(ImportError::Temporary)?;
    // SQLite has it open before it loses its name, and so an interrupt leaves nothing behind.
    let (connection, mut file) = (Database::connect(named.path())?, named.into_file());
    while !source.block.is_empty() {
        file.write_all(&source.block).map_err(ImportError::Temporary)?;
        source.advance()?;
    }
    Ok((connection, file))
}

/// By the size and the number of pages that the header gives.
fn is_cut_short(file: &File) -> io::Result<bool> {
    let mut header = [0; 32];
    if file.read_exact_at(&mut header, 0).is_err() {
        return Ok(true);
    }
    let page_size = match u16::from_be_bytes([header[16], header[17]]) {
        1 => 1 << 16,
        size => u64::from(size),
    };
    let pages = u32::from_be_bytes([header[28], header[29], header[30], header[31]]);
    Ok(file.metadata()?.len() < page_size * u64::from(pages))
}
