//! Rules for conversions, most of which undo or absorb another.

use jit_host_ir::BinaryOp::*;
use jit_host_ir::CastOp::{self, *};
use jit_host_ir::{IntPredicate, Op, Type, Value};

use super::Simplifier;
use crate::analysis::{as_sum, mask_of};

impl Simplifier<'_> {
    pub(super) fn conversion(&mut self, op: CastOp, value: Value, ty: Type) -> Option<Value> {
        let from = self.body.type_of(value);
        if from == ty {
            return Some(value);
        }
        if let Some(shorter) =
            self.as_cast(value).and_then(|(first, source)| self.cast_pair(first, op, source, value, ty))
        {
            return Some(shorter);
        }
        match op {
            // Widening with zeros is often free.
            SExt if self.known.is_non_negative(self.body, value) => Some(self.cast(ZExt, value, ty)),
            UiToFp if self.known.is_non_negative(self.body, value) => Some(self.cast(SiToFp, value, ty)),
            ZExt if let Some([flag, zero]) = self.made_by(Op::ICmp(IntPredicate::Ne), value)
                && self.body.as_u64(zero) == Some(0)
                && self.fits(flag, Type::I1) =>
            {
                Some(self.resize(ZExt, flag, ty))
            }
            Trunc => self.truncation(value, ty),
            PtrToInt | PtrToAddr
                if from == Type::REFERENCE
                    && let Some((base, bits)) = as_sum(self.body, value)
                    && self.body.as_u64(base) == Some(0) =>
            {
                Some(self.resize(ZExt, bits, ty))
            }
            _ => None,
        }
    }

    /// `second(first(source))`, of type `ty`, where `middle` is `first(source)`.
    fn cast_pair(
        &mut self,
        first: CastOp,
        second: CastOp,
        source: Value,
        middle: Value,
        ty: Type,
    ) -> Option<Value> {
        let (start, middle) = (self.body.type_of(source), self.body.type_of(middle));
        match (first, second) {
            (Bitcast, Bitcast) | (ZExt, ZExt | SExt) | (SExt, SExt) | (Trunc, Trunc) => {
                Some(self.cast(first, source, ty))
            }
            (ZExt | SExt, Trunc) if ty.is_int() => Some(self.resize(first, source, ty)),
            (Trunc, ZExt) if self.fits(source, middle) => Some(self.resize(ZExt, source, ty)),
            (PtrToInt, IntToPtr) if start == ty && middle == Type::I64 => Some(source),
            (IntToPtr, PtrToInt) if start == Type::I64 => Some(self.resize(ZExt, source, ty)),
            (FpExt, FpTrunc) if start == ty => Some(source),
            _ => None,
        }
    }

    fn truncation(&mut self, value: Value, ty: Type) -> Option<Value> {
        let wide = self.body.type_of(value);
        // Rust reads the lanes of a vector mask this way.
        if let Some(mask) =
            self.made_by(Op::Binary(LShr), value).and_then(|[lanes, _]| self.as_mask(lanes, ty))
        {
            return Some(mask);
        }
        if let Some(simpler) =
            mask_of(wide).and(mask_of(ty)).and_then(|demanded| self.same_in(value, demanded))
        {
            return Some(self.cast(Trunc, simpler, ty));
        }
        // The low bits of these depend only on the operands' low bits. Narrower than `i32` is no faster.
        match self.body.definition(value)? {
            (Op::Binary(op @ (Add | Sub | Mul | And | Or | Xor)), &[left, right])
                if matches!(ty, Type::I32 | Type::I64) =>
            {
                let is_free = |operand: Value| {
                    let source = self.as_cast(operand).filter(|(op, _)| matches!(op, ZExt | SExt));
                    operand.is_constant() || source.is_some_and(|(_, source)| self.body.type_of(source) == ty)
                };
                if !is_free(left) || !is_free(right) {
                    return None;
                }
                let (left, right) = (self.cast(Trunc, left, ty), self.cast(Trunc, right, ty));
                Some(self.binary(op, left, right))
            }
            (Op::Phi | Op::Select, _)
                if ty == Type::I1 && self.bits(value).possible() == 1 && mask_of(wide).is_some() =>
            {
                Some(self.compare_with(IntPredicate::Ne, value, 0))
            }
            _ => None,
        }
    }
}
