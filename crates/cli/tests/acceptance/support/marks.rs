//! The lines that test programs mark with a comment in brackets.

use serde_json::Value;

use super::Fields;
use super::runtimes::WORKSPACE;

/// Checks that `site` is the line of `file` that has the comment `[mark]`.
#[track_caller]
pub fn assert_at_mark(site: &Value, file: &str, mark: &str) {
    let source =
        std::fs::read_to_string(format!("{WORKSPACE}/tests/programs/opencl/{file}")).unwrap();
    let line = source.lines().position(|line| line.ends_with(&format!("[{mark}]"))).unwrap() + 1;
    assert!(site.text("file").ends_with(file) && site["line"] == line, "{site} is not line {line}");
}
