//! All that is known of chosen events: for an operation, also its launch and its kernel's arguments.

use std::collections::{BTreeMap, BTreeSet};

use acceltrace_schema::{Arguments, Function, ParamRole, Role, Speller, Text};
use acceltrace_trace::{
    Call, FieldValue, Fields, FrameKind, Metric, NameId, OpKind, Phase, Range, RangeId,
    RuntimeEvent, StackId, Tables, TimedOp,
};
use rustc_hash::FxHashMap;
use serde::Serialize;

use crate::spans::Name;
use crate::table::Cell;
use crate::timeline::{Chunk, Spot, Timeline};
use crate::tracks::{Source, device_name};

/// How far back in its thread a launch's kernel arguments are looked for.
const LOOK_BACK_CALLS: u32 = 200_000;
/// What reading a chunk costs before its first call, in calls.
const CHUNK_COST: u32 = 500;

#[derive(Serialize)]
pub struct Detail {
    pub sections: Vec<Section>,
    /// The call that launched it.
    pub launch: Option<Spot>,
}

#[derive(Serialize)]
pub struct Section {
    title: String,
    fields: Vec<(String, Cell)>,
}

fn section<Key: ToString>(
    title: &str,
    fields: impl IntoIterator<Item = (Key, Cell)>,
) -> Option<Section> {
    let fields = fields.into_iter().filter(|(_, cell)| !matches!(cell, Cell::Empty));
    let fields: Vec<_> = fields.map(|(key, cell)| (key.to_string(), cell)).collect();
    (!fields.is_empty()).then(|| Section { title: title.into(), fields })
}

/// The operations that wait to hear of their launch, by its track and sequence number.
type Launches = FxHashMap<(u32, u64), Vec<Spot>>;

impl Timeline<'_> {
    pub fn details(&self, wanted: &BTreeSet<Spot>) -> BTreeMap<Spot, Detail> {
        let (mut details, mut launches) = (BTreeMap::new(), Launches::default());
        // The track and time of each event that is to be read.
        let mut times: BTreeSet<_> =
            wanted.iter().map(|spot| (spot.row >> 8, spot.start)).collect();
        let holds = |chunk: &Chunk, times: &BTreeSet<(u32, u64)>| {
            let on = |track| {
                times.range((track, chunk.first)..=(track, chunk.last.max(chunk.first))).next()
            };
            chunk.tracks.clone().any(|track| on(track).is_some())
        };
        let is_calls = |chunk: &&Chunk| chunk.frame.header.kind() == Some(FrameKind::Calls);
        let others: Vec<_> =
            self.chunks.iter().filter(|it| !is_calls(it) && holds(it, &times)).collect();
        for chunk in others {
            let (source, trace) =
                (&self.sources[chunk.rank], self.sources[chunk.rank].selection.trace);
            match chunk.frame.header.kind() {
                Some(FrameKind::DeviceOps) => trace.read_ops(chunk.frame, |ops| {
                    ops.each(&trace.catalog, |timed| {
                        let spot = Spot::of(source.place_op(timed));
                        if wanted.contains(&spot) && !details.contains_key(&spot) {
                            details.insert(spot, of_op(source.tables, timed));
                            let track = source.thread_track(timed.op.thread);
                            if timed.op.sequence != 0 {
                                launches.entry((track, timed.op.sequence)).or_default().push(spot);
                                times.insert((track, source.time(timed.op.launch_start)));
                            }
                        }
                    })
                }),
                Some(FrameKind::Ranges) => trace.read_ranges(chunk.frame, |range, metrics| {
                    let spot = Spot::of(source.place_range(range));
                    if wanted.contains(&spot) {
                        details.insert(spot, of_range(source.tables, range, metrics));
                    }
                }),
                Some(FrameKind::RuntimeEvents) => {
                    trace.read_runtime_events(chunk.frame, |event, fields| {
                        let spot = Spot::of(source.place_runtime_event(event));
                        if event.is_whole() && wanted.contains(&spot) {
                            details.insert(spot, of_runtime_event(source.tables, event, fields));
                        }
                    })
                }
                _ => None,
            };
        }

        let mut threads = BTreeMap::<u32, Vec<&Chunk>>::new();
        self.chunks
            .iter()
            .filter(is_calls)
            .for_each(|it| threads.entry(it.tracks.start).or_default().push(it));
        for (track, mut chunks) in threads {
            chunks.sort_by_key(|chunk| chunk.frame.offset);
            let (mut look_back, mut to_read) = (0u32, vec![false; chunks.len()]);
            for (chunk, to_read) in chunks.iter().zip(&mut to_read).rev() {
                let is_held = holds(chunk, &times);
                *to_read = is_held || look_back != 0;
                look_back = look_back
                    .saturating_sub(chunk.frame.header.events().saturating_add(CHUNK_COST));
                if is_held && !launches.is_empty() {
                    look_back = LOOK_BACK_CALLS;
                }
            }
            let mut reader =
                Thread { track, wanted, launches: &launches, settings: Settings::default() };
            for (chunk, to_read) in chunks.iter().zip(to_read) {
                if to_read {
                    reader.read(
                        &self.sources[chunk.rank],
                        chunk,
                        holds(chunk, &times),
                        &mut details,
                    );
                } else if !reader.settings.is_empty() {
                    reader.settings = Settings::default();
                }
            }
        }
        details
    }
}

/// The last call that set each argument, by the kernel's name and handle and then by index.
type Settings<'a> = FxHashMap<(NameId, u64), BTreeMap<u32, (&'a Function, Vec<u64>)>>;

struct Thread<'a> {
    track: u32,
    wanted: &'a BTreeSet<Spot>,
    launches: &'a Launches,
    settings: Settings<'a>,
}

impl<'a> Thread<'a> {
    fn read(
        &mut self,
        source: &Source<'a>,
        chunk: &Chunk,
        is_held: bool,
        details: &mut BTreeMap<Spot, Detail>,
    ) {
        let (tables, trace) = (source.tables, source.selection.trace);
        trace.read_calls(chunk.frame, |calls| {
            let functions = calls.totals.iter().map(|total| {
                let function = tables.functions.get(&total.function)?;
                Some((function, function.param_with(ParamRole::Kernel)))
            });
            let functions: Vec<_> = functions.collect();
            calls.each_placed_with_arguments(&trace.catalog.host_clock, |call, place, words| {
                let Some((function, kernel_param)) = functions[place] else { return };
                let arguments = Arguments { function, words };
                let kernel = kernel_param.map(|param| (call.kernel, arguments.param(param)));
                if let Some((param, kernel)) = kernel_param.zip(kernel)
                    && function.role == Role::Set
                    && !call.failed
                    && function.param_with(ParamRole::Argument).is_some()
                {
                    let indices = self.settings.entry(kernel).or_default();
                    let set = indices
                        .entry(arguments.param(param + 1) as u32)
                        .or_insert((function, Vec::new()));
                    set.0 = function;
                    words.clone_into(&mut set.1);
                }
                if !is_held {
                    return;
                }
                let spot = Spot::of(source.place_call(self.track, call));
                if self.wanted.contains(&spot) {
                    details.insert(spot, of_call(tables, call, arguments));
                }
                for op in self.launches.get(&(self.track, call.sequence)).into_iter().flatten() {
                    let Some(detail) = details.get_mut(op) else { continue };
                    let set =
                        kernel.and_then(|kernel| self.settings.get(&kernel)).into_iter().flatten();
                    let set = set.map(|(index, (function, words))| {
                        let value = function.param_with(ParamRole::Argument).unwrap_or(0);
                        (
                            index,
                            spelt(tables, Arguments { function, words }, |it| {
                                it.param(value, true)
                            }),
                        )
                    });
                    let title = format!("Launched by {}", function.name);
                    let more = [
                        section("Kernel arguments", set),
                        section(&title, parameters(tables, call, arguments)),
                    ];
                    detail.sections.splice(2..2, more.into_iter().flatten());
                    detail.launch = Some(spot);
                }
            })
        });
    }
}

fn spelt(tables: &Tables, arguments: Arguments, part: impl FnOnce(&mut Speller<Text>)) -> Cell {
    let mut text = String::new();
    part(&mut Speller::new(&mut text, &tables.sets, arguments));
    if text.is_empty() { Cell::Empty } else { Cell::Text(text) }
}

fn parameters<'a>(tables: &Tables, call: &Call, arguments: Arguments<'a>) -> Vec<(&'a str, Cell)> {
    let function = arguments.function;
    let given = function.params.iter().enumerate();
    let mut fields: Vec<_> = given
        .map(|(index, param)| {
            (&*param.name, spelt(tables, arguments, |it| it.param(index, call.returned)))
        })
        .collect();
    if call.returned && function.status.is_some() {
        fields.push(("result", spelt(tables, arguments, |it| it.status())));
    }
    if call.returned && function.returns.is_some() {
        fields.push(("returned", spelt(tables, arguments, |it| it.returned())));
    }
    for (index, name) in (function.params.len()..).zip(&function.attachments) {
        let text =
            arguments.pointee(index).map(|text| String::from_utf8_lossy(&text.bytes).into_owned());
        fields.push((name, Cell::maybe(text)));
    }
    fields
}

fn place(tables: &Tables, range: RangeId, stack: StackId) -> [Option<Section>; 2] {
    let ranges = tables.range_names(range).into_iter().map(|name| ("", Cell::Text(name)));
    let site = tables.site(stack);
    let frames = tables.frames_of(stack).map(|frame| {
        let is_site = site.is_some_and(|site| std::ptr::eq(site, frame));
        let has_place = frame.file.is_some() || frame.module.is_some();
        let text = if has_place { frame.in_full() } else { frame.to_string() };
        (if is_site { "site" } else { "" }, Cell::Text(text))
    });
    [section("Ranges", ranges), section("Stack", frames)]
}

/// The first two sections are what it is, and how it went.
fn of_op(tables: &Tables, timed: &TimedOp) -> Detail {
    let (op, times) = (&timed.op, timed.sound_times());
    let what = [
        ("name", Cell::text(Name::of_op(op.kernel, op.function).text(tables))),
        ("device", Cell::Text(device_name(tables, timed.device))),
        ("global size", Cell::sizes(op.global_size())),
        ("group size", Cell::sizes(op.local_size())),
        ("registers", Cell::unless_zero(Cell::Count, op.registers.into())),
        ("shared memory", Cell::unless_zero(Cell::Bytes, op.shared_bytes.into())),
        ("size", Cell::unless_zero(Cell::Bytes, op.bytes)),
        ("direction", Cell::maybe(op.direction.map(|it| it.name().replace('_', " ")))),
    ];
    let state = if timed.impossible { "impossible times" } else { op.state.name() };
    let after_launch =
        times.filter(|_| op.sequence != 0).map(|times| times.start.since(op.launch_start));
    let how = [
        ("state", Cell::text(state)),
        ("error", Cell::maybe(Some(op.status).filter(|&status| status != 0))),
        ("start after launch", after_launch.map_or(Cell::Empty, Cell::Time)),
        ("rate", Cell::rate(op.bytes, times.map_or(0, |times| times.end.since(times.start)))),
    ];
    let title = match op.kind {
        OpKind::Kernel => "Kernel",
        OpKind::Copy => "Copy",
        OpKind::Fill => "Fill",
        OpKind::Other => "Command",
    };
    let sections = [section(title, what), section("Run", how)]
        .into_iter()
        .chain(place(tables, op.range, op.stack));
    Detail { sections: sections.flatten().collect(), launch: None }
}

fn of_call(tables: &Tables, call: &Call, arguments: Arguments) -> Detail {
    let what = [
        ("name", Cell::text(&arguments.function.name)),
        ("kernel", tables.name(call.kernel).map_or(Cell::Empty, Cell::kernel)),
        ("state", Cell::maybe((!call.returned).then_some("never returned"))),
    ];
    let own = [section("Call", what), section("Arguments", parameters(tables, call, arguments))];
    Detail {
        sections: own.into_iter().chain(place(tables, call.range, call.stack)).flatten().collect(),
        launch: None,
    }
}

fn of_runtime_event(tables: &Tables, event: &RuntimeEvent, fields: Fields) -> Detail {
    let what = [
        ("kind", Cell::maybe(tables.name(event.kind))),
        ("name", tables.name(event.name).map_or(Cell::Empty, Cell::kernel)),
        ("site", Cell::maybe(event.site(fields, tables))),
        ("state", Cell::maybe((event.phase == Phase::Unended).then_some("never ended"))),
    ];
    let fields = fields.shown().map(|(name, value)| {
        let mut spelt = String::new();
        match value {
            FieldValue::Text(text) => spelt.push_str(text),
            _ => value.spell::<Text>(&mut spelt),
        }
        (name, Cell::Text(spelt))
    });
    let own = [section("Runtime event", what), section("Fields", fields)];
    let sections = own.into_iter().chain(place(tables, event.range, event.stack));
    Detail { sections: sections.flatten().collect(), launch: None }
}

fn of_range(tables: &Tables, range: &Range, metrics: &[Metric]) -> Detail {
    let what = [
        ("name", Cell::Text(Name::Range(range.path).text(tables))),
        ("state", Cell::maybe((!range.ended).then_some("never ended"))),
    ];
    let metrics = metrics.iter().filter(|metric| metric.value.is_finite());
    let metrics = metrics
        .map(|metric| (tables.name(metric.name).unwrap_or_default(), Cell::Number(metric.value)));
    let parent = tables.ranges.get(&range.path).map(|path| path.parent).unwrap_or_default();
    let own = [section("Range", what), section("Metrics", metrics)];
    Detail {
        sections: own.into_iter().chain(place(tables, parent, StackId(0))).flatten().collect(),
        launch: None,
    }
}
