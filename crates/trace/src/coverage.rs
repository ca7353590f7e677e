//! Which parts of its run a trace holds, after filters, pauses, sampling and `--keep`.

use std::collections::BTreeMap;

use crate::{Nanos, Ticks, Trace};

impl Trace {
    /// The launches that were timed and those that were not, in the part of the run that it has kept.
    pub fn launches(&self) -> (u64, u64) {
        let (all, gone) = (&self.commit.audit, self.catalog.tables.discarded.last());
        let gone = gone.copied().unwrap_or_default();
        (
            all.sampled_launches.saturating_sub(gone.sampled_launches),
            all.unsampled_launches.saturating_sub(gone.unsampled_launches),
        )
    }

    /// Whether it was recorded with any of these filters or windows, and calls were left out.
    pub fn is_cut_by(&self, options: &[&str]) -> bool {
        let given = self.catalog.tables.recording.iter().flat_map(|it| it.filter.split(' '));
        self.commit.audit.filtered_calls != 0 && { given }.any(|word| options.contains(&word))
    }

    /// When the recording was paused, in order.
    pub fn pauses(&self) -> Vec<[Nanos; 2]> {
        self.kept_parts(&self.catalog.tables.pauses)
    }

    /// The stretches between `--device-sample`'s windows, in order.
    pub fn untimed(&self) -> Vec<[Nanos; 2]> {
        self.kept_parts(&self.catalog.tables.untimed)
    }

    /// Checkpoints repeat some stretches from before what `--keep` has kept.
    fn kept_parts(&self, stretches: &BTreeMap<Ticks, Option<Ticks>>) -> Vec<[Nanos; 2]> {
        let since = self.catalog.tables.discarded.last().map_or(Ticks(0), |it| it.watermark);
        let ends = stretches
            .iter()
            .map(|(&start, end)| [start.max(since), end.unwrap_or(self.commit.watermark)]);
        let kept = ends.filter(|[_, end]| *end >= since);
        kept.map(|ends| ends.map(|ticks| self.catalog.host_clock.convert(ticks))).collect()
    }
}
