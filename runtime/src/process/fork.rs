//! Lets a program `fork` at any moment.
//!
//! Whatever takes one of the runtime's locks first [postpones](postpone) forking. So a fork needs only to
//! wait for that one gate, and the child inherits no lock that is held or waited for. It does its own
//! optimizing.

use std::cell::Cell;
use std::mem::ManuallyDrop;
use std::sync::{Arc, LazyLock, PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard};

use jit_host_backend::{ForkGuard, PerCore};
use jit_host_ir::PausedTypes;

use super::registry::{self, Resident};
use super::{stopping, threads};
use crate::sys::os;

/// A thread passes through the part for its core, and a fork closes them all.
static GATE: LazyLock<PerCore<RwLock<()>>> = LazyLock::new(|| {
    os::around_fork(before, in_parent, in_child);
    PerCore::default()
});

thread_local! {
    static DEPTH: Cell<usize> = const { Cell::new(0) };
    /// It has no destructor, since an exit handler may fork after those have run.
    static FORKING: Cell<Option<ManuallyDrop<Forking>>> = const { Cell::new(None) };
}

/// While one of these lives, no other thread forks.
pub(crate) struct Postponement {
    _gate: Option<RwLockReadGuard<'static, ()>>,
}

#[inline]
pub(crate) fn postpone() -> Postponement {
    let is_outermost = DEPTH.replace(DEPTH.get() + 1) == 0;
    Postponement { _gate: is_outermost.then(|| GATE.here().read().unwrap_or_else(PoisonError::into_inner)) }
}

/// Is this thread inside the runtime, where it may hold any lock?
pub(crate) fn is_postponed_here() -> bool {
    DEPTH.get() > 0
}

impl Drop for Postponement {
    fn drop(&mut self) {
        DEPTH.set(DEPTH.get() - 1);
    }
}

/// The fields drop in order: whatever borrows from a host before that host, and the gate last.
struct Forking {
    heaps: Vec<jit_host_backend::Result<ForkGuard<'static>>>,
    /// Modules are read and built outside the gate, on any thread.
    _types: Vec<PausedTypes<'static>>,
    hosts: Vec<Arc<dyn Resident>>,
    _gate: Option<Vec<RwLockWriteGuard<'static, ()>>>,
    /// The child must not get a heap that is half collected.
    _holding: Option<stopping::Holding>,
}

pub(super) extern "C" fn before() {
    let holding = (!is_postponed_here() && threads::is_attached()).then(stopping::Holding::begin);
    // A callback of the embedder's may fork while this very thread is inside the gate.
    let is_outermost = DEPTH.replace(DEPTH.get() + 1) == 0;
    let close = |part: &'static RwLock<()>| part.write().unwrap_or_else(PoisonError::into_inner);
    let gate = is_outermost.then(|| GATE.iter().map(close).collect());
    let hosts = registry::hosts();
    // SAFETY: `Forking` keeps each host for longer than the guards that borrow from it.
    let borrowed = hosts.iter().map(|host| unsafe { &*Arc::as_ptr(host) });
    let (heaps, types) = borrowed.map(|host| (host.heap().prepare_fork(), host.types().pause())).unzip();
    FORKING.set(Some(ManuallyDrop::new(Forking {
        heaps,
        _types: types,
        hosts,
        _gate: gate,
        _holding: holding,
    })));
}

pub(super) extern "C" fn in_parent() {
    drop(FORKING.take().map(ManuallyDrop::into_inner));
    DEPTH.set(DEPTH.get() - 1);
}

pub(super) extern "C" fn in_child() {
    if let Some(mut forking) = FORKING.take().map(ManuallyDrop::into_inner) {
        for heap in forking.heaps.drain(..) {
            // Going on would overwrite code that the parent is running.
            if let Err(error) = heap.and_then(ForkGuard::in_child) {
                os::abort_with(format_args!("a forked child has no code of its own: {error}"));
            }
        }
        for host in &forking.hosts {
            host.lose_threads();
        }
        threads::forget_others();
        stopping::forget_others();
    }
    DEPTH.set(DEPTH.get() - 1);
}
