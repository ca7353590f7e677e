//! Traces of random events, the same for the same seed. They are made with acceltrace's own writer,
//! to reach what no well-behaved program gives.

use acceltrace_schema::{Arguments, builtin_apis};
use acceltrace_trace::{
    Audit, Call, ClockSample, Commit, DeviceId, DeviceNanos, DeviceTimes, Ending, Exit, FieldValue,
    Metric, Nanos, OpKind, OpState, Phase, ProcessId, QueueId, Range, RangeId, RangeKind,
    RangePath, RawOp, RuntimeEvent, StackId, ThreadId, Ticks, Writer,
};
use serde_json::json;

use crate::support::Random;

pub type OwnedField = (&'static [u8], FieldValue<&'static [u8]>);

#[derive(Default)]
pub struct Synthetic {
    pub bytes: Vec<u8>,
    pub calls: Vec<(Call<Ticks>, Vec<u64>)>,
    pub ops: Vec<RawOp>,
    pub ranges: Vec<(Range<Ticks>, Vec<Metric>)>,
    pub events: Vec<(RuntimeEvent<Ticks>, Vec<OwnedField>)>,
}

fn first_rows(writer: &mut Writer) {
    writer.new = serde_json::from_value(json!({
        "recording": {"command": ["synthetic"], "started": 1000, "started_unix_ns": 5000},
        "processes": {"1": {"pid": 10, "name": "one"}, "2": {"pid": 20, "name": "two"}},
        "ranks": {"1": 0, "2": 1},
        "threads": {"1": {"process": 1, "tid": 10, "name": ""}, "2": {"process": 2, "tid": 20, "name": ""}},
        "devices": {"1": {"name": "card", "index": 0, "kind": "discrete"}},
        "device_owners": {"1": 1},
        "queues": {"1": {"device": 1, "handle": 4096, "context": 8192, "in_order": true}},
        "frames": {"1": {"file": "a.c", "line": 3}, "2": {"module": "a.so", "offset": 64}},
        "stacks": {"1": {"frames": [1, 2], "site": 0}, "2": {"frames": [2], "site": 0}},
        "pauses": {"30000": 31000},
        "device_clock": [{"device": 1, "first": 1000, "last": 90000, "lower": [1000, 990], "upper": [1000, 1010]}],
    }))
    .unwrap();
    writer.new.exited.insert(ProcessId(1));
    // A tick is a nanosecond.
    writer.new.host_clock = [0, 1 << 40].map(|time| ClockSample(Ticks(time), Nanos(time))).into();
    let names = [b"alpha", b"omega"].map(|name| writer.name(name));
    for (parent, name) in (0..).zip(names) {
        writer.range_path(RangePath { parent: RangeId(parent), name, domain: Default::default() });
    }
}

impl Synthetic {
    /// With `is_wild`, numbers take any value. Otherwise they are such as a program might give.
    pub fn new(seed: u64, calls: u64, is_wild: bool) -> Self {
        Self::make(seed, calls, is_wild, false)
    }

    pub fn with_runtime_events(seed: u64, calls: u64) -> Self {
        Self::make(seed, calls, true, true)
    }

    fn make(seed: u64, calls: u64, is_wild: bool, has_events: bool) -> Self {
        let (mut made, mut writer, random) =
            (Self::default(), Writer::default(), &mut Random(seed));
        first_rows(&mut writer);
        let number = |random: &mut Random, unit: u64| {
            if is_wild && random.one_in(4) { random.awkward() } else { random.below(4) * unit }
        };
        let api = builtin_apis().find(|api| api.functions[0].api == "opencl").unwrap();
        let mut now = 1000;
        for sequence in 1..=calls {
            let thread = ThreadId(1 + (sequence * 3 / calls % 2) as u32);
            if made.calls.last().is_some_and(|(last, _)| last.thread != thread) {
                made.commit(&mut writer, now, None);
                if seed % 3 == 1 {
                    writer.end_segment();
                }
            }
            let function = &api.functions[random.below(api.functions.len() as u64) as usize];
            writer.new.functions.entry(function.id).or_insert_with(|| function.clone());
            let (start, returned) = (now + random.below(300), !random.one_in(50));
            now = start + if returned { random.below(700) } else { 0 };
            let depth = u32::from(random.one_in(10));
            let call = Call {
                function: function.id,
                thread,
                sequence: sequence.wrapping_add(number(random, 0)),
                start: Ticks(start),
                end: Ticks(now),
                returned,
                failed: returned && random.one_in(10),
                depth,
                parent: u64::from(depth) * (sequence - 1),
                kernel: writer.name(random.pick(&[&b""[..], b"alpha", b"omega"])),
                stack: StackId(random.below(3) as u32),
                range: RangeId(random.below(3) as u32),
            };
            let mut words = vec![u64::from(call.failed).wrapping_neg()];
            words.extend((0..=function.params.len()).map(|_| number(random, 4096)));
            for index in 0..function.params.len() as u8 {
                let length = random.pick(&[0, 0, 0, 1, 3, if is_wild { 70 } else { 2 }]);
                words.extend(
                    (length != 0).then(|| Arguments::pointee_header(index, length * 8, false)),
                );
                words.extend((0..length).map(|_| number(random, 4096)));
            }
            writer.call(&call, &words);
            made.calls.push((call, words));

            if random.one_in(3) {
                let kind = OpKind::from_code(random.below(4)).unwrap();
                let [queued, submitted, start, end] = [start, start, now, now + 500]
                    .map(|time| DeviceNanos(time.wrapping_add(number(random, 0))));
                let op = RawOp {
                    queue: QueueId(1),
                    bytes: number(random, 4096),
                    dimensions: random.below(4) as u8,
                    global_size: [(); 3].map(|()| number(random, 64)),
                    local_size: [(); 3].map(|()| number(random, 8)),
                    state: OpState::from_code(random.below(16)).unwrap_or(OpState::Finished),
                    status: number(random, 0) as i32,
                    times: DeviceTimes { queued, submitted, start, end },
                    seen: Ticks(now + 600),
                    ..RawOp::launched_by(&call, sequence, kind, call.end)
                };
                writer.op(DeviceId(1), op);
                made.ops.push(op);
            }
            if random.one_in(5) {
                let (path, kind) = (
                    RangeId(1 + random.below(2) as u32),
                    RangeKind::from_code(random.below(3)).unwrap(),
                );
                let range =
                    Range { path, thread, kind, start: call.start, end: call.end, ended: returned };
                let metric =
                    Metric { name: writer.name(b"flops"), value: number(random, 1000) as f64 };
                let metrics = vec![metric; random.below(3) as usize];
                writer.range(&range, &metrics);
                made.ranges.push((range, metrics));
            }
            if has_events && random.one_in(2) {
                made.add_event(&call, &mut writer, random, number);
            }
        }
        let ending = Ending { exit: Some(Exit::Status(0)), ..Ending::default() };
        made.commit(&mut writer, now, Some(ending));
        made
    }

    fn add_event(
        &mut self,
        call: &Call<Ticks>,
        writer: &mut Writer,
        random: &mut Random,
        number: impl Fn(&mut Random, u64) -> u64,
    ) {
        let event = RuntimeEvent {
            kind: writer.name(random.pick(&["task", "queue_create", "diagnostic"]).as_bytes()),
            name: call.kernel,
            phase: Phase::from_code(random.below(4)).unwrap(),
            thread: call.thread,
            start: call.start,
            time: call.end,
            range: call.range,
            stack: call.stack,
        };
        let texts = ["file", "line", "message", "_hidden", "", "\x1b[2J"].map(str::as_bytes);
        let fields = (0..random.below(6)).map(|_| {
            let (word, text) = (number(random, 4096), random.pick(&texts));
            let values = [
                FieldValue::Number(word),
                FieldValue::Signed(word as i64),
                FieldValue::Address(word),
                FieldValue::Flag(word != 0),
                FieldValue::Opaque(word),
                FieldValue::Text(text),
            ];
            (random.pick(&texts), random.pick(&values))
        });
        let fields: Vec<_> = fields.collect();
        writer.runtime_event(&event, fields.iter().copied());
        self.events.push((event, fields));
    }

    fn commit(&mut self, writer: &mut Writer, now: u64, ending: Option<Ending>) {
        let commit = Commit { watermark: Ticks(now), audit: Audit::default(), ending, resume: () };
        writer.commit(&mut self.bytes, &commit);
    }
}
