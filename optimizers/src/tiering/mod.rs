//! The rewrites that let a runtime watch code, steer it and move it between tiers.
//!
//! They take the addresses of the runtime's words and routines as plain numbers, and know nothing of what
//! is behind them. Each keeps the handles of the body that it is given.

mod continuation;
mod counts;
mod loop_entry;
mod probes;
mod safepoints;
mod specialize;

use jit_host_ir::{Block, Body, Builder, Cfg, Constant, Intrinsic, Op, SymbolId, Type, Types, Value};
pub use loop_entry::LoopEntry;
pub use probes::{ProbeHooks, Probes};
pub use safepoints::{Callee, SafepointHooks, insert_safepoints};

/// Replaces each check of an inlined callee's version with what `answer` builds from that callee and
/// version.
pub fn resolve_guards(
    types: &Types,
    body: &mut Body,
    mut answer: impl FnMut(&mut Builder<'_>, Option<SymbolId>, Value) -> Value,
) {
    let is_guard = |body: &Body, inst| body[inst].op == Op::Intrinsic(Intrinsic::IsCurrent);
    let mut answers = jit_host_ir::Substitution::default();
    for block in body.blocks() {
        if !body.insts(block).iter().any(|&inst| is_guard(body, inst)) {
            continue;
        }
        for inst in body.take_insts(block) {
            if is_guard(body, inst) {
                let (callee, version) = (body.operands(inst)[0], body.operands(inst)[1]);
                let callee = body.as_constant(callee).and_then(Constant::as_symbol);
                answers.insert(inst, answer(&mut Builder::at(types, body, block), callee, version));
            } else {
                body.append(block, inst);
            }
        }
    }
    body.substitute(&answers);
}

/// Each block that a back edge leads to, with the number of blocks that its widest cycle spans in reverse
/// postorder. Every cycle passes one of them.
fn loop_headers<'a>(cfg: &'a Cfg) -> impl Iterator<Item = (Block, u32)> + 'a {
    cfg.reverse_postorder().iter().zip(0..).filter_map(|(&block, position)| {
        let last = cfg.predecessors(block).iter().filter_map(|&from| cfg.position(from)).max()?;
        Some((block, last.checked_sub(position)?))
    })
}

/// The position in a block at which new code may go: after its phis, its landing pad, and in the entry
/// block the allocas that make up the frame, which this gathers at the start.
fn insertion_point(body: &mut Body, block: Block) -> usize {
    let leads = |body: &Body, inst| match body[inst].op {
        Op::Phi | Op::LandingPad => true,
        Op::Alloca(..) => block == Block::ENTRY && body.operands(inst)[0].is_constant(),
        _ => false,
    };
    if block == Block::ENTRY {
        let mut insts = body.take_insts(block);
        insts.sort_by_key(|&inst| !leads(body, inst));
        *body.insts_mut(block) = insts;
    }
    body.insts(block).iter().take_while(|&&inst| leads(body, inst)).count()
}

/// Makes a block start by testing `condition`. Returns a builder in the cold block that it then leads to,
/// and the block that holds the rest of the original.
fn divert<'a>(
    types: &'a Types,
    body: &'a mut Body,
    block: Block,
    condition: impl FnOnce(&mut Builder<'_>) -> Value,
) -> (Builder<'a>, Block) {
    let position = insertion_point(body, block);
    divert_at(types, body, (block, position), condition)
}

/// Like [`divert`], at any position.
fn divert_at<'a>(
    types: &'a Types,
    body: &'a mut Body,
    (block, position): (Block, usize),
    condition: impl FnOnce(&mut Builder<'_>) -> Value,
) -> (Builder<'a>, Block) {
    let rest = body.split_block(block, position);
    let mut build = Builder::at(types, body, block);
    let (condition, cold) = (condition(&mut build), build.add_block());
    build.branch(condition, cold, rest);
    build.body.set_frequency(cold, Some(0.0));
    build.switch_to(cold);
    (build, rest)
}

/// An integer as an operand. Looking for an equal one would index all of the body's constants.
fn int(build: &mut Builder<'_>, ty: Type, number: i64) -> Value {
    build.body.push_constant(Constant::int(ty, number))
}

/// A fixed address as an operand.
fn address(build: &mut Builder<'_>, address: usize) -> Value {
    build.body.push_constant(Constant::bits(Type::PTR, address as u64))
}
