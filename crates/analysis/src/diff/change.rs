//! A time before and after, and what the difference means.

use serde::Serialize;

use super::noise::Bounds;

/// A smaller share is no change, however sure.
const NEGLIGIBLE: f64 = 0.02;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    More,
    Less,
    Same,
    /// It differs by no more than noise could explain.
    Noise,
    Appeared,
    Vanished,
}

#[derive(Clone, Copy, Debug, Serialize)]
pub struct Change {
    pub before_ns: u64,
    pub after_ns: u64,
    /// Of `before_ns`, unless that is zero.
    pub percent: Option<f64>,
    /// The true change lies between these, as far as the traces can tell.
    pub least_ns: i64,
    pub most_ns: i64,
    pub verdict: Verdict,
}

impl Change {
    pub(super) fn new([before_ns, after_ns]: [u64; 2], Bounds { least, most }: Bounds) -> Self {
        let (seen, negligible) =
            (after_ns as f64 - before_ns as f64, NEGLIGIBLE * before_ns as f64);
        let verdict = match () {
            _ if least.min(seen) > negligible => Verdict::More,
            _ if most.max(seen) < -negligible => Verdict::Less,
            _ if seen.abs() <= negligible => Verdict::Same,
            _ => Verdict::Noise,
        };
        let percent = (before_ns != 0).then(|| seen * 100.0 / before_ns as f64);
        Self { before_ns, after_ns, percent, least_ns: least as i64, most_ns: most as i64, verdict }
    }

    /// As if the run before had done this many times as much.
    pub(super) fn with_before_scaled(self, factor: f64) -> Self {
        let more = self.before_ns as f64 * (factor - 1.0);
        let bounds =
            Bounds { least: self.least_ns as f64 - more, most: self.most_ns as f64 - more };
        Self::new([self.before_ns.saturating_add_signed(more as i64), self.after_ns], bounds)
    }

    pub fn seen_ns(&self) -> f64 {
        self.after_ns as f64 - self.before_ns as f64
    }
}
