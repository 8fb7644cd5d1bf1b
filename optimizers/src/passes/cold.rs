//! Decides which blocks the back end lays out apart: besides what never ran, the rare sides of branches.

use jit_host_ir::{Body, Dominators, Op};

use crate::edit::{last, prune};
use crate::table::per_block;

/// A side that is taken less often than this share of the time is cold, with all that it dominates.
const RARE: f32 = 0.02;

/// Sets the frequency of rare blocks to zero. It comes last, since it throws the profile's detail away.
pub fn mark_cold_blocks(body: &mut Body) {
    let cfg = prune(body);
    let dominators = Dominators::new(&cfg);
    let runs = |block| body.frequency(block).unwrap_or(1.0);
    // For each block, the frequency below which it is rare.
    let (mut limits, mut cold) = (per_block(body, 0.0f32), Vec::new());
    for &block in cfg.reverse_postorder() {
        let Some(parent) = dominators.parent(block) else { continue };
        limits[block] = match body[last(body, parent)].op {
            // A guess cannot be set against a count.
            _ if body.is_guessed(block) && !body.is_guessed(parent) => 0.0,
            _ if runs(parent) < limits[parent] => limits[parent],
            // Each of an interpreter's many cases may be rare, and all of them hot.
            Op::Switch | Op::IndirectBr => 0.0,
            _ => RARE * runs(parent),
        };
        // With its exit right behind it, a loop goes around by one conditional jump.
        let ends_loop = body.successors(parent).any(|next| cfg.is_back_edge(parent, next));
        cold.extend(
            (runs(block) < limits[block] && (!ends_loop || runs(parent) < limits[parent])).then_some(block),
        );
    }
    cold.into_iter().for_each(|block| body.set_frequency(block, Some(0.0)));
}
