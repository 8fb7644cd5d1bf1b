//! Addresses of JIT code that the C library or the kernel holds, and may call when no stack shows them.
//!
//! The routines of living threads, the exit handlers that have yet to run and the current signal handlers are
//! known exactly, and a census counts them. For the rarer ways to lend an address, importing one keeps the
//! importer's code for good.

use std::cell::Cell;
use std::ffi::{c_int, c_void};
use std::mem::ManuallyDrop;
use std::ptr;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use jit_host_backend::ThreadState;
use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use super::{fork, program_calls, signals};
use crate::sys::os::BlockedSignals;

#[rustfmt::skip]
const UNTRACKED: &[&str] = &[
    "at_quick_exit", "on_exit", "pthread_atfork",
    "pthread_key_create", "thrd_create", "timer_create", "tss_create",
];
/// Parts of the mangled names of the same in the standard libraries of C++ and Rust.
const UNTRACKED_MANGLED: &[&str] = &["6thread15_M_start_thread", "6Thread3new", "11destructors"];

/// May native code keep what is passed to this function, without a census learning of it?
pub(crate) fn is_untracked(import: &str) -> bool {
    UNTRACKED.binary_search(&import).is_ok()
        || import.starts_with('_') && UNTRACKED_MANGLED.iter().any(|part| import.contains(part))
}

/// The function that programs get in place of the C library's, so that its loans are tracked.
pub(super) fn stand_in(import: &str) -> Option<usize> {
    if matches!(import, "makecontext" | "sigaltstack") {
        HAS_LENT_STACKS.store(true, Relaxed);
    }
    match import {
        "pthread_create" => Some(create_thread as *const () as usize),
        "__cxa_atexit" => Some(super::exit_handlers::register as *const () as usize),
        "__cxa_thread_atexit" | "__cxa_thread_atexit_impl" => {
            Some(super::exit_handlers::register_for_thread as *const () as usize)
        }
        _ => None,
    }
}

static HAS_LENT_STACKS: AtomicBool = AtomicBool::new(false);

/// May a program be running on a stack that it made? That may be an array in one of the thread's own frames,
/// so no address tells how much room is left.
pub(crate) fn has_lent_stacks() -> bool {
    HAS_LENT_STACKS.load(Relaxed)
}

/// Every address that is on loan now.
pub(crate) fn addresses() -> Vec<usize> {
    locked(&LOANS, |loans| loans.keys().copied().chain(signals::handlers()).collect())
}

/// How many loans each address has.
static LOANS: Mutex<FxHashMap<usize, usize>> = Mutex::new(FxHashMap::with_hasher(rustc_hash::FxBuildHasher));

/// Uses something that `exit` needs too, which a signal handler or a forked child may call.
pub(super) fn locked<T, R>(lock: &Mutex<T>, use_it: impl FnOnce(&mut T) -> R) -> R {
    let (_state, _signals) = (ThreadState::set_aside(), BlockedSignals::new());
    let _busy = fork::postpone();
    use_it(&mut lock.lock())
}

pub(super) type Routine = unsafe extern "C-unwind" fn(*mut c_void) -> *mut c_void;

/// A call that a program has asked for. A native routine may be given the program's data, so both are on loan.
pub(super) struct Deferred {
    routine: Routine,
    argument: usize,
    /// An address in code that must stay too, or 0.
    lender: usize,
}

impl Deferred {
    pub(super) fn new(routine: Routine, argument: *mut c_void) -> Self {
        Self::lent_by(0, routine, argument)
    }

    pub(super) fn lent_by(lender: usize, routine: Routine, argument: *mut c_void) -> Self {
        let call = Self { routine, argument: argument.expose_provenance(), lender };
        locked(&LOANS, |loans| {
            for address in call.addresses() {
                *loans.entry(address).or_default() += 1;
            }
        });
        call
    }

    fn addresses(&self) -> [usize; 3] {
        [self.routine as usize, self.argument, self.lender]
    }

    /// Makes the call as the C library would.
    ///
    /// # Safety
    ///
    /// The routine runs.
    pub(super) unsafe fn make(self) {
        // SAFETY: the caller vouches for it.
        self.spend(|routine, argument| _ = unsafe { routine(ptr::with_exposed_provenance_mut(argument)) });
    }

    /// Makes the call so that a fault ends only that.
    ///
    /// # Safety
    ///
    /// The routine runs.
    pub(super) unsafe fn make_contained(self) {
        self.spend(|routine, argument| {
            // SAFETY: the caller vouches for it.
            _ = unsafe { program_calls::call_finalizer(routine as usize, argument) }
        });
    }

    fn spend(self, make: impl FnOnce(Routine, usize)) {
        // The routine may never return, and must then find nothing to drop in this frame.
        let call = ManuallyDrop::new(self);
        make(call.routine, call.argument);
        drop(ManuallyDrop::into_inner(call));
    }
}

impl Drop for Deferred {
    fn drop(&mut self) {
        locked(&LOANS, |loans| {
            for address in self.addresses() {
                if let Some(more @ 2..) = loans.remove(&address) {
                    loans.insert(address, more - 1);
                }
            }
        });
    }
}

unsafe extern "C" fn create_thread(
    thread: *mut libc::pthread_t,
    attributes: *const libc::pthread_attr_t,
    routine: Routine,
    argument: *mut c_void,
) -> c_int {
    type Begin = extern "C-unwind" fn(Box<Deferred>) -> *mut c_void;
    let call = Box::into_raw(Box::new(Deferred::new(routine, argument)));
    // SAFETY: the program vouches for the arguments. The call goes to the new thread if there is one, and
    // the C library calls a routine in the same way whether or not it unwinds.
    unsafe {
        let begin = std::mem::transmute::<Begin, extern "C" fn(*mut c_void) -> *mut c_void>(begin);
        let status = libc::pthread_create(thread, attributes, begin, call.cast());
        if status != 0 {
            drop(Box::from_raw(call));
        }
        status
    }
}

extern "C-unwind" fn begin(call: Box<Deferred>) -> *mut c_void {
    thread_local! {
        /// The thread may end by `pthread_exit`, which must find nothing to drop in this frame.
        static CALL: Cell<Option<Box<Deferred>>> = const { Cell::new(None) };
    }
    let Deferred { routine, argument, .. } = *call;
    CALL.set(Some(call));
    // Sealed code attaches no thread, and an overflow can be reported only from a signal stack.
    drop(super::threads::attach());
    // SAFETY: the program asked for this very call.
    unsafe { routine(ptr::with_exposed_provenance_mut(argument)) }
}
