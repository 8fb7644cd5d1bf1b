//! The machine code that gives Cranelift's functions dynamic `alloca`.
//!
//! Cranelift addresses its whole frame from the stack pointer, which it takes to be fixed. So when that moves, the
//! frame *slides* along: a routine copies it. Nothing points into it, because the function's variables are *pinned*
//! above it instead.
//!
//! ```text
//! x29 -> | the caller's x29
//!        | the saved registers, where the prologue left them and the unwinder reads them
//!        | pinned variables
//!        | dynamic blocks
//!  sp -> | Cranelift's frame: saved registers, spills, outgoing arguments
//! ```
//!
//! Cranelift's epilogue counts from the stack pointer too. So the function first slides its frame down past the
//! pinned variables, and last slides it back.

use cranelift_codegen::CompiledCode;

use super::frames::CALLEE_SAVED;
use super::instructions::{TARGET, bytes, copy, jump, set};
use crate::Compiled;
use crate::host::routine;

/// How far below the frame pointer the pinned variables begin.
pub(crate) const SAVED_BYTES: u64 = 8 * CALLEE_SAVED.len() as u64;

/// What the second argument of the [`thunk`] says of the first: that the frame is to end there, or that the pinned
/// variables start there and the frame is to end below them. With 0, the frame is to start there.
pub(super) const ABOVE_FRAME: u64 = 1;
pub(super) const ABOVE_PINNED: u64 = 2;

/// The function moves its frame itself, so its code needs no change.
pub(crate) fn pin(_compiled: &mut Compiled, _original: &CompiledCode, _bytes: u64) {}

/// What does the work of the [`thunk`]. That gets it as a third argument, so that stored code holds no address.
pub(crate) const ROUTINE: Option<*const ()> = Some(slide as _);

/// A C function that sets its caller's stack pointer, and takes its frame along. It returns the address above that.
pub(crate) fn thunk(caller: &CompiledCode, pinned_bytes: u64) -> Vec<u8> {
    let size = caller.buffer.frame_layout().expect("every function has a frame").frame_to_fp_offset;
    let sizes = set(2, size.into()).chain(set(3, pinned_bytes.next_multiple_of(16)));
    bytes([copy(TARGET, 2)].into_iter().chain(sizes).chain([jump(TARGET)]))
}

// The two places may overlap, and both stay above the stack pointer, out of a signal handler's way. On the way down it
// touches every page, so that it cannot step over the guard.
routine!(slide(usize, u64, usize, usize) -> usize {
    "   bti c
        cbz x1, 1f
        cmp x1, #1
        csel x3, xzr, x3, eq
        add x3, x3, x2
        subs x0, x0, x3
        csel x0, xzr, x0, lo
    1:  mov x4, sp
        cmp x0, x4
        b.hs 5f
    2:  sub x5, sp, x0
        cmp x5, #4096
        b.ls 3f
        sub sp, sp, #4096
        ldr xzr, [sp]
        b 2b
    3:  mov sp, x0
        ldr xzr, [sp]
        mov x5, #0
    4:  cmp x5, x2
        b.eq 7f
        ldr q0, [x4, x5]
        str q0, [x0, x5]
        add x5, x5, #16
        b 4b
    5:  mov x5, x2
    6:  subs x5, x5, #16
        b.lo 7f
        ldr q0, [x4, x5]
        str q0, [x0, x5]
        b 6b
    7:  mov sp, x0
        add x0, x0, x2"
});
