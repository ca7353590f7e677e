//! Totals and percentiles of many durations, in little memory.

use serde::Serialize;

use crate::sampling::Scale;

/// Each power of two has this many buckets, so a percentile is right within 1.6%, and exact below 64 ns.
const STEPS: u64 = 32;

#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Timing {
    pub total_ns: u64,
    pub min_ns: u64,
    pub p50_ns: u64,
    pub p90_ns: u64,
    pub p99_ns: u64,
    pub max_ns: u64,
}

#[derive(Clone)]
pub struct Durations {
    total: u64,
    min: u64,
    max: u64,
    /// The bucket that `counts` starts with.
    first: usize,
    counts: Vec<u64>,
}

impl Default for Durations {
    fn default() -> Self {
        Self { total: 0, min: u64::MAX, max: 0, first: 0, counts: Vec::new() }
    }
}

#[inline(always)]
fn bucket_of(nanos: u64) -> usize {
    let shift = (nanos | STEPS).ilog2() - STEPS.ilog2();
    (u64::from(shift) * STEPS + (nanos >> shift)) as usize
}

fn middle_of(bucket: u64) -> u64 {
    let shift = (bucket / STEPS).saturating_sub(1);
    ((bucket - shift * STEPS) << shift) + (1 << shift) / 2
}

impl Durations {
    #[inline(always)]
    pub fn add(&mut self, nanos: u64) {
        self.total = self.total.saturating_add(nanos);
        if !(self.min..=self.max).contains(&nanos) {
            (self.min, self.max) = (self.min.min(nanos), self.max.max(nanos));
        }
        self.count_in(bucket_of(nanos), 1);
    }

    #[inline(always)]
    fn count_in(&mut self, bucket: usize, amount: u64) {
        match self.counts.get_mut(bucket.wrapping_sub(self.first)) {
            Some(count) => *count += amount,
            None => self.widen_to(bucket, amount),
        }
    }

    #[cold]
    fn widen_to(&mut self, bucket: usize, amount: u64) {
        if self.counts.is_empty() {
            self.first = bucket;
        }
        self.counts.splice(..0, std::iter::repeat_n(0, self.first.saturating_sub(bucket)));
        self.first = self.first.min(bucket);
        self.counts.resize(self.counts.len().max(bucket - self.first + 1), 0);
        self.counts[bucket - self.first] = amount;
    }

    pub fn merge(&mut self, other: &Self) {
        self.total = self.total.saturating_add(other.total);
        (self.min, self.max) = (self.min.min(other.min), self.max.max(other.max));
        (other.first..)
            .zip(&other.counts)
            .for_each(|(bucket, &count)| self.count_in(bucket, count));
    }

    /// Makes them more, and no longer.
    pub(crate) fn scale_up(&mut self, scale: Scale) {
        self.total = scale.up(self.total);
        // By running sums, so that the roundings do not add up.
        let mut sum = 0;
        for count in &mut self.counts {
            (*count, sum) = (scale.up(sum + *count) - scale.up(sum), sum + *count);
        }
    }

    pub fn count(&self) -> u64 {
        self.counts.iter().sum()
    }

    pub fn total(&self) -> u64 {
        self.total
    }

    /// The duration that this share of them do not exceed.
    pub fn quantile(&self, share: f64) -> u64 {
        self.ranked((self.count() as f64 * share).ceil() as u64)
    }

    /// The shortest has rank one.
    fn ranked(&self, mut rank: u64) -> u64 {
        let index = self.counts.iter().position(|&count| {
            rank = rank.saturating_sub(count);
            rank == 0
        });
        index.map_or(self.max, |index| {
            middle_of((self.first + index) as u64).clamp(self.min, self.max)
        })
    }

    pub fn timing(&self) -> Timing {
        let count = self.count();
        let percentile = |percent: u64| self.ranked((count * percent).div_ceil(100));
        let [p50_ns, p90_ns, p99_ns] = [50, 90, 99].map(percentile);
        Timing {
            total_ns: self.total,
            min_ns: self.min.min(self.max),
            p50_ns,
            p90_ns,
            p99_ns,
            max_ns: self.max,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn percentiles_are_within_their_stated_error_of_the_sorted_values() {
        let mut values: Vec<u64> =
            (1..=10_000u64).map(|step| (step * 7919 % 10_007).pow(3) / 1000).collect();
        let (mut odd, mut even) = (Durations::default(), Durations::default());
        values
            .iter()
            .for_each(|&value| if value % 2 == 1 { odd.add(value) } else { even.add(value) });
        odd.merge(&even);
        values.sort_unstable();
        let timing = odd.timing();
        assert_eq!(
            (timing.total_ns, timing.min_ns, timing.max_ns),
            (values.iter().sum(), values[0], values[9999])
        );
        for (found, exact) in [
            (timing.p50_ns, values[4999]),
            (timing.p90_ns, values[8999]),
            (timing.p99_ns, values[9899]),
        ] {
            assert!(found.abs_diff(exact) * 1000 <= exact * 16, "{found} for {exact}");
        }
    }
}
