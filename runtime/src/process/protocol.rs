//! The handshake by which a reclaimer learns what code every thread may still run.
//!
//! A thread is *running* JIT code, or *parked*: outside it, or in a native call. A parked thread's frames
//! of JIT code all lie above the stack pointer that it recorded, and do not change.
//!
//! 1. The reclaimer first makes the code unreachable for new calls. Then it *asks* each thread, by a bit in
//!    that thread's attention, and fences all threads.
//! 2. A thread that starts running stores [`RUNNING`], and then looks at its attention. It needs no fence
//!    of its own: thanks to the reclaimer's, either it sees the question or the reclaimer sees it running.
//!    Where the kernel cannot fence other threads, the [`FENCES`] bit has each fence, and then look again.
//! 3. A thread that sees the question, then or at a poll, scans its own stack before it goes on.
//! 4. The reclaimer scans a parked thread's stack itself, and withdraws the question only afterwards. A
//!    thread that wakes up meanwhile may spoil that scan, but it makes its own first.
//!
//! After its scan, a thread can only be in code that the scan found, or that such code refers to. Only the
//! reclaimer ever waits: a thread takes no lock and allocates nothing.

use std::ops::Range;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release, SeqCst};

use crate::sys::sync::{AtomicPtr, AtomicUsize};

/// The state of a thread that has never entered JIT code.
pub(crate) const UNATTACHED: usize = 0;
/// The state of a thread in JIT code. Any higher state is a parked thread's stack pointer.
pub(crate) const RUNNING: usize = 1;

/// The bit of a thread's attention that says that a request is waiting.
const ASKED: usize = 1;
/// The bit that takes its place while the thread itself uses the request.
const ANSWERING: usize = 2;

/// The bit, set for good, of a thread that must fence for itself.
pub(crate) const FENCES: usize = 4;

/// One reclaimer's question to all threads.
pub(crate) trait Request: Sync {
    /// Looks at the live part of a stack, or at `None` if the thread is on a stack that nobody can see.
    fn scan(&self, stack: Option<Range<usize>>);
}

/// One thread's part in the handshake. The trampolines read and write the first two fields.
#[repr(C)]
pub(crate) struct Participant<R> {
    pub(crate) state: AtomicUsize,
    /// Not zero while the thread should take the slow path at safepoints. Its higher bits are not ours.
    pub(crate) attention: AtomicUsize,
    pub(crate) stack: Bounds,
    /// Valid while the thread is asked or answering.
    pub(crate) request: AtomicPtr<R>,
}

/// Where a stack lies. Only an empty one ever moves, and while it does, its old place is outside it or it is empty.
#[repr(C)]
pub(crate) struct Bounds {
    pub(crate) start: std::sync::atomic::AtomicUsize,
    pub(crate) end: std::sync::atomic::AtomicUsize,
}

impl Bounds {
    pub(crate) const fn new(Range { start, end }: Range<usize>) -> Self {
        Self {
            start: std::sync::atomic::AtomicUsize::new(start),
            end: std::sync::atomic::AtomicUsize::new(end),
        }
    }

    pub(crate) fn get(&self) -> Range<usize> {
        // Acquire: whoever sees the new end sees the new start.
        let end = self.end.load(Acquire);
        self.start.load(Relaxed)..end
    }

    /// The part from a stack pointer up, if that is on this stack.
    pub(crate) fn above(&self, stack_pointer: usize) -> Option<Range<usize>> {
        let Range { start, end } = self.get();
        (start..=end).contains(&stack_pointer).then_some(stack_pointer..end)
    }
}

impl<R: Request> Participant<R> {
    /// A thread that is outside JIT code.
    pub(crate) fn new(stack: Range<usize>) -> Self {
        let state = AtomicUsize::new(stack.end.max(RUNNING + 1));
        let request = AtomicPtr::new(std::ptr::null_mut());
        Self { state, attention: AtomicUsize::new(0), stack: Bounds::new(stack), request }
    }

    /// Gives a stack to a record whose own is empty. Meanwhile it may seem to be on one that nobody can see.
    pub(crate) fn move_to(&self, stack: Range<usize>) {
        self.stack.start.store(stack.start, Relaxed);
        self.stack.end.store(stack.end, Release);
        self.state.store(stack.end.max(RUNNING + 1), Release);
    }

    pub(crate) fn is_asked(&self) -> bool {
        // A thread that finds the question withdrawn also finds the slots as the reclaimer left them. Acquire would
        // do for that, but could pass the store of the state before it, as AArch64's `ldapr` passes `stlr`.
        self.attention.load(SeqCst) & ASKED != 0
    }

    /// On the thread itself: answers the waiting request, if there is one.
    pub(crate) fn answer(&self, stack_pointer: usize) {
        let take = |attention| (attention & ASKED != 0).then_some(attention ^ ASKED ^ ANSWERING);
        if self.attention.fetch_update(Acquire, Acquire, take).is_ok() {
            // SAFETY: `scan_all` stored the pointer before it asked, and does not return while we answer.
            self.scan(unsafe { &*self.request.load(Relaxed) }, stack_pointer);
            self.attention.fetch_and(!ANSWERING, Release);
        }
    }

    /// Answers for the thread if it is parked. Returns whether it has been dealt with.
    fn settle(&self, request: &R) -> bool {
        if self.is_asked() {
            // Acquire: pairs with the store by which the thread parked, so its frames are there to be read.
            match self.state.load(Acquire) {
                RUNNING => return false,
                stack_pointer => self.scan(request, stack_pointer),
            }
            self.withdraw();
        }
        true
    }

    /// Returns whether the question was still open.
    fn withdraw(&self) -> bool {
        self.attention.fetch_and(!ASKED, AcqRel) & ASKED != 0
    }

    fn scan(&self, request: &R, top: usize) {
        request.scan(self.stack.above(top));
    }
}

/// Has every thread's stack scanned, and returns whether all answered.
///
/// `fence` fences this thread, and every other that lacks [`FENCES`]. `pause` passes the time, and says whether to go on
/// waiting for this many running threads.
///
/// Only one such round may be under way, and none of the threads may end during it.
pub(crate) fn scan_all<R: Request>(
    threads: &[&Participant<R>],
    request: &R,
    fence: impl FnOnce(),
    mut pause: impl FnMut(usize) -> bool,
) -> bool {
    for thread in threads {
        thread.request.store(std::ptr::from_ref(request).cast_mut(), Relaxed);
        thread.attention.fetch_or(ASKED, Release);
    }
    fence();
    let mut open = threads.to_vec();
    open.retain(|thread| !thread.settle(request));
    while !open.is_empty() && pause(open.len()) {
        open.retain(|thread| !thread.settle(request));
    }
    open.retain(|thread| thread.withdraw());
    while threads.iter().any(|thread| thread.attention.load(Acquire) & ANSWERING != 0) {
        pause(open.len());
    }
    open.is_empty()
}
