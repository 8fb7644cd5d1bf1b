//! Frees retired code once no thread can run it.
//!
//! New calls cannot reach what has been retired. A [census](Census) finds the retired things that are still
//! in use; those keep whatever they refer to; the rest is dropped. In doubt, all is kept.
//!
//! Things are retired under the commit lock, in the step that makes them unreachable. So a census that sees
//! one of them also sees everything that may still refer to it.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};

use jit_host_backend::Libraries;
use parking_lot::Mutex;

use crate::compile::Installed;
use crate::fork;
use crate::host::Shared;
use crate::program::{Binding, Live, Optimized, Place, Program};
use crate::threads::{self, Census};

/// A census is taken when this many bytes have been retired since the last one.
const BATCH_BYTES: usize = 512 << 10;
/// What the IR and the records behind a range of addresses weigh, roughly.
const BYTES_PER_RANGE: usize = 1 << 10;

/// Something that is freed as a whole.
pub(crate) enum Retired {
    Optimizations(Vec<Optimized>),
    /// A definition whose entry serves its successor.
    Definition(Box<Live>),
    /// A definition with its entry, through which old callers keep it.
    Function(Box<Live>),
    /// The symbols of a private unit, the addresses that its variables started out with, and its `atexit`.
    Unit {
        bindings: Vec<Binding>,
        uses: Vec<usize>,
        _exit_handlers: Option<Arc<Libraries>>,
    },
}

impl Retired {
    fn for_each_code(&self, mut visit: impl FnMut(&Installed)) {
        match self {
            Self::Optimizations(all) => all.iter().for_each(|optimized| visit(&optimized.code)),
            Self::Definition(live) | Self::Function(live) => live.all_code().for_each(visit),
            Self::Unit { bindings, .. } => {
                let functions = bindings.iter().filter_map(|binding| binding.place.live());
                functions.flat_map(Live::all_code).for_each(visit);
            }
        }
    }

    /// Visits the addresses that keep it alive.
    fn for_each_range(&self, mut visit: impl FnMut(Range<usize>)) {
        self.for_each_code(|code| visit(code.range()));
        match self {
            Self::Optimizations(_) | Self::Definition(_) => {}
            Self::Function(live) => live.entry.ranges().into_iter().for_each(visit),
            Self::Unit { bindings, .. } => {
                for binding in bindings {
                    binding.former.iter().for_each(|data| visit(data.range()));
                    match &binding.place {
                        Place::Function(live) => live.entry.ranges().into_iter().for_each(&mut visit),
                        Place::Data(data) => visit(data.range()),
                        Place::ThreadLocal(_) | Place::Native(_) | Place::Derived => {}
                    }
                }
            }
        }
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

/// What has been retired since the last census.
#[derive(Default)]
pub(crate) struct Retirement {
    items: Vec<Retired>,
    weight: usize,
}

impl Program {
    /// Takes something that no new call can reach once the lock is released.
    pub(crate) fn retire(&mut self, item: Retired) {
        self.retirement.weight += item.weight();
        self.retirement.items.push(item);
    }
}

#[derive(Default)]
pub(crate) struct Reclaimer {
    /// What the last census had to keep. It stays locked during the next.
    kept: Mutex<Vec<Retired>>,
    kept_weight: AtomicUsize,
    guards: AtomicUsize,
}

impl Shared {
    /// Those who make new code pay for freeing the old, which keeps commits short and memory flat.
    pub(crate) fn reclaim_if_due(&self) {
        // Waiting for as much again as was kept bounds the work, however much has to stay.
        let due = BATCH_BYTES.max(self.reclaimer.kept_weight.load(Relaxed));
        if self.program().retirement.weight >= due {
            self.reclaim_from(due);
        }
    }

    pub(crate) fn reclaim(&self) {
        self.reclaim_from(0);
    }

    /// Takes a census, unless less than `due` is waiting by the time that it is this thread's turn.
    fn reclaim_from(&self, due: usize) {
        let (_busy, reclaimer) = (fork::postpone(), &self.reclaimer);
        if self.is_blind() {
            return;
        }
        let mut kept = threads::while_parked(|| reclaimer.kept.lock());
        let mut program = self.program_mut();
        if program.retirement.weight < due {
            return;
        }
        let mut batch = std::mem::take(&mut program.retirement).items;
        drop(program);
        batch.append(&mut kept);
        let mut in_use = find_in_use(&batch).filter(|_| !self.is_blind()).into_iter().flatten();
        kept.extend(batch.extract_if(.., |_| in_use.next() != Some(false)));
        reclaimer.kept_weight.store(kept.iter().map(Retired::weight).sum(), Relaxed);
        // The next census need not wait for the freeing.
        drop((kept, batch));
    }

    /// Sealed code does not say where it is, and a suspended coroutine's stack cannot be seen.
    fn is_blind(&self) -> bool {
        self.config.sealed
            || self.reclaimer.guards.load(SeqCst) > 0
            || self.program().module.lookup(None, "makecontext").is_some()
    }
}

/// For each item, whether a thread may still use it. `None` if some stack could not be seen.
fn find_in_use(batch: &[Retired]) -> Option<Vec<bool>> {
    let mut ranges = Vec::with_capacity(batch.len());
    for (item, retired) in batch.iter().enumerate() {
        retired.for_each_range(|range| ranges.push((range, item)));
    }
    let mut in_use = vec![false; batch.len()];
    if ranges.is_empty() {
        return Some(in_use);
    }
    ranges.sort_unstable_by_key(|(range, _)| range.start);
    let (ranges, items): (Vec<_>, Vec<_>) = ranges.into_iter().unzip();
    let census = Census::take(ranges)?;
    let mut reached: Vec<_> = census.found().collect();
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
        host.reclaimer.guards.fetch_add(1, SeqCst);
        Self(Arc::clone(host))
    }
}

impl Drop for KeepCode {
    fn drop(&mut self) {
        self.0.reclaimer.guards.fetch_sub(1, SeqCst);
    }
}
