//! What a collector sees of stopped threads: their frames, and the references in those.

use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use jit_host_ir::{Name, Safepoint};

use super::error::{Error, Result};
use super::fault::{FaultKind, Frame};
use super::registry;
use super::stopping::Stop;
use super::threads::Thread;
use super::tracer::Tracer;
use super::walk::{Obstacle, Walker};

/// The place of one reference. A collector reads the word there, and writes the new address if it moves the object.
///
/// It is valid for as long as its [`World`] lives, and within the host function that made that. The word is whatever the
/// program holds as a `ptr addrspace(1)`: it may be null or tagged, and several places may hold the same. A pointer that the
/// function has derived from it follows by itself. In a packed struct, the place may be unaligned.
pub type Root = *mut *mut u8;

/// Every thread and coroutine, stopped until this is dropped. See [`Host::stop_the_world`](crate::Host::stop_the_world).
pub struct World {
    stacks: Vec<StoppedStack>,
    _stop: Stop,
}

impl World {
    /// The stack of each attached thread and of each registered coroutine. The caller's comes first.
    pub fn stacks(&self) -> &[StoppedStack] {
        &self.stacks
    }

    /// The roots of all stacks, each once.
    pub fn roots(&self) -> impl Iterator<Item = Root> {
        self.stacks.iter().flat_map(StoppedStack::roots)
    }

    /// `code` is the range of the host's code.
    pub(crate) fn stop(code: Range<usize>, patience: Option<Duration>) -> Result<Self> {
        if Stop::is_here() {
            return Err(Error::Unstoppable("this thread has stopped the world already".into()));
        }
        let deadline = patience.and_then(|patience| Instant::now().checked_add(patience));
        let mut walker = Walker::new(code);
        // Others would wait in vain for a thread that waits for its turn, and cannot be walked.
        let mut stacks = vec![walker.own_stack()?];
        let late = |cause: &dyn std::fmt::Display| Error::Unstoppable(format!("the time is up, and {cause}"));
        let stop = Stop::take_turn(deadline).ok_or_else(|| late(&"another thread has the world stopped"))?;
        let mut last_obstacle = None;
        let accept = |thread: &Arc<Thread>, anchor| {
            if super::spares::is_spare(thread) {
                return true;
            }
            // SAFETY: the thread is held or parked, so its frames stay.
            let stack = unsafe { walker.stack(thread, anchor) };
            stack.map(|stack| stacks.push(stack)).map_err(|obstacle| last_obstacle = Some(obstacle)).is_ok()
        };
        if !stop.all(deadline, accept) {
            return Err(late(&format_args!("a thread {}", last_obstacle.unwrap_or(Obstacle::Running))));
        }
        Ok(Self { stacks, _stop: stop })
    }
}

impl std::fmt::Debug for World {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        out.debug_tuple("World").field(&self.stacks).finish()
    }
}

/// The frames that one host's code has on the stack of a thread or a coroutine.
pub struct StoppedStack {
    pub(super) record: Arc<Thread>,
    pub(super) frames: Vec<StoppedFrame>,
    /// Those of parts and thunks too.
    pub(super) return_addresses: Vec<usize>,
    pub(super) host_roots: Vec<usize>,
}

impl std::fmt::Debug for StoppedStack {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        out.debug_struct("StoppedStack")
            .field("range", &self.range())
            .field("frames", &self.frames())
            .finish()
    }
}

impl StoppedStack {
    /// Its addresses, as [`Stack::range`](crate::gc::Stack::range) gives them.
    pub fn range(&self) -> Range<usize> {
        self.record.participant.stack.get()
    }

    /// Is it a [registered](crate::gc::Stack::register) one?
    pub fn is_coroutine(&self) -> bool {
        self.record.is_coroutine
    }

    /// Its machine frames, the innermost first. An inlined call has none, and one that has changed tiers has several.
    /// A coroutine that the stopper has dropped meanwhile has no frames or roots any more.
    pub fn frames(&self) -> &[StoppedFrame] {
        if self.record.is_listed() { &self.frames } else { &[] }
    }

    /// The roots of its frames, and those that it has in [`with_roots`](crate::Host::with_roots).
    pub fn roots(&self) -> impl Iterator<Item = Root> {
        self.while_listed(self.frames.iter().flat_map(StoppedFrame::roots)).chain(self.host_roots())
    }

    /// Only the latter.
    pub fn host_roots(&self) -> impl Iterator<Item = Root> {
        self.while_listed(self.host_roots.iter().map(|&place| place as Root))
    }

    /// The stopper may drop a coroutine between any two of its roots.
    fn while_listed(&self, roots: impl Iterator<Item = Root>) -> impl Iterator<Item = Root> {
        roots.take_while(|_| self.record.is_listed())
    }

    /// The calls of the program that are under way, as [`backtrace`](crate::backtrace) gives them.
    pub fn backtrace(&self) -> Vec<Frame> {
        let mut tracer = Tracer::new(FaultKind::Trap);
        registry::with_hosts(|hosts| {
            for &pc in &self.return_addresses {
                tracer.add_frame(hosts, pc, true);
            }
        });
        tracer.finish().backtrace
    }

    /// That of the caller, for the host whose code is in this range.
    pub(crate) fn own(code: Range<usize>) -> Result<Self> {
        Walker::new(code).own_stack()
    }
}

/// One machine frame of JIT code.
#[derive(Debug)]
pub struct StoppedFrame {
    function: Name,
    /// The address of its record, and what that holds.
    roots: Option<(usize, Arc<Safepoint>)>,
    /// Where each of its locals starts, and how many elements that has.
    locals: Vec<[usize; 2]>,
}

impl StoppedFrame {
    /// # Safety
    ///
    /// The frame is stopped.
    pub(super) unsafe fn new(function: Name, roots: Option<(usize, Arc<Safepoint>)>) -> Self {
        let mut locals = Vec::new();
        if let Some((record, safepoint)) = &roots {
            for local in &safepoint.locals[..] {
                // SAFETY: the frame has written both words on entry.
                locals.push(unsafe { *((record + local.slot as usize) as *const [usize; 2]) });
            }
        }
        Self { function, roots, locals }
    }

    /// The name of its function.
    pub fn function(&self) -> &Name {
        &self.function
    }

    /// The references that it will use again, and those in its `alloca`s.
    pub fn roots(&self) -> impl Iterator<Item = Root> {
        self.roots.iter().flat_map(|(record, safepoint)| {
            let in_locals = safepoint.locals.iter().zip(&self.locals).flat_map(|(local, &[start, count])| {
                let elements = (0..count).map(move |index| start + index * local.stride as usize);
                elements
                    .flat_map(|element| local.offsets.iter().map(move |&offset| element + offset as usize))
            });
            let in_slots = safepoint.slots.iter().map(move |&offset| record + offset as usize);
            in_slots.chain(in_locals).map(|place| place as Root)
        })
    }
}
