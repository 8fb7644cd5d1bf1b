//! The vector code for a group of accesses. It writes no byte that the scalar loop would not, and reads none but
//! in the gaps between two that are read.

use jit_host_ir::{Access, Align, CastOp, Constant, Intrinsic, Op, Type, Value};

use super::groups::{Group, size_of};
use super::widen::{Strip, Widener, shuffle, splat};

pub(super) const UNALIGNED: Access = Access::plain(Align::ONE);

impl Widener<'_, '_> {
    /// `first` is the group's address in the loop's first iteration.
    pub fn access(&mut self, group: &Group, first: Value, strip: Strip) {
        let graph = &self.candidate.graph;
        let mut members = group.members.iter().map(|&(position, slot)| (graph.access(position), slot));
        let is_needed = if group.is_store {
            group.slots() > 0
        } else {
            members.any(|(access, _)| self.widths.is_wanted(access.value))
        };
        if !is_needed {
            return;
        }
        self.build.details = self.build.body.same_place(graph.access(group.members[0].0).inst);
        if group.is_store {
            return self.store(group, first, strip);
        }
        // The elements of the upper half come so much later in its own vector.
        let (overlap, half) = (self.overlap(group, strip), group.slots() as u32 * self.lanes / 2);
        let (wide, upper) = match group.slots() {
            0 if group.scatter.is_some() => (self.gather(group, first), None),
            0 => (self.load_invariant(group, first, strip), None),
            _ if let Some(overlap) = overlap => self.load_with_gaps(group, first, strip, overlap),
            _ => (self.load(group, first, strip), None),
        };
        for &(position, slot) in &group.members {
            let node = graph.access(position).value;
            let elements = (0..self.lanes).map(|lane| group.element_of(lane, slot, self.lanes));
            let picks = elements.map(|at| if at < half { at } else { at + overlap.unwrap_or(0) });
            let value = if group.is_plain() { wide } else { shuffle(&mut self.build, wide, upper, picks) };
            self.values.insert((node, self.widths.own(node)), value);
        }
    }

    fn load(&mut self, group: &Group, first: Value, strip: Strip) -> Value {
        let ty = self.build.types.vector(group.element, group.slots() as u32 * self.lanes);
        let (address, mask) = (self.lowest_address(group, first, strip), self.element_mask(group, strip));
        match mask {
            Some(mask) => self.masked_load(ty, address, mask),
            None => self.build.inst(Op::Load(UNALIGNED), ty, &[address]).into(),
        }
    }

    /// If a load is to read its gaps, for want of masks, how many of its last slots are unused.
    fn overlap(&self, group: &Group, strip: Strip) -> Option<u32> {
        let is_unconditional = group.guard.is_none() && strip.active.is_none();
        (is_unconditional && group.slots() > 1 && !self.target.can_mask(group.element))
            .then(|| group.slots() as u32 - group.span() as u32)
    }

    /// Loads the wide vector, or else its two halves, which overlap so that they end with the last element that is used.
    fn load_with_gaps(
        &mut self,
        group: &Group,
        first: Value,
        strip: Strip,
        overlap: u32,
    ) -> (Value, Option<Value>) {
        let (address, length) = (self.lowest_address(group, first, strip), group.slots() as u32 * self.lanes);
        let mut load = |start: u32, length: u32| {
            let ty = self.build.types.vector(group.element, length);
            let address = self.build.offset(address, i64::from(start) * size_of(group.element));
            self.build.inst(Op::Load(UNALIGNED), ty, &[address]).into()
        };
        match overlap {
            0 => (load(0, length), None),
            _ => (load(0, length / 2), Some(load(length / 2 - overlap, length / 2))),
        }
    }

    fn masked_load(&mut self, ty: Type, address: Value, mask: Value) -> Value {
        let zero = self.build.constant(Constant::zero(ty));
        self.build.intrinsic(Intrinsic::MaskedLoad, ty, &[address, mask, zero])
    }

    fn load_invariant(&mut self, group: &Group, address: Value, strip: Strip) -> Value {
        let (ty, position) = (self.vector_of(group.element), group.members[0].0);
        if group.guard.is_some()
            && let Some(mask) = self.mask(group.guard, strip)
        {
            let any = self.build.intrinsic(Intrinsic::ReduceOr, Type::I1, &[mask]);
            let only_first = self.numbers(Type::I1, (0..self.lanes).map(|lane| (lane == 0).into()));
            let mask = self.masked(Some(any), only_first);
            let loaded = self.masked_load(ty, address, mask);
            return shuffle(&mut self.build, loaded, None, (0..self.lanes).map(|_| 0));
        }
        let known = self.hoisted.get(&position).copied();
        let vector = known.unwrap_or_else(|| {
            self.in_setup(|build| {
                let scalar = build.inst(Op::Load(UNALIGNED), group.element, &[address]).into();
                splat(build, scalar, ty)
            })
        });
        *self.hoisted.entry(position).or_insert(vector)
    }

    /// Loads lane by lane, which no instruction for it does much faster.
    fn gather(&mut self, group: &Group, base: Value) -> Value {
        let scatter = group.scatter.expect("the group is scattered");
        let (offsets, ty) = (self.get(scatter, self.widths.natural(scatter)), self.vector_of(group.element));
        let extend = if self.widths.is_negative(scatter) { CastOp::SExt } else { CastOp::ZExt };
        let empty = self.build.constant(Constant::poison(ty));
        (0..self.lanes).fold(empty, |vector, lane| {
            let lane = self.build.int(Type::I32, lane.into());
            let offset = self.lane(offsets, lane);
            let offset = self.build.resize(extend, offset, Type::I64);
            let address = self.build.gep(Type::I8, base, &[offset]);
            let scalar = self.build.inst(Op::Load(UNALIGNED), group.element, &[address]).into();
            self.build.inst(Op::InsertElement, ty, &[vector, scalar, lane]).into()
        })
    }

    fn store(&mut self, group: &Group, first: Value, strip: Strip) {
        let gap = self.build.constant(Constant::poison(self.vector_of(group.element)));
        let slots: Vec<Value> =
            group.stored.iter().map(|slot| slot.map_or(gap, |node| self.whole(node))).collect();
        let wide = self.interleave(group, &slots);
        let address = self.lowest_address(group, first, strip);
        match self.element_mask(group, strip) {
            Some(mask) => {
                self.build.inst(Op::Intrinsic(Intrinsic::MaskedStore), Type::VOID, &[wide, address, mask])
            }
            None => self.build.inst(Op::Store(UNALIGNED), Type::VOID, &[wide, address]),
        };
    }

    fn lowest_address(&mut self, group: &Group, first: Value, strip: Strip) -> Value {
        let step = group.address.step;
        let size = self.build.int(Type::I64, step);
        let distance = self.build.mul(strip.index, size);
        let address = self.build.gep(Type::I8, first, &[distance]);
        self.build.offset(address, step * i64::from(strip.offset + if step < 0 { self.lanes - 1 } else { 0 }))
    }

    /// Which elements of the wide vector are accessed, unless all are.
    fn element_mask(&mut self, group: &Group, strip: Strip) -> Option<Value> {
        let by_lane = self.mask(group.guard, strip);
        let picks = group.elements(self.lanes).map(|(lane, _)| lane);
        let by_lane = by_lane
            .map(|mask| if group.is_plain() { mask } else { shuffle(&mut self.build, mask, None, picks) });
        let is_used = |slot| group.members.iter().any(|&(_, used)| used == slot);
        if (0..group.slots()).all(is_used) {
            return by_lane;
        }
        let by_slot =
            self.numbers(Type::I1, group.elements(self.lanes).map(|(_, slot)| is_used(slot).into()));
        Some(self.masked(by_lane, by_slot))
    }
}

impl Group {
    /// Are the elements of the wide vector just the lanes?
    pub fn is_plain(&self) -> bool {
        self.slots() <= 1 && self.address.step >= 0
    }

    fn element_of(&self, lane: u32, slot: usize, lanes: u32) -> u32 {
        let row = if self.address.step < 0 { lanes - 1 - lane } else { lane };
        row * self.slots() as u32 + slot as u32
    }

    /// The lane and the slot of each element of the wide vector.
    pub fn elements(&self, lanes: u32) -> impl Iterator<Item = (u32, usize)> {
        let lane_of = move |row| if self.address.step < 0 { lanes - 1 - row } else { row };
        (0..lanes).flat_map(move |row| (0..self.slots()).map(move |slot| (lane_of(row), slot)))
    }
}
