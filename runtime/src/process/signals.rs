//! Turns the signals that faulting code raises into errors of the innermost host call.

use std::ffi::{c_int, c_void};
use std::sync::OnceLock;
use std::{mem, ptr};

use jit_host_backend::{Trap, is_in_float_routine};
use libc::{REG_RAX, REG_RBP, REG_RIP, REG_RSP, SIGFPE, SIGILL, SIGSEGV, SIGTRAP, siginfo_t, ucontext_t};

use super::fault::{self, FaultKind};
use super::{registry, threads};
use crate::sys::arch::frames::{Cursor, in_trampolines};
use crate::sys::arch::trampolines;
use crate::sys::os::FAULTS;

/// How far below its stack a thread may touch before it notices.
const GUARD_REACH: usize = 1 << 16;
/// How far below its frame pointer JIT code may save registers.
const SAVED_BYTES: usize = 512;

/// The last cause of `SIGFPE` that is about integers.
const FPE_INTOVF: c_int = 2;

static PREVIOUS: OnceLock<[libc::sigaction; FAULTS.len()]> = OnceLock::new();

/// Installs the handler, once for the process.
pub(crate) fn install() {
    // SAFETY: both structures are plain data, and the handler has the type that `SA_SIGINFO` asks for.
    PREVIOUS.get_or_init(|| unsafe {
        let mut action: libc::sigaction = mem::zeroed();
        action.sa_sigaction = handle as *const () as usize;
        action.sa_flags = libc::SA_SIGINFO | libc::SA_ONSTACK | libc::SA_NODEFER;
        FAULTS.map(|signal| {
            let mut previous = mem::zeroed();
            libc::sigaction(signal, &action, &mut previous);
            previous
        })
    });
}

/// The address of each signal's handler, or a small number for one that has none.
pub(crate) fn handlers() -> impl Iterator<Item = usize> {
    (1..=libc::SIGRTMAX()).map(handler_of)
}

fn handler_of(signal: c_int) -> usize {
    // SAFETY: the structure is plain data, and the call only reads the setting.
    unsafe {
        let mut action: libc::sigaction = mem::zeroed();
        libc::sigaction(signal, ptr::null(), &mut action);
        action.sa_sigaction
    }
}

/// The signal that a native program would die of.
pub(crate) fn signal_of(kind: FaultKind) -> c_int {
    match kind {
        FaultKind::Trap | FaultKind::Unreachable | FaultKind::BadBlockAddress | FaultKind::NativeCallee => {
            SIGILL
        }
        FaultKind::Division | FaultKind::FloatingPoint => SIGFPE,
        FaultKind::Breakpoint => SIGTRAP,
        FaultKind::BadAccess { .. } | FaultKind::StackOverflow => SIGSEGV,
        FaultKind::Interrupted => libc::SIGINT,
        FaultKind::Signal(signal) => signal,
    }
}

/// A thread that faults in JIT code with no native frame above holds none of our locks and is not inside
/// the allocator, so this handler may use both.
extern "C" fn handle(signal: c_int, info: &mut siginfo_t, context: &mut ucontext_t) {
    // A signal that somebody sent is no fault, nor is a breakpoint from which another handler can go on.
    if info.si_code > 0 && !(signal == SIGTRAP && previous(signal).is_some_and(is_handler)) {
        let registers = &mut context.uc_mcontext.gregs;
        let [pc, stack, frame] =
            [REG_RIP, REG_RSP, REG_RBP].map(|register| registers[register as usize] as usize);
        // A breakpoint is reported when it has run.
        let pc = pc - usize::from(signal == SIGTRAP);
        // SAFETY: every fault has this field.
        let address = unsafe { info.si_addr() } as usize;
        let code = registry::code_at(pc);
        let trap = code.as_ref().and_then(|code| code.trap_at(pc));
        let kind = classify(signal, info.si_code, address, trap);
        // Cranelift tests some divisors itself, and a program's own handler expects the processor's signal.
        if kind == FaultKind::Division
            && signal != SIGFPE
            && handler_of(SIGFPE) != handle as *const () as usize
        {
            // SAFETY: raising a signal touches no memory.
            unsafe { libc::raise(SIGFPE) };
        }

        let jumped_astray = signal == SIGSEGV && address == pc;
        let in_prologue = code.as_ref().is_some_and(|code| code.start() == pc);
        // SAFETY: the last call pushed its return address at the stack pointer, or a frame lies there.
        let top = || unsafe { *(stack as *const usize) };
        let has_no_frame = jumped_astray
            || in_prologue
            || is_in_float_routine(pc)
            || in_trampolines(pc) && (in_trampolines(top()) || registry::is_jit_code(top()));
        // SAFETY: JIT code that has opened its frame keeps it in rbp. Until then, rbp is its caller's.
        let cursor = unsafe { Cursor::new(if has_no_frame { top() } else { pc }, has_no_frame, frame) };
        if let Some(host_call) = fault::raise(kind, cursor) {
            registers[REG_RAX as usize] = host_call as i64;
            registers[REG_RIP as usize] = trampolines::escape() as i64;
            // SAFETY: the kernel has saved the floating-point registers there.
            unsafe { context.uc_mcontext.fpregs.as_mut() }.into_iter().for_each(settle_x87);
            return;
        }
        // The unwinder reads a frame's saved registers, so it has to be spared one that has no room for them.
        if code.is_some()
            && !in_prologue
            && kind == FaultKind::StackOverflow
            && frame.wrapping_sub(address) <= SAVED_BYTES
        {
            // SAFETY: an open frame starts with its caller's frame pointer.
            registers[REG_RBP as usize] = unsafe { *(frame as *const i64) };
        }
        fault::report_uncaught(kind);
        registers[REG_RBP as usize] = frame as i64;
    }
    pass_on(signal, info, context);
}

/// Empties the x87 stack, and withdraws a pending trap, which its next instruction would take again.
fn settle_x87(state: &mut libc::_libc_fpstate) {
    const FLAGS: u16 = 0x3f;
    (state.swd, state.ftw) = (state.swd & state.cwd & FLAGS, 0);
}

fn classify(signal: c_int, cause: c_int, address: usize, trap: Option<Trap>) -> FaultKind {
    let stack = threads::with_current(|thread| thread.participant.stack.clone());
    let near_stack_end = !stack.is_empty() && address.abs_diff(stack.start) < GUARD_REACH;
    match (trap, signal) {
        (Some(Trap::Explicit), _) => FaultKind::Trap,
        (Some(Trap::Unreachable), _) => FaultKind::Unreachable,
        (Some(Trap::BadBlockAddress), _) => FaultKind::BadBlockAddress,
        (Some(Trap::NativeCallee), _) => FaultKind::NativeCallee,
        (Some(Trap::StackOverflow), _) => FaultKind::StackOverflow,
        (_, SIGFPE) if cause > FPE_INTOVF => FaultKind::FloatingPoint,
        (_, SIGTRAP) => FaultKind::Breakpoint,
        (Some(Trap::Division), _) | (_, SIGFPE) => FaultKind::Division,
        (_, SIGSEGV) if near_stack_end => FaultKind::StackOverflow,
        (_, SIGSEGV) => FaultKind::BadAccess { address },
        _ => FaultKind::Signal(signal),
    }
}

fn previous(signal: c_int) -> Option<&'static libc::sigaction> {
    Some(&PREVIOUS.get()?[FAULTS.iter().position(|&fault| fault == signal)?])
}

fn is_handler(action: &libc::sigaction) -> bool {
    !matches!(action.sa_sigaction, libc::SIG_DFL | libc::SIG_IGN)
}

fn pass_on(signal: c_int, info: &mut siginfo_t, context: &mut ucontext_t) {
    let Some(previous) = previous(signal) else { return };
    // SAFETY: `previous` came from the kernel, and its flags tell the type of its handler.
    unsafe {
        match previous.sa_sigaction {
            libc::SIG_IGN if info.si_code <= 0 => {}
            libc::SIG_DFL | libc::SIG_IGN => {
                libc::signal(signal, libc::SIG_DFL);
                libc::raise(signal);
            }
            handler if previous.sa_flags & libc::SA_SIGINFO != 0 => {
                let handler: extern "C" fn(c_int, *mut siginfo_t, *mut c_void) = mem::transmute(handler);
                handler(signal, info, ptr::from_mut(context).cast());
            }
            handler => mem::transmute::<usize, extern "C" fn(c_int)>(handler)(signal),
        }
    }
}
