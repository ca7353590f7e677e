//! Which of a thread's spans are open, as time goes on.

use std::cmp::Reverse;
use std::iter::Peekable;
use std::vec;

use crate::profile::{Span, Time};

/// Whether what ends at `end` is over before the interval. One of no length may lie at its very end.
fn is_over(end: Time, (from, to): (Time, Time)) -> bool {
    end <= from && end < to
}

/// Keeps a value of its user's with each open span.
pub struct Nesting<T> {
    ahead: Peekable<vec::IntoIter<Span>>,
    /// Outermost first.
    pub open: Vec<(Span, T)>,
}

impl<T> Nesting<T> {
    pub fn new(mut spans: Vec<Span>) -> Self {
        spans.sort_by_key(|span| (span.start, Reverse(span.end)));
        Self { ahead: spans.into_iter().peekable(), open: Vec::new() }
    }

    /// Leaves open the spans in which the interval starts. `enter` is given each span that begins
    /// on the way, with the value of the one around it.
    pub fn advance(
        &mut self,
        interval: (Time, Time),
        mut enter: impl FnMut(&Span, Option<&T>) -> T,
    ) {
        while let Some(span) = self.ahead.next_if(|span| span.start <= interval.0) {
            self.close_before((span.start, span.end));
            let value = enter(&span, self.innermost());
            self.open.push((span, value));
        }
        self.close_before(interval);
    }

    pub fn innermost(&self) -> Option<&T> {
        self.open.last().map(|(_, value)| value)
    }

    fn close_before(&mut self, interval: (Time, Time)) {
        while self.open.pop_if(|(span, _)| is_over(span.end, interval)).is_some() {}
    }
}
