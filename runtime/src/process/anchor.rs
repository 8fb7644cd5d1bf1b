//! Where a [walk](super::walk) of a stack starts.
//!
//! A thread that parks leaves an *anchor*: the frame and the return address of the call that leaves JIT code.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};

use crate::sys::sync::AtomicUsize;

/// Native code has said that it holds references which no collector would find.
const HOLDING: usize = 1;
/// It has said that it holds none, whatever the call passed it.
const BLOCKING: usize = 2;
/// The call has yet to reach its callee, so the arguments are still needed.
const PENDING: usize = 4;
const FLAGS: usize = 7;

/// A call that is under way, and what its callee has said about references.
#[derive(Clone, Copy)]
#[repr(C)]
pub(super) struct Anchor {
    /// The caller's frame pointer, with flags in its low bits.
    frame: usize,
    pub(super) pc: usize,
}

impl Anchor {
    /// That of a stack without frames of JIT code.
    pub(super) const NONE: Self = Self { frame: 0, pc: 0 };
    /// One that lies on no stack, and so fails any walk.
    pub(super) const UNKNOWN: Self = Self { frame: FLAGS + 1, pc: 0 };

    pub(super) fn new(frame: usize, pc: usize) -> Self {
        Self { frame, pc }
    }

    pub(super) fn holding(self) -> Self {
        Self { frame: self.frame & !BLOCKING | HOLDING, ..self }
    }

    pub(super) fn blocking(self) -> Self {
        Self { frame: self.frame & !HOLDING | BLOCKING, ..self }
    }

    pub(super) fn with_arguments_pending(self) -> Self {
        Self { frame: self.frame | PENDING, ..self }
    }

    /// Is it neither [`Self::NONE`] nor [`Self::UNKNOWN`]?
    pub(super) fn is_call(self) -> bool {
        self.frame() > Self::UNKNOWN.frame
    }

    pub(super) fn is_holding(self) -> bool {
        self.frame & HOLDING != 0
    }

    /// Is the callee done with the references that the call passed it?
    pub(super) fn has_let_go(self) -> bool {
        self.frame & (BLOCKING | PENDING) == BLOCKING
    }

    /// The frame pointer, or 0 if there is no call.
    pub(super) fn frame(self) -> usize {
        self.frame & !FLAGS
    }
}

/// An anchor that one thread writes, the trampolines too, and that a collector reads.
#[repr(C)]
pub(super) struct SharedAnchor {
    pub(super) frame: AtomicUsize,
    pub(super) pc: AtomicUsize,
}

impl SharedAnchor {
    pub(super) fn load(&self) -> Anchor {
        Anchor { frame: self.frame.load(Acquire), pc: self.pc.load(Relaxed) }
    }

    /// A reader that has seen the former frame may see this return address with it. So that changes only while the former
    /// one is of no use to readers.
    pub(super) fn store(&self, anchor: Anchor) {
        if anchor.is_call() {
            self.pc.store(anchor.pc, Relaxed);
        }
        self.frame.store(anchor.frame, Release);
    }

    /// Says that the thread is holding references, before any of its later loads.
    pub(super) fn hold(&self) {
        self.frame.swap(self.load().holding().frame, SeqCst);
    }
}
