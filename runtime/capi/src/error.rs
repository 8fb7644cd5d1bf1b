//! Errors as C sees them.

use std::ffi::{CString, c_char};
use std::sync::Arc;

use jit_host::{Error, FaultKind, ir};

use crate::{Text, jh_backtrace};

/// Why something was refused, or why a call did not return.
#[derive(Clone, Debug)]
pub struct jh_error {
    kind: jh_error_kind,
    message: CString,
    /// What the host gets back if a callback fails with it.
    cause: Option<Error>,
    backtrace: Option<Arc<jh_backtrace>>,
}

/// What an error is about. Later versions may add kinds.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub enum jh_error_kind {
    /// There is no error.
    JH_OK = 0,
    /// An argument is NULL, malformed or stale.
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
    /// The operating system, the code generator or a callback refused.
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

/// A fault's backtrace, which lives as long as the error. For any other error it is NULL, which has no frames.
#[unsafe(no_mangle)]
pub extern "C" fn jh_error_backtrace(error: Option<&jh_error>) -> Option<&jh_backtrace> {
    error?.backtrace.as_deref()
}

/// Makes an error of kind `JH_ERROR_SYSTEM`, for a callback to fail with.
#[unsafe(no_mangle)]
pub extern "C" fn jh_error_new(message: Text) -> Box<jh_error> {
    let failure = |message| Error::System(String::from_utf8_lossy(message).into()).into();
    message.as_bytes("message").map_or_else(|error| error, failure)
}

/// Frees an error.
#[unsafe(no_mangle)]
pub extern "C" fn jh_error_free(error: Option<Box<jh_error>>) {
    drop(error);
}

/// Frees text that the library has made.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jh_dispose_message(message: *mut c_char) {
    if !message.is_null() {
        // SAFETY: the caller passes what `message` has made.
        drop(unsafe { CString::from_raw(message) });
    }
}

pub(crate) fn c_string(text: &str) -> CString {
    CString::new(text.replace('\0', "\\0")).unwrap_or_default()
}

/// Text for C to keep.
pub(crate) fn message(text: &str) -> *mut c_char {
    c_string(text).into_raw()
}

impl jh_error {
    #[cold]
    pub(crate) fn argument(message: impl AsRef<str>) -> Box<Self> {
        let (kind, message) = (jh_error_kind::JH_ERROR_ARGUMENT, c_string(message.as_ref()));
        Box::new(Self { kind, message, cause: None, backtrace: None })
    }

    #[cold]
    pub(crate) fn null(parameter: &str) -> Box<Self> {
        Self::argument(format!("`{parameter}` is NULL"))
    }

    #[cold]
    pub(crate) fn null_among(what: &str) -> Box<Self> {
        Self::argument(format!("{what} is NULL"))
    }

    pub(crate) fn saying(mut self: Box<Self>, message: &str) -> Box<Self> {
        self.message = c_string(message);
        self
    }
}

impl From<Box<jh_error>> for Error {
    fn from(error: Box<jh_error>) -> Self {
        error.cause.unwrap_or_else(|| Self::System(error.message.to_string_lossy().into()))
    }
}

impl From<ir::Error> for Box<jh_error> {
    fn from(error: ir::Error) -> Self {
        Error::Ir(error).into()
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
            Error::BadStack(_) => JH_ERROR_ARGUMENT,
            Error::Panicked(_) => JH_ERROR_PANIC,
            _ => JH_ERROR_REFUSED,
        };
        let frames = if let Error::Fault(fault) = &error { Some(&fault.backtrace) } else { None };
        let backtrace = frames.map(|frames| Arc::new(jh_backtrace::new(frames)));
        Box::new(jh_error { kind, message: c_string(&error.to_string()), cause: Some(error), backtrace })
    }
}
