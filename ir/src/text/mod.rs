//! LLVM IR as text.

mod print;

/// With a number after it, marks a second body under one struct name. The reader removes it.
const SECOND_BODY_SUFFIX: &str = ".jit-host.";
