//! The lines that test programs mark with a comment.

use serde_json::{Value, json};

use super::{Fields, source};

#[track_caller]
pub fn line_of(file: &str, mark: &str) -> usize {
    line_ending_with(source(file), &format!("[{mark}]"))
}

/// What to expect of the site whose line ends with `site: NAME`.
#[track_caller]
pub fn marked_site(path: &str, name: &str) -> Value {
    json!({"line": line_ending_with(path, &format!("site: {name}"))})
}

#[track_caller]
fn line_ending_with(path: impl AsRef<std::path::Path>, end: &str) -> usize {
    let text = std::fs::read_to_string(path).unwrap();
    text.lines().position(|line| line.ends_with(end)).expect(end) + 1
}

/// Checks that `site` is the line of `file` that has the comment `[mark]`.
#[track_caller]
pub fn assert_at_mark(site: &Value, file: &str, mark: &str) {
    let line = line_of(file, mark);
    assert!(site.text("file").ends_with(file) && site["line"] == line, "{site} is not line {line}");
}
