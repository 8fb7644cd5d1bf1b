//! Turns the signals that faulting code raises into errors of the innermost host call.

use std::cell::Cell;
use std::ffi::c_int;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use jit_host_backend::{ThreadState, Trap, is_in_frameless_routine};
use libc::{SIGBUS, SIGFPE, SIGILL, SIGSEGV, SIGTRAP};

use super::fault::{self, FaultKind};
use super::{registry, threads};
use crate::sys::arch::frames::{BREAKPOINT_BYTES, Cursor, Registers, in_memory_routine, in_trampolines};
use crate::sys::os::signals::{self, Action, Context, Details, FAULTS};

/// How far below its stack a thread may touch before it notices.
const GUARD_REACH: usize = 1 << 16;
const LEAST_GUARD: usize = 4096;
/// How far below its frame pointer JIT code may save registers.
const SAVED_BYTES: usize = 512;
/// A handler that leaves an address inaccessible this often in a row is not going to mend it.
const MOST_FUTILE_OFFERS: u32 = 64;

static PREVIOUS: OnceLock<[Action; FAULTS.len()]> = OnceLock::new();

/// Installs the handler, once for the process.
pub(crate) fn install() {
    PREVIOUS.get_or_init(|| FAULTS.map(|signal| Action::install(signal, handle)));
}

fn previous(signal: c_int) -> Option<&'static Action> {
    Some(&PREVIOUS.get()?[FAULTS.iter().position(|&fault| fault == signal)?])
}

/// The address of each signal's handler, or a small number for one that has none.
pub(crate) fn handlers() -> impl Iterator<Item = usize> {
    (1..=libc::SIGRTMAX()).map(|signal| Action::current(signal).handler())
}

/// The signal that a native program would die of.
pub(crate) fn signal_of(kind: FaultKind) -> c_int {
    match kind {
        FaultKind::Trap | FaultKind::Unreachable | FaultKind::BadBlockAddress | FaultKind::NativeCallee => {
            SIGILL
        }
        FaultKind::Deoptimized => SIGILL,
        FaultKind::Division | FaultKind::FloatingPoint => SIGFPE,
        FaultKind::Breakpoint => SIGTRAP,
        FaultKind::BadAccess { .. } | FaultKind::StackOverflow => SIGSEGV,
        FaultKind::Interrupted => libc::SIGINT,
        FaultKind::Signal(signal) => signal,
    }
}

extern "C" fn handle(signal: c_int, details: &mut Details, context: &mut Context) {
    // A signal that somebody sent is no fault, nor is a breakpoint from which another handler can go on.
    let is_fault =
        details.is_fault() && !(signal == SIGTRAP && previous(signal).is_some_and(Action::has_handler));
    if is_fault && (offer_protection_fault(details, context) || end_host_call(signal, details, context)) {
        return;
    }
    match previous(signal) {
        Some(previous) if previous.has_handler() => previous.call_handler(details, context),
        Some(previous) if previous.handler() == libc::SIG_IGN && !details.is_fault() => {}
        Some(_) => signals::die_of(signal),
        None => {}
    }
}

/// Whoever protects pages may mean to catch accesses, as a collector's write barrier does. So the previous handler gets
/// such a fault first, before any lock is taken. Returns whether the access should be tried again.
fn offer_protection_fault(details: &mut Details, context: &mut Context) -> bool {
    /// Rust's own handler mends nothing, and declines by resetting the signal. Until ours is back, a fault on another
    /// thread is fatal. So once a handler like that has declined, and has never done otherwise, it gets no more offers.
    static HAS_DECLINED: AtomicBool = AtomicBool::new(false);
    static HAS_ACCEPTED: AtomicBool = AtomicBool::new(false);

    let address = details.address();
    let Some(previous) = previous(SIGSEGV).filter(|previous| previous.has_lasting_handler()) else {
        return false;
    };
    let is_like_std = || {
        let also_on_bus = self::previous(SIGBUS).is_some_and(|bus| bus.handler() == previous.handler());
        previous.has_flags_of_std() && also_on_bus && !HAS_ACCEPTED.load(Relaxed)
    };
    if !details.is_protection_fault()
        || address == context.registers().pc
        || is_overflow(address, context.registers())
        || HAS_DECLINED.load(Relaxed) && is_like_std()
    {
        return false;
    }
    let (ours, pc) = (Action::current(SIGSEGV), context.registers().pc);
    previous.call_handler(details, context);
    if ours.restore_if_reset() {
        HAS_DECLINED.store(true, Relaxed);
        return false;
    }
    HAS_ACCEPTED.store(true, Relaxed);
    context.registers().pc != pc || !is_futile(address, context.was_storing())
}

/// Notes that the previous handler has returned from a fault at this address, and tells whether it keeps doing so in vain.
fn is_futile(address: usize, is_store: bool) -> bool {
    thread_local! {
        static LAST: Cell<(usize, u32)> = const { Cell::new((0, 0)) };
    }
    let (_state, (last, count)) = (ThreadState::set_aside(), LAST.get());
    let count = if last == address && !signals::is_accessible(address, is_store) { count + 1 } else { 0 };
    LAST.set((address, count % MOST_FUTILE_OFFERS));
    count == MOST_FUTILE_OFFERS
}

/// Makes a fault the error of the innermost host call, or else reports it. Returns whether it did the first.
///
/// A thread that faults in JIT code with no native frame above holds none of our locks and is not inside
/// the allocator, so this may use both.
fn end_host_call(signal: c_int, details: &Details, context: &mut Context) -> bool {
    let (mut at, address) = (context.registers(), details.address());
    at.pc -= if signal == SIGTRAP { BREAKPOINT_BYTES } else { 0 };
    let code = registry::code_at(at.pc);
    let kind = classify(signal, details, at, code.as_ref().and_then(|code| code.trap_at(at.pc)));
    // Cranelift tests some divisors itself, and a program's own handler expects the processor's signal.
    if kind == FaultKind::Division
        && signal != SIGFPE
        && Action::current(SIGFPE).handler() != handle as *const () as usize
    {
        signals::raise(SIGFPE);
    }
    let jumped_astray = matches!(signal, SIGSEGV | SIGBUS) && address == at.pc;
    let in_prologue = code.as_ref().is_some_and(|code| code.start() == at.pc);
    if let Some(host_call) = fault::raise(kind, cursor(at, jumped_astray || in_prologue)) {
        // SAFETY: `raise` has found only JIT code's frames on the way there.
        unsafe { context.return_from(host_call) };
        return true;
    }
    // The unwinder reads a frame's saved registers, so it has to be spared one that has no room for them.
    let mut frame = at.frame_pointer();
    if code.is_some()
        && !in_prologue
        && kind == FaultKind::StackOverflow
        && frame.wrapping_sub(address) <= SAVED_BYTES
    {
        // SAFETY: JIT code has opened this frame.
        frame = unsafe { Cursor::caller_of(frame) }.frame_pointer();
    }
    context.with_frame_pointer(frame, || fault::report_uncaught(kind));
    false
}

/// Where the chain of calls starts. What only does one operation for JIT code counts as part of its caller.
fn cursor(at: Registers, is_just_called: bool) -> Cursor {
    // SAFETY: in each of these cases, the stack pointer is within the stack.
    let caller = || unsafe { at.frameless_caller() };
    let has_no_frame = is_just_called
        || is_in_frameless_routine(at.pc)
        || in_memory_routine(at.pc)
        || in_trampolines(at.pc) && (in_trampolines(caller().pc) || registry::is_jit_code(caller().pc));
    if has_no_frame { caller() } else { at.inside_frame() }
}

/// Other memory may lie right below a stack's guard page, so beyond that the stack pointer has to be near too.
fn is_overflow(address: usize, at: Registers) -> bool {
    let stack = threads::with_current(|thread| thread.participant.stack.get());
    let reach = if at.stack < stack.start + GUARD_REACH { GUARD_REACH } else { LEAST_GUARD };
    !stack.is_empty() && (stack.start.saturating_sub(reach)..stack.start + GUARD_REACH).contains(&address)
}

fn classify(signal: c_int, details: &Details, at: Registers, trap: Option<Trap>) -> FaultKind {
    match (trap, signal) {
        (Some(Trap::Explicit), _) => FaultKind::Trap,
        (Some(Trap::Unreachable), _) => FaultKind::Unreachable,
        (Some(Trap::BadBlockAddress), _) => FaultKind::BadBlockAddress,
        (Some(Trap::NativeCallee), _) => FaultKind::NativeCallee,
        (Some(Trap::StackOverflow), _) => FaultKind::StackOverflow,
        _ if details.is_floating_point_fault() => FaultKind::FloatingPoint,
        (_, SIGTRAP) => FaultKind::Breakpoint,
        (Some(Trap::Division), _) | (_, SIGFPE) => FaultKind::Division,
        (_, SIGSEGV) if is_overflow(details.address(), at) => FaultKind::StackOverflow,
        (_, SIGSEGV) => FaultKind::BadAccess { address: details.address() },
        _ => FaultKind::Signal(signal),
    }
}
