//! What one thread has been doing, for as far back as some device has been idle.

use acceltrace_trace::Nanos;
use rustc_hash::FxHashMap;

use super::Cause;
use super::events::Mark;

/// This many of the latest pieces stay as they happened.
const KEPT_EXACT: usize = 2048;

/// A cause, with the call that it is about. The host's own work lies between two calls.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(super) struct Blame {
    pub cause: Cause,
    pub mark: Option<Mark>,
    pub next: Option<Mark>,
}

impl Blame {
    pub fn on(cause: Cause, mark: Option<Mark>) -> Self {
        Self { cause, mark, next: None }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Piece {
    pub start: Nanos,
    pub end: Nanos,
    pub blame: Blame,
}

#[derive(Default)]
pub(super) struct History {
    /// Each starts where the one before ends.
    pieces: Vec<Piece>,
    end: Nanos,
    last: Option<Mark>,
    shortened_to: usize,
}

impl History {
    /// A call within one that has a cause is a part of that one.
    #[inline]
    pub fn add(&mut self, start: Nanos, end: Nanos, mark: Mark, cause: Option<Cause>) {
        if start < self.end {
            return;
        }
        self.extend(start, Blame { cause: Cause::Host, mark: self.last, next: Some(mark) });
        if let Some(cause) = cause {
            self.extend(end, Blame::on(cause, Some(mark)));
        }
        self.last = Some(mark);
    }

    #[inline]
    fn extend(&mut self, end: Nanos, blame: Blame) {
        match self.pieces.last_mut() {
            _ if end <= self.end => return,
            Some(last) if last.blame == blame => last.end = end,
            _ => self.pieces.push(Piece { start: self.end, end, blame }),
        }
        self.end = end;
    }

    /// The pieces from `from` on, and then the host's work up to the `next` call, which is yet to come.
    pub fn since(&self, from: Nanos, next: Mark) -> impl Iterator<Item = Piece> {
        let blame = Blame { cause: Cause::Host, mark: self.last, next: Some(next) };
        let first = self.pieces.partition_point(|piece| piece.end <= from);
        self.pieces[first..].iter().copied().chain([Piece {
            start: self.end,
            end: Nanos(u64::MAX),
            blame,
        }])
    }

    pub fn is_long(&self) -> bool {
        self.pieces.len() >= 2 * self.shortened_to.max(KEPT_EXACT)
    }

    /// Gaps can start only at the given times, which rise. What is before them all is dropped, and
    /// between them the older pieces are laid out again, one for each blame, so that their sums stay.
    pub fn shorten(&mut self, gap_starts: &[Nanos]) {
        let exact = self.pieces.split_off(self.pieces.len().saturating_sub(KEPT_EXACT));
        let old = std::mem::take(&mut self.pieces);
        let ends = gap_starts.iter().skip(1).chain([&Nanos(u64::MAX)]);
        for (&from, &to) in gap_starts.iter().zip(ends) {
            let within = &old[old.partition_point(|piece| piece.end <= from)..];
            let mut sums = FxHashMap::<Blame, u64>::default();
            for piece in within.iter().take_while(|piece| piece.start < to) {
                *sums.entry(piece.blame).or_default() +=
                    piece.end.min(to).since(piece.start.max(from));
            }
            let mut end = within.first().map_or(from, |piece| piece.start.max(from));
            for (blame, length) in sums {
                let start = end;
                end = Nanos(start.0 + length);
                self.pieces.push(Piece { start, end, blame });
            }
        }
        self.pieces.extend(exact);
        self.shortened_to = self.pieces.len();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_shortened_history_has_the_same_sums_from_each_gap_on() {
        let (mut history, gap_starts) = (History::default(), [Nanos(1005), Nanos(500_002)]);
        for call in 1..=100_000 {
            history.add(
                Nanos(call * 10),
                Nanos(call * 10 + 3),
                Mark::default(),
                Some(Cause::Allocation),
            );
            if history.is_long() {
                history.shorten(&gap_starts);
            }
        }
        assert!(history.pieces.len() <= 3 * KEPT_EXACT);
        let allocating = gap_starts.map(|from| {
            let pieces = history.since(from, Mark::default());
            let allocations = pieces.filter(|piece| piece.blame.cause == Cause::Allocation);
            allocations.map(|piece| piece.end.since(piece.start.max(from))).sum::<u64>()
        });
        assert_eq!(allocating, [99_900 * 3, 50_000 * 3 + 1]);
    }
}
