//! `export`, `query` and `rcprof`.

mod atp;
mod destinations;
pub mod made_up;
mod query;
mod rcprof;
mod tables;
mod timelines;

use std::collections::BTreeMap;

use serde_json::Value;

use crate::support::runtimes::{self, WORKSPACE};
use crate::support::{Fields, Folder, Program, Recording, Trace, c_program};

/// The name of a range in exported.c, with the byte that is not UTF-8 replaced.
const HOSTILE: &str = "=1+1 \"a\",'b'\\\n\x1b[2J\u{fffd}é";

fn known_program() -> Recording {
    Recording::of(&c_program("exported"))
}

/// Gives the path.
#[track_caller]
pub fn export(trace: &Trace, format: &str, folder: &Folder) -> String {
    trace.output(&["export", "--format", format, "-o", &folder.path(format)]);
    folder.path(format)
}

#[track_caller]
pub fn rows(trace: &Trace, sql: &str) -> Vec<Value> {
    serde_json::from_str(&trace.output(&["query", "--json", "--sql", sql])).unwrap()
}

/// A script that reads an export with the tool that it is meant for.
pub fn reader(script: &str) -> Program {
    runtimes::python_in("readers").arg(&format!("{WORKSPACE}/tests/programs/readers/{script}.py"))
}

/// The count and the time for each API or kind of operation, and name.
type Totals = BTreeMap<(String, String), (i64, i64)>;

fn totals<'a>(rows: impl IntoIterator<Item = &'a Value>) -> Totals {
    let mut totals = Totals::new();
    for row in rows {
        let group = row.get("api").unwrap_or(&row["kind"]).as_str().unwrap();
        let total = totals.entry((group.into(), row.text("name").into())).or_default();
        *total = (total.0 + row.int("count"), total.1 + row.int("total_ns"));
    }
    totals
}

fn summary_totals(trace: &Trace) -> Totals {
    let summary = trace.summary();
    assert!(!summary.list("calls").is_empty() && !summary.list("device").is_empty());
    totals(summary.list("calls").iter().chain(summary.list("device")))
}

/// The same from the tables, in SQL that SQLite and DuckDB both take.
const TOTALS_SQL: &str = "
    SELECT api AS kind, name, count(*) AS count, CAST(sum(duration_ns) AS BIGINT) AS total_ns
    FROM calls WHERE end_ns IS NOT NULL GROUP BY api, name
    UNION ALL
    SELECT kind, name, count(*), CAST(coalesce(sum(duration_ns), 0) AS BIGINT)
    FROM device_ops WHERE state != 'unfinished' GROUP BY kind, name";
