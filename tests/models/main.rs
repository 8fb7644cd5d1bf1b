//! Model checks of the concurrent cores, under every interleaving and every weak ordering that loom knows.
//!
//! These are the very files that the product is built from. Each takes its primitives from `crate::sync`,
//! which here are loom's.

#[allow(dead_code, reason = "the models use part of it")]
#[path = "../../runtime/src/process/anchor.rs"]
mod anchor;
#[allow(dead_code, reason = "the models use part of it")]
#[path = "../../runtime/src/process/gate.rs"]
mod gate;
#[path = "../../runtime/src/process/handshake.rs"]
mod handshake;
#[path = "../../ir/src/types/interner.rs"]
mod interner;
#[allow(dead_code, reason = "the models use part of it")]
#[path = "../../runtime/src/process/protocol.rs"]
mod protocol;

mod fetching;
mod groups;
mod interning;
mod reclamation;
mod stopping;

mod sys {
    pub(crate) use super::sync;
}

mod sync {
    pub use loom::sync::atomic::{AtomicPtr, AtomicU64, AtomicUsize};
    pub use loom::sync::{RwLock, RwLockWriteGuard};
}

/// Explores every run in which threads are preempted at most this often.
fn check(preemptions: usize, model: impl Fn() + Send + Sync + 'static) {
    let mut checker = loom::model::Builder::new();
    checker.preemption_bound.get_or_insert(preemptions);
    checker.check(model);
}
