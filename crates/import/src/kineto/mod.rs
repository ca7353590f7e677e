//! The JSON that the PyTorch profiler writes through Kineto, on NVIDIA's and AMD's GPUs.

mod decimal;
mod event;
mod scanner;
mod window;

use acceltrace_trace::{Device, Direction, HostMemory, OpKind};

use crate::ImportError;
use crate::profile::{Correlation, HostCall, Operation, Profile, Span, Stream, TextId, Time, Work};
use crate::source::Source;
use event::{Args, Event, Field};
use window::{Stop, Window};

#[derive(Clone, Copy)]
enum Category {
    Call,
    Range,
    PythonFrame,
    Work(OpKind),
    /// A wait, as the device saw it.
    Wait,
}

/// The capitalised names are those of PyTorch 1.
fn category_of(name: &str) -> Option<Category> {
    Some(match name {
        "cuda_runtime" | "cuda_driver" | "xpu_runtime" | "Runtime" => Category::Call,
        "cpu_op" | "user_annotation" | "Operator" => Category::Range,
        "python_function" => Category::PythonFrame,
        "kernel" | "Kernel" => Category::Work(OpKind::Kernel),
        "gpu_memcpy" | "Memcpy" => Category::Work(OpKind::Copy),
        "gpu_memset" | "Memset" => Category::Work(OpKind::Fill),
        "cuda_sync" => Category::Wait,
        _ => return None,
    })
}

#[derive(Default)]
struct Reader {
    profile: Profile,
    /// The file has a key that only Kineto writes.
    has_signature: bool,
    has_event_list: bool,
    untimed_events: u64,
}

pub fn read(source: Source) -> Result<Profile, ImportError> {
    let mut reader = Reader::default();
    let cut_short = match Window::over(source, |window| reader.read_document(window)) {
        Ok(()) => false,
        Err(Stop::CutShort) => true,
        Err(Stop::Failed(error)) => return Err(error),
    };
    let Reader { mut profile, has_signature, has_event_list, untimed_events } = reader;
    let is_kinetos =
        if cut_short { has_signature || has_event_list } else { has_signature && has_event_list };
    match (profile.is_empty(), untimed_events) {
        (true, 0) if is_kinetos => {}
        (true, 0) if cut_short => {
            return Err(ImportError::Unsupported(
                "JSON that is cut short before any PyTorch profiler event",
                "Copy or export it again",
            ));
        }
        (true, 0) => return Err(ImportError::OtherJson),
        (true, _) => {
            return Err(ImportError::Unsupported(
                "a trace whose events have no `ts` and `dur` in microseconds",
                "Export it again",
            ));
        }
        (false, 0) => {}
        (false, count) => profile.note_missing(format!(
            "events left out for want of a readable `ts` and `dur`: {count}"
        )),
    }
    // Without a host's name, the rank keeps GPU 0 of one node apart from GPU 0 of the next.
    if let Some(rank) = profile.rank.filter(|_| profile.recording.host.is_empty()) {
        profile.recording.host = format!("rank {rank}");
    }
    profile.recording.recorder = "PyTorch profiler".into();
    Ok(Profile { cut_short, ..profile })
}

impl Reader {
    fn read_document(&mut self, window: &mut Window) -> Result<(), Stop> {
        if window.take(|scanner| scanner.peek())? == b'[' {
            self.read_events(window)?;
        } else {
            window.each_member(*b"{}", |window| {
                let key = window.take(|scanner| Ok(scanner.key()?.text().into_owned()))?;
                if key == "exportedBy" && !self.has_signature {
                    let what = "a timeline that acceltrace exported";
                    return Err(Stop::Failed(ImportError::Unsupported(
                        what,
                        "Give the trace that it came from",
                    )));
                }
                if key == "traceEvents" {
                    self.has_event_list = true;
                    return self.read_events(window);
                }
                window.take(|scanner| scanner.value().map(|value| self.add_setting(&key, value)))
            })?;
        }
        match window.take(|scanner| scanner.peek()) {
            Ok(_) => Err(window.invalid("more follows the end of the trace")),
            Err(Stop::CutShort) => Ok(()),
            Err(failure) => Err(failure),
        }
    }

    fn read_events(&mut self, window: &mut Window) -> Result<(), Stop> {
        window.each_member(*b"[]", |window| {
            window.take(|scanner| {
                let mut event = Event::default();
                event.scan(scanner).map(|()| self.add_event(&event))
            })
        })
    }

    fn add_setting(&mut self, key: &str, value: Field) {
        let recording = &mut self.profile.recording;
        match key {
            "schemaVersion" => self.has_signature = true,
            "baseTimeNanoseconds" => recording.started_unix_ns = value.number().unwrap_or(0),
            "host_name" => recording.host = value.text().into(),
            "distributedInfo" => self.profile.rank = value.members().rank.number(),
            "deviceProperties" => {
                for (place, device) in (0..).zip(value.elements().map(Field::members)) {
                    let (index, name) =
                        (device.id.number().unwrap_or(place), device.name.text().into());
                    self.profile
                        .devices
                        .insert((0, index), Device { name, index, ..Device::default() });
                }
            }
            _ => {}
        }
    }

    fn add_event(&mut self, event: &Event) {
        let Some(category) = category_of(&event.category.text()) else {
            return self.add_metadata(event);
        };
        let (start, end) = match (&*event.phase.text(), times_of(event)) {
            ("X", Some(times)) => times,
            ("X" | "B" | "", _) => return self.untimed_events += 1,
            _ => return,
        };
        let (profile, name) = (&mut self.profile, event.name.text());
        let thread = || (event.pid.id(), event.tid.id());
        let mut span = || Span {
            start,
            end: end.max(start),
            name: profile.texts.id(&name),
            domain: TextId::default(),
        };
        match category {
            Category::Range => {
                let span = span();
                profile.thread(thread()).nested_ranges.push(span);
            }
            Category::PythonFrame => {
                let span = span();
                profile.thread(thread()).python_frames.push(span);
            }
            Category::Call => {
                let (Span { end, name, .. }, args) = (span(), &event.args);
                let correlation = correlation_of(args);
                let bytes = args.bytes.number::<u64>();
                profile.call_bytes.extend(
                    bytes.filter(|_| correlation.id != 0).map(|bytes| (correlation, bytes)),
                );
                profile.thread(thread()).calls.push(HostCall {
                    start,
                    end,
                    correlation,
                    name,
                    status: 0,
                });
            }
            Category::Work(kind) => {
                let args = &event.args;
                let work = work_of(kind, event, args, profile);
                profile.operations.push(Operation {
                    start,
                    end,
                    correlation: correlation_of(args),
                    bytes: args.bytes.number().unwrap_or(0),
                    work: profile.works.place(work),
                });
            }
            Category::Wait if name == "Stream Sync" => {
                let args = &event.args;
                profile
                    .waited_streams
                    .extend(args.stream.number().map(|stream: u64| (correlation_of(args), stream)));
            }
            Category::Wait => {}
        }
    }

    fn add_metadata(&mut self, event: &Event) {
        if event.phase.text() != "M" {
            return;
        }
        let (pid, name) = (event.pid.id(), event.args.name.text().into());
        match &*event.name.text() {
            "process_name" => self.profile.process_names.insert(pid, name),
            "thread_name" => self.profile.thread_names.insert((pid, event.tid.id()), name),
            _ => None,
        };
    }
}

fn times_of(event: &Event) -> Option<(Time, Time)> {
    let start = event.time.nanos()?;
    Some((start, start.checked_add(event.duration.nanos()?)?))
}

fn correlation_of(args: &Args) -> Correlation {
    Correlation { pid: 0, id: args.correlation.id() }
}

fn work_of(kind: OpKind, event: &Event, args: &Args, profile: &mut Profile) -> Work {
    let stream = Stream {
        pid: 0,
        device: args.device.number().unwrap_or_else(|| event.pid.id()),
        context: args.context.number().unwrap_or(0),
        id: args.stream.number().unwrap_or_else(|| event.tid.id().into()),
    };
    let (name, work) = (event.name.text(), Work::new(kind, stream));
    if kind == OpKind::Kernel {
        return Work {
            kernel: profile.texts.id(&name),
            grid: args.grid.sizes(),
            block: args.block.sizes(),
            registers: args.registers.number().unwrap_or(0),
            shared_bytes: args.shared_bytes.number().unwrap_or(0),
            ..work
        };
    }
    // Such as `Memcpy DtoH (Device -> Pinned)`. An array is on the device, and so is a peer.
    let direction = match name.split(' ').nth(1).map(str::as_bytes) {
        Some(b"HtoH") => Some(Direction::HostToHost),
        Some([b'H', b't', b'o', _]) => Some(Direction::HostToDevice),
        Some([_, b't', b'o', b'H']) => Some(Direction::DeviceToHost),
        Some([_, b't', b'o', _]) => Some(Direction::DeviceToDevice),
        _ => None,
    };
    let host_memory = [("Pageable", HostMemory::Pageable), ("Pinned", HostMemory::Pinned)]
        .into_iter()
        .find_map(|(word, memory)| name.contains(word).then_some(memory));
    Work { direction, host_memory: host_memory.unwrap_or(HostMemory::Unknown), ..work }
}
