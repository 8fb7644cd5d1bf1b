//! x86-64: stubs, trampolines, frames and the calling convention.

pub(crate) mod calls;
pub(crate) mod disassembly;
pub(crate) mod frames;
pub(crate) mod stubs;
pub(crate) mod trampolines;
