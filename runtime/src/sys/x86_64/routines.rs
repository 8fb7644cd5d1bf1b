//! What the [trampolines](crate::sys::arch::trampolines) are assembled with, and the word in which they find a thread's
//! record.

use std::arch::asm;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

/// What `xsave` takes up to the last register of AVX-512.
pub(crate) const VECTOR_STATE_BYTES: usize = 2688;

/// The components for `xsave` to save, or 0 if the processor has only `fxsave`.
pub(crate) static VECTOR_STATE: AtomicU32 = AtomicU32::new(0);

/// Readies the routines. It has to happen before any of them runs.
pub(crate) fn prepare() {
    // SSE, AVX, and the three of AVX-512. The processor leaves out those that it lacks.
    const COMPONENTS: u32 = 0b1110_0110;
    VECTOR_STATE.store(if is_x86_feature_detected!("avx") { COMPONENTS } else { 0 }, Relaxed);
}

/// Assembles the routines, given the offsets of the words that they read and the functions that they call.
macro_rules! assemble {
    ($($operands:tt)*) => {
        std::arch::global_asm!(
            include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/src/sys/x86_64/trampolines.s")),
            CALLEE_BYTES = const size_of::<$crate::sys::arch::calls::SlotArgument>(),
            SAVED_ANCHOR = const $crate::sys::arch::frames::SAVED_ANCHOR,
            VECTOR_STATE_BYTES = const $crate::sys::processor::routines::VECTOR_STATE_BYTES,
            ROOM = const 4096 + $crate::sys::processor::routines::VECTOR_STATE_BYTES,
            // DW_EH_PE_pcrel | DW_EH_PE_sdata4, _UA_CLEANUP_PHASE and _URC_CONTINUE_UNWIND
            PC_RELATIVE = const 0x1b,
            CLEANUP_PHASE = const 2,
            CONTINUE_UNWINDING = const 8,
            DWARF_RBP = const 6,
            SIGILL = const libc::SIGILL,
            SIG_UNBLOCK = const libc::SIG_UNBLOCK,
            SYS_SIGPROCMASK = const libc::SYS_rt_sigprocmask,
            vector_state = sym $crate::sys::processor::routines::VECTOR_STATE,
            $($operands)*
        );
    };
}
pub(crate) use assemble;

/// Where the pointer to a thread's record is, counted from its thread pointer: the same on every thread.
#[inline]
pub(crate) fn thread_record_offset() -> isize {
    let offset;
    // SAFETY: this reads an entry that the dynamic loader filled in before any code ran.
    unsafe {
        asm!("mov {}, [rip + jit_host_thread@gottpoff]", out(reg) offset, options(pure, nomem, nostack))
    };
    offset
}

/// This thread's record, or the one that all unattached threads share.
#[inline]
pub(crate) fn thread_record<Record>() -> *const Record {
    let record;
    // SAFETY: the offset is that of a thread-local word that the assembly defines.
    unsafe {
        asm!("mov {}, fs:[{}]", out(reg) record, in(reg) thread_record_offset(), options(readonly, nostack))
    };
    record
}

/// # Safety
///
/// The record must live until it is replaced.
pub(crate) unsafe fn set_thread_record<Record>(record: *const Record) {
    // SAFETY: the offset is that of a thread-local word that the assembly defines.
    unsafe { asm!("mov fs:[{}], {}", in(reg) thread_record_offset(), in(reg) record, options(nostack)) };
}
