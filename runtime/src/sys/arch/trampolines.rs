//! The hand-written routines between JIT code and the runtime.
//!
//! | routine | reached from | job |
//! |---|---|---|
//! | `enter_from_host` | a handle | attaches the thread, marks it running, and is where faults return to |
//! | `enter_from_native` | a stable address | the same for a C caller, to which no fault can return |
//! | `detour` | a slot without settled code | compiles on a first call, and is the gate of a group |
//! | `leave_for_native` | a [bridge](super::stubs::bridge) | parks around a callee that turned out to be native |
//! | `tick` | baseline code | calls the function that the first word of its context holds |
//! | `park`, `unpark` | around native calls | let others scan this thread's stack meanwhile |
//! | `poll` | loops and entries | answers scans and interruptions |
//! | `check_stack` | before native calls | makes an overflow land in JIT code |
//! | `deoptimize` | a failed guard | has the host answer, or ends the host call |
//! | `refuse` | in place of what is unsupported | ends the host call with the error |
//! | `allow_trap` | before `llvm.trap` | unblocks the signal that it raises |
//!
//! The first takes the function's slot as a [`SlotArgument`](super::calls::SlotArgument), and the next two take it in `r11`. All but the
//! first, `tick`, `deoptimize` and `refuse` pass every register on as it was, whatever the convention.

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
            include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/src/sys/arch/trampolines.s")),
            CALLEE_BYTES = const size_of::<$crate::sys::arch::calls::SlotArgument>(),
            VECTOR_STATE_BYTES = const $crate::sys::arch::trampolines::VECTOR_STATE_BYTES,
            ROOM = const 4096 + $crate::sys::arch::trampolines::VECTOR_STATE_BYTES,
            // DW_EH_PE_pcrel | DW_EH_PE_sdata4, _UA_CLEANUP_PHASE and _URC_CONTINUE_UNWIND
            PC_RELATIVE = const 0x1b,
            CLEANUP_PHASE = const 2,
            CONTINUE_UNWINDING = const 8,
            DWARF_RBP = const 6,
            SIGILL = const libc::SIGILL,
            SIG_UNBLOCK = const libc::SIG_UNBLOCK,
            SYS_SIGPROCMASK = const libc::SYS_rt_sigprocmask,
            vector_state = sym $crate::sys::arch::trampolines::VECTOR_STATE,
            $($operands)*
        );
    };
}
pub(crate) use assemble;

/// Declares labels of the assembly, each as a function that gives its address.
macro_rules! labels {
    ($($function:ident = $label:ident,)*) => {
        unsafe extern "C-unwind" { $(fn $label();)* }
        $(#[inline] pub(crate) fn $function() -> usize { $label as *const () as usize })*
    };
}

labels! {
    start = jit_host_trampolines_start,
    end = jit_host_trampolines_end,
    enter_from_host = jit_host_enter_from_host,
    enter_from_native = jit_host_enter_from_native,
    leave_for_native = jit_host_leave_for_native,
    return_to_host = jit_host_return_to_host,
    escape = jit_host_escape,
    detour_routine = jit_host_detour,
    tick_routine = jit_host_tick,
    park = jit_host_park,
    unpark = jit_host_unpark,
    poll = jit_host_poll,
    deoptimize = jit_host_deoptimize,
    refuse = jit_host_refuse,
    check_stack = jit_host_check_stack,
    allow_trap = jit_host_allow_trap,
}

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
