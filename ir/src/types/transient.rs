//! Types that last only for as long as some handle of their context holds them.
//!
//! A host may read modules without end, each with types of its own. Those cannot simply be freed, since a type's
//! content is lent out for the life of a [`Types`](super::Types) handle. So each handle holds every transient type
//! that it has made or looked at, and a type goes with the last handle that holds it.

use std::sync::{Arc, OnceLock, Weak};

use rustc_hash::FxHashMap;

use super::handle::PAYLOAD_BITS;
use super::{Entry, TypeKind};

/// Their indices come after those of all permanent types.
pub(super) const FIRST_INDEX: u32 = 1 << (PAYLOAD_BITS - 1);
/// A table is not worth sweeping below this size.
const SMALLEST_SWEPT: usize = 32;

pub(super) struct Transient {
    pub(super) index: u32,
    pub(super) entry: Entry,
    _parts: Vec<Arc<Transient>>,
}

/// The transient types of one context.
#[derive(Default)]
pub(super) struct Table {
    by_index: FxHashMap<u32, Weak<Transient>>,
    by_kind: FxHashMap<TypeKind, u32>,
    /// An index comes round again as late as possible, so that a handle which has outlived its type names none.
    made: u32,
    survivors: usize,
    /// Those that have been asked for as permanent ones.
    pub(super) kept: Held,
}

impl Table {
    pub(super) fn get(&self, index: u32) -> Option<Arc<Transient>> {
        self.by_index.get(&index)?.upgrade()
    }

    pub(super) fn find(&self, kind: &TypeKind) -> Option<Arc<Transient>> {
        self.get(*self.by_kind.get(kind)?).filter(|found| found.entry.kind == *kind)
    }

    pub(super) fn add(&mut self, entry: Entry, parts: Vec<Arc<Transient>>) -> Arc<Transient> {
        if self.by_index.len() >= SMALLEST_SWEPT.max(2 * self.survivors) {
            self.by_index.retain(|_, transient| transient.strong_count() > 0);
            self.by_kind.retain(|_, index| self.by_index.contains_key(index));
            self.survivors = self.by_index.len();
            let room = SMALLEST_SWEPT.max(2 * self.survivors);
            self.by_index.shrink_to(room);
            self.by_kind.shrink_to(room);
        }
        let index = loop {
            self.made = (self.made + 1) % FIRST_INDEX;
            if !self.by_index.contains_key(&(FIRST_INDEX + self.made)) {
                break FIRST_INDEX + self.made;
            }
        };
        self.by_kind.insert(entry.kind.clone(), index);
        let transient = Arc::new(Transient { index, entry, _parts: parts });
        self.by_index.insert(index, Arc::downgrade(&transient));
        transient
    }

    /// At least the number of those that are alive.
    pub(super) fn len(&self) -> usize {
        self.by_index.len()
    }
}

/// The types that one handle holds: a trie that only grows, and that is read without a lock.
#[derive(Default)]
pub(super) struct Held(OnceLock<Box<(Arc<Transient>, [Held; 4])>>);

impl Held {
    /// Where the type with this index is, or would go.
    fn place(&self, index: u32) -> &Self {
        let (mut place, mut path) = (self, index as usize);
        while let Some((transient, children)) = place.0.get().map(|node| &**node)
            && transient.index != index
        {
            (place, path) = (&children[path % children.len()], path / children.len());
        }
        place
    }

    pub(super) fn get(&self, index: u32) -> Option<&Arc<Transient>> {
        Some(&self.place(index).0.get()?.0)
    }

    /// Writers must take turns.
    pub(super) fn insert(&self, transient: &Arc<Transient>) -> &Arc<Transient> {
        &self.place(transient.index).0.get_or_init(|| Box::new((Arc::clone(transient), Default::default()))).0
    }

    pub(super) fn insert_all(&self, other: &Self) {
        if let Some((transient, children)) = other.0.get().map(|node| &**node) {
            self.insert(transient);
            for child in children {
                self.insert_all(child);
            }
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.get().is_none()
    }
}
