//! Which functions are worth compiling before they are called.
//!
//! A guess saves its own compile time if it is right, and costs as much either way. So the likeliest comes
//! first, whatever its size. Each function that has run, or is likely to, makes its callees likelier.

use std::collections::BinaryHeap;

use jit_host_ir::{Block, Body, Op, SymbolId};
use rustc_hash::FxHashMap;

/// A function that is less likely than this to be called is left alone.
const LEAST_CHANCE: f32 = 0.05;
/// How often a branch is taken to go straight to a return, beside its other side.
const EARLY_RETURN: f32 = 0.25;
/// A function is called many times, so a rare path is likelier to be taken once than on each call.
const FLATTENING: f32 = 0.2;
/// The chance of a call that seems certain.
const TRUST: f32 = 0.8;

/// A symbol, and the chance that it is called if a certain body is.
pub(crate) type Callee = (SymbolId, f32);

/// The symbols that a body in reverse postorder calls or hands out.
pub(crate) fn likely_callees(body: &Body) -> Vec<Callee> {
    let index = |block: Block| block.as_u32() as usize;
    let end = |block| body.terminator(block).map(|end| body[end].op);
    let weight = |block| match end(block) {
        Some(Op::Unreachable | Op::Resume) | None => 0.0,
        Some(Op::Ret) => EARLY_RETURN,
        Some(_) => 1.0,
    };
    let (mut reached, mut callees) = (vec![0.0f32; body.blocks().len()], Vec::new());
    reached[0] = 1.0;
    for block in body.blocks() {
        let onward = || body.successors(block).filter(|&next| next > block);
        let (share, total) = (reached[index(block)], onward().map(weight).sum::<f32>());
        onward().for_each(|next| reached[index(next)] += share * weight(next) / total.max(f32::MIN_POSITIVE));
        let users = body.insts(block).iter();
        let users =
            users.filter(|&&inst| matches!(body[inst].op, Op::Call(_) | Op::Invoke(_) | Op::Store(_)));
        let symbols = users
            .flat_map(|&inst| body.operands(inst))
            .filter_map(|&operand| body.as_constant(operand)?.as_symbol());
        callees.extend(symbols.map(|symbol| (symbol, share.powf(FLATTENING))));
    }
    callees
}

#[derive(Default)]
pub(super) struct Guesses {
    /// Positive floats are ordered as their bits are. An entry counts only while it agrees with `chances`.
    queue: BinaryHeap<(u32, SymbolId)>,
    chances: FxHashMap<SymbolId, f32>,
}

impl Guesses {
    /// Notes the callees of a function that has this chance of being called.
    pub(super) fn add(&mut self, chance: f32, callees: &[Callee]) {
        for &(callee, share) in callees {
            let known = self.chances.entry(callee).or_default();
            *known += (1.0 - *known) * chance * share * TRUST;
            if *known >= LEAST_CHANCE {
                self.queue.push((known.to_bits(), callee));
            }
        }
    }

    pub(super) fn take(&mut self) -> Option<Callee> {
        while let Some((bits, callee)) = self.queue.pop() {
            if self.chances.get(&callee).is_some_and(|chance| chance.to_bits() == bits) {
                return self.chances.remove_entry(&callee);
            }
        }
        None
    }
}
