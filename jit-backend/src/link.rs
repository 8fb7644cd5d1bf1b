//! How the back end learns where symbols are.

use jit_host_ir::{Name, SymbolId};

use crate::{Result, ThreadLocal};

/// Resolves the symbols of one module.
pub trait Linker {
    /// Where a symbol is.
    fn symbol(&self, symbol: SymbolId) -> Result<Target>;

    /// The number of a function's label 0. A block address is this plus its label, and fits in 32 bits.
    fn label_base(&self, function: SymbolId) -> Result<u64>;

    /// A routine that preserves every register, to be called before native code that stands in for an instruction.
    fn stack_check(&self) -> Option<usize> {
        None
    }

    /// A C function that takes the address and the length of a text, and does not return. Code calls it on reaching
    /// something that was [deferred](crate::defer). Without one, such code is refused.
    fn refusal(&self) -> Option<usize> {
        None
    }

    /// What `jit_host.deoptimizer` gives. Without it, guards are refused.
    fn deoptimizer(&self) -> Option<usize> {
        None
    }
}

/// What a symbol stands for.
#[derive(Clone, Debug)]
pub enum Target {
    /// Data or native code, anywhere in the address space. A missing weak symbol is at 0.
    Address(usize),
    /// A function whose code may be replaced. Direct calls go through `slot` or `jump`.
    Function {
        /// Its stable address: its value as a pointer.
        address: usize,
        /// The address of a word that holds its current code.
        slot: usize,
        /// The address of a stub in the heap that jumps to what `slot` holds.
        jump: usize,
    },
    /// A variable of which each thread has its own.
    ThreadLocal(ThreadLocal),
    /// A declaration named `llvm.*`.
    Intrinsic(Name),
}
