//! Gives a function a version for the arguments that it nearly always gets.
//!
//! Only functions with loops are watched: they repay the test at their entry, and are often too large to be
//! inlined, which specializes the others.

use jit_host_ir::{
    BinaryOp, Block, Body, Builder, Cloner, Constant, Inst, IntPredicate, Intrinsic, Op, Type, Types, Value,
    ValueKind,
};

use super::insertion_point;
use crate::analysis::returns_twice;
use crate::exits::Speculation;

/// The largest function that gets a second version, and the most parameters that are watched.
const LARGEST: usize = 2000;
const MOST_WATCHED: usize = 4;
/// The share of a function's work that constants must save.
const LEAST_GAIN: f32 = 0.05;
/// The general version is optimized as if it ran this often, since a program's habits change.
const GENERAL_SHARE: f32 = 0.125;

/// The parameters whose value, if it were known, would make some instruction cheaper.
pub(super) fn worth_watching(body: &Body) -> Vec<u32> {
    if body.size() > LARGEST || body.labels().next().is_some() || returns_twice(None, body) {
        return Vec::new();
    }
    let mut watched: Vec<u32> = body.all_insts().filter_map(|inst| Some(saving(body, inst)?.0)).collect();
    watched.sort_unstable();
    watched.dedup();
    watched.truncate(MOST_WATCHED);
    watched
}

/// The parameter that an instruction would gain from knowing, and about how many instructions that saves.
#[inline(always)]
fn saving(body: &Body, inst: Inst) -> Option<(u32, f32)> {
    use Intrinsic::{Memcpy, Memmove, Memset};
    let (operand, saved) = match (body[inst].op, body.operands(inst)) {
        (Op::Binary(op), &[_, divisor]) if op.is_division() => (divisor, 12.0),
        (Op::Binary(BinaryOp::Shl | BinaryOp::LShr | BinaryOp::Mul), &[_, amount]) => (amount, 1.0),
        (Op::ICmp(_), &[left, right]) if right.is_constant() => (left, 3.0),
        (Op::Switch, &[value, ..]) => (value, 6.0),
        (Op::Intrinsic(Memcpy | Memmove | Memset), &[_, _, length, _]) => (length, 20.0),
        _ => return None,
    };
    let source = match body.definition(operand) {
        Some((Op::Cast(_), &[source])) => source,
        _ => operand,
    };
    let ValueKind::Param(position) = source.kind() else { return None };
    body.type_of(source).int_bits().filter(|&bits| bits <= 64).map(|_| (position, saved))
}

/// A body that tests for these values of its parameters and then runs a copy that knows them, if the
/// profile says that this pays. With a `speculation`, other values lead to an exit.
pub(super) fn specialize(
    types: &Types,
    body: &Body,
    steady: &[(u32, u64)],
    speculation: Option<&Speculation<'_>>,
) -> Option<Body> {
    let (mut work, mut gains) = (0.0, vec![0.0; body.params().len()]);
    for block in body.blocks() {
        let runs = body.frequency(block)?;
        work += runs * body.insts(block).len() as f32;
        let savings = body.insts(block).iter().filter_map(|&inst| saving(body, inst));
        savings.for_each(|(position, saved)| gains[position as usize] += runs * saved);
    }
    let gain = |&&(position, _): &&(u32, u64)| gains[position as usize];
    let known: Vec<_> = steady.iter().filter(|steady| gain(steady) > 0.0).collect();
    if known.is_empty() || known.iter().map(gain).sum::<f32>() < LEAST_GAIN * work {
        return None;
    }

    let mut source = body.clone();
    let frame = insertion_point(&mut source, Block::ENTRY);
    let start = source.split_block(Block::ENTRY, frame);
    let blocks: Vec<_> = source.blocks().skip(1).filter(|&block| !source.insts(block).is_empty()).collect();
    let exit = speculation.and_then(|speculation| speculation.at_entry(&mut source)).map(|state| {
        let block = source.add_block();
        state.exit(&mut source, block);
        [block]
    });
    let general_blocks = exit.as_ref().map_or(&blocks[..], |exit| exit);
    let (mut both, mut general, mut special) =
        (Body::new(body.params()), Cloner::new(&source), Cloner::new(&source));
    for param in (0..body.params().len() as u32).map(Value::param) {
        general.bind(param, param);
        special.bind(param, param);
    }
    general.bind(Block::ENTRY, Block::ENTRY);
    general.copy(&[Block::ENTRY], &mut both);
    for &alloca in source.insts(Block::ENTRY) {
        special.bind(alloca, general.get(alloca)?);
    }
    general.copy(general_blocks, &mut both);
    general.copy_identity(&mut both);
    for block in both.blocks().skip(1) {
        both.set_frequency(block, both.frequency(block).map(|runs| runs * GENERAL_SHARE));
    }
    let mut build = Builder::new(types, &mut both);
    let mut all_match = build.int(Type::I1, 1);
    for &(position, bits) in known {
        let usual = build.constant(Constant::bits(body.params()[position as usize], bits));
        special.bind(Value::param(position), usual);
        let matches = build.icmp(IntPredicate::Eq, Value::param(position), usual);
        all_match = build.and(all_match, matches);
    }
    special.copy(&blocks, build.body);
    build.branch(all_match, special.block(start)?, general.block(exit.map_or(start, |[exit]| exit))?);
    Some(both)
}
