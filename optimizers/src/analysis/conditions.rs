//! What taking an edge says about values.

use jit_host_ir::{BinaryOp, Block, Body, Cfg, IntPredicate, Op, Type, Value};

use super::{Range, mask_of};
use crate::edit::last;

/// Something that holds beyond an edge.
#[derive(Clone, Copy)]
pub(crate) enum Fact {
    /// An integer or a pointer is within a range.
    Within(Value, Range),
    /// Two values compare like this.
    Related(Value, IntPredicate, Value),
}

/// Switches with more cases are not searched for the one that leads to a block.
const MOST_CASES: usize = 32;

/// Visits what holds whenever control goes from `from` to `to`.
pub(crate) fn facts_on_edge(body: &Body, from: Block, to: Block, visit: &mut impl FnMut(Fact)) {
    let terminator = last(body, from);
    match (body[terminator].op, body.operands(terminator)) {
        (Op::Branch, &[condition, if_true, if_false]) if if_true != if_false => {
            facts_of(body, condition, if_true == to.into(), 3, visit);
        }
        (Op::Switch, &[value, default, ref cases @ ..])
            if default != to.into() && cases.len() <= 2 * MOST_CASES =>
        {
            let mut leading = body.cases(terminator).filter(|&(_, target)| target == to);
            if let (Some((case, _)), None) = (leading.next(), leading.next())
                && let (Some(bits), Some(mask)) = (case.as_u64(), mask_of(case.ty))
            {
                visit(Fact::Within(value, Range::new(bits, bits, mask)));
            }
        }
        _ => {}
    }
}

fn facts_of(body: &Body, condition: Value, holds: bool, depth: u32, visit: &mut impl FnMut(Fact)) {
    visit(Fact::Within(condition, Range::new(holds.into(), holds.into(), 1)));
    match body.definition(condition) {
        Some((Op::ICmp(predicate), &[left, right])) => {
            let predicate = if holds { predicate } else { predicate.inverse() };
            match body.as_u64(right).zip(comparable_mask(body.type_of(left))) {
                Some((bound, mask)) => {
                    Range::satisfying(predicate, bound, mask)
                        .into_iter()
                        .for_each(|range| visit(Fact::Within(left, range)));
                }
                None => visit(Fact::Related(left, predicate, right)),
            }
        }
        Some((Op::Binary(op), both))
            if depth > 0 && op == if holds { BinaryOp::And } else { BinaryOp::Or } =>
        {
            both.iter().for_each(|&part| facts_of(body, part, holds, depth - 1, visit));
        }
        _ => {}
    }
}

/// The mask of an integer of up to 64 bits, or of a pointer.
pub(crate) fn comparable_mask(ty: Type) -> Option<u64> {
    mask_of(if super::is_flat(ty) { Type::I64 } else { ty })
}

/// The outcome of `asked` on two values for which `known` holds, if that decides it.
pub(crate) fn implied(known: IntPredicate, asked: IntPredicate) -> Option<bool> {
    use std::cmp::Ordering::*;
    let is_equality = |predicate| matches!(predicate, IntPredicate::Eq | IntPredicate::Ne);
    if known.is_signed() != asked.is_signed() && !is_equality(known) && !is_equality(asked) {
        return None;
    }
    let mut outcomes = [Less, Equal, Greater]
        .into_iter()
        .filter(|&order| known.holds(order))
        .map(|order| asked.holds(order));
    let first = outcomes.next()?;
    outcomes.all(|outcome| outcome == first).then_some(first)
}

/// How often an edge is taken, as far as the frequencies of the blocks around it tell.
pub(crate) fn edge_frequency(body: &Body, cfg: &Cfg, from: Block, to: Block) -> Option<f32> {
    let (source, target) = (body.frequency(from)?, body.frequency(to)?);
    let terminator = last(body, from);
    let share = match body[terminator].op {
        Op::Branch => match body.successors(from).find(|&other| other != to) {
            Some(other) if cfg.predecessors(other).len() == 1 => {
                (source - body.frequency(other)?).max(source / 64.0)
            }
            // The guard of a rotated loop nearly always lets it run.
            Some(_) if cfg.is_loop_header(to) && source < target && !cfg.is_back_edge(from, to) => source,
            Some(other) if cfg.predecessors(to).len() > 1 => {
                (source - body.frequency(other)?).max(source / 2.0)
            }
            _ => source,
        },
        _ => source,
    };
    Some(share.min(target))
}
