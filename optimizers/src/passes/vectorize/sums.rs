//! The vector code for reductions.
//!
//! A sum does not care which lane a term ends up in. So narrow terms are not widened lane by lane: neighbours are
//! added until they are wide enough, and the sum stays in few registers.

use jit_host_ir::{BinaryOp, CastOp, Constant, Flags, Intrinsic, Op, Type, Value};

use super::carried::{Reduction, Term, reduction_of};
use super::graph::{Graph, Node};
use super::widen::{Strip, Widener};
use super::widths::Widths;
use crate::Target;

/// How a sum takes in terms that are narrower than it.
#[derive(Clone, Copy)]
pub(super) struct Folding {
    /// The lanes in which its terms, or their factors, are computed.
    from: u32,
    to: u32,
}

impl Term {
    fn addend(&self, graph: &Graph) -> Node {
        graph.operands(self.step)[1 - self.position]
    }

    /// The factors of a term that is best multiplied from lanes of half the sum's width, and whether those have a sign.
    fn factors(&self, graph: &Graph, widths: &Widths, sum_bits: u32) -> Option<([Node; 2], bool)> {
        let (Op::Binary(BinaryOp::Mul), &[left, right]) = graph.definition(self.addend(graph))? else {
            return None;
        };
        let fit =
            |&signed: &bool| [left, right].iter().all(|&factor| widths.exact(factor, signed) <= sum_bits / 2);
        let signed = [true, false].into_iter().find(fit)?;
        (sum_bits == 32 || sum_bits == 64 && widths.natural(self.addend(graph)) == 64)
            .then_some(([left, right], signed))
    }
}

impl Reduction {
    /// Says what is wanted of the terms, and gives the folding for a sum that gains from one.
    pub fn want_terms(
        &self,
        graph: &Graph,
        widths: &mut Widths,
        ty: Type,
        (target, lanes): (&Target, u32),
    ) -> Option<Folding> {
        let to = ty.scalar_bits().unwrap_or(0);
        let folding = (self.op == Op::Binary(BinaryOp::Add))
            .then(|| self.folding(graph, widths, to, target, lanes))
            .flatten();
        for term in &self.terms {
            term.guard.inspect(|&guard| widths.want_whole(guard));
            let others = graph.operands(term.step).iter().enumerate().filter(|&(at, _)| at != term.position);
            match folding.and_then(|_| term.factors(graph, widths, to)) {
                Some((factors, _)) => factors.into_iter().for_each(|factor| widths.want(factor, to / 2)),
                None => others.for_each(|(_, &operand)| {
                    widths.want(operand, folding.map_or(to, |folding| folding.from))
                }),
            }
        }
        folding
    }

    fn folding(
        &self,
        graph: &Graph,
        widths: &Widths,
        to: u32,
        target: &Target,
        lanes: u32,
    ) -> Option<Folding> {
        let narrowest = |term: &Term| match term.factors(graph, widths, to) {
            Some(_) if target.vectors.shifts_each_lane || to < 64 => to / 2,
            None if target.vectors.has_all_for_64_bits
                || to < 64
                || !widths.is_negative(term.addend(graph)) =>
            {
                widths.natural(term.addend(graph))
            }
            _ => to,
        };
        let from = self.terms.iter().map(narrowest).max()?.max(target.vectors.bits / lanes).max(8);
        (from < to).then_some(Folding { from, to })
    }
}

impl Widener<'_, '_> {
    /// The shares of a reduction before any term. A minimum or a maximum starts from its scalar.
    pub fn empty_shares(&mut self, at: usize, reduction: &Reduction, start: Value) -> Value {
        use BinaryOp::*;
        let lane = self.build.body.type_of(start);
        let float =
            |value: f32| if lane == Type::F32 { Constant::f32(value) } else { Constant::f64(value.into()) };
        let identity = match reduction.op {
            Op::Binary(Add | Or | Xor) => Constant::zero(lane),
            Op::Binary(Mul) => Constant::int(lane, 1),
            Op::Binary(And) => Constant::int(lane, -1),
            Op::Binary(FAdd) => float(-0.0),
            Op::Binary(_) => float(1.0),
            _ => return self.splat_as(start, lane),
        };
        let lanes = self.foldings[at].map_or(self.lanes, |folding| self.lanes * folding.from / folding.to);
        self.build.constant(Constant::splat(self.build.types, self.build.types.vector(lane, lanes), identity))
    }

    /// The shares after a strip's terms.
    pub fn take_in(&mut self, at: usize, reduction: &Reduction, mut shares: Value, strip: Strip) -> Value {
        let (graph, ty) = (&self.candidate.graph, self.build.body.type_of(shares));
        let bits = self.build.types.lane_type(ty).scalar_bits().unwrap_or(0);
        for term in &reduction.terms {
            let (mask, (op, operands)) =
                (self.mask(term.guard, strip), graph.definition(term.step).expect("a step is computed"));
            shares = if reduction.op == Op::Binary(BinaryOp::Add) {
                let addend =
                    self.addend(term, mask, self.foldings[at].unwrap_or(Folding { from: bits, to: bits }));
                self.emit(op, ty, Flags::empty(), &[shares, addend])
            } else {
                let value =
                    |(at, &operand)| if at == term.position { shares } else { self.get(operand, bits) };
                let mut values: Vec<Value> = operands.iter().enumerate().map(value).collect();
                // With the shares first, the result takes their register.
                values.swap(0, term.position % 2);
                let more = self.emit(op, ty, graph.flags(term.step), &values);
                mask.map_or(more, |mask| self.build.select(mask, more, shares))
            };
        }
        shares
    }

    fn addend(&mut self, term: &Term, mask: Option<Value>, Folding { from, to }: Folding) -> Value {
        let graph = &self.candidate.graph;
        if let Some((factors, signed)) = term.factors(graph, &self.widths, to).filter(|_| from < to) {
            let [left, right] = factors.map(|factor| self.get(factor, from));
            let left = self.masked(mask, left);
            let [left, right] = [left, right].map(|factor| self.halves(factor, signed));
            let [even, odd] = [0, 1].map(|half| self.build.mul(left[half], right[half]));
            return self.build.add(even, odd);
        }
        let node = term.addend(graph);
        let value = self.get(node, from);
        let mut value = self.masked(mask, value);
        for step in 0..(to / from).ilog2() {
            // Where either reading is right, processors have an instruction for 16-bit lanes with a sign.
            let is_either = step > 0 || self.widths.exact(node, true) <= from;
            let [even, odd] =
                self.halves(value, self.widths.is_negative(node) || is_either && from << step == 16);
            value = self.build.add(even, odd);
        }
        value
    }

    /// The even and the odd lanes of a vector, at twice the width.
    fn halves(&mut self, vector: Value, signed: bool) -> [Value; 2] {
        let (lane, lanes) = self.build.types.lanes(self.build.body.type_of(vector)).expect("it is a vector");
        let bits = lane.scalar_bits().unwrap_or(0);
        let ty = self.build.types.vector(Type::int(2 * bits), lanes / 2);
        let (pairs, amount) = (self.build.cast(CastOp::Bitcast, vector, ty), self.build.int(ty, bits.into()));
        if signed {
            let raised = self.build.shl(pairs, amount);
            return [raised, pairs].map(|half| self.build.ashr(half, amount));
        }
        let low = self.build.int(ty, (1 << bits) - 1);
        [self.build.and(pairs, low), self.build.lshr(pairs, amount)]
    }

    pub fn combine(&mut self, reduction: &Reduction, one: Value, other: Value) -> Value {
        self.emit(reduction.op, self.build.body.type_of(one), Flags::empty(), &[one, other])
    }

    /// The scalar that a reduction has come to.
    pub fn total(&mut self, reduction: &Reduction, start: Value, shares: Value) -> Value {
        use Intrinsic::*;
        let ty = self.build.body.type_of(start);
        let across = match reduction.op {
            Op::Binary(op @ (BinaryOp::FAdd | BinaryOp::FMul)) => {
                let across = if op == BinaryOp::FAdd { ReduceFAdd } else { ReduceFMul };
                return self.emit(Op::Intrinsic(across), ty, Flags::REASSOC, &[start, shares]);
            }
            Op::Intrinsic(extreme) if let Some(across) = reduction_of(extreme) => {
                return self.build.intrinsic(across, ty, &[shares]);
            }
            Op::Binary(BinaryOp::Mul) => ReduceMul,
            Op::Binary(BinaryOp::And) => ReduceAnd,
            Op::Binary(BinaryOp::Or) => ReduceOr,
            Op::Binary(BinaryOp::Xor) => ReduceXor,
            _ => ReduceAdd,
        };
        let terms = self.build.intrinsic(across, ty, &[shares]);
        self.combine(reduction, start, terms)
    }
}
