//! What can go wrong while compiling, installing or linking.

use jit_host_ir::{Inst, Name};

/// The result of an operation of the back end.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why the back end refused.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The function is valid IR that cannot run here.
    #[error("@{function} uses {construct}, which is unsupported")]
    Unsupported {
        /// The function's name.
        function: Name,
        /// The instruction at fault, where there is one.
        inst: Option<Inst>,
        /// What is unsupported.
        construct: String,
    },

    /// A constant has no value that can be written to memory.
    #[error("a constant uses {0}, which is unsupported")]
    UnsupportedConstant(String),

    /// Nothing defines the symbol.
    #[error("undefined symbol @{0}")]
    UndefinedSymbol(Name),

    /// The heap's limit on code is reached.
    #[error("out of code memory: the limit is {limit} bytes")]
    OutOfCodeMemory {
        /// The limit, in bytes.
        limit: usize,
    },

    /// The heap has no room for more data.
    #[error("out of data memory: {size} more bytes do not fit")]
    OutOfDataMemory {
        /// The size that was asked for.
        size: usize,
    },

    /// A shared library could not be opened. The text is the dynamic loader's.
    #[error("cannot load {0}")]
    Library(String),

    /// The operating system or the processor lacks something.
    #[error("cannot {action}: {cause}")]
    System {
        /// What was tried.
        action: &'static str,
        /// Why it failed.
        cause: String,
    },

    /// Code generation failed: the function passes one of Cranelift's limits, or there is a bug.
    #[error("cannot compile @{function}: {cause}")]
    Codegen {
        /// The function's name.
        function: Name,
        /// What Cranelift said.
        cause: String,
    },
}

impl Error {
    pub(crate) fn system<E: ToString>(action: &'static str) -> impl Fn(E) -> Self {
        move |cause| Self::System { action, cause: cause.to_string() }
    }
}
