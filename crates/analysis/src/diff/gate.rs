//! Whether a change is bad enough to fail a job.

use serde::Serialize;

use super::{Change, Diff, Group, Row};
use crate::Health;

/// A kernel or command counts only if it adds this share of all device time.
const MATERIAL: f64 = 0.01;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    Pass,
    Fail,
    TooNoisy,
    /// A trace lacks events, so neither a pass nor a failure would mean anything.
    Incomplete,
}

#[derive(Debug, Serialize)]
pub struct Excess {
    pub name: String,
    #[serde(flatten)]
    pub change: Change,
}

#[derive(Debug, Serialize)]
pub struct Gate {
    pub limit_percent: f64,
    pub outcome: Outcome,
    /// Past the limit by more than noise.
    pub regressions: Vec<Excess>,
    /// Past the limit, but perhaps by chance.
    pub unsure: Vec<Excess>,
}

impl Gate {
    pub fn of(diff: &Diff, limit_percent: f64) -> Self {
        let on_device =
            || diff.rows.iter().filter(|row| matches!(row.group, Group::Kernel | Group::Command));
        let material = MATERIAL * on_device().map(|row| row.time.before_ns as f64).sum::<f64>();
        let added = |row: &Row| {
            let typical = |side: super::Amounts| side.count as f64 * side.median_ns as f64;
            row.time.seen_ns().max(typical(row.after) - typical(row.before))
        };
        // One that appeared may only have been renamed, so it counts through the totals.
        let rows = on_device().filter(|row| row.before.count != 0 && added(row) >= material);
        let figures =
            diff.totals().into_iter().chain(rows.map(|row| (row.name.as_str(), &row.time)));
        let (mut regressions, mut unsure) = (Vec::new(), Vec::new());
        for (name, &change) in figures {
            let limit = limit_percent / 100.0 * change.before_ns as f64;
            if change.seen_ns().min(change.least_ns as f64) > limit {
                regressions.push(Excess { name: name.into(), change });
            } else if change.seen_ns().max(change.least_ns as f64) > limit {
                unsure.push(Excess { name: name.into(), change });
            }
        }
        let (before, after, busy) = (&diff.before.health, &diff.after.health, diff.device_busy);
        let before_is_short = before.cut_short
            || before.dropped_records != 0
            || before.damaged_bytes != 0
            || missed_the_device(before, busy.before_ns);
        let outcome = match () {
            _ if !regressions.is_empty() && !before_is_short => Outcome::Fail,
            _ if before_is_short || !before.complete => Outcome::Incomplete,
            _ if missed_the_device(after, busy.after_ns) || !after.complete => Outcome::Incomplete,
            _ if !unsure.is_empty() => Outcome::TooNoisy,
            _ => Outcome::Pass,
        };
        Self { limit_percent, outcome, regressions, unsure }
    }
}

/// All of its work may have fallen outside the windows, or into a pause.
fn missed_the_device(health: &Health, busy_ns: u64) -> bool {
    busy_ns == 0 && (health.device_sample.is_some() || health.pauses != 0)
}
