//! Linux: what the runtime asks of the kernel and the C library about threads.

pub(crate) mod signals;

use std::ffi::c_void;
use std::fmt::Display;
use std::ptr;
use std::sync::OnceLock;
use std::sync::atomic::AtomicUsize;

pub(crate) use signals::BlockedSignals;

fn membarrier(command: libc::c_int) -> libc::c_long {
    // SAFETY: it takes no pointers.
    unsafe { libc::syscall(libc::SYS_membarrier, command, 0, 0) }
}

/// Does the kernel say that it can [fence all threads](fence_all_threads)?
pub(crate) fn can_fence_all_threads() -> bool {
    let commands = membarrier(libc::MEMBARRIER_CMD_QUERY);
    commands > 0 && commands as libc::c_int & libc::MEMBARRIER_CMD_PRIVATE_EXPEDITED != 0
}

/// Acts as a full fence on every thread of the process, so that they need none of their own. Returns
/// whether the kernel did that.
pub(crate) fn fence_all_threads() -> bool {
    let fence = || membarrier(libc::MEMBARRIER_CMD_PRIVATE_EXPEDITED) == 0;
    fence() || membarrier(libc::MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED) == 0 && fence()
}

/// Sleeps unless the low half of a word has changed from `seen`, and perhaps only for a moment. A signal handler may.
pub(crate) fn sleep_on(word: &AtomicUsize, seen: usize) {
    futex(word, libc::FUTEX_WAIT, seen as u32);
}

/// Wakes those who [sleep on](sleep_on) a word.
pub(crate) fn wake_all(word: &AtomicUsize) {
    futex(word, libc::FUTEX_WAKE, i32::MAX as u32);
}

fn futex(word: &AtomicUsize, operation: libc::c_int, number: u32) {
    let (operation, forever) = (operation | libc::FUTEX_PRIVATE_FLAG, ptr::null::<libc::timespec>());
    // SAFETY: the kernel only reads the word, whose low half comes first.
    unsafe { libc::syscall(libc::SYS_futex, word.as_ptr(), operation, number, forever) };
}

/// Makes a page of data inaccessible, or accessible again.
///
/// # Safety
///
/// Nothing may use it while it is closed.
pub(crate) unsafe fn set_guard(page: usize, is_closed: bool) -> std::io::Result<()> {
    let access = if is_closed { libc::PROT_NONE } else { libc::PROT_READ | libc::PROT_WRITE };
    // SAFETY: the caller vouches for the page.
    let status = unsafe { libc::mprotect(page as *mut c_void, jit_host_backend::page_size(), access) };
    if status == 0 { Ok(()) } else { Err(std::io::Error::last_os_error()) }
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

/// Does `work` on a thread that shares no descriptors with the process, if the kernel is one of 5.9 or later.
pub(crate) fn with_own_descriptors<T: Send>(work: impl FnOnce() -> T + Send) -> std::io::Result<T> {
    let _signals = BlockedSignals::new();
    let apart = || {
        // SAFETY: this closes only copies, in a new table that goes with the thread.
        unsafe { libc::syscall(libc::SYS_close_range, 0, u32::MAX, libc::CLOSE_RANGE_UNSHARE) };
        work()
    };
    std::thread::scope(|scope| {
        let thread = std::thread::Builder::new().spawn_scoped(scope, apart)?;
        Ok(thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
    })
}

/// Calls these functions around every `fork` from now on.
pub(crate) fn around_fork(before: extern "C" fn(), in_parent: extern "C" fn(), in_child: extern "C" fn()) {
    // SAFETY: the functions are static.
    unsafe { libc::pthread_atfork(Some(before), Some(in_parent), Some(in_child)) };
}

/// Ends a process that cannot go on. Rust's `stderr` has a lock, which a signal or a fork may have left held.
pub(crate) fn abort_with(reason: impl Display) -> ! {
    let message = format!("jit-host: {reason}\n");
    // SAFETY: the bytes are readable.
    unsafe { libc::write(libc::STDERR_FILENO, message.as_ptr().cast(), message.len()) };
    std::process::abort()
}

pub(crate) fn effective_user() -> u32 {
    // SAFETY: it takes nothing, and cannot fail.
    unsafe { libc::geteuid() }
}

/// The most bytes that this process may write to one file.
pub(crate) fn file_size_limit() -> u64 {
    let mut limit = libc::rlimit { rlim_cur: u64::MAX, rlim_max: u64::MAX };
    // SAFETY: the limit is writable.
    unsafe { libc::getrlimit(libc::RLIMIT_FSIZE, &mut limit) };
    limit.rlim_cur
}
