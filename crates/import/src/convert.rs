//! Joins a profile's events, as the recorder does a program's, and writes them as a trace.
//! A tick is a nanosecond, on the host and on every device.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::mem::take;

use acceltrace_schema::Role;
use acceltrace_trace::{
    Call, Commit, Device, DeviceId, DeviceNanos, DeviceTimes, Ending, NameId, Nanos, Note, OpKind,
    OpState, Process, ProcessId, Queue, QueueId, Range, RangeId, RangeKind, RangePath, RawOp,
    Recording, Thread, ThreadId, Ticks, Writer,
};

use crate::functions::{Facts, Functions, NO_LAUNCH, add_no_launch};
use crate::nesting::Nesting;
use crate::profile::{
    Correlation, Distinct, HostCall, Operation, Profile, Span, TextId, ThreadEvents, Time, Work,
};
use crate::python::PythonStacks;

struct Converter {
    /// Its operations are in the order of their correlations.
    profile: Profile,
    texts: Vec<Box<str>>,
    /// For each text, once it has been needed.
    names: Vec<Option<NameId>>,
    extent: (Time, Time),
    writer: Writer,
    functions: Functions,
    stacks: PythonStacks,
    /// For each operation, its launch's place in `launches`.
    launch_of: Vec<Option<u32>>,
    launches: Vec<(Call<Ticks>, Role)>,
}

pub fn to_trace(mut profile: Profile) -> Vec<u8> {
    profile.operations.sort_by_key(|operation| (operation.correlation, operation.start));
    let (extent, texts) = (profile.extent(), take(&mut profile.texts).into_list());
    let threads = BTreeMap::from_iter(take(&mut profile.threads));
    let mut converter = Converter {
        names: vec![None; texts.len()],
        texts,
        extent,
        writer: Writer::default(),
        functions: Functions::new(profile.has_statuses),
        stacks: PythonStacks::default(),
        launch_of: vec![None; profile.operations.len()],
        launches: Vec::new(),
        profile,
    };
    let mut pids = Distinct::default();
    for (number, ((pid, tid), events)) in (1..).zip(threads) {
        let (Converter { profile, writer, .. }, process) =
            (&mut converter, ProcessId(pids.place(pid) + 1));
        writer.new.processes.entry(process).or_insert_with(|| Process {
            pid,
            name: profile.process_names.remove(&pid).unwrap_or_default(),
        });
        let name = profile.thread_names.remove(&(pid, tid)).unwrap_or_default();
        writer.new.threads.insert(ThreadId(number), Thread { process, tid, name });
        converter.write_thread(ThreadId(number), events);
    }
    converter.write_operations();
    converter.label_rank();
    converter.finish()
}

impl Converter {
    /// Times stay as the file has them, unless some are negative.
    fn ticks(&self, time: Time) -> Ticks {
        Ticks(time.min(self.extent.1).abs_diff(self.extent.0.min(0)))
    }

    fn name(&mut self, TextId(text): TextId) -> NameId {
        let text = text as usize;
        *self.names[text].get_or_insert_with(|| self.writer.name(self.texts[text].as_bytes()))
    }

    fn write_range(
        &mut self,
        thread: ThreadId,
        kind: RangeKind,
        span: &Span,
        parent: RangeId,
    ) -> RangeId {
        let (name, domain) = (self.name(span.name), self.name(span.domain));
        let path = self.writer.range_path(RangePath { parent, name, domain });
        let (start, end) = (self.ticks(span.start), self.ticks(span.end));
        self.writer
            .range(&Range { path, thread, kind, start, end, ended: span.end != Span::OPEN }, &[]);
        path
    }

    /// Writes the ranges that begin up to the interval, and gives the innermost around it.
    fn range_at(
        &mut self,
        thread: ThreadId,
        ranges: &mut Nesting<RangeId>,
        interval: (Time, Time),
    ) -> RangeId {
        ranges.advance(interval, |span, around| {
            self.write_range(thread, RangeKind::Nested, span, around.copied().unwrap_or_default())
        });
        ranges.innermost().copied().unwrap_or_default()
    }

    fn write_thread(&mut self, thread: ThreadId, mut events: ThreadEvents) {
        events.calls.sort_by_key(|call| (call.start, Reverse(call.end)));
        let mut ranges = Nesting::new(events.nested_ranges);
        let mut frames = Nesting::new(events.python_frames);
        // A trace has calls in the order that they returned, so outer ones wait here with their words.
        let mut open: Vec<(Time, Call<Ticks>, usize)> = Vec::new();
        let mut words = Vec::new();
        for (sequence, host) in (1..).zip(&events.calls) {
            let interval = (host.start, host.end);
            while let Some((_, call, first)) =
                open.pop_if(|(end, ..)| *end < host.end || *end <= host.start)
            {
                self.writer.call(&call, &words[first..]);
                words.truncate(first);
            }
            frames.advance(interval, |span, around| self.stacks.enter(span, around));
            let call = Call {
                thread,
                sequence,
                start: self.ticks(host.start),
                end: self.ticks(host.end),
                returned: true,
                failed: host.status != 0,
                depth: open.len() as u32,
                parent: open.last().map_or(0, |(_, call, _)| call.sequence),
                stack: self.stacks.stack(&frames.open, &self.texts, &mut self.writer),
                range: self.range_at(thread, &mut ranges, interval),
                ..Call::default()
            };
            let first = words.len();
            open.push((host.end, self.join(host, call, &mut words), first));
        }
        for (_, call, first) in open.into_iter().rev() {
            self.writer.call(&call, &words[first..]);
            words.truncate(first);
        }
        self.writer.end_thread();
        self.range_at(thread, &mut ranges, (Time::MAX, Time::MAX));
        for (kind, spans) in
            [(RangeKind::Free, events.free_ranges), (RangeKind::Mark, events.marks)]
        {
            for span in &spans {
                self.write_range(thread, kind, span, RangeId::default());
            }
        }
    }

    /// Makes the call the launch of its operations, and fills in what they tell of it.
    fn join(
        &mut self,
        host: &HostCall,
        mut call: Call<Ticks>,
        words: &mut Vec<u64>,
    ) -> Call<Ticks> {
        let (profile, correlation) = (&self.profile, host.correlation);
        let first = profile.operations.partition_point(|op| op.correlation < correlation);
        // Where a driver's call shares the correlation of the one around it, the outer has them.
        let is_its = |(op, launch): &(&Operation, &Option<u32>)| {
            op.correlation == correlation && correlation.id != 0 && launch.is_none()
        };
        let count = profile.operations[first..]
            .iter()
            .zip(&self.launch_of[first..])
            .take_while(is_its)
            .count();
        // A graph's many operations say nothing of its launch's arguments.
        let only = profile.operations.get(first).filter(|_| count == 1);
        let work = only.map(|op| &profile.works.values[op.work as usize]);
        let facts = Facts {
            stream: work
                .map(|work| work.stream.id)
                .or_else(|| profile.waited_streams.get(&correlation).copied()),
            bytes: self.bytes(only.map_or(0, |op| op.bytes), correlation),
            work,
        };
        words.extend([host.status as u64, 0]);
        let name = (host.name, &*self.texts[host.name.0 as usize]);
        let (function, role) = self.functions.describe(name, facts, &mut self.writer.new, words);
        call.function = function;
        call.kernel = self.name(work.map(|work| work.kernel).unwrap_or_default());
        if count != 0 {
            self.launch_of[first..first + count].fill(Some(self.launches.len() as u32));
            self.launches.push((call, role));
        }
        call
    }

    fn bytes(&self, given: u64, correlation: Correlation) -> Option<u64> {
        (given != 0).then_some(given).or_else(|| self.profile.call_bytes.get(&correlation).copied())
    }

    /// Adds the queue and the device of each kind of work to the tables.
    fn place_works(&mut self) -> Vec<(DeviceId, QueueId)> {
        let (mut devices, mut queues) = (Distinct::default(), Distinct::default());
        let (profile, tables) = (&self.profile, &mut self.writer.new);
        let place = |&Work { stream, .. }: &Work| {
            let key = (stream.pid, stream.device);
            let (device, queue) =
                (DeviceId(devices.place(key) + 1), QueueId(queues.place(stream) + 1));
            tables.devices.entry(device).or_insert_with(|| {
                let unknown = Device { index: stream.device, ..Device::default() };
                let Device { name, pci, index, .. } =
                    profile.devices.get(&key).cloned().unwrap_or(unknown);
                // A machine's devices mostly share one name.
                let name = if name.is_empty() {
                    format!("GPU {index}")
                } else {
                    format!("{name} (GPU {index})")
                };
                Device { name, pci, index, uses_ticks: true, ..Device::default() }
            });
            tables.queues.insert(
                queue,
                Queue { device, handle: stream.id, context: stream.context, in_order: true },
            );
            (device, queue)
        };
        profile.works.values.iter().map(place).collect()
    }

    fn write_operations(&mut self) {
        let (places, operations) = (self.place_works(), take(&mut self.profile.operations));
        let mut order: Vec<usize> = (0..operations.len()).collect();
        order.sort_by_key(|&index| operations[index].start);
        let (mut unlaunched, mut early) = (0, 0);
        for (id, index) in (1..).zip(order) {
            let operation = &operations[index];
            let work = self.profile.works.values[operation.work as usize];
            let [start, end] =
                [operation.start, operation.end].map(|time| self.ticks(time.max(self.extent.0)));
            let launch = self.launch_of[index].map(|launch| self.launches[launch as usize]);
            let (mut call, role) = launch.unwrap_or((
                Call { function: NO_LAUNCH, start, end: start, ..Call::default() },
                Role::Other,
            ));
            unlaunched += u64::from(launch.is_none());
            // The tools' two clocks are often microseconds apart, and the device's times still count.
            if operation.is_timed() && start < call.start {
                early += 1;
                (call.start, call.end) = (start, start);
            }
            call.kernel = match (work.kind, role) {
                (OpKind::Copy, Role::Copy) | (OpKind::Fill, Role::Fill) => NameId::default(),
                (OpKind::Copy, _) => self.writer.name(b"memcpy"),
                (OpKind::Fill, _) => self.writer.name(b"memset"),
                _ => self.name(work.kernel),
            };
            let (device, queue) = places[operation.work as usize];
            let queued = DeviceNanos(call.end.min(start).0);
            let op = RawOp {
                queue,
                direction: work.direction,
                bytes: self.bytes(operation.bytes, operation.correlation).unwrap_or(0),
                host_memory: work.host_memory,
                dimensions: if work.grid[0] == 0 || work.block[0] == 0 { 0 } else { 3 },
                global_size: [0, 1, 2]
                    .map(|axis| u64::from(work.grid[axis]) * u64::from(work.block[axis])),
                local_size: work.block.map(u64::from),
                registers: work.registers,
                shared_bytes: work.shared_bytes,
                state: if operation.is_timed() { OpState::Finished } else { OpState::Untimed },
                times: DeviceTimes {
                    queued,
                    submitted: queued,
                    start: DeviceNanos(start.0),
                    end: DeviceNanos(end.0),
                },
                seen: end,
                ..RawOp::launched_by(&call, id, work.kind, call.end)
            };
            self.writer.op(device, op);
        }
        if unlaunched != 0 {
            add_no_launch(&mut self.writer.new);
            self.note(format!("device operations whose launch is not in the file: {unlaunched}. They count, and have no call site or range"));
        }
        if early != 0 {
            self.note(format!("device operations that start before their launch: {early}. The file's host and device clocks differ, so launch latencies are not to be trusted"));
        }
    }

    fn label_rank(&mut self) {
        let (tables, Some(rank)) = (&mut self.writer.new, self.profile.rank) else { return };
        let first = ProcessId(1);
        tables.ranks.extend(tables.processes.keys().chain([&first]).map(|&it| (it, rank)));
        tables.device_owners.extend(tables.devices.keys().map(|&device| (device, first)));
    }

    fn note(&mut self, text: String) {
        self.profile.notes.push(Note { text, missing: false });
    }

    fn finish(mut self) -> Vec<u8> {
        let (first, last) = self.extent;
        let (started, watermark) = (Nanos(self.ticks(first).0), self.ticks(last));
        let Profile { recording, notes, cut_short, .. } = self.profile;
        let started_unix_ns = recording.started_unix_ns.saturating_add_signed(first);
        self.writer.new.recording =
            Some(Recording { started, started_unix_ns, imported: true, ..recording });
        self.writer.new.notes.extend(notes);
        let (mut out, ending) = (Vec::new(), (!cut_short).then(Ending::default));
        // Ending in a commit of its own spares a second copy of the tables.
        self.writer.commit(&mut out, &Commit::<()>::default());
        Writer::bare_commit(&mut out, &Commit { watermark, ending, ..Commit::default() });
        out
    }
}
