//! Compiles a program's signal handler as it is installed. Its first call would allocate, and the signal may
//! have interrupted `malloc`.

use std::ffi::c_int;
use std::sync::atomic::Ordering::Relaxed;

use jit_host_backend::ThreadState;
use jit_host_ir::SymbolId;
use libc::sighandler_t;
use rustc_hash::FxHashSet;

use crate::host::Shared;
use crate::{Tier, Tiering, compile, fork, registry};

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
        new.as_ref().inspect(|new| ready(new.sa_sigaction));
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
    let Some(host) = registry::host_at(handler) else { return };
    let program = host.program();
    let entry = program.function_at(handler).and_then(|id| Some(program.live(id)?.entry.clone()));
    drop(program);
    if let Some(entry) = entry.filter(|entry| !entry.is_ready_for_signals.load(Relaxed)) {
        _ = compile::on_borrowed_thread(|| {
            compile_with_callees(&host, entry.symbol);
            Ok(())
        });
        entry.is_ready_for_signals.store(true, Relaxed);
    }
}

fn compile_with_callees(host: &Shared, root: SymbolId) {
    let tier = if host.config.tiering == Tiering::Optimized { Tier::Optimized } else { Tier::Baseline };
    let (mut met, mut waiting) = (FxHashSet::from_iter([root]), vec![root]);
    while let Some(function) = waiting.pop() {
        // What does not compile is an error only if it is called.
        let entry = host.program().entry_of(function);
        if entry.and_then(|entry| compile::now(host, &entry, tier)).is_err() {
            continue;
        }
        let program = host.program();
        let Some(Ok((_, body))) = program.module.get(function).map(compile::definition) else { continue };
        let callees = body.all_insts().filter_map(|inst| body.direct_callee(inst));
        waiting.extend(callees.map(|callee| program.unaliased(callee)).filter(|&callee| met.insert(callee)));
    }
}
