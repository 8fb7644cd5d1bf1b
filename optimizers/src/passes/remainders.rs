//! Takes a remainder from the quotient of the same numbers, with a product in place of a second division.

use jit_host_ir::BinaryOp::{self, *};
use jit_host_ir::{Body, Builder, Dominators, Flags, Inst, InstData, Op, Types};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::edit::prune;
use crate::table::operands;

/// Rewrites each remainder that comes before or after its quotient on every path.
pub fn share_divisions(types: &Types, body: &mut Body) {
    // The back end multiplies by a constant's reciprocal, and shares that.
    let is_dear =
        |body: &Body, inst: Inst| body.as_u64(body.operands(inst)[1]).is_none() && body[inst].ty.is_int();
    let is_remainder =
        |body: &Body, inst: Inst| matches!(body[inst].op, Op::Binary(URem | SRem)) && is_dear(body, inst);
    if !body.all_insts().any(|inst| is_remainder(body, inst)) {
        return;
    }
    let cfg = prune(body);
    let dominators = Dominators::new(&cfg);
    let mut quotients = FxHashMap::default();
    for &block in cfg.reverse_postorder() {
        for &inst in body.insts(block) {
            if let Op::Binary(op @ (UDiv | SDiv)) = body[inst].op {
                quotients.entry((op, operands::<2>(body, inst))).or_insert((block, inst));
            }
        }
    }
    // A quotient that comes later moves up to the remainder, which faults whenever it would.
    let mut is_placed = FxHashSet::default();
    for &block in cfg.reverse_postorder() {
        for inst in body.take_insts(block) {
            if let Op::Binary(op @ (URem | SRem)) = body[inst].op
                && is_dear(body, inst)
                && let [dividend, divisor] = operands(body, inst)
                && let Some((home, quotient)) = quotients.get_mut(&(quotient_of(op), [dividend, divisor]))
                && if is_placed.contains(quotient) {
                    dominators.dominates(*home, block)
                } else {
                    dominators.dominates(block, *home)
                }
            {
                body[*quotient].flags.remove(Flags::EXACT);
                if is_placed.insert(*quotient) {
                    (*home, body[*quotient].details) = (block, body[inst].details);
                    body.append(block, *quotient);
                }
                let product = Builder::at(types, body, block).mul((*quotient).into(), divisor);
                let mut difference = InstData::new(Op::Binary(Sub), body[inst].ty);
                difference.details = body[inst].details;
                body.replace(inst, difference, &[dividend, product]);
            }
            if !matches!(body[inst].op, Op::Binary(UDiv | SDiv)) || is_placed.insert(inst) {
                body.append(block, inst);
            }
        }
    }
}

fn quotient_of(remainder: BinaryOp) -> BinaryOp {
    if remainder == URem { UDiv } else { SDiv }
}
