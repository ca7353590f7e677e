//! Comma-separated values, as RFC 4180 has them but with plain newlines.

use std::io::{self, Write};

use acceltrace_schema::{Style, Text, printable};
use acceltrace_tables::sql::Rows;
use acceltrace_tables::{Part, Request, Table, Value};
use acceltrace_trace::{Selection, in_order};

pub fn write_csv(selections: &[Selection], table: &Table, out: &mut impl Write) -> io::Result<()> {
    CsvRows(&mut *out)
        .headings(&table.columns.iter().map(|column| column.name).collect::<Vec<_>>())?;
    let spell = |part: &Part| {
        let (batch, mut lines) = (table.read(&[*part], &Request::EVERYTHING), String::new());
        for row in 0..batch.rows {
            line(
                &mut lines,
                table.columns.iter().zip(&batch.columns).map(|(it, cells)| cells.get(it.kind, row)),
            );
        }
        lines
    };
    in_order(&table.parts(selections), spell, |lines| out.write_all(lines.as_bytes()))
}

/// A query's answer.
pub struct CsvRows<W>(pub W);

impl<W: Write> Rows for CsvRows<W> {
    fn headings(&mut self, names: &[&str]) -> io::Result<()> {
        self.row(&names.iter().map(|name| Value::Text(name)).collect::<Vec<_>>())
    }

    fn row(&mut self, values: &[Value]) -> io::Result<()> {
        let mut text = String::new();
        line(&mut text, values.iter().copied());
        self.0.write_all(text.as_bytes())
    }

    fn finish(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}

fn line<'a>(out: &mut String, values: impl Iterator<Item = Value<'a>>) {
    for (index, value) in values.enumerate() {
        out.push_str(if index == 0 { "" } else { "," });
        match value {
            Value::Null => {}
            Value::Integer(number) => Text::number(out, number),
            Value::Real(number) => out.push_str(&format!("{number:?}")),
            Value::Text(text) => field(out, text),
        }
    }
    out.push('\n');
}

fn field(out: &mut String, text: &str) {
    // A spreadsheet would run it as a formula.
    let guard = if text.trim_start().starts_with(['=', '+', '-', '@']) { "'" } else { "" };
    // Spreadsheets in some languages split at semicolons.
    let needs_quotes =
        text.is_empty() || text.bytes().any(|byte| matches!(byte, b',' | b';' | b'"' | b'\n'));
    let quote = if needs_quotes { "\"" } else { "" };
    out.extend([quote, guard]);
    for (index, each) in text.split('\n').enumerate() {
        out.push_str(if index == 0 { "" } else { "\n" });
        for piece in printable(each).split_inclusive('"') {
            out.extend([piece, if piece.ends_with('"') { "\"" } else { "" }]);
        }
    }
    out.push_str(quote);
}
