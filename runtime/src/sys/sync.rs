//! The primitives under the gate and the scan protocol. Their model check supplies a module of the same
//! shape.

pub(crate) use std::sync::atomic::{AtomicPtr, AtomicU64, AtomicUsize};

pub(crate) use crate::sys::os::fence_all_threads;
