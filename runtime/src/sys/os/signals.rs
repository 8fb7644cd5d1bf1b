//! Signals: their masks, stacks and handlers, and what a handler is told of a fault.

use std::ffi::c_int;
use std::{io, mem, ptr};

use libc::{siginfo_t, sigset_t, ucontext_t};
use memmap2::MmapMut;

use crate::sys::arch::frames::Registers;
use crate::sys::processor::registers;

/// The signals that an instruction can raise. If one of them is blocked then, the kernel ends the process.
pub(crate) const FAULTS: [c_int; 5] =
    [libc::SIGSEGV, libc::SIGBUS, libc::SIGILL, libc::SIGFPE, libc::SIGTRAP];

/// The faults, or every other signal.
fn set_of(are_faults: bool) -> sigset_t {
    // SAFETY: signal sets are plain data.
    unsafe {
        let mut set = mem::zeroed();
        if !are_faults {
            libc::sigfillset(&mut set);
        }
        for fault in FAULTS {
            if are_faults {
                libc::sigaddset(&mut set, fault)
            } else {
                libc::sigdelset(&mut set, fault)
            };
        }
        set
    }
}

/// Returns the mask that the thread had.
fn change_mask(how: c_int, set: &sigset_t) -> sigset_t {
    // SAFETY: signal sets are plain data.
    unsafe {
        let mut previous = mem::zeroed();
        libc::pthread_sigmask(how, set, &mut previous);
        previous
    }
}

pub(crate) fn unblock_faults() {
    change_mask(libc::SIG_UNBLOCK, &set_of(true));
}

/// Keeps the program's signal handlers off this thread for as long as it lives. A handler may be JIT code
/// that needs the very locks that the thread holds.
pub(crate) struct BlockedSignals(sigset_t);

impl BlockedSignals {
    pub(crate) fn new() -> Self {
        Self(change_mask(libc::SIG_BLOCK, &set_of(false)))
    }
}

impl Drop for BlockedSignals {
    fn drop(&mut self) {
        change_mask(libc::SIG_SETMASK, &self.0);
    }
}

pub(crate) fn raise(signal: c_int) {
    // SAFETY: raising a signal touches no memory.
    unsafe { libc::raise(signal) };
}

/// Raises a signal under its default action.
pub(crate) fn die_of(signal: c_int) {
    // SAFETY: the default action needs no handler.
    unsafe { libc::signal(signal, libc::SIG_DFL) };
    raise(signal);
}

/// What the process does, or did, about a signal.
#[derive(Clone, Copy)]
pub(crate) struct Action {
    signal: c_int,
    setting: libc::sigaction,
}

pub(crate) type Handler = extern "C" fn(c_int, &mut Details, &mut Context);

impl Action {
    pub(crate) fn current(signal: c_int) -> Self {
        Self::exchange(signal, None)
    }

    /// Has a handler run on the signal stack, with nothing more blocked. Returns the action that it replaces.
    pub(crate) fn install(signal: c_int, handler: Handler) -> Self {
        // SAFETY: the structure is plain data.
        let mut setting: libc::sigaction = unsafe { mem::zeroed() };
        setting.sa_sigaction = handler as usize;
        setting.sa_flags = libc::SA_SIGINFO | libc::SA_ONSTACK | libc::SA_NODEFER;
        Self::exchange(signal, Some(&setting))
    }

    /// Puts it back, if the default action has taken its place. Returns whether that was so.
    pub(crate) fn restore_if_reset(&self) -> bool {
        let is_reset = Self::current(self.signal).handler() == libc::SIG_DFL;
        if is_reset {
            Self::exchange(self.signal, Some(&self.setting));
        }
        is_reset
    }

    fn exchange(signal: c_int, new: Option<&libc::sigaction>) -> Self {
        // SAFETY: the structure is plain data. A new setting came from the kernel, or has a handler of the right type.
        unsafe {
            let mut setting = mem::zeroed();
            libc::sigaction(signal, new.map_or(ptr::null(), ptr::from_ref), &mut setting);
            Self { signal, setting }
        }
    }

    /// The handler's address, or a small number if there is none.
    pub(crate) fn handler(&self) -> usize {
        self.setting.sa_sigaction
    }

    pub(crate) fn has_handler(&self) -> bool {
        !matches!(self.handler(), libc::SIG_DFL | libc::SIG_IGN)
    }

    /// Is there a handler that stays for the next signal?
    pub(crate) fn has_lasting_handler(&self) -> bool {
        self.has_handler() && self.setting.sa_flags & libc::SA_RESETHAND == 0
    }

    /// Has it the flags that Rust's standard library gives its handler for stack overflows?
    pub(crate) fn has_flags_of_std(&self) -> bool {
        /// The C library adds this one.
        const SA_RESTORER: c_int = 0x400_0000;
        self.setting.sa_flags & !SA_RESTORER == libc::SA_SIGINFO | libc::SA_ONSTACK
    }

    /// Calls its handler, if it has one, from within another handler of the same signal.
    pub(crate) fn call_handler(&self, details: &mut Details, context: &mut Context) {
        if !self.has_handler() {
            return;
        }
        let _mask = BlockedSignals(change_mask(libc::SIG_BLOCK, &self.setting.sa_mask));
        // SAFETY: the handler came from the kernel. One that takes only the number ignores the other registers.
        let handler = unsafe { mem::transmute::<usize, Handler>(self.handler()) };
        handler(self.signal, details, context);
    }
}

/// Why a signal came. Only the kernel makes one.
#[repr(transparent)]
pub(crate) struct Details(siginfo_t);

impl Details {
    /// Did an instruction raise it? Otherwise somebody sent it.
    pub(crate) fn is_fault(&self) -> bool {
        self.0.si_code > 0
    }

    /// For a fault, what could not be accessed.
    pub(crate) fn address(&self) -> usize {
        // SAFETY: the field is plain data, whatever the signal.
        unsafe { self.0.si_addr() }.addr()
    }

    /// Is it an access to a page that is mapped, but forbids it?
    pub(crate) fn is_protection_fault(&self) -> bool {
        const SEGV_ACCERR: c_int = 2;
        const SEGV_PKUERR: c_int = 4;
        self.0.si_signo == libc::SIGSEGV && matches!(self.0.si_code, SEGV_ACCERR | SEGV_PKUERR)
    }

    pub(crate) fn is_floating_point_fault(&self) -> bool {
        /// The last cause that is about integers.
        const FPE_INTOVF: c_int = 2;
        self.0.si_signo == libc::SIGFPE && self.0.si_code > FPE_INTOVF
    }
}

/// The thread that a signal has stopped. Only the kernel makes one.
#[repr(transparent)]
pub(crate) struct Context(ucontext_t);

impl Context {
    pub(crate) fn registers(&self) -> Registers {
        // SAFETY: they are those of this thread, which stays stopped while the handler runs.
        unsafe { registers::of(&self.0) }
    }

    /// For a bad access, whether it was a store.
    pub(crate) fn was_storing(&self) -> bool {
        registers::was_storing(&self.0)
    }

    /// Does `look` while the unwinder sees another frame pointer.
    pub(crate) fn with_frame_pointer(&mut self, frame: usize, look: impl FnOnce()) {
        let own = self.registers().frame_pointer();
        registers::set_frame_pointer(&mut self.0, frame);
        std::hint::black_box(&mut *self);
        look();
        registers::set_frame_pointer(&mut self.0, own);
    }

    /// Has the thread go on by returning from a host call.
    ///
    /// # Safety
    ///
    /// It is the frame of a host call on this thread, with only JIT code's frames below it.
    pub(crate) unsafe fn return_from(&mut self, host_call: usize) {
        registers::escape(&mut self.0, host_call);
    }
}

/// Would a load from this address succeed now, or a store to it? This changes `errno`.
pub(crate) fn is_accessible(address: usize, is_store: bool) -> bool {
    let (word, no_time) = (address & !3, libc::timespec { tv_sec: 0, tv_nsec: 0 });
    let (unused, or_zero) = (&0u32, libc::FUTEX_OP(libc::FUTEX_OP_OR, 0, libc::FUTEX_OP_CMP_LT, 0));
    // SAFETY: the kernel checks the address. It only reads the word, or atomically leaves it as it is.
    let status = unsafe {
        if is_store {
            let operation = libc::FUTEX_WAKE_OP | libc::FUTEX_PRIVATE_FLAG;
            libc::syscall(libc::SYS_futex, unused, operation, 0, 0usize, word, or_zero)
        } else {
            libc::syscall(libc::SYS_futex, word, libc::FUTEX_WAIT | libc::FUTEX_PRIVATE_FLAG, 0, &no_time)
        }
    };
    status >= 0 || io::Error::last_os_error().raw_os_error() != Some(libc::EFAULT)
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
