//! Calls that one API makes of another, as SYCL's runtime does of its back end.

use acceltrace_trace::{CallChunk, Tables};

/// Whether a chunk may hold such calls. With one API, a nested call comes from a callback.
pub(crate) fn has_layers(tables: &Tables, chunk: &CallChunk) -> bool {
    let mut apis =
        chunk.totals.iter().filter_map(|it| Some(&tables.functions.get(&it.function)?.api));
    apis.next().is_some_and(|first| apis.any(|api| api != first))
}
