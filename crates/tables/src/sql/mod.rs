//! SQLite over the tables, which it reads from the traces as it goes.

mod grouped;
mod index;
mod plan;
mod scan;
mod virtual_table;

use std::path::Path;

use acceltrace_trace::Selection;
use rusqlite::types::ValueRef;
use rusqlite::{Connection, OpenFlags};

use crate::{Kind, TABLES, Table, Value};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{0}")]
    Sql(String),
    #[error("give one SQL statement. Use WITH to build on another")]
    NotOneStatement,
}

impl From<rusqlite::Error> for Error {
    fn from(error: rusqlite::Error) -> Self {
        match error {
            rusqlite::Error::MultipleStatement => Self::NotOneStatement,
            rusqlite::Error::SqlInputError { msg, .. } => Self::Sql(msg),
            error => Self::Sql(error.to_string()),
        }
    }
}

/// Takes a query's answer.
pub trait Rows {
    fn headings(&mut self, names: &[&str]) -> std::io::Result<()>;
    fn row(&mut self, values: &[Value]) -> std::io::Result<()>;
    fn finish(&mut self) -> std::io::Result<()>;
}

#[derive(Clone, Copy)]
struct Setup {
    /// Of the tables' names.
    prefix: &'static str,
    /// Texts are equal only if their bytes are.
    compares_bytes: bool,
}

fn with_tables<T>(
    connection: Connection,
    selections: &[Selection],
    setup: Setup,
    work: impl FnOnce(&Connection) -> Result<T, Error>,
) -> Result<T, Error> {
    // SAFETY: rusqlite wants tables that borrow nothing. Only the connection holds them, and it is
    // closed before this function returns.
    let selections =
        unsafe { std::mem::transmute::<&[Selection], &'static [Selection<'static>]>(selections) };
    virtual_table::add_all(&connection, selections, setup)?;
    work(&connection)
}

/// The outer error is the query's, and the inner one the output's.
pub fn query(
    selections: &[Selection],
    sql: &str,
    out: &mut dyn Rows,
) -> Result<std::io::Result<()>, Error> {
    // SQLite turns OR into IN before it asks a table, and then no longer says which collation it had.
    let compares_bytes = !sql.to_lowercase().contains("collate");
    with_tables(
        Connection::open_in_memory()?,
        selections,
        Setup { prefix: "", compares_bytes },
        |connection| answer(connection, sql, out),
    )
}

fn answer(
    connection: &Connection,
    sql: &str,
    out: &mut dyn Rows,
) -> Result<std::io::Result<()>, Error> {
    let mut statement = connection.prepare(sql)?;
    let columns = statement.column_count();
    if columns == 0 {
        return Err(Error::Sql("the SQL gives no rows. Write a SELECT".into()));
    }
    let mut written = out.headings(&statement.column_names());
    let mut rows = statement.query([])?;
    while written.is_ok()
        && let Some(row) = rows.next()?
    {
        let cells = (0..columns).map(|column| row.get_ref_unwrap(column));
        // What is not text is shown in hexadecimal.
        let odd: Vec<String> =
            cells.clone().filter_map(|cell| value_of(cell).err()).map(hex).collect();
        let mut odd = odd.iter().map(|text| Value::Text(text));
        let values = cells.filter_map(|cell| value_of(cell).ok().or_else(|| odd.next()));
        written = out.row(&values.collect::<Vec<_>>());
    }
    Ok(written.and_then(|()| out.finish()))
}

fn value_of(cell: ValueRef<'_>) -> Result<Value<'_>, &[u8]> {
    match cell {
        ValueRef::Null => Ok(Value::Null),
        ValueRef::Integer(number) => Ok(Value::Integer(number)),
        ValueRef::Real(number) => Ok(Value::Real(number)),
        ValueRef::Text(bytes) => str::from_utf8(bytes).map(Value::Text).map_err(|_| bytes),
        ValueRef::Blob(bytes) => Err(bytes),
    }
}

fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

/// Copies tables into the empty database at `path`.
pub fn save(selections: &[Selection], tables: &[&Table], path: &Path) -> Result<(), Error> {
    let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
    // A failure discards the whole file, so it needs no journal.
    let mut script = String::from("PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; BEGIN;");
    for table in tables {
        script +=
            &format!("{}; INSERT INTO {1} SELECT * FROM live_{1};", declaration(table), table.name);
    }
    let setup = Setup { prefix: "live_", compares_bytes: true };
    with_tables(Connection::open_with_flags(path, flags)?, selections, setup, |connection| {
        Ok(connection.execute_batch(&(script + "COMMIT;"))?)
    })
}

fn declaration(table: &Table) -> String {
    let columns = table.columns.iter().map(|column| {
        let kind = match column.kind {
            Kind::Integer | Kind::Boolean => "INTEGER",
            Kind::Real => "REAL",
            Kind::Text => "TEXT",
        };
        format!("{} {kind}", column.name)
    });
    format!("CREATE TABLE {} ({})", table.name, columns.collect::<Vec<_>>().join(", "))
}

/// One line for each table, with its columns.
pub fn overview() -> String {
    let line = |table: &&Table| {
        let names: Vec<_> = table.columns.iter().map(|column| column.name).collect();
        format!("{}: {}", table.name, names.join(", "))
    };
    TABLES.iter().map(line).collect::<Vec<_>>().join("\n")
}
