//! The handshake by which a collector stops every thread. It extends the [census's](super::protocol).
//!
//! 1. The stopper sets [`STOP`] in every record, and fences all threads.
//! 2. A thread that polls, starts running or starts to hold references sees the bit. It says where it is, sets [`HELD`], and
//!    waits until that is cleared. So no thread gets from parked to anything else on its own.
//! 3. The stopper looks at each thread that is held or parked. If it can find all of that one's references, the thread
//!    is stopped, and a parked one never knows. Otherwise it lets a held one go on to its next poll, and looks again later.
//!
//! So only the stopper judges where a thread may stop. The others take no lock and allocate nothing.

use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, SeqCst};

use super::anchor::{Anchor, SharedAnchor};
use super::protocol::{Participant, RUNNING, Request};

/// The bit of a thread's attention that says that a collector wants it stopped. The lower ones have other uses.
pub(super) const STOP: usize = 256;
/// The bit of a thread that waits for the collector.
const HELD: usize = STOP << 1;
/// The bit of one that has to be woken for that.
const ASLEEP: usize = HELD << 1;

/// What the handshake uses of a thread's record.
pub(super) trait Record {
    fn participant(&self) -> &Participant<impl Request>;
    /// Valid while the thread is parked.
    fn anchor(&self) -> &SharedAnchor;
    /// Valid while it is held.
    fn held_at(&self) -> &SharedAnchor;
    /// Sleeps until it is woken, unless its attention is no longer this.
    fn sleep(&self, attention: usize);
    fn wake(&self);
}

pub(super) fn ask(thread: &impl Record) {
    thread.participant().attention.fetch_or(STOP, SeqCst);
}

pub(super) fn is_asked(thread: &impl Record) -> bool {
    thread.participant().attention.load(SeqCst) & STOP != 0
}

/// On the thread itself, which is running or holding: offers to stop here. Returns whether it has to [`wait`].
pub(super) fn offer(thread: &impl Record, place: Anchor) -> bool {
    thread.held_at().store(place);
    let hold = |bits| (bits & STOP != 0).then_some(bits | HELD);
    thread.participant().attention.fetch_update(SeqCst, SeqCst, hold).is_ok()
}

/// Waits until the thread is no longer held: awake for as long as `spin` says so, and then asleep.
pub(super) fn wait(thread: &impl Record, mut spin: impl FnMut() -> bool) {
    let attention = &thread.participant().attention;
    while attention.load(Acquire) & HELD != 0 && spin() {}
    // Even when it fails, this acquires what the collector has moved.
    let fall_asleep = |bits| (bits & HELD != 0).then_some(bits | ASLEEP);
    while let Ok(bits) = attention.fetch_update(SeqCst, SeqCst, fall_asleep) {
        thread.sleep(bits | ASLEEP);
    }
}

/// Stops threads that have been [asked](ask), and returns whether all did.
///
/// `fence` fences this thread and those. `accept` gets one that is held or parked with its anchor, and says whether it may
/// stay there. `pause` passes the time, and says whether to go on waiting.
pub(super) fn stop_all<T: Record>(
    mut open: Vec<Arc<T>>,
    fence: impl Fn(&[Arc<T>]),
    mut accept: impl FnMut(&Arc<T>, Anchor) -> bool,
    mut pause: impl FnMut() -> bool,
) -> bool {
    let seems_parked = |thread: &T| thread.participant().state.load(Relaxed) != RUNNING && !is_held(thread);
    let mut has_fenced = false;
    loop {
        // Threads that answer need no fence, and it would only hold them up.
        if !has_fenced && open.iter().any(|thread| seems_parked(thread)) {
            fence(&open);
            has_fenced = true;
        }
        open.retain(|thread| !settle(thread, has_fenced, &mut accept));
        if open.is_empty() || !pause() {
            return open.is_empty();
        }
    }
}

fn is_held(thread: &impl Record) -> bool {
    thread.participant().attention.load(SeqCst) & HELD != 0
}

/// Returns whether the thread is stopped.
fn settle<T: Record>(
    thread: &Arc<T>,
    has_fenced: bool,
    mut accept: impl FnMut(&Arc<T>, Anchor) -> bool,
) -> bool {
    if is_held(&**thread) {
        let is_stopped = accept(thread, thread.held_at().load());
        if !is_stopped {
            send_on(&**thread, 0);
        }
        return is_stopped;
    }
    let state = thread.participant().state.load(SeqCst);
    let is_parked = has_fenced && state != RUNNING;
    let is_on_its_stack = thread.participant().stack.above(state).is_some();
    is_parked && accept(thread, if is_on_its_stack { thread.anchor().load() } else { Anchor::UNKNOWN })
}

/// Withdraws the question, and lets the thread go on.
pub(super) fn release(thread: &impl Record) {
    send_on(thread, STOP);
}

fn send_on(thread: &impl Record, other_bits: usize) {
    if thread.participant().attention.fetch_and(!(HELD | ASLEEP | other_bits), SeqCst) & ASLEEP != 0 {
        thread.wake();
    }
}
