//! The time in which at least one operation ran.

use acceltrace_trace::Nanos;
use serde::Serialize;

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct Busy {
    pub busy_ns: u64,
    /// From the first start to the last end.
    pub span_ns: u64,
    #[serde(skip)]
    until: Option<Nanos>,
    #[serde(skip)]
    resumed: Nanos,
}

impl Busy {
    /// Call it before an interval is added, with the end of the last pause before its launch. The
    /// gap that follows a pause is no part of the span, since unseen work may have filled it. Says
    /// whether this is such a gap.
    #[inline(always)]
    pub fn skip_pause(&mut self, resumed: Nanos, start: Nanos) -> bool {
        let follows_pause = resumed > self.resumed;
        if follows_pause {
            (self.resumed, self.until) = (resumed, self.until.map(|until| until.max(start)));
        }
        follows_pause
    }

    /// How long nothing would have run, if the next interval started then.
    pub fn idle_before(&self, start: Nanos) -> u64 {
        self.until.map_or(0, |until| start.since(until))
    }

    /// Intervals have to come in order of their starts.
    pub fn add(&mut self, start: Nanos, end: Nanos) {
        let until = self.until.unwrap_or(start);
        self.busy_ns += end.since(start.max(until));
        self.span_ns += end.since(until);
        self.until = Some(until.max(end));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn overlapping_and_nested_intervals_count_once() {
        let mut busy = Busy::default();
        for (start, end) in [(10, 20), (12, 15), (18, 30), (50, 60), (60, 60)] {
            busy.add(Nanos(start), Nanos(end));
        }
        assert_eq!((busy.busy_ns, busy.span_ns), (30, 50));
    }
}
