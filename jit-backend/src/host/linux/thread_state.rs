//! What a program can see of its thread apart from registers and memory: the floating-point environment,
//! `errno`, and the message of `dlerror`.

use std::ffi::{c_int, c_void};
use std::marker::PhantomData;
use std::ptr;
use std::sync::OnceLock;

use crate::host::environment::Environment;

/// A thread's floating-point environment, `errno` and `dlerror`, which come back when this is dropped.
///
/// Whatever works on a thread that a program has lent holds one, and so neither feels nor disturbs them. Threads
/// that start meanwhile inherit the default environment.
pub struct ThreadState {
    environment: Environment,
    errno: c_int,
    loader_error: Option<(*mut *mut c_void, *mut c_void)>,
    _stays_on_its_thread: PhantomData<*const ()>,
}

impl ThreadState {
    /// Gives the thread the default environment and no pending `dlerror`. It neither allocates nor locks.
    #[must_use]
    pub fn set_aside() -> Self {
        // SAFETY: both words are this thread's own.
        let (errno, loader_error) = unsafe {
            (*libc::__errno_location(), loader_error().map(|word| (word, word.replace(ptr::null_mut()))))
        };
        Self { environment: Environment::take(), errno, loader_error, _stays_on_its_thread: PhantomData }
    }

    /// Finds where the C library keeps the message of `dlerror`. Looking would itself discard a message, so this
    /// is for when no program runs yet.
    pub(super) fn locate() {
        LOADER_ERROR.get_or_init(|| {
            let (name, version) = (c"__libc_dlerror_result", c"GLIBC_PRIVATE");
            // SAFETY: the names are C strings.
            let word = unsafe { libc::dlvsym(libc::RTLD_DEFAULT, name.as_ptr(), version.as_ptr()) };
            (!word.is_null()).then(|| word.expose_provenance().wrapping_sub(errno_address()))
        });
    }
}

impl Drop for ThreadState {
    fn drop(&mut self) {
        // SAFETY: both words are this thread's own.
        unsafe {
            if let Some((word, message)) = self.loader_error {
                // The first call delivers a message of ours, and the second frees it.
                while !word.read().is_null() && !libc::dlerror().is_null() {}
                word.write(message);
            }
            *libc::__errno_location() = self.errno;
        }
        self.environment.restore();
    }
}

/// How far the pointer to a thread's message lies from its `errno`, which is the same on every thread.
///
/// Every use of the dynamic loader frees the last message, even one that the program is still reading, and no
/// function puts one back. So the pointer itself is set aside. glibc has had it since 2.34.
static LOADER_ERROR: OnceLock<Option<usize>> = OnceLock::new();

fn loader_error() -> Option<*mut *mut c_void> {
    Some(ptr::with_exposed_provenance_mut(errno_address().wrapping_add((*LOADER_ERROR.get()?)?)))
}

fn errno_address() -> usize {
    // SAFETY: every thread has an `errno`.
    unsafe { libc::__errno_location() }.addr()
}
