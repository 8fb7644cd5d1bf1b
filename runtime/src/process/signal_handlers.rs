//! Compiles a program's signal handler as it is installed. Its first call would allocate, and the signal may
//! have interrupted `malloc`.

use std::ffi::c_int;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use jit_host_backend::ThreadState;
use jit_host_ir::{Symbol, Type, Types};
use libc::sighandler_t;

use super::{fork, registry, spares};
use crate::sys::arch::frames;

unsafe extern "C" {
    /// What `signal` means in strict ISO C.
    fn __sysv_signal(number: c_int, handler: sighandler_t) -> sighandler_t;
}

/// The function that programs get in place of the C library's.
pub(super) fn stand_in(import: &str) -> Option<usize> {
    Some(match import {
        "sigaction" => sigaction as *const () as usize,
        "signal" | "bsd_signal" => signal as *const () as usize,
        "__sysv_signal" | "sysv_signal" => sysv_signal as *const () as usize,
        _ => return None,
    })
}

unsafe extern "C" fn sigaction(
    number: c_int,
    new: *const libc::sigaction,
    old: *mut libc::sigaction,
) -> c_int {
    // SAFETY: the program asked for this very call, which reads the same structure.
    unsafe {
        if let Some(new) = new.as_ref() {
            ready(new.sa_sigaction);
        }
        libc::sigaction(number, new, old)
    }
}

unsafe extern "C" fn signal(number: c_int, handler: sighandler_t) -> sighandler_t {
    ready(handler);
    // SAFETY: the program asked for this very call.
    unsafe { libc::signal(number, handler) }
}

unsafe extern "C" fn sysv_signal(number: c_int, handler: sighandler_t) -> sighandler_t {
    ready(handler);
    // SAFETY: the program asked for this very call.
    unsafe { __sysv_signal(number, handler) }
}

/// A handler may install itself again. So this allocates only for a new one, and leaves alone the locks of a
/// thread that was interrupted inside the runtime.
fn ready(handler: usize) {
    if fork::is_postponed_here() {
        return;
    }
    let _state = ThreadState::set_aside();
    if let Some(host) = registry::host_at(handler) {
        host.prepare_handler(handler);
    }
}

static HAS_JIT_HANDLERS: AtomicBool = AtomicBool::new(false);

/// Notes that some function has been readied as a handler.
pub(crate) fn expect_handlers() {
    if !HAS_JIT_HANDLERS.swap(true, Relaxed) {
        spares::replenish();
    }
}

pub(super) fn are_expected() -> bool {
    HAS_JIT_HANDLERS.load(Relaxed)
}

/// Is it a function with the signature of a handler?
pub(crate) fn could_be_one(types: &Types, symbol: &Symbol) -> bool {
    let signature = symbol.as_function().and_then(|function| types.signature(function.ty));
    signature.is_some_and(|signature| {
        signature.result == Type::VOID
            && matches!(*signature.params, [Type::I32] | [Type::I32, Type::PTR, Type::PTR])
    })
}

/// May this thread be in a program's handler, and so be unable to allocate?
pub(crate) fn is_handling() -> bool {
    are_expected() && frames::has_signal_frame()
}
