//! A function's permanent front: its slot, and the stub that gives it a stable address.

use std::ops::{Deref, Range};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use jit_host_backend::{Code, Data, Target, stack_argument_bytes};
use jit_host_ir::{Align, Function, SymbolId, Types};
use parking_lot::Mutex;

use super::Slot;
use crate::host::Shared;
use crate::process::gate::Switch;
use crate::sys::arch::stubs;
use crate::{Result, fork};

#[derive(Default)]
pub(crate) struct Extra {
    /// Set once its address may be held where no IR shows it.
    pub(crate) is_exposed: AtomicBool,
    /// Held while its first code is compiled, so that threads do not repeat each other's work.
    pub(crate) compiling: Mutex<()>,
}

impl Drop for Table {
    fn drop(&mut self) {
        let slots = std::ptr::slice_from_raw_parts_mut(self.slots.address() as *mut Slot, self.extras.len());
        // SAFETY: each slot was written, and no entry is left.
        unsafe { slots.drop_in_place() };
    }
}

impl Slot {
    pub(crate) fn set_signature(&self, types: &Types, function: &Function) {
        let bytes = stack_argument_bytes(types, function).map(|bytes| bytes.next_multiple_of(16));
        self.stack_bytes.store(bytes.unwrap_or(Self::VARIADIC), Relaxed);
    }
}

/// The slots and stubs of functions that arrived together.
struct Table {
    slots: Data,
    extras: Box<[Extra]>,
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
            extras: functions.iter().map(|_| Extra::default()).collect(),
            start: start_in(stubs.address()),
            _stubs: stubs,
            bridges: Mutex::default(),
        });
        let make = |(index, (symbol, function, _)): (usize, &(SymbolId, Function, Align))| {
            let entry = Self { table: Arc::clone(&table), index };
            let slot = Slot {
                host: Some(Arc::clone(host.link.here())),
                symbol: *symbol,
                has_safepoints: !host.config.sealed,
                ..Slot::leading_to(entry.stub() + stubs::DETOUR)
            };
            slot.set_signature(&host.types, function);
            // SAFETY: the table has room for this slot, aligned, and nobody else knows of it yet.
            unsafe { (entry.slot_address() as *mut Slot).write(slot) };
            entry
        };
        Ok(functions.iter().enumerate().map(make).collect())
    }

    /// What its slot must hold for calls to reach this address, which may be that of native code.
    pub(crate) fn way_to(&self, host: &Shared, address: usize, stack_bytes: u32) -> Result<usize> {
        let _busy = fork::postpone();
        if !self.has_safepoints || host.heap.code_range().contains(&address) {
            return Ok(address);
        }
        let bytes = stubs::bridge(address, stack_bytes);
        let bridge =
            host.making_room(|| host.heap.raw_code(bytes.len(), |_, to| to.copy_from_slice(&bytes)))?;
        Ok(self.table.bridges.lock().push_mut(bridge).address())
    }

    pub(crate) fn extra(&self) -> &Extra {
        &self.table.extras[self.index]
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
