//! Lists ranges and marks a line each, in the order that they began.

use std::fmt::Write as _;
use std::io::{self, Write};

use acceltrace_schema::{Json, Style, Text, printable};
use acceltrace_trace::{Catalog, FrameKind, Metric, Range, RangeKind, Selection};

use crate::listing::list;
use crate::text::start_line;
use crate::units::Time;

pub fn list_ranges(selections: &[Selection], json: bool, out: &mut impl Write) -> io::Result<()> {
    let write = if json { json_line } else { text_line };
    list(selections, &[FrameKind::Ranges], out, |lines, selection, frame| {
        let catalog = &selection.trace.catalog;
        selection.trace.read_ranges(frame, |range, metrics| {
            if selection.covers(range.start) {
                // Of two that begin together, the outer has the smaller id.
                let order = range.path.0.into();
                lines.push(range.start, order, |out| write(out, catalog, range, metrics));
            }
        })
    })
}

fn text_line(out: &mut String, catalog: &Catalog, range: &Range, metrics: &[Metric]) {
    let tables = &catalog.tables;
    start_line(out, catalog, range.start, range.thread);
    if let Some(thread) = tables.threads.get(&range.thread) {
        let _ = write!(out, "({}) ", printable(&thread.name));
    }
    out.push_str(if range.kind == RangeKind::Mark { "mark " } else { "range " });
    Text::escape(out, &tables.range_names(range.path).join(" > "));
    for Metric { name, value } in metrics {
        let _ = write!(out, " {}={value}", printable(tables.name(*name).unwrap_or_default()));
    }
    let _ = match (range.kind, Time(range.end.since(range.start))) {
        (RangeKind::Mark, _) => Ok(()),
        (_, time) if range.ended => write!(out, " <{time}>"),
        (_, time) => write!(out, " <never ended, at least {time}>"),
    };
}

fn json_line(out: &mut String, catalog: &Catalog, range: &Range, metrics: &[Metric]) {
    let tables = &catalog.tables;
    let (path, (pid, tid)) = (tables.ranges.get(&range.path), tables.pid_and_tid(range.thread));
    let texts = [
        ("name", Some(path.and_then(|path| tables.name(path.name)).unwrap_or_default())),
        ("domain", path.and_then(|path| tables.name(path.domain))),
        ("thread", tables.threads.get(&range.thread).map(|thread| thread.name.as_str())),
    ];
    let _ = write!(out, "{{\"kind\":\"{}\"", range.kind.name());
    for (key, text) in texts {
        out.push(',');
        Json::key(out, key);
        match text {
            Some(text) => Json::name(out, text),
            None => out.push_str(Json::NULL),
        }
    }
    let Range { start, end, ended, .. } = range;
    let _ = write!(out, ",\"pid\":{pid},\"tid\":{tid},\"start_ns\":{},", start.0);
    let _ = write!(out, "\"end_ns\":{},\"ended\":{ended},\"ranges\":[", end.0);
    for (index, name) in path.iter().flat_map(|path| tables.range_names(path.parent)).enumerate() {
        out.push_str(if index == 0 { "" } else { "," });
        Json::name(out, &name);
    }
    out.push_str("],\"metrics\":{");
    for (index, Metric { name, value }) in metrics.iter().enumerate() {
        out.push_str(if index == 0 { "" } else { "," });
        Json::key(out, tables.name(*name).unwrap_or_default());
        let _ = write!(out, "{}", serde_json::Value::from(*value));
    }
    out.push_str("}}");
}
