//! Switches the code of several functions in one step.
//!
//! Calls go through each function's `target`. To switch a group:
//!
//! 1. Each member notes its old and its new code, and the epoch from which the new one counts. Its target
//!    becomes a detour, which asks [`Gate::current`].
//! 2. The epoch advances. This one store is the commit.
//! 3. Each target becomes the new code.
//!
//! Whoever runs a new member has seen step 2, and so step 1 of every other member: it cannot reach an old
//! one. Nobody waits. Writers must take turns.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use crate::sys::sync::{AtomicU64, AtomicUsize};

/// The code of a function that has none yet.
pub(crate) const NO_CODE: usize = 0;

/// One function's current code. JIT code reads the first field.
#[repr(C)]
pub(crate) struct Gate {
    pub(crate) target: AtomicUsize,
    old: AtomicUsize,
    new: AtomicUsize,
    new_since: AtomicU64,
}

/// One function's part in a switch.
pub(crate) struct Switch<'a> {
    pub(crate) gate: &'a Gate,
    pub(crate) code: usize,
    pub(crate) detour: usize,
}

impl Gate {
    /// A function without code.
    pub(crate) fn new(detour: usize) -> Self {
        let [old, new] = [NO_CODE; 2].map(AtomicUsize::new);
        Self { target: AtomicUsize::new(detour), old, new, new_since: AtomicU64::new(0) }
    }

    /// The code that a call which starts now should run.
    pub(crate) fn current(&self, epoch: &AtomicU64) -> usize {
        loop {
            let since = self.new_since.load(Acquire);
            let code = if since <= epoch.load(Acquire) { &self.new } else { &self.old }.load(Acquire);
            // A later switch stores `new_since` before `new`, so code that does not count yet is noticed.
            if self.new_since.load(Relaxed) == since {
                return code;
            }
        }
    }
}

/// Switches all the members at once. `close_shortcuts` runs just before the commit: it shuts every way to
/// the old code that bypasses the targets.
pub(crate) fn switch(epoch: &AtomicU64, members: &[Switch<'_>], close_shortcuts: impl FnOnce()) {
    let next = epoch.load(Relaxed) + 1;
    for Switch { gate, code, detour } in members {
        gate.old.store(gate.new.load(Relaxed), Release);
        gate.new_since.store(next, Release);
        gate.new.store(*code, Release);
        gate.target.store(*detour, Release);
    }
    close_shortcuts();
    epoch.store(next, Release);
    for Switch { gate, code, .. } in members.iter().filter(|member| member.code != NO_CODE) {
        gate.target.store(*code, Release);
    }
}
