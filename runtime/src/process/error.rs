//! What can go wrong in a host.

use jit_host_backend as backend;
use jit_host_ir::Name;

use super::fault::Fault;

/// The result of an operation on a host.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a host refused, or why a call did not return. A refusal changes nothing.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// IR could not be read, verified or moved.
    #[error(transparent)]
    Ir(#[from] jit_host_ir::Error),

    /// Running code faulted.
    #[error("{0}")]
    Fault(Box<Fault>),

    /// Neither the program, the embedder nor a library defines the symbol.
    #[error("undefined symbol @{0}")]
    UndefinedSymbol(Name),

    /// A function or an initializer is valid IR that cannot run here. [`Problem::unsupported_in`](crate::Problem::unsupported_in) tells where.
    #[error("@{symbol} uses {construct}, which is unsupported")]
    Unsupported {
        /// The name of the function or the variable.
        symbol: Name,
        /// What is unsupported.
        construct: String,
    },

    /// The module was written for another machine.
    #[error("{module} is for {target}, and this host is {}", crate::sys::TRIPLE)]
    WrongTarget {
        /// The module's name.
        module: Name,
        /// Its target triple, or else its data layout.
        target: Name,
    },

    /// The work rests on a definition that has been replaced since it was read. Check it out again.
    #[error("@{0} has changed since this work began")]
    Stale(Name),

    /// The function is sealed, so it cannot be redefined.
    #[error("@{0} is sealed and cannot be redefined")]
    Sealed(Name),

    /// The symbol cannot be changed in this way.
    #[error("cannot change @{symbol}: {reason}")]
    Refused {
        /// The symbol's name.
        symbol: Name,
        /// Why not.
        reason: String,
    },

    /// A handle or a call does not fit the function's signature.
    #[error("@{function} has type {actual}, which is not {wanted}")]
    Signature {
        /// The function's name.
        function: Name,
        /// Its type, as IR text.
        actual: String,
        /// What was asked for.
        wanted: String,
    },

    /// The handle's function has been unloaded, or replaced by one with another signature. For a publication,
    /// a unit that it refers to is being unloaded.
    #[error("the function has been unloaded, or its signature has changed")]
    Unloaded,

    /// A unit cannot be unloaded while other IR refers to it.
    #[error("cannot unload: @{user} still refers to @{symbol}")]
    InUse {
        /// The unit's symbol.
        symbol: Name,
        /// What refers to it.
        user: Name,
    },

    /// Loaded code has constructors, and nothing may be called before they have run.
    #[error("constructors are waiting to run; run them first")]
    ConstructorsPending,

    /// Code in this host has no polls at which to stop.
    #[error("a sealed host can be interrupted only if it is configured as interruptible")]
    NotInterruptible,

    /// The world could not be stopped, or a stack could not be walked.
    #[error("cannot stop for a collector: {0}")]
    Unstoppable(String),

    /// The memory cannot serve as a coroutine's stack.
    #[error("cannot register the stack: {0}")]
    BadStack(String),

    /// The cap on code memory is reached.
    #[error("out of code memory: the limit is {limit} bytes")]
    OutOfCodeMemory {
        /// The cap, in bytes.
        limit: usize,
    },

    /// A callback of the embedder's, or an optimizer, panicked. The text is its message.
    #[error("panicked: {0}")]
    Panicked(String),

    /// The code generator or the operating system refused.
    #[error("{0}")]
    System(String),
}

impl Error {
    /// The error for a panic that was caught with this payload.
    pub fn from_panic(payload: &(dyn std::any::Any + Send)) -> Self {
        let message =
            payload.downcast_ref::<String>().map(String::as_str).or(payload.downcast_ref::<&str>().copied());
        Self::Panicked(message.unwrap_or("no message").to_owned())
    }

    /// Why a variable could not get its first value.
    pub(crate) fn in_initializer(variable: &Name, error: backend::Error) -> Self {
        match error {
            backend::Error::UnsupportedConstant(construct) => {
                Self::Unsupported { symbol: variable.clone(), construct }
            }
            other => other.into(),
        }
    }

    pub(crate) fn refused(symbol: &Name, reason: impl Into<String>) -> Self {
        Self::Refused { symbol: symbol.clone(), reason: reason.into() }
    }
}

impl From<backend::Error> for Error {
    fn from(error: backend::Error) -> Self {
        match error {
            backend::Error::Unsupported { function, construct, .. } => {
                Self::Unsupported { symbol: function, construct }
            }
            backend::Error::UndefinedSymbol(name) => Self::UndefinedSymbol(name),
            backend::Error::OutOfCodeMemory { limit } => Self::OutOfCodeMemory { limit },
            other => Self::System(other.to_string()),
        }
    }
}

/// Runs code that must not unwind any further, and turns its panic into an error.
pub(crate) fn contain<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    std::panic::catch_unwind(std::panic::AssertUnwindSafe(work))
        .unwrap_or_else(|payload| Err(Error::from_panic(&*payload)))
}
