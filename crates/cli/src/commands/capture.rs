//! What a block of a test did, for the pytest fixture and the crate `acceltrace-capture`.
//!
//! A block is a range with a fixed name. The answer is one JSON object: `calls`, `operations` and
//! `events` as `print --format jsonl` has them, each with the `kinds` that choose it; `leaks`; and
//! under `kinds` every kind that each list can have.

use std::io;
use std::ops::Range;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use acceltrace_analysis::Unreleased;
use acceltrace_export::{JsonLines, list_calls, list_device_ops, list_runtime_events};
use acceltrace_recorder::{EventKind, Remote, TraceFile};
use acceltrace_schema::{API_NAMES, builtin_apis, role_names};
use acceltrace_trace::{
    Direction, Filter, FrameKind, Nanos, OpKind, ProcessId, Selection, Trace, Window,
};
use anyhow::{Context, Result, bail, ensure};
use serde_json::{Value, json};

use crate::health;

const RANGE: &str = "acceltrace.capture";
/// How long work that the block did not wait for gets to finish. It may be waiting for the test.
const PATIENCE: Duration = Duration::from_secs(5);
const FORMAT: &JsonLines = &JsonLines { stacks: false };

/// Give what a process's latest captured block did, as JSON
#[derive(clap::Args)]
pub struct Args {
    pid: u32,
    /// Accept a block that made no call
    #[arg(long)]
    allow_empty: bool,
}

struct Block {
    trace: Trace,
    pid: u32,
    process: ProcessId,
    stretch: Range<Nanos>,
}

pub fn run(args: &Args) -> Result<ExitCode> {
    let (recording, asked) = (Remote::find(Some(args.pid.to_string().as_ref()))?, Instant::now());
    let (block, mut operations) = loop {
        let block = Block::latest(&recording, args.pid)?;
        let operations =
            block.list("launch_start_ns", |it, out| list_device_ops(it, FORMAT, out))?;
        if asked.elapsed() > PATIENCE || operations.iter().all(|op| op["state"] != "unfinished") {
            break (block, operations);
        }
        std::thread::sleep(Duration::from_millis(20));
    };
    let mut calls = block.list("start_ns", |it, out| list_calls(it, FORMAT, out))?;
    let mut events = block.list("start_ns", |it, out| list_runtime_events(it, FORMAT, out))?;
    calls.retain(|line| line.get("event").is_none());
    block.check_whole()?;
    ensure!(
        args.allow_empty || !calls.is_empty(),
        "the block made no call of a GPU runtime in this process, so a test could pass on \
         nothing. If that is meant, allow an empty block"
    );

    let functions = block.trace.catalog.tables.functions.values();
    let roles: std::collections::HashMap<_, _> =
        functions.map(|it| (&*it.name, it.role.name())).collect();
    for call in &mut calls {
        call["role"] = call["name"].as_str().and_then(|name| roles.get(name)).cloned().into();
    }
    add_kinds(&mut calls, &["name", "role", "api"]);
    add_kinds(&mut operations, &["kind", "direction"]);
    add_kinds(&mut events, &["event"]);
    let groups = recording.event_groups();
    let recorded = EventKind::ALL.iter().filter(|kind| groups & kind.group().bit() != 0);
    let names = builtin_apis().flat_map(|api| &api.functions).map(|function| function.name.clone());
    let directions = Direction::ALL.iter().map(|direction| direction.name());
    let kinds = json!({
        "calls": names.chain(role_names()).chain(API_NAMES.map(String::from)).collect::<Vec<_>>(),
        "operations": OpKind::ALL.iter().map(|it| it.name()).chain(directions).collect::<Vec<_>>(),
        "events": recorded.map(|kind| kind.name()).collect::<Vec<_>>(),
    });
    let events = (groups != 0).then_some(events);
    let leaks = Unreleased::of(&block.trace, block.process, block.stretch.clone());
    let answer = json!({"calls": calls, "operations": operations, "events": events, "leaks": leaks, "kinds": kinds});
    serde_json::to_writer(io::BufWriter::new(io::stdout()), &answer)?;
    Ok(ExitCode::SUCCESS)
}

fn add_kinds(items: &mut [Value], keys: &[&str]) {
    for item in items {
        item["kinds"] = keys.iter().filter_map(|&key| item[key].as_str()).collect();
    }
}

impl Block {
    fn latest(recording: &Remote, pid: u32) -> Result<Self> {
        let folder = tempfile::tempdir()?;
        let path = folder.path().join("block.actrace");
        recording.snapshot(&mut TraceFile::create(&path, false)?)?;
        let trace = Trace::open(&path)?;
        let (tables, mut latest) = (&trace.catalog.tables, None);
        for frame in trace.frames_of(FrameKind::Ranges) {
            trace.read_ranges(frame, |range, _| {
                let name = tables.ranges.get(&range.path).and_then(|path| tables.name(path.name));
                if range.ended && name == Some(RANGE) && tables.pid_and_tid(range.thread).0 == pid {
                    latest = latest.max(Some((range.end, range.start, range.thread)));
                }
            });
        }
        let (end, start, thread) = latest.context("the recording lacks the block")?;
        let process =
            tables.threads.get(&thread).context("the recording lacks its thread")?.process;
        Ok(Self { trace, pid, process, stretch: start..end })
    }

    /// The process's lines whose time under `key` is in the block, in that order.
    fn list(
        &self,
        key: &str,
        write: impl FnOnce(&[Selection], &mut Vec<u8>) -> io::Result<()>,
    ) -> Result<Vec<Value>> {
        let catalog = &self.trace.catalog;
        let from =
            self.stretch.start.since(catalog.started()).saturating_sub(catalog.clock_error_ns());
        let (window, mut lines) = (Window { from: Some(from), to: None }, Vec::new());
        write(&[Selection::new(&self.trace, &Filter::default(), window)], &mut lines)?;
        let items = serde_json::Deserializer::from_slice(&lines).into_iter();
        let mut items: Vec<Value> = items.collect::<Result<_, _>>()?;
        let time = |item: &Value| Nanos(item[key].as_u64().unwrap_or(0));
        items.retain(|item| item["pid"] == self.pid && self.stretch.contains(&time(item)));
        items.sort_by_key(time);
        Ok(items)
    }

    /// A test must not pass on what the recording left out.
    fn check_whole(&self) -> Result<()> {
        let (tables, clock) = (&self.trace.catalog.tables, &self.trace.catalog.host_clock);
        let narrowed = tables.recording.as_ref().map_or("", |recording| &recording.filter);
        let mut pauses = tables.pauses.iter();
        if !narrowed.is_empty() && narrowed != format!("--trigger {RANGE}") {
            bail!("the tests are being recorded with {narrowed}. Leave that out");
        } else if let Some(note) = tables.notes.iter().find(|note| note.missing) {
            bail!("the capture is not whole: {}", note.text);
        } else if let dropped @ 1.. = self.trace.commit.audit.dropped_records {
            bail!("the capture is not whole: {}", health::dropped(dropped));
        } else if pauses.any(|(&start, end)| {
            clock.convert(start) < self.stretch.end
                && end.is_none_or(|end| clock.convert(end) > self.stretch.start)
        }) {
            bail!("the recording was paused during the block. Do not stop it there");
        }
        Ok(())
    }
}
