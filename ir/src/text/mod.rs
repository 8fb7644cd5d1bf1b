//! LLVM IR as text.

mod print;
pub(crate) mod read;

/// With a number after it, marks a second body under one struct name. The reader removes it.
pub(crate) const SECOND_BODY_SUFFIX: &str = ".jit-host.";
