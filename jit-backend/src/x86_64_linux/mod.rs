//! Everything that is particular to x86-64 Linux. Another host is another folder with these exports.

pub(crate) mod abi;
mod debugger;
mod emit;
mod exceptions;
pub(crate) mod intrinsics;
mod libraries;
mod memory;
pub(crate) mod sse;
mod unwind;
pub(crate) mod x87;

use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};

pub use abi::stack_argument_bytes;
use cranelift_codegen::binemit::Reloc;
use cranelift_codegen::isa::OwnedTargetIsa;
use cranelift_codegen::settings::{self, Configurable};
pub use debugger::DebuggerEntry;
pub(crate) use emit::emit;
pub(crate) use exceptions::{CallSite, Clause, Handlers, Pad, resume_unwinding};
pub use libraries::Libraries;
pub(crate) use libraries::{Import, returns_twice, system_function};
pub(crate) use memory::thread_stack;
pub(crate) use memory::{CodePages, Reservation, current_core, serialize_cores};
pub(crate) use unwind::{SavedRegisters, Unwinder};

use crate::{Error, Result};

/// Code starts at a multiple of this, and takes up a multiple of it.
pub(crate) const CODE_GRANULE: usize = 32;

/// `int3`, which traps wherever it is entered.
pub(crate) const TRAP_BYTE: u8 = 0xcc;

/// How code refers to a place in its heap.
pub(crate) const NEAR_RELOCATION: Reloc = Reloc::X86PCRel4;

/// Cranelift's back end for this very processor.
pub(crate) fn isa() -> Result<&'static OwnedTargetIsa> {
    static ISA: LazyLock<Result<OwnedTargetIsa, String>> = LazyLock::new(detect);
    ISA.as_ref().map_err(Error::system("generate code for this processor"))
}

fn detect() -> Result<OwnedTargetIsa, String> {
    let mut flags = settings::builder();
    for (name, value) in [
        // Lowering relies on this: volatile accesses become plain ones, which nothing may merge or move.
        ("opt_level", "none"),
        ("enable_verifier", if cfg!(debug_assertions) { "true" } else { "false" }),
        ("preserve_frame_pointers", "true"),
        ("enable_llvm_abi_extensions", "true"),
        ("enable_probestack", "true"),
        ("probestack_strategy", "inline"),
    ] {
        flags.set(name, value).map_err(|error| error.to_string())?;
    }
    cranelift_native::builder()?.finish(settings::Flags::new(flags)).map_err(|error| error.to_string())
}

/// Takes a lock that a forked child must be able to release. Nothing panics while it holds one.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
