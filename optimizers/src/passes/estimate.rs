//! Guesses the frequencies that the profile does not give, so that later passes need only one kind.

use jit_host_ir::{Block, Body, Dominators, Op};

use crate::analysis::{Loops, is_landing_pad};
use crate::edit::{last, prune};
use crate::table::per_block;

/// How often a loop is taken to run.
const TRIPS: f32 = 8.0;
/// Keeps deep nests finite.
const MOST: f32 = 1e15;

/// Gives each block without a frequency one: loops repeat, and paths to an exception or to
/// `unreachable` never run.
pub fn estimate_frequencies(body: &mut Body) {
    if body.blocks().all(|block| body.frequency(block).is_some() || body.insts(block).is_empty()) {
        return;
    }
    let cfg = prune(body);
    let loops = Loops::new(body, &cfg, &Dominators::new(&cfg));
    let mut doomed = per_block(body, false);
    for &block in cfg.reverse_postorder().iter().rev() {
        let goes_on =
            matches!(body[last(body, block)].op, Op::Ret) || body.successors(block).any(|next| !doomed[next]);
        doomed[block] = is_landing_pad(body, block) || !goes_on;
    }
    let mut inflow = per_block(body, 0.0f32);
    inflow[Block::ENTRY] = 1.0;
    for &block in cfg.reverse_postorder() {
        let around = loops.around(block);
        let guess = match around.map(|around| loops.header(around)) {
            Some(header) if header == block => (inflow[block] * TRIPS).min(MOST),
            header => inflow[block].min(body.frequency(header.unwrap_or(Block::ENTRY)).unwrap_or(1.0)),
        };
        let frequency = body.frequency(block).unwrap_or(guess);
        body.set_guessed(block, body.is_guessed(block) || body.frequency(block).is_none());
        body.set_frequency(block, Some(frequency));
        let weight = |next: Block| match around {
            _ if doomed[next] && !doomed[block] && around.is_none() => 0.0,
            Some(around) if !loops.contains(around, next) => 1.0 / (TRIPS - 1.0),
            _ => 1.0,
        };
        let total: f32 = body.successors(block).map(weight).sum();
        body.successors(block)
            .for_each(|next| inflow[next] += frequency * weight(next) / total.max(f32::MIN_POSITIVE));
    }
}
