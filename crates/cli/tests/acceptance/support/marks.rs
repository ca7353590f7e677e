//! The lines that test programs mark with a comment in brackets.

use serde_json::Value;

use super::{Fields, source};

#[track_caller]
pub fn line_of(file: &str, mark: &str) -> usize {
    let text = std::fs::read_to_string(source(file)).unwrap();
    text.lines().position(|line| line.ends_with(&format!("[{mark}]"))).expect(mark) + 1
}

/// Checks that `site` is the line of `file` that has the comment `[mark]`.
#[track_caller]
pub fn assert_at_mark(site: &Value, file: &str, mark: &str) {
    let line = line_of(file, mark);
    assert!(site.text("file").ends_with(file) && site["line"] == line, "{site} is not line {line}");
}
