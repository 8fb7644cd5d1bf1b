//! The heap of code and data: who owns which addresses, and when they may be used again.
//!
//! Everything lies in one reservation under 2 GB, so any two places in it are within a 32-bit
//! distance. When code may be dropped is the caller's to know.

mod arena;
mod install;
mod ranges;

use std::fmt;
use std::ops::Range;
use std::sync::{Arc, Mutex};

use arena::{Arena, Space, Supply};

use crate::host::{self, CODE_GRANULE, CodePages, Reservation, SavedRegisters, Unwinder};
use crate::{CodeMap, CoreRef, Error, PerCore, Result};

const DATA_GRANULE: usize = 8;

/// Memory for code and for the data that it names. Clones are handles to one heap, which is unmapped
/// when the last handle and the last allocation are gone.
///
/// ```
/// let heap = jit_host_backend::Heap::new(None)?;
/// let code = heap.raw_code(6, |_, bytes| bytes.copy_from_slice(&[0xb8, 42, 0, 0, 0, 0xc3]))?;
/// // SAFETY: the bytes are `mov eax, 42; ret`.
/// let answer: extern "C" fn() -> i32 = unsafe { std::mem::transmute(code.address()) };
/// assert_eq!(answer(), 42);
/// # Ok::<(), jit_host_backend::Error>(())
/// ```
#[derive(Clone)]
pub struct Heap {
    shared: Arc<Shared>,
    arenas: Arc<PerCore<CoreRef<Arena>>>,
}

struct Shared {
    // It describes the memory, so it is dropped first.
    unwinder: Unwinder,
    memory: Reservation,
    code: Mutex<Supply>,
    data: Mutex<Supply>,
    code_limit: usize,
}

impl Heap {
    /// An empty heap that holds at most `code_limit` bytes of code at a time, or 512 MB.
    pub fn new(code_limit: Option<usize>) -> Result<Self> {
        let memory = Reservation::new().map_err(Error::system("map the code heap"))?;
        let code_limit = code_limit.unwrap_or(usize::MAX).min(memory.code().len());
        let shared = Arc::new(Shared {
            unwinder: Unwinder::new(&memory),
            code: Mutex::new(Supply::new(memory.code(), code_limit - code_limit % CODE_GRANULE)),
            data: Mutex::new(Supply::new(memory.data(), memory.data().len())),
            code_limit,
            memory,
        });
        Ok(Self { arenas: Arc::new(PerCore::counted(|| Arena::new(&shared))), shared })
    }

    /// Zeroed, writable memory.
    pub fn data(&self, size: usize, align: usize) -> Result<Data> {
        let (arena, range) = self
            .allocate(
                |arena| &arena.data,
                &self.shared.data,
                footprint(size, DATA_GRANULE),
                align.max(DATA_GRANULE),
            )
            .ok_or(Error::OutOfDataMemory { size })?;
        Ok(Data { arena, range })
    }

    /// Code that `write` fills in, given the address at which it will run.
    ///
    /// An exception can unwind through it if it keeps a frame pointer and changes no other callee-saved
    /// register.
    pub fn raw_code(&self, size: usize, write: impl FnOnce(usize, &mut [u8])) -> Result<Code> {
        let code = self.allocate_code(size, SavedRegisters::default())?;
        // SAFETY: the range was just allocated, so nothing else reads, writes or runs it.
        write(code.address(), unsafe { &mut *self.shared.memory.writable(code.range()) });
        Ok(code)
    }

    fn allocate_code(&self, size: usize, saved: SavedRegisters) -> Result<Code> {
        let (arena, range) = self
            .allocate(|arena| &arena.code, &self.shared.code, footprint(size, CODE_GRANULE), CODE_GRANULE)
            .ok_or(Error::OutOfCodeMemory { limit: self.shared.code_limit })?;
        self.shared.unwinder.describe(range.clone(), saved);
        Ok(Code { arena, start: range.start, size, map: None, has_handlers: false })
    }

    fn allocate<S: Space>(
        &self,
        space: impl Fn(&Arena) -> &Mutex<S>,
        supply: &Mutex<Supply>,
        size: usize,
        align: usize,
    ) -> Option<(CoreRef<Arena>, Range<usize>)> {
        let own = self.arenas.here();
        if let Some(range) = host::lock(space(own)).allocate(size, align, supply) {
            return Some((Arc::clone(own), range));
        }
        // The room may lie idle in the arenas. They stay locked, so that none draws it out again first.
        let mut all: Vec<_> = self.arenas.iter().map(|arena| (arena, host::lock(space(arena)))).collect();
        all.iter_mut().for_each(|(_, space)| space.surrender(supply));
        let (_, space) = all.iter_mut().find(|(arena, _)| Arc::ptr_eq(arena, own))?;
        Some((Arc::clone(own), space.allocate(size, align, supply)?))
    }

    /// Every address of the heap's code and data.
    pub fn range(&self) -> Range<usize> {
        self.shared.memory.code().start..self.shared.memory.data().end
    }

    /// The addresses at which the heap puts code.
    pub fn code_range(&self) -> Range<usize> {
        self.shared.memory.code()
    }

    /// The bytes that code takes up now, padding included.
    pub fn code_bytes_live(&self) -> usize {
        // Room moves between arenas, so it could be counted twice unless all stand still.
        let all: Vec<_> = self.arenas.iter().map(|arena| host::lock(&arena.code)).collect();
        all.iter().map(|code| code.live).sum()
    }

    /// The bytes of all the code that was ever dropped.
    pub fn code_bytes_freed(&self) -> usize {
        self.arenas.iter().map(|arena| host::lock(&arena.code).freed).sum()
    }

    /// Locks the heap and copies its code, which a forked child would otherwise share with its parent.
    /// After `fork`, the parent drops the guard and the child calls [`ForkGuard::in_child`].
    pub fn prepare_fork(&self) -> Result<ForkGuard<'_>> {
        let Shared { unwinder, memory, code, data, .. } = &*self.shared;
        let arenas = self.arenas.iter().map(|arena| (host::lock(&arena.code), host::lock(&arena.data)));
        let (arenas, code): (Vec<_>, _) = (arenas.collect(), host::lock(code));
        let copy = memory.copy_code(code.top()).map_err(Error::system("copy the code heap"))?;
        Ok(ForkGuard { memory, copy, _locks: Box::new((arenas, code, host::lock(data), unwinder.lock())) })
    }
}

fn footprint(size: usize, granule: usize) -> usize {
    size.max(1).checked_next_multiple_of(granule).unwrap_or(usize::MAX)
}

/// Keeps a heap still across `fork`.
pub struct ForkGuard<'a> {
    memory: &'a Reservation,
    copy: CodePages,
    _locks: Box<dyn Held + 'a>,
}

trait Held {}
impl<T> Held for T {}

impl ForkGuard<'_> {
    /// Gives the child its own code, and unlocks the heap.
    pub fn in_child(self) -> Result<()> {
        self.memory.map_code(self.copy).map_err(Error::system("map the code heap"))
    }
}

/// Writable memory in a heap. Dropping it gives the memory back.
pub struct Data {
    arena: CoreRef<Arena>,
    range: Range<usize>,
}

impl Data {
    /// Where it starts.
    pub fn address(&self) -> usize {
        self.range.start
    }

    /// Its addresses, padding included.
    pub fn range(&self) -> Range<usize> {
        self.range.clone()
    }
}

impl Drop for Data {
    fn drop(&mut self) {
        let Arena { heap, data, .. } = &**self.arena;
        // SAFETY: the range is this value's own.
        unsafe { heap.memory.zero(self.range()) };
        host::lock(data).free(self.range(), &heap.data);
    }
}

/// Executable memory in a heap. Dropping it overwrites it with traps, so no thread may still be inside.
pub struct Code {
    arena: CoreRef<Arena>,
    start: usize,
    size: usize,
    map: Option<Arc<CodeMap>>,
    has_handlers: bool,
}

impl Code {
    /// Where it starts.
    pub fn address(&self) -> usize {
        self.start
    }

    /// Its addresses.
    pub fn range(&self) -> Range<usize> {
        self.start..self.start + self.size
    }

    /// What is known about each offset. Raw code has no map.
    pub fn map(&self) -> Option<&Arc<CodeMap>> {
        self.map.as_ref()
    }
}

impl Drop for Code {
    fn drop(&mut self) {
        let Arena { heap, code, .. } = &**self.arena;
        if self.has_handlers {
            heap.unwinder.remove_handlers(self.start);
        }
        // SAFETY: the range is this value's own.
        unsafe { &mut *heap.memory.writable(self.range()) }.fill(host::TRAP_BYTE);
        host::lock(code).free(self.start..self.start + footprint(self.size, CODE_GRANULE), &heap.code);
    }
}

impl fmt::Debug for Heap {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "Heap({:#x?})", self.range())
    }
}

impl fmt::Debug for Data {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "Data({:#x?})", self.range)
    }
}

impl fmt::Debug for Code {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "Code({:#x?})", self.range())
    }
}
