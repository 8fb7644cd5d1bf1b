//! Chooses the number of lanes and of strips at a time. It writes a strip for each number, and reads its cost off that.

use jit_host_ir::{Body, Builder, Constant, Inst, Op, Type, Types, Value};
use rustc_hash::FxHashSet;

use super::carried::Role;
use super::dependences::{Dependences, Hazard};
use super::graph::Node;
use super::widen::{Prepared, Strip, Widener};
use super::{Candidate, Obstacle};
use crate::Target;
use crate::analysis::SimpleLoop;
use crate::edit::{bits_of, last};

/// How long a loop is taken to be when nothing is known of that.
const UNKNOWN_TRIPS: f32 = 256.0;
/// In instructions: getting into vector code and out of it, each check on the way, and a branch that goes astray.
const ENTRY_COST: f32 = 25.0;
const CHECK_COST: f32 = 3.0;
const MISPREDICTION: f32 = 30.0;
/// More lanes must save this share of the time, since they need more registers.
const LEAST_GAIN: f32 = 0.1;
/// The registers that one value of all the strips in a loop may take, and the most instructions in that loop.
const MOST_REGISTERS: u32 = 4;
const LARGEST_UNROLLED: u32 = 100;
/// A masked strip costs as much as several whole ones.
const FEWEST_STRIPS_TO_ALIGN: f32 = 64.0;

pub(super) struct Shape {
    pub lanes: u32,
    pub copies: u32,
    pub rest: Rest,
    /// The group whose accesses are to start at a cache line.
    pub aligned: Option<usize>,
    pub hazards: Vec<Hazard>,
    /// The scalar loop is as quick for fewer iterations than this.
    pub fewest: u32,
    /// How many iterations are expected.
    pub trips: f32,
}

/// What does the iterations that fill no whole strip.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Rest {
    Masked,
    Narrower(u32),
    Scalar,
}

impl Shape {
    /// How many iterations the scalar loop is expected to get.
    pub fn left_over(&self) -> f32 {
        match self.rest {
            Rest::Masked => 0.25,
            Rest::Narrower(lanes) => lanes as f32 / 2.0,
            Rest::Scalar => self.lanes as f32 / 2.0,
        }
    }
}

pub(super) fn choose(
    (types, target): (&Types, &Target),
    body: &mut Body,
    candidate: &Candidate,
    dependences: &Dependences,
) -> Result<Shape, Obstacle> {
    let trips = if candidate.simple.is_guessed { UNKNOWN_TRIPS } else { candidate.simple.trips };
    let scalar = scalar_cost((types, target), body, &candidate.simple);
    let narrowest =
        candidate.groups.iter().filter_map(|group| group.element.scalar_bits()).min().unwrap_or(32);
    let totals = candidate.roles.iter().filter(|role| !matches!(role, Role::Counter(_))).count();
    let (mut best, mut least, mut obstacle) = (None, scalar * trips, Obstacle::Unprofitable);
    for lanes in (1..=(target.vectors.bits / narrowest).ilog2()).map(|power| 1 << power) {
        let Trial { cost, registers, has_counters } = try_strip((types, target), body, candidate, lanes)?;
        let hazards = match dependences.hazards(lanes) {
            Ok(_) if registers > MOST_REGISTERS => break,
            Ok(hazards) => hazards,
            Err(reason) => {
                obstacle = reason;
                break;
            }
        };
        let rest = match candidate.can_mask_all(target) {
            true => Rest::Masked,
            false if lanes >= 16 => Rest::Narrower(lanes / 4),
            false => Rest::Scalar,
        };
        let fixed =
            ENTRY_COST + CHECK_COST * hazards.len() as f32 + (2 * totals as u32 * lanes.ilog2()) as f32;
        let (fewest, last_strips) = match rest {
            Rest::Masked => ((((fixed + cost as f32) / scalar) as u32).clamp(2, lanes), 1.0),
            Rest::Narrower(narrower) => (narrower.max(8), 1.5),
            Rest::Scalar => (lanes, 0.0),
        };
        let unrolled = (MOST_REGISTERS / registers)
            .min(LARGEST_UNROLLED / cost)
            .min((trips / (2 * lanes) as f32) as u32);
        let copies = if candidate.paths.leaving.is_empty() { 1 << unrolled.max(1).ilog2() } else { 1 };
        let is_long = rest == Rest::Masked && trips >= FEWEST_STRIPS_TO_ALIGN * lanes as f32;
        let aligned = group_to_align(candidate).filter(|_| is_long && !has_counters);
        let shape = Shape { lanes, copies, rest, aligned, hazards, fewest, trips };
        let total = fixed
            + ((trips / lanes as f32).floor() + last_strips) * (cost + 1) as f32
            + scalar * shape.left_over().min(trips);
        if total < (1.0 - LEAST_GAIN) * least && trips >= fewest as f32 {
            (best, least) = (Some(shape), total);
        }
    }
    best.ok_or(obstacle)
}

/// A store gains most from staying within a cache line.
fn group_to_align(candidate: &Candidate) -> Option<usize> {
    // Which lane a term goes to would depend on the address, and a sum of floats with it.
    let rounds = |(role, &next): (&Role, &Node)| {
        matches!(role, Role::Reduction(_)) && candidate.graph.ty(next).is_float()
    };
    let suits =
        |&at: &usize| u64::try_from(candidate.groups[at].address.step).is_ok_and(u64::is_power_of_two);
    let best = (0..candidate.groups.len()).filter(suits).min_by_key(|&at| !candidate.groups[at].is_store);
    best.filter(|_| !candidate.roles.iter().zip(&candidate.next).any(rounds))
}

struct Trial {
    cost: u32,
    /// Those that the widest value takes.
    registers: u32,
    /// Whether it counts in vectors, which move on by a whole strip whatever the mask.
    has_counters: bool,
}

fn try_strip(
    (types, target): (&Types, &Target),
    body: &mut Body,
    candidate: &Candidate,
    lanes: u32,
) -> Result<Trial, Obstacle> {
    let [index, pointer] = [Type::I64, Type::PTR].map(|ty| body.constant(Constant::poison(ty)));
    let prepared = Prepared { addresses: vec![pointer; candidate.groups.len()], ..Prepared::default() };
    let (setup, first) = (body.add_block(), body.add_block());
    let mut widener = Widener::new(Builder::at(types, body, setup), (candidate, &prepared), target, lanes)?;
    let state = widener
        .enter(index, &candidate.simple.carried.iter().map(|carried| carried.start).collect::<Vec<_>>());
    widener.build.switch_to(first);
    let results = widener.strip(Strip { index, offset: 0, active: None }, &state).into_iter().flatten();
    let mut needed: FxHashSet<Value> = results.chain(widener.leaves.iter().map(|&(_, any, _)| any)).collect();
    body.insts_mut(setup).clear();

    let mut insts: Vec<_> =
        body.blocks().skip(first.as_u32() as usize).flat_map(|block| body.take_insts(block)).collect();
    insts.reverse();
    insts.retain(|&inst| {
        let is_needed = needed.contains(&inst.into()) || !body.effects(inst).is_removable();
        needed.extend(body.operands(inst).iter().filter(|_| is_needed));
        is_needed
    });
    let is_address = |&&inst: &&_| body.operands(inst).contains(&index);
    let cost: u32 =
        insts.iter().filter(|inst| !is_address(inst)).map(|&inst| target.cost(types, body, inst)).sum();
    // What is loaded only to be taken apart, or put together only to be stored, does not stay in registers.
    let stays = |&&inst: &&Inst| match types.lanes(body[inst].ty) {
        Some((_, own)) => own <= lanes || matches!(body[inst].op, Op::Binary(_)),
        None => false,
    };
    let values = insts.iter().filter(stays);
    let widest = values.map(|&inst| bits_of(types, body[inst].ty)).max().unwrap_or(0);
    let counts = |(role, held): (&Role, &Option<Value>)| matches!(role, Role::Counter(_)) && held.is_some();
    let has_counters = !candidate.choices.is_empty() || candidate.roles.iter().zip(&state).any(counts);
    Ok(Trial { cost: cost.max(1), registers: widest.div_ceil(target.vectors.bits).max(1), has_counters })
}

/// What an iteration costs on average.
fn scalar_cost((types, target): (&Types, &Target), body: &Body, simple: &SimpleLoop) -> f32 {
    let share = |block| {
        body.frequency(block)
            .zip(body.frequency(simple.header()))
            .map_or(1.0, |(own, all)| (own / all).min(1.0))
    };
    let of_block = |&block: &_| {
        let work: u32 = body.insts(block).iter().map(|&inst| target.cost(types, body, inst)).sum();
        let taken = body.successors(block).filter(|&next| simple.position(next) > Some(0)).map(share);
        let rarer = taken.reduce(f32::min).filter(|_| body[last(body, block)].op != Op::Jump).unwrap_or(0.0);
        // The profile does not tell a pattern from chance, so half of the rarer way is taken to come as a surprise.
        share(block) * work as f32 + MISPREDICTION / 2.0 * rarer.min(share(block) - rarer).max(0.0)
    };
    simple.blocks.iter().map(of_block).sum::<f32>().max(1.0)
}
