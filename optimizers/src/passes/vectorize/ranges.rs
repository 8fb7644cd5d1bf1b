//! The numbers that each integer of an iteration can be, read with its sign.

use jit_host_ir::{BinaryOp, Body, CastOp, Intrinsic, Op, Type, Value};

use super::graph::{Graph, Kind, Node};
use crate::table::Table;

#[derive(Clone, Copy, Default)]
pub(super) struct Interval {
    pub least: i128,
    pub most: i128,
}

impl Interval {
    fn of_type(ty: Type) -> Self {
        let half = 1 << (ty.int_bits().unwrap_or(64).min(64) - 1);
        Self { least: -half, most: half - 1 }
    }

    fn hull(numbers: impl IntoIterator<Item = i128> + Clone) -> Self {
        Self {
            least: numbers.clone().into_iter().min().unwrap_or(0),
            most: numbers.into_iter().max().unwrap_or(0),
        }
    }

    pub fn is_negative(self) -> bool {
        self.least < 0
    }

    /// The narrowest lane that holds every number, with a sign or without. It may be wider than any.
    pub fn bits(self, signed: bool) -> u32 {
        let holds = |&bits: &u32| match signed {
            true => -(1 << (bits - 1)) <= self.least && self.most < 1 << (bits - 1),
            false => 0 <= self.least && self.most < 1 << bits,
        };
        [8, 16, 32, 64].into_iter().find(holds).unwrap_or(128)
    }
}

pub(super) fn ranges(body: &Body, graph: &Graph) -> Table<Node, Interval> {
    let mut ranges = Table::<Node, Interval>::new();
    for node in graph.nodes() {
        ranges[node] = match graph.kind(node) {
            &Kind::Invariant(value) => of_value(body, value, 4),
            _ if let Some(number) = graph.as_i64(node) => Interval::hull([number.into()]),
            Kind::Computed(op, _, operands) => {
                let operands: Vec<_> =
                    operands.iter().map(|&operand| (graph.ty(operand), ranges[operand])).collect();
                derive(*op, graph.ty(node), &operands)
            }
            _ => Interval::of_type(graph.ty(node)),
        };
    }
    ranges
}

fn of_value(body: &Body, value: Value, depth: u32) -> Interval {
    match (body.as_i64(value), body.definition(value)) {
        (Some(number), _) => Interval::hull([number.into()]),
        (_, Some((op @ (Op::Binary(_) | Op::Cast(_) | Op::Select), operands))) if depth > 0 => {
            let operands: Vec<_> = operands
                .iter()
                .map(|&value| (body.type_of(value), of_value(body, value, depth - 1)))
                .collect();
            derive(op, body.type_of(value), &operands)
        }
        _ => Interval::of_type(body.type_of(value)),
    }
}

fn derive(op: Op, ty: Type, operands: &[(Type, Interval)]) -> Interval {
    let is_word = |ty: Type| ty.int_bits().is_some_and(|bits| bits <= 64);
    let exact = (is_word(ty) && operands.iter().all(|&(ty, _)| is_word(ty)))
        .then(|| without_wrapping(op, operands))
        .flatten();
    let all = Interval::of_type(ty);
    exact.filter(|exact| all.least <= exact.least && exact.most <= all.most).unwrap_or(all)
}

fn without_wrapping(op: Op, operands: &[(Type, Interval)]) -> Option<Interval> {
    use BinaryOp::*;
    let &(from, left) = operands.first()?;
    let (right, bits) = (operands[operands.len() - 1].1, from.int_bits()?);
    let unsigned = if left.is_negative() { Interval::hull([0, (1 << bits) - 1]) } else { left };
    let corners = |left: Interval, combine: fn(i128, i128) -> i128| {
        let [low, high] =
            [left.least, left.most].map(|left| [combine(left, right.least), combine(left, right.most)]);
        Interval::hull(low.into_iter().chain(high))
    };
    let is_amount = !right.is_negative() && right.most < bits.into();
    Some(match op {
        Op::Cast(CastOp::SExt | CastOp::Trunc) | Op::Freeze => left,
        Op::Cast(CastOp::ZExt) => unsigned,
        Op::Binary(Add) => corners(left, |a, b| a + b),
        Op::Binary(Sub) => corners(left, |a, b| a - b),
        Op::Binary(Mul) => corners(left, |a, b| a * b),
        Op::Binary(Shl) if is_amount => corners(left, |a, b| a << b),
        Op::Binary(AShr) if is_amount => corners(left, |a, b| a >> b),
        Op::Binary(LShr) if is_amount => corners(unsigned, |a, b| a >> b),
        Op::Binary(SDiv) if right.least > 0 => corners(left, |a, b| a / b),
        Op::Binary(UDiv) if right.least > 0 => corners(unsigned, |a, b| a / b),
        Op::Binary(URem) if right.least > 0 => Interval::hull([0, right.most - 1]),
        Op::Binary(SRem) if right.least > 0 => {
            Interval::hull([if left.is_negative() { 1 - right.most } else { 0 }, right.most - 1])
        }
        Op::Binary(And) => Interval::hull([
            0,
            [left, right].iter().filter(|side| !side.is_negative()).map(|side| side.most).min()?,
        ]),
        Op::Binary(Or | Xor) if !left.is_negative() && !right.is_negative() => {
            Interval::hull([0, (left.most.max(right.most) as u128 + 1).next_power_of_two() as i128 - 1])
        }
        Op::Intrinsic(Intrinsic::SMin) => corners(left, i128::min),
        Op::Intrinsic(Intrinsic::SMax) => corners(left, i128::max),
        Op::Intrinsic(Intrinsic::UMin) if !left.is_negative() && !right.is_negative() => {
            corners(left, i128::min)
        }
        Op::Intrinsic(Intrinsic::UMin | Intrinsic::UMax) => {
            Interval::hull([left.least, left.most, right.least, right.most])
        }
        Op::Intrinsic(Intrinsic::Abs) => Interval::hull([0, left.least.abs(), left.most.abs()]),
        Op::Select => Interval::hull([operands[1].1.least, operands[1].1.most, right.least, right.most]),
        _ => return None,
    })
}
