//! A trace of what no runtime can be made to do on demand: kernels that overlap on one queue,
//! events at the same nanosecond, ranges that cross, one launch with several kernels, samples,
//! and runtime events.

use acceltrace_schema::builtin_apis;
use acceltrace_trace::{
    Call, ClockSample, Commit, Device, DeviceId, DeviceNanos, DeviceTimes, Ending, FieldValue,
    Metric, NameId, Nanos, OpKind, OpState, Phase, Process, ProcessId, Queue, QueueId, Range,
    RangeId, RangeKind, RangePath, RawOp, Recording, RuntimeEvent, Sample, Series, SeriesId,
    StackId, Thread, ThreadId, Ticks, Writer,
};

use crate::support::{Folder, Trace};

/// As large as a wall clock's, which a double cannot hold.
pub const START: u64 = 1_790_000_000_000_000_001;
/// Each is a batch of its own, a microsecond long.
pub const STEPS: u64 = 40;

pub fn trace(folder: &Folder, name: &str) -> Trace {
    let (mut writer, mut bytes) = (Writer::default(), Vec::new());
    let (thread, device, queue, series) = (ThreadId(1), DeviceId(1), QueueId(1), SeriesId(1));
    let function = |name: &str| {
        builtin_apis().flat_map(|api| &api.functions).find(|it| it.name == name).unwrap()
    };
    let (outer, inner) = (function("clFinish"), function("clEnqueueTask"));
    let new = &mut writer.new;
    new.recording = Some(Recording { started: Nanos(START), ..Recording::default() });
    new.host_clock = [0, 1 << 40].map(|at| ClockSample(Ticks(at), Nanos(START + at))).into();
    new.functions.extend([outer, inner].map(|function| (function.id, function.clone())));
    new.processes.insert(ProcessId(1), Process { pid: 7, name: "made up".into() });
    new.threads.insert(thread, Thread { process: ProcessId(1), tid: 7, name: String::new() });
    new.devices
        .insert(device, Device { name: "card".into(), uses_ticks: true, ..Device::default() });
    new.queues.insert(queue, Queue { device, handle: 16, context: 32, in_order: false });
    new.series.insert(series, Series { name: "power".into(), unit: "W".into(), device });
    let [kernel, step, crossing, free, flops] =
        ["overlapping", "step", "crossing", "free", "flops"]
            .map(|name| writer.name(name.as_bytes()));

    for number in 0..STEPS {
        let at = |offset: u64| Ticks(1000 * (number + 1) + offset);
        let call = Call { thread, start: at(0), end: at(100), returned: true, ..Call::default() };
        let parent = Call { function: outer.id, sequence: 2 * number + 1, ..call };
        let child = Call {
            function: inner.id,
            sequence: parent.sequence + 1,
            end: at(50),
            depth: 1,
            parent: parent.sequence,
            kernel,
            ..call
        };
        writer.call(&child, &[]);
        writer.call(&parent, &[]);
        for (index, [start, end]) in (0..).zip([[200, 500], [300, 700], [300, 400]]) {
            let [queued, start, end] = [0, start, end].map(|offset| DeviceNanos(at(offset).0));
            let times = DeviceTimes { queued, submitted: queued, start, end };
            let launched =
                RawOp::launched_by(&child, 3 * number + index, OpKind::Kernel, child.end);
            writer.op(
                device,
                RawOp { queue, state: OpState::Finished, times, seen: at(900), ..launched },
            );
        }
        for (name, kind, start, end) in [
            (step, RangeKind::Nested, 0, 100),
            (crossing, RangeKind::Nested, 60, 150),
            (free, RangeKind::Free, 10, 2500),
        ] {
            let path = writer.range_path(RangePath { parent: RangeId(0), name, domain: NameId(0) });
            let range = Range { path, thread, kind, start: at(start), end: at(end), ended: true };
            writer.range(&range, &[Metric { name: flops, value: 2.5 }]);
        }
        let (kind, range, stack) = (writer.name(b"task"), RangeId(0), StackId(0));
        let (start, time) = (at(800), at(850));
        let task = RuntimeEvent {
            kind,
            name: kernel,
            phase: Phase::End,
            thread,
            start,
            time,
            range,
            stack,
        };
        writer.runtime_event(&task, [(&b"node"[..], FieldValue::Number(number))].into_iter());
        writer.sample(Sample { series, time: at(0), value: number as f64 + 0.5 });
        let ending = (number + 1 == STEPS).then(Ending::default);
        writer.commit(&mut bytes, &Commit::<()> { ending, ..Commit::default() });
    }
    Trace::at(&folder.write(name, bytes))
}
