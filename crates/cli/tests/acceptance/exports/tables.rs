use serde_json::{Value, json};

use super::{
    HOSTILE, TOTALS_SQL, export, known_program, made_up, reader, rows, summary_totals, totals,
};
use crate::support::runtimes::{self, WORKSPACE};
use crate::support::{Fields, Folder, Program, Recording, Trace, c_program};

const TABLES: [&str; 11] = [
    "calls",
    "device_ops",
    "ranges",
    "runtime_events",
    "samples",
    "stacks",
    "threads",
    "devices",
    "queues",
    "traces",
    "notes",
];

/// SQLite has no booleans.
fn with_numbers_for_booleans(value: &Value) -> Value {
    match value {
        Value::Bool(yes) => json!(u8::from(*yes)),
        Value::Array(items) => items.iter().map(with_numbers_for_booleans).collect(),
        Value::Object(members) => {
            members.iter().map(|(key, it)| (key.clone(), with_numbers_for_booleans(it))).collect()
        }
        other => other.clone(),
    }
}

fn whole(trace: &Trace, table: &str) -> Value {
    json!(rows(trace, &format!("SELECT * FROM {table}")))
}

#[test]
fn pythons_sqlite_finds_every_cell_that_a_query_does() {
    let recording = known_program();
    let script = "import json, sqlite3, sys; db = sqlite3.connect(sys.argv[1]); db.row_factory = sqlite3.Row
print(json.dumps([[dict(row) for row in db.execute(f'SELECT * FROM {table}')] for table in sys.argv[2:]]))";
    let database = export(&recording.trace, "sqlite", &recording.folder);
    let found = runtimes::python().args(&["-c", script, &database]).args(&TABLES).succeed().json();
    assert_eq!(found, json!(TABLES.map(|table| whole(&recording.trace, table))));
}

#[test]
fn pythons_csv_reader_finds_every_row_and_no_formula_or_escape_code() {
    let recording = known_program();
    let folder = export(&recording.trace, "csv", &recording.folder);
    let script = "import csv, json, sys; print(json.dumps(list(csv.DictReader(open(sys.argv[1], newline='', encoding='utf-8')))))";
    let read = |table: &str| {
        runtimes::python().args(&["-c", script, &format!("{folder}/{table}.csv")]).succeed().json()
    };
    let (found, expected) = (read("calls"), whole(&recording.trace, "calls"));
    assert_eq!(found.as_array().unwrap().len(), recording.trace.calls().len());
    for (found, expected) in found.as_array().unwrap().iter().zip(expected.as_array().unwrap()) {
        assert_eq!([&found["name"], &found["args"]], [&expected["name"], &expected["args"]]);
        assert_eq!(found.text("start_ns"), expected["start_ns"].to_string());
    }
    assert_eq!(read("ranges")[0].text("name"), format!("'{}", HOSTILE.replace('\x1b', "\\u{1b}")));
    let alone =
        recording.trace.output(&["export", "--format", "csv", "--table", "ranges", "-o", "-"]);
    assert_eq!(alone, recording.folder.read("csv/ranges.csv"));
}

#[test]
fn parquet_has_a_file_for_each_table_and_trace() {
    let folder = Folder::new();
    let other = made_up::trace(&folder, "one.actrace");
    export(&made_up::trace(&folder, "two.actrace").with(&[&other.path]), "parquet", &folder);
    for (table, trace) in TABLES.into_iter().flat_map(|table| [(table, 0), (table, 1)]) {
        let file = folder.read(&format!("parquet/{table}/trace-0000{trace}-part-0000.parquet"));
        assert!(file.starts_with("PAR1") && file.ends_with("PAR1"), "{table} {trace}");
    }
}

fn assert_read_alike(trace: &Trace, tables: &[&str]) {
    let folder = Folder::new();
    let queries: Vec<_> = tables.iter().map(|table| format!("SELECT * FROM {table}")).collect();
    let script =
        reader("frames").args(&[&export(trace, "parquet", &folder), &trace.path, TOTALS_SQL]);
    let script = script
        .env("PYTHONPATH", &format!("{WORKSPACE}/python"))
        .env("ACCELTRACE", env!("CARGO_BIN_EXE_acceltrace"));
    let found = with_numbers_for_booleans(
        &queries.iter().fold(script, |script, sql| script.arg(sql)).succeed().json(),
    );
    assert_eq!(totals(found["duckdb"][0].as_array().unwrap()), summary_totals(trace));
    assert_eq!(totals(&rows(trace, TOTALS_SQL)), summary_totals(trace));
    for (index, table) in (1..).zip(tables) {
        let expected = whole(trace, table);
        for (tool, found) in [
            ("DuckDB", &found["duckdb"][index]),
            ("pandas", &found["pandas"][table]),
            ("Polars", &found["polars"][table]),
        ] {
            assert!(*found == expected, "{tool} reads {table} differently");
        }
    }
}

#[test]
#[ignore = "needs cargo xtask test --all"]
fn duckdb_pandas_and_polars_find_every_cell_and_the_summarys_totals() {
    assert_read_alike(&known_program().trace, &TABLES);
    let folder = Folder::new();
    assert_read_alike(&made_up::trace(&folder, "made-up.actrace"), &TABLES);
}

#[test]
#[ignore = "needs cargo xtask test --all"]
fn they_do_so_across_row_groups_with_large_dictionaries() {
    let flood =
        Program::shell("unset TALLY; echo | \"$@\"").running(&c_program("flood").arg("70000"));
    assert_read_alike(&Recording::of(&flood).trace, &["calls"]);
}
