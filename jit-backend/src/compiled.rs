//! A function's machine code before it has an address, and what is known about each offset in it.

use std::ops::Range;
use std::sync::Arc;

use jit_host_ir::{Metadata, Name};

use crate::ThreadLocal;
use crate::host::{Handlers, SavedRegisters};

/// Machine code, ready to be [installed](crate::Heap::install) in the heap that it was compiled for.
pub struct Compiled {
    pub(crate) bytes: Vec<u8>,
    pub(crate) relocations: Vec<Relocation>,
    pub(crate) heap_start: usize,
    pub(crate) saved_registers: SavedRegisters,
    pub(crate) handlers: Option<Arc<Handlers>>,
    pub(crate) map: Arc<CodeMap>,
    pub(crate) listing: Option<Listing>,
}

/// A 32-bit field that is to hold the distance from itself to a place in the heap.
pub(crate) struct Relocation {
    pub offset: u32,
    /// The place, counted from the start of the heap.
    pub target: i64,
}

/// A compiled function as text.
#[derive(Clone, Debug)]
pub struct Listing {
    /// The IR that Cranelift was given.
    pub cranelift_ir: String,
    /// The machine instructions that it made.
    pub disassembly: String,
}

impl Compiled {
    /// The size of the code in bytes.
    pub fn size(&self) -> usize {
        self.bytes.len()
    }

    /// What is known about each offset in the code.
    pub fn map(&self) -> &Arc<CodeMap> {
        &self.map
    }

    /// The function as text, if it came from [`Compiler::compile_listed`](crate::Compiler::compile_listed) and
    /// did not bypass Cranelift.
    pub fn listing(&self) -> Option<&Listing> {
        self.listing.as_ref()
    }
}

/// Why an instruction faults on purpose.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Trap {
    /// `llvm.trap`, `llvm.debugtrap` or `llvm.ubsantrap`.
    Explicit,
    /// Control reached `unreachable`.
    Unreachable,
    /// An integer division by zero, or of the least value by -1.
    Division,
    /// `indirectbr` got a block address that is not among its targets.
    BadBlockAddress,
    /// There is no room for an `alloca`.
    StackOverflow,
}

/// The traps and source locations in one function's code. Looking one up neither locks nor allocates,
/// so a signal handler may.
#[derive(Debug, Default)]
pub struct CodeMap {
    pub(crate) traps: Box<[(u32, Trap)]>,
    pub(crate) locations: Box<[(Range<u32>, Metadata)]>,
    /// The code holds these by address.
    pub(crate) _thread_locals: Vec<ThreadLocal>,
}

impl CodeMap {
    /// The trap of the instruction that starts at this offset. A bad memory access has none.
    pub fn trap(&self, offset: usize) -> Option<Trap> {
        let found = self.traps.binary_search_by_key(&offset, |&(at, _)| at as usize).ok()?;
        Some(self.traps[found].1)
    }

    /// The `DILocation` of the instruction that covers this offset. For a return address, subtract 1.
    pub fn location(&self, offset: usize) -> Option<&Metadata> {
        let found = self.locations.partition_point(|(range, _)| range.end as usize <= offset);
        self.locations.get(found).filter(|(range, _)| range.start as usize <= offset).map(|(_, node)| node)
    }

    /// The source line of the instruction that covers this offset.
    pub fn line(&self, offset: usize) -> Option<u32> {
        self.location(offset)?.node().field("line")?.as_u64()?.try_into().ok()
    }

    /// The name of that line's file. Unlike the other lookups, this allocates.
    pub fn file(&self, offset: usize) -> Option<Name> {
        self.file_field(offset, "filename")
    }

    pub(crate) fn file_field(&self, offset: usize, label: &str) -> Option<Name> {
        let file = self.location(offset)?.child("scope")?.child("file")?;
        Some(String::from_utf8_lossy(file.node().field(label)?.as_bytes()?).into())
    }
}
