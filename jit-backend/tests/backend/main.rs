//! Compiles IR text with the back end alone, and runs it.

mod assembly;
mod atomics;
mod calls;
mod control;
mod heap;
mod integers;
mod limits;
mod memory;
mod processor;
mod program;
#[cfg(target_arch = "x86_64")]
mod sandbox;
mod unwinding;
