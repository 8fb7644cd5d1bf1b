//! Everything that is particular to a processor or an operating system. Another of either is another folder
//! with the same exports.

#[cfg(not(all(
    any(target_arch = "x86_64", target_arch = "aarch64"),
    target_endian = "little",
    target_os = "linux"
)))]
compile_error!("jit-host generates code only for Linux on x86-64 and AArch64");

#[cfg(target_arch = "aarch64")]
mod aarch64;
mod linux;
#[cfg(target_arch = "x86_64")]
mod x86_64;

use std::ops::Range;
use std::sync::{Mutex, MutexGuard, PoisonError};

#[cfg(target_arch = "aarch64")]
use aarch64 as arch;
pub use arch::abi::passes_vectors_alike;
pub use arch::cpu::Cpu;
pub(crate) use arch::cpu::Features;
pub(crate) use arch::*;
use linux as os;
pub use os::debugger::DebuggerEntry;
pub use os::exceptions::before_unwinding;
pub(crate) use os::exceptions::{CallSite, Caught, Clause, Handlers, Pad, resume_unwinding};
pub(crate) use os::fork_sensor::Access;
pub use os::image::Image;
pub use os::libraries::Libraries;
pub(crate) use os::libraries::{Import, returns_twice, system_function};
pub(crate) use os::mapping::Mapping;
pub use os::mapping::page_size;
pub(crate) use os::memory::{HeapMemory, Sharing};
pub(crate) use os::objects::{address_in_object, own_identity, place_in_object};
pub use os::routines::is_in_frameless_routine;
pub(crate) use os::routines::{routine, write_trampoline};
pub use os::thread_state::ThreadState;
pub use os::threads::thread_stack_from_kernel;
pub(crate) use os::threads::{current_core, thread_stack};
pub(crate) use os::unwind::{SavedRegisters, Unwinder, frame_opened};
#[cfg(target_arch = "x86_64")]
use x86_64 as arch;

use crate::legalize::{Legal, Statements};
use crate::{Compiled, Effort, Linker, Source};

/// A second code generator, which gives up on what it does not take. The range is that of the heap.
pub(crate) type Emitter =
    fn(&Source, Legal, &Statements, &dyn Linker, Range<usize>, (Features, Effort)) -> Option<Compiled>;

/// A return address from a native frame, without the signature that some processors put in its high bits.
#[inline]
pub fn without_signature(address: usize) -> usize {
    address & address_mask()
}

/// Takes a lock that a forked child must be able to release. Nothing panics while it holds one.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
