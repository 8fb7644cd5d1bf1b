//! The primitives under the gate and the scan protocol. Their model check supplies a module of the same
//! shape.

pub(crate) use std::sync::atomic::{AtomicPtr, AtomicU64, AtomicUsize};
