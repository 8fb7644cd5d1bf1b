//! Puts the values of a store's slots in the order of memory.
//!
//! Where each slot does the same to its own slot of what was loaded, as for the channels of a pixel or in a loop that
//! was unrolled, that is done once to the wide vectors, and nothing needs shuffling.

use jit_host_ir::{Builder, Constant, InstData, Intrinsic, Op, Value};
use rustc_hash::FxHashMap;

use super::groups::Group;
use super::widen::{Widener, shuffle};

impl Widener<'_, '_> {
    /// The wide vector with these values in its slots.
    pub fn interleave(&mut self, group: &Group, slots: &[Value]) -> Value {
        if group.is_plain() {
            return slots[0];
        }
        let places: Vec<_> = group.elements(self.lanes).collect();
        let mut packer = Packer { widener: self, places: &places, known: FxHashMap::default() };
        packer.pack(slots).unwrap_or_else(|| shuffle_together(&mut self.build, slots, &places))
    }
}

/// `places` has the lane and the slot of each element.
fn shuffle_together(build: &mut Builder<'_>, slots: &[Value], places: &[(u32, usize)]) -> Value {
    let (lanes, mut parts) = ((places.len() / slots.len()) as u32, slots.to_vec());
    let gap = build.constant(Constant::poison(build.body.type_of(slots[0])));
    parts.resize(parts.len().next_power_of_two(), gap);
    let mut length = lanes;
    while parts.len() > 2 {
        length *= 2;
        parts = parts.chunks(2).map(|pair| shuffle(build, pair[0], Some(pair[1]), 0..length)).collect();
    }
    shuffle(
        build,
        parts[0],
        parts.get(1).copied(),
        places.iter().map(|&(lane, slot)| slot as u32 * lanes + lane),
    )
}

struct Packer<'w, 'a, 'b> {
    widener: &'w mut Widener<'a, 'b>,
    places: &'w [(u32, usize)],
    known: FxHashMap<Vec<Value>, Value>,
}

impl Packer<'_, '_, '_> {
    /// `None` if some shuffle would remain in the loop.
    fn pack(&mut self, slots: &[Value]) -> Option<Value> {
        if let Some(&known) = self.known.get(slots) {
            return Some(known);
        }
        let wide = if slots.iter().all(|&value| self.widener.is_set_up(value)) {
            self.widener.in_setup(|build| shuffle_together(build, slots, self.places))
        } else {
            self.origin(slots).or_else(|| self.compute(slots))?
        };
        self.known.insert(slots.to_vec(), wide);
        Some(wide)
    }

    /// The wide vector that the slots were taken from, each from its own places.
    fn origin(&self, slots: &[Value]) -> Option<Value> {
        let Builder { types, ref body, .. } = self.widener.build;
        let source = |&(lane, slot): &(u32, usize)| {
            let (Op::ShuffleVector, &[wide, _, picks]) = body.definition(slots[slot])? else { return None };
            Some((wide, body.as_constant(picks)?.member(types, lane.into())?.as_u64()?))
        };
        let (wide, _) = source(&self.places[0])?;
        let is_whole = types.lanes(body.type_of(wide))?.1 as usize == self.places.len();
        (is_whole && self.places.iter().zip(0..).all(|(place, at)| source(place) == Some((wide, at))))
            .then_some(wide)
    }

    /// One operation for all the slots, if they have the same.
    fn compute(&mut self, slots: &[Value]) -> Option<Value> {
        let Builder { types, ref body, .. } = self.widener.build;
        let insts: Vec<_> = slots.iter().map(|slot| slot.as_inst()).collect::<Option<_>>()?;
        let (InstData { op, ty, flags, .. }, first) = (body[insts[0]], body.operands(insts[0]));
        let is_lanewise = match op {
            Op::Binary(_) | Op::FNeg | Op::ICmp(_) | Op::FCmp(_) | Op::Select | Op::Freeze => true,
            Op::Cast(_) => types.lanes(body.type_of(first[0]))?.1 == self.widener.lanes,
            Op::Intrinsic(intrinsic) => intrinsic != Intrinsic::MaskedLoad,
            _ => false,
        };
        let is_alike = |&inst: &_| {
            let operand_types =
                |operands: &'_ [Value]| operands.iter().map(|&it| body.type_of(it)).collect::<Vec<_>>();
            (body[inst].op, body[inst].ty, body[inst].flags) == (op, ty, flags)
                && operand_types(body.operands(inst)) == operand_types(first)
        };
        (is_lanewise && insts.iter().all(is_alike)).then_some(())?;

        let columns: Vec<Vec<Value>> =
            (0..first.len()).map(|at| insts.iter().map(|&inst| body.operands(inst)[at]).collect()).collect();
        let pack = |column: &Vec<Value>| match self.widener.build.body.type_of(column[0]).is_vector() {
            true => self.pack(column),
            false => column.iter().all(|&scalar| scalar == column[0]).then_some(column[0]),
        };
        let operands: Vec<Value> = columns.iter().map(pack).collect::<Option<_>>()?;
        let wide = types.vector(types.lane_type(ty), self.places.len() as u32);
        Some(self.widener.emit(op, wide, flags, &operands))
    }
}
