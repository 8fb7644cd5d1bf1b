//! Writes the vector code for as many iterations as there are lanes.

use jit_host_ir::{BinaryOp, Block, Builder, CastOp, Constant, Flags, Inst, Intrinsic, Op, Type, Value};
use rustc_hash::FxHashMap;

use super::carried::Role;
use super::graph::{Event, Guard, Kind, Node};
use super::state::State;
use super::sums::Folding;
use super::widths::Widths;
use super::{Candidate, Obstacle};
use crate::Target;

/// What the code before the vector code has worked out.
#[derive(Default)]
pub(super) struct Prepared {
    /// The copies of the loop's invariant instructions.
    pub copies: FxHashMap<Inst, Value>,
    /// For each group, its address in the loop's first iteration.
    pub addresses: Vec<Value>,
}

/// The iterations that one piece of vector code does.
#[derive(Clone, Copy)]
pub(super) struct Strip {
    /// The first is the sum of these two.
    pub index: Value,
    pub offset: u32,
    /// The lanes that count, unless all do.
    pub active: Option<Value>,
}

pub(super) struct Widener<'a, 'b> {
    pub build: Builder<'b>,
    pub candidate: &'a Candidate,
    pub prepared: &'a Prepared,
    pub target: Target,
    pub lanes: u32,
    pub widths: Widths<'a>,
    /// For each carried value, how it takes in narrow terms.
    pub foldings: Vec<Option<Folding>>,
    /// The block for what is the same in every strip.
    setup: Block,
    splats: FxHashMap<Value, Value>,
    /// The current strip's values, by node and width.
    pub values: FxHashMap<(Node, u32), Value>,
    pub state: State,
    /// The current strip's lanes that count, unless all do.
    active: Option<Value>,
    /// The loads that were made once for all strips, by their position among the events.
    pub hoisted: FxHashMap<usize, Value>,
    /// The blocks from which the scalar loop takes over, each with its condition and where it goes otherwise.
    pub leaves: Vec<(Block, Value, Block)>,
}

impl<'a, 'b> Widener<'a, 'b> {
    /// What is invariant goes in the builder's present block.
    pub fn new(
        build: Builder<'b>,
        (candidate, prepared): (&'a Candidate, &'a Prepared),
        target: &Target,
        lanes: u32,
    ) -> Result<Self, Obstacle> {
        let Candidate { graph, groups, roles, choices, next, .. } = candidate;
        let mut widths = Widths::new(graph, &candidate.ranges);
        let leaving = graph
            .events
            .iter()
            .filter_map(|event| if let &Event::Leave(when) = event { Some(when) } else { None });
        let stored =
            groups.iter().flat_map(|group| group.stored.iter().copied().chain([group.guard]).flatten());
        leaving
            .chain(stored)
            .chain(choices.iter().map(|choice| choice.condition))
            .for_each(|node| widths.want_whole(node));
        for scatter in groups.iter().filter_map(|group| group.scatter) {
            widths.want(scatter, widths.natural(scatter));
        }
        // Only a counter can be held in lanes narrower than its type.
        let is_held_whole = |&node: &Node| matches!(*graph.kind(node), Kind::Carried(at) if matches!(roles[at], Role::Chosen(_) | Role::Previous));
        graph.nodes().filter(is_held_whole).for_each(|node| widths.want_whole(node));
        let foldings = roles.iter().zip(next).map(|(role, &next)| match role {
            Role::Reduction(reduction) => {
                reduction.want_terms(graph, &mut widths, graph.ty(next), (target, lanes))
            }
            Role::Counter(_) => None,
            Role::Chosen(_) | Role::Previous => {
                widths.want_whole(next);
                None
            }
        });
        let foldings = foldings.collect();
        widths.settle()?;
        let (splats, values, state, active, hoisted, leaves) = Default::default();
        let setup = build.block;
        Ok(Self {
            build,
            candidate,
            prepared,
            target: *target,
            lanes,
            widths,
            foldings,
            setup,
            splats,
            values,
            state,
            active,
            hoisted,
            leaves,
        })
    }

    /// Does a strip of iterations, and gives the state after them.
    pub fn strip(&mut self, strip: Strip, before: &State) -> State {
        let Candidate { graph, groups, .. } = self.candidate;
        (self.state, self.active, self.values) = (before.clone(), strip.active, FxHashMap::default());
        let mut groups = groups.iter().zip(&self.prepared.addresses).peekable();
        for (position, event) in graph.events.iter().enumerate() {
            if let &Event::Leave(condition) = event {
                self.leave_if(condition, strip);
            } else if let Some((group, &first)) = groups.next_if(|(group, _)| group.turn == position) {
                self.access(group, first, strip);
            }
        }
        groups.for_each(|(group, &first)| self.access(group, first, strip));
        self.advance(strip)
    }

    fn leave_if(&mut self, condition: Node, strip: Strip) {
        let mask = self.mask(Some(condition), strip).expect("there is a condition");
        let any = self.build.intrinsic(Intrinsic::ReduceOr, Type::I1, &[mask]);
        let next = self.build.add_block();
        self.build.body.set_frequency(next, self.build.body.frequency(self.build.block));
        self.leaves.push((self.build.block, any, next));
        self.build.switch_to(next);
    }

    /// The lanes of a strip in which a guard holds, unless that is all.
    pub fn mask(&mut self, guard: Guard, strip: Strip) -> Option<Value> {
        let own = guard.map(|guard| self.whole(guard));
        [strip.active, own].into_iter().flatten().reduce(|active, own| self.masked(Some(active), own))
    }

    /// A vector with zero in the lanes that are off.
    pub fn masked(&mut self, mask: Option<Value>, vector: Value) -> Value {
        let zero = self.build.constant(Constant::zero(self.build.body.type_of(vector)));
        mask.map_or(vector, |mask| self.build.select(mask, vector, zero))
    }

    pub fn vector_of(&self, lane: Type) -> Type {
        self.build.types.vector(lane, self.lanes)
    }

    /// A node in lanes of its own type.
    pub fn whole(&mut self, node: Node) -> Value {
        self.get(node, self.widths.own(node))
    }

    /// A node. If it is an integer, its lanes have so many bits.
    pub fn get(&mut self, node: Node, bits: u32) -> Value {
        let (graph, is_number) = (&self.candidate.graph, self.widths.is_number(node));
        let (bits, lane) =
            if is_number { (bits, Type::int(bits)) } else { (self.widths.own(node), graph.ty(node)) };
        if let Some(&known) = self.values.get(&(node, bits)) {
            return known;
        }
        let value = match graph.kind(node) {
            Kind::Constant(constant) => {
                let constant = constant
                    .as_i64()
                    .filter(|_| is_number)
                    .map_or(constant.clone(), |number| Constant::int(lane, number));
                self.build.constant(Constant::splat(self.build.types, self.vector_of(lane), constant))
            }
            &Kind::Invariant(value) => self.splat_as(self.invariant(value), lane),
            _ if is_number && bits != self.widths.lanes_of(node) => {
                let computed = self.get(node, self.widths.lanes_of(node));
                let extend = if self.widths.is_negative(node) { CastOp::SExt } else { CastOp::ZExt };
                self.build.resize(extend, computed, self.vector_of(lane))
            }
            &Kind::Carried(at) => self.carried(at),
            Kind::Loaded(_) => unreachable!("a load has its turn before its users"),
            &Kind::Computed(_, flags, ref operands) => self.compute(node, lane, flags, operands),
        };
        self.values.insert((node, bits), value);
        value
    }

    fn compute(&mut self, node: Node, lane: Type, flags: Flags, operands: &[Node]) -> Value {
        let form = self.widths.form(node).expect("the node is computed");
        let mut values: Vec<Value> = operands.iter().map(|&operand| self.get(operand, form.bits)).collect();
        match form.op {
            Op::Cast(CastOp::Trunc | CastOp::ZExt | CastOp::SExt)
                if self.widths.is_number(node) && self.widths.is_number(operands[0]) =>
            {
                return values[0];
            }
            // In narrower lanes, what was poison for the operand's type is an ordinary number.
            Op::Intrinsic(Intrinsic::Abs | Intrinsic::Ctlz | Intrinsic::Cttz) => {
                values[1] = self.build.constant(Constant::bool(false))
            }
            // Lanes beyond the loop's end hold zeros, on which these would trap if the program has asked for traps.
            Op::Binary(BinaryOp::FDiv) | Op::Intrinsic(Intrinsic::Sqrt) if let Some(active) = self.active => {
                let one = if lane == Type::F32 { Constant::f32(1.0) } else { Constant::f64(1.0) };
                let ones = self.build.constant(Constant::splat(self.build.types, self.vector_of(lane), one));
                let last = values.len() - 1;
                values[last] = self.build.select(active, values[last], ones);
            }
            _ => {}
        }
        self.emit(form.op, self.vector_of(lane), flags, &values)
    }

    pub fn emit(&mut self, op: Op, ty: Type, flags: Flags, operands: &[Value]) -> Value {
        let inst = self.build.inst(op, ty, operands);
        // A lane that is off may hold what the scalar loop never computes.
        self.build.body[inst].flags = flags - (Flags::NNAN | Flags::NINF);
        inst.into()
    }

    pub fn invariant(&self, value: Value) -> Value {
        value.as_inst().and_then(|inst| self.prepared.copies.get(&inst)).copied().unwrap_or(value)
    }

    /// Is the value there before the first strip?
    pub fn is_set_up(&self, value: Value) -> bool {
        value.as_inst().is_none_or(|inst| self.build.body.insts(self.setup).contains(&inst))
    }

    /// Builds what is the same in every strip.
    pub fn in_setup<T>(&mut self, build: impl FnOnce(&mut Builder<'_>) -> T) -> T {
        let (body, details) = (&mut *self.build.body, self.build.details);
        let end = body.insts(self.setup).len() - usize::from(body.terminator(self.setup).is_some());
        Builder::insert_at(self.build.types, body, (self.setup, end), |builder| {
            builder.details = details;
            build(builder)
        })
    }

    /// An invariant scalar in every lane. An integer is cut or extended with its sign to fit them.
    pub fn splat_as(&mut self, scalar: Value, lane: Type) -> Value {
        let (ty, known) = (self.vector_of(lane), self.splats.get(&scalar).copied());
        if let Some(known) = known.filter(|&known| self.build.body.type_of(known) == ty) {
            return known;
        }
        let vector = self.in_setup(|build| {
            let scalar = if lane.is_int() { build.resize(CastOp::SExt, scalar, lane) } else { scalar };
            splat(build, scalar, ty)
        });
        self.splats.insert(scalar, vector);
        vector
    }

    /// A constant vector of these numbers.
    pub fn numbers(&mut self, lane: Type, numbers: impl Iterator<Item = i64>) -> Value {
        let lanes: Vec<_> = numbers.map(|number| Constant::int(lane, number)).collect();
        let ty = self.build.types.vector(lane, lanes.len() as u32);
        self.build.constant(Constant::aggregate(self.build.types, ty, lanes))
    }

    /// The number of each lane.
    pub fn lane_numbers(&mut self, lane: Type) -> Value {
        self.numbers(lane, 0..self.lanes.into())
    }

    pub fn lane(&mut self, vector: Value, index: Value) -> Value {
        let ty = self.build.types.lane_type(self.build.body.type_of(vector));
        self.build.inst(Op::ExtractElement, ty, &[vector, index]).into()
    }
}

/// Picks lanes from one vector, or from two in a row.
pub(super) fn shuffle(
    build: &mut Builder<'_>,
    first: Value,
    second: Option<Value>,
    picks: impl Iterator<Item = u32>,
) -> Value {
    let (types, from) = (build.types, build.body.type_of(first));
    let picks: Vec<_> = picks.map(|pick| Constant::int(Type::I32, pick.into())).collect();
    let [ty, of_picks] =
        [types.lane_type(from), Type::I32].map(|lane| types.vector(lane, picks.len() as u32));
    let picks = build.constant(Constant::aggregate(types, of_picks, picks));
    let second = second.unwrap_or_else(|| build.constant(Constant::poison(from)));
    build.inst(Op::ShuffleVector, ty, &[first, second, picks]).into()
}

/// A vector of this type with a scalar in every lane.
pub(super) fn splat(build: &mut Builder<'_>, scalar: Value, ty: Type) -> Value {
    let picks = Constant::zero(build.types.with_lane_type(ty, Type::I32));
    let [empty, picks, zero] =
        [Constant::poison(ty), picks, Constant::zero(Type::I32)].map(|constant| build.constant(constant));
    let first = build.inst(Op::InsertElement, ty, &[empty, scalar, zero]).into();
    build.inst(Op::ShuffleVector, ty, &[first, empty, picks]).into()
}
