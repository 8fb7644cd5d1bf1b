//! The heap of code and data: who owns which addresses, and when they may be used again.
//!
//! Everything lies in one reservation under 2 GB, so any two places in it are within a 32-bit
//! distance. When code may be dropped is the caller's to know.

mod install;
mod ranges;

use std::fmt;
use std::ops::Range;
use std::sync::{Arc, Mutex, MutexGuard};

use crossbeam::utils::CachePadded;
use ranges::Ranges;

use crate::host::{self, CODE_GRANULE, CodePages, Reservation, SavedRegisters, Unwinder};
use crate::{CodeMap, Error, Result};

const DATA_GRANULE: usize = 8;

/// Dropped code waits until there is this much, since making it safe to reuse interrupts every core.
const QUARANTINE_BYTES: usize = 32 << 10;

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
pub struct Heap(Arc<Shared>);

struct Shared {
    // It describes the memory, so it is dropped first.
    unwinder: Unwinder,
    memory: Reservation,
    // A forked child unlocks these, which parking_lot's locks do not survive if a thread was waiting.
    code: CachePadded<Mutex<CodeSpace>>,
    data: CachePadded<Mutex<Ranges>>,
    code_limit: usize,
}

struct CodeSpace {
    ranges: Ranges,
    /// Dropped, but perhaps still in some core's pipeline.
    quarantine: Vec<Range<usize>>,
    quarantined_bytes: usize,
    live: usize,
    freed: usize,
}

impl Shared {
    /// Makes dropped code fit for reuse. Others may allocate meanwhile, since this waits for every core.
    fn release_quarantine(&self, mut space: MutexGuard<'_, CodeSpace>) -> MutexGuard<'_, CodeSpace> {
        let mut dropped = std::mem::take(&mut space.quarantine);
        space.quarantined_bytes = 0;
        drop(space);
        let is_safe = dropped.is_empty() || host::serialize_cores();
        dropped.sort_unstable_by_key(|range| range.start);
        let runs = dropped.chunk_by(|range, next| range.end == next.start);
        let runs = runs.map(|run| run[0].start..run[run.len() - 1].end);
        let mut space = host::lock(&self.code);
        if is_safe {
            runs.for_each(|run| space.ranges.free(run))
        } else {
            space.quarantine.extend(runs)
        }
        space
    }
}

impl Heap {
    /// An empty heap that holds at most `code_limit` bytes of code at a time, or 512 MB.
    pub fn new(code_limit: Option<usize>) -> Result<Self> {
        let memory = Reservation::new().map_err(Error::system("map the code heap"))?;
        let code = CodeSpace {
            ranges: Ranges::new(memory.code()),
            quarantine: Vec::new(),
            quarantined_bytes: 0,
            live: 0,
            freed: 0,
        };
        Ok(Self(Arc::new(Shared {
            unwinder: Unwinder::new(&memory),
            code: Mutex::new(code).into(),
            data: Mutex::new(Ranges::new(memory.data())).into(),
            code_limit: code_limit.unwrap_or(usize::MAX).min(memory.code().len()),
            memory,
        })))
    }

    /// Zeroed, writable memory.
    pub fn data(&self, size: usize, align: usize) -> Result<Data> {
        let rounded = size.max(1).checked_next_multiple_of(DATA_GRANULE);
        let range = rounded.and_then(|size| host::lock(&self.0.data).allocate(size, align.max(DATA_GRANULE)));
        Ok(Data { heap: self.clone(), range: range.ok_or(Error::OutOfDataMemory { size })? })
    }

    /// Code that `write` fills in, given the address at which it will run.
    ///
    /// An exception can unwind through it if it keeps a frame pointer and changes no other callee-saved
    /// register.
    pub fn raw_code(&self, size: usize, write: impl FnOnce(usize, &mut [u8])) -> Result<Code> {
        let code = self.allocate_code(size, SavedRegisters::default())?;
        // SAFETY: the range was just allocated, so nothing else reads, writes or runs it.
        write(code.address(), unsafe { &mut *self.0.memory.writable(code.range()) });
        Ok(code)
    }

    fn allocate_code(&self, size: usize, saved: SavedRegisters) -> Result<Code> {
        let (shared, rounded) = (&*self.0, footprint(size));
        let mut space = host::lock(&shared.code);
        let allocate = |space: &mut CodeSpace| {
            let fits = space.live.saturating_add(rounded) <= shared.code_limit;
            fits.then(|| space.ranges.allocate(rounded, CODE_GRANULE)).flatten()
        };
        let mut range = allocate(&mut space);
        if range.is_none() {
            space = shared.release_quarantine(space);
            range = allocate(&mut space);
        }
        let range = range.ok_or(Error::OutOfCodeMemory { limit: shared.code_limit })?;
        space.live += rounded;
        drop(space);
        shared.unwinder.describe(range.clone(), saved);
        Ok(Code { heap: self.clone(), start: range.start, size, map: None, has_handlers: false })
    }

    /// Every address of the heap's code and data.
    pub fn range(&self) -> Range<usize> {
        self.0.memory.code().start..self.0.memory.data().end
    }

    /// The addresses at which the heap puts code.
    pub fn code_range(&self) -> Range<usize> {
        self.0.memory.code()
    }

    /// The bytes that code takes up now, padding included.
    pub fn code_bytes_live(&self) -> usize {
        host::lock(&self.0.code).live
    }

    /// The bytes of all the code that was ever dropped.
    pub fn code_bytes_freed(&self) -> usize {
        host::lock(&self.0.code).freed
    }

    /// Locks the heap and copies its code, which a forked child would otherwise share with its parent.
    /// After `fork`, the parent drops the guard and the child calls [`ForkGuard::in_child`].
    pub fn prepare_fork(&self) -> Result<ForkGuard<'_>> {
        let locks = (self.0.unwinder.lock(), host::lock(&self.0.code), host::lock(&self.0.data));
        let copy =
            self.0.memory.copy_code(locks.1.ranges.top()).map_err(Error::system("copy the code heap"))?;
        Ok(ForkGuard { memory: &self.0.memory, copy, _locks: Box::new(locks) })
    }
}

fn footprint(code_size: usize) -> usize {
    code_size.max(1).checked_next_multiple_of(CODE_GRANULE).unwrap_or(usize::MAX)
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
    heap: Heap,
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
        // SAFETY: the range is this value's own.
        unsafe { self.heap.0.memory.zero(self.range()) };
        host::lock(&self.heap.0.data).free(self.range());
    }
}

/// Executable memory in a heap. Dropping it overwrites it with traps, so no thread may still be inside.
pub struct Code {
    heap: Heap,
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
        let (shared, size) = (&*self.heap.0, footprint(self.size));
        if self.has_handlers {
            shared.unwinder.remove_handlers(self.start);
        }
        // SAFETY: the range is this value's own.
        unsafe { &mut *shared.memory.writable(self.range()) }.fill(host::TRAP_BYTE);
        let mut space = host::lock(&shared.code);
        (space.live, space.freed) = (space.live - size, space.freed + size);
        space.quarantine.push(self.start..self.start + size);
        space.quarantined_bytes += size;
        if space.quarantined_bytes >= QUARANTINE_BYTES {
            drop(shared.release_quarantine(space));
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
