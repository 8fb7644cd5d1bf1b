//! Frees retired code once no thread can run it.
//!
//! New calls cannot reach what has been retired. A [census](Census) of the stacks finds the retired things
//! that are still in use; those keep whatever they refer to; the rest is dropped. In doubt, all is kept.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use parking_lot::Mutex;
use smallvec::SmallVec;

use crate::compile::Installed;
use crate::fork;
use crate::host::Shared;
use crate::program::{Binding, Live, Optimized, Place, PrivateUnit};
use crate::threads::Census;

/// A census is taken when this many bytes have been retired since the last one.
const BATCH_BYTES: usize = 512 << 10;
/// What the IR and the records behind a range of addresses weigh, roughly.
const BYTES_PER_RANGE: usize = 1 << 10;

/// Something that is freed as a whole.
pub(crate) struct Retired {
    ranges: SmallVec<[Range<usize>; 1]>,
    /// The addresses that its code refers to.
    uses: Vec<usize>,
    _contents: Box<dyn Send>,
}

impl Retired {
    fn of_code<T: Send + 'static>(
        contents: T,
        code: impl for<'a> Fn(&'a T, &mut dyn FnMut(&'a Installed)),
    ) -> Self {
        let (mut ranges, mut uses) = (SmallVec::new(), Vec::new());
        code(&contents, &mut |code| {
            ranges.push(code.range());
            uses.extend_from_slice(&code.uses);
        });
        Self { ranges, uses, _contents: Box::new(contents) }
    }

    pub(crate) fn optimizations(all: Vec<Optimized>) -> Self {
        Self::of_code(all, |all, visit| all.iter().for_each(|optimized| visit(&optimized.code)))
    }

    /// A definition. If its entry goes with it, old callers keep it through that.
    pub(crate) fn function(live: Box<Live>, with_entry: bool) -> Self {
        let entry = with_entry.then(|| live.entry.stub_range());
        let mut retired = Self::of_code(live, |live, visit| live.all_code().for_each(visit));
        retired.ranges.extend(entry);
        retired
    }

    pub(crate) fn unit(bindings: Vec<Binding>, record: PrivateUnit) -> Self {
        if record.lends_code {
            std::mem::forget((bindings, record));
            return Self::optimizations(Vec::new());
        }
        let functions = bindings.iter().filter_map(|binding| binding.place.live());
        let data = bindings.iter().flat_map(|binding| {
            binding.former.iter().chain(if let Place::Data(data) = &binding.place {
                Some(data)
            } else {
                None
            })
        });
        let others: Vec<_> =
            functions.map(|live| live.entry.stub_range()).chain(data.map(|data| data.range())).collect();
        let mut retired = Self::of_code((bindings, record), |(bindings, _), visit| {
            bindings
                .iter()
                .filter_map(|binding| binding.place.live())
                .flat_map(Live::all_code)
                .for_each(visit);
        });
        retired.ranges.extend(others);
        retired
    }

    fn weight(&self) -> usize {
        BYTES_PER_RANGE + self.ranges.iter().map(|range| range.len()).sum::<usize>()
    }
}

#[derive(Default)]
pub(crate) struct Reclaimer {
    retired: Mutex<Vec<Retired>>,
    /// The weight retired since the last census.
    new_bytes: AtomicUsize,
    /// The weight that the last census had to keep.
    kept_bytes: AtomicUsize,
    /// Held during a census, which must see all that the retired code in use may refer to.
    collecting: Mutex<()>,
    guards: AtomicUsize,
}

impl Shared {
    pub(crate) fn retire(&self, retired: impl IntoIterator<Item = Retired>) {
        let _busy = fork::postpone();
        for item in retired {
            self.reclaimer.new_bytes.fetch_add(item.weight(), SeqCst);
            self.reclaimer.retired.lock().push(item);
        }
    }

    /// Those who make new code pay for freeing the old, which keeps commits short and memory flat.
    pub(crate) fn reclaim_if_due(&self) {
        let Reclaimer { new_bytes, kept_bytes, .. } = &self.reclaimer;
        // Waiting for as much again as was kept bounds the work, however much has to stay.
        let due = BATCH_BYTES.max(kept_bytes.load(SeqCst));
        if new_bytes.fetch_update(SeqCst, SeqCst, |bytes| (bytes >= due).then_some(0)).is_ok() {
            self.reclaim();
        }
    }

    pub(crate) fn reclaim(&self) {
        let (_busy, reclaimer) = (fork::postpone(), &self.reclaimer);
        // A coroutine's stack cannot be seen, and sealed code does not say where it is.
        let is_blind = || {
            reclaimer.guards.load(SeqCst) > 0 || self.program().module.lookup(None, "makecontext").is_some()
        };
        if self.config.sealed || is_blind() {
            return;
        }
        let _turn = crate::threads::while_parked(|| reclaimer.collecting.lock());
        let mut batch = std::mem::take(&mut *reclaimer.retired.lock());
        if let Some(in_use) = find_in_use(&batch).filter(|_| !is_blind()) {
            let mut in_use = in_use.into_iter();
            batch.retain(|_| in_use.next() != Some(false));
        }
        reclaimer.kept_bytes.store(batch.iter().map(Retired::weight).sum(), SeqCst);
        reclaimer.retired.lock().append(&mut batch);
    }
}

/// For each item, whether a thread may still use it. `None` if some stack could not be seen.
fn find_in_use(batch: &[Retired]) -> Option<Vec<bool>> {
    let each_range = batch
        .iter()
        .enumerate()
        .flat_map(|(item, retired)| retired.ranges.iter().map(move |range| (range.clone(), item)));
    let mut ranges: Vec<_> = each_range.collect();
    ranges.sort_unstable_by_key(|(range, _)| range.start);
    let (ranges, items): (Vec<_>, Vec<_>) = ranges.into_iter().unzip();
    let mut in_use = vec![false; batch.len()];
    if ranges.is_empty() {
        return Some(in_use);
    }
    let census = Census::take(ranges)?;
    let mut reached: Vec<_> = census.found().collect();
    while let Some(item) = reached.pop().map(|position| items[position]) {
        if !std::mem::replace(&mut in_use[item], true) {
            reached.extend(batch[item].uses.iter().filter_map(|&address| census.position_of(address)));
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
