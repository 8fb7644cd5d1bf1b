//! The passes, as plain functions. Each takes a valid body and leaves a valid one.

mod blocks;
mod cold;
mod dead_code;
mod dispatch;
mod estimate;
mod hoist;
mod inline;
mod numbering;
mod promote;
mod rotate;
mod select;
mod shortcuts;
mod simplify;
mod sink;
mod thread;
mod unroll;

pub(crate) use blocks::merge_in;
pub use blocks::{compact, merge_blocks};
pub use cold::mark_cold_blocks;
pub use dead_code::remove_dead_code;
pub use dispatch::switch_on_labels;
pub use estimate::estimate_frequencies;
pub use hoist::hoist_invariants;
pub use inline::Inliner;
pub use numbering::number_values;
pub use promote::promote_allocas;
pub(crate) use promote::promote_in;
pub use rotate::rotate_loops;
pub use select::convert_branches;
pub use shortcuts::add_shortcuts;
pub use simplify::simplify;
pub(crate) use simplify::simplify_in;
pub use sink::sink_values;
pub use thread::thread_jumps;
pub use unroll::unroll_loops;
