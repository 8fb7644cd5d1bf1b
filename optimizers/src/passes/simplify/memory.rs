//! Rules for loads, stores, short transfers and aggregates. Small aggregates move as their members, so
//! that later passes see only scalars.

use jit_host_ir::{Access, Align, BinaryOp, CastOp, Constant, Flags, Inst, Op, Type, Value, fold};
use smallvec::SmallVec;

use super::{Simplifier, removed};
use crate::analysis::is_local;
use crate::collectors::may_lead_to_references;
use crate::edit::members;
use crate::table::operands;

/// The most members of an aggregate, or words of a transfer, that move one by one.
const MOST_PARTS: u64 = 4;
/// How many insertions an extraction looks past.
const LONGEST_CHAIN: usize = 16;

impl Simplifier<'_> {
    pub(super) fn load(&mut self, inst: Inst, access: Access) -> Option<Value> {
        let (address, ty) = (self.body.operands(inst)[0], self.body[inst].ty);
        if let Some(value) = self.read_constant(address, ty) {
            return Some(self.body.constant(value));
        }
        if let Some(bits @ (24 | 40 | 48 | 56)) = ty.int_bits() {
            return Some(self.load_in_two(address, access.align, ty, 1 << bits.ilog2()));
        }
        let mut whole = self.is_small_aggregate(ty).then(|| self.body.constant(Constant::poison(ty)))?;
        for (index, offset, member) in members(self.types, ty) {
            let (value, index) = (
                self.load_at(address, access.align, offset.into(), member),
                self.int(Type::I32, index.into()),
            );
            whole = self.emit(Op::InsertValue, ty, Flags::empty(), &[whole, value, index]);
        }
        Some(whole)
    }

    /// No instruction loads the odd widths that hold bit-fields, and a field seldom needs both parts.
    fn load_in_two(&mut self, address: Value, align: Align, ty: Type, low_bits: u32) -> Value {
        let high_bits = ty.int_bits().unwrap_or(0) - low_bits;
        let [low, high] = [(0, low_bits), (low_bits / 8, high_bits)].map(|(offset, bits)| {
            let part = self.load_at(address, align, offset.into(), Type::int(bits));
            self.cast(CastOp::ZExt, part, ty)
        });
        let high = self.binary_with(BinaryOp::Shl, high, low_bits.into());
        self.binary(BinaryOp::Or, low, high)
    }

    pub(super) fn store(&mut self, inst: Inst, access: Access) -> Option<Value> {
        let [value, address] = operands(self.body, inst);
        let ty = self.body.type_of(value);
        if self.is_undefined(value) {
            return removed();
        }
        if !self.is_small_aggregate(ty) {
            return None;
        }
        for (index, offset, member) in members(self.types, ty) {
            let index = self.int(Type::I32, index.into());
            let part = self.emit(Op::ExtractValue, member, Flags::empty(), &[value, index]);
            self.store_at(address, access.align, offset.into(), part);
        }
        removed()
    }

    fn is_small_aggregate(&self, ty: Type) -> bool {
        ty.is_aggregate()
            && self.types.member_count(ty) <= Some(MOST_PARTS)
            && self.types.layout(ty).is_some_and(|layout| layout.size <= 16 * MOST_PARTS)
    }

    /// The content of the constant global that an address points into, and how far.
    pub(super) fn constant_memory(&mut self, address: Value) -> Option<(Constant, u64)> {
        let program = self.program.as_deref_mut()?;
        let (base, offset) = fold::address(self.types, self.body.as_constant(address)?);
        let global = base.as_symbol().filter(|&symbol| program.module()[symbol].as_global().is_some())?;
        Some((program.initializer(global)?, u64::try_from(offset).ok()?))
    }

    #[inline]
    fn read_constant(&mut self, address: Value, ty: Type) -> Option<Constant> {
        let (content, offset) = self.constant_memory(address)?;
        fold::load(self.types, &content, offset, ty)
    }

    pub(super) fn load_at(&mut self, base: Value, align: Align, offset: u64, ty: Type) -> Value {
        let address = self.displace(base, offset as i64);
        self.emit(Op::Load(Access::plain(align.at_offset(offset))), ty, Flags::empty(), &[address])
    }

    fn store_at(&mut self, base: Value, align: Align, offset: u64, value: Value) {
        let address = self.displace(base, offset as i64);
        self.emit(
            Op::Store(Access::plain(align.at_offset(offset))),
            Type::VOID,
            Flags::empty(),
            &[value, address],
        );
    }

    /// `memcpy`, `memmove` or `memset` of at most two words.
    pub(super) fn transfer(&mut self, inst: Inst) -> Option<Value> {
        let [to, from, size, volatile] = operands(self.body, inst);
        let size = self.body.as_u64(size).filter(|_| self.body.as_u64(volatile) == Some(0))?;
        if size == 0 || to == from {
            return removed();
        }
        if size > 16 || size.count_ones() > 2 {
            return None;
        }
        let attributes = &self.body.details(inst).attributes;
        let [to_align, from_align] = [0, 1].map(|at| attributes.param(at).align().unwrap_or(Align::ONE));
        // Such a local most likely holds a vector, which promotion will move in one piece.
        let is_vector = |address, align: Align| align.bytes() == 16 && is_local(self.body, address);
        if size == 16 && (is_vector(to, to_align) || is_vector(from, from_align)) {
            return None;
        }
        let fill = if self.body.type_of(from).is_pointer() { None } else { Some(self.body.as_u64(from)?) };
        // As an integer, a reference would miss its object's move.
        if size >= 8
            && fill.is_none()
            && [to, from].iter().all(|&it| may_lead_to_references(self.types, self.body, it))
        {
            return None;
        }
        let first = (1 << size.ilog2()).min(8);
        let words = [(0, first), (first, size - first)].into_iter().filter(|&(_, size)| size > 0);
        let mut values = SmallVec::<[_; 2]>::new();
        for (offset, size) in words {
            let ty = Type::int(8 * size as u32);
            values.push(match fill {
                Some(byte) => (offset, self.int(ty, byte * (u64::MAX / 255))),
                None => (offset, self.load_at(from, from_align, offset, ty)),
            });
        }
        values.into_iter().for_each(|(offset, value)| self.store_at(to, to_align, offset, value));
        removed()
    }

    /// Insertions that put one value in every lane, in order, are one insertion and a shuffle.
    pub(super) fn splat(&mut self, inst: Inst) -> Option<Value> {
        let (ty, value) = (self.body[inst].ty, self.body.operands(inst)[1]);
        let lanes = self.types.lanes(ty)?.1;
        let mut first = inst.into();
        for lane in (1..lanes).rev() {
            let [earlier, same, index] = self.made_by(Op::InsertElement, first)?;
            first = (same == value && self.body.as_u64(index)? == lane.into()).then_some(earlier)?;
        }
        let [_, same, index] = self.made_by(Op::InsertElement, first).filter(|_| lanes > 2)?;
        let mask = Constant::zero(self.types.with_lane_type(ty, Type::I32));
        let [other, mask] = [Constant::poison(ty), mask].map(|constant| self.body.constant(constant));
        (same == value && self.body.as_u64(index)? == 0)
            .then(|| self.emit(Op::ShuffleVector, ty, Flags::empty(), &[first, other, mask]))
    }

    pub(super) fn extraction(&mut self, inst: Inst) -> Option<Value> {
        let mut operands = SmallVec::<[Value; 4]>::from_slice(self.body.operands(inst));
        let original = operands[0];
        for _ in 0..LONGEST_CHAIN {
            let Some((Op::InsertValue, &[whole, part, ref path @ ..])) = self.body.definition(operands[0])
            else {
                break;
            };
            if !path.iter().zip(&operands[1..]).all(|(&a, &b)| self.body.as_u64(a) == self.body.as_u64(b)) {
                operands[0] = whole;
            } else if path.len() < operands.len() {
                operands.drain(..path.len());
                operands[0] = part;
                if operands.len() == 1 {
                    return Some(part);
                }
            } else {
                break;
            }
        }
        (operands[0] != original)
            .then(|| self.emit(Op::ExtractValue, self.body[inst].ty, Flags::empty(), &operands))
    }
}
