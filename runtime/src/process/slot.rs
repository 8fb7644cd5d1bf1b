//! The words through which every call reaches a function's current code.

use std::ops::Deref;
use std::ptr;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::sync::{Arc, Weak};

use jit_host_backend::{CoreRef, Data};
use jit_host_ir::SymbolId;

use super::gate::Gate;
use super::registry::Resident;

/// How code reaches the host that it belongs to. Each core counts its own references.
pub(crate) type HostLink = CoreRef<Weak<dyn Resident>>;

/// The words of one function that JIT code and the trampolines read.
#[repr(C, align(64))]
pub(crate) struct Slot {
    pub(crate) gate: Gate,
    /// Only the slot of a [call that the runtime makes](super::program_calls) has none.
    pub(crate) host: Option<HostLink>,
    /// The bytes of arguments that it takes on the stack, rounded to keep the stack aligned.
    pub(crate) stack_bytes: AtomicU32,
    /// Not zero once handles may no longer call it. An entry reads it in one word with `stack_bytes`.
    pub(crate) closed: AtomicU32,
    pub(crate) symbol: SymbolId,
    /// Set once the embedder has been given its address. Calls there then show in a census, even of sealed code.
    pub(crate) is_lent: AtomicBool,
    pub(crate) has_safepoints: bool,
    pub(crate) has_polls: bool,
    /// Set once it has been compiled, with all that it may call, for a [signal handler](super::signal_handlers).
    pub(crate) is_ready_for_signals: AtomicBool,
    /// Set once an instruction has become a call of it. No IR shows that use, so it stays for good.
    pub(crate) is_routine: AtomicBool,
}

impl Slot {
    /// The `stack_bytes` of a function that takes any number of arguments.
    pub(crate) const VARIADIC: u32 = u32::MAX;

    /// A slot whose calls go to this address, of a function that takes nothing on the stack.
    pub(crate) fn leading_to(address: usize) -> Self {
        Self {
            gate: Gate::new(address),
            host: None,
            symbol: SymbolId::from_u32(0),
            stack_bytes: AtomicU32::new(0),
            is_lent: AtomicBool::new(false),
            closed: AtomicU32::new(0),
            has_safepoints: false,
            has_polls: false,
            is_ready_for_signals: AtomicBool::new(false),
            is_routine: AtomicBool::new(false),
        }
    }

    /// The host, for a thread that has come through this slot's stub.
    pub(super) fn host(&self) -> Arc<dyn Resident> {
        self.host.as_ref().and_then(|host| host.upgrade()).expect("a host outlives the calls of its code")
    }

    pub(crate) fn address(&self) -> usize {
        ptr::from_ref(self).expose_provenance()
    }

    pub(crate) fn close(&self) {
        self.closed.store(1, Relaxed);
    }

    pub(crate) fn is_closed(&self) -> bool {
        self.closed.load(Relaxed) != 0
    }
}

/// Slots in a heap's memory, where code can reach them.
pub(crate) struct Slots {
    memory: Data,
    count: usize,
}

impl Slots {
    /// The memory must be aligned for them, and have room for all.
    pub(crate) fn new(mut memory: Data, slots: impl Iterator<Item = Slot>) -> Self {
        assert!(memory.address().is_multiple_of(align_of::<Slot>()));
        let (mut places, mut count) = (memory.bytes_mut().chunks_exact_mut(size_of::<Slot>()), 0);
        for slot in slots {
            let place = places.next().expect("there is room for all");
            // SAFETY: the place is aligned, and has a slot's size.
            unsafe { place.as_mut_ptr().cast::<Slot>().write(slot) };
            count += 1;
        }
        Self { memory, count }
    }

    fn as_ptr(&self) -> *mut [Slot] {
        ptr::slice_from_raw_parts_mut(ptr::with_exposed_provenance_mut(self.memory.address()), self.count)
    }
}

impl Deref for Slots {
    type Target = [Slot];

    #[inline]
    fn deref(&self) -> &[Slot] {
        // SAFETY: each slot was written, and the memory is this value's own.
        unsafe { &*self.as_ptr() }
    }
}

impl Drop for Slots {
    fn drop(&mut self) {
        // SAFETY: each slot was written, and nothing borrows one any more.
        unsafe { self.as_ptr().drop_in_place() };
    }
}
