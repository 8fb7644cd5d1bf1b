//! Turns jit-host's IR into machine code with Cranelift, and keeps that code in a heap from which
//! single functions can be freed.
//!
//! A [`Compiler`] takes one function, a [`Source`], in three steps. *Legalization* rewrites what
//! Cranelift cannot compute, from IR to IR. *Lowering* translates the rest, asking a [`Linker`] where
//! each symbol is. Cranelift then gives a [`Compiled`] function, which a [`Heap`] installs as [`Code`].
//!
//! This crate knows nothing of tiers, versions or scheduling.

#![deny(unsafe_code)]

mod assembly;
mod assignment;
mod budget;
mod compiled;
mod compiler;
mod constant;
mod defer;
mod error;
mod ghc;
#[allow(unsafe_code, reason = "it knows who owns which bytes")]
mod heap;
#[allow(unsafe_code, reason = "it speaks to the processor and the system")]
mod host;
mod isa;
mod landing;
mod legalize;
mod link;
mod lower;
mod outline;
mod parts;
mod per_core;
mod portable;
mod screen;
mod stack;
#[allow(unsafe_code, reason = "compiled code calls it with raw memory")]
mod support;
mod support_table;

pub use assignment::{is_private, stack_argument_bytes};
pub use compiled::{CodeMap, Compiled, Listing, Trap};
pub use compiler::{Compiler, Effort, Source, check, check_constant};
pub use constant::write_constant;
pub use defer::{defer, deferred_error};
pub use error::{Error, Result};
pub use ghc::{ghc_bridge, ghc_front};
pub use heap::{Code, Data, ForkGuard, Heap};
pub use host::thread_stack_from_kernel;
pub use host::{
    Cpu, DebuggerEntry, Image, Libraries, ThreadState, before_unwinding, is_in_frameless_routine, page_size,
    passes_vectors_alike, without_signature,
};
pub use link::{Linker, Target};
pub use per_core::{CoreRef, PerCore};
pub use portable::{Portable, Surroundings};
pub use screen::screen;
pub use stack::{thread_stack, with_stack};
pub use support::ThreadLocal;
