//! A folder for each table, with files of one trace each: `calls/trace-00000-part-0000.parquet`.
//!
//! Row groups are encoded on all cores, and joined here.

mod columns;

use std::fs::{self, File};
use std::path::Path;
use std::sync::Arc;

use acceltrace_tables::{Column, Kind, Part, Request, Table};
use acceltrace_trace::{Selection, in_order};
use parquet::basic::{Compression, Encoding, LogicalType, Repetition, Type as Physical};
use parquet::errors::{ParquetError, Result};
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::types::{SchemaDescriptor, Type};

const ROWS_IN_A_GROUP: usize = 60_000;
/// A file's footer is held in memory until its end, and has a line for each group.
const GROUPS_IN_A_FILE: usize = 256;

pub fn write_parquet(
    selections: &[Selection],
    tables: &[&Table],
    folder: &Path,
) -> std::io::Result<()> {
    let written = tables
        .iter()
        .try_for_each(|table| write_table(selections, table, &folder.join(table.name)));
    written.map_err(|error| match error {
        ParquetError::External(cause) => std::io::Error::other(cause),
        error => std::io::Error::other(error),
    })
}

fn write_table(selections: &[Selection], table: &Table, folder: &Path) -> Result<()> {
    fs::create_dir(folder)?;
    let fields =
        table.columns.iter().map(|column| field(column).map(Arc::new)).collect::<Result<_>>()?;
    let schema = Arc::new(Type::group_type_builder(table.name).with_fields(fields).build()?);
    let (descriptor, properties) =
        (SchemaDescriptor::new(schema.clone()), Arc::new(properties(table)));
    let write_file = |trace: usize, number: usize, groups: &[&[Part]]| {
        let file = File::create(folder.join(format!("trace-{trace:05}-part-{number:04}.parquet")))?;
        let mut writer = SerializedFileWriter::new(file, schema.clone(), properties.clone())?;
        let encode = |parts: &&[Part]| {
            let batch = table.read(parts, &Request::EVERYTHING);
            let columns = table.columns.iter().zip(&batch.columns).zip(descriptor.columns());
            let columns = columns.filter(|_| batch.rows != 0);
            columns
                .map(|((column, cells), it)| columns::encode(column.kind, cells, it, &properties))
                .collect()
        };
        in_order(groups, encode, |columns: Result<Vec<_>>| {
            let Some(columns) = Some(columns?).filter(|columns| !columns.is_empty()) else {
                return Ok(());
            };
            let mut group = writer.next_row_group()?;
            columns
                .into_iter()
                .try_for_each(|(bytes, summary)| group.append_column(&bytes, summary))?;
            group.close().map(drop)
        })?;
        writer.close().map(drop)
    };
    let parts = table.parts(selections);
    if parts.is_empty() {
        // Readers then still find the table's columns.
        return write_file(0, 0, &[]);
    }
    for of_trace in parts.chunk_by(|one, other| one.trace == other.trace) {
        for (number, groups) in groups(of_trace).chunks(GROUPS_IN_A_FILE).enumerate() {
            write_file(of_trace[0].trace, number, groups)?;
        }
    }
    Ok(())
}

fn groups<'a>(parts: &'a [Part<'a>]) -> Vec<&'a [Part<'a>]> {
    let mut rows = 0;
    let fills_a_group = |part: &Part| {
        let is_full = rows + part.events() >= ROWS_IN_A_GROUP;
        rows = if is_full { 0 } else { rows + part.events() };
        is_full
    };
    parts.split_inclusive(fills_a_group).collect()
}

fn field(column: &Column) -> Result<Type> {
    let (physical, logical) = match column.kind {
        Kind::Integer => (Physical::INT64, None),
        Kind::Real => (Physical::DOUBLE, None),
        Kind::Boolean => (Physical::BOOLEAN, None),
        Kind::Text => (Physical::BYTE_ARRAY, Some(LogicalType::String)),
    };
    let builder = Type::primitive_type_builder(column.name, physical);
    builder.with_logical_type(logical).with_repetition(Repetition::OPTIONAL).build()
}

fn properties(table: &Table) -> WriterProperties {
    let builder = WriterProperties::builder()
        .set_created_by(concat!("acceltrace version ", env!("CARGO_PKG_VERSION")).into())
        .set_compression(Compression::SNAPPY)
        .set_dictionary_enabled(false)
        .set_statistics_enabled(EnabledStatistics::Chunk)
        .set_offset_index_disabled(true)
        .set_write_batch_size(1 << 14);
    let integers = table.columns.iter().filter(|column| column.kind == Kind::Integer);
    let with_deltas = integers.fold(builder, |builder, column| {
        builder.set_column_encoding(column.name.into(), Encoding::DELTA_BINARY_PACKED)
    });
    with_deltas.build()
}
