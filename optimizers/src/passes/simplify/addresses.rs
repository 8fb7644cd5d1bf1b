//! Rules for `getelementptr`.
//!
//! Every address becomes a chain of byte offsets with the constant one last: `(base + index * 8) + 16`.
//! That is the shape of an addressing mode, it lets neighbouring fields share their variable part, and
//! it makes two addresses comparable at a glance.
//!
//! The baseline tier, which simplifies without a program, has no step that would find an addressing mode's scale
//! again. There an index keeps its scale, as an element type.

use jit_host_ir::fold::{self, GepTerm};
use jit_host_ir::{BinaryOp, CastOp, Flags, Inst, Op, Type, Value};
use smallvec::SmallVec;

use super::Simplifier;
use crate::analysis::{as_sum, is_flat, split_offset};
use crate::collectors::is_immediate;

impl Simplifier<'_> {
    pub(super) fn address(&mut self, inst: Inst, element: Type) -> Option<Value> {
        let operands = self.body.operands(inst);
        let (base, indices) = (operands[0], SmallVec::<[Value; 4]>::from_slice(&operands[1..]));
        let ty = self.body[inst].ty;
        // An immediate is no address, and half of it might look like one.
        if !is_flat(ty) || ty == Type::REFERENCE && is_immediate(self.body, inst.into()) {
            return None;
        }
        let (mut sum, mut bytes) = split_offset(self.body, base);
        let mut scaled = SmallVec::<[(Value, u64); 2]>::new();
        fold::gep_terms(self.types, element, indices.iter().map(|&index| self.body.as_i64(index)), |term| {
            match term {
                GepTerm::Bytes(more) => bytes = bytes.wrapping_add(more),
                GepTerm::Scaled { position, stride } => scaled.push(self.unscaled(indices[position], stride)),
            }
            Some(())
        })?;
        if scaled.is_empty() && bytes != 0 && !sum.is_constant() {
            if sum != base || as_sum(self.body, inst.into()).is_none() {
                let offset = self.int(Type::I64, bytes as u64);
                self.make_sum(inst, sum, offset);
            }
            return None;
        }
        let is_canonical = sum == base
            && matches!(scaled[..], [(index, stride)] if self.is_plain_offset(index)
                && (element == Type::I8 || self.scale(stride) == Some(element)));
        if is_canonical {
            return None;
        }
        for (index, stride) in scaled {
            let (index, constant) = self.split_index(index);
            bytes = bytes.wrapping_add(constant.wrapping_mul(stride as i64));
            let (element, index) = match self.scale(stride) {
                Some(element) => (element, index),
                None => (Type::I8, self.binary_with(BinaryOp::Mul, index, stride)),
            };
            sum = self.emit(Op::Gep(element), ty, Flags::empty(), &[sum, index]);
        }
        Some(self.displace(sum, bytes))
    }

    /// The element type that stands for a stride, if that is to stay a scale.
    fn scale(&self, stride: u64) -> Option<Type> {
        (self.program.is_none() && matches!(stride, 2 | 4 | 8)).then(|| Type::int(8 * stride as u32))
    }

    /// Reuses the instruction, since most addresses are a field of what another one points to.
    fn make_sum(&mut self, inst: Inst, base: Value, offset: Value) {
        (self.body[inst].op, self.body[inst].flags) = (Op::Gep(Type::I8), Flags::empty());
        self.body.set_operands(inst, &[base, offset]);
    }

    /// The address `bytes` beyond another.
    pub(super) fn displace(&mut self, address: Value, bytes: i64) -> Value {
        if bytes == 0 {
            return address;
        }
        let offset = self.int(Type::I64, bytes as u64);
        self.emit(Op::Gep(Type::I8), self.body.type_of(address), Flags::empty(), &[address, offset])
    }

    /// Looks into an offset whose index has become a sum since it was scaled, as after unrolling or inlining.
    fn unscaled(&self, index: Value, stride: u64) -> (Value, u64) {
        let scaled = match self.body.definition(index).filter(|_| self.body.type_of(index) == Type::I64) {
            Some((Op::Binary(BinaryOp::Shl), &[inner, amount])) => {
                self.body.as_u64(amount).filter(|&amount| amount < 32).map(|amount| (inner, 1 << amount))
            }
            Some((Op::Binary(BinaryOp::Mul), &[inner, factor])) => Some(inner).zip(self.body.as_u64(factor)),
            _ => None,
        };
        match scaled {
            Some((inner, factor)) if self.constant_addend(inner).is_some() => {
                (inner, stride.wrapping_mul(factor))
            }
            _ => (index, stride),
        }
    }

    fn is_plain_offset(&self, index: Value) -> bool {
        self.body.type_of(index) == Type::I64 && self.constant_addend(index).is_none()
    }

    /// An index as an `i64` and a constant to add to it.
    fn split_index(&mut self, index: Value) -> (Value, i64) {
        let index = self.resize(CastOp::SExt, index, Type::I64);
        match self.constant_addend(index) {
            Some((extend, rest, constant)) => (self.cast(extend, rest, Type::I64), constant),
            None => (index, 0),
        }
    }

    /// Reads an `i64` as `extend(rest) + constant`, if the constant fits a displacement.
    fn constant_addend(&self, index: Value) -> Option<(CastOp, Value, i64)> {
        let (extend, sum) = self.as_cast(index).unwrap_or((CastOp::SExt, index));
        let [rest, constant] = self.made_by(Op::Binary(BinaryOp::Add), sum)?;
        let constant = match extend {
            CastOp::SExt if sum == index || self.flags_of(sum).contains(Flags::NSW) => {
                self.body.as_i64(constant)?
            }
            CastOp::ZExt if self.flags_of(sum).contains(Flags::NUW) => self.body.as_u64(constant)? as i64,
            _ => return None,
        };
        (constant.unsigned_abs() < 1 << 20).then_some((extend, rest, constant))
    }
}
