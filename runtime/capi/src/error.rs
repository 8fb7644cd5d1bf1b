//! Errors as C sees them.

use std::ffi::{CString, c_char};

use jit_host::{Error, FaultKind, ir};

/// Why something was refused, or why a call did not return.
pub struct jh_error {
    kind: jh_error_kind,
    message: CString,
}

/// What an error is about. Later versions may add kinds.
#[repr(C)]
#[derive(Clone, Copy)]
pub enum jh_error_kind {
    /// There is no error.
    JH_OK = 0,
    /// An argument is NULL or malformed.
    JH_ERROR_ARGUMENT = 1,
    /// A module cannot be read or is invalid, or does not fit the program.
    JH_ERROR_MODULE = 2,
    /// Nothing defines a symbol.
    JH_ERROR_UNDEFINED = 3,
    /// Valid IR cannot run on this host.
    JH_ERROR_UNSUPPORTED = 4,
    /// A call's arguments do not fit the function's type, or no handle can call a function of that type.
    JH_ERROR_SIGNATURE = 5,
    /// A prepared publication rests on something that has changed since.
    JH_ERROR_STALE = 6,
    /// The host cannot do that now: the function is sealed, say, or constructors have yet to run.
    JH_ERROR_REFUSED = 7,
    /// The function has been unloaded, or its signature has changed.
    JH_ERROR_UNLOADED = 8,
    /// The cap on code memory is reached.
    JH_ERROR_CODE_MEMORY = 9,
    /// The operating system or the code generator refused.
    JH_ERROR_SYSTEM = 10,
    /// The library has a bug, and panicked.
    JH_ERROR_PANIC = 11,
    /// Running code called `llvm.trap`.
    JH_FAULT_TRAP = 32,
    /// Running code reached `unreachable`.
    JH_FAULT_UNREACHABLE = 33,
    /// Running code divided an integer by zero, or the least one by -1.
    JH_FAULT_DIVISION = 34,
    /// Running code touched memory that it may not.
    JH_FAULT_BAD_ACCESS = 35,
    /// Running code used up the stack.
    JH_FAULT_STACK_OVERFLOW = 36,
    /// Running code was stopped by `jh_interrupt`.
    JH_FAULT_INTERRUPTED = 37,
    /// Running code faulted in another way.
    JH_FAULT_OTHER = 38,
    /// A guard failed in running code, and nothing handles that.
    JH_FAULT_DEOPTIMIZED = 39,
}

/// An error's kind, which for NULL is `JH_OK`.
#[unsafe(no_mangle)]
pub extern "C" fn jh_error_kind_of(error: Option<&jh_error>) -> jh_error_kind {
    error.map_or(jh_error_kind::JH_OK, |error| error.kind)
}

/// An error's text, which lives as long as the error. It shows the place in a module, or a fault's backtrace.
#[unsafe(no_mangle)]
pub extern "C" fn jh_error_message(error: Option<&jh_error>) -> *const c_char {
    error.map_or(c"no error", |error| &error.message).as_ptr()
}

/// Frees an error.
#[unsafe(no_mangle)]
pub extern "C" fn jh_error_free(error: Option<Box<jh_error>>) {
    drop(error);
}

impl jh_error {
    fn new(kind: jh_error_kind, message: &str) -> Box<Self> {
        Box::new(Self { kind, message: CString::new(message.replace('\0', "\\0")).unwrap_or_default() })
    }

    pub(crate) fn argument(message: impl AsRef<str>) -> Box<Self> {
        Self::new(jh_error_kind::JH_ERROR_ARGUMENT, message.as_ref())
    }
}

impl From<Error> for Box<jh_error> {
    fn from(error: Error) -> Self {
        use jh_error_kind::*;
        let kind = match &error {
            Error::Fault(fault) => match fault.kind {
                FaultKind::Trap | FaultKind::Breakpoint => JH_FAULT_TRAP,
                FaultKind::Unreachable => JH_FAULT_UNREACHABLE,
                FaultKind::Division => JH_FAULT_DIVISION,
                FaultKind::BadAccess { .. } => JH_FAULT_BAD_ACCESS,
                FaultKind::StackOverflow => JH_FAULT_STACK_OVERFLOW,
                FaultKind::Interrupted => JH_FAULT_INTERRUPTED,
                FaultKind::Deoptimized => JH_FAULT_DEOPTIMIZED,
                _ => JH_FAULT_OTHER,
            },
            Error::UndefinedSymbol(_) | Error::Ir(ir::Error::NoSuchSymbol(_)) => JH_ERROR_UNDEFINED,
            Error::Ir(_) => JH_ERROR_MODULE,
            Error::Unsupported { .. } | Error::WrongTarget { .. } => JH_ERROR_UNSUPPORTED,
            Error::Signature { .. } => JH_ERROR_SIGNATURE,
            Error::Stale(_) => JH_ERROR_STALE,
            Error::Unloaded => JH_ERROR_UNLOADED,
            Error::OutOfCodeMemory { .. } => JH_ERROR_CODE_MEMORY,
            Error::System(_) => JH_ERROR_SYSTEM,
            Error::Panicked(_) => JH_ERROR_PANIC,
            _ => JH_ERROR_REFUSED,
        };
        jh_error::new(kind, &error.to_string())
    }
}
