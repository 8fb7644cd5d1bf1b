//! The handshake by which a reclaimer learns what code every thread may still run.
//!
//! A thread is *running* JIT code, or *parked*: outside it, or in a native call. A parked thread's frames
//! of JIT code all lie above the stack pointer that it recorded, and do not change.
//!
//! 1. The reclaimer first makes the code unreachable for new calls. Then it leaves each thread a request,
//!    raises that thread's attention, and fences all threads.
//! 2. A thread that starts running stores [`RUNNING`], and then looks at its attention. It needs no fence
//!    of its own: thanks to the reclaimer's, either it sees the attention or the reclaimer sees it running.
//! 3. Whoever holds a thread's request may scan its stack. A running thread does so itself, at its next
//!    poll. The reclaimer does it for a parked one, which cannot run on meanwhile: it sees the attention,
//!    and waits for the request's lock.
//!
//! After its scan, a thread can only be in code that the scan found, or that such code refers to.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use crate::sync::{AtomicUsize, Mutex, fence_all_threads};

/// The state of a thread that has never entered JIT code.
pub(crate) const UNATTACHED: usize = 0;
/// The state of a thread in JIT code. Any higher state is a parked thread's stack pointer.
pub(crate) const RUNNING: usize = 1;

/// The bit of a thread's attention that says that a request is waiting.
const SCAN: usize = 1;

/// One reclaimer's question to all threads.
pub(crate) trait Request {
    /// Looks at the live part of a stack, or at `None` if the thread is on a stack that nobody can see.
    fn scan(&self, stack: Option<Range<usize>>);
}

/// One thread's part in the handshake. The trampolines read and write the first two fields.
#[repr(C)]
pub(crate) struct Participant<R> {
    pub(crate) state: AtomicUsize,
    /// Not zero while the thread should take the slow path at safepoints.
    pub(crate) attention: AtomicUsize,
    pub(crate) stack: Range<usize>,
    pub(crate) request: Mutex<Option<Arc<R>>>,
}

impl<R: Request> Participant<R> {
    /// A thread that is outside JIT code.
    pub(crate) fn new(stack: Range<usize>) -> Self {
        let state = AtomicUsize::new(stack.end.max(RUNNING + 1));
        Self { state, attention: AtomicUsize::new(0), stack, request: Mutex::new(None) }
    }

    /// On the thread itself: answers the waiting request, if there is one.
    pub(crate) fn answer(&self, stack_pointer: usize) {
        self.settle(|| Some(stack_pointer));
    }

    /// Scans from where `stack_pointer` says, if it says. Returns whether no request is left.
    fn settle(&self, stack_pointer: impl FnOnce() -> Option<usize>) -> bool {
        let mut waiting = self.request.lock();
        if let Some(request) = &*waiting {
            let Some(top) = stack_pointer() else { return false };
            request.scan((self.stack.start..=self.stack.end).contains(&top).then_some(top..self.stack.end));
            self.withdraw(&mut waiting);
        }
        true
    }

    fn withdraw(&self, waiting: &mut Option<Arc<R>>) {
        *waiting = None;
        // Release: a thread that finds its attention lowered also finds the slots as the reclaimer left them.
        self.attention.fetch_and(!SCAN, Release);
    }
}

/// Has every thread's stack scanned. `keep_waiting` is asked between tries. Returns whether all answered.
///
/// Only one such round may be under way, and none of the threads may end during it.
pub(crate) fn scan_all<R: Request>(
    mut threads: Vec<&Participant<R>>,
    request: &Arc<R>,
    mut keep_waiting: impl FnMut() -> bool,
) -> bool {
    for thread in &threads {
        let mut waiting = thread.request.lock();
        *waiting = Some(Arc::clone(request));
        thread.attention.fetch_or(SCAN, Relaxed);
    }
    if fence_all_threads() {
        loop {
            // Acquire: pairs with the store by which the thread parked, so its frames are there to be read.
            threads.retain(|thread| {
                !thread.settle(|| Some(thread.state.load(Acquire)).filter(|&state| state != RUNNING))
            });
            if threads.is_empty() || !keep_waiting() {
                break;
            }
        }
    }
    threads.iter().for_each(|thread| thread.withdraw(&mut thread.request.lock()));
    threads.is_empty()
}
