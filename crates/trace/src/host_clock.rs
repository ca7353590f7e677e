//! Turns ticks into the host's time, along straight lines between samples of both.

use serde::{Deserialize, Serialize};

use crate::{Nanos, Ticks};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct ClockSample(pub Ticks, pub Nanos);

/// Rates are nanoseconds a tick, with this many bits after the point.
const FRACTION: u32 = 48;

#[derive(Clone, Debug, Default)]
pub struct HostClock {
    /// Rising in both ticks and time.
    samples: Vec<ClockSample>,
}

fn rate(from: ClockSample, to: ClockSample) -> u64 {
    let rate = (u128::from(to.1.0 - from.1.0) << FRACTION).checked_div((to.0.0 - from.0.0).into());
    rate.map_or(1 << FRACTION, |rate| rate.min(u64::MAX.into()) as u64)
}

#[inline(always)]
fn scale(ticks: u64, rate: u64) -> u64 {
    ((u128::from(ticks) * u128::from(rate)) >> FRACTION) as u64
}

impl HostClock {
    /// Passes over a sample that is not later than the last, such as a checkpoint's repeat.
    pub fn add(&mut self, sample: ClockSample) {
        if self.samples.last().is_none_or(|last| last.0 < sample.0 && last.1 < sample.1) {
            self.samples.push(sample);
        }
    }

    pub(crate) fn move_times(&mut self, bends: Vec<Nanos>, moved: impl Fn(Nanos) -> Nanos) {
        // A recording's samples lie close enough together to follow any bend. An import has none:
        // its ticks are nanoseconds.
        let mut samples = std::mem::take(&mut self.samples);
        if samples.is_empty() {
            let times = [Nanos(0)].into_iter().chain(bends).chain([Nanos(1 << 62)]);
            samples.extend(times.map(|time| ClockSample(Ticks(time.0), time)));
        }
        for ClockSample(ticks, time) in samples {
            self.add(ClockSample(ticks, moved(time)));
        }
    }

    fn overall_rate(&self) -> u64 {
        self.samples
            .first()
            .zip(self.samples.last())
            .map_or(1 << FRACTION, |(first, last)| rate(*first, *last))
    }

    /// How long this many ticks last.
    pub fn nanos_in(&self, ticks: Ticks) -> u64 {
        scale(ticks.0, self.overall_rate())
    }

    pub fn convert(&self, ticks: Ticks) -> Nanos {
        self.converter().convert(ticks)
    }

    pub fn converter(&self) -> Converter<'_> {
        Converter { clock: self, line: Line::default() }
    }

    #[cold]
    fn line_at(&self, ticks: Ticks) -> Line {
        let after = self.samples.partition_point(|sample| sample.0 <= ticks);
        match (after.checked_sub(1).map(|before| self.samples[before]), self.samples.get(after)) {
            (Some(from), Some(&to)) => Line {
                from: from.0.0,
                length: to.0.0 - from.0.0,
                at: from.1.0,
                rate: rate(from, to),
            },
            (Some(from), None) => Line {
                from: from.0.0,
                length: u64::MAX - from.0.0,
                at: from.1.0,
                rate: self.overall_rate(),
            },
            (None, first) => {
                let at = first.map_or(ticks.0, |first| {
                    first.1.0.saturating_sub(self.nanos_in(Ticks(first.0.0 - ticks.0)))
                });
                Line { from: ticks.0, length: 1, at, rate: 0 }
            }
        }
    }
}

#[derive(Clone, Copy, Default)]
struct Line {
    from: u64,
    length: u64,
    at: u64,
    rate: u64,
}

/// Remembers the line that it used last, since times come in runs.
pub struct Converter<'a> {
    clock: &'a HostClock,
    line: Line,
}

impl Converter<'_> {
    #[inline(always)]
    pub fn convert(&mut self, ticks: Ticks) -> Nanos {
        if ticks.0.wrapping_sub(self.line.from) >= self.line.length {
            self.line = self.clock.line_at(ticks);
        }
        Nanos(
            self.line.at.wrapping_add(scale(ticks.0.wrapping_sub(self.line.from), self.line.rate)),
        )
    }
}
