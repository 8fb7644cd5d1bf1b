//! Hands out parts of a range of addresses: best fit, with free neighbours joined. It touches no memory.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::{Range, RangeInclusive};

#[derive(Default)]
pub(super) struct Ranges {
    /// Everything from here on is free, and in neither table.
    rest: Range<usize>,
    start_by_end: BTreeMap<usize, usize>,
    end_by_size: BTreeSet<(usize, usize)>,
}

impl Ranges {
    pub fn new(all: Range<usize>) -> Self {
        Self { rest: all, ..Self::default() }
    }

    /// Finds a place for the least of the sizes, and takes as much of it as they allow.
    pub fn allocate(&mut self, sizes: RangeInclusive<usize>, align: usize) -> Option<Range<usize>> {
        let (size, most) = sizes.into_inner();
        let place = |hole: Range<usize>| {
            let start = hole.start.checked_next_multiple_of(align)?;
            let taken = start..hole.end.min(start.saturating_add(most));
            (taken.len() >= size).then_some((hole, taken))
        };
        // The tightest hole may be misaligned. One that is larger by the alignment always serves.
        let reused = [size, size.saturating_add(align)].into_iter().find_map(|least| {
            self.end_by_size.range((least, 0)..).next().and_then(|&(size, end)| place(end - size..end))
        });
        let (hole, taken) = reused.or_else(|| place(self.rest.clone()))?;
        if hole == self.rest {
            self.rest.start = taken.end;
        } else {
            self.remove(&hole);
            self.insert(taken.end..hole.end);
        }
        self.insert(hole.start..taken.start);
        Some(taken)
    }

    pub fn free(&mut self, mut range: Range<usize>) {
        if let Some(&start) = self.start_by_end.get(&range.start) {
            self.remove(&(start..range.start));
            range.start = start;
        }
        if range.end == self.rest.start {
            self.rest.start = range.start;
            return;
        }
        if let Some((&end, &start)) = self.start_by_end.range(range.end..).next()
            && start == range.end
        {
            self.remove(&(start..end));
            range.end = end;
        }
        self.insert(range);
    }

    /// What has been freed and not taken again.
    pub fn into_holes(self) -> impl Iterator<Item = Range<usize>> {
        self.start_by_end.into_iter().map(|(end, start)| start..end)
    }

    fn insert(&mut self, hole: Range<usize>) {
        if !hole.is_empty() {
            self.start_by_end.insert(hole.end, hole.start);
            self.end_by_size.insert((hole.len(), hole.end));
        }
    }

    fn remove(&mut self, hole: &Range<usize>) {
        self.start_by_end.remove(&hole.end);
        self.end_by_size.remove(&(hole.len(), hole.end));
    }
}
