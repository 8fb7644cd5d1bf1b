//! An append-only set in which equal values share one index, and reading by index takes no lock.

use std::hash::Hash;
use std::sync::PoisonError;

use crossbeam::utils::CachePadded;
use rustc_hash::FxHashMap;

use crate::sync::{RwLock, RwLockWriteGuard};

/// Keeps every other thread out of an interner.
pub(crate) type Exclusive<'a, K> = RwLockWriteGuard<'a, FxHashMap<K, usize>>;

pub(crate) struct Interner<K, V> {
    /// Even a look-up writes to the lock, which must not slow those who only read entries.
    indices: CachePadded<RwLock<FxHashMap<K, usize>>>,
    entries: boxcar::Vec<V>,
}

impl<K: Hash + Eq, V> Interner<K, V> {
    pub(crate) fn new() -> Self {
        Self { indices: RwLock::new(FxHashMap::default()).into(), entries: boxcar::Vec::new() }
    }

    /// The index for `key`. `describe` runs only if the key is new, and may read earlier entries.
    pub(crate) fn intern(&self, key: K, describe: impl FnOnce(&K) -> V) -> usize {
        if let Some(&index) = self.indices.read().unwrap_or_else(PoisonError::into_inner).get(&key) {
            return index;
        }
        // Another thread may have added the key between the two locks. The entry is complete before
        // its index becomes visible, so whoever holds an index can read it.
        *self.lock().entry(key).or_insert_with_key(|key| self.entries.push(describe(key)))
    }

    pub(crate) fn lock(&self) -> Exclusive<'_, K> {
        self.indices.write().unwrap_or_else(PoisonError::into_inner)
    }

    #[inline]
    pub(crate) fn get(&self, index: usize) -> Option<&V> {
        self.entries.get(index)
    }

    pub(crate) fn len(&self) -> usize {
        self.entries.count()
    }
}
