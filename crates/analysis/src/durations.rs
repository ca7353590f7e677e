//! Totals and percentiles of many durations, in little memory.

use serde::Serialize;

use crate::sampling::Scale;

/// Each power of two has this many buckets, so a percentile is right within 1.6%, and exact below 64 ns.
const STEPS: u64 = 32;
const FEW: usize = 15;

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
    /// The buckets of the first few, in order, while `counts` is empty. A run may have a hundred
    /// thousand names with a handful of durations each.
    few: [u16; FEW],
    few_count: u8,
    /// The bucket that `counts` starts with.
    first: usize,
    counts: Vec<u64>,
}

impl Default for Durations {
    fn default() -> Self {
        Self {
            total: 0,
            min: u64::MAX,
            max: 0,
            few: [0; FEW],
            few_count: 0,
            first: 0,
            counts: Vec::new(),
        }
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
            None => self.count_outside(bucket, amount),
        }
    }

    #[cold]
    fn count_outside(&mut self, bucket: usize, amount: u64) {
        let known = usize::from(self.few_count);
        if self.counts.is_empty() && amount == 1 && known < FEW {
            let place = self.few[..known].partition_point(|&other| usize::from(other) < bucket);
            self.few.copy_within(place..known, place + 1);
            (self.few[place], self.few_count) = (bucket as u16, self.few_count + 1);
        } else {
            self.cover(bucket, bucket);
            self.counts[bucket - self.first] += amount;
        }
    }

    /// Gives `counts` these buckets, and the few.
    fn cover(&mut self, least: usize, most: usize) {
        let few = &self.few[..std::mem::take(&mut self.few_count).into()];
        let least = few.first().map_or(least, |&first| least.min(first.into()));
        let most = few.last().map_or(most, |&last| most.max(last.into()));
        if self.counts.is_empty() {
            self.first = least;
        }
        let (first, old) = (self.first.min(least), self.counts.len());
        self.counts.resize((self.first + old).max(most + 1) - first, 0);
        if first != self.first {
            self.counts[..old + self.first - first].rotate_right(self.first - first);
        }
        self.first = first;
        few.iter().for_each(|&bucket| self.counts[usize::from(bucket) - first] += 1);
    }

    fn few(&self) -> &[u16] {
        &self.few[..self.few_count.into()]
    }

    pub fn merge(&mut self, other: &Self) {
        self.total = self.total.saturating_add(other.total);
        (self.min, self.max) = (self.min.min(other.min), self.max.max(other.max));
        other.few().iter().for_each(|&bucket| self.count_in(bucket.into(), 1));
        if !other.counts.is_empty() {
            self.cover(other.first, other.first + other.counts.len() - 1);
            let own = &mut self.counts[other.first - self.first..];
            own.iter_mut().zip(&other.counts).for_each(|(count, more)| *count += more);
        }
    }

    /// Makes them more, and no longer.
    pub(crate) fn scale_up(&mut self, scale: Scale) {
        if scale == Scale::default() {
            return;
        }
        if let Some(&bucket) = self.few().first() {
            self.cover(bucket.into(), bucket.into());
        }
        self.total = scale.up(self.total);
        // By running sums, so that the roundings do not add up.
        let mut sum = 0;
        for count in &mut self.counts {
            (*count, sum) = (scale.up(sum + *count) - scale.up(sum), sum + *count);
        }
    }

    pub fn count(&self) -> u64 {
        self.counts.iter().sum::<u64>() + u64::from(self.few_count)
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
        let of_few = self.few().get(rank.saturating_sub(1) as usize).map(|&bucket| bucket.into());
        let index = self.counts.iter().position(|&count| {
            rank = rank.saturating_sub(count);
            rank == 0
        });
        let bucket = of_few.or(index.map(|index| self.first + index));
        bucket.map_or(self.max, |bucket| middle_of(bucket as u64).clamp(self.min, self.max))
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

    #[test]
    fn any_small_number_of_durations_keeps_its_ranks_however_it_is_merged() {
        // Exact below 64 ns.
        let values: Vec<u64> = (0..40).map(|step| (step * 37 + 20) % 64).collect();
        for (count, split) in (1..=40).flat_map(|count| (0..=count).map(move |at| (count, at))) {
            let (mut one, mut other) = (Durations::default(), Durations::default());
            values[..split].iter().for_each(|&value| one.add(value));
            values[split..count].iter().for_each(|&value| other.add(value));
            one.merge(&other);
            let mut sorted = values[..count].to_vec();
            sorted.sort_unstable();
            let ranked: Vec<_> = (1..=one.count()).map(|rank| one.ranked(rank)).collect();
            assert_eq!(ranked, sorted, "{split} and {}", count - split);
            one.scale_up(Scale(3.0));
            assert_eq!((one.count(), one.ranked(3)), (3 * count as u64, sorted[0]));
        }
    }
}
