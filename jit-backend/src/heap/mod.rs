//! The heap of code and data: who owns which addresses, and when they may be used again.
//!
//! Everything lies in one range under 2 GB, so any two places in it are within a 32-bit distance. Only
//! large data for which that has no room lies elsewhere. When code may be dropped is the caller's to know.

mod arena;
mod install;
mod ranges;
mod relocator;

use std::fmt;
use std::ops::Range;
use std::sync::{Arc, Mutex};

use arena::{Arena, Space, Supply};

use crate::host::{self, Access, CODE_GRANULE, HeapMemory, Mapping, SavedRegisters, Sharing, Unwinder};
use crate::{CodeMap, CoreRef, Error, PerCore, Result};

const DATA_GRANULE: usize = 8;
/// Data of this size may have a mapping of its own.
const LARGE_DATA_BYTES: usize = 16 << 20;

/// Memory for code and for the data that it names. Clones are handles to one heap, which is unmapped
/// when the last handle and the last allocation are gone.
///
/// ```
/// let heap = jit_host_backend::Heap::new(None)?;
/// let mut data = heap.data(100, 8)?;
/// data.bytes_mut()[0] = 42;
/// assert!(heap.range().contains(&data.address()));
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
    memory: HeapMemory,
    code: Mutex<Supply>,
    data: Mutex<Supply>,
    code_limit: usize,
}

impl Heap {
    /// An empty heap that holds at most `code_limit` bytes of code at a time, or as much as calls can span.
    pub fn new(code_limit: Option<usize>) -> Result<Self> {
        Self::with_sharing(Sharing::Twins, code_limit)
    }

    /// The same with code in which a debugger can set breakpoints. It is writable where it runs.
    pub fn debuggable(code_limit: Option<usize>) -> Result<Self> {
        Self::with_sharing(Sharing::Private, code_limit)
    }

    fn with_sharing(sharing: Sharing, code_limit: Option<usize>) -> Result<Self> {
        let memory = HeapMemory::new(sharing).map_err(Error::system("map the code heap"))?;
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
        let (bytes, align) = (footprint(size, DATA_GRANULE), align.max(DATA_GRANULE));
        self.near_data(bytes, align).or_else(|| far_data(bytes, align)).ok_or(Error::OutOfDataMemory { size })
    }

    fn near_data(&self, size: usize, align: usize) -> Option<Data> {
        let (arena, range) = self.allocate(|arena| &arena.data, size, align)?;
        if self.shared.memory.map_data(range.end).is_err() {
            host::lock(&arena.data).free(range, &self.shared);
            return None;
        }
        Some(Data { source: Source::Arena(arena), range })
    }

    /// Code that `write` fills in, given the address at which it will run. It must not use the heap.
    ///
    /// An exception can unwind through it if it keeps a frame pointer and changes no other callee-saved
    /// register.
    pub fn raw_code(&self, size: usize, write: impl FnOnce(usize, &mut [u8])) -> Result<Code> {
        Ok(self.new_code((size, CODE_GRANULE), SavedRegisters::default(), write)?.0)
    }

    /// Allocates code, and has `write` fill it in, given its address.
    fn new_code<T>(
        &self,
        (size, align): (usize, usize),
        saved: SavedRegisters,
        write: impl FnOnce(usize, &mut [u8]) -> T,
    ) -> Result<(Code, T)> {
        let Shared { memory, unwinder, code_limit, .. } = &*self.shared;
        let (arena, range) = self
            .allocate(|arena| &arena.code, footprint(size, CODE_GRANULE), align)
            .ok_or(Error::OutOfCodeMemory { limit: *code_limit })?;
        let start = range.start;
        // SAFETY: the range was just allocated and mapped.
        let written = memory.map_code(range.end).and_then(|()| unsafe {
            memory.write_code(start..start + size, Access::Append, |bytes| write(start, bytes))
        });
        match written {
            Ok(outcome) => {
                unwinder.describe(range, saved);
                Ok((Code { arena, start, size, map: None, has_handlers: false }, outcome))
            }
            Err(cause) => {
                host::lock(&arena.code).give_back(range, &self.shared);
                Err(Error::system("map memory for code")(cause))
            }
        }
    }

    fn allocate<S: Space>(
        &self,
        space: impl Fn(&Arena) -> &Mutex<S>,
        size: usize,
        align: usize,
    ) -> Option<(CoreRef<Arena>, Range<usize>)> {
        let (own, heap) = (self.arenas.here(), &*self.shared);
        if let Some(range) = host::lock(space(own)).allocate(size, align, heap) {
            return Some((Arc::clone(own), range));
        }
        // The room may lie idle in the arenas. They stay locked, so that none draws it out again first.
        let mut all: Vec<_> = self.arenas.iter().map(|arena| (arena, host::lock(space(arena)))).collect();
        for (_, space) in &mut all {
            space.surrender(heap);
        }
        let (_, space) = all.iter_mut().find(|(arena, _)| Arc::ptr_eq(arena, own))?;
        Some((Arc::clone(own), space.allocate(size, align, heap)?))
    }

    /// Every address of the heap's code, and of the data within a 32-bit distance of it.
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

    /// Keeps all threads from [installing](Self::install) code, which reads the process's environment, until this is dropped.
    pub fn pause_installing(&self) -> impl Sized + '_ {
        self.shared.memory.lock()
    }

    /// Locks the heap, so that a forked child finds no lock held. After `fork`, the parent drops the guard and the
    /// child calls [`ForkGuard::in_child`]. Each copies the code when it is about to change what the other may run.
    pub fn prepare_fork(&self) -> Result<ForkGuard<'_>> {
        let Shared { unwinder, memory, code, data, .. } = &*self.shared;
        let arenas = self.arenas.iter().map(|arena| (host::lock(&arena.code), host::lock(&arena.data)));
        let arenas: Vec<_> = arenas.collect();
        let locks = (arenas, host::lock(code), host::lock(data), memory.lock(), unwinder.lock());
        memory.restrict(Access::Append);
        Ok(ForkGuard { memory, _locks: Box::new(locks) })
    }
}

fn far_data(size: usize, align: usize) -> Option<Data> {
    if size < LARGE_DATA_BYTES {
        return None;
    }
    let mapping = Mapping::new(size.checked_add(align)?).ok()?;
    let start = mapping.range().start.next_multiple_of(align);
    Some(Data { source: Source::Own { _mapping: mapping }, range: start..start + size })
}

fn footprint(size: usize, granule: usize) -> usize {
    size.max(1).checked_next_multiple_of(granule).unwrap_or(usize::MAX)
}

/// Keeps a heap still across `fork`.
pub struct ForkGuard<'a> {
    memory: &'a HeapMemory,
    _locks: Box<dyn Held + 'a>,
}

trait Held {}
impl<T> Held for T {}

impl ForkGuard<'_> {
    /// Leaves the code's pages to the parent, and unlocks the heap. In any other process, this only costs a copy.
    pub fn in_child(self) -> Result<()> {
        self.memory.restrict(Access::Read);
        Ok(())
    }
}

/// Writable memory in a heap. Dropping it gives the memory back.
pub struct Data {
    source: Source,
    range: Range<usize>,
}

enum Source {
    Arena(CoreRef<Arena>),
    Own { _mapping: Mapping },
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

    /// Its content, to be filled in before any code that has its address runs.
    pub fn bytes_mut(&mut self) -> &mut [u8] {
        // SAFETY: the range is this value's own, and mapped. Whoever runs code that writes there vouches for that.
        unsafe { std::slice::from_raw_parts_mut(self.address() as *mut u8, self.range.len()) }
    }

    /// Its content, for code that changes it only by whole words.
    pub fn words(&self) -> &[std::sync::atomic::AtomicU64] {
        // SAFETY: the range is this value's own, mapped, and made of whole granules.
        unsafe { std::slice::from_raw_parts(self.address() as *const _, self.range.len() / DATA_GRANULE) }
    }
}

impl Drop for Data {
    fn drop(&mut self) {
        let Source::Arena(arena) = &self.source else { return };
        let Arena { heap, data, .. } = &***arena;
        // SAFETY: the range is this value's own.
        unsafe { heap.memory.zero(self.range()) };
        host::lock(data).free(self.range(), heap);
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
        let fill = |bytes: &mut [u8]| bytes.fill(host::TRAP_BYTE);
        // SAFETY: the range is this value's own. If it cannot be taken from a forked child, it stays in use.
        if unsafe { heap.memory.write_code(self.range(), Access::Overwrite, fill) }.is_ok() {
            host::lock(code).free(self.start..self.start + footprint(self.size, CODE_GRANULE), heap);
        }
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
