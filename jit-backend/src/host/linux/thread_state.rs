//! What a program can see of its thread apart from registers and memory: the floating-point environment,
//! `errno`, and the message of `dlerror`.

use std::ffi::{c_int, c_void};
use std::ptr;
use std::sync::OnceLock;

use crate::host::environment::Environment;

/// A thread's floating-point environment, `errno` and `dlerror`, which come back when this is dropped.
///
/// Whatever works on a thread that a program has lent holds one, and so neither feels nor disturbs them. Threads
/// that start meanwhile inherit the default environment. If its stack is a coroutine's, they come back on whichever thread
/// runs that by then.
pub struct ThreadState {
    environment: Environment,
    errno: c_int,
    loader_error: Option<*mut c_void>,
}

impl ThreadState {
    /// Gives the thread the default environment and no pending `dlerror`. It neither allocates nor locks.
    #[must_use]
    #[inline]
    pub fn set_aside() -> Self {
        let (errno, loader_error) = words();
        // SAFETY: both words are this thread's own.
        let (errno, loader_error) =
            unsafe { (*errno, loader_error.map(|word| word.replace(ptr::null_mut()))) };
        Self { environment: Environment::take(), errno, loader_error }
    }

    /// Finds where the C library keeps the message of `dlerror`. Looking would itself discard a message, so this
    /// is for when no program runs yet.
    pub(super) fn locate() {
        LOADER_ERROR.get_or_init(|| {
            let (name, version) = (c"__libc_dlerror_result", c"GLIBC_PRIVATE");
            // SAFETY: the names are C strings.
            let word = unsafe { libc::dlvsym(libc::RTLD_DEFAULT, name.as_ptr(), version.as_ptr()) };
            (!word.is_null()).then(|| word.expose_provenance().wrapping_sub(words().0.addr()))
        });
    }
}

impl Drop for ThreadState {
    #[inline]
    fn drop(&mut self) {
        let (errno, loader_error) = words();
        // SAFETY: both words are this thread's own.
        unsafe {
            if let Some((word, message)) = loader_error.zip(self.loader_error) {
                // The first call delivers a message of ours, and the second frees it.
                while !word.read().is_null() && !libc::dlerror().is_null() {}
                word.write(message);
            }
            *errno = self.errno;
        }
        self.environment.restore();
    }
}

/// How far the pointer to a thread's message lies from its `errno`, which is the same on every thread.
///
/// Every use of the dynamic loader frees the last message, even one that the program is still reading, and no
/// function puts one back. So the pointer itself is set aside. glibc has had it since 2.34.
static LOADER_ERROR: OnceLock<Option<usize>> = OnceLock::new();

/// Where this thread's `errno` is, and the pointer to its message.
#[inline]
fn words() -> (*mut c_int, Option<*mut *mut c_void>) {
    // SAFETY: every thread has an `errno`.
    let errno = unsafe { libc::__errno_location() };
    let distance = LOADER_ERROR.get().copied().flatten();
    (errno, distance.map(|distance| ptr::with_exposed_provenance_mut(errno.addr().wrapping_add(distance))))
}
