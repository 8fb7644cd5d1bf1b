//! Finds out which addresses the threads may still run or use.

use std::ops::Range;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::time::{Duration, Instant};

use super::requests::POLLS_WANTED;
use super::threads::{ATTACHED, while_parked};
use super::{fork, lending, protocol};
use crate::sys::arch::frames;
use crate::sys::os;

/// A thread that has a core reaches a poll within this time.
const SPINNING: Duration = Duration::from_micros(20);
const NAP: Duration = Duration::from_micros(50);
/// How long to wait for the next answer. A thread may be stuck in native code without having parked.
const PATIENCE: Duration = Duration::from_millis(250);
/// And how much longer for each running thread, since they may all be taking turns on one core.
const TIME_SLICE: Duration = Duration::from_millis(20);
/// By far more than a processor keeps a store to itself: its next timer interrupt makes that visible at the latest.
const STORES_DRAINED: Duration = Duration::from_millis(20);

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
        POLLS_WANTED.fetch_add(1, SeqCst);
        let mut wait = Wait::new();
        let is_complete = protocol::scan_all(&threads, self, || fence(&threads), |open| wait.goes_on(open));
        POLLS_WANTED.fetch_sub(1, SeqCst);
        // Code may have lent an address just before its own scan, so these come last.
        for address in lending::addresses() {
            self.note(address);
        }
        is_complete
    }

    fn note(&self, address: usize) {
        if let Some(position) = self.position_of(address) {
            self.found[position].store(true, Relaxed);
        }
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

/// Has the effect of a fence on this thread and on all these.
pub(super) fn fence(threads: &[&protocol::Participant<Census>]) {
    if os::fence_all_threads() {
        return;
    }
    // A sandbox may have closed since some attached. Those may just have started running, without a fence.
    let mut were_all_fencing = true;
    for thread in threads {
        were_all_fencing &= thread.attention.fetch_or(protocol::FENCES, SeqCst) & protocol::FENCES != 0;
    }
    std::sync::atomic::fence(SeqCst);
    if !were_all_fencing {
        std::thread::sleep(STORES_DRAINED);
    }
}

/// The wait for running threads, which goes on for as long as answers keep coming.
struct Wait {
    start: Instant,
    last_answer: Instant,
    most_open: usize,
    open: usize,
}

impl Wait {
    fn new() -> Self {
        let start = Instant::now();
        Self { start, last_answer: start, most_open: 0, open: 0 }
    }

    /// Passes a little time, and says whether to look again.
    fn goes_on(&mut self, open: usize) -> bool {
        let now = Instant::now();
        if open != self.open {
            (self.last_answer, self.open, self.most_open) = (now, open, self.most_open.max(open));
        }
        if now - self.start < SPINNING {
            std::hint::spin_loop();
        } else {
            std::thread::sleep(NAP);
        }
        now - self.last_answer < PATIENCE + TIME_SLICE * self.most_open as u32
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
