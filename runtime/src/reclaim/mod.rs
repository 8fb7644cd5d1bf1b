//! Frees retired code once no thread can run it.
//!
//! New calls cannot reach what has been retired. A [census](Census) finds the retired things that are still
//! in use; those keep whatever they refer to; the rest is dropped. In doubt, all is kept.
//!
//! Things are retired under the commit lock, in the step that makes them unreachable. So a census that sees
//! one of them also sees everything that may still refer to it.

mod retired;

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};

use jit_host_backend::{self as backend, Data, PerCore};
use jit_host_ir::SymbolId;
use parking_lot::Mutex;
pub(crate) use retired::Retired;
use retired::{Pile, find_in_use};

use crate::fork;
use crate::host::Shared;
use crate::process::{census::Census, threads};
use crate::program::Program;

/// A census is taken when one core has retired this many bytes since the last one.
const BATCH_BYTES: usize = 512 << 10;
/// Freeing a few things before each publication spreads the pause, and the next one reuses warm memory.
const FREED_AT_A_TIME: usize = 2;
/// More than this is freed at once, since the next census may be far off.
const MOST_BYTES_LEFT_DEAD: usize = 2 * BATCH_BYTES;
/// Another thread may be the first to take the room that was made.
const TRIES_AT_THE_CAP: usize = 4;

/// What has been retired since the last census.
#[derive(Default)]
pub(crate) struct Retirement {
    piles: PerCore<Pile>,
    /// The weight of the piles that make a batch. Retiring onto a smaller one leaves this cache line alone.
    weight: usize,
}

impl Program {
    /// Takes something that no new call can reach once the lock is released.
    pub(crate) fn retire(&mut self, item: Retired) {
        let Retirement { piles, weight } = &mut self.retirement;
        let pile = piles.here_mut();
        let counted = if pile.weight >= BATCH_BYTES { pile.weight } else { 0 };
        pile.push(item);
        if pile.weight >= BATCH_BYTES {
            *weight += pile.weight - counted;
        }
    }
}

#[derive(Default)]
pub(crate) struct Reclaimer {
    /// What the last census had to keep. It stays locked during the next.
    kept: Mutex<Pile>,
    kept_weight: AtomicUsize,
    /// What the last census found dead, with the core that retired it and most likely made it. That has until
    /// the next census to free it. Whoever frees some holds the lock, so that others can wait for the room.
    dead: PerCore<Mutex<Vec<Retired>>>,
    guards: Guards,
}

/// Counts the [`KeepCode`] guards. Neither count goes down, so even one that has come and gone shows.
#[derive(Default)]
struct Guards {
    taken: AtomicUsize,
    dropped: AtomicUsize,
}

impl Guards {
    /// Does `work`, and gives its result only if no guard was held at any moment of it.
    fn while_none<T>(&self, work: impl FnOnce() -> Option<T>) -> Option<T> {
        let dropped = self.dropped.load(SeqCst);
        let are_none = || self.taken.load(SeqCst) == dropped;
        are_none().then(work)?.filter(|_| are_none())
    }
}

impl Shared {
    /// Those who make new code pay for freeing the old, which keeps commits short and memory flat.
    pub(crate) fn reclaim_if_due(&self) {
        // Waiting for as much again as was kept bounds the work, however much has to stay.
        let due = BATCH_BYTES.max(self.reclaimer.kept_weight.load(Relaxed));
        if self.program().retirement.weight >= due {
            self.reclaim_from(due);
        }
        let (_busy, mut dead) = (fork::postpone(), self.reclaimer.dead.here().lock());
        let left = dead.len().saturating_sub(FREED_AT_A_TIME);
        dead.truncate(left);
    }

    pub(crate) fn reclaim(&self) {
        let _busy = fork::postpone();
        self.reclaim_from(0);
        self.reclaimer.dead.iter().for_each(|dead| *dead.lock() = Vec::new());
    }

    /// Zeroed memory in the heap.
    pub(crate) fn data(&self, size: usize, align: usize) -> backend::Result<Data> {
        self.making_room(|| self.heap.data(size, align))
    }

    /// Allocates in the heap. If that is full, what has been retired makes way.
    pub(crate) fn making_room<T>(&self, allocate: impl Fn() -> backend::Result<T>) -> backend::Result<T> {
        (0..TRIES_AT_THE_CAP).fold(allocate(), |outcome, _| {
            outcome.or_else(|_| {
                self.reclaim();
                allocate()
            })
        })
    }

    /// Is it sure that no thread is in these symbols, which no new call can reach, nor in retired code that
    /// might lead to them?
    pub(crate) fn are_deserted(&self, symbols: &[SymbolId]) -> bool {
        let _busy = fork::postpone();
        let kept = threads::while_parked(|| self.reclaimer.kept.lock());
        let own_ranges = |program: &Program| {
            let mut ranges = Vec::new();
            let bindings = symbols.iter().filter_map(|&id| program.binding(id));
            bindings.for_each(|binding| binding.for_each_range(|range| ranges.push(range)));
            ranges
        };
        let program = self.program();
        let (own, piles) = (own_ranges(&program), program.retirement.piles.iter().chain([&*kept]));
        if piles.clone().any(|pile| !pile.pinned.is_empty()) {
            return false;
        }
        let retired = piles.flat_map(|pile| &pile.ranges).map(|(range, _)| range);
        let mut ranges: Vec<_> = retired.chain(&own).cloned().collect();
        drop(program);
        ranges.sort_unstable_by_key(|range| range.start);
        let census = self.while_stacks_show(|| Census::take(ranges));
        // A thread may have been in code that it compiled meanwhile.
        census.is_some_and(|census| census.found().next().is_none()) && own == own_ranges(&self.program())
    }

    /// Takes a census, unless less than `due` is waiting by the time that it is this thread's turn.
    fn reclaim_from(&self, due: usize) {
        let (_busy, reclaimer) = (fork::postpone(), &self.reclaimer);
        if self.while_stacks_show(|| Some(())).is_none() {
            return;
        }
        let mut kept = threads::while_parked(|| reclaimer.kept.lock());
        let mut program = self.program_mut();
        if program.retirement.weight < due {
            return;
        }
        program.retire_unused_companions(due == 0);
        program.retirement.weight = 0;
        let mut piles: Vec<_> =
            program.retirement.piles.iter_mut().chain([&mut *kept]).map(std::mem::take).collect();
        drop(program);
        match self.while_stacks_show(|| find_in_use(&piles)) {
            // Going backwards leaves the other positions as they are.
            Some(in_use) => {
                in_use.into_iter().rev().for_each(|(pile, at)| kept.push(piles[pile].items.swap_remove(at)))
            }
            None => piles.iter_mut().flat_map(|pile| pile.items.drain(..)).for_each(|item| kept.push(item)),
        }
        reclaimer.kept_weight.store(kept.weight, Relaxed);
        for (dead, pile) in reclaimer.dead.iter().zip(piles) {
            *dead.lock() = if pile.weight <= MOST_BYTES_LEFT_DEAD { pile.items } else { Vec::new() };
        }
    }

    /// Does `look`, and gives its result only if every stack could be seen throughout. Sealed code does not say
    /// where it is, and a suspended coroutine's stack is nowhere on record.
    fn while_stacks_show<T>(&self, look: impl FnOnce() -> Option<T>) -> Option<T> {
        let can_see = || !self.config.sealed && self.program().module.lookup(None, "makecontext").is_none();
        self.reclaimer.guards.while_none(|| can_see().then(look)?.filter(|_| can_see()))
    }
}

/// Keeps a host from freeing any code for as long as it lives. See [`Host::keep_code`](crate::Host::keep_code).
#[must_use]
pub struct KeepCode(Arc<Shared>);

impl KeepCode {
    pub(crate) fn new(host: &Arc<Shared>) -> Self {
        host.reclaimer.guards.taken.fetch_add(1, SeqCst);
        Self(Arc::clone(host))
    }
}

impl Drop for KeepCode {
    fn drop(&mut self) {
        self.0.reclaimer.guards.dropped.fetch_add(1, SeqCst);
    }
}

#[test]
fn a_guard_that_comes_and_goes_during_a_census_spoils_it() {
    let guards = Guards::default();
    let come_and_go = || Some([&guards.taken, &guards.dropped].map(|count| count.fetch_add(1, SeqCst)));
    assert_eq!(guards.while_none(come_and_go), None);
    assert_eq!(guards.while_none(|| Some(1)), Some(1));
}
