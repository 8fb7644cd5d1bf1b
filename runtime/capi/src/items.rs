//! The values and blocks that a module has given out handles to, by the parts of those handles.

use std::collections::hash_map::Entry;

use jit_host::ir::{Constant, Intrinsic, Type, Value, ValueKind};
use rustc_hash::FxHashMap;

use crate::table::LAST_PART;
use crate::workshop::DraftId;
use crate::{Result, jh_error};

/// Growing the tables from nothing would cost a small function more than filling them does.
const USUAL_ITEMS: usize = 56;

/// What a handle to a value or a block names.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) enum Item {
    Constant(Constant),
    /// With the function type that it was declared with.
    Intrinsic(Intrinsic, Type),
    /// An instruction, a parameter or a block.
    Local(DraftId, Value),
}

pub(crate) struct Items {
    all: Vec<Item>,
    /// The part of the first. Lower ones are stale.
    first: usize,
    parts: FxHashMap<Item, usize>,
    /// Instructions and blocks from this position on are not in `parts`. Most front ends never ask for one again.
    indexed: usize,
}

impl Default for Items {
    fn default() -> Self {
        let parts = FxHashMap::with_capacity_and_hasher(USUAL_ITEMS / 4, Default::default());
        Self { all: Vec::with_capacity(USUAL_ITEMS), first: 1, parts, indexed: 0 }
    }
}

impl Items {
    pub(crate) fn get(&self, part: usize) -> Option<&Item> {
        self.all.get(part.checked_sub(self.first)?)
    }

    /// Adds an instruction or a block that is not here yet.
    pub(crate) fn add(&mut self, item: Item) -> Result<usize> {
        let part = self.next_part()?;
        self.all.push(item);
        Ok(part)
    }

    pub(crate) fn find_or_add(&mut self, item: Item) -> Result<usize> {
        if matches!(item, Item::Local(_, value) if !matches!(value.kind(), ValueKind::Param(_))) {
            let recent = self.all[self.indexed..].iter().zip(self.first + self.indexed..);
            let locals = recent.filter(|(item, _)| matches!(item, Item::Local(..)));
            self.parts.extend(locals.map(|(item, part)| (item.clone(), part)));
            self.indexed = self.all.len();
        }
        let part = self.next_part()?;
        Ok(match self.parts.entry(item) {
            Entry::Occupied(known) => *known.get(),
            Entry::Vacant(new) => {
                self.all.push(new.key().clone());
                *new.insert(part)
            }
        })
    }

    fn next_part(&self) -> Result<usize> {
        let full = || jh_error::argument("the module has given out too many handles");
        Some(self.first + self.all.len()).filter(|&part| part < LAST_PART).ok_or_else(full)
    }

    /// Makes all parts stale. A module may be emptied without end, so after eight million the oldest come round again.
    pub(crate) fn clear(&mut self) {
        let first = Some(self.first + self.all.len()).filter(|&first| first <= LAST_PART / 2);
        *self = Self { first: first.unwrap_or(1), ..Self::default() };
    }
}
