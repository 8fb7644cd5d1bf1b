//! The words through which every call reaches a function's current code.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::sync::{Arc, Weak};

use jit_host_backend::CoreRef;
use jit_host_ir::SymbolId;

use super::gate::Gate;
use super::registry::Resident;

/// How code reaches the host that it belongs to. Each core counts its own references.
pub(crate) type HostLink = CoreRef<Weak<dyn Resident>>;

/// The words of one function that JIT code and the trampolines read.
#[repr(C, align(64))]
pub(crate) struct Slot {
    pub(crate) gate: Gate,
    /// Only the slot of a [hook](super::hooks) has none.
    pub(crate) host: Option<HostLink>,
    pub(crate) symbol: SymbolId,
    /// The bytes of arguments that it takes on the stack, rounded to keep the stack aligned.
    pub(crate) stack_bytes: AtomicU32,
    /// Set once the embedder has been given its address. Calls there then show in a census, even of sealed code.
    pub(crate) is_lent: AtomicBool,
    /// Set once handles may no longer call it.
    pub(crate) closed: AtomicBool,
    pub(crate) has_safepoints: bool,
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
            closed: AtomicBool::new(false),
            has_safepoints: false,
            is_ready_for_signals: AtomicBool::new(false),
            is_routine: AtomicBool::new(false),
        }
    }

    /// The host, for a thread that has come through this slot's stub.
    pub(super) fn host(&self) -> Arc<dyn Resident> {
        self.host.as_ref().and_then(|host| host.upgrade()).expect("a host outlives the calls of its code")
    }

    pub(crate) fn address(&self) -> usize {
        std::ptr::from_ref(self).expose_provenance()
    }

    pub(crate) fn is_closed(&self) -> bool {
        self.closed.load(Relaxed)
    }
}
