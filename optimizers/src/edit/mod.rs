//! Edits that several passes share. Each works on a whole batch in one sweep, so that a block with
//! thousands of predecessors does not make a pass quadratic.

mod claims;
mod duplicate;
mod fast_path;
mod prefix;
mod ssa;

pub(crate) use claims::{Fate, forget_scopes, inlined_details, revise_claims};
pub(crate) use duplicate::{Duplicator, can_duplicate};
pub(crate) use fast_path::add_fast_path;
use jit_host_ir::{Block, Body, Builder, CastOp, Cfg, Inst, InstData, Op, Type, Types, Value};
pub(crate) use prefix::{Omitted, Prefix, Results, add_preheader};
pub(crate) use ssa::{Ssa, Variable};

use crate::table::per_block;

/// Empties the blocks that nothing reaches, drops what phis say about edges that are gone, and returns
/// the graph. A pass may therefore remove edges freely, as long as it ends with this.
///
/// A block with a label stays, since its address may be anywhere, but it loses its code.
pub fn prune(body: &mut Body) -> Cfg {
    let mut cfg = Cfg::new(body);
    let mut had_edges = false;
    for block in body.blocks() {
        if !cfg.is_reachable(block) && !body.insts(block).is_empty() {
            had_edges |= body.successors(block).next().is_some();
            body.insts_mut(block).clear();
            if body.label(block).is_some() {
                body.push(block, InstData::new(Op::Unreachable, Type::VOID), &[]);
            }
        }
    }
    if had_edges {
        cfg.forget_unreachable_edges();
    }
    let mut edges = None;
    for &block in cfg.reverse_postorder() {
        let predecessors = cfg.predecessors(block);
        let first = body.insts(block)[0];
        if !matches!(body[first].op, Op::Phi) || body.operands(first).len() == 2 * predecessors.len() {
            continue;
        }
        let edges = edges.get_or_insert_with(|| per_block(body, 0u32));
        for phi in body.phis(block).to_vec() {
            predecessors.iter().for_each(|&from| edges[from] += 1);
            let kept = body.incoming(phi).filter(|&(_, from)| {
                edges[from].checked_sub(1).inspect(|&remaining| edges[from] = remaining).is_some()
            });
            let kept: Vec<_> = kept.flat_map(|(value, from)| [value, from.into()]).collect();
            body.set_operands(phi, &kept);
        }
    }
    cfg
}

/// Makes every phi name `rename(block)` where it named `block`.
pub(crate) fn rename_predecessors(body: &mut Body, rename: impl Fn(Block) -> Block) {
    for block in body.blocks() {
        for position in 0..body.phis(block).len() {
            rename_blocks(body, body.insts(block)[position], &rename);
        }
    }
}

/// Makes an instruction name `rename(block)` where it named `block`.
pub(crate) fn rename_blocks(body: &mut Body, inst: Inst, rename: impl Fn(Block) -> Block) {
    for operand in body.operands_mut(inst) {
        if let Some(block) = operand.as_block() {
            *operand = rename(block).into();
        }
    }
}

/// Turns a terminator into a jump. The phis of the targets that it loses are left for [`prune`].
pub(crate) fn make_jump(body: &mut Body, terminator: Inst, target: Block) {
    body.replace(terminator, InstData::new(Op::Jump, Type::VOID), &[target.into()]);
}

/// Ends an unfinished block with a jump.
pub(crate) fn push_jump(body: &mut Body, block: Block, target: Block) {
    body.push(block, InstData::new(Op::Jump, Type::VOID), &[target.into()]);
}

/// Adds an empty block that runs this often.
pub(crate) fn add_block(body: &mut Body, frequency: Option<f32>) -> Block {
    let block = body.add_block();
    body.set_frequency(block, frequency);
    block
}

/// The instruction that ends a finished block.
#[inline]
pub(crate) fn last(body: &Body, block: Block) -> Inst {
    *body.insts(block).last().expect("the block is finished")
}

/// Where an instruction is in its block.
pub(crate) fn position_of(body: &Body, block: Block, inst: Inst) -> usize {
    body.insts(block).iter().rposition(|&other| other == inst).expect("the instruction is in the block")
}

/// Where a branch or a switch goes when its condition has these bits.
pub(crate) fn taken_target(body: &Body, terminator: Inst, bits: u64) -> Option<Block> {
    let operands: &[Value] = body.operands(terminator);
    match body[terminator].op {
        Op::Branch => operands[if bits != 0 { 1 } else { 2 }].as_block(),
        Op::Switch if body.type_of(operands[0]).int_bits() <= Some(64) => {
            let case = body.cases(terminator).find(|(case, _)| case.as_u64() == Some(bits));
            case.map(|(_, target)| target).or(operands[1].as_block())
        }
        _ => None,
    }
}

/// The number of bits in a scalar or a vector.
#[inline]
pub(crate) fn bits_of(types: &Types, ty: Type) -> u32 {
    let of_vector = || types.lanes(ty).and_then(|(lane, count)| Some(lane.scalar_bits()? * count));
    ty.scalar_bits().or_else(of_vector).unwrap_or(0)
}

/// The low bits of a scalar or a vector as another such type, padded with zeros if there are too few.
pub(crate) fn reinterpret(build: &mut Builder, mut value: Value, to: Type) -> Value {
    let (types, from) = (build.types, build.body.type_of(value));
    let integral = |ty| match types.lane_type(ty) {
        lane if lane.is_pointer() => types.with_lane_type(ty, Type::int(bits_of(types, lane))),
        _ => ty,
    };
    let mut step = |op, ty| {
        if build.body.type_of(value) != ty {
            value = build.cast(op, value, ty);
        }
    };
    let (from_bits, to_bits) = (bits_of(types, from), bits_of(types, to));
    if from != to {
        step(CastOp::PtrToInt, integral(from));
        if from_bits != to_bits {
            step(CastOp::Bitcast, Type::int(from_bits));
            step(if from_bits < to_bits { CastOp::ZExt } else { CastOp::Trunc }, Type::int(to_bits));
        }
        step(CastOp::Bitcast, integral(to));
        step(CastOp::IntToPtr, to);
    }
    value
}

/// The index, offset and type of each member of an aggregate.
pub(crate) fn members(types: &Types, ty: Type) -> impl Iterator<Item = (u32, u32, Type)> {
    (0..types.member_count(ty).unwrap_or(0)).filter_map(move |index| {
        let member = types.member(ty, index)?;
        let field = types.field_offsets(ty).get(index as usize).copied();
        Some((index as u32, field.or_else(|| Some(index * types.layout(member)?.size))? as u32, member))
    })
}
