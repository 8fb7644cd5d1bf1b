//! Linux and its C library: memory, the dynamic loader, the unwinder and the debugger.

pub(super) mod debugger;
mod elf;
pub(super) mod exceptions;
pub(super) mod fork_sensor;
mod frame_registry;
pub(super) mod image;
pub(super) mod libraries;
pub(super) mod mapping;
pub(super) mod memory;
pub(super) mod objects;
pub(super) mod routines;
mod source_info;
pub(super) mod thread_state;
pub(super) mod threads;
pub(super) mod unwind;
