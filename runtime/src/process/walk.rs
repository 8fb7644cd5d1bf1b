//! How a walk of a stack gets past native frames.
//!
//! From a thread's [anchor](super::anchor), frame pointers lead to the entry by which it came in. That has kept the anchor
//! before, and so on.

use super::anchor::Anchor;
use crate::sys::arch::frames::{Cursor, SAVED_ANCHOR, SAVED_STATE};
use crate::sys::arch::trampolines;

impl Anchor {
    pub(super) fn at(call: Cursor) -> Self {
        Self::new(call.frame_pointer(), call.pc)
    }

    /// That of a thread which is in an entry with this frame.
    pub(super) fn at_entry(frame: usize) -> Self {
        Self::new(frame, trampolines::return_to_host())
    }

    /// If this is an entry's frame: the state and the anchor that the thread had before.
    ///
    /// # Safety
    ///
    /// The frame must be live.
    pub(super) unsafe fn before_entry(self) -> Option<(usize, Self)> {
        let is_entry = [trampolines::return_to_host(), trampolines::return_to_native()].contains(&self.pc);
        // SAFETY: both kinds of entry keep them there.
        is_entry.then(|| unsafe {
            (*((self.frame() - SAVED_STATE) as *const usize), *((self.frame() - SAVED_ANCHOR) as *const Self))
        })
    }

    /// # Safety
    ///
    /// The frame must be live, and one of JIT code or of a trampoline.
    pub(super) unsafe fn caller(self) -> Self {
        // SAFETY: those keep frame pointers.
        Self::at(unsafe { Cursor::caller_of(self.frame()) })
    }
}
