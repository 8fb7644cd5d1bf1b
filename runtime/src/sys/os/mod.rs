//! Linux: what the runtime asks of the kernel and the C library about threads.

use std::ffi::c_void;
use std::sync::OnceLock;
use std::{mem, ptr};

use memmap2::MmapMut;

/// The signals that an instruction can raise. No thread of ours blocks them.
pub(crate) const FAULTS: [libc::c_int; 5] =
    [libc::SIGSEGV, libc::SIGBUS, libc::SIGILL, libc::SIGFPE, libc::SIGTRAP];

/// Acts as a full fence on every thread of the process, so that they need none of their own. Returns
/// whether the kernel can do that.
pub(crate) fn fence_all_threads() -> bool {
    // SAFETY: `membarrier` takes no pointers.
    let membarrier =
        |command: libc::c_int| unsafe { libc::syscall(libc::SYS_membarrier, command, 0, 0) == 0 };
    let fence = || membarrier(libc::MEMBARRIER_CMD_PRIVATE_EXPEDITED);
    fence() || membarrier(libc::MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED) && fence()
}

/// Calls `notify` when this thread ends, after the destructors of its thread-local variables.
/// Every call must pass the same function.
pub(crate) fn at_thread_exit(notify: unsafe extern "C" fn(*mut c_void)) {
    static KEY: OnceLock<libc::pthread_key_t> = OnceLock::new();
    // SAFETY: the key is never deleted, and its value is only a mark that is not null.
    unsafe {
        let key = KEY.get_or_init(|| {
            let mut key = 0;
            assert_eq!(libc::pthread_key_create(&mut key, Some(notify)), 0, "out of thread-specific keys");
            key
        });
        libc::pthread_setspecific(*key, ptr::dangling());
    }
}

/// Calls these functions around every `fork` from now on.
pub(crate) fn around_fork(before: extern "C" fn(), in_parent: extern "C" fn(), in_child: extern "C" fn()) {
    // SAFETY: the functions are static.
    unsafe { libc::pthread_atfork(Some(before), Some(in_parent), Some(in_child)) };
}

/// A stack on which this thread can handle an overflow of its own. It must be dropped on that thread.
pub(crate) struct SignalStack(MmapMut);

impl SignalStack {
    /// Gives the thread a signal stack of this size, unless it has one already or is on one now.
    pub(crate) fn ensure(size: usize) -> Option<Self> {
        let current = Self::current();
        if current.ss_flags & libc::SS_ONSTACK != 0 || current.ss_size >= size {
            return None;
        }
        let mut memory = MmapMut::map_anon(size).ok()?;
        let stack = libc::stack_t { ss_sp: memory.as_mut_ptr().cast(), ss_flags: 0, ss_size: size };
        // SAFETY: `drop` withdraws the stack before its memory goes.
        (unsafe { libc::sigaltstack(&stack, ptr::null_mut()) } == 0).then_some(Self(memory))
    }

    fn current() -> libc::stack_t {
        let mut stack = libc::stack_t { ss_sp: ptr::null_mut(), ss_flags: 0, ss_size: 0 };
        // SAFETY: this only reads the setting.
        unsafe { libc::sigaltstack(ptr::null(), &mut stack) };
        stack
    }
}

impl Drop for SignalStack {
    fn drop(&mut self) {
        let current = Self::current();
        if current.ss_sp == self.0.as_mut_ptr().cast() {
            // SAFETY: withdrawing a signal stack touches no memory.
            unsafe {
                libc::sigaltstack(&libc::stack_t { ss_flags: libc::SS_DISABLE, ..current }, ptr::null_mut())
            };
        }
    }
}

/// Keeps the program's signal handlers off this thread for as long as it lives. A handler may be JIT code
/// that needs the very locks that the thread holds.
pub(crate) struct BlockedSignals(libc::sigset_t);

impl BlockedSignals {
    pub(crate) fn new() -> Self {
        // SAFETY: signal sets are plain data.
        unsafe {
            let (mut blocked, mut previous) = (mem::zeroed(), mem::zeroed());
            libc::sigfillset(&mut blocked);
            FAULTS.iter().for_each(|&fault| _ = libc::sigdelset(&mut blocked, fault));
            libc::pthread_sigmask(libc::SIG_BLOCK, &blocked, &mut previous);
            Self(previous)
        }
    }
}

impl Drop for BlockedSignals {
    fn drop(&mut self) {
        // SAFETY: the set came from the kernel.
        unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, &self.0, ptr::null_mut()) };
    }
}
