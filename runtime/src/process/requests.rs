//! What others may ask of a [thread](super::threads) at its next poll: to end its call, or to run a callback.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicU32, AtomicUsize};

use super::fork;
use super::threads::{Thread, with_current};

/// The bit of a thread's attention that asks it to stop.
const INTERRUPT: usize = 8;
/// The bit of a thread that has ended, and so would never notice.
const ENDED: usize = 16;
/// The bit of a thread that has callbacks waiting.
const CALLED: usize = 32;
/// The bit of a coroutine whose thread may have one of the requests above.
const NUDGED: usize = 64;

/// The number of requests that polls should notice. JIT code reads it.
pub(crate) static POLLS_WANTED: AtomicU32 = AtomicU32::new(0);

/// How many are about to nudge a coroutine. No record goes meanwhile.
static NUDGING: AtomicUsize = AtomicUsize::new(0);

pub(super) type Callback = Box<dyn FnOnce() + Send>;

impl Thread {
    pub(crate) fn is_interrupted(&self) -> bool {
        self.has(INTERRUPT)
    }

    pub(super) fn is_only_interrupted(&self) -> bool {
        self.participant.attention.load(SeqCst) == INTERRUPT
    }

    #[inline]
    fn interrupt(&self) {
        self.ask(INTERRUPT);
    }

    /// Returns whether there was a request.
    pub(crate) fn withdraw_interrupt(&self) -> bool {
        self.withdraw(INTERRUPT)
    }

    /// The same for the thread that runs the current record. Without a request, it writes nothing.
    pub(super) fn take_interrupt(&self) -> bool {
        self.runner().is_interrupted() && self.runner().withdraw_interrupt()
    }

    #[inline]
    fn ask(&self, bit: usize) {
        // Counting first keeps the count from dipping below the number of requests.
        POLLS_WANTED.fetch_add(1, SeqCst);
        let ask = |attention| (attention & (bit | ENDED) == 0).then_some(attention | bit);
        if self.participant.attention.fetch_update(SeqCst, SeqCst, ask).is_err() {
            POLLS_WANTED.fetch_sub(1, SeqCst);
        }
        NUDGING.fetch_add(1, SeqCst);
        // SAFETY: a record is not freed while the count is raised.
        if let Some(coroutine) = unsafe { self.partner.load(SeqCst).as_ref() } {
            coroutine.participant.attention.fetch_or(NUDGED, SeqCst);
        }
        NUDGING.fetch_sub(1, SeqCst);
    }

    fn withdraw(&self, bit: usize) -> bool {
        let was_asked = self.participant.attention.fetch_and(!bit, SeqCst) & bit != 0;
        if was_asked {
            POLLS_WANTED.fetch_sub(1, SeqCst);
        }
        was_asked
    }

    /// Makes the current record take the slow path for just as long as its thread has a request.
    pub(super) fn renew_nudge(&self) {
        if self.has(NUDGED) {
            self.participant.attention.fetch_and(!NUDGED, SeqCst);
        }
        if self.is_coroutine && self.runner().has(INTERRUPT | CALLED) {
            self.participant.attention.fetch_or(NUDGED, SeqCst);
        }
    }

    pub(super) fn has_callbacks(&self) -> bool {
        self.runner().has(CALLED)
    }

    fn with_callbacks<T>(&self, use_them: impl FnOnce(&mut VecDeque<Callback>) -> T) -> T {
        let (_busy, mut callbacks) = (fork::postpone(), self.callbacks.lock());
        let outcome = use_them(&mut callbacks);
        if callbacks.is_empty() {
            self.withdraw(CALLED);
        } else {
            self.ask(CALLED);
        }
        outcome
    }

    pub(super) fn end(&self) {
        self.participant.attention.fetch_or(ENDED, SeqCst);
        self.withdraw_interrupt();
        self.withdraw(CALLED);
    }

    /// Takes the callbacks that have not run. Dropping one may run any code.
    pub(super) fn take_callbacks(&self) -> VecDeque<Callback> {
        self.with_callbacks(std::mem::take)
    }
}

impl Drop for Thread {
    fn drop(&mut self) {
        while NUDGING.load(SeqCst) != 0 {
            std::thread::yield_now();
        }
    }
}

/// Runs as many callbacks as are waiting now. After each, this stack may be on another thread.
pub(super) fn run_callbacks() {
    for _ in 0..with_current(|thread| thread.runner().with_callbacks(|waiting| waiting.len())) {
        let Some(callback) = next_callback() else { return };
        callback();
    }
}

/// Inlined, it might go by the thread of an earlier call.
#[inline(never)]
fn next_callback() -> Option<Callback> {
    with_current(|thread| thread.runner().with_callbacks(VecDeque::pop_front))
}

/// Does `work` without the interrupt that is pending on this thread, which stays for whatever comes next.
pub(super) fn deferring_interrupt<T>(work: impl FnOnce() -> T) -> T {
    let is_deferred = with_current(Thread::take_interrupt);
    let outcome = work();
    if is_deferred {
        with_current(|thread| thread.runner().interrupt());
    }
    outcome
}

/// In a forked child: forgets those who were about to nudge a coroutine.
pub(super) fn forget_others() {
    NUDGING.store(0, SeqCst);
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
    #[inline]
    pub fn interrupt(&self) {
        self.0.interrupt();
    }

    /// Withdraws a request that has not been noticed yet.
    pub fn cancel(&self) {
        self.0.withdraw_interrupt();
    }

    /// Has the thread run `callback` at its next poll, and then go on. Not for signal handlers.
    ///
    /// It runs as a host function that is [holding](crate::gc::holding) references does, at a place where a collection may
    /// happen. So it may stop the world, take a backtrace, switch coroutines or ask for another callback. If it panics, the
    /// thread's host call fails. It is dropped if the thread ends first.
    pub fn at_next_poll(&self, callback: impl FnOnce() + Send + 'static) {
        // Dropping it may run any code, so that waits until the lock is free.
        let _unwanted = self.0.with_callbacks(|waiting| {
            waiting.push_back(Box::new(callback));
            self.0.has(ENDED).then(|| waiting.pop_back())
        });
    }
}

#[test]
fn a_thread_that_has_ended_takes_no_interrupt() {
    let interrupter = std::thread::spawn(|| Interrupter(super::threads::attach())).join().unwrap();
    interrupter.interrupt();
    assert!(!interrupter.0.is_interrupted() && POLLS_WANTED.load(SeqCst) == 0);
}
