//! Compiles a program's signal handler as it is installed. Its first call would allocate, and the signal may
//! have interrupted `malloc`.

use std::ffi::c_int;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use jit_host_backend::ThreadState;
use libc::sighandler_t;

use super::{fork, registry};
use crate::sys::arch::frames;

unsafe extern "C" {
    /// What `signal` means in strict ISO C.
    fn __sysv_signal(number: c_int, handler: sighandler_t) -> sighandler_t;
}

/// The function that programs get in place of the C library's.
pub(crate) fn stand_in(import: &str) -> Option<usize> {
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
        HAS_JIT_HANDLERS.store(true, Relaxed);
        host.prepare_handler(handler);
    }
}

static HAS_JIT_HANDLERS: AtomicBool = AtomicBool::new(false);

/// May this thread be in a program's handler, and so be unable to allocate?
pub(crate) fn is_handling() -> bool {
    HAS_JIT_HANDLERS.load(Relaxed) && frames::has_signal_frame()
}
