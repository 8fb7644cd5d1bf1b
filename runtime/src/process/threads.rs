//! The threads that run JIT code. One registry serves every host in the process.

use std::ffi::c_void;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU32, AtomicUsize};

use jit_host_backend::ThreadState;
use parking_lot::Mutex;

use super::census::Census;
use super::error::Error;
use super::protocol::{self, Participant};
use super::{fault, fork};
use crate::sys::arch::{frames, trampolines};
use crate::sys::os;
use crate::sys::os::signals::{self, SignalStack};

/// The most stack that is kept free for native callees.
const MAX_NATIVE_RESERVE: usize = 64 << 10;
/// The bit of a thread's attention that asks it to stop.
const INTERRUPT: usize = 8;
/// The bit of a thread that has ended, and so would never notice.
const ENDED: usize = 16;

/// The number of requests that polls should notice. JIT code reads it.
pub(crate) static POLLS_WANTED: AtomicU32 = AtomicU32::new(0);

/// Held for a whole round of scans, which keeps rounds apart and their threads alive.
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
        stack: 0..0,
        request: AtomicPtr::new(std::ptr::null_mut()),
    },
    0,
);

/// What the runtime knows of one thread. It has its cache lines to itself.
#[repr(C, align(128))]
pub(crate) struct Thread {
    pub(crate) participant: Participant<Census>,
    /// Below this, native code might not have enough stack.
    pub(crate) stack_limit: usize,
    has_failed: AtomicBool,
    failure: Mutex<Option<Error>>,
    signal_stack: Mutex<Option<SignalStack>>,
}

impl Thread {
    const fn new(participant: Participant<Census>, stack_limit: usize) -> Self {
        Self {
            participant,
            stack_limit,
            has_failed: AtomicBool::new(false),
            failure: Mutex::new(None),
            signal_stack: Mutex::new(None),
        }
    }

    /// Leaves an error for the host call that is about to return.
    pub(crate) fn fail_with(&self, error: Error) {
        *self.failure.lock() = Some(error);
        self.has_failed.store(true, Relaxed);
    }

    pub(crate) fn is_interrupted(&self) -> bool {
        self.participant.attention.load(Relaxed) & INTERRUPT != 0
    }

    fn interrupt(&self) {
        // Counting first keeps the count from dipping below the number of requests.
        POLLS_WANTED.fetch_add(1, SeqCst);
        let ask = |attention| (attention & (INTERRUPT | ENDED) == 0).then_some(attention | INTERRUPT);
        if self.participant.attention.fetch_update(SeqCst, SeqCst, ask).is_err() {
            POLLS_WANTED.fetch_sub(1, SeqCst);
        }
    }

    /// Returns whether there was a request.
    pub(crate) fn withdraw_interrupt(&self) -> bool {
        let was_asked = self.participant.attention.fetch_and(!INTERRUPT, SeqCst) & INTERRUPT != 0;
        if was_asked {
            POLLS_WANTED.fetch_sub(1, SeqCst);
        }
        was_asked
    }

    fn end(&self) {
        self.participant.attention.fetch_or(ENDED, SeqCst);
        self.withdraw_interrupt();
        COUNT.fetch_sub(1, Relaxed);
    }
}

/// Does `work` without the interrupt that is pending on this thread, which stays for whatever comes next.
pub(super) fn deferring_interrupt<T>(work: impl FnOnce() -> T) -> T {
    let is_deferred = with_current(|thread| thread.is_interrupted() && thread.withdraw_interrupt());
    let outcome = work();
    if is_deferred {
        with_current(Thread::interrupt);
    }
    outcome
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

/// Gives this thread a record, unless it has one, and returns it.
pub(crate) fn attach() -> Arc<Thread> {
    let (_state, _busy) = (ThreadState::set_aside(), fork::postpone());
    let current = trampolines::thread_record();
    if !std::ptr::eq(current, &UNATTACHED) {
        // SAFETY: the pointer came from `Arc::into_raw` below, and this thread still owns that count.
        return unsafe {
            Arc::increment_strong_count(current);
            Arc::from_raw(current)
        };
    }
    signals::unblock_faults();
    let _signals = os::BlockedSignals::new();
    let stack = jit_host_backend::thread_stack();
    let stack_limit = stack.start + MAX_NATIVE_RESERVE.min(stack.len() / 8);
    let thread = Arc::new(Thread::new(Participant::new(stack), stack_limit));
    if !os::can_fence_all_threads() {
        thread.participant.attention.store(protocol::FENCES, Relaxed);
    }
    *thread.signal_stack.lock() = SignalStack::ensure(fault::STACK_FOR_REPORTS);
    ATTACHED.lock().push(Arc::clone(&thread));
    COUNT.fetch_add(1, Relaxed);
    // SAFETY: the raw count keeps the record alive until `detach` replaces it.
    unsafe { trampolines::set_thread_record(Arc::into_raw(Arc::clone(&thread))) };
    os::at_thread_exit(detach);
    thread
}

/// Runs when an attached thread ends. If a later destructor enters JIT code, that attaches it again.
unsafe extern "C" fn detach(_: *mut c_void) {
    let (_busy, _signals) = (fork::postpone(), os::BlockedSignals::new());
    // SAFETY: only `attach` asks for this call, so the pointer carries a count; the stand-in is static.
    let thread = unsafe {
        let thread = Arc::<Thread>::from_raw(trampolines::thread_record());
        trampolines::set_thread_record(&UNATTACHED);
        thread
    };
    // It may have ended inside JIT code, and a round under way must not wait for it.
    thread.participant.state.store(thread.participant.stack.end, SeqCst);
    ATTACHED.lock().retain(|other| !Arc::ptr_eq(other, &thread));
    thread.signal_stack.lock().take();
    thread.end();
}

/// In a forked child: forgets the threads that did not come along.
pub(crate) fn forget_others() {
    let mut attached = ATTACHED.lock();
    for gone in attached.extract_if(.., |thread| !std::ptr::eq(&**thread, trampolines::thread_record())) {
        gone.end();
        std::mem::forget(gone);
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

/// Does slow work that JIT code asked for, without keeping a reclaimer waiting.
#[inline(never)]
pub(crate) fn while_parked<T>(work: impl FnOnce() -> T) -> T {
    with_current(|Thread { participant, .. }| {
        // A coroutine may have left a state that says nothing about this thread's own stack.
        let (state, stack) = (participant.state.load(Relaxed), &participant.stack);
        if state == protocol::UNATTACHED || (stack.start..=stack.end).contains(&state) {
            return work();
        }
        participant.state.store(frames::stack_pointer(), SeqCst);
        let outcome = work();
        participant.state.store(state, SeqCst);
        answer_scan(frames::stack_pointer());
        outcome
    })
}

/// Stops the JIT code that one thread is running. Any thread may use it, and so may a signal handler.
///
/// The thread's host call returns a fault of kind [`Interrupted`](crate::FaultKind::Interrupted) at its next
/// poll. A thread in a native call notices when that returns.
///
/// ```
/// use jit_host::{Error, FaultKind, Host, ir::Module};
///
/// let host = Host::new()?;
/// host.load(Module::parse(host.types(), "define void @spin() { br label %again \n again: br label %again }")?)?;
/// let spin = host.function::<fn()>("spin")?;
///
/// let interrupter = host.interrupter()?;
/// std::thread::spawn(move || interrupter.interrupt());
/// let outcome = unsafe { spin.call() };
/// assert!(matches!(outcome, Err(Error::Fault(fault)) if fault.kind == FaultKind::Interrupted));
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone)]
pub struct Interrupter(pub(crate) Arc<Thread>);

impl Interrupter {
    /// Asks the thread to stop. If it is outside JIT code, the request waits for its next call.
    pub fn interrupt(&self) {
        self.0.interrupt();
    }

    /// Withdraws a request that has not been noticed yet.
    pub fn cancel(&self) {
        self.0.withdraw_interrupt();
    }
}

#[test]
fn a_thread_that_has_ended_takes_no_interrupt() {
    let interrupter = std::thread::spawn(|| Interrupter(attach())).join().unwrap();
    interrupter.interrupt();
    assert!(!interrupter.0.is_interrupted() && POLLS_WANTED.load(SeqCst) == 0);
}
