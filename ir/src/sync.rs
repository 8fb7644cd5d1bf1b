//! The primitives under the type interner. Its model check supplies a module of the same shape.
//!
//! The standard lock keeps its whole state in itself, so a forked child can release it whoever was waiting.

pub(crate) use std::sync::atomic::AtomicUsize;
pub(crate) use std::sync::{RwLock, RwLockWriteGuard};
