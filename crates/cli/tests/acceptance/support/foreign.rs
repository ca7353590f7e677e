//! Other tools' files: small ones made here, and the real ones beside the checkout.

use std::io::Write;
use std::path::Path;

use serde_json::{Value, json};

use super::Trace;
use super::runtimes::WORKSPACE;

/// One of the PyTorch profiler's events. Times are microseconds.
pub fn kineto_event(category: &str, name: &str, [start, length]: [f64; 2], args: Value) -> Value {
    let (pid, tid) = if args["device"].is_null() { (40, 41) } else { (0, 7) };
    json!({
        "ph": "X", "cat": category, "name": name, "pid": pid, "tid": tid,
        "ts": start, "dur": length, "args": args,
    })
}

pub fn kineto_file(events: &[Value]) -> Value {
    json!({"schemaVersion": 1, "deviceProperties": [{"id": 0, "name": "Card"}], "traceEvents": events})
}

/// A real trace from `../shared/traces`, which is no part of the repository.
pub fn shared_trace(name: &str) -> Option<Trace> {
    let path = format!("{WORKSPACE}/../shared/traces/{name}");
    let found = Path::new(&path).exists().then(|| Trace::at(&path));
    if found.is_none() {
        // Not `eprintln`, which the test harness hides.
        let _ = writeln!(std::io::stderr(), "NOT CHECKED: {path} is absent");
    }
    found
}
