//! Reads thread stacks: precisely along frame pointers, and conservatively word by word.

use std::ffi::{c_int, c_void};
use std::ops::Range;

use jit_host_backend::without_signature;

use super::trampolines;
use crate::sys::processor::registers::load_racing;
pub(crate) use crate::sys::processor::registers::{
    BREAKPOINT_BYTES, SAVED_ANCHOR, SAVED_STATE, stack_pointer,
};

/// A place in the chain of calls.
#[derive(Clone, Copy)]
pub(crate) struct Cursor {
    /// Where that call is in its code.
    pub(crate) pc: usize,
    /// Whether `pc` is a return address, and so already belongs to the next instruction.
    pub(crate) returns: bool,
    frame: usize,
}

impl Cursor {
    /// # Safety
    ///
    /// `frame` must be the live frame of a function that keeps a frame pointer.
    pub(crate) unsafe fn caller_of(frame: usize) -> Self {
        // SAFETY: such a frame starts with the caller's frame pointer and the return address.
        let [frame, pc] = unsafe { *(frame as *const [usize; 2]) };
        Self { pc: without_signature(pc), returns: true, frame }
    }

    pub(crate) fn frame_pointer(self) -> usize {
        self.frame
    }

    /// Visits each frame of JIT code from here outwards. If the innermost host call is reached before any
    /// native frame, returns its frame.
    #[inline]
    pub(crate) fn unwind(
        mut self,
        is_jit_code: impl Fn(usize) -> bool,
        mut visit: impl FnMut(Self),
    ) -> Option<usize> {
        while self.pc != trampolines::return_to_host() {
            if is_jit_code(self.pc) {
                visit(self);
            } else if !in_trampolines(self.pc) {
                return None;
            }
            // Frames only lead up the stack, unless the program has overwritten them.
            // SAFETY: JIT code and the trampolines keep frame pointers, and this frame is one of theirs.
            self = Some(unsafe { Self::caller_of(self.frame) })
                .filter(|caller| caller.frame > self.frame || !is_jit_code(caller.pc))?;
        }
        Some(self.frame)
    }
}

/// Where a signal has stopped this thread.
#[derive(Clone, Copy)]
pub(crate) struct Registers {
    pub(crate) pc: usize,
    pub(crate) stack: usize,
    frame: usize,
    /// The register in which a call leaves its return address, unless it pushes that.
    link: Option<usize>,
}

impl Registers {
    /// # Safety
    ///
    /// They are this thread's, and are used only while it stays stopped there.
    pub(crate) unsafe fn new(pc: usize, stack: usize, frame: usize, link: Option<usize>) -> Self {
        Self { pc, stack, frame, link }
    }

    pub(crate) fn frame_pointer(self) -> usize {
        self.frame
    }

    /// The place in the chain of calls, for code that has opened its frame.
    pub(crate) fn inside_frame(self) -> Cursor {
        Cursor { pc: self.pc, returns: false, frame: self.frame }
    }

    /// The caller's place, for code that has no frame, or none yet.
    ///
    /// # Safety
    ///
    /// The stack pointer is not past the end of the stack.
    pub(crate) unsafe fn frameless_caller(self) -> Cursor {
        // SAFETY: the last call pushed its return address there.
        let pc = self.link.unwrap_or_else(|| unsafe { *(self.stack as *const usize) });
        Cursor { pc: without_signature(pc), returns: true, frame: self.frame }
    }
}

/// Is this address in the C library's `memcpy`, `memmove` or `memset`? None of them has a frame.
pub(crate) fn in_memory_routine(pc: usize) -> bool {
    /// For some processors, the entry point is a few instructions that jump into the variant right behind them.
    const ENTRY_BYTES: usize = 256;
    // SAFETY: it only reads unwind tables. It takes a return address, and so looks at the byte before.
    let start = unsafe { _Unwind_FindEnclosingFunction(pc.wrapping_add(1)) };
    let entries = [libc::memcpy as *const (), libc::memmove as _, libc::memset as _];
    entries.iter().any(|entry| start.wrapping_sub(entry.addr()) < ENTRY_BYTES)
}

pub(crate) fn in_trampolines(pc: usize) -> bool {
    (trampolines::start()..trampolines::end()).contains(&pc)
}

/// The unwinder's view of one frame.
type Context = *mut c_void;

unsafe extern "C" {
    fn _Unwind_Backtrace(step: extern "C" fn(Context, *mut c_void) -> c_int, visit: *mut c_void) -> c_int;
    fn _Unwind_GetIPInfo(context: Context, is_exact: &mut c_int) -> usize;
    fn _Unwind_FindEnclosingFunction(address: usize) -> usize;
    fn _Unwind_GetCFA(context: Context) -> usize;
}

/// Visits the frames that the unwind tables lead to, innermost first, for as long as `goes_on` says so.
fn walk<V: FnMut(Context) -> bool>(mut goes_on: V) {
    extern "C" fn step<V: FnMut(Context) -> bool>(context: Context, goes_on: *mut c_void) -> c_int {
        // SAFETY: the unwinder passes the pointer that it was given.
        c_int::from(!unsafe { (*goes_on.cast::<V>())(context) })
    }
    // SAFETY: the unwinder only hands the second argument to `step`, which knows its type.
    unsafe { _Unwind_Backtrace(step::<V>, (&raw mut goes_on).cast()) };
}

/// Visits where each call on this thread's stack is, through native frames and signal handlers too.
pub(crate) fn trace(mut visit: impl FnMut(usize, bool)) {
    walk(|context| {
        let mut is_exact = 0;
        // SAFETY: the context is live during the visit.
        let pc = unsafe { _Unwind_GetIPInfo(context, &mut is_exact) };
        visit(pc, is_exact == 0);
        true
    });
}

/// Is a signal handler running on this thread?
pub(crate) fn has_signal_frame() -> bool {
    let mut is_found = false;
    trace(|_, returns| is_found |= !returns);
    is_found
}

/// The innermost address on this thread's stack at which such code is running.
pub(crate) fn innermost(is_wanted: impl Fn(usize) -> bool) -> Option<usize> {
    let mut found = None;
    walk(|context| {
        // SAFETY: the context is live during the visit.
        let pc = unsafe { _Unwind_GetIPInfo(context, &mut 0) };
        found = is_wanted(pc).then_some(pc);
        found.is_none()
    });
    found
}

/// Where the live frame that starts at this address ends, if its code has unwind tables.
pub(crate) fn end_of_frame(start: usize) -> Option<usize> {
    let mut end = 0;
    walk(|context| {
        // SAFETY: the context is live during the visit.
        end = unsafe { _Unwind_GetCFA(context) };
        end <= start
    });
    (end > start).then_some(end)
}

/// Visits each word of part of a stack, which its thread may be changing meanwhile.
///
/// # Safety
///
/// The range must be aligned, and stay mapped.
pub(crate) unsafe fn scan(range: Range<usize>, mut visit: impl FnMut(usize)) {
    for address in range.step_by(size_of::<usize>()) {
        // SAFETY: the word is mapped.
        visit(without_signature(unsafe { load_racing(address) }));
    }
}
