//! The handshake between a reclaimer and the threads that run code.
//!
//! The old code and the request are cells, so loom reports any use that does not happen before their end.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};

use loom::cell::UnsafeCell;
use loom::sync::atomic::{AtomicBool, fence};

use crate::protocol::{self, FENCES, Participant, RUNNING, Request};

const STACK: Range<usize> = 100..200;
const INSIDE: usize = 150;

/// Memory that may be used until it is freed.
struct Memory(UnsafeCell<bool>);

// SAFETY: loom checks every access.
unsafe impl Sync for Memory {}

impl Memory {
    fn new() -> Self {
        Self(UnsafeCell::new(true))
    }

    fn touch(&self) {
        // SAFETY: loom checks that nobody writes meanwhile.
        assert!(self.0.with(|is_there| unsafe { *is_there }), "use after free");
    }

    fn free(&self) {
        // SAFETY: loom checks that nobody reads meanwhile.
        self.0.with_mut(|is_there| unsafe { *is_there = false });
    }
}

struct World {
    thread: Participant<Census>,
    /// Whether calls reach the old code.
    slot: AtomicBool,
    /// Whether the thread's stack has a return address into it. Running code has none there.
    frame: AtomicBool,
    old_code: Memory,
    fence: Fence,
}

/// What fences a thread that starts running.
#[derive(Clone, Copy, PartialEq)]
enum Fence {
    /// The kernel does, for the reclaimer. The model puts that at the latest point at which it still orders anything.
    Kernel,
    /// The same, but the thread leaves JIT code by a plain store.
    KernelWithoutRelease,
    /// The thread does, on its slow path.
    Own,
    Nothing,
}

struct Census {
    world: Arc<World>,
    found: AtomicBool,
    memory: Memory,
}

impl Request for Census {
    fn scan(&self, stack: Option<Range<usize>>) {
        self.memory.touch();
        if stack.expect("the stack is known").contains(&INSIDE) && self.world.frame.load(Relaxed) {
            self.found.store(true, Relaxed);
        }
    }
}

/// What the trampolines do.
impl World {
    fn start_running(&self) {
        self.thread.state.store(RUNNING, Release);
        if matches!(self.fence, Fence::Kernel | Fence::KernelWithoutRelease)
            || self.thread.attention.load(Relaxed) != 0
        {
            fence(SeqCst);
        }
        self.poll();
    }

    fn poll(&self) {
        if self.thread.is_asked() {
            self.thread.answer(INSIDE);
        }
    }

    fn block(&self) {
        self.thread.state.store(INSIDE, Release);
        self.start_running();
    }

    /// One host call, in the middle of which the code calls out.
    fn call(&self, out: fn(&Self)) {
        self.start_running();
        if self.slot.load(Acquire) {
            self.frame.store(true, Relaxed);
            out(self);
            self.frame.store(false, Relaxed);
            self.old_code.touch();
        }
        self.thread
            .state
            .store(STACK.end, if self.fence == Fence::KernelWithoutRelease { Relaxed } else { Release });
    }
}

/// Returns whether it freed the old code.
fn reclaim(world: &Arc<World>) -> bool {
    let census = Census { world: Arc::clone(world), found: AtomicBool::new(false), memory: Memory::new() };
    let mut patience = 0..1;
    let is_complete = protocol::scan_all(
        &[&world.thread],
        &census,
        || fence(SeqCst),
        |_| {
            loom::thread::yield_now();
            patience.next().is_some()
        },
    );
    census.memory.free();
    let is_unused = is_complete && !census.found.load(Relaxed);
    is_unused.then(|| world.old_code.free()).is_some()
}

fn race(fence: Fence, out: fn(&World)) {
    crate::check(4, move || {
        let (slot, frame) = (AtomicBool::new(true), AtomicBool::new(false));
        let world = World { thread: Participant::new(STACK), slot, frame, old_code: Memory::new(), fence };
        let resting = if fence == Fence::Own { FENCES } else { 0 };
        world.thread.attention.store(resting, Relaxed);
        let world = Arc::new(world);
        let shared = Arc::clone(&world);
        let thread = loom::thread::spawn(move || shared.call(out));
        world.slot.store(false, Release);
        let is_freed = reclaim(&world) || reclaim(&world);
        thread.join().unwrap();
        assert!(is_freed || reclaim(&world), "the code outlives its last frame");
        assert_eq!(world.thread.attention.load(Relaxed), resting);
    });
}

#[test]
fn code_outlives_a_thread_that_polls_in_it() {
    race(Fence::Kernel, World::poll);
}

#[test]
fn code_outlives_a_thread_that_blocks_in_it() {
    race(Fence::Kernel, World::block);
}

#[test]
fn threads_can_fence_for_themselves() {
    race(Fence::Own, World::poll);
    race(Fence::Own, World::block);
}

#[test]
#[should_panic = "Causality violation"]
fn the_fence_on_all_threads_is_needed() {
    race(Fence::Nothing, World::poll);
}

#[test]
#[should_panic = "Causality violation"]
fn a_plain_store_of_the_state_would_not_do() {
    race(Fence::KernelWithoutRelease, World::poll);
}
