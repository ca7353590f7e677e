//! How a run's time passed as its device operations went by, in a bounded number of marks.

use acceltrace_trace::Nanos;

use crate::Busy;
use crate::sampling::Scale;

const MOST_MARKS: usize = 4096;
const SLICES: usize = 16;

#[derive(Default)]
pub struct Pace {
    pub busy: Busy,
    pub(super) scale: Scale,
    operations: u64,
    /// There is a mark after every `1 << doublings` operations.
    doublings: u32,
    marks: Vec<Busy>,
}

impl Pace {
    /// Intervals have to come in order of their starts.
    #[inline]
    pub fn add(&mut self, start: Nanos, end: Nanos) {
        self.busy.add(start, end);
        if self.operations.trailing_zeros() >= self.doublings {
            if self.marks.len() == MOST_MARKS {
                self.marks = self.marks.iter().step_by(2).copied().collect();
                self.doublings += 1;
            }
            self.marks.push(self.busy);
        }
        self.operations += 1;
    }

    pub fn total(&self, figure: fn(&Busy) -> u64) -> u64 {
        self.scale.up(figure(&self.busy))
    }

    /// Cuts both runs into the same number of slices with equal shares of their operations, and
    /// gives for each how many times as long it took after as before.
    pub fn ratios(before: &Self, after: &Self, figure: impl Fn(&Busy) -> u64) -> Vec<f64> {
        let slices = SLICES.min(before.marks.len().min(after.marks.len()).saturating_sub(1));
        let length = |Self { marks, scale, .. }: &Self, slice: usize| {
            let at = |edge: usize| figure(&marks[edge * (marks.len() - 1) / slices]);
            (at(slice + 1) - at(slice)).max(1) as f64 * scale.0
        };
        (0..slices).map(|slice| length(after, slice) / length(before, slice)).collect()
    }
}
