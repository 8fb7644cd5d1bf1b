//! The control flow around the strips: checks, an unrolled loop, a loop of single strips, and the rest.
//!
//! The rest is one strip under a mask where the processor can, and otherwise a loop of narrower strips. Another
//! masked strip may come first, which brings one array to the start of a cache line.

use jit_host_ir::{Block, Body, Builder, CastOp, Inst, IntPredicate, Intrinsic, Op, Type, Types, Value};

use super::Candidate;
use super::carried::Role;
use super::dependences::Hazard;
use super::groups::Group;
use super::memory::UNALIGNED;
use super::shape::{Rest, Shape};
use super::state::{ITERATION, State};
use super::widen::{Prepared, Strip, Widener, splat};
use crate::Target;
use crate::edit::{Prefix, Results, add_block};
use crate::tiering::mark_brief;

/// Where code has polls, a vector loop goes around so many times between two.
const TURNS_BETWEEN_POLLS: i64 = 512;
const CACHE_LINE: i64 = 64;

/// Puts the vector code in front of a loop.
pub(super) fn emit(
    types: &Types,
    body: &mut Body,
    target: &Target,
    (candidate, shape): (&Candidate, &Shape),
    results: &mut Results,
) {
    let simple = &candidate.simple;
    let mut prefix = Prefix::new(types, body, simple);
    let addresses = candidate.groups.iter().map(|group| prefix.first(&group.address)).collect();
    let prepared = Prepared { copies: prefix.copies().clone(), addresses };
    let starts: Vec<_> =
        shape.hazards.iter().map(|hazard| hazard.addresses().map(|address| prefix.first(address))).collect();
    if !candidate.choices.is_empty() {
        prefix.limit((1 << (ITERATION.int_bits().unwrap_or(0) - 1)) - 2);
    }
    let count = prefix.count(&candidate.paths.omitted, results, candidate.around);
    let fewest = prefix.word(shape.fewest.into());
    let is_long_enough = prefix.build.icmp(IntPredicate::Uge, count, fewest);
    prefix.require(is_long_enough);
    shape
        .hazards
        .iter()
        .zip(starts)
        .for_each(|(hazard, starts)| rule_out(&mut prefix, hazard, starts, count));

    let (mut done, mut scalars) =
        (prefix.word(0), simple.carried.iter().map(|carried| carried.start).collect::<Vec<_>>());
    let prefix_start = done;
    let narrower = if let Rest::Narrower(lanes) = shape.rest { Some(lanes) } else { None };
    for lanes in [shape.lanes].into_iter().chain(narrower) {
        let build = Builder::at(types, prefix.build.body, prefix.build.block);
        let mut widener =
            Widener::new(build, (candidate, &prepared), target, lanes).expect("the shape was tried");
        let state = widener.enter(done, &scalars);
        let mut stages = Stages {
            widener,
            count,
            lead: prefix_start,
            has_polls: target.has_polls,
            entered: simple.entered,
            now: Progress { done, state },
            early: Vec::new(),
        };
        let is_widest = lanes == shape.lanes;
        shape.aligned.inspect(|&group| stages.align(group));
        if is_widest {
            let trips = shape.trips / (lanes * shape.copies) as f32;
            stages.repeat(shape.copies, trips, target.has_polls, &scalars);
        }
        if !is_widest || shape.copies > 1 {
            stages.repeat(1, 0.0, false, &scalars);
        }
        if shape.rest == Rest::Masked {
            stages.masked_strip(count);
        }
        let early = std::mem::take(&mut stages.early);
        stages.join(early);
        let Stages { mut widener, now, .. } = stages;
        (done, scalars) = (now.done, widener.leave(now.state, &scalars));
        prefix.build.block = widener.build.block;
    }
    for (scalar, role) in scalars.iter_mut().zip(&candidate.roles) {
        if let &Role::Counter(step) = role {
            *scalar = prefix.advanced(*scalar, step, done);
        }
    }
    let mirror = |(group, &address): (&Group, &Value)| {
        Some([scalars[candidate.graph.access(group.members[0].0).mirrors(&candidate.next)?], address])
    };
    let mirrors: Vec<_> = candidate.groups.iter().zip(&prepared.addresses).filter_map(mirror).collect();
    let may_stop_early = !candidate.paths.leaving.is_empty() || !candidate.paths.checks.is_empty();
    // Until an iteration has stored a carried value, memory holds something else.
    if may_stop_early && !mirrors.is_empty() {
        let has_begun = prefix.build.icmp(IntPredicate::Ne, done, prefix_start);
        prefix.require(has_begun);
    }
    mirrors.iter().for_each(|operands| _ = prefix.build.inst(Op::Store(UNALIGNED), Type::VOID, operands));
    prefix.finish(done, &scalars, shape.left_over(), results);
}

fn rule_out(prefix: &mut Prefix, hazard: &Hazard, starts: [Value; 2], count: Value) {
    let starts = starts.map(|start| prefix.as_integer(start, Type::I64));
    match hazard {
        &Hazard::Distance { least, most, .. } => {
            let (distance, least, span) =
                (prefix.build.sub(starts[1], starts[0]), prefix.word(least), prefix.word(most - least));
            let beyond = prefix.build.sub(distance, least);
            let is_harmless = prefix.build.icmp(IntPredicate::Ugt, beyond, span);
            prefix.require(is_harmless);
        }
        Hazard::Overlap(runs) => {
            let [(one, one_end), (other, other_end)] = [0, 1].map(|at| {
                let (step, size) = (runs[at].0.step, runs[at].1);
                let [step_size, back, size] = [step, -step, size].map(|number| prefix.word(number));
                let distance = prefix.build.mul(count, step_size);
                let beyond = prefix.build.add(starts[at], distance);
                let last = prefix.build.add(beyond, back);
                let (lowest, highest) = if step < 0 { (last, starts[at]) } else { (starts[at], last) };
                (lowest, prefix.build.add(highest, size))
            });
            // As distances, these are right even where a guarded access's address wraps around.
            for (start, end, next) in [(one, one_end, other), (other, other_end, one)] {
                let (length, gap) = (prefix.build.sub(end, start), prefix.build.sub(next, start));
                let starts_outside = prefix.build.icmp(IntPredicate::Uge, gap, length);
                prefix.require(starts_outside);
            }
        }
    }
}

#[derive(Clone)]
struct Progress {
    done: Value,
    state: State,
}

impl Progress {
    fn values(&mut self) -> impl Iterator<Item = &mut Value> {
        [&mut self.done].into_iter().chain(self.state.iter_mut().flatten())
    }
}

/// The stages at one number of lanes.
struct Stages<'a, 'b> {
    widener: Widener<'a, 'b>,
    count: Value,
    /// The iterations that come before the first whole strip.
    lead: Value,
    has_polls: bool,
    entered: f32,
    now: Progress,
    /// The edges on which the scalar loop takes over, each with the branch that it is to end its block with.
    early: Vec<Edge>,
}

/// An edge to a block that is not there yet. Its own block goes there if the condition has this value.
struct Edge {
    from: Block,
    condition: (Value, bool),
    otherwise: Block,
    progress: Progress,
}

impl Stages<'_, '_> {
    /// Goes on in a new block if there is more to do before `end`, and gives the edge for when there is not.
    fn unless_at(&mut self, end: Value, runs: f32) -> Edge {
        let (from, next) =
            (self.widener.build.block, add_block(self.widener.build.body, Some(self.entered * runs)));
        let edge =
            Edge { from, condition: (self.goes_on(end), false), otherwise: next, progress: self.now.clone() };
        self.widener.build.switch_to(next);
        edge
    }

    fn goes_on(&mut self, end: Value) -> Value {
        let build = &mut self.widener.build;
        let has_more = build.icmp(IntPredicate::Ne, self.now.done, end);
        self.widener.candidate.paths.checks.iter().fold(has_more, |all, &check: &Inst| {
            let operands = build.body.operands(check).to_vec();
            let is_current = build.intrinsic(Intrinsic::IsCurrent, Type::I1, &operands);
            build.and(all, is_current)
        })
    }

    /// Goes on in a new block, to which these edges and the current block lead.
    fn join(&mut self, mut edges: Vec<Edge>) {
        let build = &mut self.widener.build;
        let (here, after) = (build.block, add_block(build.body, Some(self.entered)));
        for edge in &edges {
            build.switch_to(edge.from);
            let (condition, when) = edge.condition;
            let [if_true, if_false] = if when { [after, edge.otherwise] } else { [edge.otherwise, after] };
            build.branch(condition, if_true, if_false);
        }
        build.switch_to(here);
        build.fall_into(after);
        let mut others: Vec<_> = edges.iter_mut().map(|edge| (edge.from, edge.progress.values())).collect();
        for value in self.now.values() {
            let incoming = others.iter_mut().filter_map(|(from, values)| Some((*values.next()?, *from)));
            let incoming: Vec<_> = incoming.chain([(*value, here)]).collect();
            *value = build.phi(build.body.type_of(*value), &incoming).into();
        }
    }

    fn strip(&mut self, offset: u32, active: Option<Value>, before: &State) -> State {
        let after = self.widener.strip(Strip { index: self.now.done, offset, active }, before);
        let leaves = self.widener.leaves.drain(..);
        let edge = |(from, any, otherwise)| Edge {
            from,
            condition: (any, true),
            otherwise,
            progress: self.now.clone(),
        };
        self.early.extend(leaves.map(edge));
        after
    }

    /// A loop of so many strips at a time. Each has shares of its own of every reduction, so that none waits for another.
    /// Only if it `is_chunked`, by a loop around it, does it poll.
    fn repeat(&mut self, copies: u32, trips: f32, is_chunked: bool, scalars: &[Value]) {
        let (candidate, lanes, build) = (self.widener.candidate, self.widener.lanes, &mut self.widener.build);
        let [size, whole] = [1, -1].map(|sign| build.int(Type::I64, sign * i64::from(lanes * copies)));
        let left = build.sub(self.count, self.lead);
        let in_strips = build.and(left, whole);
        let end = build.add(self.lead, in_strips);
        let reductions = candidate.roles.iter().enumerate().filter_map(|(at, role)| match role {
            Role::Reduction(reduction) => Some((at, reduction)),
            _ => None,
        });
        let further =
            (1..copies).flat_map(|copy| reductions.clone().map(move |(at, reduction)| (copy, at, reduction)));
        let further: Vec<_> = further.collect();
        let mut shares: Vec<Value> = further
            .iter()
            .map(|&(_, at, reduction)| self.widener.empty_shares(at, reduction, scalars[at]))
            .collect();

        let skip = self.unless_at(end, if is_chunked { 1.0 } else { trips.max(2.0) });
        let (mut from, mut stop, mut chunks) = (skip.from, end, None);
        if is_chunked {
            chunks = Some(self.open_loop(from, &mut shares));
            let build = &mut self.widener.build;
            let length = build.int(Type::I64, TURNS_BETWEEN_POLLS * i64::from(lanes * copies));
            let beyond = build.add(self.now.done, length);
            (from, stop) = (build.block, build.intrinsic(Intrinsic::UMin, Type::I64, &[end, beyond]));
            let header = add_block(build.body, Some(self.entered * trips.max(2.0)));
            build.fall_into(header);
        }
        let strips = self.open_loop(from, &mut shares);
        let mut state = self.now.state.clone();
        for copy in 0..copies {
            let mut exchange = |state: &mut State| {
                let own = further.iter().zip(&mut shares).filter(|((owner, ..), _)| *owner == copy);
                own.for_each(|(&(_, at, _), share)| *share = state[at].replace(*share).unwrap_or(*share));
            };
            exchange(&mut state);
            state = self.strip(copy * lanes, None, &state);
            exchange(&mut state);
        }
        self.now = Progress { done: self.widener.build.add(self.now.done, size), state };
        let latch = self.close_loop(strips, stop, &mut shares);
        if self.has_polls {
            mark_brief(self.widener.build.body, latch);
        }
        if let Some(chunks) = chunks {
            self.close_loop(chunks, end, &mut shares);
        }
        for (&(_, at, reduction), share) in further.iter().zip(shares) {
            self.now.state[at] =
                self.now.state[at].map(|first| self.widener.combine(reduction, first, share));
        }
        self.end_stage(skip, end);
    }

    /// Makes the current block the header of a loop, and gives that with its phis.
    fn open_loop(&mut self, from: Block, shares: &mut [Value]) -> (Block, Vec<Inst>) {
        let (build, mut phis) = (&mut self.widener.build, Vec::new());
        for value in self.now.values().chain(shares) {
            phis.push(build.phi(build.body.type_of(*value), &[(*value, from)]));
            *value = phis[phis.len() - 1].into();
        }
        (build.block, phis)
    }

    /// Goes around until `end` and then on in a new block, and gives the latch.
    fn close_loop(&mut self, (header, phis): (Block, Vec<Inst>), end: Value, shares: &mut [Value]) -> Block {
        let (goes_on, build) = (self.goes_on(end), &mut self.widener.build);
        let (latch, after) = (build.block, add_block(build.body, Some(self.entered)));
        for (phi, value) in phis.into_iter().zip(self.now.values().chain(shares)) {
            build.body.extend_operands(phi, &[*value, latch.into()]);
        }
        build.branch(goes_on, header, after);
        build.switch_to(after);
        latch
    }

    fn end_stage(&mut self, skip: Edge, end: Value) {
        self.join(vec![skip]);
        // Only a failed check of a version stops a stage before its end.
        if self.widener.candidate.paths.checks.is_empty() {
            self.now.done = end;
        }
    }

    /// Does the iterations before a group's address is a multiple of what a strip accesses there.
    fn align(&mut self, group: usize) {
        let Widener { build, candidate, prepared, lanes, .. } = &mut self.widener;
        let step = candidate.groups[group].address.step;
        let address = build.cast(CastOp::PtrToInt, prepared.addresses[group], Type::I64);
        let [zero, low_bits, shift] =
            [0, (step * i64::from(*lanes)).min(CACHE_LINE) - 1, step.ilog2().into()]
                .map(|it| build.int(Type::I64, it));
        let negated = build.sub(zero, address);
        let bytes = build.and(negated, low_bits);
        let iterations = build.lshr(bytes, shift);
        self.lead = build.intrinsic(Intrinsic::UMin, Type::I64, &[iterations, self.count]);
        self.masked_strip(self.lead);
    }

    /// Does the iterations up to `end`, which are fewer than the lanes.
    fn masked_strip(&mut self, end: Value) {
        let skip = self.unless_at(end, 1.0);
        let lane = self.widener.candidate.mask_lane();
        let (ty, numbers) = (self.widener.vector_of(lane), self.widener.lane_numbers(lane));
        let build = &mut self.widener.build;
        let left = build.sub(end, self.now.done);
        let left = build.resize(CastOp::ZExt, left, lane);
        let left = splat(build, left, ty);
        let active = build.icmp(IntPredicate::Slt, numbers, left);
        let state = self.strip(0, Some(active), &self.now.state.clone());
        self.now = Progress { done: end, state };
        self.end_stage(skip, end);
    }
}
