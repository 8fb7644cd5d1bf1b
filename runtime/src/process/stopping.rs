//! Stopping the world: whose turn it is, and what native code says of its references. The [`handshake`] is apart.

use std::cell::Cell;
use std::ptr;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicUsize};
use std::time::{Duration, Instant};

use super::anchor::{Anchor, SharedAnchor};
use super::handshake::{self, Record, STOP};
use super::protocol::{self, Participant, Request};
use super::requests::POLLS_WANTED;
use super::threads::{self, ATTACHED, Thread, no_anchor};
use super::{census, fork, registry};
use crate::sys::arch::frames;
use crate::sys::os;

/// A thread that has a core answers within this time, and a short stop is over.
const SPINNING: Duration = Duration::from_micros(20);
/// After this long, the stopper sleeps between two looks.
const YIELDING: Duration = Duration::from_micros(200);
const NAP: Duration = Duration::from_micros(50);

/// 1 while some thread is the stopper.
static TURN: AtomicUsize = AtomicUsize::new(0);
/// Whether the records have [`STOP`]. It changes under their lock.
static IS_ASKING: AtomicBool = AtomicBool::new(false);

thread_local! {
    static IS_STOPPER: Cell<bool> = const { Cell::new(false) };
}

/// One record's part in the handshake.
pub(super) struct Stoppable {
    /// Valid while it is held.
    held_at: SharedAnchor,
    /// For a suspended coroutine: its state and its anchor before that.
    suspended: (AtomicUsize, SharedAnchor),
    /// It changes only while the thread is holding.
    roots: AtomicPtr<HostRoots>,
}

/// References in a native frame.
pub(super) struct HostRoots {
    /// Where their host's code starts.
    host: usize,
    places: *const [Cell<*mut u8>],
    outer: *mut HostRoots,
}

impl Stoppable {
    pub(super) const fn new() -> Self {
        Self {
            held_at: no_anchor(),
            suspended: (AtomicUsize::new(protocol::UNATTACHED), no_anchor()),
            roots: AtomicPtr::new(ptr::null_mut()),
        }
    }

    /// The places that native frames have named for a host.
    ///
    /// # Safety
    ///
    /// The thread must be stopped, or be this one.
    pub(super) unsafe fn host_roots(&self, host: usize) -> impl Iterator<Item = &Cell<*mut u8>> {
        // SAFETY: the thread takes a list off before its frame ends, and is holding when it does.
        let follow = |list: *mut HostRoots| unsafe { list.as_ref() };
        let lists = std::iter::successors(follow(self.roots.load(Acquire)), move |list| follow(list.outer));
        // SAFETY: the list's frame borrows the places.
        lists.filter(move |list| list.host == host).flat_map(|list| unsafe { &*list.places })
    }
}

impl Record for Thread {
    fn participant(&self) -> &Participant<impl Request> {
        &self.participant
    }

    fn anchor(&self) -> &SharedAnchor {
        &self.anchor
    }

    fn held_at(&self) -> &SharedAnchor {
        &self.stoppable.held_at
    }

    fn sleep(&self, attention: usize) {
        os::sleep_on(&self.participant.attention, attention);
    }

    fn wake(&self) {
        os::wake_all(&self.participant.attention);
    }
}

/// Waits at a poll or an entry if a collector has asked for that.
pub(super) fn answer(place: Anchor) {
    // Code without safepoints counts as native code.
    threads::with_current(|thread| {
        if thread.is_running() {
            wait_if_asked(thread, place);
        }
    });
}

/// The thread must be running or holding, so that it counts as stopped only while it waits here.
fn wait_if_asked(thread: &Thread, place: Anchor) {
    if !handshake::is_asked(thread) || IS_STOPPER.get() {
        return;
    }
    let (_state, _signals) = (jit_host_backend::ThreadState::set_aside(), os::BlockedSignals::new());
    if handshake::offer(thread, place) {
        threads::while_parked(|| {
            let start = Instant::now();
            handshake::wait(thread, || {
                std::hint::spin_loop();
                start.elapsed() < SPINNING / 4
            });
        });
    }
}

/// Where the current record's frames start.
pub(super) fn anchor_of(thread: &Thread) -> Anchor {
    if thread.is_running() { Anchor::UNKNOWN } else { thread.anchor.load() }
}

/// Waits for a collection that may be under way, and keeps off the next.
fn hold(thread: &Thread) {
    let place = anchor_of(thread);
    if !place.is_holding() {
        thread.anchor.hold();
        wait_if_asked(thread, place);
    }
}

/// Must come before a parked thread leaves frames of JIT code by any other way than returning to them.
pub(super) fn before_dropping_frames(thread: &Thread) {
    if anchor_of(thread).is_call() {
        hold(thread);
    }
}

/// Hears that an exception is about to land in or pass a frame of JIT code.
pub(crate) fn before_unwinding(pc: usize) {
    threads::with_current(|thread| {
        // Code without safepoints may catch it, and would never let go.
        let place = anchor_of(thread);
        if place.is_call() && !place.is_holding() && registry::share_host(pc, place.pc) {
            hold(thread);
        }
    });
}

/// Makes a record that of an empty stack.
pub(super) fn abandon(thread: &Thread) {
    if anchor_of(thread).frame() != 0 {
        hold(thread);
    }
    thread.stoppable.roots.store(ptr::null_mut(), Relaxed);
    thread.anchor.store(Anchor::NONE);
    thread.participant.state.store(thread.participant.stack.get().end, SeqCst);
}

/// Puts the current record back as it was. That also mends what a `longjmp` past entries has left.
pub(super) struct Holding {
    state: usize,
    anchor: Anchor,
    roots: *mut HostRoots,
}

impl Holding {
    fn note(thread: &Thread) -> Self {
        let (state, roots) = (thread.participant.state.load(Relaxed), thread.stoppable.roots.load(Relaxed));
        Self { state, anchor: thread.anchor.load(), roots }
    }

    pub(super) fn begin() -> Self {
        Self::after(hold)
    }

    fn after(change: impl FnOnce(&Thread)) -> Self {
        if !threads::is_attached() {
            threads::attach();
        }
        threads::with_current(|thread| (Self::note(thread), change(thread)).0)
    }
}

impl Drop for Holding {
    fn drop(&mut self) {
        threads::with_current(|thread| {
            let is_bare = |anchor: Anchor, roots: *mut HostRoots| anchor.frame() == 0 && roots.is_null();
            // A collector has nothing of a thread without frames or roots, which need not wait for it.
            if self.state == protocol::RUNNING
                || self.anchor.is_holding()
                || !is_bare(self.anchor, self.roots)
                || !is_bare(anchor_of(thread), thread.stoppable.roots.load(Relaxed))
            {
                hold(thread);
            }
            thread.stoppable.roots.store(self.roots, Release);
            if self.state == protocol::RUNNING {
                // A running thread's anchor is stale, and must not show while this one still counts as parked.
                thread.participant.state.store(self.state, SeqCst);
                threads::answer_scan(frames::stack_pointer());
            } else {
                thread.participant.state.store(self.state, Release);
                thread.anchor.store(self.anchor);
            }
        });
    }
}

/// Runs native code that uses references: no collection happens meanwhile, and one that is under way ends first.
///
/// Collections may still happen inside the calls that it makes: of JIT code, of [`blocking`], of
/// [`stop_the_world`](crate::Host::stop_the_world) and of [`Stack::enter`](crate::gc::Stack::enter). What it needs after
/// those goes in [`with_roots`](crate::Host::with_roots). A host function that takes or returns a reference is holding already.
pub fn holding<T>(work: impl FnOnce() -> T) -> T {
    let _holding = Holding::begin();
    work()
}

/// Runs native code that uses no references and may take long: the world can be stopped meanwhile, without waking it.
///
/// It is the opposite of [`holding`]. References that the caller has are stale afterwards, but for those in
/// [`with_roots`](crate::Host::with_roots).
pub fn blocking<T>(work: impl FnOnce() -> T) -> T {
    let _holding = Holding::after(|thread| thread.anchor.store(anchor_of(thread).blocking()));
    work()
}

/// Does `work` as [`holding`] does, with these places as roots of the host whose code starts at `host`.
pub(crate) fn with_roots<T>(host: usize, places: &[Cell<*mut u8>], work: impl FnOnce() -> T) -> T {
    let mut list = HostRoots { host, places, outer: ptr::null_mut() };
    let holding = Holding::begin();
    list.outer = holding.roots;
    threads::with_current(|thread| thread.stoppable.roots.store(&raw mut list, Release));
    work()
}

/// Does `work` as if JIT code had called it from this place. Code without safepoints counts as native code.
pub(super) fn holding_at<T>(place: Anchor, work: impl FnOnce() -> T) -> T {
    let _holding = Holding::after(|thread| {
        if !thread.is_running() {
            return hold(thread);
        }
        thread.anchor.store(place.holding());
        thread.participant.state.store(frames::stack_pointer(), SeqCst);
    });
    work()
}

/// Leaves the current record blocking until some thread [resumes](resume) it.
pub(super) fn suspend(thread: &Thread) {
    let (state, anchor) = &thread.stoppable.suspended;
    state.store(thread.participant.state.load(Relaxed), Relaxed);
    anchor.store(thread.anchor.load());
    thread.anchor.store(anchor_of(thread).blocking());
    if thread.is_running() {
        thread.participant.state.store(frames::stack_pointer(), SeqCst);
    }
}

/// Makes the current record what it was before it was suspended, if it has been.
pub(super) fn resume(thread: &Thread) {
    let (state, anchor) = &thread.stoppable.suspended;
    if let state @ protocol::RUNNING.. = state.load(Relaxed) {
        drop(Holding { state, anchor: anchor.load(), ..Holding::note(thread) });
    }
}

/// What a record that is being listed starts with.
pub(super) fn bits_for_newcomer() -> usize {
    if IS_ASKING.load(Relaxed) { STOP } else { 0 }
}

/// The stopper's turn. Dropping it lets all threads go on.
pub(super) struct Stop {
    /// It belongs to its thread.
    _thread: std::marker::PhantomData<std::sync::MutexGuard<'static, ()>>,
}

impl Stop {
    pub(super) fn is_here() -> bool {
        IS_STOPPER.get()
    }

    /// Waits for its turn, and counts as stopped meanwhile.
    pub(super) fn take_turn(deadline: Option<Instant>) -> Option<Self> {
        blocking(|| {
            while TURN.swap(1, Acquire) != 0 {
                match deadline {
                    Some(deadline) if Instant::now() > deadline => return None,
                    Some(_) => std::thread::sleep(NAP),
                    None => os::sleep_on(&TURN, 1),
                }
            }
            IS_STOPPER.set(true);
            Some(Self { _thread: std::marker::PhantomData })
        })
    }

    /// Stops every record but the current one, and returns whether that was done in time. `accept` gets one that is held or
    /// parked with its anchor, and says whether it may stay there.
    pub(super) fn all(
        &self,
        deadline: Option<Instant>,
        accept: impl FnMut(&Arc<Thread>, Anchor) -> bool,
    ) -> bool {
        let mut open = ask();
        threads::with_current(|own| open.retain(|thread| !ptr::eq(&**thread, own)));
        let fence = |open: &[Arc<Thread>]| {
            census::fence(&open.iter().map(|thread| &thread.participant).collect::<Vec<_>>())
        };
        let start = Instant::now();
        handshake::stop_all(open, fence, accept, || {
            let now = Instant::now();
            match now - start {
                _ if deadline.is_some_and(|deadline| now > deadline) => return false,
                waited if waited < SPINNING => std::hint::spin_loop(),
                waited if waited < YIELDING => std::thread::yield_now(),
                _ => std::thread::sleep(NAP),
            }
            true
        })
    }
}

fn ask() -> Vec<Arc<Thread>> {
    let (_busy, attached) = (fork::postpone(), ATTACHED.lock());
    IS_ASKING.store(true, Relaxed);
    for thread in attached.iter() {
        handshake::ask(&**thread);
    }
    POLLS_WANTED.fetch_add(1, SeqCst);
    attached.clone()
}

fn release_all() {
    let (_busy, attached) = (fork::postpone(), ATTACHED.lock());
    if IS_ASKING.swap(false, Relaxed) {
        POLLS_WANTED.fetch_sub(1, SeqCst);
        for thread in attached.iter() {
            handshake::release(&**thread);
        }
    }
    TURN.store(0, Release);
    os::wake_all(&TURN);
}

impl Drop for Stop {
    fn drop(&mut self) {
        IS_STOPPER.set(false);
        release_all();
    }
}

/// In a forked child: ends a stop that another thread had begun.
pub(super) fn forget_others() {
    if !IS_STOPPER.get() {
        release_all();
    }
}
