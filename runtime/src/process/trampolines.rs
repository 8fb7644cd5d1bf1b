//! The Rust functions behind the [hand-written routines](crate::sys::arch::trampolines).

use std::mem::offset_of;
use std::sync::atomic::Ordering::Relaxed;

use jit_host_backend::ThreadState;
use jit_host_optimizers::passes::guards::Request;

use super::anchor::Anchor;
use super::error::{Error, contain};
use super::fault::{self, Fault, FaultKind};
use super::slot::Slot;
use super::threads::{self, Thread};
use super::{protocol, requests, signal_handlers, stopping, walk};
use crate::sys::arch::frames::{self, Cursor};
use crate::sys::arch::{stubs, trampolines};

const _: () = assert!(offset_of!(Slot, is_lent) == stubs::IS_LENT);
const _: () = assert!(offset_of!(Slot, closed) == offset_of!(Slot, stack_bytes) + size_of::<u32>());
const _: () = assert!(offset_of!(Thread, participant.state) == 0 && protocol::RUNNING == stubs::RUNNING);

trampolines::assemble!(
    UNATTACHED = const protocol::UNATTACHED,
    RUNNING = const protocol::RUNNING,
    FENCES = const protocol::FENCES,
    STATE = const offset_of!(Thread, participant.state),
    ATTENTION = const offset_of!(Thread, participant.attention),
    STACK_START = const offset_of!(Thread, participant.stack.start),
    STACK_END = const offset_of!(Thread, participant.stack.end),
    STACK_LIMIT = const offset_of!(Thread, stack_limit),
    ANCHOR_FRAME = const offset_of!(Thread, anchor.frame),
    ANCHOR_PC = const offset_of!(Thread, anchor.pc),
    STACK_BYTES = const offset_of!(Slot, stack_bytes),
    VARIADIC = const Slot::VARIADIC as i32,
    HAS_SAFEPOINTS = const offset_of!(Slot, has_safepoints),
    CLOSED = const offset_of!(Slot, closed),
    unattached = sym threads::UNATTACHED,
    attach = sym attach,
    admit = sym admit,
    answer = sym answer,
    attend = sym attend,
    detour = sym detour,
    measure_caller = sym measure_caller,
    overflow = sym overflow,
    deoptimize = sym deoptimize,
    refuse = sym refuse,
);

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
        (thread.participant.stack.get().start..thread.stack_limit.load(Relaxed)).contains(&self.0)
    }
}

/// A routine's answer: go on, or else the frame of the host call to return from.
type Escape = usize;
const GO_ON: Escape = 0;

extern "C" fn attach() -> Escape {
    threads::attach();
    GO_ON
}

extern "C" fn answer(frame: Frame, scratch: *const usize) -> Escape {
    answer_at(Anchor::at_entry(frame.0), scratch);
    GO_ON
}

/// The saved scratch register is the lowest of the registers that a routine saves.
fn answer_at(place: Anchor, scratch: *const usize) {
    let _state = ThreadState::set_aside();
    threads::equip_if_due();
    threads::answer_scan(scratch.addr());
    stopping::answer(place);
}

extern "C" fn admit(frame: Frame, slot: &&Slot) -> Escape {
    answer(frame, std::ptr::from_ref(slot).cast());
    threads::with_current(|thread| {
        // The callee may have no poll, and the request would then wait for some later call.
        let error = if slot.is_closed() {
            Error::Unloaded
        } else if slot.has_polls && thread.take_interrupt() {
            let _state = ThreadState::set_aside();
            Error::Fault(Box::new(Fault::at_start(FaultKind::Interrupted, slot)))
        } else {
            return GO_ON;
        };
        thread.renew_nudge();
        thread.fail_with(error);
        frame.0
    })
}

extern "C" fn attend(frame: Frame, scratch: *const usize) -> Escape {
    let place = Anchor::at(frame.caller());
    threads::with_current(|thread| {
        // An interrupt finds cold caches, so its time goes by the lines and pages that it touches. That is also why
        // its way through `raise` is marked for inlining.
        if !thread.is_only_interrupted() {
            answer_at(place, scratch);
        }
        thread.renew_nudge();
        if thread.has_callbacks()
            && !frame.is_near_the_end(thread)
            && let Err(error) = call_back(thread, place)
        {
            return fault::fail(error, frame.caller());
        }
        // Under native frames there is no way out yet, so the request stays for a later poll.
        if thread.runner().is_interrupted()
            && let Some(host_call) = raise(FaultKind::Interrupted, frame, thread)
        {
            thread.runner().withdraw_interrupt();
            return host_call;
        }
        GO_ON
    })
}

/// Runs the thread's callbacks, unless they have to wait for a place where a collection may happen.
fn call_back(thread: &Thread, place: Anchor) -> Result<(), Error> {
    let _state = ThreadState::set_aside();
    let is_fit =
        if thread.is_running() { walk::could_stop(thread, place) } else { !signal_handlers::is_handling() };
    contain(|| {
        if is_fit {
            stopping::holding_at(place, requests::run_callbacks);
        }
        Ok(())
    })
}

/// Leaves in the scratch register how many bytes are sure to hold a variadic call's stack arguments: all of its caller's frame.
extern "C" fn measure_caller(frame: Frame, scratch: &mut usize) -> Escape {
    /// Repeating more might overflow the stack.
    const MOST_BYTES: usize = 16 << 10;
    let arguments = frame.0 + size_of::<[usize; 2]>();
    let bytes = frames::end_of_frame(arguments).map(|end| (end - arguments) & !15);
    *scratch = bytes.filter(|&bytes| bytes <= MOST_BYTES).unwrap_or(Slot::VARIADIC as usize);
    GO_ON
}

extern "C" fn overflow(frame: Frame) -> Escape {
    threads::with_current(|thread| {
        let escape = frame.is_near_the_end(thread).then(|| raise(FaultKind::StackOverflow, frame, thread));
        escape.flatten().unwrap_or(GO_ON)
    })
}

extern "C" fn refuse(text: *const u8, length: usize, frame: Frame) -> Escape {
    let _state = ThreadState::set_aside();
    // SAFETY: the code has just written the text to its frame.
    let text = unsafe { std::slice::from_raw_parts(text, length) };
    fault::fail(jit_host_backend::deferred_error(text).into(), frame.caller())
}

extern "C-unwind" fn deoptimize(request: *mut Request, frame: Frame) -> Escape {
    let host = super::registry::host_at(frame.caller().pc).expect("only JIT code calls it");
    // SAFETY: the code has just written the request to its frame.
    match unsafe { super::deoptimization::serve(&*host, request) } {
        Ok(true) => GO_ON,
        Ok(false) => fault::fail_with_fault(FaultKind::Deoptimized, frame.caller()),
        Err(error) => fault::fail(error, frame.caller()),
    }
}

fn raise(kind: FaultKind, frame: Frame, thread: &Thread) -> Option<Escape> {
    let _state = ThreadState::set_aside();
    let raise = || fault::raise(kind, frame.caller());
    if frame.is_near_the_end(thread) { stacker::grow(fault::STACK_FOR_REPORTS, raise) } else { raise() }
}

/// The scratch register holds the slot on the way in, and the code to run on the way out.
extern "C" fn detour(frame: Frame, scratch: &mut usize) -> Escape {
    let _state = ThreadState::set_aside();
    // SAFETY: a stub put its own slot there, which lives as long as the stub.
    let slot = unsafe { &*(*scratch as *const Slot) };
    match threads::lending_at(Anchor::at(frame.caller()), || slot.host().code_for(slot)) {
        Ok(code) => {
            *scratch = code;
            GO_ON
        }
        // The handle of an unloaded function may have come to name anything.
        Err(_) if slot.is_closed() => fault::fail(Error::Unloaded, frame.caller()),
        Err(error) => fault::fail(error, frame.caller()),
    }
}
