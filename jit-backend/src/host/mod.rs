//! Everything that is particular to a processor or an operating system. Another of either is another folder
//! with the same exports.

mod linux;
mod x86_64;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use arch::abi::{passes_vectors_alike, stack_argument_bytes};
pub use arch::cpu::Cpu;
pub(crate) use arch::cpu::Features;
pub(crate) use arch::emit::{computes, emit, sliding, thunks};
pub(crate) use arch::*;
pub use os::debugger::DebuggerEntry;
pub(crate) use os::exceptions::{CallSite, Caught, Clause, Handlers, Pad, resume_unwinding};
pub(crate) use os::fork_sensor::Access;
pub use os::image::Image;
pub use os::libraries::Libraries;
pub(crate) use os::libraries::{Import, returns_twice, system_function};
pub(crate) use os::mapping::Mapping;
pub(crate) use os::memory::{HeapMemory, Sharing};
pub use os::thread_state::ThreadState;
pub(crate) use os::threads::{current_core, thread_stack};
pub(crate) use os::unwind::{SavedRegisters, Unwinder};
use {linux as os, x86_64 as arch};

/// Takes a lock that a forked child must be able to release. Nothing panics while it holds one.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
