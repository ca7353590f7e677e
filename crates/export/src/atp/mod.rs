//! The `.atp` file of AMD's Radeon Compute Profiler: one process's OpenCL calls, as text.
//!
//! Each section lists thread after thread, each with its count first. So one pass in time order
//! sorts the lines into a spool, and the file is put together from that.

mod header;
mod lines;
mod numbering;
mod spool;
mod walk;

use std::collections::BTreeMap;
use std::io::{self, Write};

use acceltrace_schema::Function;
use acceltrace_trace::{FrameKind, Selection, ThreadId};

use spool::Section;

/// What `rcprof` knows besides the trace.
#[derive(Default)]
pub struct AtpOptions {
    pub session_name: Option<String>,
    /// As `NAME=VALUE`.
    pub variables: Vec<String>,
    /// The variables were the whole environment.
    pub full_environment: bool,
    /// Repeated calls of `clGetEventInfo` keep a line each.
    pub no_collapse: bool,
    pub no_stacks: bool,
}

/// What the format has no place for.
#[derive(Default)]
pub struct LeftOut {
    pub calls_of_other_apis: u64,
    pub overlapping_ranges: u64,
}

fn is_opencl(function: &Function) -> bool {
    function.api == "opencl"
}

/// The pids of the processes that called OpenCL, the busiest first. `None` if the trace has calls,
/// and all are of other APIs.
pub fn opencl_processes(selection: &Selection) -> Option<Vec<u32>> {
    let (tables, mut counts) = (&selection.trace.catalog.tables, BTreeMap::<u32, u64>::new());
    for (_, frame) in selection.chunks(FrameKind::Calls) {
        let totals = selection.trace.read_calls(frame, |chunk| Ok(chunk.totals.clone()));
        for total in totals.into_iter().flatten() {
            if tables.functions.get(&total.function).is_some_and(is_opencl) {
                let (pid, _) = tables.pid_and_tid(ThreadId(frame.header.source()));
                let count = counts.entry(pid).or_default();
                *count = count.saturating_add(total.returned);
            }
        }
    }
    let mut pids: Vec<u32> = counts.keys().copied().collect();
    pids.sort_by_key(|pid| std::cmp::Reverse(counts[pid]));
    (tables.functions.is_empty() || tables.functions.values().any(is_opencl)).then_some(pids)
}

pub fn write_atp(
    selection: &Selection,
    pid: u32,
    options: &AtpOptions,
    out: &mut impl Write,
) -> io::Result<LeftOut> {
    let tables = &selection.trace.catalog.tables;
    let walked = walk::walk(selection, pid, options)?;
    out.write_all(header::header(tables, &walked.devices, options).as_bytes())?;
    let sections = [
        (Section::Api, "ocl API Trace", true),
        (Section::Timestamps, "ocl Timestamp", true),
        (Section::Stacks, "ocl Stack Trace", walked.has_sites && !options.no_stacks),
        (Section::Markers, "Perfmarker", walked.spool.has(Section::Markers)),
    ];
    for (section, title, _) in sections.into_iter().filter(|(.., is_there)| *is_there) {
        writeln!(out, "====={title} Output=====")?;
        walked.spool.write(section, out)?;
    }
    Ok(walked.left_out)
}
