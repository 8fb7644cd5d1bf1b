//! The handshake between a collector and the threads that have references.
//!
//! A thread's frames are a cell that both write, so loom reports a move that is not ordered with the thread's own use.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::{self, Relaxed, Release, SeqCst};

use loom::cell::UnsafeCell;
use loom::sync::atomic::{AtomicUsize, fence};
use loom::sync::{Condvar, Mutex};

use crate::anchor::{Anchor, SharedAnchor};
use crate::handshake::{self, Record};
use crate::protocol::{Participant, RUNNING, Request};

const STACK: Range<usize> = 100..200;
const INSIDE: usize = 144;
/// The return address of a call at which the references cannot be found.
const NO_SAFEPOINT: usize = 9;

/// The barrier that the model leaves out.
#[derive(Clone, Copy, PartialEq)]
enum Without {
    Nothing,
    /// The fence that the kernel gives each thread for the stopper.
    Fence,
    /// The release in the store by which a thread parks.
    Release,
    /// The acquire in the load of its attention when it goes on.
    Acquire,
}

struct Thread {
    participant: Participant<NoCensus>,
    anchor: SharedAnchor,
    held_at: SharedAnchor,
    /// The return address that describes the frames.
    frames: UnsafeCell<usize>,
    futex: (Mutex<()>, Condvar),
    without: Without,
}

// SAFETY: loom checks every access.
unsafe impl Sync for Thread {}

struct NoCensus;

impl Request for NoCensus {
    fn scan(&self, _stack: Option<Range<usize>>) {}
}

impl Record for Thread {
    fn participant(&self) -> &Participant<impl Request> {
        &self.participant
    }

    fn anchor(&self) -> &SharedAnchor {
        &self.anchor
    }

    fn held_at(&self) -> &SharedAnchor {
        &self.held_at
    }

    fn sleep(&self, attention: usize) {
        let queue = self.futex.0.lock().unwrap();
        if self.participant.attention.load(Relaxed) == attention {
            drop(self.futex.1.wait(queue));
        }
    }

    fn wake(&self) {
        let _queue = self.futex.0.lock().unwrap();
        self.futex.1.notify_all();
    }
}

/// What the trampolines and the runtime do on a thread.
impl Thread {
    /// One that is in JIT code.
    fn new(without: Without) -> Self {
        let [anchor, held_at] =
            [(); 2].map(|()| SharedAnchor { frame: AtomicUsize::new(0), pc: AtomicUsize::new(0) });
        let participant = Participant::new(STACK);
        participant.state.store(RUNNING, Relaxed);
        Self { participant, anchor, held_at, frames: UnsafeCell::new(0), futex: Default::default(), without }
    }

    fn unless(&self, without: Without, ordering: Ordering) -> Ordering {
        if self.without == without { Relaxed } else { ordering }
    }

    /// Uses the references, up to the call that returns to `pc`.
    fn run_to(&self, pc: usize) -> Anchor {
        // SAFETY: loom checks that no collector is at work.
        self.frames.with_mut(|frames| unsafe { *frames = pc });
        Anchor::new(INSIDE, pc)
    }

    /// The model puts it at the latest point at which it still orders anything.
    fn be_fenced(&self) {
        if self.without != Without::Fence {
            fence(SeqCst);
        }
    }

    fn poll(&self, place: Anchor) {
        if self.participant.attention.load(self.unless(Without::Acquire, SeqCst)) == 0
            || !handshake::is_asked(self)
            || !handshake::offer(self, place)
        {
            return;
        }
        if self.participant.state.load(Relaxed) != RUNNING {
            return handshake::wait(self, || false);
        }
        // It waits parked, for the sake of a census.
        self.park(Anchor::UNKNOWN.holding());
        handshake::wait(self, || false);
        self.participant.state.store(RUNNING, SeqCst);
    }

    fn park(&self, place: Anchor) {
        self.anchor.store(place);
        self.participant.state.store(INSIDE, self.unless(Without::Release, Release));
    }

    fn unpark(&self, place: Anchor) {
        self.participant.state.store(RUNNING, Release);
        self.be_fenced();
        self.poll(place);
    }

    fn call_native(&self, pc: usize) {
        let place = self.run_to(pc);
        self.park(place);
        self.unpark(place);
    }

    fn call_native_that_holds(&self, pc: usize) {
        let place = self.run_to(pc);
        self.park(place);
        self.anchor.hold();
        self.be_fenced();
        self.poll(place);
        self.run_to(pc);
        self.anchor.store(place);
        self.unpark(place);
    }
}

/// Returns whether the thread stopped in time.
fn collect(thread: &Arc<Thread>) -> bool {
    let (mut found, mut patience) = (Anchor::UNKNOWN, 0..1);
    handshake::ask(&**thread);
    let is_stopped = handshake::stop_all(
        vec![Arc::clone(thread)],
        |_| fence(SeqCst),
        |_, place| {
            found = place;
            place.frame() == 0 || place.is_call() && !place.is_holding() && place.pc != NO_SAFEPOINT
        },
        || {
            loom::thread::yield_now();
            patience.next().is_some()
        },
    );
    if is_stopped {
        // SAFETY: loom checks that the thread is not using them.
        let described_by = thread.frames.with_mut(|frames| unsafe { *frames });
        assert_eq!(described_by, if found.is_call() { found.pc } else { 0 }, "the anchor is stale");
    }
    handshake::release(&**thread);
    is_stopped
}

/// Collects so many times beside a thread that does `work` and then returns to the host. A thread that is never woken
/// is a deadlock to loom.
fn race(without: Without, collections: usize, work: fn(&Thread)) {
    crate::check(3, move || {
        let thread = Arc::new(Thread::new(without));
        let shared = Arc::clone(&thread);
        let running = loom::thread::spawn(move || {
            work(&shared);
            shared.run_to(0);
            shared.park(Anchor::NONE);
        });
        (0..collections).for_each(|_| _ = collect(&thread));
        running.join().unwrap();
        assert!(collect(&thread), "a thread that has left is stopped");
        assert_eq!(thread.participant.attention.load(Relaxed), 0);
    });
}

#[test]
fn a_thread_stands_still_at_a_poll_for_each_collection() {
    race(Without::Nothing, 2, |thread| thread.poll(thread.run_to(1)));
}

#[test]
fn a_thread_is_sent_on_from_a_poll_that_is_no_safepoint() {
    race(Without::Nothing, 1, |thread| {
        [NO_SAFEPOINT, 1].into_iter().for_each(|pc| thread.poll(thread.run_to(pc)))
    });
}

#[test]
fn a_thread_stays_in_native_code_during_a_collection() {
    race(Without::Nothing, 2, |thread| thread.call_native(1));
}

#[test]
fn the_anchor_is_that_of_the_call_under_way() {
    race(Without::Nothing, 1, |thread| [1, 2].into_iter().for_each(|pc| thread.call_native(pc)));
}

#[test]
fn native_code_holds_no_reference_during_a_collection() {
    race(Without::Nothing, 1, |thread| thread.call_native_that_holds(1));
}

#[test]
#[should_panic = "Causality violation"]
fn the_fence_on_all_threads_is_needed() {
    race(Without::Fence, 1, |thread| thread.call_native(1));
}

#[test]
#[should_panic = "Causality violation"]
fn a_plain_store_of_the_state_would_not_do() {
    race(Without::Release, 1, |thread| thread.call_native(1));
}

#[test]
#[should_panic = "Causality violation"]
fn a_plain_load_of_the_attention_would_not_do() {
    race(Without::Acquire, 1, |thread| thread.call_native(1));
}
