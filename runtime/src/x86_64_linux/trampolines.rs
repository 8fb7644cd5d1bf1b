//! The hand-written routines between JIT code and the runtime, and the Rust functions behind them.
//!
//! | routine | reached from | job |
//! |---|---|---|
//! | `enter_from_host` | a handle | attaches the thread, marks it running, and is where faults return to |
//! | `enter_from_native` | a stable address | the same for a C caller, to which no fault can return |
//! | `detour` | a slot without settled code | compiles on a first call, and is the gate of a group |
//! | `leave_for_native` | a [bridge](super::stubs::bridge) | parks around a callee that turned out to be native |
//! | `tick` | baseline code | reports heat |
//! | `park`, `unpark` | around native calls | let others scan this thread's stack meanwhile |
//! | `poll` | loops and entries | answers scans and interruptions |
//! | `check_stack` | before native calls | makes an overflow land in JIT code |
//!
//! The first takes the function's slot as a [`Callee`], and the next two take it in `r11`. All but the
//! first and `tick` pass every register on as it was, whatever the convention.

use std::arch::{asm, global_asm};
use std::mem::offset_of;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use jit_host_backend::ThreadState;
use jit_host_optimizers::tiering::SafepointHooks;

use super::calls::Callee;
use super::frames::{self, Cursor};
use crate::fault::{self, FaultKind};
use crate::host::Shared;
use crate::program::Slot;
use crate::threads::{self, Thread, protocol};
use crate::tiering::Profile;
use crate::{Error, compile};

/// What `xsave` takes up to the last register of AVX-512.
const VECTOR_STATE_BYTES: usize = 2688;

/// The components for `xsave` to save, or 0 if the processor has only `fxsave`.
static VECTOR_STATE: AtomicU32 = AtomicU32::new(0);

/// Readies the routines. It has to happen before any of them runs.
pub(crate) fn prepare() {
    // SSE, AVX, and the three of AVX-512. The processor leaves out those that it lacks.
    const COMPONENTS: u32 = 0b1110_0110;
    VECTOR_STATE.store(if is_x86_feature_detected!("avx") { COMPONENTS } else { 0 }, Relaxed);
}

global_asm!(
    include_str!("trampolines.s"),
    UNATTACHED = const protocol::UNATTACHED,
    RUNNING = const protocol::RUNNING,
    STATE = const offset_of!(Thread, participant.state),
    ATTENTION = const offset_of!(Thread, participant.attention),
    STACK_START = const offset_of!(Thread, participant.stack.start),
    STACK_END = const offset_of!(Thread, participant.stack.end),
    STACK_LIMIT = const offset_of!(Thread, stack_limit),
    STACK_BYTES = const offset_of!(Slot, stack_bytes),
    CALLEE_BYTES = const size_of::<Callee>(),
    VECTOR_STATE_BYTES = const VECTOR_STATE_BYTES,
    ROOM = const 4096 + VECTOR_STATE_BYTES,
    VARIADIC = const Slot::VARIADIC as i32,
    HAS_SAFEPOINTS = const offset_of!(Slot, has_safepoints),
    CLOSED = const offset_of!(Slot, closed),
    // DW_EH_PE_pcrel | DW_EH_PE_sdata4, _UA_CLEANUP_PHASE and _URC_CONTINUE_UNWIND
    PC_RELATIVE = const 0x1b,
    CLEANUP_PHASE = const 2,
    CONTINUE_UNWINDING = const 8,
    DWARF_RBP = const 6,
    unattached = sym threads::UNATTACHED,
    vector_state = sym VECTOR_STATE,
    attach = sym attach,
    admit = sym admit,
    answer = sym answer,
    attend = sym attend,
    detour = sym detour,
    measure_caller = sym measure_caller,
    overflow = sym overflow,
    tick = sym tick,
);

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
    check_stack = jit_host_check_stack,
}

/// What a host's code calls at its safepoints.
pub(crate) fn safepoint_hooks(host: &Shared) -> SafepointHooks {
    let (heap, polls, parks) = (host.heap.range(), host.has_polls(), !host.config.sealed);
    SafepointHooks {
        poll: polls.then(|| (threads::POLLS_WANTED.as_ptr() as usize, poll())),
        parking: parks.then(|| (park(), unpark())),
        check_stack: host.config.stack_checks.then(check_stack),
        heap: heap.start,
        heap_size: heap.len(),
    }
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
pub(crate) fn thread_record() -> *const Thread {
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
pub(crate) unsafe fn set_thread_record(record: *const Thread) {
    // SAFETY: the offset is that of a thread-local word that the assembly defines.
    unsafe { asm!("mov fs:[{}], {}", in(reg) thread_record_offset(), in(reg) record, options(nostack)) };
}

/// The frame of a routine that called into Rust. Only the assembly makes one.
#[repr(transparent)]
#[derive(Clone, Copy)]
struct Frame(usize);

impl Frame {
    fn caller(self) -> Cursor {
        // SAFETY: the routine opened this frame, and it is live while the routine waits for us.
        unsafe { Cursor::caller_of(self.0) }
    }

    /// A coroutine's stack may lie below the thread's own, and then it is not.
    fn is_near_the_end(self, thread: &Thread) -> bool {
        (thread.participant.stack.start..thread.stack_limit).contains(&self.0)
    }
}

/// A routine's answer: go on, or else the frame of the host call to return from.
type Escape = usize;
const GO_ON: Escape = 0;

extern "C" fn attach() -> Escape {
    threads::attach();
    GO_ON
}

/// The saved `r11` is the lowest of the registers that a routine saves.
extern "C" fn answer(_: Frame, r11: *const usize) -> Escape {
    let _state = ThreadState::set_aside();
    threads::answer_scan(r11.addr());
    GO_ON
}

extern "C" fn admit(frame: Frame, slot: &&Slot) -> Escape {
    answer(frame, std::ptr::from_ref(slot).cast());
    if !slot.is_closed() {
        return GO_ON;
    }
    threads::with_current(|thread| thread.fail_with(Error::Unloaded));
    frame.0
}

extern "C" fn attend(frame: Frame, r11: *const usize) -> Escape {
    answer(frame, r11);
    threads::with_current(|thread| {
        // Under native frames there is no way out yet, so the request stays for a later poll.
        let escape = thread.is_interrupted().then(|| raise(FaultKind::Interrupted, frame, thread));
        escape.flatten().inspect(|_| thread.withdraw_interrupt()).unwrap_or(GO_ON)
    })
}

/// Leaves in `r11` how many bytes are sure to hold a variadic call's stack arguments: all of its caller's frame.
extern "C" fn measure_caller(frame: Frame, r11: &mut usize) -> Escape {
    /// Repeating more might overflow the stack.
    const MOST_BYTES: usize = 16 << 10;
    let arguments = frame.0 + size_of::<[usize; 2]>();
    let bytes = frames::end_of_frame(arguments).map(|end| (end - arguments) & !15);
    *r11 = bytes.filter(|&bytes| bytes <= MOST_BYTES).unwrap_or(Slot::VARIADIC as usize);
    GO_ON
}

extern "C" fn overflow(frame: Frame) -> Escape {
    threads::with_current(|thread| {
        let escape = frame.is_near_the_end(thread).then(|| raise(FaultKind::StackOverflow, frame, thread));
        escape.flatten().unwrap_or(GO_ON)
    })
}

fn raise(kind: FaultKind, frame: Frame, thread: &Thread) -> Option<Escape> {
    let _state = ThreadState::set_aside();
    let raise = || fault::raise(kind, frame.caller());
    if frame.is_near_the_end(thread) { stacker::grow(fault::STACK_FOR_REPORTS, raise) } else { raise() }
}

/// `r11` holds the slot on the way in, and the code to run on the way out.
extern "C" fn detour(frame: Frame, r11: &mut usize) -> Escape {
    let _state = ThreadState::set_aside();
    // SAFETY: a stub put its own slot there, which lives as long as the stub.
    let slot = unsafe { &*(*r11 as *const Slot) };
    match compile::code_for(slot) {
        Ok(code) => {
            *r11 = code;
            GO_ON
        }
        // The handle of an unloaded function may have come to name anything.
        Err(_) if slot.is_closed() => fault::fail(Error::Unloaded, frame.caller()),
        Err(error) => fault::fail(error, frame.caller()),
    }
}

extern "C" fn tick(profile: &Profile, site: u32) -> usize {
    let _state = ThreadState::set_aside();
    profile.tick(site as usize)
}
