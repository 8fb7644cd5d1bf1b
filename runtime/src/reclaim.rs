//! Frees retired code once no thread can run it.
//!
//! New calls cannot reach what has been retired. A [census](Census) finds the retired things that are still
//! in use; those keep whatever they refer to; the rest is dropped. In doubt, all is kept.
//!
//! Things are retired under the commit lock, in the step that makes them unreachable. So a census that sees
//! one of them also sees everything that may still refer to it.

use std::num::NonZeroUsize;
use std::ops::{Deref, Range};
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};

use jit_host_backend::{self as backend, Data, Libraries};
use jit_host_ir::SymbolId;
use parking_lot::lock_api::GetThreadId;
use parking_lot::{Mutex, RawThreadId, RwLock};
use rustc_hash::FxHashMap;

use crate::compile::Installed;
use crate::fork;
use crate::host::Shared;
use crate::program::{Binding, Live, Optimized, Place, Program};
use crate::threads::{self, Census};

/// A census is taken when this many bytes have been retired since the last one.
const BATCH_BYTES: usize = 512 << 10;
/// What the IR and the records behind a range of addresses weigh, roughly.
const BYTES_PER_RANGE: usize = 1 << 10;
/// Freeing a few things before each publication spreads the pause, and the next one reuses warm memory.
const FREED_AT_A_TIME: usize = 2;
/// More than this is freed at once, since the next census may be far off.
const MOST_BYTES_LEFT_DEAD: usize = 2 * BATCH_BYTES;
/// Another thread may be the first to take the room that was made.
const TRIES_AT_THE_CAP: usize = 4;

/// Something that is freed as a whole.
pub(crate) enum Retired {
    Optimizations(Vec<Optimized>),
    /// A definition whose entry serves its successor.
    Definition(Box<Live>),
    /// A definition with its entry, through which old callers keep it.
    Function(Box<Live>),
    /// A constant that only code refers to.
    Constant(Data),
    /// The symbols of a private unit, the addresses that its variables started out with, and its `atexit`.
    Unit {
        bindings: Vec<Binding>,
        uses: Vec<usize>,
        _exit_handlers: Option<Arc<Libraries>>,
        /// Whether native code may call it at any time, so that it stays for good, with all that it uses.
        is_pinned: bool,
    },
}

impl Retired {
    fn for_each_code(&self, mut visit: impl FnMut(&Installed)) {
        match self {
            Self::Optimizations(all) => all.iter().for_each(|optimized| visit(&optimized.code)),
            Self::Definition(live) | Self::Function(live) => live.all_code().for_each(visit),
            Self::Constant(_) => {}
            Self::Unit { bindings, .. } => {
                let functions = bindings.iter().filter_map(|binding| binding.place.live());
                functions.flat_map(Live::all_code).for_each(visit);
            }
        }
    }

    /// Visits the addresses that keep it alive.
    fn for_each_range(&self, mut visit: impl FnMut(Range<usize>)) {
        match self {
            Self::Optimizations(_) | Self::Definition(_) => self.for_each_code(|code| visit(code.range())),
            Self::Function(live) => live.for_each_range(visit),
            Self::Constant(data) => visit(data.range()),
            Self::Unit { bindings, .. } => {
                bindings.iter().for_each(|binding| binding.for_each_range(&mut visit))
            }
        }
    }

    fn is_pinned(&self) -> bool {
        matches!(self, Self::Unit { is_pinned: true, .. })
    }

    /// Visits the addresses that it keeps alive.
    fn for_each_use(&self, mut visit: impl FnMut(usize)) {
        self.for_each_code(|code| code.uses.iter().copied().for_each(&mut visit));
        if let Self::Unit { uses, .. } = self {
            uses.iter().copied().for_each(visit);
        }
    }

    fn weight(&self) -> usize {
        let mut bytes = 0;
        self.for_each_range(|range| bytes += BYTES_PER_RANGE + range.len());
        bytes.max(BYTES_PER_RANGE)
    }
}

impl Live {
    fn for_each_range(&self, visit: impl FnMut(Range<usize>)) {
        self.all_code().map(Installed::range).chain(self.entry.ranges()).for_each(visit);
    }
}

impl Binding {
    fn for_each_range(&self, mut visit: impl FnMut(Range<usize>)) {
        self.former.iter().for_each(|data| visit(data.range()));
        match &self.place {
            Place::Function(live) => live.for_each_range(visit),
            Place::Data(data) => visit(data.range()),
            Place::ThreadLocal(_) | Place::Native(_) | Place::Derived => {}
        }
    }
}

/// Something retired, and the thread that retired it, which most likely made it too.
struct Waiting {
    item: Retired,
    thread: NonZeroUsize,
}

impl Deref for Waiting {
    type Target = Retired;

    fn deref(&self) -> &Retired {
        &self.item
    }
}

fn this_thread() -> NonZeroUsize {
    RawThreadId.nonzero_thread_id()
}

/// What has been retired since the last census.
#[derive(Default)]
pub(crate) struct Retirement {
    items: Vec<Waiting>,
    weight: usize,
}

impl Program {
    /// Takes something that no new call can reach once the lock is released.
    pub(crate) fn retire(&mut self, item: Retired) {
        self.retirement.weight += item.weight();
        self.retirement.items.push(Waiting { item, thread: this_thread() });
    }
}

#[derive(Default)]
pub(crate) struct Reclaimer {
    /// What the last census had to keep. It stays locked during the next.
    kept: Mutex<Vec<Waiting>>,
    kept_weight: AtomicUsize,
    /// What the last census found dead, by the thread that has until the next to free it. Threads that free
    /// each other's memory queue for the allocator's locks.
    dead: Mutex<FxHashMap<NonZeroUsize, Vec<Retired>>>,
    /// Shared by those who have taken dead things and are still freeing them.
    freeing: RwLock<()>,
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
        let (_busy, _freeing) = (fork::postpone(), self.reclaimer.freeing.read());
        let take_some = |own: &mut Vec<_>| own.split_off(own.len().saturating_sub(FREED_AT_A_TIME));
        let some = self.reclaimer.dead.lock().get_mut(&this_thread()).map(take_some);
        drop(some);
    }

    pub(crate) fn reclaim(&self) {
        let _busy = fork::postpone();
        self.reclaim_from(0);
        let _alone = threads::while_parked(|| self.reclaimer.freeing.write());
        let all = std::mem::take(&mut *self.reclaimer.dead.lock());
        drop(all);
    }

    /// Allocates code. If the cap is reached, retired code makes way.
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
        let (own, retired) = (own_ranges(&program), || kept.iter().chain(&program.retirement.items));
        if retired().any(|item| item.is_pinned()) {
            return false;
        }
        let mut ranges = own.clone();
        retired().for_each(|item| item.for_each_range(|range| ranges.push(range)));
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
        let mut batch = std::mem::take(&mut program.retirement).items;
        drop(program);
        batch.append(&mut kept);
        let mut in_use = self.while_stacks_show(|| find_in_use(&batch)).into_iter().flatten();
        kept.extend(batch.extract_if(.., |_| in_use.next() != Some(false)));
        reclaimer.kept_weight.store(kept.iter().map(|item| item.weight()).sum(), Relaxed);
        let mut dead = FxHashMap::<_, Vec<_>>::default();
        if batch.iter().map(|item| item.weight()).sum::<usize>() <= MOST_BYTES_LEFT_DEAD {
            batch.drain(..).for_each(|Waiting { item, thread }| dead.entry(thread).or_default().push(item));
        }
        let _freeing = reclaimer.freeing.read();
        let unclaimed = std::mem::replace(&mut *reclaimer.dead.lock(), dead);
        // The next census need not wait for the freeing.
        drop((kept, batch, unclaimed));
    }

    /// Does `look`, and gives its result only if every stack could be seen throughout. Sealed code does not say
    /// where it is, and a suspended coroutine's stack is nowhere on record.
    fn while_stacks_show<T>(&self, look: impl FnOnce() -> Option<T>) -> Option<T> {
        let can_see = || !self.config.sealed && self.program().module.lookup(None, "makecontext").is_none();
        self.reclaimer.guards.while_none(|| can_see().then(look)?.filter(|_| can_see()))
    }
}

/// For each item, whether a thread may still use it. `None` if some stack could not be seen.
fn find_in_use(batch: &[Waiting]) -> Option<Vec<bool>> {
    let mut ranges = Vec::with_capacity(batch.len());
    for (item, retired) in batch.iter().enumerate() {
        retired.for_each_range(|range| ranges.push((range, item)));
    }
    let mut in_use: Vec<_> = batch.iter().map(|item| item.is_pinned()).collect();
    if ranges.is_empty() {
        return Some(in_use);
    }
    ranges.sort_unstable_by_key(|(range, _)| range.start);
    let (ranges, items): (Vec<_>, Vec<_>) = ranges.into_iter().unzip();
    let census = Census::take(ranges)?;
    let mut reached: Vec<_> = census.found().collect();
    for pinned in batch.iter().filter(|item| item.is_pinned()) {
        pinned.for_each_use(|address| reached.extend(census.position_of(address)));
    }
    while let Some(item) = reached.pop().map(|position| items[position]) {
        if !std::mem::replace(&mut in_use[item], true) {
            batch[item].for_each_use(|address| reached.extend(census.position_of(address)));
        }
    }
    Some(in_use)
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
