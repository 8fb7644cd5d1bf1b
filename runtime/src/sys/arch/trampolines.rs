//! The hand-written routines between JIT code and the runtime.
//!
//! | routine | reached from | job |
//! |---|---|---|
//! | `enter_from_host` | a handle | attaches the thread, marks it running, and is where faults return to |
//! | `enter_from_native` | a stable address | the same for a C caller, to which no fault can return |
//! | `detour` | a slot without settled code | compiles on a first call, and is the gate of a group |
//! | `leave_for_native` | a [bridge](super::stubs::bridge) | parks around a callee that turned out to be native |
//! | `tick` | baseline code | calls the function that the first word of its context holds |
//! | `park`, `unpark` | around native calls | let others scan and walk this thread's stack meanwhile |
//! | `poll` | loops and entries | answers scans, stops, callbacks and interruptions |
//! | `check_stack` | before native calls | makes an overflow land in JIT code |
//! | `deoptimize` | a failed guard | has the host answer, or ends the host call |
//! | `refuse` | in place of what is unsupported | ends the host call with the error |
//! | `allow_trap` | before `llvm.trap` | unblocks the signal that it raises |
//!
//! `park` and `leave_for_native` leave an [anchor](crate::process::anchor) before they store the state: its return address,
//! and then its frame with release. The entries keep the former anchor, and put it back in the same way. One that
//! finds no call under way and no anchor may keep 0 as the former state instead, and nothing else.
//!
//! The first takes the function's slot as a [`SlotArgument`](super::calls::SlotArgument), and the next two take it in a scratch
//! register. All but the
//! first, `tick`, `deoptimize` and `refuse` pass every register on as it was, whatever the convention.

pub(crate) use crate::sys::processor::routines::{assemble, prepare, set_thread_record, thread_record};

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
    return_to_native = jit_host_return_to_native,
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
