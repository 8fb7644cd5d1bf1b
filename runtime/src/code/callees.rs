//! Which functions a body is likely to call.

use jit_host_ir::{Block, Body, Op, SymbolId};

/// How often a branch is taken to go straight to a return, beside its other side.
const EARLY_RETURN: f32 = 0.25;
/// A function is called many times, so a rare path is likelier to be taken once than on each call.
const FLATTENING: f32 = 0.2;

/// A symbol, and the chance that it is called if a certain body is.
pub(crate) type LikelyCallee = (SymbolId, f32);

/// The symbols that a body in reverse postorder calls or hands out.
pub(super) fn likely_callees(body: &Body) -> Vec<LikelyCallee> {
    if body.constants().iter().all(|constant| constant.as_symbol().is_none()) {
        return Vec::new();
    }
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
        for next in onward() {
            reached[index(next)] += share * weight(next) / total.max(f32::MIN_POSITIVE);
        }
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
