//! An export's calls, device operations and NVTX ranges.

use acceltrace_trace::{Direction, HostMemory, OpKind};
use rusqlite::Result;
use rustc_hash::FxHashMap;

use super::database::{Cell, Database};
use super::{Strings, pid_and_tid};
use crate::profile::{Correlation, HostCall, Operation, Profile, Span, Stream, TextId, Work};

const CALLS: &str = "CUPTI_ACTIVITY_KIND_RUNTIME";
const KERNELS: &str = "CUPTI_ACTIVITY_KIND_KERNEL";
const COPIES: &str = "CUPTI_ACTIVITY_KIND_MEMCPY";
const FILLS: &str = "CUPTI_ACTIVITY_KIND_MEMSET";
const GRAPHS: &str = "CUPTI_ACTIVITY_KIND_GRAPH_TRACE";
const RANGES: &str = "NVTX_EVENTS";
pub const TABLES: [&str; 6] = [CALLS, KERNELS, COPIES, FILLS, GRAPHS, RANGES];

const NVTX_MARK: i64 = 34;
const NVTX_PUSH_POP: i64 = 59;
const NVTX_START_END: i64 = 60;
const NVTX_DOMAIN: i64 = 75;
const STREAM_SYNCHRONIZE: i64 = 3;

/// Stands for a name that was lost with the end of the file.
const UNKNOWN: &str = "(unknown)";

pub fn read(database: &mut Database, strings: &Strings, profile: &mut Profile) -> Result<()> {
    read_calls(database, strings, profile)?;
    read_operations(database, strings, profile)?;
    read_ranges(database, strings, profile)
}

fn correlation_of(global: Cell, id: Cell) -> Correlation {
    Correlation { pid: pid_and_tid(global).0, id: id.small() }
}

fn read_calls(database: &mut Database, strings: &Strings, profile: &mut Profile) -> Result<()> {
    let columns = ["start", "end", "globalTid", "correlationId", "nameId", "returnValue"];
    database.each_row(CALLS, columns, |[start, end, thread, id, name, status]| {
        let call = HostCall {
            start: start.int(),
            end: end.int().max(start.int()),
            correlation: correlation_of(thread, id),
            name: profile.texts.id(without_version(strings.get(name).unwrap_or(UNKNOWN))),
            status: status.int() as i32,
        };
        profile.thread(pid_and_tid(thread)).calls.push(call);
    })?;
    let columns = ["globalPid", "correlationId", "streamId", "syncType"];
    database.each_row(
        "CUPTI_ACTIVITY_KIND_SYNCHRONIZATION",
        columns,
        |[process, id, stream, kind]| {
            if kind.int() == STREAM_SYNCHRONIZE {
                profile.waited_streams.insert(correlation_of(process, id), stream.int() as u64);
            }
        },
    )
}

/// CUPTI adds the version of CUDA that brought the function, as in `cudaMemcpy_v3020`.
fn without_version(name: &str) -> &str {
    match name.rsplit_once("_v") {
        Some((start, version)) if version.len() >= 4 && version.parse::<u32>().is_ok() => start,
        _ => name,
    }
}

/// Reads a table of operations: the columns that all have, and the given ones, which `$describe`
/// turns into the work's details and its bytes.
macro_rules! read_work {
    ($database:ident, $profile:ident, $table:ident, $kind:expr, [$($cell:ident: $column:literal),*], |$work:ident| $describe:expr) => {
        $database.each_row(
            $table,
            ["start", "end", "globalPid", "correlationId", "deviceId", "contextId", "streamId", $($column),*],
            |[start, end, process, id, device, context, stream, $($cell),*]| {
                let correlation = correlation_of(process, id);
                let (context, id) = (context.int() as u64, stream.int() as u64);
                let $work = Work::new($kind, Stream { pid: correlation.pid, device: device.small(), context, id });
                let (work, bytes): (Work, i64) = $describe;
                let (work, bytes) = ($profile.works.place(work), bytes.max(0) as u64);
                $profile.operations.push(Operation { start: start.int(), end: end.int(), correlation, bytes, work });
            },
        )
    };
}

fn read_operations(
    database: &mut Database,
    strings: &Strings,
    profile: &mut Profile,
) -> Result<()> {
    read_work!(
        database, profile, KERNELS, OpKind::Kernel,
        [
            name: "demangledName", short_name: "shortName", registers: "registersPerThread",
            grid_x: "gridX", grid_y: "gridY", grid_z: "gridZ",
            block_x: "blockX", block_y: "blockY", block_z: "blockZ",
            fixed: "staticSharedMemory", dynamic: "dynamicSharedMemory"
        ],
        |work| {
            let name = strings.get(name).or(strings.get(short_name)).unwrap_or(UNKNOWN);
            let work = Work {
                kernel: profile.texts.id(name),
                grid: [grid_x, grid_y, grid_z].map(Cell::small),
                block: [block_x, block_y, block_z].map(Cell::small),
                registers: registers.small(),
                shared_bytes: fixed.small().saturating_add(dynamic.small()),
                ..work
            };
            (work, 0)
        }
    )?;
    read_work!(
        database, profile, COPIES, OpKind::Copy,
        [bytes: "bytes", kind: "copyKind", from: "srcKind", to: "dstKind"],
        |work| {
            let (direction, host_memory) = (direction_of(kind), host_memory_of(&[from, to]));
            (Work { direction, host_memory, ..work }, bytes.int())
        }
    )?;
    read_work!(database, profile, FILLS, OpKind::Fill, [bytes: "bytes", kind: "memKind"], |work| {
        (Work { host_memory: host_memory_of(&[kind]), ..work }, bytes.int())
    })?;
    // Unless told to trace its nodes, Nsight Systems times a graph as a whole.
    read_work!(database, profile, GRAPHS, OpKind::Kernel, [graph: "graphId"], |work| {
        (Work { kernel: profile.texts.id(&format!("CUDA graph {}", graph.int())), ..work }, 0)
    })
}

/// The numbers are those of the table `ENUM_CUDA_MEMCPY_OPER`, which older exports lack.
fn direction_of(kind: Cell) -> Option<Direction> {
    match kind.int() {
        1 | 3 | 11 => Some(Direction::HostToDevice),
        2 | 4 | 12 => Some(Direction::DeviceToHost),
        5..=8 | 10 | 13 => Some(Direction::DeviceToDevice),
        9 => Some(Direction::HostToHost),
        _ => None,
    }
}

/// The numbers are those of `ENUM_CUDA_MEM_KIND`.
fn host_memory_of(kinds: &[Cell]) -> HostMemory {
    match kinds.iter().filter_map(|kind| kind.given()).min() {
        Some(0) => HostMemory::Pageable,
        Some(1) => HostMemory::Pinned,
        _ => HostMemory::Unknown,
    }
}

fn read_ranges(database: &mut Database, strings: &Strings, profile: &mut Profile) -> Result<()> {
    let mut domains: FxHashMap<(u32, i64), TextId> = FxHashMap::default();
    let columns = ["eventType", "text", "textId", "globalTid", "domainId"];
    database.each_row(RANGES, columns, |[kind, text, text_id, thread, domain]| {
        if kind.int() == NVTX_DOMAIN {
            let name = profile.texts.id(strings.get(text_id).unwrap_or(&text.text()));
            domains.insert((pid_and_tid(thread).0, domain.int()), name);
        }
    })?;
    let columns = ["start", "end", "eventType", "text", "textId", "globalTid", "domainId"];
    database.each_row(RANGES, columns, |[start, end, kind, text, text_id, thread, domain]| {
        let (kind, start, thread) = (kind.int(), start.int(), pid_and_tid(thread));
        if ![NVTX_MARK, NVTX_PUSH_POP, NVTX_START_END].contains(&kind) {
            return;
        }
        let span = Span {
            start,
            end: end.given().map_or(Span::OPEN, |end| end.max(start)),
            name: profile.texts.id(without_counters(strings.get(text_id).unwrap_or(&text.text()))),
            domain: domains.get(&(thread.0, domain.int())).copied().unwrap_or_default(),
        };
        let thread = profile.thread(thread);
        match kind {
            NVTX_MARK => thread.marks.push(Span { end: start, ..span }),
            NVTX_PUSH_POP => thread.nested_ranges.push(span),
            _ => thread.free_ranges.push(span),
        }
    })
}

/// PyTorch numbers each run of an operator, as in `aten::to, seq = 7, op_id = 9`, and no two would group.
fn without_counters(name: &str) -> &str {
    let is_counter = |rest: &str| [" seq = ", " op_id = "].iter().any(|key| rest.starts_with(key));
    let comma = name.match_indices(',').find(|(index, _)| is_counter(&name[index + 1..]));
    comma.map_or(name, |(index, _)| &name[..index])
}
