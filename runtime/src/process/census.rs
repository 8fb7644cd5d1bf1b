//! Finds out which addresses the threads may still run or use.

use std::ops::Range;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::time::{Duration, Instant};

use super::threads::{ATTACHED, POLLS_WANTED, while_parked};
use super::{fork, lending, protocol};
use crate::sys::arch::frames;

/// A thread that has a core reaches a poll within this time.
const SPINNING: Duration = Duration::from_micros(20);
const NAP: Duration = Duration::from_micros(50);
/// How long to wait for a thread that has none, or that is stuck in native code without having parked.
const PATIENCE: Duration = Duration::from_millis(250);

/// Which of some ranges of addresses the threads point into.
pub(crate) struct Census {
    ranges: Vec<Range<usize>>,
    found: Box<[AtomicBool]>,
    missed_a_stack: AtomicBool,
}

impl Census {
    /// Looks for these ranges, which must be sorted and apart, and no longer reachable by new calls.
    /// Returns `None` unless every stack was seen.
    pub(crate) fn take(ranges: Vec<Range<usize>>) -> Option<Self> {
        let found = ranges.iter().map(|_| AtomicBool::new(false)).collect();
        let census = Self { ranges, found, missed_a_stack: AtomicBool::new(false) };
        let is_complete = while_parked(|| census.ask_all());
        (is_complete && !census.missed_a_stack.load(Relaxed)).then_some(census)
    }

    fn ask_all(&self) -> bool {
        let _busy = fork::postpone();
        let attached = ATTACHED.lock();
        let threads: Vec<_> = attached.iter().map(|thread| &thread.participant).collect();
        let start = Instant::now();
        POLLS_WANTED.fetch_add(1, SeqCst);
        let is_complete = protocol::scan_all(&threads, self, || {
            if start.elapsed() < SPINNING {
                std::hint::spin_loop()
            } else {
                std::thread::sleep(NAP)
            }
            start.elapsed() < PATIENCE
        });
        POLLS_WANTED.fetch_sub(1, SeqCst);
        // Code may have lent an address just before its own scan, so these come last.
        lending::addresses().into_iter().for_each(|address| self.note(address));
        is_complete
    }

    fn note(&self, address: usize) {
        self.position_of(address).inspect(|&position| self.found[position].store(true, Relaxed));
    }

    /// The position of the range that holds an address.
    pub(crate) fn position_of(&self, address: usize) -> Option<usize> {
        let position = self.ranges.partition_point(|range| range.end <= address);
        self.ranges.get(position).filter(|range| range.start <= address).map(|_| position)
    }

    /// The positions of the ranges that some thread points into.
    pub(crate) fn found(&self) -> impl Iterator<Item = usize> {
        (0..self.found.len()).filter(|&position| self.found[position].load(Relaxed))
    }
}

impl protocol::Request for Census {
    fn scan(&self, stack: Option<Range<usize>>) {
        let Some(stack) = stack else { return self.missed_a_stack.store(true, Relaxed) };
        let Some((first, last)) = self.ranges.first().zip(self.ranges.last()) else { return };
        let visit = |word: usize| {
            if (first.start..=last.end).contains(&word) {
                self.note(word);
                // A return address follows its call, which may be the last instruction of its range.
                self.note(word - 1);
            }
        };
        // SAFETY: this is part of a thread's stack, and no thread ends during a round.
        unsafe { frames::scan(stack, visit) };
    }
}
