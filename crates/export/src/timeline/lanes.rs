//! Viewers take a track's slices for a stack, and hide or misread those that merely overlap. So
//! overlapping slices get a lane each.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::Track;

#[derive(Default)]
pub struct Lanes {
    tracks: Vec<Track>,
    first_free_at: u64,
    /// When each lane but the first is free.
    others: BinaryHeap<Reverse<(u64, usize)>>,
}

impl Lanes {
    /// A lane that is free from `start` to `end`: the first if it can be, and a new one if it must.
    #[inline]
    pub fn take(&mut self, start: u64, end: u64, new: impl FnOnce() -> Track) -> Track {
        let lane = if self.first_free_at <= start {
            self.first_free_at = end;
            0
        } else {
            let free = self.others.peek().is_some_and(|Reverse((free_at, _))| *free_at <= start);
            let reused = free.then(|| self.others.pop()).flatten();
            let lane = reused.map_or(self.tracks.len(), |Reverse((_, lane))| lane);
            self.others.push(Reverse((end, lane)));
            lane
        };
        if lane == self.tracks.len() {
            self.tracks.push(new());
        }
        self.tracks[lane]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_slices_that_overlap_leave_the_first_lane() {
        let (mut lanes, mut made) = (Lanes::default(), 0);
        let taken = [(0, 10), (5, 20), (6, 8), (10, 30), (12, 15), (30, 31), (40, 41)].map(
            |(start, end)| {
                let new = || {
                    made += 1;
                    Track { id: made, ..Track::default() }
                };
                lanes.take(start, end, new).id
            },
        );
        assert_eq!(taken, [1, 2, 3, 1, 3, 1, 1]);
    }
}
