//! Takes the samples that readers turn raw times into the host's time with.

use std::time::SystemTime;

use acceltrace_ring::{Clock, monotonic_ns};
use acceltrace_trace::{
    Bound, ClockSample, DeviceId, DeviceNanos, DeviceSample, Nanos, RawOp, Tables, Ticks,
};
use rustc_hash::FxHashMap;

use crate::folder::Ticket;

const SAMPLE_EVERY_NS: u64 = 50_000_000;
/// Device samples each cover 2^24 ns, or 17 ms, in which two clocks drift apart by little.
const BUCKET_BITS: u32 = 24;

/// Reads `other`, and gives what `clock` showed at that moment too.
fn read_both(clock: Clock, other: impl Fn() -> u64) -> (u64, u64) {
    let attempt = |_| {
        let (before, now, after) = (clock.ticks(), other(), clock.ticks());
        (after.wrapping_sub(before), (before.midpoint(after), now))
    };
    // The quickest of three was not interrupted.
    (0..3).map(attempt).min().expect("there were attempts").1
}

pub fn sample(clock: Clock) -> ClockSample {
    let (ticks, now) = read_both(clock, monotonic_ns);
    ClockSample(Ticks(ticks), Nanos(now))
}

pub fn wall_clock_at(time: Nanos) -> u64 {
    let wall_ns = || SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos() as u64;
    let (now, wall_ns) = read_both(Clock::Monotonic, wall_ns);
    wall_ns.saturating_sub(Nanos(now).since(time))
}

/// Names the monotonic clock: there is one for each boot, and a time namespace moves it.
pub fn identity() -> String {
    let boot = Ticket::this_boot();
    let offsets = std::fs::read_to_string("/proc/self/timens_offsets").unwrap_or_default();
    let words = boot.split_whitespace().chain(offsets.split_whitespace().take(3));
    if boot.is_empty() { boot } else { words.collect::<Vec<_>>().join(" ") }
}

pub struct Clocks {
    /// `None` when the ticks in the rings are from before the machine last started.
    clock: Option<Clock>,
    first: ClockSample,
    latest: ClockSample,
    last_saved: Nanos,
    nanos_per_tick: f64,
    buckets: FxHashMap<(DeviceId, u64), DeviceSample>,
}

impl Clocks {
    pub fn new(clock: Option<Clock>, first: ClockSample, latest: ClockSample) -> Self {
        Self {
            clock,
            first,
            latest,
            last_saved: first.1,
            nanos_per_tick: 1.0,
            buckets: FxHashMap::default(),
        }
    }

    pub fn start_round(&mut self) -> ClockSample {
        self.latest = self.clock.map_or(self.latest, sample);
        self.nanos_per_tick = self.latest.1.since(self.first.1) as f64
            / self.latest.0.0.wrapping_sub(self.first.0.0).max(1) as f64;
        self.latest
    }

    pub fn nanos_since(&self, ticks: Ticks) -> u64 {
        self.nanos_in(Ticks(self.latest.0.0.saturating_sub(ticks.0)))
    }

    pub fn nanos_in(&self, ticks: Ticks) -> u64 {
        (ticks.0 as f64 * self.nanos_per_tick) as u64
    }

    /// Notes the bounds that a finished operation puts on its device's clock.
    pub fn observe(&mut self, device: DeviceId, op: &RawOp) {
        let (queued, end) = (op.times.queued, op.times.end);
        if queued.0 != 0 && queued <= end {
            self.tighten(device, queued, Some(op.launch_start), op.launch_end);
            self.tighten(device, end, None, op.seen);
        }
    }

    fn tighten(
        &mut self,
        device: DeviceId,
        time: DeviceNanos,
        after: Option<Ticks>,
        before: Ticks,
    ) {
        let empty = DeviceSample { device, first: time, last: time, lower: None, upper: None };
        let sample = self.buckets.entry((device, time.0 >> BUCKET_BITS)).or_insert(empty);
        (sample.first, sample.last) = (sample.first.min(time), sample.last.max(time));
        // How much larger the offset from device to host is by the new bound than by the old.
        let rise = |ticks: Ticks, Bound(old_time, old_ticks)| {
            ticks.0.wrapping_sub(old_ticks.0) as i64 as f64 * self.nanos_per_tick
                - time.0.wrapping_sub(old_time.0) as i64 as f64
        };
        if let Some(after) =
            after.filter(|&after| sample.lower.is_none_or(|old| rise(after, old) > 0.0))
        {
            sample.lower = Some(Bound(time, after));
        }
        if sample.upper.is_none_or(|old| rise(before, old) < 0.0) {
            sample.upper = Some(Bound(time, before));
        }
    }

    pub fn save(&mut self, new: &mut Tables, is_last: bool) {
        // Early samples come closer together, since the rate is not yet well known.
        let interval = SAMPLE_EVERY_NS.min(self.last_saved.since(self.first.1));
        if is_last || self.latest.1.since(self.last_saved) >= interval {
            new.host_clock.push(self.latest);
            self.last_saved = self.latest.1;
        }
        new.device_clock.extend(self.buckets.drain().map(|(_, sample)| sample));
    }
}
