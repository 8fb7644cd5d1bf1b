//! Stands in for the ways to fork that run no handlers, and runs [ours](crate::process::fork) around them. The child would
//! otherwise wait for locks that the optimizer threads held.

use std::ffi::{c_int, c_long, c_void};
use std::sync::LazyLock;

use jit_host_backend::{Libraries, ThreadState};

use crate::process::fork;
use crate::sys::os::signals::is_accessible;

/// The function that programs get in place of the C library's.
pub(super) fn stand_in(import: &str) -> Option<usize> {
    Some(match import {
        "_Fork" if SYSTEM_FORK.is_some() => bare_fork as *const () as usize,
        "clone" => clone as *const () as usize,
        "syscall" => syscall as *const () as usize,
        _ => return None,
    })
}

/// glibc has had it since 2.34.
static SYSTEM_FORK: LazyLock<Option<usize>> = LazyLock::new(|| Libraries::new().find("_Fork"));

fn quietly(handler: extern "C" fn()) {
    let _state = ThreadState::set_aside();
    handler();
}

/// `split` returns 0 in the child, if that returns at all.
fn with_handlers(split: impl FnOnce() -> c_long) -> c_long {
    quietly(fork::before);
    let child = split();
    quietly(if child == 0 { fork::in_child } else { fork::in_parent });
    child
}

/// Does the child get a copy of the memory, and the calling thread's variables?
fn is_fork(flags: c_long) -> bool {
    flags & c_long::from(libc::CLONE_VM | libc::CLONE_SETTLS) == 0
}

extern "C" fn bare_fork() -> c_int {
    let Some(address) = *SYSTEM_FORK else { return -1 };
    // SAFETY: that is its type.
    let system_fork = unsafe { std::mem::transmute::<usize, extern "C" fn() -> c_int>(address) };
    with_handlers(|| system_fork().into()) as c_int
}

type Routine = extern "C" fn(*mut c_void) -> c_int;

unsafe extern "C" fn clone(
    routine: Option<Routine>,
    stack: *mut c_void,
    flags: c_int,
    argument: *mut c_void,
    parent_id: usize,
    variables: usize,
    child_id: usize,
) -> c_int {
    extern "C" fn begin(call: *mut c_void) -> c_int {
        // SAFETY: the child has a copy of the frame below.
        let (routine, argument) = unsafe { *call.cast::<(Routine, *mut c_void)>() };
        quietly(fork::in_child);
        routine(argument)
    }
    unsafe extern "C" {
        #[link_name = "clone"]
        fn system_clone(
            routine: Option<Routine>,
            stack: *mut c_void,
            flags: c_int,
            argument: *mut c_void,
            ...
        ) -> c_int;
    }
    // SAFETY: the program asked for this call.
    let start = |routine, argument| unsafe {
        system_clone(routine, stack, flags, argument, parent_id, variables, child_id)
    };
    match routine {
        Some(routine) if is_fork(flags.into()) => {
            let mut call = (routine, argument);
            with_handlers(|| start(Some(begin), (&raw mut call).cast()).into()) as c_int
        }
        _ => start(routine, argument),
    }
}

/// Like the C library's, it passes on six arguments, however many it was given.
unsafe extern "C-unwind" fn syscall(
    number: c_long,
    a: c_long,
    b: c_long,
    c: c_long,
    d: c_long,
    e: c_long,
    f: c_long,
) -> c_long {
    /// The words of `clone_args` up to the stack.
    type CloneArguments = [c_long; 6];
    unsafe extern "C-unwind" {
        #[link_name = "syscall"]
        fn system_call(number: c_long, ...) -> c_long;
    }
    // A child on a stack of its own does not return here.
    let returns_in_child = match number {
        _ if Some(number) == crate::sys::processor::FORK_CALL => true,
        libc::SYS_clone => is_fork(a) && b == 0,
        libc::SYS_clone3 if b as usize >= size_of::<CloneArguments>() && is_accessible(a as usize, false) => {
            // SAFETY: the program passes that structure.
            let [flags, .., stack] = unsafe { (a as *const CloneArguments).read_unaligned() };
            is_fork(flags) && stack == 0
        }
        _ => false,
    };
    // SAFETY: the program asked for this very call.
    let call = || unsafe { system_call(number, a, b, c, d, e, f) };
    if returns_in_child { with_handlers(call) } else { call() }
}
