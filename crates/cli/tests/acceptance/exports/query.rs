use serde_json::json;

use super::made_up::{self, START};
use super::{HOSTILE, TOTALS_SQL, export, known_program, rows, summary_totals, totals};
use crate::support::{Folder, assert_mentions, runtimes};

#[test]
fn totals_equal_the_summarys_with_and_without_filters() {
    let recording = known_program();
    for options in [&[][..], &["--kernel", "add"], &["--exclude-function", "clEnqueueND*"]] {
        let trace = recording.trace.with(options);
        assert_eq!(totals(&rows(&trace, TOTALS_SQL)), summary_totals(&trace));
    }
}

#[test]
fn arguments_ranges_and_stacks_can_be_queried() {
    let recording = known_program();
    let sql = "SELECT c.args ->> 'work_dim' AS dimensions, o.global_y, o.local_x, s.line, d.name
        FROM device_ops o JOIN calls c ON c.id = o.call_id JOIN devices d USING (trace, device_id)
        JOIN stacks s ON s.stack_id = o.stack_id AND s.is_site WHERE o.global_x = 32";
    let (line, name) = (recording.run.shown("__LINE__ - 1"), recording.run.shown("device_name"));
    assert_eq!(
        rows(&recording.trace, sql),
        [json!({"dimensions": 2, "global_y": 4, "local_x": null, "line": line, "name": name})]
    );
    let sql = "SELECT count(*) AS n, range_path FROM device_ops WHERE kind = 'kernel' AND range_path NOTNULL GROUP BY 2";
    assert_eq!(
        rows(&recording.trace, sql),
        [json!({"n": 30, "range_path": format!("one step > {HOSTILE}")})]
    );
}

/// The same queries on ordinary tables, by another SQLite, show that no shortcut changes an answer.
#[test]
fn conditions_grouping_and_joins_answer_as_plain_tables_do() {
    let folder = Folder::new();
    let other = made_up::trace(&folder, "one.actrace");
    let trace = made_up::trace(&folder, "two.actrace").with(&[&other.path]);
    let (from, to) = (START + 5000, START + 9000);
    let conditions = [
        format!("start_ns >= {from} AND start_ns <= {to}"),
        format!("start_ns > {from} AND start_ns < {to}"),
        format!("start_ns = {from} OR name = 'clFinish' OR name = 'step'"),
        format!("start_ns < '{to}' AND start_ns > -1.5"),
        format!("start_ns > {from}.0 AND trace = '1'"),
        "start_ns < NULL".into(),
        "name = 'CLFINISH' COLLATE NOCASE OR name = 5".into(),
        "name IN ('a', 'b', 'c', 'c1', 'c2', 'c3', 'c4', 'c5', 'c6', 'clFinish', 'free', 'overlapping', 'power')".into(),
    ];
    let mut queries = Vec::new();
    for (table, condition) in ["calls", "device_ops", "ranges", "samples"]
        .iter()
        .flat_map(|table| conditions.iter().map(move |it| (table, it)))
    {
        queries.push(format!("SELECT name, count(*) AS n, min(start_ns) AS at FROM {table} WHERE {condition} GROUP BY name"));
    }
    queries.extend([
        "SELECT c.name, count(*) AS n FROM device_ops o JOIN calls c ON c.id = o.call_id AND c.trace = o.trace GROUP BY c.name",
        "SELECT c.name, count(*) AS n FROM ranges r CROSS JOIN calls c ON c.start_ns BETWEEN r.start_ns AND r.end_ns GROUP BY c.name",
        "SELECT count(*) AS n, count(p.id) AS m FROM calls c LEFT JOIN calls p ON p.id = c.parent_id",
        "SELECT sum((SELECT count(*) FROM samples s WHERE s.value = c.depth + 0.5)) AS n FROM calls c",
        "SELECT count(*) AS n FROM calls c CROSS JOIN threads t ON t.tid = CAST(c.tid AS TEXT) || ''",
        "SELECT DISTINCT name FROM ranges ORDER BY name",
        "SELECT name FROM ranges ORDER BY name DESC LIMIT 2",
    ].map(String::from));
    let script =
        "import json, sqlite3, sys; db = sqlite3.connect(sys.argv[1]); db.row_factory = sqlite3.Row
print(json.dumps([[dict(row) for row in db.execute(sql)] for sql in sys.argv[2:]]))";
    let python = runtimes::python().args(&["-c", script, &export(&trace, "sqlite", &folder)]);
    let expected = queries.iter().fold(python, |python, sql| python.arg(sql)).succeed().json();
    for (sql, expected) in queries.iter().zip(expected.as_array().unwrap()) {
        assert_eq!(json!(rows(&trace, sql)), *expected, "{sql}");
    }
}

#[test]
fn names_stay_text_in_each_form_of_answer() {
    let recording = known_program();
    let answer = |format| {
        let sql = "SELECT name, -depth AS n FROM ranges WHERE depth = 1 LIMIT 1";
        recording.trace.output(&["query", "--format", format, "--sql", sql])
    };
    let table = answer("table");
    assert_eq!(table.lines().nth(1).unwrap(), "=1+1 \"a\",'b'\\\\n\\u{1b}[2J\u{fffd}é  -1");
    assert_eq!(answer("csv"), "name,n\n\"'=1+1 \"\"a\"\",'b'\\\n\\u{1b}[2J\u{fffd}é\",-1\n");
    assert!(!answer("json").contains('\x1b'));
}

#[test]
fn bad_sql_is_refused_with_its_cause() {
    let folder = Folder::new();
    let trace = made_up::trace(&folder, "made-up.actrace");
    for (sql, cause) in [
        ("SELEKT 1", "syntax error"),
        ("SELECT nmae FROM calls", "nmae. `acceltrace query --help`"),
        ("DELETE FROM calls", "may not be modified"),
        ("SELECT 1; SELECT 2", "one SQL statement"),
        ("", "SELECT"),
    ] {
        let outcome = trace.command(&["query", "--sql", sql]).run();
        outcome.assert_exit(2);
        assert_mentions(&outcome.stderr, &[cause]);
    }
}
