//! What all the hosts of a process share: threads, the census, signals and `fork`.

pub(crate) mod anchor;
pub(crate) mod census;
pub(crate) mod deoptimization;
pub(crate) mod error;
pub(crate) mod exit_handlers;
pub(crate) mod fault;
pub(crate) mod fork;
pub(crate) mod gate;
mod handshake;
pub(crate) mod hooks;
pub(crate) mod lending;
pub(crate) mod locks;
pub(crate) mod protocol;
pub(crate) mod registry;
pub(crate) mod scalar;
pub(crate) mod signal_handlers;
pub(crate) mod signals;
pub(crate) mod slot;
mod spares;
pub(crate) mod stacks;
pub(crate) mod stand_ins;
pub(crate) mod stopping;
pub(crate) mod threads;
mod tracer;
mod trampolines;
mod walk;
pub(crate) mod world;
