//! An append-only set in which equal values share one index, and reading by index takes no lock.

use std::hash::Hash;

use rustc_hash::FxHashMap;

use crate::sync::RwLock;

pub(crate) struct Interner<K, V> {
    indices: RwLock<FxHashMap<K, usize>>,
    entries: boxcar::Vec<V>,
}

impl<K: Hash + Eq, V> Interner<K, V> {
    pub(crate) fn new() -> Self {
        Self { indices: RwLock::new(FxHashMap::default()), entries: boxcar::Vec::new() }
    }

    /// The index for `key`. `describe` runs only if the key is new, and may read earlier entries.
    pub(crate) fn intern(&self, key: K, describe: impl FnOnce(&K) -> V) -> usize {
        if let Some(&index) = self.indices.read().get(&key) {
            return index;
        }
        // Another thread may have added the key between the two locks. The entry is complete before
        // its index becomes visible, so whoever holds an index can read it.
        *self.indices.write().entry(key).or_insert_with_key(|key| self.entries.push(describe(key)))
    }

    #[inline]
    pub(crate) fn get(&self, index: usize) -> Option<&V> {
        self.entries.get(index)
    }

    pub(crate) fn len(&self) -> usize {
        self.entries.count()
    }
}
