//! Locks that are safe across `fork`, and the rule that foreign code runs under none.

use parking_lot::Mutex;

use super::fork;

/// A lock that postpones forking while it is held, so that no child inherits it locked.
#[derive(Default)]
pub(crate) struct Lock<T>(Mutex<T>);

impl<T> Lock<T> {
    pub(crate) fn with<R>(&self, use_it: impl FnOnce(&mut T) -> R) -> R {
        let _busy = fork::postpone();
        use_it(&mut self.0.lock())
    }
}

/// Runs code of the embedder's or of the program's. It may wait, fork or use the host, so this thread must hold no lock.
pub(crate) fn outside<T>(foreign: impl FnOnce() -> T) -> T {
    debug_assert!(!fork::is_postponed_here(), "foreign code runs under no lock");
    foreign()
}
