//! What the [trampolines](crate::sys::arch::trampolines) are assembled with, and the word in which they find a thread's
//! record.

use std::arch::asm;

/// Readies the routines, which need nothing.
pub(crate) fn prepare() {}

/// Assembles the routines, given the offsets of the words that they read and the functions that they call.
macro_rules! assemble {
    ($($operands:tt)*) => {
        std::arch::global_asm!(
            include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/src/sys/aarch64/trampolines.s")),
            SAVED_ANCHOR = const $crate::sys::arch::frames::SAVED_ANCHOR,
            SAVED_STATE = const $crate::sys::arch::frames::SAVED_STATE,
            ROOM = const 8192,
            // DW_EH_PE_pcrel | DW_EH_PE_sdata4, _UA_CLEANUP_PHASE and _URC_CONTINUE_UNWIND
            PC_RELATIVE = const 0x1b,
            CLEANUP_PHASE = const 2,
            CONTINUE_UNWINDING = const 8,
            SIGILL = const libc::SIGILL,
            SIG_UNBLOCK = const libc::SIG_UNBLOCK,
            SYS_SIGPROCMASK = const libc::SYS_rt_sigprocmask,
            $($operands)*
        );
    };
}
pub(crate) use assemble;

/// Where the pointer to a thread's record is, counted from its thread pointer: the same on every thread.
#[inline]
pub(super) fn thread_record_offset() -> usize {
    let offset;
    // SAFETY: this reads an entry that the dynamic loader filled in before any code ran.
    unsafe {
        asm!(
        "adrp {0}, :gottprel:jit_host_thread",
        "ldr {0}, [{0}, :gottprel_lo12:jit_host_thread]",
        out(reg) offset,
        options(pure, nomem, nostack),
        )
    };
    offset
}

#[inline]
fn thread_word<Record>() -> *mut *const Record {
    let thread: usize;
    // SAFETY: this only reads a register. It is not pure, since a coroutine may go on on another thread.
    unsafe { asm!("mrs {}, tpidr_el0", out(reg) thread, options(nomem, nostack, preserves_flags)) };
    std::ptr::with_exposed_provenance_mut(thread.wrapping_add(thread_record_offset()))
}

/// This thread's record, or the one that all unattached threads share.
#[inline]
pub(crate) fn thread_record<Record>() -> *const Record {
    // SAFETY: it is a thread-local word that the assembly defines.
    unsafe { thread_word::<Record>().read_volatile() }
}

/// # Safety
///
/// The record must live until it is replaced.
pub(crate) unsafe fn set_thread_record<Record>(record: *const Record) {
    // SAFETY: it is a thread-local word that the assembly defines.
    unsafe { thread_word::<Record>().write_volatile(record) };
}
