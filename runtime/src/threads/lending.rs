//! Addresses of JIT code that the C library or the kernel holds, and may call when no stack shows them.
//!
//! The routines of living threads and the current signal handlers are known exactly, and a census counts
//! them. For the rarer ways to lend an address, importing one keeps the importer's code for good.

use std::cell::Cell;
use std::ffi::{c_int, c_void};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use crate::fork;
use crate::platform::signals;

#[rustfmt::skip]
const UNTRACKED: &[&str] = &[
    "__cxa_thread_atexit", "__cxa_thread_atexit_impl", "at_quick_exit", "makecontext", "on_exit", "pthread_atfork",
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
pub(crate) fn stand_in(import: &str) -> Option<usize> {
    if matches!(import, "makecontext" | "sigaltstack") {
        HAS_LENT_STACKS.store(true, Relaxed);
    }
    (import == "pthread_create").then_some(create_thread as *const () as usize)
}

static HAS_LENT_STACKS: AtomicBool = AtomicBool::new(false);

/// May a program be running on a stack that it made? That may be an array in one of the thread's own frames,
/// so no address tells how much room is left.
pub(crate) fn has_lent_stacks() -> bool {
    HAS_LENT_STACKS.load(Relaxed)
}

/// Every address that is on loan now.
pub(crate) fn addresses() -> Vec<usize> {
    let _busy = fork::postpone();
    ROUTINES.lock().keys().copied().chain(signals::handlers()).collect()
}

/// The routines of the threads that programs have made, each with the number that have not ended.
static ROUTINES: Mutex<FxHashMap<usize, usize>> =
    Mutex::new(FxHashMap::with_hasher(rustc_hash::FxBuildHasher));

type Routine = unsafe extern "C-unwind" fn(*mut c_void) -> *mut c_void;

/// Keeps a routine listed for as long as it lives.
struct Loan {
    routine: Routine,
    argument: *mut c_void,
}

impl Loan {
    fn new(routine: Routine, argument: *mut c_void) -> Box<Self> {
        let _busy = fork::postpone();
        *ROUTINES.lock().entry(routine as usize).or_default() += 1;
        Box::new(Self { routine, argument })
    }
}

impl Drop for Loan {
    fn drop(&mut self) {
        let (_busy, mut routines) = (fork::postpone(), ROUTINES.lock());
        if let Some(more @ 2..) = routines.remove(&(self.routine as usize)) {
            routines.insert(self.routine as usize, more - 1);
        }
    }
}

unsafe extern "C" fn create_thread(
    thread: *mut libc::pthread_t,
    attributes: *const libc::pthread_attr_t,
    routine: Routine,
    argument: *mut c_void,
) -> c_int {
    type Begin = extern "C-unwind" fn(Box<Loan>) -> *mut c_void;
    let loan = Box::into_raw(Loan::new(routine, argument));
    // SAFETY: the program vouches for the arguments. The loan goes to the new thread if there is one, and
    // the C library calls a routine in the same way whether or not it unwinds.
    unsafe {
        let begin = std::mem::transmute::<Begin, extern "C" fn(*mut c_void) -> *mut c_void>(begin);
        let status = libc::pthread_create(thread, attributes, begin, loan.cast());
        if status != 0 {
            drop(Box::from_raw(loan));
        }
        status
    }
}

extern "C-unwind" fn begin(loan: Box<Loan>) -> *mut c_void {
    thread_local! {
        /// The thread may end by `pthread_exit`, which must find nothing to drop in this frame.
        static LOAN: Cell<Option<Box<Loan>>> = const { Cell::new(None) };
    }
    let Loan { routine, argument } = *loan;
    LOAN.set(Some(loan));
    // Sealed code attaches no thread, and an overflow can be reported only from a signal stack.
    drop(super::attach());
    // SAFETY: the program asked for this very call.
    unsafe { routine(argument) }
}
