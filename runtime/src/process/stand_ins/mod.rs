//! The functions that programs get in place of the C library's, so that the runtime learns what they do.

mod environment;
mod long_jumps;
mod lookups;
mod raw_forks;

use super::{lending, signal_handlers};

pub(crate) fn find(import: &str) -> Option<usize> {
    lending::stand_in(import)
        .or_else(|| signal_handlers::stand_in(import))
        .or_else(|| raw_forks::stand_in(import))
        .or_else(|| long_jumps::stand_in(import))
        .or_else(|| environment::stand_in(import))
        .or_else(|| lookups::stand_in(import))
}
