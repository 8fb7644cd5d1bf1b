//! The primitives under the gate and the two handshakes. Their model check supplies a module of the same
//! shape.

pub(crate) use std::sync::atomic::{AtomicPtr, AtomicU64, AtomicUsize};
