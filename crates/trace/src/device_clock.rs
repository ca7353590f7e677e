//! Puts a device's times on the host's time line.
//!
//! Few runtimes can read both clocks at once, but every command bounds the offset between them:
//! it was queued during its launch, and had ended when it was seen to be over. The offset is held
//! constant, in the middle of the bounds, for as long as they agree, and moves along a straight
//! line to the next such stretch when the clocks have drifted apart.

use serde::{Deserialize, Serialize};

use crate::{DeviceId, DeviceNanos, HostClock, Nanos, Ticks};

/// A device time, and a host time that lies on one side of it.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Bound(pub DeviceNanos, pub Ticks);

/// The tightest bounds from a few milliseconds of one device's time.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct DeviceSample {
    pub device: DeviceId,
    pub first: DeviceNanos,
    pub last: DeviceNanos,
    /// The host time is not later than the device time.
    pub lower: Option<Bound>,
    /// The host time is not earlier.
    pub upper: Option<Bound>,
}

/// Bounds on host time less device time, over a stretch of device time.
#[derive(Clone, Copy, Debug)]
struct Stretch {
    first: i128,
    last: i128,
    lowest: Option<i128>,
    highest: Option<i128>,
}

impl Stretch {
    fn offset(&self) -> i128 {
        (self.lowest.or(self.highest).unwrap_or(0) + self.highest.or(self.lowest).unwrap_or(0)) / 2
    }

    fn width(&self) -> Option<i128> {
        Some(self.highest? - self.lowest?)
    }

    fn joined(&self, other: &Self) -> Self {
        let highest = self.highest.into_iter().chain(other.highest).min();
        Self {
            first: self.first,
            last: self.last.max(other.last),
            lowest: self.lowest.max(other.lowest),
            highest,
        }
    }

    /// Whether clocks that drift by 0.1% could be as far apart as this and `other` say.
    fn agrees_with(&self, other: &Self) -> bool {
        let allowed = 2_000_000 + (self.first - other.first).abs() / 1000;
        self.joined(other).width().is_none_or(|width| -width <= allowed)
    }
}

pub struct DeviceClock {
    stretches: Vec<Stretch>,
    /// How far a converted time may be from the truth.
    pub error_ns: u64,
}

impl DeviceClock {
    pub const UNKNOWN: Self = Self { stretches: Vec::new(), error_ns: 0 };

    pub fn new(samples: &[DeviceSample], host: &HostClock) -> Self {
        let offset =
            |Bound(device, ticks)| i128::from(host.convert(ticks).0) - i128::from(device.0);
        let stretch = |sample: &DeviceSample| Stretch {
            first: sample.first.0.into(),
            last: sample.last.0.into(),
            lowest: sample.lower.map(offset),
            highest: sample.upper.map(offset),
        };
        let mut given: Vec<Stretch> = samples.iter().map(stretch).collect();
        // A wild timestamp has to show as impossible, and not bend the clock until it fits.
        given.sort_by_key(|stretch| (stretch.lowest.is_none(), stretch.offset()));
        let two_sided = given.partition_point(|stretch| stretch.lowest.is_some());
        if let Some(&typical) = given.get(two_sided / 2) {
            given.retain(|stretch| stretch.agrees_with(&typical));
        }
        given.sort_by_key(|stretch| stretch.first);

        let mut stretches: Vec<Stretch> = Vec::new();
        for next in given {
            match stretches.last_mut() {
                Some(last)
                    if next.first <= last.last
                        || last.joined(&next).width().is_none_or(|width| width >= 0) =>
                {
                    *last = last.joined(&next);
                }
                _ => stretches.push(next),
            }
        }
        let widths = stretches.iter().filter_map(Stretch::width).map(|width| width.abs() / 2 + 1);
        let steps = stretches.windows(2).map(|pair| (pair[1].offset() - pair[0].offset()).abs());
        let error_ns = widths.chain(steps).max().unwrap_or(0).try_into().unwrap_or(u64::MAX);
        Self { stretches, error_ns }
    }

    pub fn converter(&self) -> Converter<'_> {
        Converter { clock: self, line: Line::default() }
    }

    #[cold]
    fn line_at(&self, time: DeviceNanos) -> Line {
        let time = i128::from(time.0);
        let after = self.stretches.partition_point(|stretch| stretch.first <= time);
        let (before, next) =
            (after.checked_sub(1).map(|before| &self.stretches[before]), self.stretches.get(after));
        let (from, to, offset, rise) = match (before, next) {
            (Some(before), Some(next)) if time > before.last => {
                (before.last, next.first, before.offset(), next.offset() - before.offset())
            }
            (Some(within), Some(_)) => (within.first, within.last + 1, within.offset(), 0),
            (Some(last), None) => (last.first, u64::MAX.into(), last.offset(), 0),
            (None, Some(first)) => (0, first.first, first.offset(), 0),
            (None, None) => (0, u64::MAX.into(), 0, 0),
        };
        let slope = (rise << FRACTION)
            .checked_div(to - from)
            .unwrap_or(0)
            .clamp(i64::MIN.into(), i64::MAX.into());
        Line {
            from: from as u64,
            length: (to - from) as u64,
            offset: offset as u64,
            slope: slope as i64,
        }
    }
}

/// Slopes have this many bits after the point.
const FRACTION: u32 = 40;

#[derive(Clone, Copy, Default)]
struct Line {
    from: u64,
    length: u64,
    offset: u64,
    slope: i64,
}

/// Remembers the line that it used last, since times come in runs.
pub struct Converter<'a> {
    clock: &'a DeviceClock,
    line: Line,
}

impl Converter<'_> {
    #[inline(always)]
    pub fn convert(&mut self, time: DeviceNanos) -> Nanos {
        if time.0.wrapping_sub(self.line.from) >= self.line.length {
            self.line = self.clock.line_at(time);
        }
        let drift = (i128::from(time.0.wrapping_sub(self.line.from) as i64)
            * i128::from(self.line.slope))
            >> FRACTION;
        // Only a wild time lies before the host's zero.
        Nanos(
            (time.0.wrapping_add(self.line.offset).wrapping_add(drift as u64) as i64).max(0) as u64
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A command each 10 ms, queued 300 ns into a launch of 1 µs, on a clock that gains `ppm`.
    fn drifting(ppm: u64) -> (Vec<DeviceSample>, impl Fn(u64) -> DeviceNanos) {
        let on_device =
            move |host: u64| DeviceNanos(5_000_000_000_000 + host + host * ppm / 1_000_000);
        let sample = |step: u64| {
            let (launch, queued) = (step * 10_000_000, on_device(step * 10_000_000 + 300));
            let (lower, upper) =
                (Some(Bound(queued, Ticks(launch))), Some(Bound(queued, Ticks(launch + 1000))));
            DeviceSample { device: DeviceId(1), first: queued, last: queued, lower, upper }
        };
        ((1..=6000).map(sample).collect(), on_device)
    }

    #[test]
    fn a_drifting_clock_is_followed_within_the_stated_error() {
        for ppm in [0, 7, 200] {
            let (samples, on_device) = drifting(ppm);
            let clock = DeviceClock::new(&samples, &HostClock::default());
            assert!(clock.error_ns <= 2_500, "{ppm} ppm: {}", clock.error_ns);
            for host in (10_000_000..60_000_000_000).step_by(7_777_777) {
                assert!(
                    clock.converter().convert(on_device(host)).0.abs_diff(host) <= clock.error_ns,
                    "{ppm} ppm at {host}"
                );
            }
        }
    }

    #[test]
    fn a_wild_timestamp_does_not_bend_the_clock() {
        let (mut samples, on_device) = drifting(0);
        let wild = on_device(900_000_000_000);
        samples.push(DeviceSample {
            first: wild,
            last: wild,
            lower: Some(Bound(wild, Ticks(0))),
            upper: Some(Bound(wild, Ticks(9))),
            ..samples[0]
        });
        let clock = DeviceClock::new(&samples, &HostClock::default());
        assert!(clock.converter().convert(wild).0.abs_diff(900_000_000_000) <= 1000);
    }
}
