//! How the back end learns where symbols are.

use jit_host_ir::{Body, Inst, Intrinsic, Name, Op, SymbolId};

use crate::portable::Table;
use crate::{Result, Source, ThreadLocal};

/// Resolves the symbols of one module.
pub trait Linker {
    /// Where a symbol is.
    fn symbol(&self, symbol: SymbolId) -> Result<Target>;

    /// The number of a function's label 0. A block address is this plus its label, and fits in 32 bits.
    fn label_base(&self, function: SymbolId) -> Result<u64>;

    /// The address of the program's own external function of this name. As under a linker, it
    /// comes before the C library's wherever an instruction becomes a call.
    fn own_function(&self, _name: &str) -> Option<usize> {
        None
    }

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

    /// What the compiler puts before this linker to make portable code.
    #[doc(hidden)]
    fn table(&self) -> Option<&Table<'_>> {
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

/// LLVM makes no call for a transfer of a known length up to this, so a program's own `memcpy` may contain one.
const MOST_BYTES_WITHOUT_CALL: u64 = 512;

impl Source<'_> {
    /// The program's replacement for a library function. Within that itself, the instruction must not recurse.
    pub(crate) fn own_function(&self, linker: &dyn Linker, name: &str) -> Option<usize> {
        linker.own_function(name).filter(|_| self.name != name)
    }

    /// What to call for an `llvm.memcpy`, `llvm.memmove` or `llvm.memset` in the legal form of the body.
    pub(crate) fn transfer_routine(&self, linker: &dyn Linker, body: &Body, transfer: Inst) -> *const () {
        use Intrinsic::*;
        let op = body[transfer].op;
        let name = match op {
            Op::Intrinsic(Memset | MemsetInline) => "memset",
            Op::Intrinsic(Memmove) => "memmove",
            _ => "memcpy",
        };
        let is_call_natively = !matches!(op, Op::Intrinsic(MemcpyInline | MemsetInline))
            && body.as_u64(body.operands(transfer)[2]).is_none_or(|length| length > MOST_BYTES_WITHOUT_CALL);
        let own = is_call_natively.then(|| self.own_function(linker, name)).flatten();
        own.or_else(|| crate::host::system_function(name)).expect("this crate is linked to the three") as _
    }
}
