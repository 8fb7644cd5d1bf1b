//! A function's permanent front: its slot, and the stub that gives it a stable address.

use std::ops::{Deref, Range};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};

use jit_host_backend::{Code, Data, Target, stack_argument_bytes};
use jit_host_ir::{Align, Function, SymbolId, Types};
use parking_lot::Mutex;

use super::gate::{Gate, Switch};
use crate::host::Shared;
use crate::platform::stubs;
use crate::{Result, fork};

/// The words of one function that JIT code and the trampolines read.
#[repr(C, align(64))]
pub(crate) struct Slot {
    pub(crate) gate: Gate,
    /// The version of its definition, which code that has inlined it checks.
    pub(crate) version: AtomicU64,
    host: *const Shared,
    pub(crate) symbol: SymbolId,
    /// The bytes of arguments that it takes on the stack, rounded to keep the stack aligned.
    pub(crate) stack_bytes: AtomicU32,
    /// Set once handles may no longer call it.
    pub(crate) closed: AtomicBool,
    pub(crate) has_safepoints: bool,
    /// Set once its address may be held where no IR shows it.
    pub(crate) is_exposed: AtomicBool,
    /// Set once it has been compiled as a [signal handler](crate::signal_handlers).
    pub(crate) is_ready_for_signals: AtomicBool,
    /// Held while its first code is compiled, so that threads do not repeat each other's work.
    pub(crate) compiling: Mutex<()>,
}

impl Slot {
    /// The `stack_bytes` of a function that takes any number of arguments.
    pub(crate) const VARIADIC: u32 = u32::MAX;

    /// The host, for a thread that has come through this slot's stub.
    pub(crate) fn host(&self) -> &Shared {
        // SAFETY: a host is freed only when no thread is in its code. See `Owner::drop`.
        unsafe { &*self.host }
    }

    pub(crate) fn is_closed(&self) -> bool {
        self.closed.load(Relaxed)
    }

    pub(crate) fn set_signature(&self, types: &Types, function: &Function) {
        let bytes = stack_argument_bytes(types, function).map(|bytes| bytes.next_multiple_of(16));
        self.stack_bytes.store(bytes.unwrap_or(Self::VARIADIC), Relaxed);
    }
}

/// The slots and stubs of functions that arrived together.
struct Table {
    slots: Data,
    _stubs: Code,
    /// Where the table of stubs starts in that code.
    start: usize,
    bridges: Mutex<Vec<Code>>,
}

/// A handle to one function's slot and stub, which it keeps alive.
#[derive(Clone)]
pub(crate) struct Entry {
    table: Arc<Table>,
    index: usize,
}

impl Entry {
    /// An entry without code for each of these functions, whose address has to be so aligned.
    pub(crate) fn for_each(host: &Shared, functions: &[(SymbolId, Function, Align)]) -> Result<Vec<Self>> {
        let is_usual = |align: Align| align.bytes() <= stubs::ALIGN as u64;
        let mut entries = Vec::with_capacity(functions.len());
        for together in functions.chunk_by(|a, b| is_usual(a.2) && is_usual(b.2)) {
            entries.extend(Self::in_one_table(host, together)?);
        }
        Ok(entries)
    }

    /// The first function gets its alignment, and the others that of any stub.
    fn in_one_table(host: &Shared, functions: &[(SymbolId, Function, Align)]) -> Result<Vec<Self>> {
        let slots = host.data(functions.len() * size_of::<Slot>(), align_of::<Slot>())?;
        let addresses = (0..functions.len()).map(|index| slots.address() + index * size_of::<Slot>());
        let align = (functions[0].2.bytes() as usize).max(stubs::ALIGN);
        let size = (functions.len() + 1) * stubs::SIZE + align - stubs::ALIGN;
        let start_in = |code: usize| (code + stubs::SIZE).next_multiple_of(align) - stubs::SIZE;
        let write = |code, bytes: &mut [u8]| {
            let start = start_in(code);
            stubs::write_table(start, &mut bytes[start - code..], !host.config.sealed, addresses.clone())
        };
        let stubs = host.making_room(|| host.heap.raw_code(size, write))?;
        let table = Arc::new(Table {
            slots,
            start: start_in(stubs.address()),
            _stubs: stubs,
            bridges: Mutex::default(),
        });
        let make = |(index, (symbol, function, _)): (usize, &(SymbolId, Function, Align))| {
            let entry = Self { table: Arc::clone(&table), index };
            let slot = Slot {
                gate: Gate::new(entry.stub() + stubs::DETOUR),
                version: AtomicU64::new(0),
                host: host.this.here().as_ptr(),
                symbol: *symbol,
                stack_bytes: AtomicU32::new(0),
                closed: AtomicBool::new(false),
                has_safepoints: !host.config.sealed,
                is_exposed: AtomicBool::new(false),
                is_ready_for_signals: AtomicBool::new(false),
                compiling: Mutex::new(()),
            };
            slot.set_signature(&host.types, function);
            // SAFETY: the table has room for this slot, aligned, and nobody else knows of it yet.
            unsafe { (entry.slot_address() as *mut Slot).write(slot) };
            entry
        };
        Ok(functions.iter().enumerate().map(make).collect())
    }

    /// What its slot must hold for calls to reach this address, which may be that of native code.
    pub(crate) fn way_to(&self, address: usize, stack_bytes: u32) -> Result<usize> {
        let (host, _busy) = (self.host(), fork::postpone());
        if !self.has_safepoints || host.heap.code_range().contains(&address) {
            return Ok(address);
        }
        let bytes = stubs::bridge(address, stack_bytes);
        let bridge =
            host.making_room(|| host.heap.raw_code(bytes.len(), |_, to| to.copy_from_slice(&bytes)))?;
        Ok(self.table.bridges.lock().push_mut(bridge).address())
    }

    fn stub(&self) -> usize {
        self.table.start + (self.index + 1) * stubs::SIZE
    }

    pub(crate) fn slot_address(&self) -> usize {
        self.table.slots.address() + self.index * size_of::<Slot>()
    }

    /// The addresses of its stub, which code that refers to the function uses, and of its slot, which is all
    /// that a thread holds while it waits for the function's first code.
    pub(crate) fn ranges(&self) -> [Range<usize>; 2] {
        [(self.stub(), stubs::SIZE), (self.slot_address(), size_of::<Slot>())].map(|(at, size)| at..at + size)
    }

    /// The function's value as a pointer.
    pub(crate) fn address(&self) -> usize {
        self.stub()
    }

    pub(crate) fn target(&self) -> Target {
        Target::Function {
            address: self.address(),
            slot: self.slot_address(),
            jump: self.stub() + stubs::JUMP,
        }
    }

    /// Its part in a switch to this code.
    pub(crate) fn switch_to(&self, code: usize) -> Switch<'_> {
        Switch { gate: &self.gate, code, detour: self.stub() + stubs::DETOUR }
    }

    pub(crate) fn is(&self, slot: &Slot) -> bool {
        std::ptr::eq(&**self, slot)
    }
}

impl Deref for Entry {
    type Target = Slot;

    #[inline]
    fn deref(&self) -> &Slot {
        // SAFETY: the slot was written before this entry was handed out, and the table keeps its memory.
        unsafe { &*(self.slot_address() as *const Slot) }
    }
}
