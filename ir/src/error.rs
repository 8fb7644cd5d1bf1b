//! What can go wrong while reading, checking or moving IR.

use crate::{Diagnostic, Inst, Name};

/// The result of an operation on IR.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why an operation on IR was refused.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// Something is wrong at one place in a text.
    #[error("{0}")]
    Text(Box<Diagnostic>),

    /// A file cannot be read, or what it holds is not a sound module.
    #[error("{file}: {message}")]
    Input {
        /// The name of the file.
        file: Name,
        /// What is wrong.
        message: String,
    },

    /// No symbol has this name.
    #[error("there is no symbol named @{0}")]
    NoSuchSymbol(Name),

    /// The verifier found a rule broken.
    #[error("in @{symbol}: {message}")]
    Invalid {
        /// The symbol that breaks it.
        symbol: Name,
        /// The instruction of its body that does, if there is one.
        inst: Option<Inst>,
        /// What is wrong.
        message: String,
    },

    /// A file could not be written.
    #[error("cannot write {}: {cause}", path.display())]
    Save {
        /// Where it was to go.
        path: std::path::PathBuf,
        /// What stood in the way.
        cause: std::sync::Arc<std::io::Error>,
    },

    /// The name is taken.
    #[error("@{0} is already declared")]
    DuplicateSymbol(Name),

    /// A body was needed, and the symbol is a declaration or not a function.
    #[error("@{0} is not a function with a body")]
    NoBody(Name),

    /// A symbol cannot be the same thing as the one of its name that is there already.
    #[error("@{symbol} does not match the symbol of that name that is there already: {reason}")]
    Mismatch {
        /// The symbol's name.
        symbol: Name,
        /// How the two differ.
        reason: String,
    },

    /// Two inputs of a link disagree.
    #[error("{what}: in {first} and in {second}")]
    Conflict {
        /// What they disagree about.
        what: String,
        /// The name of the earlier one.
        first: Name,
        /// The name of the later one.
        second: Name,
    },

    /// What was asked cannot be done, for this reason.
    #[error("{0}")]
    Refused(String),

    /// A value map or a materializer asked for something impossible.
    #[error("the move is impossible: {0}")]
    BadMapping(&'static str),

    /// Two modules whose types live in different contexts met.
    #[error("the modules have different type contexts; clone one into the other's context first")]
    ContextMismatch,
}
