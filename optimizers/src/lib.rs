//! Analyses and optimization passes: IR in, IR out.
//!
//! [`prepare`] readies a body for its first, quick compilation, and [`optimize`] does the work of the
//! optimized tier. Both are made of the plain functions in [`passes`], which an embedder's own
//! optimizer may call too. This crate knows nothing of threads or machine code.

#![forbid(unsafe_code)]

pub mod analysis;
mod budget;
pub mod collectors;
mod edit;
pub mod exits;
pub mod passes;
mod pipeline;
mod program;
mod table;
mod target;
pub mod tiering;

pub use pipeline::{PASSES, Pass, Pipeline, UnknownPass, optimize, prepare};
pub use program::{Definition, Program};
pub use target::Target;
