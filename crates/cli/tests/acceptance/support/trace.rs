//! A trace file, as the reading commands show it.

use serde_json::{Value, json};

use super::{Counts, Fields, Program, acceltrace, assert_has, json_lines};

pub struct Trace {
    pub path: String,
    options: Vec<String>,
}

impl Trace {
    pub fn at(path: &str) -> Self {
        Self { path: path.to_owned(), options: Vec::new() }
    }

    /// The same trace, read with further arguments.
    pub fn with(&self, options: &[&str]) -> Self {
        Self {
            path: self.path.clone(),
            options: options.iter().map(|option| option.to_string()).collect(),
        }
    }

    pub fn command(&self, words: &[&str]) -> Program {
        self.options
            .iter()
            .fold(acceltrace(words).arg(&self.path), |command, option| command.arg(option))
    }

    #[track_caller]
    pub fn output(&self, words: &[&str]) -> String {
        self.command(words).succeed().stdout
    }

    #[track_caller]
    pub fn calls(&self) -> Vec<Value> {
        let mut lines = json_lines(&self.output(&["print", "--format", "jsonl"]));
        lines.retain(|line| line.get("event").is_none());
        lines
    }

    /// In the order of their launches.
    #[track_caller]
    pub fn device_ops(&self) -> Vec<Value> {
        let mut ops = json_lines(&self.output(&["print", "--device", "--format", "jsonl"]));
        ops.sort_by_key(|op| op.int("launch_start_ns"));
        ops
    }

    #[track_caller]
    pub fn summary(&self) -> Value {
        self.command(&["summary", "--json"]).succeed().json()
    }

    #[track_caller]
    pub fn health(&self) -> Value {
        self.summary()["health"].take()
    }

    #[track_caller]
    pub fn call_counts(&self) -> Counts {
        row_counts(self.summary().list("calls").iter())
    }

    #[track_caller]
    pub fn kernel_counts(&self) -> Counts {
        row_counts(self.summary().list("device").iter().filter(|row| row["kind"] == "kernel"))
    }

    #[track_caller]
    pub fn assert_complete(&self) {
        let whole = json!({
            "complete": true, "dropped_records": 0, "unfinished_calls": [], "unfinished_device_ops": 0,
            "impossible_device_ops": 0, "damaged_bytes": 0, "cut_short": false,
        });
        assert_has(&self.health(), whole);
    }
}

fn row_counts<'a>(rows: impl Iterator<Item = &'a Value>) -> Counts {
    let mut counts = Counts::new();
    for row in rows {
        *counts.entry(row.text("name").to_owned()).or_default() += row.int("count") as u64;
    }
    counts
}
