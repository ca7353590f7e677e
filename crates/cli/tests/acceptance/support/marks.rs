//! The lines that test programs mark with a comment in brackets, and a stand-in for a graphics card.

use serde_json::Value;

use super::runtimes::WORKSPACE;
use super::{Build, Fields, Program};

/// Checks that `site` is the line of `file` that has the comment `[mark]`.
#[track_caller]
pub fn assert_at_mark(site: &Value, file: &str, mark: &str) {
    let source =
        std::fs::read_to_string(format!("{WORKSPACE}/tests/programs/opencl/{file}")).unwrap();
    let line = source.lines().position(|line| line.ends_with(&format!("[{mark}]"))).unwrap() + 1;
    assert!(site.text("file").ends_with(file) && site["line"] == line, "{site} is not line {line}");
}

/// Runs the program on what looks like a graphics card: see `card_layer.c`.
pub fn on_a_card(program: Program) -> Program {
    let layer = Build::new("card_layer").shared_library();
    program.env("OPENCL_LAYERS", &layer).env("CARD_LAYER", &layer)
}
