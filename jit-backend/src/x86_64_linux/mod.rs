//! Everything that is particular to x86-64 Linux. Another host is another folder with these exports.

pub(crate) mod abi;
mod cpu;
mod cpu_features;
mod debugger;
mod emit;
mod exceptions;
pub(crate) mod intrinsics;
mod libraries;
mod memory;
pub(crate) mod overflow;
pub(crate) mod segments;
pub(crate) mod sse;
pub(crate) mod support_table;
mod thread_state;
mod unwind;
pub(crate) mod x87;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use abi::{passes_vectors_alike, stack_argument_bytes};
pub(crate) use cpu::Features;
pub use cpu::{Cpu, VectorUnit};
use cranelift_codegen::binemit::Reloc;
pub use debugger::DebuggerEntry;
pub(crate) use emit::{computes, emit, sliding, thunks};
pub(crate) use exceptions::{CallSite, Caught, Clause, Handlers, Pad, resume_unwinding};
pub use libraries::Libraries;
pub(crate) use libraries::{Import, returns_twice, system_function};
pub(crate) use memory::thread_stack;
pub(crate) use memory::{CodePages, Reservation, current_core, serialize_cores};
pub use thread_state::ThreadState;
pub(crate) use unwind::{SavedRegisters, Unwinder};

/// Code starts at a multiple of this, and takes up a multiple of it.
pub(crate) const CODE_GRANULE: usize = 32;

/// `int3`, which traps wherever it is entered.
pub(crate) const TRAP_BYTE: u8 = 0xcc;

/// How code refers to a place in its heap.
pub(crate) const NEAR_RELOCATION: Reloc = Reloc::X86PCRel4;

/// Takes a lock that a forked child must be able to release. Nothing panics while it holds one.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
