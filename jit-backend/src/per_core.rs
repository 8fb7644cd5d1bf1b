//! One value for each core, so that threads which run at the same time write to different cache lines.

use std::sync::Arc;

use crossbeam::utils::CachePadded;

use crate::host;

/// Beyond this many, cores share values.
const CORES: usize = 32;

/// One value for each core. A thread may move at any moment, so a value still needs its own lock or atomics,
/// but hardly anybody waits for them.
///
/// ```
/// use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
///
/// let calls = jit_host_backend::PerCore::<AtomicU32>::default();
/// calls.here().fetch_add(1, Relaxed);
/// assert_eq!(calls.iter().map(|count| count.load(Relaxed)).sum::<u32>(), 1);
/// ```
#[derive(Clone)]
pub struct PerCore<T>(Box<[CachePadded<T>]>);

impl<T> PerCore<T> {
    /// Makes each core's value.
    pub fn new(mut make: impl FnMut() -> T) -> Self {
        Self((0..CORES).map(|_| make().into()).collect())
    }

    /// The value of the core that this thread is on.
    pub fn here(&self) -> &T {
        &self.0[host::current_core() % CORES]
    }

    /// Every core's value, always in the same order.
    pub fn iter(&self) -> impl Iterator<Item = &T> + Clone {
        self.0.iter().map(|value| &**value)
    }
}

/// A reference to one core's value, whose count is on a cache line of its own too.
pub type CoreRef<T> = Arc<CachePadded<T>>;

impl<T> PerCore<CoreRef<T>> {
    /// Makes each core's value, for it to be referred to by whatever is made on that core.
    pub fn counted(mut make: impl FnMut() -> T) -> Self {
        Self::new(|| Arc::new(make().into()))
    }
}

impl<T: Default> Default for PerCore<T> {
    fn default() -> Self {
        Self::new(T::default)
    }
}
