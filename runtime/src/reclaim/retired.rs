//! What can be retired, the addresses that keep it alive, and what it keeps alive in turn.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::Arc;

use jit_host_backend::{Data, Libraries};

use crate::compile::Installed;
use crate::process::census::Census;
use crate::program::{Binding, Live, Optimized, Place};

/// What the IR and the records behind a range of addresses weigh, roughly.
const BYTES_PER_RANGE: usize = 1 << 10;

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
}

impl Live {
    fn for_each_range(&self, visit: impl FnMut(Range<usize>)) {
        self.all_code().map(Installed::range).chain(self.entry.ranges()).for_each(visit);
    }
}

impl Binding {
    pub(super) fn for_each_range(&self, mut visit: impl FnMut(Range<usize>)) {
        self.former.iter().for_each(|data| visit(data.range()));
        match &self.place {
            Place::Function(live) => live.for_each_range(visit),
            Place::Data(data) => visit(data.range()),
            Place::ThreadLocal(_) | Place::Native(_) | Place::Derived => {}
        }
    }
}

/// Retired things, and a summary of them. A census reads the summary, so the things themselves stay in the
/// cache of the core that made them.
#[derive(Default)]
pub(super) struct Pile {
    pub items: Vec<Retired>,
    /// Each range that keeps an item alive, with that item's position.
    pub ranges: Vec<(Range<usize>, usize)>,
    pub pinned: Vec<usize>,
    /// Roughly the bytes that freeing it all gives back.
    pub weight: usize,
}

impl Pile {
    pub fn push(&mut self, item: Retired) {
        let (position, mut bytes) = (self.items.len(), 0);
        item.for_each_range(|range| {
            bytes += BYTES_PER_RANGE + range.len();
            self.ranges.push((range, position));
        });
        self.weight += bytes.max(BYTES_PER_RANGE);
        self.pinned.extend(item.is_pinned().then_some(position));
        self.items.push(item);
    }
}

/// The items that a thread may still use, each as its pile and its position. `None` if some stack could not be
/// seen.
pub(super) fn find_in_use(piles: &[Pile]) -> Option<BTreeSet<(usize, usize)>> {
    let (mut owned, mut reached) = (Vec::new(), Vec::new());
    for (number, pile) in piles.iter().enumerate() {
        owned.extend(pile.ranges.iter().map(|(range, position)| (range.clone(), (number, *position))));
        reached.extend(pile.pinned.iter().map(|&position| (number, position)));
    }
    if owned.is_empty() {
        return Some(reached.into_iter().collect());
    }
    owned.sort_unstable_by_key(|(range, _)| range.start);
    let (ranges, owners): (Vec<_>, Vec<_>) = owned.into_iter().unzip();
    let census = Census::take(ranges)?;
    reached.extend(census.found().map(|range| owners[range]));
    let mut in_use = BTreeSet::new();
    while let Some((pile, position)) = reached.pop() {
        if in_use.insert((pile, position)) {
            let item = &piles[pile].items[position];
            item.for_each_use(|address| {
                reached.extend(census.position_of(address).map(|range| owners[range]))
            });
        }
    }
    Some(in_use)
}
