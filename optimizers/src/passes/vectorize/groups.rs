//! Gathers accesses into groups that each become one wide load or store.

use jit_host_ir::Type;

use super::Obstacle;
use super::graph::{Access, Event, Graph, Guard, Node};
use super::paths::{Blocks, Paths};
use crate::analysis::Affine;

/// The most elements from one iteration's to the next one's.
const MOST_SLOTS: u64 = 8;

/// Accesses to the fields of one array. A plain array has one slot, and an address that stays the same has none.
pub(super) struct Group {
    pub is_store: bool,
    pub element: Type,
    /// That of the first slot.
    pub address: Affine,
    pub scatter: Option<Node>,
    pub guard: Guard,
    /// Each member's position among the events, with its slot.
    pub members: Vec<(usize, usize)>,
    /// For a store, what goes in each slot.
    pub stored: Vec<Option<Node>>,
    /// When it happens: at its first load or its last store, or else after all events.
    pub turn: usize,
}

pub(super) fn size_of(element: Type) -> i64 {
    element.scalar_bits().map_or(1, |bits| bits.div_ceil(8)).into()
}

impl Group {
    pub fn slots(&self) -> usize {
        (self.address.step / size_of(self.element)).unsigned_abs() as usize
    }

    /// The number of slots from the first to the last that is accessed.
    pub fn span(&self) -> i64 {
        self.members.iter().map(|&(_, slot)| slot as i64 + 1).max().unwrap_or(0)
    }

    /// Takes in an access that fits among the slots.
    fn adopt(&mut self, position: usize, access: &Access, element: Type) -> Option<()> {
        let (size, slots) = (size_of(element), self.slots() as i64);
        let is_alike = (self.is_store, self.element, self.address.step)
            == (access.is_store, element, access.address.step);
        // Stores to one element on different paths become one.
        let has_guard = self.guard == access.guard || self.is_store && slots == 1;
        let distance = self.address.distance_to(&access.address).filter(|distance| distance % size == 0)?;
        let (slot, below) = ((distance / size).max(0), (distance / size).min(0).checked_neg()?);
        let fits = slot < slots && below <= slots - self.span();
        (is_alike && has_guard && fits && self.scatter.is_none() && access.scatter.is_none()).then_some(())?;
        self.address.constant = self.address.constant.wrapping_sub(below * size);
        self.members.iter_mut().for_each(|(_, slot)| *slot += below as usize);
        self.members.push((position, slot as usize));
        self.turn = if self.is_store { position } else { self.turn };
        Some(())
    }
}

/// Drops the guard of each load whose bytes every iteration touches anyway.
pub(super) fn drop_needless_guards(graph: &mut Graph, paths: &Paths) {
    let is_certain = |load: &Access| {
        let covers = |other: &Access| {
            (&other.address, other.scatter) == (&load.address, load.scatter)
                && size_of(graph.ty(other.value)) >= size_of(graph.ty(load.value))
        };
        let blocks = graph
            .accesses()
            .filter(|(_, other)| covers(other))
            .fold(0, |all, (_, other)| all | 1 << other.block);
        !load.is_store && load.guard.is_some() && paths.always_passes(0, blocks)
    };
    let certain: Vec<usize> =
        graph.accesses().filter(|(_, access)| is_certain(access)).map(|(at, _)| at).collect();
    for position in certain {
        if let Event::Access(access) = &mut graph.events[position] {
            access.guard = None;
        }
    }
}

/// The groups in their order. Without `merges`, each access is one of its own.
pub(super) fn form(
    graph: &mut Graph,
    paths: &Paths,
    next: &[Node],
    merges: bool,
) -> Result<Vec<Group>, Obstacle> {
    let mut groups: Vec<Group> = Vec::new();
    for (position, access) in graph.accesses() {
        let (element, step) = (graph.ty(access.value), access.address.step);
        let Access { is_store, scatter, guard, .. } = *access;
        super::widths::check_type(element).ok().filter(|()| element != Type::I1).ok_or(Obstacle::Type)?;
        if is_store && step == 0 && scatter.is_none() && access.mirrors(next).is_none() {
            return Err(Obstacle::Carried);
        }
        let is_regular =
            step % size_of(element) == 0 && (step / size_of(element)).unsigned_abs() <= MOST_SLOTS;
        (is_regular && (scatter.is_none() || !is_store && guard.is_none()))
            .then_some(())
            .ok_or(Obstacle::Address)?;
        if !merges
            || groups.iter_mut().rev().find_map(|group| group.adopt(position, access, element)).is_none()
        {
            let (address, members, stored) = (access.address.clone(), vec![(position, 0)], Vec::new());
            groups.push(Group {
                is_store,
                element,
                address,
                scatter,
                guard,
                members,
                stored,
                turn: position,
            });
        }
    }
    for group in groups.iter_mut().filter(|group| group.is_store && group.slots() > 0) {
        merge_stores(graph, paths, group);
        // Nothing may be written before it is known that the scalar loop does not take over.
        group.turn += if paths.leaving.is_empty() { 0 } else { graph.events.len() };
    }
    groups.sort_by_key(|group| group.turn);
    Ok(groups)
}

fn merge_stores(graph: &mut Graph, paths: &Paths, group: &mut Group) {
    group.stored = vec![None; group.slots()];
    let mut blocks: Blocks = 0;
    for &(position, slot) in &group.members {
        let &Access { value, guard, block, .. } = graph.access(position);
        let earlier = guard.filter(|_| guard != group.guard).zip(group.stored[slot]);
        group.stored[slot] =
            Some(earlier.map_or(value, |(guard, earlier)| graph.select(guard, value, earlier)));
        if guard != group.guard {
            group.guard = group.guard.zip(guard).map(|(one, other)| graph.or(one, other));
        }
        blocks |= 1 << block;
    }
    if paths.always_passes(0, blocks) {
        group.guard = None;
    }
}
