//! Estimates for a recording that timed the device only in windows.

use acceltrace_trace::{Nanos, Selection, Window};
use serde::Serialize;

#[derive(Debug, Default, Serialize)]
pub struct DeviceSample {
    pub windows: u64,
    pub timed_launches: u64,
    pub untimed_launches: u64,
}

impl DeviceSample {
    /// `None` if every launch was timed.
    pub fn of(selections: &[Selection]) -> Option<Self> {
        let mut sum = Self::default();
        for Selection { trace, .. } in selections.iter().filter(|it| is_sampled(it)) {
            let audit = &trace.commit.audit;
            sum.windows += 1 + trace.catalog.tables.untimed.values().flatten().count() as u64;
            sum.timed_launches = sum.timed_launches.saturating_add(audit.sampled_launches);
            sum.untimed_launches = sum.untimed_launches.saturating_add(audit.unsampled_launches);
        }
        (sum.windows != 0).then_some(sum)
    }
}

fn is_sampled(Selection { trace, .. }: &Selection) -> bool {
    trace.commit.audit.unsampled_launches != 0 && !trace.catalog.tables.untimed.is_empty()
}

/// The stretches between the windows, in order.
pub fn untimed_stretches(selection: &Selection) -> Vec<[Nanos; 2]> {
    let (catalog, last) = (&selection.trace.catalog, selection.trace.commit.watermark);
    let ends = catalog.tables.untimed.iter().map(|(&start, end)| [start, end.unwrap_or(last)]);
    ends.map(|ends| ends.map(|ticks| catalog.host_clock.convert(ticks))).collect()
}

/// How many device operations each one that was timed stands for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Scale(pub f64);

impl Default for Scale {
    fn default() -> Self {
        Self(1.0)
    }
}

impl Scale {
    /// It goes by launches, since timing may slow a job down. Those are counted for the whole run,
    /// so a part of it has to go by time.
    pub fn of(selection: &Selection) -> Self {
        let (trace, Window { from, to }) = (selection.trace, selection.window);
        let (timed, untimed) = if !is_sampled(selection) {
            (0, 0)
        } else if selection.window == Window::default() {
            (trace.commit.audit.sampled_launches, trace.commit.audit.unsampled_launches)
        } else {
            let offset = |time: Nanos| time.since(trace.catalog.started());
            let end = offset(trace.catalog.host_clock.convert(trace.commit.watermark));
            let (from, to) = (from.unwrap_or(0), to.unwrap_or(end).min(end));
            let overlap = |[start, end]: [Nanos; 2]| {
                offset(end).min(to).saturating_sub(offset(start).max(from))
            };
            let untimed =
                untimed_stretches(selection).into_iter().map(overlap).fold(0, u64::saturating_add);
            (to.saturating_sub(from).saturating_sub(untimed), untimed)
        };
        if timed == 0 { Self::default() } else { Self(1.0 + untimed as f64 / timed as f64) }
    }

    pub fn mean_of(selections: &[Selection]) -> Self {
        let inverse: f64 = selections.iter().map(|selection| 1.0 / Self::of(selection).0).sum();
        if selections.is_empty() {
            Self::default()
        } else {
            Self(selections.len() as f64 / inverse)
        }
    }

    pub fn up(self, amount: u64) -> u64 {
        if self == Self::default() { amount } else { (amount as f64 * self.0).round() as u64 }
    }
}
