//! How many iterations may run at once without any two accesses to the same bytes changing their order.
//!
//! In vector code, a group happens for all its lanes before the next group happens for any.

use jit_host_ir::Body;

use super::Obstacle;
use super::graph::{Access, Graph};
use super::groups::{Group, size_of};
use super::paths::Paths;
use crate::analysis::{Affine, Aliases};

/// More checks than this cost more than most loops gain.
const MOST_CHECKS: usize = 24;

/// What must be ruled out before the vector code runs.
#[derive(PartialEq)]
pub(super) enum Hazard {
    /// The second address starts so many bytes beyond the first, which has the same step.
    Distance { from: Affine, to: Affine, least: i64, most: i64 },
    /// Two runs of accesses overlap. Each is an address, and the bytes from there that one iteration touches.
    Overlap([(Affine, i64); 2]),
}

impl Hazard {
    pub fn addresses(&self) -> [&Affine; 2] {
        match self {
            Self::Distance { from, to, .. } => [from, to],
            Self::Overlap([(one, _), (other, _)]) => [one, other],
        }
    }
}

pub(super) struct Dependences<'a> {
    /// The pairs that may touch the same bytes, one of them a store, with the earlier first.
    pairs: Vec<[Member<'a>; 2]>,
    paths: &'a Paths,
}

#[derive(Clone, Copy)]
struct Member<'a> {
    access: &'a Access,
    size: i64,
    /// Its group's turn, or `None` for an access that is made just once.
    turn: Option<usize>,
}

impl<'a> Dependences<'a> {
    pub fn new(body: &Body, aliases: &Aliases, graph: &'a Graph, paths: &'a Paths, groups: &[Group]) -> Self {
        let mut members: Vec<(usize, Member)> = Vec::new();
        for group in groups {
            let (size, turn) = (size_of(group.element), Some(group.turn).filter(|_| group.slots() > 0));
            members.extend(
                group.members.iter().map(|&(at, _)| (at, Member { access: graph.access(at), size, turn })),
            );
        }
        members.sort_by_key(|&(position, _)| position);
        let may_meet = |one: &Access, other: &Access| {
            let locations = aliases.location(body, one.inst).zip(aliases.location(body, other.inst));
            // Of two addresses with one base, the alias analysis speaks only within an iteration.
            locations.is_none_or(|(one, other)| one.base == other.base || aliases.may_overlap(&one, &other))
        };
        let mut pairs = Vec::new();
        for (at, &(_, later)) in members.iter().enumerate() {
            let earlier = members[..at].iter().map(|&(_, earlier)| earlier);
            let conflicts = |earlier: &Member| {
                (earlier.access.is_store || later.access.is_store) && may_meet(earlier.access, later.access)
            };
            pairs.extend(earlier.filter(conflicts).map(|earlier| [earlier, later]));
        }
        Self { pairs, paths }
    }

    /// What could go wrong with so many lanes, unless something is sure to.
    pub fn hazards(&self, lanes: u32) -> Result<Vec<Hazard>, Obstacle> {
        let mut hazards = Vec::new();
        for &[earlier, later] in &self.pairs {
            let (one, other) = (&earlier.access.address, &later.access.address);
            if earlier.access.scatter.is_some() || later.access.scatter.is_some() {
                return Err(Obstacle::Address);
            }
            if one.step != other.step || one.step == 0 {
                add_overlap(&mut hazards, [(one.clone(), earlier.size), (other.clone(), later.size)]);
                continue;
            }
            let mut harmful = self.harmful_distances(earlier, later, lanes.into());
            match one.distance_to(other) {
                Some(distance) if harmful.any(|(least, most)| (least..=most).contains(&distance)) => {
                    return Err(Obstacle::Dependence);
                }
                Some(_) => {}
                None => {
                    let hull = harmful.reduce(|(least, most), (low, high)| (least.min(low), most.max(high)));
                    hull.inspect(|&hull| add_distance(&mut hazards, one, other, hull));
                }
            }
        }
        if hazards.len() <= MOST_CHECKS { Ok(hazards) } else { Err(Obstacle::Checks) }
    }

    /// The ranges of distances at which an access would meet one of some iterations away in the wrong order.
    fn harmful_distances(
        &self,
        earlier: Member,
        later: Member,
        lanes: i64,
    ) -> impl Iterator<Item = (i64, i64)> {
        let are_on_one_path = self.paths.leads(earlier.access.block, later.access.block);
        let changes_order = move |&apart: &i64| match apart {
            _ if earlier.turn == later.turn => false,
            0 if !are_on_one_path => false,
            _ => (apart >= 0) != (earlier.turn < later.turn),
        };
        let step = earlier.access.address.step;
        (1 - lanes..lanes)
            .filter(changes_order)
            .map(move |apart| (1 - later.size - apart * step, earlier.size - 1 - apart * step))
    }
}

/// Neighbouring elements of two arrays share one check.
fn add_distance(hazards: &mut Vec<Hazard>, one: &Affine, other: &Affine, (low, high): (i64, i64)) {
    for hazard in hazards.iter_mut() {
        if let Hazard::Distance { from, to, least, most } = hazard
            && let Some((near, far)) = from.distance_to(one).zip(to.distance_to(other))
            && let shift @ -256..=256 = near.wrapping_sub(far)
            && from.step == one.step
        {
            (*least, *most) = ((*least).min(low + shift), (*most).max(high + shift));
            return;
        }
    }
    hazards.push(Hazard::Distance { from: one.clone(), to: other.clone(), least: low, most: high });
}

fn add_overlap(hazards: &mut Vec<Hazard>, mut runs: [(Affine, i64); 2]) {
    runs.sort_by_key(|(address, _)| address.step);
    let joined = |(known, size): &(Affine, i64), (address, more): &(Affine, i64)| {
        let distance = known
            .distance_to(address)
            .filter(|distance| distance.unsigned_abs() <= 256 && known.step == address.step)?;
        let start = distance.min(0);
        Some((known.clone().plus(start), (distance + more).max(*size) - start))
    };
    for hazard in hazards.iter_mut() {
        if let Hazard::Overlap(known) = hazard
            && let Some(both) = joined(&known[0], &runs[0]).zip(joined(&known[1], &runs[1]))
        {
            *known = both.into();
            return;
        }
    }
    hazards.push(Hazard::Overlap(runs));
}
