//! Addresses of JIT code that the C library or the kernel holds, and may call when no stack shows them.
//!
//! The routines of living threads, the exit handlers that have yet to run and the current signal handlers are
//! known exactly, and a census counts them. For the rarer ways to lend an address, importing one keeps the
//! importer's code for good.

use std::cell::Cell;
use std::ffi::{c_int, c_void};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use crate::fork;
use crate::platform::signals;
use crate::platform::system::BlockedSignals;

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
    match import {
        "pthread_create" => Some(create_thread as *const () as usize),
        "__cxa_atexit" => Some(at_exit as *const () as usize),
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
    with_loans(|loans| loans.keys().copied().chain(signals::handlers()).collect())
}

/// Uses the count of each address's loans. A signal handler that calls `exit` would need them too.
fn with_loans<T>(use_them: impl FnOnce(&mut FxHashMap<usize, usize>) -> T) -> T {
    static LOANS: Mutex<FxHashMap<usize, usize>> =
        Mutex::new(FxHashMap::with_hasher(rustc_hash::FxBuildHasher));
    let _signals = BlockedSignals::new();
    let _busy = fork::postpone();
    use_them(&mut LOANS.lock())
}

type Routine = unsafe extern "C-unwind" fn(*mut c_void) -> *mut c_void;

/// A call that the C library is to make. A native routine may be given the program's data, so both are on loan.
struct Deferred {
    routine: Routine,
    argument: *mut c_void,
}

impl Deferred {
    fn new(routine: Routine, argument: *mut c_void) -> Box<Self> {
        let call = Box::new(Self { routine, argument });
        with_loans(|loans| {
            call.addresses().into_iter().for_each(|address| *loans.entry(address).or_default() += 1)
        });
        call
    }

    fn addresses(&self) -> [usize; 2] {
        [self.routine as usize, self.argument.addr()]
    }
}

impl Drop for Deferred {
    fn drop(&mut self) {
        with_loans(|loans| {
            for address in self.addresses() {
                if let Some(more @ 2..) = loans.remove(&address) {
                    loans.insert(address, more - 1);
                }
            }
        });
    }
}

/// Hands a call to the C library by way of `register`, which gives 0 if that has taken it.
fn defer(routine: Routine, argument: *mut c_void, register: impl FnOnce(*mut Deferred) -> c_int) -> c_int {
    let call = Box::into_raw(Deferred::new(routine, argument));
    let status = register(call);
    if status != 0 {
        // SAFETY: it came from a box, and nobody has taken it.
        drop(unsafe { Box::from_raw(call) });
    }
    status
}

unsafe extern "C" fn at_exit(routine: Routine, argument: *mut c_void, owner: *mut c_void) -> c_int {
    type Run = unsafe extern "C-unwind" fn(*mut c_void);
    unsafe extern "C" {
        fn __cxa_atexit(run: Run, call: *mut c_void, owner: *mut c_void) -> c_int;
    }
    unsafe extern "C-unwind" fn run(call: *mut c_void) {
        let call = call.cast::<Deferred>();
        // SAFETY: the program asked for this very call, and the C library makes it once. The routine may never
        // return, so this frame owns nothing meanwhile.
        unsafe {
            ((*call).routine)((*call).argument);
            drop(Box::from_raw(call));
        }
    }
    // SAFETY: the program vouches for the arguments.
    defer(routine, argument, |call| unsafe { __cxa_atexit(run, call.cast(), owner) })
}

unsafe extern "C" fn create_thread(
    thread: *mut libc::pthread_t,
    attributes: *const libc::pthread_attr_t,
    routine: Routine,
    argument: *mut c_void,
) -> c_int {
    type Begin = extern "C-unwind" fn(Box<Deferred>) -> *mut c_void;
    // SAFETY: the program vouches for the arguments, and the C library calls a routine in the same way whether
    // or not it unwinds.
    defer(routine, argument, |call| unsafe {
        let begin = std::mem::transmute::<Begin, extern "C" fn(*mut c_void) -> *mut c_void>(begin);
        libc::pthread_create(thread, attributes, begin, call.cast())
    })
}

extern "C-unwind" fn begin(call: Box<Deferred>) -> *mut c_void {
    thread_local! {
        /// The thread may end by `pthread_exit`, which must find nothing to drop in this frame.
        static CALL: Cell<Option<Box<Deferred>>> = const { Cell::new(None) };
    }
    let Deferred { routine, argument } = *call;
    CALL.set(Some(call));
    // Sealed code attaches no thread, and an overflow can be reported only from a signal stack.
    drop(super::attach());
    // SAFETY: the program asked for this very call.
    unsafe { routine(argument) }
}
