//! What has been retired, the addresses that keep it alive, and what it keeps alive in turn.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use jit_host_backend::Libraries;
use smallvec::SmallVec;

use super::imports::Uses;
use super::{Definition, Entry, Imports, Installed, Notice, Place};
use crate::process::census::Census;
use crate::process::slot::Slot;

/// What the IR and the records behind a range of addresses weigh, roughly.
const BYTES_PER_RANGE: usize = 1 << 10;

/// Things that no new call can reach, and that are freed together.
#[derive(Default)]
pub(crate) struct Retired {
    /// Definitions whose baseline code, if they have none, will never run.
    pub(crate) definitions: SmallVec<[Arc<Definition>; 1]>,
    pub(crate) uncompiled: Vec<Arc<Uncompiled>>,
    pub(crate) code: Vec<Installed>,
    pub(crate) places: Vec<Place>,
    /// What its variables started out with, and what its uncompiled functions will refer to.
    pub(crate) uses: Uses,
    /// What a unit's calls of `atexit` register with.
    pub(crate) libraries: Option<Arc<Libraries>>,
    /// Whether native code may call it at any time, so that it stays for good, with all that it uses.
    pub(crate) is_pinned: bool,
    /// Whether a sealed host can tell when its last call has ended. That is so for a whole unit, whose calls come in
    /// through a handle or a lent address, and for an import, which only such code uses.
    pub(crate) is_traceable: bool,
    /// These come last, and so are dropped after what they tell of.
    pub(crate) notices: Vec<Notice>,
}

/// A function that has left the program without code, and that a call under way may yet need.
pub(crate) struct Uncompiled {
    pub(crate) definition: Arc<Definition>,
    pub(crate) imports: Imports,
}

impl Retired {
    pub(crate) fn is_empty(&self) -> bool {
        self.definitions.is_empty() && self.code.is_empty() && self.places.is_empty()
    }

    /// [Revokes](Installed::revoke) its optimized code.
    pub(crate) fn revoke(&self) {
        for code in &self.code {
            code.revoke();
        }
    }

    /// Takes over another's code.
    pub(crate) fn absorb(&mut self, other: Self) {
        self.definitions.extend(other.definitions);
        self.code.extend(other.code);
        self.notices.extend(other.notices);
    }

    fn entries(&self) -> impl Iterator<Item = &Entry> {
        self.places.iter().filter_map(Place::entry)
    }

    fn all_code(&self) -> impl Iterator<Item = &Installed> {
        let own =
            self.definitions.iter().flat_map(|definition| [definition.baseline(), definition.resumption()]);
        own.flatten().chain(&self.code)
    }

    /// The code that has been made since it was retired.
    fn late_code(&self) -> impl Iterator<Item = Range<usize>> {
        self.uncompiled.iter().filter_map(|function| function.definition.baseline()).map(Installed::range)
    }

    fn all_uses(&self) -> impl Iterator<Item = &Uses> {
        self.all_code().map(|code| &code.uses).chain([&self.uses])
    }
}

/// Retired things, and a summary of them. A census reads the summary, so the things themselves stay in the
/// cache of the core that made them.
#[derive(Default)]
pub(super) struct Pile {
    pub(super) items: Vec<Retired>,
    /// Each range that keeps an item alive, with that item's position.
    ranges: Vec<(Range<usize>, usize)>,
    pinned: Vec<usize>,
    /// The items that handles kept when they came here.
    held: Vec<usize>,
    /// The items that may yet get more code.
    growing: Vec<usize>,
    /// Roughly the bytes that freeing it all gives back.
    pub(super) weight: usize,
}

impl Pile {
    pub(super) fn push(&mut self, item: Retired) {
        let (position, known) = (self.items.len(), self.ranges.len());
        for code in item.all_code() {
            self.ranges.push((code.range(), position));
        }
        for place in &item.places {
            match place {
                Place::Function(entry) => self.ranges.extend(entry.ranges().map(|range| (range, position))),
                Place::Data(data) => self.ranges.push((data.range(), position)),
                Place::ThreadLocal(_) | Place::Native { .. } | Place::Derived => {}
            }
        }
        let bytes: usize = self.ranges[known..].iter().map(|(range, _)| BYTES_PER_RANGE + range.len()).sum();
        self.weight += bytes.max(BYTES_PER_RANGE);
        if item.is_pinned || item.entries().any(|entry| entry.is_routine.load(Relaxed)) {
            self.pinned.push(position);
        } else if item.entries().any(Entry::has_unseen_callers) {
            self.held.push(position);
        }
        if !item.uncompiled.is_empty() {
            self.growing.push(position);
        }
        self.items.push(item);
    }

    /// The uncompiled function that this slot serves.
    pub(super) fn find(&self, slot: &Slot) -> Option<Arc<Uncompiled>> {
        let mut functions = self.growing.iter().rev().flat_map(|&position| &self.items[position].uncompiled);
        functions.find(|function| function.definition.entry.is(slot)).cloned()
    }
}

/// An item, as the number of its pile and its position there.
type Item = (usize, usize);

/// The items that a thread may still use. `None` if some stack could not be seen.
pub(super) fn find_in_use(piles: &[Pile]) -> Option<BTreeSet<Item>> {
    let (mut owned, mut reached, mut growing) = (Vec::new(), Vec::new(), Vec::new());
    for (number, pile) in piles.iter().enumerate() {
        owned.extend(pile.ranges.iter().map(|(range, position)| (range.clone(), (number, *position))));
        reached.extend(pile.pinned.iter().map(|&position| (number, position)));
        let is_held = |&&position: &&usize| pile.items[position].entries().any(Entry::has_unseen_callers);
        reached.extend(pile.held.iter().filter(is_held).map(|&position| (number, position)));
        for &position in &pile.growing {
            let known = owned.len();
            owned.extend(pile.items[position].late_code().map(|range| (range, (number, position))));
            growing.push(((number, position), owned.len() - known));
        }
    }
    if owned.is_empty() {
        return Some(reached.into_iter().collect());
    }
    owned.sort_unstable_by_key(|(range, _)| range.start);
    let (ranges, owners): (Vec<_>, Vec<_>) = owned.into_iter().unzip();
    let census = Census::take(ranges)?;
    reached.extend(census.found().map(|range| owners[range]));

    let item_at = |(pile, position): Item| &piles[pile].items[position];
    for (item, pieces) in growing {
        // A thread may have been in code that it compiled after the ranges were listed.
        if item_at(item).late_code().count() != pieces {
            reached.push(item);
        }
    }
    let mut in_use = BTreeSet::new();
    while let Some(item) = reached.pop() {
        if !in_use.insert(item) {
            continue;
        }
        for uses in item_at(item).all_uses() {
            if uses.switches_stacks {
                return None;
            }
            let ranges = uses.addresses.iter().filter_map(|&address| census.position_of(address));
            reached.extend(ranges.map(|range| owners[range]));
        }
    }
    Some(in_use)
}
