//! A chunk of one thread's calls, in the order that they returned.
//!
//! ```text
//! totals      for each function: id, returned, failed, ticks in all, bytes of arguments
//! functions   the function's place in the totals, times two, plus one if the call has extras
//! gaps        from the previous call's end to this one's start
//! durations
//! extras      flags, then the fields that they announce
//! arguments   function by function; each call as its difference from that function's last
//! ```

use acceltrace_schema::FunctionId;

use crate::columns::{BLOCK, Cursor, Packed, near, pack, pack_noise, put, put_near};
use crate::frame::{self, Extent};
use crate::{
    Call, Damaged, FrameKind, Header, HostClock, NameId, RangeId, StackId, ThreadId, Ticks, limits,
};

const FAILED: u64 = 1;
const KERNEL: u64 = 2;
const NESTED: u64 = 4;
/// The sequence number is not one more than the last.
const JUMP: u64 = 8;
const UNFINISHED: u64 = 16;
const STACK: u64 = 32;
/// The range is not that of the call before.
const RANGE: u64 = 64;

const MOST_CALLS: u32 = 1 << 16;
const MOST_ARGUMENT_BYTES: usize = 2 << 20;

#[derive(Clone, Copy, Debug, Default)]
pub struct CallTotal {
    pub function: FunctionId,
    pub returned: u64,
    pub failed: u64,
    pub ticks: u64,
}

#[derive(Default)]
struct Slot {
    total: CallTotal,
    last_words: Vec<u64>,
    arguments: Vec<u8>,
}

#[derive(Default)]
pub struct CallEncoder {
    /// One more than each function's place in `slots`, by id.
    places: Vec<u16>,
    /// Only the first `used` count; the rest are kept for their memory.
    slots: Vec<Slot>,
    used: usize,
    functions: Vec<u8>,
    gaps: Vec<u8>,
    durations: Vec<u8>,
    extras: Vec<u8>,
    argument_bytes: usize,
    extent: Extent,
    last_end: u64,
    last_sequence: u64,
    last_range: RangeId,
}

impl CallEncoder {
    /// All calls up to the next `finish` have to be one thread's, and ids have to be small.
    #[inline(always)]
    pub fn push(&mut self, call: &Call<Ticks>, outcome: [u64; 2], given: &[u64]) {
        let place = match self.places.get(call.function.0 as usize) {
            Some(&place) if place != 0 => usize::from(place) - 1,
            _ => self.add_slot(call.thread, call.function),
        };
        let flags = (u64::from(call.failed) * FAILED)
            | (u64::from(call.kernel.0 != 0) * KERNEL)
            | (u64::from(call.depth != 0) * NESTED)
            | (u64::from(call.sequence != self.last_sequence.wrapping_add(1)) * JUMP)
            | (u64::from(!call.returned) * UNFINISHED)
            | (u64::from(call.stack.0 != 0) * STACK)
            | (u64::from(call.range != self.last_range) * RANGE);
        put(&mut self.functions, (place as u64) << 1 | u64::from(flags != 0));
        put_near(&mut self.gaps, call.start.0, self.last_end);
        let duration = call.end.0.wrapping_sub(call.start.0);
        put(&mut self.durations, duration);
        if flags != 0 {
            self.push_extras(call, flags);
        }
        (self.last_end, self.last_sequence) = (call.end.0, call.sequence);
        self.extent.events += 1;
        self.extent.first = self.extent.first.min(call.start.0);
        self.extent.last = self.extent.last.max(call.end.0);

        let slot = &mut self.slots[place];
        slot.total.returned += u64::from(call.returned);
        slot.total.failed += u64::from(call.failed);
        slot.total.ticks = slot.total.ticks.wrapping_add(duration);
        self.argument_bytes +=
            put_difference(&mut slot.arguments, &mut slot.last_words, outcome, given);
    }

    #[cold]
    fn add_slot(&mut self, thread: ThreadId, function: FunctionId) -> usize {
        if self.used == 0 {
            self.extent = Extent { source: thread.0, first: u64::MAX, ..Extent::default() };
        }
        if self.used == self.slots.len() {
            self.slots.push(Slot::default());
        }
        self.slots[self.used].total = CallTotal { function, ..CallTotal::default() };
        self.used += 1;
        self.places.resize(self.places.len().max(function.0 as usize + 1), 0);
        self.places[function.0 as usize] = self.used as u16;
        self.used - 1
    }

    #[inline(always)]
    fn push_extras(&mut self, call: &Call<Ticks>, flags: u64) {
        put(&mut self.extras, flags);
        if flags & JUMP != 0 {
            put_near(&mut self.extras, call.sequence, self.last_sequence);
        }
        if flags & NESTED != 0 {
            put(&mut self.extras, call.depth.into());
            put_near(&mut self.extras, call.parent, call.sequence);
        }
        if flags & KERNEL != 0 {
            put(&mut self.extras, call.kernel.0.into());
        }
        if flags & STACK != 0 {
            put(&mut self.extras, call.stack.0.into());
        }
        if flags & RANGE != 0 {
            put_near(&mut self.extras, call.range.0.into(), self.last_range.0.into());
            self.last_range = call.range;
        }
        self.extent.incomplete += u32::from(!call.returned);
    }

    #[inline(always)]
    pub fn is_full(&self) -> bool {
        self.extent.events >= MOST_CALLS || self.argument_bytes >= MOST_ARGUMENT_BYTES
    }

    /// Appends the chunk, if there is anything in it, and starts a new one.
    pub fn finish(&mut self, out: &mut Vec<u8>) {
        if self.used == 0 {
            return;
        }
        let (mut totals, mut arguments) = (Vec::new(), Vec::with_capacity(self.argument_bytes));
        for slot in &mut self.slots[..self.used] {
            let CallTotal { function, returned, failed, ticks } = slot.total;
            for value in [function.0.into(), returned, failed, ticks, slot.arguments.len() as u64] {
                put(&mut totals, value);
            }
            arguments.append(&mut slot.arguments);
            slot.arguments.shrink_to(MOST_CALLS as usize);
            slot.last_words.clear();
            self.places[function.0 as usize] = 0;
        }
        frame::write(out, FrameKind::Calls, std::mem::take(&mut self.extent), |out| {
            pack(out, &totals);
            pack(out, &self.functions);
            pack_noise(out, &self.gaps);
            pack_noise(out, &self.durations);
            pack(out, &self.extras);
            pack(out, &arguments);
        });
        [&mut self.functions, &mut self.gaps, &mut self.durations, &mut self.extras]
            .into_iter()
            .for_each(Vec::clear);
        (self.used, self.argument_bytes, self.last_end, self.last_sequence) = (0, 0, 0, 0);
        self.last_range = RangeId::default();
    }
}

/// Zero for the same words again. Otherwise one more than their number, and for each 64 of them
/// a mask of those that changed, and how far each moved. Gives the bytes that it took.
#[inline(always)]
fn put_difference(
    out: &mut Vec<u8>,
    last: &mut Vec<u64>,
    outcome: [u64; 2],
    given: &[u64],
) -> usize {
    let (before, resized) = (out.len(), last.len() != 2 + given.len());
    if resized {
        last.resize(2 + given.len(), 0);
    }
    let (first, further) = given.split_at(given.len().min(62));
    let (old_first, old_further) = last.split_at_mut(2 + first.len());
    let changed = changes(&old_first[2..], first) << 2 | changes(&old_first[..2], &outcome);
    if changed == 0 && !resized && further.is_empty() {
        out.push(0);
        return 1;
    }
    put(out, given.len() as u64 + 3);
    put(out, changed);
    put_moves(out, changed & 3, old_first, &outcome);
    put_moves(out, changed >> 2, &mut old_first[2..], first);
    if !further.is_empty() {
        put_further(out, old_further, further);
    }
    out.len() - before
}

#[cold]
fn put_further(out: &mut Vec<u8>, last: &mut [u64], words: &[u64]) {
    for (old, new) in last.chunks_mut(64).zip(words.chunks(64)) {
        let changed = changes(old, new);
        put(out, changed);
        put_moves(out, changed, old, new);
    }
}

#[inline(always)]
fn changes(old: &[u64], new: &[u64]) -> u64 {
    old.iter().zip(new).rev().fold(0, |mask, (old, new)| 2 * mask + u64::from(old != new))
}

#[inline(always)]
fn put_moves(out: &mut Vec<u8>, mut changed: u64, old: &mut [u64], new: &[u64]) {
    while changed != 0 {
        let index = changed.trailing_zeros() as usize;
        put_near(out, new[index], std::mem::replace(&mut old[index], new[index]));
        changed &= changed - 1;
    }
}

#[inline(always)]
fn take_difference(
    from: &mut Cursor,
    words: &mut Vec<u64>,
    spare: &mut usize,
) -> Result<(), Damaged> {
    let Some(count) = from.take()?.checked_sub(1) else { return Ok(()) };
    if count as usize != words.len() {
        *spare =
            spare.checked_sub((count as usize).saturating_sub(words.capacity())).ok_or(Damaged)?;
        words.reserve_exact((count as usize).saturating_sub(words.len()));
        words.resize(count as usize, 0);
    }
    for group in words.chunks_mut(64) {
        let mut changed = from.take()?;
        while changed != 0 {
            let word = group.get_mut(changed.trailing_zeros() as usize).ok_or(Damaged)?;
            *word = from.take_near(*word)?;
            changed &= changed - 1;
        }
    }
    Ok(())
}

pub struct CallChunk<'a> {
    header: Header,
    pub totals: Vec<CallTotal>,
    argument_lengths: Vec<u64>,
    columns: [Packed<'a>; 5],
}

impl<'a> CallChunk<'a> {
    pub fn parse(header: Header, payload: &'a [u8]) -> Result<Self, Damaged> {
        let mut payload = Cursor(payload);
        let listed = payload.take_numbers(5 * limits::EVENTS as usize)?.unpack()?;
        let mut chunk = Self {
            header,
            totals: Vec::new(),
            argument_lengths: Vec::new(),
            columns: Default::default(),
        };
        let mut listed = Cursor(&listed);
        while !listed.0.is_empty() {
            let function = FunctionId(listed.take()? as u32);
            chunk.totals.push(CallTotal {
                function,
                returned: listed.take()?,
                failed: listed.take()?,
                ticks: listed.take()?,
            });
            chunk.argument_lengths.push(listed.take()?);
        }
        // A call has up to seven extras.
        for (column, each) in chunk.columns.iter_mut().zip([1, 1, 1, 7]) {
            *column = payload.take_numbers(each * limits::EVENTS as usize)?;
        }
        chunk.columns[4] = payload.take_column(limits::ARGUMENT_BYTES)?;
        Ok(chunk)
    }

    pub fn thread(&self) -> ThreadId {
        ThreadId(self.header.source())
    }

    /// Visits each call, with its function's place in `totals`. Arguments stay packed.
    #[inline(always)]
    pub fn each_call(
        &self,
        clock: &HostClock,
        mut visit: impl FnMut(&Call, usize),
    ) -> Result<(), Damaged> {
        self.decode(
            clock,
            #[inline(always)]
            |call, place| {
                visit(call, place);
                Ok(())
            },
        )
    }

    /// Visits each call's duration alone, with its function's place in `totals`, which is twice as quick.
    #[inline(always)]
    pub fn each_duration(
        &self,
        clock: &HostClock,
        mut visit: impl FnMut(u64, usize),
    ) -> Result<(), Damaged> {
        let mut clock = clock.converter();
        self.each_timing(
            #[inline(always)]
            |coded, start, end| {
                let (start, place) = (clock.convert(start), (coded >> 1) as usize);
                self.totals
                    .get(place)
                    .map(|_| visit(clock.convert(end).since(start), place))
                    .ok_or(Damaged)
            },
        )
    }

    /// Visits each call, with the words of its arguments.
    #[inline(always)]
    pub fn each_with_arguments(
        &self,
        clock: &HostClock,
        mut visit: impl FnMut(&Call, &[u64]),
    ) -> Result<(), Damaged> {
        self.each_placed_with_arguments(clock, |call, _, words| visit(call, words))
    }

    /// The same, with its function's place in `totals`.
    #[inline(always)]
    pub fn each_placed_with_arguments(
        &self,
        clock: &HostClock,
        mut visit: impl FnMut(&Call, usize, &[u64]),
    ) -> Result<(), Damaged> {
        let arguments = self.columns[4].unpack()?;
        let mut arguments = Cursor(&arguments);
        let streams = self
            .argument_lengths
            .iter()
            .map(|&length| Ok((Cursor(arguments.take_bytes(length)?), Vec::new())));
        let mut streams = streams.collect::<Result<Vec<_>, _>>()?;
        let mut spare = limits::ARGUMENT_WORDS;
        self.decode(clock, |call, place| {
            let (stream, words) = &mut streams[place];
            take_difference(stream, words, &mut spare).map(|()| visit(call, place, words))
        })
    }

    #[inline(always)]
    fn each_timing(
        &self,
        mut visit: impl FnMut(u64, Ticks, Ticks) -> Result<(), Damaged>,
    ) -> Result<(), Damaged> {
        let unpacked =
            [self.columns[0].unpack()?, self.columns[1].unpack()?, self.columns[2].unpack()?];
        let mut columns = unpacked.each_ref().map(|column| Cursor(column));
        let (events, mut block, mut end) = (self.header.events() as usize, [[0; BLOCK]; 3], 0);
        for first in (0..events).step_by(BLOCK) {
            let count = BLOCK.min(events - first);
            for (column, values) in columns.iter_mut().zip(&mut block) {
                column.take_many(&mut values[..count])?;
            }
            let [functions, gaps, durations] = &block;
            for ((&function, &gap), &duration) in functions[..count].iter().zip(gaps).zip(durations)
            {
                let start = near(gap, end);
                end = start.wrapping_add(duration);
                visit(function, Ticks(start), Ticks(end))?;
            }
        }
        Ok(())
    }

    #[inline(always)]
    fn decode(
        &self,
        clock: &HostClock,
        mut visit: impl FnMut(&Call, usize) -> Result<(), Damaged>,
    ) -> Result<(), Damaged> {
        let extras = self.columns[3].unpack()?;
        let (mut extras, mut clock, thread) = (Cursor(&extras), clock.converter(), self.thread());
        let (mut sequence, mut range) = (0u64, 0);
        self.each_timing(
            #[inline(always)]
            |coded, start, end| {
                let place = (coded >> 1) as usize;
                let function = self.totals.get(place).ok_or(Damaged)?.function;
                let flags = if coded & 1 == 0 { 0 } else { extras.take()? };
                sequence = if flags & JUMP == 0 {
                    sequence.wrapping_add(1)
                } else {
                    extras.take_near(sequence)?
                };
                let (depth, parent) = if flags & NESTED == 0 {
                    (0, 0)
                } else {
                    (extras.take()? as u32, extras.take_near(sequence)?)
                };
                let kernel = if flags & KERNEL == 0 { 0 } else { extras.take()? };
                let stack = if flags & STACK == 0 { 0 } else { extras.take()? };
                range = if flags & RANGE == 0 { range } else { extras.take_near(range)? };
                let call = Call {
                    function,
                    thread,
                    sequence,
                    start: clock.convert(start),
                    end: clock.convert(end),
                    returned: flags & UNFINISHED == 0,
                    failed: flags & FAILED != 0,
                    depth,
                    parent,
                    kernel: NameId(kernel as u32),
                    stack: StackId(stack as u32),
                    range: RangeId(range as u32),
                };
                visit(&call, place)
            },
        )
    }
}
