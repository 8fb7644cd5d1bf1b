//! Records that are ready for threads whose first JIT code is a signal handler.
//!
//! The signal may have interrupted `malloc`, so such a thread can neither allocate nor wait for one that does. A spare is
//! listed already, as a parked thread with an empty stack, and so has whatever a census or a collector has asked meanwhile.

use std::sync::Arc;

use crossbeam::atomic::AtomicCell;

use super::protocol::RUNNING;
use super::threads::Thread;

/// Where the empty stack of a spare is. No real one is there.
const NOWHERE: usize = RUNNING + 1;

static SPARES: [AtomicCell<Option<Arc<Thread>>>; 64] = [const { AtomicCell::new(None) }; 64];
const _: () = assert!(AtomicCell::<Option<Arc<Thread>>>::is_lock_free());

/// Replaces those that have been taken.
pub(super) fn replenish() {
    for slot in &SPARES {
        let spare = slot.take().unwrap_or_else(|| Thread::enlist(NOWHERE..NOWHERE, false));
        if let Some(surplus) = slot.swap(Some(spare)) {
            surplus.delist();
        }
    }
}

/// The record for this thread, unless none is left.
pub(super) fn take() -> Option<Arc<Thread>> {
    let spare = SPARES.iter().find_map(AtomicCell::take)?;
    spare.move_to(jit_host_backend::thread_stack_from_kernel());
    Some(spare)
}

pub(super) fn is_spare(thread: &Thread) -> bool {
    thread.participant.stack.get().end == NOWHERE
}
