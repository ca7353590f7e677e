//! A chunk of ranges and marks from any thread, in the order that they ended: their rows, and
//! then the rows of their metrics.

use crate::columns::Cursor;
use crate::frame::{self, Extent};
use crate::rows::{self, same_as_before};
use crate::{
    Damaged, FrameKind, HostClock, Metric, NameId, Range, RangeId, RangeKind, ThreadId, Ticks,
};

const END: usize = 1;

fn predict(field: usize, so_far: &[u64; 7], before: &[u64; 7]) -> u64 {
    if field == END { so_far[0] } else { before[field] }
}

#[derive(Default)]
pub struct RangeEncoder {
    rows: Vec<[u64; 7]>,
    metrics: Vec<[u64; 2]>,
}

impl RangeEncoder {
    #[inline]
    pub fn push(&mut self, range: &Range<Ticks>, metrics: &[Metric]) {
        let Range { path, thread, kind, start, end, ended } = *range;
        self.rows.push([
            start.0,
            end.0,
            path.0.into(),
            thread.0.into(),
            kind as u64,
            ended.into(),
            metrics.len() as u64,
        ]);
        self.metrics
            .extend(metrics.iter().map(|metric| [metric.name.0.into(), metric.value.to_bits()]));
    }

    pub fn is_full(&self) -> bool {
        self.rows.len() + self.metrics.len() >= 1 << 15
    }

    pub fn finish(&mut self, out: &mut Vec<u8>) {
        let Some(first) = self.rows.iter().map(|row| row[0]).min() else { return };
        let last = self.rows.iter().map(|row| row[END]).fold(first, u64::max);
        let extent = Extent { events: self.rows.len() as u32, first, last, ..Extent::default() };
        frame::write(out, FrameKind::Ranges, extent, |out| {
            rows::encode(out, self.rows.drain(..), predict);
            rows::encode(out, self.metrics.drain(..), same_as_before);
        });
    }
}

pub fn each(
    payload: &[u8],
    clock: &HostClock,
    mut visit: impl FnMut(&Range, &[Metric]),
) -> Result<(), Damaged> {
    let (mut payload, mut ranges, mut metrics) = (Cursor(payload), Vec::new(), Vec::new());
    rows::decode(&mut payload, predict, |row| {
        ranges.push(row);
        Ok(())
    })?;
    rows::decode(&mut payload, same_as_before, |[name, value]| {
        metrics.push(Metric { name: NameId(name as u32), value: f64::from_bits(value) });
        Ok(())
    })?;
    let (mut clock, mut metrics) = (clock.converter(), &metrics[..]);
    for [start, end, path, thread, kind, ended, metric_count] in ranges {
        let range = Range {
            path: RangeId(path as u32),
            thread: ThreadId(thread as u32),
            kind: RangeKind::from_code(kind).ok_or(Damaged)?,
            start: clock.convert(Ticks(start)),
            end: clock.convert(Ticks(end)),
            ended: ended != 0,
        };
        visit(&range, metrics.split_off(..metric_count as usize).ok_or(Damaged)?);
    }
    Ok(())
}
