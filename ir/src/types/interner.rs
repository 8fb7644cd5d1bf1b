//! An append-only set in which equal values share one index, and reading by index takes no lock.

use std::borrow::Borrow;
use std::hash::{BuildHasher, Hash};
use std::sync::PoisonError;
use std::sync::atomic::Ordering::{Acquire, Release};

use crossbeam::utils::CachePadded;
use rustc_hash::{FxBuildHasher, FxHashMap};

use crate::sync::{AtomicUsize, RwLock, RwLockWriteGuard};

const HINTS: usize = 512;
const NO_HINT: usize = usize::MAX;

/// Keeps every other thread out of an interner.
pub(crate) type Exclusive<'a, K> = RwLockWriteGuard<'a, FxHashMap<K, usize>>;

pub(crate) struct Interner<K, V> {
    /// Even a look-up writes to the lock, which must not slow those who only read entries.
    indices: CachePadded<RwLock<FxHashMap<K, usize>>>,
    entries: boxcar::Vec<V>,
    /// By hash, an index that was asked for lately. Most look-ups end here, and write nothing.
    hints: Box<[AtomicUsize]>,
}

impl<K: Hash + Eq, V: Borrow<K>> Interner<K, V> {
    pub(crate) fn new() -> Self {
        let hints = (0..HINTS).map(|_| AtomicUsize::new(NO_HINT)).collect();
        Self { indices: RwLock::new(FxHashMap::default()).into(), entries: boxcar::Vec::new(), hints }
    }

    pub(crate) fn find(&self, key: &K) -> Option<usize> {
        let hint = &self.hints[FxBuildHasher.hash_one(key) as usize % HINTS];
        let hinted = hint.load(Acquire);
        if hinted != NO_HINT && self.get(hinted).is_some_and(|entry| entry.borrow() == key) {
            return Some(hinted);
        }
        let index = *self.indices.read().unwrap_or_else(PoisonError::into_inner).get(key)?;
        hint.store(index, Release);
        Some(index)
    }

    /// The index for `key`. `describe` runs only if the key is new.
    pub(crate) fn intern(&self, key: K, describe: impl FnOnce(&K) -> V) -> usize {
        // The entry is complete before its index becomes visible, so whoever holds an index can read it.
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
