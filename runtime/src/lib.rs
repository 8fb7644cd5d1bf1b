//! A concurrent JIT runtime for LLVM IR, to embed in a language runtime, a query engine or a live-coding
//! tool.
//!
//! A [`Host`] holds the *main module*, and compiles each function when it is first called. Any thread may
//! build or optimize code in a [`WorkingModule`] of its own and publish it while the program runs. Old code
//! is freed once no thread can be in it.
//!
//! ```
//! use jit_host::{Host, ir::Module};
//!
//! let host = Host::new()?;
//! let version = |factor| format!("define i64 @score(i64 %x) {{ %y = mul i64 %x, {factor} \n ret i64 %y }}");
//! host.load(Module::parse(host.types(), &version(2))?)?;
//! let score = host.function::<fn(i64) -> i64>("score")?;
//! assert_eq!(unsafe { score.call(20) }?, 40);
//!
//! host.redefine(Module::parse(host.types(), &version(3))?)?;
//! assert_eq!(unsafe { score.call(20) }?, 60);
//! # Ok::<(), jit_host::Error>(())
//! ```
//!
//! IR can do whatever C can, and a host is no sandbox. So running code is `unsafe`; reading, building,
//! optimizing and publishing it are safe on any input.

#![deny(unsafe_code)]

#[allow(unsafe_code, reason = "running code is unsafe for the embedder too")]
mod api;
mod code;
mod operations;
#[allow(unsafe_code, reason = "it reads stacks, and calls and is called by compiled code")]
mod process;
mod program;
#[allow(unsafe_code, reason = "it speaks to the processor and the system")]
mod sys;
mod tiering;

pub use api::{
    Assumption, Config, DynamicFunction, Host, HostFunction, LoadedUnit, Passable, Signature, TypedFunction,
    pack,
};
pub use code::{KeepCode, Stats, Tier, Tiering};
pub use jit_host_backend::Cpu;
pub use jit_host_ir as ir;
pub use operations::{Change, Event, Listing, Prepared, Problem, Version, WorkingModule};
pub use process::deoptimization::Deoptimization;
pub use process::error::{Error, Result};
pub use process::fault::{Fault, FaultKind, Frame, backtrace, on_fatal_error};
pub use process::requests::Interrupter;
pub use process::scalar::Scalar;
pub use program::SymbolName;
pub use tiering::{Hot, Optimizer};

/// Garbage collectors and coroutines. [`Host::stop_the_world`] is the way in.
pub mod gc {
    pub use crate::process::stacks::Stack;
    pub use crate::process::stopping::{blocking, holding};
    pub use crate::process::world::{Root, StoppedFrame, StoppedStack, World};
}

/// Analyses and passes, for an embedder's own optimizers.
pub mod optimizers {
    pub use jit_host_optimizers::{
        Definition, PASSES, Pass, Pipeline, Program, Target, UnknownPass, analysis, optimize, passes, prepare,
    };

    /// Ways out of a body that was [checked out with them](crate::WorkingModule::check_out_with_exits).
    pub mod exits {
        pub use jit_host_optimizers::exits::exit_unless;
    }
}

/// The examples in the README and the manual are tests.
#[cfg(doctest)]
#[doc = include_str!("../../README.md")]
#[doc = include_str!("../../docs/embedding.md")]
#[doc = include_str!("../../docs/collectors.md")]
#[doc = include_str!("../../docs/writing-an-optimizer.md")]
struct Manual;
