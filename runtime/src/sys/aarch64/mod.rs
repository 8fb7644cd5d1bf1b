//! The AArch64 processor.

pub(crate) mod calls;
pub(crate) mod decoding;
pub(crate) mod registers;
pub(crate) mod routines;
pub(crate) mod stubs;

/// The target triple of this host.
pub(crate) const TRIPLE: &str = "aarch64-unknown-linux-gnu";

/// What triples call it.
pub(super) const NAMES: [&str; 2] = ["aarch64", "arm64"];

/// The system call that does nothing but fork. There is only `clone`.
pub(crate) const FORK_CALL: Option<libc::c_long> = None;
