//! Frees retired code once no thread can run it.
//!
//! New calls cannot reach what has been retired. A [census](crate::process::census) finds the retired things that
//! are still in use; those keep whatever they refer to; the rest is dropped. In doubt, all is kept.
//!
//! Each commit retires its things in one step, and a census takes all piles in one step. So a census that sees
//! one thing also sees everything that may still refer to it.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};

use jit_host_backend::{self as backend, Data, PerCore};
use jit_host_ir::Symbol;
use parking_lot::Mutex;

use super::retired::{Pile, find_in_use};
use super::{Engine, Retired, Uncompiled};
use crate::process::slot::Slot;
use crate::process::{fork, threads};

/// A census is taken when one core has retired this many bytes since the last one.
const BATCH_BYTES: usize = 512 << 10;
/// While a census is under way, publishers go on until so many batches are waiting for the next.
const MOST_BATCHES_WAITING: usize = 4;
/// Freeing a few things before each publication spreads the pause, and the next one reuses warm memory.
const FREED_AT_A_TIME: usize = 2;
/// More than this is freed at once, since the next census may be far off.
const MOST_BYTES_LEFT_DEAD: usize = 2 * BATCH_BYTES;
/// Another thread may be the first to take the room that was made.
const TRIES_AT_THE_CAP: usize = 4;

#[derive(Default)]
pub(super) struct Reclaimer {
    /// What the last census had to keep. It stays locked during the next.
    kept: Mutex<Pile>,
    kept_weight: AtomicUsize,
    /// What has been retired since the last census.
    piles: PerCore<Mutex<Pile>>,
    /// The weight of the piles that make a batch. Retiring onto a smaller one leaves this cache line alone.
    weight: AtomicUsize,
    /// What the last census found dead, with the core that retired it and most likely made it. That has until
    /// the next census to free it. Whoever frees some holds the lock, so that others can wait for the room.
    dead: PerCore<Mutex<Vec<Retired>>>,
    guards: Arc<Guards>,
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
        let outcome = if are_none() { work() } else { None };
        if are_none() { outcome } else { None }
    }
}

/// Is it an import by which a program suspends a coroutine, whose stack is then nowhere on record?
pub(crate) fn switches_stacks(symbol: &Symbol) -> bool {
    !symbol.is_defined() && matches!(&*symbol.name, "makecontext" | "setcontext" | "swapcontext")
}

impl Engine {
    /// Takes what a commit has just made unreachable for new calls.
    pub(crate) fn retire(&self, items: impl IntoIterator<Item = Retired>) {
        debug_assert!(fork::is_postponed_here());
        let mut pile = self.reclaimer.piles.here().lock();
        let counted = if pile.weight >= BATCH_BYTES { pile.weight } else { 0 };
        for mut item in items {
            item.is_pinned |= self.settings.sealed && !item.is_traceable;
            pile.push(item);
        }
        if pile.weight >= BATCH_BYTES {
            self.reclaimer.weight.fetch_add(pile.weight - counted, Relaxed);
        }
    }

    pub(super) fn frees_code(&self) -> bool {
        self.frees_code.load(Relaxed)
    }

    /// Comes before the commit that brings a unit, and so before any code that can refer to it.
    pub(crate) fn expect_unit(&self) {
        if !self.frees_code() {
            self.frees_code.store(true, Relaxed);
        }
    }

    /// The retired function that a call under way has found without code.
    pub(crate) fn find_uncompiled(&self, slot: &Slot) -> Option<Arc<Uncompiled>> {
        let (_busy, reclaimer) = (fork::postpone(), &self.reclaimer);
        let kept = threads::while_parked(|| reclaimer.kept.lock());
        kept.find(slot).or_else(|| reclaimer.piles.iter().find_map(|pile| pile.lock().find(slot)))
    }

    /// Those who make new code pay for freeing the old, which keeps commits short and memory flat.
    pub(crate) fn reclaim_if_due(&self) {
        let (_busy, reclaimer) = (fork::postpone(), &self.reclaimer);
        // Waiting for as much again as was kept bounds the work, however much has to stay.
        let due = BATCH_BYTES.max(reclaimer.kept_weight.load(Relaxed));
        let weight = reclaimer.weight.load(Relaxed);
        // Threads that fill their piles at one rate all find it due at once. Only those far ahead of a census wait for it.
        if weight >= due && (weight >= MOST_BATCHES_WAITING * due || !reclaimer.kept.is_locked()) {
            self.take_census(due);
        }
        let mut dead = reclaimer.dead.here().lock();
        let left = dead.len().saturating_sub(FREED_AT_A_TIME);
        dead.truncate(left);
    }

    pub(crate) fn reclaim(&self) {
        let _busy = fork::postpone();
        self.take_census(0);
        for dead in self.reclaimer.dead.iter() {
            *dead.lock() = Vec::new();
        }
        self.heap.trim();
    }

    /// Zeroed memory in the heap.
    pub(crate) fn data(&self, size: usize, align: usize) -> backend::Result<Data> {
        self.making_room(|| self.heap.data(size, align))
    }

    /// Allocates in the heap. If that is full, what has been retired makes way.
    pub(super) fn making_room<T>(&self, allocate: impl Fn() -> backend::Result<T>) -> backend::Result<T> {
        let _busy = fork::postpone();
        for _ in 0..TRIES_AT_THE_CAP {
            match allocate() {
                Ok(allocated) => return Ok(allocated),
                Err(_) => self.reclaim(),
            }
        }
        allocate()
    }

    /// Takes a census, unless less than `due` is waiting by the time that it is this thread's turn.
    fn take_census(&self, due: usize) {
        let reclaimer = &self.reclaimer;
        if !self.frees_code() || reclaimer.guards.while_none(|| Some(())).is_none() {
            return;
        }
        let mut kept = threads::while_parked(|| reclaimer.kept.lock());
        if reclaimer.weight.load(Relaxed) < due {
            return;
        }
        let mut locked: Vec<_> = reclaimer.piles.iter().map(Mutex::lock).collect();
        reclaimer.weight.store(0, Relaxed);
        let mut piles: Vec<Pile> =
            locked.iter_mut().chain([&mut kept]).map(|pile| std::mem::take(&mut **pile)).collect();
        drop(locked);
        match reclaimer.guards.while_none(|| find_in_use(&piles)) {
            Some(in_use) => {
                // Going backwards leaves the other positions as they are.
                for (pile, position) in in_use.into_iter().rev() {
                    kept.push(piles[pile].items.swap_remove(position));
                }
            }
            None => {
                for item in piles.iter_mut().flat_map(|pile| pile.items.drain(..)) {
                    kept.push(item);
                }
            }
        }
        reclaimer.kept_weight.store(kept.weight, Relaxed);
        for (dead, pile) in reclaimer.dead.iter().zip(piles) {
            *dead.lock() = if pile.weight <= MOST_BYTES_LEFT_DEAD { pile.items } else { Vec::new() };
        }
    }

    pub(crate) fn keep_code(&self) -> KeepCode {
        self.reclaimer.guards.taken.fetch_add(1, SeqCst);
        KeepCode(Arc::clone(&self.reclaimer.guards))
    }

    /// The guard that must last for as long as the program has this symbol, if any.
    pub(crate) fn guard_for(&self, symbol: &Symbol) -> Option<KeepCode> {
        switches_stacks(symbol).then(|| self.keep_code())
    }
}

/// Keeps a host from freeing any code for as long as it lives. See [`Host::keep_code`](crate::Host::keep_code).
#[must_use]
pub struct KeepCode(Arc<Guards>);

impl Drop for KeepCode {
    fn drop(&mut self) {
        self.0.dropped.fetch_add(1, SeqCst);
    }
}

#[test]
fn a_guard_that_comes_and_goes_during_a_census_spoils_it() {
    let guards = Guards::default();
    let come_and_go = || Some([&guards.taken, &guards.dropped].map(|count| count.fetch_add(1, SeqCst)));
    assert_eq!(guards.while_none(come_and_go), None);
    assert_eq!(guards.while_none(|| Some(1)), Some(1));
}
