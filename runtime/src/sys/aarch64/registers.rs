//! The registers of this thread, and of one that a signal has stopped.

use std::arch::asm;

use libc::ucontext_t;

use crate::sys::arch::frames::Registers;
use crate::sys::arch::trampolines;

/// How far below its frame pointer an entry keeps the thread's former anchor: a frame, and then a return address.
pub(crate) const SAVED_ANCHOR: usize = 32;
/// The same for its former state.
pub(crate) const SAVED_STATE: usize = 8;

/// How far past a breakpoint its signal finds the thread.
pub(crate) const BREAKPOINT_BYTES: usize = 0;

const FRAME_POINTER: usize = 29;
const LINK: usize = 30;

/// This thread's stack pointer.
#[inline]
pub(crate) fn stack_pointer() -> usize {
    let pointer;
    // SAFETY: this only reads a register.
    unsafe { asm!("mov {}, sp", out(reg) pointer, options(nomem, nostack)) };
    pointer
}

/// Rust has no load that may race and see padding; the processor has.
///
/// # Safety
///
/// The word is mapped.
#[inline]
pub(crate) unsafe fn load_racing(address: usize) -> usize {
    let word;
    // SAFETY: the caller vouches for it.
    unsafe { asm!("ldr {}, [{}]", out(reg) word, in(reg) address, options(readonly, nostack)) };
    word
}

/// # Safety
///
/// As for [`Registers::new`].
pub(crate) unsafe fn of(context: &ucontext_t) -> Registers {
    let saved = &context.uc_mcontext;
    let [pc, stack, frame, link] =
        [saved.pc, saved.sp, saved.regs[FRAME_POINTER], saved.regs[LINK]].map(|word| word as usize);
    // SAFETY: the caller vouches for it.
    unsafe { Registers::new(pc, stack, frame, Some(link)) }
}

/// The kernel puts records after the registers, and one of them has the syndrome. Without that, it counts as a store.
pub(crate) fn was_storing(context: &ucontext_t) -> bool {
    const FIRST_RECORD: usize = 288;
    const SYNDROME: u32 = 0x4553_5201;
    const IS_WRITE: u32 = 1 << 6;

    // SAFETY: the structure is plain data, aligned to 16.
    let whole = unsafe {
        std::slice::from_raw_parts(
            (&raw const context.uc_mcontext).cast::<u32>(),
            size_of::<libc::mcontext_t>() / 4,
        )
    };
    let mut records = &whole[FIRST_RECORD / 4..];
    while let &[kind, size, first, ..] = records
        && size != 0
    {
        if kind == SYNDROME {
            return first & IS_WRITE != 0;
        }
        records = records.get(size as usize / 4..).unwrap_or_default();
    }
    true
}

pub(crate) fn set_frame_pointer(context: &mut ucontext_t, frame: usize) {
    context.uc_mcontext.regs[FRAME_POINTER] = frame as u64;
}

/// Has the thread go on by returning from the host call with this frame.
pub(crate) fn escape(context: &mut ucontext_t, host_call: usize) {
    /// The kind of branch that was just taken, which the routine is no target for.
    const BRANCH_TYPE: u64 = 3 << 10;
    context.uc_mcontext.regs[0] = host_call as u64;
    context.uc_mcontext.pc = trampolines::escape() as u64;
    context.uc_mcontext.pstate &= !BRANCH_TYPE;
}
