//! The passes, as plain functions. Each takes a valid body and leaves a valid one.

mod blocks;
mod dead_code;
mod promote;

pub use blocks::{compact, merge_blocks};
pub use dead_code::remove_dead_code;
pub use promote::promote_allocas;
