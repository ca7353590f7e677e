//! Turns the records in rings into a trace's events and tables.

use std::path::PathBuf;

use acceltrace_ring::record::{self, Body, Head};
use acceltrace_schema::{Arguments, Function, FunctionId, ParamRole, Role, api_of};
use acceltrace_trace::{
    Audit, Call, Device, DeviceId, DeviceKind, Filter, NameId, Note, OpState, Process, ProcessId,
    Queue, QueueId, RawOp, Thread, ThreadId, Ticks, Writer,
};
use rustc_hash::{FxHashMap, FxHashSet};
use serde::{Deserialize, Serialize};

use crate::clocks::Clocks;
use crate::dumps;
use crate::kernels::{Kernels, Naming};
use crate::launches::Launches;

/// A refused call may have claimed far more than its pointer had behind it, and what lay beyond
/// (on the stack, the environment) has no place in a trace.
const WORDS_KEPT_OF_A_REFUSED_ARRAY: usize = 8;

/// Where one thread's ring stands between records.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct OpenCalls {
    thread: ThreadId,
    /// How many calls the thread has begun.
    begun: u64,
    /// Outermost first, each with the start of its words.
    calls: Vec<(Call<Ticks>, usize)>,
    words: Vec<u64>,
}

impl OpenCalls {
    pub fn iter(&self) -> impl Iterator<Item = (&Call<Ticks>, &[u64])> {
        let ends = self.calls.iter().skip(1).map(|(_, start)| *start).chain([self.words.len()]);
        self.calls.iter().zip(ends).map(|((call, start), end)| (call, &self.words[*start..end]))
    }

    /// For when records were lost, so that nothing can be said of these calls.
    pub fn forget(&mut self) {
        self.calls.clear();
        self.words.clear();
    }
}

#[derive(Clone, Copy)]
struct Known {
    function: &'static Function,
    kernel_param: Option<usize>,
}

pub struct Decoder {
    pub writer: Writer,
    pub kernels: Kernels,
    pub launches: Launches,
    pub clocks: Clocks,
    pub audit: Audit,
    filter: Filter,
    /// With a filter on kernels, those that pass.
    kept_kernels: Option<FxHashSet<NameId>>,
    /// The functions that have been called, by id.
    known: Vec<Option<Known>>,
    devices_of_queues: FxHashMap<QueueId, DeviceId>,
    dump_folder: Option<PathBuf>,
}

impl Decoder {
    pub fn new(
        writer: Writer,
        clocks: Clocks,
        filter: Filter,
        trace: Option<&std::path::Path>,
    ) -> Self {
        let tables = writer.written();
        let passing =
            tables.names.iter().filter(|(_, name)| filter.keeps_kernel(name)).map(|(id, _)| *id);
        Self {
            kept_kernels: (!filter.kernels.is_empty()).then(|| passing.collect()),
            devices_of_queues: tables
                .queues
                .iter()
                .map(|(id, queue)| (*id, queue.device))
                .collect(),
            writer,
            kernels: Kernels::default(),
            launches: Launches::default(),
            clocks,
            audit: Audit::default(),
            filter,
            known: Vec::new(),
            dump_folder: trace.map(dumps::folder_for),
        }
    }

    pub fn note(&mut self, text: impl Into<String>, missing: bool) {
        let note = Note { text: text.into(), missing };
        if !self.writer.written().notes.contains(&note) {
            self.writer.new.notes.insert(note);
        }
    }

    /// Takes one record. One that makes no sense is counted as dropped.
    #[inline(always)]
    pub fn take(&mut self, process: ProcessId, open: &mut OpenCalls, head: Head, words: &[u64]) {
        let understood = match head.kind() {
            record::ENTER => self.enter(process, open, head, words),
            record::POINTEE => Self::pointee(open, head, words),
            record::EXIT => self.exit(process, open, head, words),
            _ => self.take_rarer(process, open, head, words),
        };
        self.audit.dropped_records += u64::from(understood.is_none());
    }

    #[inline(always)]
    fn known(&mut self, id: FunctionId) -> Option<Known> {
        self.known.get(id.0 as usize).copied().flatten().or_else(|| self.learn(id))
    }

    #[cold]
    fn learn(&mut self, id: FunctionId) -> Option<Known> {
        let api = api_of(id)?;
        let function = api.function(id)?;
        for set in api.sets_of(function) {
            if !self.writer.written().sets.contains_key(&set.id) {
                self.writer.new.sets.entry(set.id).or_insert_with(|| set.clone());
            }
        }
        self.writer.new.functions.insert(id, function.clone());
        self.known.resize(self.known.len().max(id.0 as usize + 1), None);
        Some(
            *self.known[id.0 as usize]
                .insert(Known { function, kernel_param: function.param_with(ParamRole::Kernel) }),
        )
    }

    #[inline(always)]
    fn enter(
        &mut self,
        process: ProcessId,
        open: &mut OpenCalls,
        head: Head,
        words: &[u64],
    ) -> Option<()> {
        let (function, (&ticks, params)) = (FunctionId(head.value()), words.split_first()?);
        let kernel = self.known(function)?.kernel_param.and_then(|index| params.get(index));
        open.begun += 1;
        let call = Call {
            function,
            thread: open.thread,
            sequence: open.begun,
            start: Ticks(ticks),
            end: Ticks(ticks),
            returned: false,
            stack: Default::default(),
            range: Default::default(),
            failed: false,
            depth: open.calls.len() as u32,
            parent: open.calls.last().map_or(0, |(parent, _)| parent.sequence),
            kernel: kernel
                .map_or(NameId(0), |&handle| self.kernels.name_at(process, handle, Ticks(ticks))),
        };
        open.calls.push((call, open.words.len()));
        open.words.extend_from_slice(&[0; Arguments::FIRST_PARAM]);
        open.words.extend_from_slice(params);
        Some(())
    }

    #[inline(always)]
    fn pointee(open: &mut OpenCalls, head: Head, words: &[u64]) -> Option<()> {
        let length = head.value() & !record::CUT;
        (!open.calls.is_empty() && length.div_ceil(8) as usize == words.len()).then_some(())?;
        open.words.push(Arguments::pointee_header(
            head.small(),
            length,
            head.value() & record::CUT != 0,
        ));
        match words {
            [word] => open.words.push(*word),
            _ => open.words.extend_from_slice(words),
        }
        Some(())
    }

    #[inline(always)]
    fn exit(
        &mut self,
        process: ProcessId,
        open: &mut OpenCalls,
        head: Head,
        words: &[u64],
    ) -> Option<()> {
        let (&[ticks, returned], (mut call, start)) =
            (<&[u64; 2]>::try_from(words).ok()?, open.calls.pop()?);
        if head.small() != record::UNWOUND {
            // Counters of different cores may be a few ticks apart.
            (call.end, call.returned, call.failed) =
                (Ticks(ticks).max(call.start), true, head.small() == record::FAILED);
        }
        if returned != 0 && self.known(call.function)?.function.role == Role::CreateKernel {
            call.kernel = self.kernels.name_at(process, returned, call.end);
        }
        let arguments = &mut open.words[start..];
        (arguments[Arguments::STATUS], arguments[Arguments::RETURNED]) =
            (head.value() as i32 as u64, returned);
        if call.failed | !call.returned | self.filter.failed_only | self.kept_kernels.is_some() {
            self.write_unusual(&call, arguments);
        } else {
            self.writer.call(&call, arguments);
        }
        open.words.truncate(start);
        Some(())
    }

    fn keeps(&self, kernel: NameId, went_wrong: bool) -> bool {
        (went_wrong || !self.filter.failed_only)
            && self.kept_kernels.as_ref().is_none_or(|kept| kept.contains(&kernel))
    }

    #[inline(never)]
    fn write_unusual(&mut self, call: &Call<Ticks>, words: &[u64]) {
        match self.known(call.function) {
            _ if call.returned && !self.keeps(call.kernel, call.failed) => {
                self.audit.filtered_calls += 1
            }
            Some(Known { function, .. }) if call.failed => {
                self.writer.call(
                    call,
                    &Arguments { function, words }.shortened(WORDS_KEPT_OF_A_REFUSED_ARRAY),
                );
            }
            _ => self.writer.call(call, words),
        }
    }

    /// Writes the calls that a thread which has ended never returned from.
    pub fn end_thread(&mut self, open: &mut OpenCalls) {
        for (call, words) in open.iter() {
            self.write_unusual(call, words);
        }
        open.forget();
        self.writer.end_thread();
    }

    pub fn end_process(&mut self, process: ProcessId) {
        self.kernels.forget(process);
        for op in self.launches.abandon(process) {
            self.write_op(op);
        }
    }

    fn write_op(&mut self, op: RawOp) {
        let device = self.devices_of_queues.get(&op.queue).copied().unwrap_or_default();
        if op.state == OpState::Finished {
            self.clocks.observe(device, &op);
        }
        if self.keeps(op.kernel, matches!(op.state, OpState::Failed | OpState::Unfinished)) {
            self.writer.op(device, op);
        }
    }

    #[inline(never)]
    fn take_rarer(
        &mut self,
        process: ProcessId,
        open: &mut OpenCalls,
        head: Head,
        words: &[u64],
    ) -> Option<()> {
        let over = match head.kind() {
            record::Launch::KIND => self.launches.launch(
                process,
                &open.calls.last()?.0,
                record::Launch::parse(head, words)?.0,
            ),
            record::Finish::KIND => {
                self.launches.finish(process, record::Finish::parse(head, words)?.0)
            }
            _ => return self.define(process, open, head, words),
        };
        over.into_iter().for_each(|op| self.write_op(op));
        Some(())
    }

    #[cold]
    fn define(
        &mut self,
        process: ProcessId,
        open: &mut OpenCalls,
        head: Head,
        words: &[u64],
    ) -> Option<()> {
        let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
        let new = &mut self.writer.new;
        match head.kind() {
            record::Thread::KIND => {
                let (thread, name) = record::Thread::parse(head, words)?;
                new.threads.insert(
                    ThreadId(thread.id),
                    Thread { process, tid: thread.tid, name: text(name) },
                );
                self.end_thread(open);
                *open = OpenCalls { thread: ThreadId(thread.id), ..OpenCalls::default() };
            }
            record::Process::KIND => {
                let (described, name) = record::Process::parse(head, words)?;
                new.processes
                    .insert(process, Process { pid: described.pid as u32, name: text(name) });
            }
            record::Device::KIND => {
                let (device, name) = record::Device::parse(head, words)?;
                let [domain, bus, slot, function] = device.pci;
                let pci = (device.has_pci != 0)
                    .then(|| format!("{domain:04x}:{bus:02x}:{slot:02x}.{function:x}"));
                // The same card has another place in the list when others are hidden from a process.
                let index = if pci.is_some() { 0 } else { device.index };
                let kind = DeviceKind::from_code(device.kind.into()).unwrap_or_default();
                new.devices.insert(
                    DeviceId(device.id),
                    Device { name: text(name), pci, index, kind, uses_ticks: false },
                );
            }
            record::Queue::KIND => {
                let &record::Queue { id, device, handle, context, in_order } =
                    record::Queue::parse(head, words)?.0;
                new.queues.insert(
                    QueueId(id),
                    Queue { device: DeviceId(device), handle, context, in_order: in_order != 0 },
                );
                self.devices_of_queues.insert(QueueId(id), DeviceId(device));
            }
            record::KernelName::KIND => {
                let (kernel, name) = record::KernelName::parse(head, words)?;
                let id = self.writer.name(name);
                self.kernels.add(Naming(process, kernel.handle, Ticks(kernel.since), id));
                if let Some(kept) =
                    self.kept_kernels.as_mut().filter(|_| self.filter.keeps_kernel(&text(name)))
                {
                    kept.insert(id);
                }
            }
            record::Note::KIND => {
                let (note, said) = record::Note::parse(head, words)?;
                self.note(text(said), note.missing != 0);
            }
            record::Dump::KIND => {
                let ((piece, bytes), folder) =
                    (record::Dump::parse(head, words)?, self.dump_folder.as_ref()?);
                if let Err(error) = dumps::write(folder, process, piece, bytes) {
                    self.note(
                        format!("kernels could not be kept in {}: {error}", folder.display()),
                        true,
                    );
                }
            }
            _ => return None,
        }
        Some(())
    }
}
