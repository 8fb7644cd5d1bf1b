//! What a program can see of its thread apart from registers and memory: the floating-point environment of SSE
//! and of x87, `errno`, and the message of `dlerror`.

use std::arch::asm;
use std::ffi::{c_int, c_void};
use std::marker::PhantomData;
use std::mem::MaybeUninit;
use std::ptr;
use std::sync::OnceLock;

/// Rounding to nearest, no traps, no flags, and subnormals honoured: all that Rust's code may run under.
const DEFAULT_SSE: u32 = 0x1f80;
const DEFAULT_X87: u16 = 0x37f;

/// A thread's floating-point environment, `errno` and `dlerror`, which come back when this is dropped.
///
/// Whatever works on a thread that a program has lent holds one, and so neither feels nor disturbs them. Threads
/// that start meanwhile inherit the default environment.
pub struct ThreadState {
    sse: u32,
    /// Only what differs from a new thread's is kept, since saving all of it is slow.
    x87: Option<X87Environment>,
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
        let x87 = (!x87_is_default()).then(X87Environment::take);
        Self { sse: exchange_sse(DEFAULT_SSE), x87, errno, loader_error, _stays_on_its_thread: PhantomData }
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
        match &self.x87 {
            Some(environment) => environment.restore(),
            None if x87_is_default() => {}
            None => _ = X87Environment::take(),
        }
        exchange_sse(self.sse);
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

fn exchange_sse(new: u32) -> u32 {
    let mut old = 0;
    // SAFETY: the word is the default, or else goes back to the program that set it.
    unsafe {
        asm!("stmxcsr [{}]", in(reg) &raw mut old, options(nostack));
        if old != new {
            asm!("ldmxcsr [{}]", in(reg) &raw const new, options(nostack));
        }
    }
    old
}

fn x87_is_default() -> bool {
    const FLAGS: u16 = 0xff;
    let (mut control, status): (u16, u16);
    control = 0;
    // SAFETY: this only reads the settings.
    unsafe { asm!("fnstcw [{}]", "fnstsw ax", in(reg) &raw mut control, out("ax") status, options(nostack)) };
    control == DEFAULT_X87 && status & FLAGS == 0
}

struct X87Environment(MaybeUninit<[u32; 7]>);

impl X87Environment {
    /// Leaves the default in its place, and the values in the registers as they are.
    fn take() -> Self {
        let mut saved = MaybeUninit::uninit();
        // SAFETY: there is room for the environment. The first two instructions wait for no pending trap.
        unsafe {
            asm!("fnstenv [{}]", "fnclex", "fldcw [{}]", in(reg) &raw mut saved, in(reg) &DEFAULT_X87, options(nostack));
        }
        Self(saved)
    }

    fn restore(&self) {
        // SAFETY: the processor wrote it.
        unsafe { asm!("fldenv [{}]", in(reg) &raw const self.0, options(nostack)) };
    }
}
