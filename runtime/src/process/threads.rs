//! The threads that run JIT code. One registry serves every host in the process.

use std::cell::Cell;
use std::collections::VecDeque;
use std::ffi::c_void;
use std::ops::Range;
use std::ptr;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicUsize};

use jit_host_backend::ThreadState;
use parking_lot::Mutex;

use super::anchor::{Anchor, SharedAnchor};
use super::census::Census;
use super::error::Error;
use super::protocol::{self, Bounds, Participant};
use super::requests::{self, Callback};
use super::stopping::{self, Stoppable};
use super::{fault, fork, handshake, signal_handlers, spares};
use crate::sys::arch::{frames, trampolines};
use crate::sys::os;
use crate::sys::os::signals::{self, SignalStack};

/// The most stack that is kept free for native callees.
const MAX_NATIVE_RESERVE: usize = 64 << 10;
/// The bit of a thread that has only run JIT code in signal handlers. Their return undoes what is set up for faults.
/// The lower bits are the census's and those of [`requests`].
const UNEQUIPPED: usize = 128;
const _: () = assert!(UNEQUIPPED < handshake::STOP);

/// The records of all threads and coroutines. It is held for a whole round of scans, which keeps rounds apart and their
/// stacks alive.
pub(super) static ATTACHED: Mutex<Vec<Arc<Thread>>> = Mutex::new(Vec::new());

/// How many threads are attached, for those who must not wait for a round of scans.
static COUNT: AtomicUsize = AtomicUsize::new(0);

pub(crate) fn count() -> usize {
    COUNT.load(Relaxed)
}

/// Stands in for the record of every thread that has none, so that fast paths need no test for null.
pub(crate) static UNATTACHED: Thread = Thread::new(
    Participant {
        state: AtomicUsize::new(protocol::UNATTACHED),
        attention: AtomicUsize::new(0),
        // It is empty. An entry would skip attaching if it ended where the state is.
        stack: Bounds::new(protocol::UNATTACHED + 1..protocol::UNATTACHED + 1),
        request: AtomicPtr::new(ptr::null_mut()),
    },
    0,
    false,
);

/// That static needs a constant, which a model's atomics cannot be. So this is not in the file that the models share.
pub(super) const fn no_anchor() -> SharedAnchor {
    SharedAnchor { frame: AtomicUsize::new(0), pc: AtomicUsize::new(0) }
}

/// What the runtime knows of one thread, or of a coroutine. It has its cache lines to itself.
///
/// A thread that switches to a registered stack takes on that one's record. So a suspended coroutine is a parked thread
/// to everyone else. Only interrupts and callbacks stay with the [thread itself](Self::runner).
#[repr(C, align(128))]
pub(crate) struct Thread {
    pub(crate) participant: Participant<Census>,
    /// Below this, native code might not have enough stack.
    pub(crate) stack_limit: AtomicUsize,
    /// While it is parked: its innermost frame of JIT code.
    pub(super) anchor: SharedAnchor,
    has_failed: AtomicBool,
    pub(super) is_coroutine: bool,
    /// Of a thread and the coroutine that it is running, each points to the other.
    pub(super) partner: AtomicPtr<Thread>,
    /// Where it is in [`ATTACHED`].
    position: AtomicUsize,
    pub(super) stoppable: Stoppable,
    failure: Mutex<Option<Error>>,
    signal_stack: Mutex<Option<SignalStack>>,
    pub(super) callbacks: Mutex<VecDeque<Callback>>,
}

impl Thread {
    const fn new(participant: Participant<Census>, stack_limit: usize, is_coroutine: bool) -> Self {
        Self {
            participant,
            stack_limit: AtomicUsize::new(stack_limit),
            anchor: no_anchor(),
            has_failed: AtomicBool::new(false),
            is_coroutine,
            partner: AtomicPtr::new(ptr::null_mut()),
            position: AtomicUsize::new(0),
            stoppable: Stoppable::new(),
            failure: Mutex::new(None),
            signal_stack: Mutex::new(None),
            callbacks: Mutex::new(VecDeque::new()),
        }
    }

    /// Makes the record of a stack, and lets everyone see it.
    pub(super) fn enlist(stack: Range<usize>, is_coroutine: bool) -> Arc<Self> {
        let stack_limit = limit_of(&stack, is_coroutine);
        let thread = Arc::new(Self::new(Participant::new(stack), stack_limit, is_coroutine));
        let (_busy, mut attached) = (fork::postpone(), ATTACHED.lock());
        let fences = if os::can_fence_all_threads() { 0 } else { protocol::FENCES };
        thread.participant.attention.store(fences | stopping::bits_for_newcomer(), Relaxed);
        thread.position.store(attached.len(), Relaxed);
        attached.push(Arc::clone(&thread));
        thread
    }

    /// Gives a spare its stack.
    pub(super) fn move_to(&self, stack: Range<usize>) {
        self.stack_limit.store(limit_of(&stack, false), Relaxed);
        self.participant.move_to(stack);
    }

    fn add_signal_stack(&self) {
        *self.signal_stack.lock() = SignalStack::ensure(fault::STACK_FOR_REPORTS);
    }

    pub(super) fn delist(&self) {
        let (_busy, mut attached) = (fork::postpone(), ATTACHED.lock());
        let position = self.position.load(Relaxed);
        // A forked child has forgotten some.
        if attached.get(position).is_some_and(|listed| ptr::eq(&**listed, self)) {
            attached.swap_remove(position);
            if let Some(moved) = attached.get(position) {
                moved.position.store(position, Relaxed);
            }
        }
        self.position.store(usize::MAX, Relaxed);
    }

    pub(super) fn is_listed(&self) -> bool {
        self.position.load(Relaxed) != usize::MAX
    }

    pub(super) fn is_running(&self) -> bool {
        self.participant.state.load(Relaxed) == protocol::RUNNING
    }

    /// Leaves an error for the host call that is about to return.
    #[inline]
    pub(crate) fn fail_with(&self, error: Error) {
        stopping::before_dropping_frames(self);
        *self.failure.lock() = Some(error);
        self.has_failed.store(true, Relaxed);
    }

    /// Given the current record, that of the thread's own stack.
    pub(super) fn runner(&self) -> &Self {
        // SAFETY: a running coroutine's partner is this thread's record, which lives until the thread ends.
        if self.is_coroutine { unsafe { &*self.partner.load(Relaxed) } } else { self }
    }

    pub(super) fn has(&self, bits: usize) -> bool {
        self.participant.attention.load(SeqCst) & bits != 0
    }
}

/// A coroutine's stack is often small, and a collection has to fit in what is left.
fn limit_of(stack: &Range<usize>, is_coroutine: bool) -> usize {
    stack.start + MAX_NATIVE_RESERVE.min(stack.len() / if is_coroutine { 2 } else { 8 })
}

/// Uses this thread's record.
#[inline]
pub(crate) fn with_current<T>(use_it: impl FnOnce(&Thread) -> T) -> T {
    // SAFETY: the record is static, or else it is freed only by `detach`, when this thread ends.
    use_it(unsafe { &*trampolines::thread_record::<Thread>() })
}

/// How the host call that just returned went.
#[inline]
pub(crate) fn outcome() -> Result<(), Error> {
    #[cold]
    fn take(thread: &Thread) -> Result<(), Error> {
        thread.has_failed.store(false, Relaxed);
        thread.failure.lock().take().map_or(Ok(()), Err)
    }
    with_current(|thread| if thread.has_failed.load(Relaxed) { take(thread) } else { Ok(()) })
}

pub(crate) fn is_attached() -> bool {
    !ptr::eq(trampolines::thread_record(), &UNATTACHED)
}

/// Gives this thread a record, unless it has one, and returns that of its own stack.
pub(crate) fn attach() -> Arc<Thread> {
    if !is_attached() {
        let _state = ThreadState::set_aside();
        signals::unblock_faults();
        let _signals = os::BlockedSignals::new();
        // A handler may have done it just now.
        if !is_attached() {
            attach_now();
        }
    }
    // SAFETY: the thread is attached.
    with_current(|thread| unsafe { share(thread.runner()) })
}

fn attach_now() {
    let is_handling = signal_handlers::is_handling();
    let spare = if is_handling { spares::take() } else { None };
    let _busy = spare.is_none().then(fork::postpone);
    COUNT.fetch_add(1, Relaxed);
    let thread = spare.unwrap_or_else(|| Thread::enlist(jit_host_backend::thread_stack(), false));
    if is_handling {
        thread.participant.attention.fetch_or(UNEQUIPPED, SeqCst);
    } else {
        thread.add_signal_stack();
    }
    // SAFETY: the raw count keeps the record alive until it is replaced.
    unsafe { trampolines::set_thread_record(Arc::into_raw(thread)) };
    os::at_thread_exit(detach);
}

/// Completes a thread that a signal handler has attached, once it has left that.
pub(super) fn equip_if_due() {
    with_current(|thread| {
        if thread.has(UNEQUIPPED) && !signal_handlers::is_handling() {
            thread.participant.attention.fetch_and(!UNEQUIPPED, SeqCst);
            signals::unblock_faults();
            thread.add_signal_stack();
        }
    });
}

/// The record of the stack that this thread is on, which is attached first.
pub(super) fn current() -> Arc<Thread> {
    if !is_attached() {
        attach();
    }
    // SAFETY: the thread is attached.
    with_current(|thread| unsafe { share(thread) })
}

/// # Safety
///
/// The record is not [`UNATTACHED`].
unsafe fn share(thread: &Thread) -> Arc<Thread> {
    // SAFETY: every other record is in an `Arc`.
    unsafe {
        Arc::increment_strong_count(thread);
        Arc::from_raw(thread)
    }
}

/// Gives this thread, which is attached, the record of another stack.
pub(super) fn take_on(next: &Arc<Thread>) {
    // SAFETY: the pointer carries a count, and is replaced below.
    let left = unsafe { Arc::<Thread>::from_raw(trampolines::thread_record()) };
    let runner = left.runner();
    let coroutine = if next.is_coroutine {
        next.partner.store(ptr::from_ref(runner).cast_mut(), Relaxed);
        Arc::as_ptr(next)
    } else {
        ptr::null()
    };
    // SAFETY: the raw count keeps the record alive until it is replaced.
    unsafe { trampolines::set_thread_record(Arc::into_raw(Arc::clone(next))) };
    runner.partner.store(coroutine.cast_mut(), SeqCst);
    if left.is_coroutine {
        left.partner.store(ptr::null_mut(), Relaxed);
    }
    next.renew_nudge();
}

/// Runs when an attached thread ends. If a later destructor enters JIT code, that attaches it again.
unsafe extern "C" fn detach(_: *mut c_void) {
    let thread = attach();
    // It may have ended inside JIT code, and neither a round nor a stop under way must wait for it.
    with_current(stopping::abandon);
    stopping::abandon(&thread);
    take_on(&thread);
    thread.end();
    let _callbacks = thread.take_callbacks();
    let (_busy, _signals) = (fork::postpone(), os::BlockedSignals::new());
    // SAFETY: only `attach` asks for this call, so the pointer carries a count; the stand-in is static.
    unsafe {
        drop(Arc::<Thread>::from_raw(trampolines::thread_record()));
        trampolines::set_thread_record(&UNATTACHED);
    }
    thread.delist();
    thread.signal_stack.lock().take();
    COUNT.fetch_sub(1, Relaxed);
    if signal_handlers::are_expected() {
        spares::replenish();
    }
}

/// In a forked child: forgets the threads that did not come along, and the coroutines that they were running.
pub(crate) fn forget_others() {
    requests::forget_others();
    let own = with_current(|thread| ptr::from_ref(thread.runner()));
    let stays = |thread: &Thread| match thread.partner.load(Relaxed) {
        runner if thread.is_coroutine => runner.is_null() || ptr::eq(runner, own),
        _ => ptr::eq(thread, own) || spares::is_spare(thread),
    };
    let mut attached = ATTACHED.lock();
    for gone in attached.extract_if(.., |thread| !stays(thread)) {
        gone.end();
        std::mem::forget(gone);
    }
    COUNT.store(is_attached().into(), Relaxed);
    for (position, thread) in attached.iter().enumerate() {
        thread.position.store(position, Relaxed);
    }
}

/// Scans this thread's stack from `top` up, if a reclaimer has asked. The runtime's own frames are best left
/// out: their unused words still hold addresses of code that earlier frames handled.
pub(crate) fn answer_scan(top: usize) {
    with_current(|Thread { participant, .. }| {
        if participant.is_asked() {
            // The reclaimer waits for the scan to end, which it would not if a handler jumped out of it.
            let _signals = os::BlockedSignals::new();
            participant.answer(top);
        }
    });
}

thread_local! {
    /// The call whose callee this thread is looking for.
    static LENT_AT: Cell<Option<Anchor>> = const { Cell::new(None) };
}

/// Does `work` for a call that has yet to reach its callee. Where that parks, the thread's frames can be walked.
pub(super) fn lending_at<T>(call: Anchor, work: impl FnOnce() -> T) -> T {
    let outer = LENT_AT.replace(Some(call.with_arguments_pending()));
    let outcome = work();
    LENT_AT.set(outer);
    outcome
}

/// Does slow work that JIT code asked for, without keeping a reclaimer waiting. A collector does wait.
#[inline(never)]
pub(crate) fn while_parked<T>(work: impl FnOnce() -> T) -> T {
    let call = LENT_AT.take();
    let outcome = with_current(|Thread { participant, anchor, .. }| {
        // A coroutine may have left a state that says nothing about this thread's own stack.
        let state = participant.state.load(Relaxed);
        if state == protocol::UNATTACHED || participant.stack.above(state).is_some() {
            return work();
        }
        anchor.store(call.unwrap_or(Anchor::UNKNOWN).holding());
        participant.state.store(frames::stack_pointer(), SeqCst);
        let outcome = work();
        participant.state.store(state, SeqCst);
        answer_scan(frames::stack_pointer());
        outcome
    });
    LENT_AT.set(call);
    outcome
}
