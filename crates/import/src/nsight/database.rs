//! Reads the tables of an export. Which tables and columns there are depends on the version of
//! Nsight Systems and on what was traced, and a file may be cut short.

use std::path::Path;

use rusqlite::config::DbConfig;
use rusqlite::types::ValueRef;
use rusqlite::{Connection, ErrorCode, OpenFlags, ffi};

pub struct Database {
    connection: Connection,
    tables: Vec<String>,
    /// More rows than the file has room for come only from pages that are reached twice.
    most_rows: u64,
    /// Those that could not be read to their end.
    pub damaged: Vec<&'static str>,
}

/// A value that is null, missing or of another type reads as zero or as the empty text.
#[derive(Clone, Copy)]
pub struct Cell<'a>(ValueRef<'a>);

impl<'a> Cell<'a> {
    pub fn given(self) -> Option<i64> {
        self.0.as_i64().ok()
    }

    pub fn int(self) -> i64 {
        self.given().unwrap_or(0)
    }

    pub fn small(self) -> u32 {
        self.int() as u32
    }

    pub fn text(self) -> std::borrow::Cow<'a, str> {
        String::from_utf8_lossy(self.0.as_bytes().unwrap_or_default())
    }
}

impl Database {
    /// Reads nothing yet, so the file may still be empty.
    pub fn connect(path: &Path) -> rusqlite::Result<Connection> {
        // SQLite would take a relative name that starts with `file:` for a URI.
        let flags = OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_NO_MUTEX;
        Connection::open_with_flags(Path::new(".").join(path), flags)
    }

    pub fn open(connection: Connection, bytes: u64) -> rusqlite::Result<Self> {
        // A view could run for ever.
        connection.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_VIEW, false)?;
        // This makes SQLite read a file that is shorter than its header says. Nothing is written.
        connection.execute_batch("PRAGMA writable_schema = ON")?;
        let mut database =
            Self { connection, most_rows: bytes / 4, tables: Vec::new(), damaged: Vec::new() };
        let mut tables = Vec::new();
        let listed = database
            .select("SELECT name FROM sqlite_master WHERE type = 'table'", |[name]| {
                tables.push(name.text().into())
            });
        database.tables = tables;
        database.allow_damage("sqlite_master", listed)?;
        Ok(database)
    }

    pub fn has(&self, table: &str) -> bool {
        self.tables.iter().any(|name| name == table)
    }

    /// Visits the rows of a table, if it is there.
    pub fn each_row<const N: usize>(
        &mut self,
        table: &'static str,
        columns: [&str; N],
        visit: impl FnMut([Cell; N]),
    ) -> rusqlite::Result<()> {
        if !self.has(table) {
            return Ok(());
        }
        // This leaves out columns that are computed, at any cost that the file likes.
        let mut stored = Vec::new();
        let listed = self.select(&format!("PRAGMA table_info({table})"), |[_, name]| {
            stored.push(name.text().into_owned());
        });
        let read = listed.and_then(|()| {
            let is_stored = |name| stored.iter().any(|it| it.eq_ignore_ascii_case(name));
            let columns = columns
                .map(|name| if is_stored(name) { format!("[{name}]") } else { "NULL".into() });
            self.select(&format!("SELECT {} FROM {table} NOT INDEXED", columns.join(", ")), visit)
        });
        self.allow_damage(table, read)
    }

    fn select<const N: usize>(
        &self,
        sql: &str,
        mut visit: impl FnMut([Cell; N]),
    ) -> rusqlite::Result<()> {
        let mut statement = self.connection.prepare(sql)?;
        let mut rows = statement.raw_query();
        for _ in 0..=self.most_rows {
            let Some(row) = rows.next()? else { return Ok(()) };
            visit(std::array::from_fn(|column| {
                Cell(row.get_ref(column).unwrap_or(ValueRef::Null))
            }));
        }
        Err(rusqlite::Error::SqliteFailure(ffi::Error::new(ffi::SQLITE_CORRUPT), None))
    }

    fn allow_damage(
        &mut self,
        table: &'static str,
        read: rusqlite::Result<()>,
    ) -> rusqlite::Result<()> {
        match read {
            Err(error)
                if error.sqlite_error_code() == Some(ErrorCode::DatabaseCorrupt)
                    && !self.tables.is_empty() =>
            {
                self.damaged.push(table);
                Ok(())
            }
            other => other,
        }
    }
}
