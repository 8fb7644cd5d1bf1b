//! A function's permanent front: its slot, and the stub that gives it a stable address.

use std::ops::{Deref, Range};
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use jit_host_backend::{Code, Target, ghc_bridge, ghc_front, stack_argument_bytes, write_constant};
use jit_host_ir::{Align, Constant, Function, Symbol, SymbolId, Types};

use super::{Engine, Imports};
use crate::process::error::{Error, Result};
use crate::process::fork;
use crate::process::gate::Switch;
use crate::process::locks::Lock;
use crate::process::slot::{Slot, Slots};
use crate::sys::arch::stubs;

/// The slots and stubs of functions that arrived together.
struct Table {
    slots: Slots,
    _stubs: Code,
    /// Where the first stub is in that code.
    first: usize,
    /// The bytes of code before that stub, which stand between its function's convention and the inner one.
    front: usize,
    /// The prefix data before those.
    prefix: Box<[u8]>,
    bridges: Lock<Vec<Code>>,
    /// How many [`Claim`]s there are on its entries.
    claims: AtomicUsize,
}

/// A handle to one function's slot and stub, which it keeps alive.
#[derive(Clone)]
pub(crate) struct Entry {
    table: Arc<Table>,
    index: usize,
}

/// What a handle holds of its function. No census sees a handle's call of sealed code, so this keeps such code.
pub(crate) struct Claim(Entry);

impl Clone for Claim {
    fn clone(&self) -> Self {
        self.0.claim()
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        // Release: its calls have ended before their code is freed.
        self.0.table.claims.fetch_sub(1, Release);
    }
}

impl Engine {
    /// An entry without code for each of these functions.
    pub(crate) fn entries(&self, types: &Types, functions: &[(SymbolId, &Symbol)]) -> Result<Vec<Entry>> {
        let is_usual = |symbol: &Symbol| {
            alignment_of(symbol) <= stubs::ALIGN && prefix_of(symbol).is_none() && front_of(symbol).is_none()
        };
        let mut entries = Vec::with_capacity(functions.len());
        for together in functions.chunk_by(|(_, a), (_, b)| is_usual(a) && is_usual(b)) {
            let table = self.table(together, self.prefix_bytes(types, together[0].1)?)?;
            for (index, (_, symbol)) in together.iter().enumerate() {
                entries.push_mut(Entry { table: Arc::clone(&table), index }).set_signature(types, symbol);
            }
        }
        Ok(entries)
    }

    fn prefix_bytes(&self, types: &Types, symbol: &Symbol) -> Result<Box<[u8]>> {
        let Some(prefix) = prefix_of(symbol) else { return Ok(Box::default()) };
        let mut bytes = vec![0; types.layout(prefix.ty).map_or(0, |layout| layout.size as usize)];
        if !bytes.len().is_multiple_of(stubs::INSTRUCTION_ALIGN) {
            return Err(Error::refused(
                &symbol.name,
                "its prefix data does not end where an instruction can start",
            ));
        }
        write_constant(types, prefix, &mut bytes, &Imports::new(self, types))
            .map_err(|error| Error::in_initializer(&symbol.name, error))?;
        Ok(bytes.into())
    }

    /// Refuses a symbol that cannot take over this entry, whose address never changes.
    pub(crate) fn check_successor(&self, entry: &Entry, types: &Types, symbol: &Symbol) -> Result<()> {
        let prefix = self.prefix_bytes(types, symbol)?;
        let reason = if !entry.table.prefix.ends_with(&prefix) {
            "it has an address already, without that prefix data"
        } else if entry.has_front() != front_of(symbol).is_some() {
            "it has an address already, and only one of the two is `ghccc`"
        } else if !(entry.address() - prefix.len()).is_multiple_of(alignment_of(symbol)) {
            "it has an address already, which is not so aligned"
        } else {
            return Ok(());
        };
        Err(Error::refused(&symbol.name, reason))
    }

    /// The first function gets its alignment, which is that of its prefix data, and the others that of any stub.
    fn table(&self, functions: &[(SymbolId, &Symbol)], prefix: Box<[u8]>) -> Result<Arc<Table>> {
        let (count, has_safepoints) = (functions.len(), self.settings.has_safepoints());
        let has_polls = self.settings.has_polls();
        let memory = self.data(count * size_of::<Slot>(), align_of::<Slot>())?;
        let addresses = (0..count).map(|index| memory.address() + index * size_of::<Slot>());
        let align = alignment_of(functions[0].1).max(stubs::ALIGN);
        let before = [&prefix[..], front_of(functions[0].1).as_ref().map_or(&[][..], AsRef::as_ref)].concat();
        let size = (count + 1) * stubs::SIZE + before.len() + align - stubs::ALIGN;
        let start_in = |code: usize| (code + stubs::SIZE).next_multiple_of(align) - stubs::SIZE;
        let write = |code, bytes: &mut [u8]| {
            let start = start_in(code);
            stubs::write_table(start, &mut bytes[start - code..], &before, has_safepoints, addresses.clone())
        };
        let stubs = self.making_room(|| self.heap.raw_code(size, write))?;
        let (first, host) = (start_in(stubs.address()) + stubs::SIZE + before.len(), self.host.here());
        let slots = functions.iter().enumerate().map(|(index, &(symbol, _))| {
            let detour = first + index * stubs::SIZE + stubs::DETOUR;
            Slot {
                host: Some(Arc::clone(host)),
                symbol,
                has_safepoints,
                has_polls,
                ..Slot::leading_to(detour)
            }
        });
        Ok(Arc::new(Table {
            slots: Slots::new(memory, slots),
            _stubs: stubs,
            first,
            front: before.len() - prefix.len(),
            prefix,
            bridges: Lock::default(),
            claims: 0.into(),
        }))
    }

    /// What a slot must hold for calls to reach this address, which may be that of native code.
    pub(crate) fn way_to(&self, entry: &Entry, address: usize, stack_bytes: u32) -> Result<usize> {
        if self.heap.code_range().contains(&address) {
            return Ok(address + entry.table.front);
        }
        let bytes = match ghc_bridge(address) {
            Some(bytes) if entry.has_front() => bytes,
            _ if entry.has_safepoints => stubs::bridge(address, stack_bytes),
            _ => return Ok(address),
        };
        let _busy = fork::postpone();
        let bridge =
            self.making_room(|| self.heap.raw_code(bytes.len(), |_, to| to.copy_from_slice(&bytes)))?;
        Ok(entry.table.bridges.with(|bridges| bridges.push_mut(bridge).address()))
    }
}

fn alignment_of(symbol: &Symbol) -> usize {
    symbol.align.unwrap_or(Align::ONE).bytes() as usize
}

fn prefix_of(symbol: &Symbol) -> Option<&Constant> {
    symbol.as_function()?.prefix.as_ref()
}

fn front_of(symbol: &Symbol) -> Option<impl AsRef<[u8]> + use<>> {
    ghc_front(symbol.as_function()?)
}

impl Entry {
    /// Notes what its callers pass on the stack.
    pub(crate) fn set_signature(&self, types: &Types, symbol: &Symbol) {
        let bytes = match symbol.as_function() {
            Some(function) => stack_argument_bytes(types, function),
            None => stack_argument_bytes(types, &Function::new(symbol.value_type())),
        };
        self.stack_bytes.store(bytes.map_or(Slot::VARIADIC, |bytes| bytes.next_multiple_of(16)), Relaxed);
    }

    /// The first must be made while the program is read, and has the function.
    pub(crate) fn claim(&self) -> Claim {
        self.table.claims.fetch_add(1, Relaxed);
        Claim(self.clone())
    }

    pub(super) fn has_unseen_callers(&self) -> bool {
        !self.has_safepoints && self.table.claims.load(Acquire) > 0
    }

    pub(crate) fn slot_address(&self) -> usize {
        self.table.slots[self.index].address()
    }

    /// The addresses of its stub, which code that refers to the function uses, and of its slot, which is all
    /// that a thread holds while it waits for the function's first code.
    pub(super) fn ranges(&self) -> [Range<usize>; 2] {
        [(self.address(), self.table.front + stubs::SIZE), (self.slot_address(), size_of::<Slot>())]
            .map(|(at, size)| at..at + size)
    }

    /// The function's value as a pointer, which is the address of its stub, or of the front before that.
    pub(crate) fn address(&self) -> usize {
        self.stub() - self.table.front
    }

    fn stub(&self) -> usize {
        self.table.first + self.index * stubs::SIZE
    }

    pub(crate) fn has_front(&self) -> bool {
        self.table.front > 0
    }

    pub(super) fn target(&self) -> Target {
        Target::Function {
            address: self.address(),
            slot: self.slot_address(),
            jump: self.stub() + stubs::JUMP,
        }
    }

    /// Its part in a switch to this code.
    pub(crate) fn switch_to(&self, code: usize) -> Switch<'_> {
        Switch { gate: &self.gate, code, detour: self.detour() }
    }

    /// What its slot holds while it has no settled code.
    pub(crate) fn detour(&self) -> usize {
        self.stub() + stubs::DETOUR
    }

    pub(crate) fn is(&self, slot: &Slot) -> bool {
        std::ptr::eq(&**self, slot)
    }
}

impl Deref for Entry {
    type Target = Slot;

    #[inline]
    fn deref(&self) -> &Slot {
        &self.table.slots[self.index]
    }
}
