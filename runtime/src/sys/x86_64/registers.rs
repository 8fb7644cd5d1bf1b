//! The registers of this thread, and of one that a signal has stopped.

use std::arch::asm;

use libc::{REG_ERR, REG_RAX, REG_RBP, REG_RIP, REG_RSP, ucontext_t};

use crate::sys::arch::frames::Registers;
use crate::sys::arch::trampolines;

/// How far below its frame pointer an entry keeps the thread's former anchor: a frame, and then a return address.
pub(crate) const SAVED_ANCHOR: usize = 64;
/// The same for its former state.
pub(crate) const SAVED_STATE: usize = 8;

/// How far past a breakpoint its signal finds the thread.
pub(crate) const BREAKPOINT_BYTES: usize = 1;

/// This thread's stack pointer.
#[inline]
pub(crate) fn stack_pointer() -> usize {
    let pointer;
    // SAFETY: this only reads a register.
    unsafe { asm!("mov {}, rsp", out(reg) pointer, options(nomem, nostack)) };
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
    unsafe { asm!("mov {}, [{}]", out(reg) word, in(reg) address, options(readonly, nostack)) };
    word
}

/// # Safety
///
/// As for [`Registers::new`].
pub(crate) unsafe fn of(context: &ucontext_t) -> Registers {
    let [pc, stack, frame] =
        [REG_RIP, REG_RSP, REG_RBP].map(|number| context.uc_mcontext.gregs[number as usize] as usize);
    // SAFETY: the caller vouches for it.
    unsafe { Registers::new(pc, stack, frame, None) }
}

pub(crate) fn was_storing(context: &ucontext_t) -> bool {
    context.uc_mcontext.gregs[REG_ERR as usize] & 2 != 0
}

pub(crate) fn set_frame_pointer(context: &mut ucontext_t, frame: usize) {
    context.uc_mcontext.gregs[REG_RBP as usize] = frame as i64;
}

/// Has the thread go on by returning from the host call with this frame.
pub(crate) fn escape(context: &mut ucontext_t, host_call: usize) {
    const X87_FLAGS: u16 = 0x3f;
    context.uc_mcontext.gregs[REG_RAX as usize] = host_call as i64;
    context.uc_mcontext.gregs[REG_RIP as usize] = trampolines::escape() as i64;
    // SAFETY: the kernel has saved the floating-point registers there.
    if let Some(x87) = unsafe { context.uc_mcontext.fpregs.as_mut() } {
        // This empties the stack, and withdraws a pending trap, which its next instruction would take again.
        (x87.swd, x87.ftw) = (x87.swd & x87.cwd & X87_FLAGS, 0);
    }
}
