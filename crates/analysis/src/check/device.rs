//! The rules that go by device operations alone.

use std::convert::Infallible;
use std::sync::Mutex;

use acceltrace_schema::Trait;
use acceltrace_trace::{
    DeviceKind, DeviceOp, Frame, FrameKind, HostMemory, Nanos, OpKind, OpState, Selection, Tables,
    TimedOp, in_time_order,
};
use rustc_hash::FxHashMap;

use super::findings::{Case, Cases, Log, Stake};
use super::placement::STAGED_BYTES;
use super::problem::{FEWEST_THREADS, LONG_GAP_NS, Problem, TINY_COPY_BYTES, TINY_KERNEL_NS};
use crate::Busy;
use crate::hardware::Hardware;
use crate::location::Place;

/// Threads run in lockstep in 32s or 64s, and a device holds only so many groups.
const LANES: u64 = 32;
const SMALLEST_GROUP: u64 = 64;
/// A kernel that is over sooner has nothing to gain from more threads.
const WORTH_SPREADING_NS: u64 = 2 * TINY_KERNEL_NS;
/// In a shorter span, start-up outweighs the rest.
const SHORTEST_JUDGED_SPAN_NS: u64 = 1_000_000_000;

#[derive(Clone, Default)]
struct Idleness {
    busy: Busy,
    /// By trace and by the launch that ended it.
    gaps: FxHashMap<(usize, Place), Stake>,
}

/// Returns how many operations have impossible times.
pub(super) fn check(selections: &[Selection], logs: &mut [Log]) -> u64 {
    let hardware = Hardware::of(selections);
    let mut devices = vec![Idleness::default(); hardware.count()];
    let found: Vec<Mutex<(Cases, u64)>> = selections.iter().map(|_| Mutex::default()).collect();
    let chunks = selections.iter().enumerate().flat_map(|(trace, selection)| {
        selection.chunks(FrameKind::DeviceOps).map(move |(first, frame)| (first, (trace, frame)))
    });
    let Ok(()) = in_time_order::<_, _, _, Infallible>(
        chunks.collect(),
        |&(trace, frame)| {
            let selection = &selections[trace];
            (
                check_chunk(selection, frame, &found[trace]),
                (trace, hardware.index(selection, frame)),
            )
        },
        |start, &(end, resumed, place), &(trace, device)| {
            let Idleness { busy, gaps } = &mut devices[device];
            busy.skip_pause(resumed, start);
            let time_ns = busy.idle_before(start);
            busy.add(start, end);
            if time_ns != 0 {
                let stake = Stake { time_ns, ..Stake::once(Nanos(start.0 - time_ns)) };
                gaps.entry((trace, place)).and_modify(|sum| sum.add(stake)).or_insert(stake);
                if time_ns >= LONG_GAP_NS && selections[trace].has_no_filter() {
                    logs[trace].cases.add(Case::new(Problem::LongGap, place), stake);
                }
            }
            Ok(())
        },
    );
    for Idleness { busy, gaps } in devices {
        let idle_ns = busy.span_ns - busy.busy_ns;
        if let Some(((trace, place), stake)) =
            gaps.into_iter().max_by_key(|&(key, stake)| (stake.time_ns, key))
            && busy.span_ns >= SHORTEST_JUDGED_SPAN_NS
            && idle_ns > busy.busy_ns
            && selections[trace].has_no_filter()
        {
            let percent = (100.0 * idle_ns as f64 / busy.span_ns as f64).round() as u8;
            logs[trace].cases.add(Case::new(Problem::MostlyIdle(percent), place), stake);
        }
    }
    let each = logs.iter_mut().zip(found).map(|(log, found)| {
        let (cases, impossible) = found.into_inner().expect("no holder panics");
        log.cases.absorb(cases);
        impossible
    });
    each.sum()
}

/// Gives the start, end, last resumption and launch of each timed operation, in order.
fn check_chunk(
    selection: &Selection,
    frame: &Frame,
    found: &Mutex<(Cases, u64)>,
) -> Vec<(Nanos, (Nanos, Nanos, Place))> {
    let catalog = &selection.trace.catalog;
    let (mut cases, mut impossible, mut intervals) = (Cases::default(), 0, Vec::new());
    selection.trace.read_ops(frame, |chunk| {
        let is_gpu =
            catalog.tables.devices.get(&chunk.device()).is_none_or(|it| it.kind != DeviceKind::Cpu);
        let mut last_launch = None;
        chunk.each(catalog, |timed| {
            let op = &timed.op;
            // Operations that share a launch are a graph's, which is the remedy for tiny ones.
            let launch = Some((op.thread, op.sequence));
            let has_own_launch =
                std::mem::replace(&mut last_launch, launch) != launch && op.sequence != 0;
            if selection.keeps_op(timed) {
                impossible += u64::from(timed.impossible);
                let resumed = catalog.resumed_before(op.launch_start);
                intervals.extend(
                    timed
                        .sound_times()
                        .map(|times| (times.start, (times.end, resumed, Place::of_launch(op)))),
                );
                check_op(timed, is_gpu, has_own_launch, &catalog.tables, &mut cases);
            }
        })
    });
    let mut found = found.lock().expect("no holder panics");
    found.0.absorb(cases);
    found.1 += impossible;
    drop(found);
    intervals.sort_unstable_by_key(|(start, _)| *start);
    intervals
}

fn check_op(
    timed: &TimedOp,
    is_gpu: bool,
    has_own_launch: bool,
    tables: &Tables,
    cases: &mut Cases,
) {
    let op = &timed.op;
    let ran_ns = timed.sound_times().map(|times| times.end.since(times.start));
    let launch_ns = op.launch_end.since(op.launch_start);
    let mut add = |problem, time_ns| {
        let stake = Stake { time_ns, bytes: op.bytes, ..Stake::once(timed.position()) };
        cases.add(Case::new(problem, Place::of_launch(op)), stake);
    };
    match (op.kind, ran_ns) {
        _ if op.state == OpState::Failed => add(Problem::FailedOnDevice(op.kernel, op.status), 0),
        (OpKind::Kernel, Some(ran_ns)) => {
            if has_own_launch && ran_ns < TINY_KERNEL_NS {
                add(Problem::TinyKernels, launch_ns);
            }
            if let Some(problem) = poor_size(op, ran_ns).filter(|_| is_gpu) {
                add(problem, ran_ns);
            }
        }
        (OpKind::Copy, _) if has_own_launch && (1..=TINY_COPY_BYTES).contains(&op.bytes) => {
            add(Problem::TinyCopies, launch_ns);
        }
        (OpKind::Copy, _)
            if op.host_memory == HostMemory::Pageable
                && op.bytes > STAGED_BYTES
                && tables.functions.get(&op.function).is_some_and(|it| !it.has(Trait::Blocks)) =>
        {
            add(Problem::PageableCopy, launch_ns);
        }
        _ => {}
    }
}

fn poor_size(op: &DeviceOp, ran_ns: u64) -> Option<Problem> {
    let product =
        |sizes: &[u64]| sizes.iter().fold(1, |product, &size| size.saturating_mul(product));
    let (threads, group) = (product(op.global_size()?), op.local_size().map(product));
    if threads < FEWEST_THREADS {
        return (ran_ns >= WORTH_SPREADING_NS).then_some(Problem::FewThreads(op.kernel));
    }
    let group = group.filter(|&group| group < SMALLEST_GROUP || group % LANES != 0)?;
    Some(Problem::OddGroup(op.kernel, group))
}
