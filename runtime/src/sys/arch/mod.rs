//! Stubs, trampolines, frames and the calling convention: what all processors share, and the way to the rest.

pub(crate) mod calls;
pub(crate) mod disassembly;
pub(crate) mod frames;
pub(crate) mod stubs;
pub(crate) mod trampolines;
