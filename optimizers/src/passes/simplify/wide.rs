//! Rules for `i128`, which programs use for the products and carries of 64-bit limbs. Its high half is often zero.

use jit_host_ir::BinaryOp::{self, *};
use jit_host_ir::{CastOp, Constant, Flags, Inst, IntPredicate, Op, Type, Value};

use super::Simplifier;
use crate::analysis::mask_of;

impl Simplifier<'_> {
    /// Is it a number without a sign that this type could hold?
    pub(super) fn fits(&self, value: Value, ty: Type) -> bool {
        mask_of(ty).is_some_and(|mask| self.known.largest(self.body, value) <= mask.into())
    }

    pub(super) fn wide_arithmetic(&mut self, op: BinaryOp, left: Value, right: Value) -> Option<Value> {
        if !matches!(op, UDiv | URem | And | Or | Xor) {
            return None;
        }
        let [left, right] = self.as_words(left, right)?;
        let word = self.binary(op, left, right);
        Some(self.cast(CastOp::ZExt, word, Type::I128))
    }

    pub(super) fn wide_comparison(
        &mut self,
        predicate: IntPredicate,
        left: Value,
        right: Value,
    ) -> Option<Value> {
        let [left, right] = self.as_words(left, right)?;
        Some(self.compare(super::comparisons::narrowed(predicate, CastOp::ZExt), left, right))
    }

    fn as_words(&mut self, left: Value, right: Value) -> Option<[Value; 2]> {
        (self.fits(left, Type::I64) && self.fits(right, Type::I64))
            .then(|| [left, right].map(|value| self.cast(CastOp::Trunc, value, Type::I64)))
    }

    /// `llvm.x86.addcarry` and `.subborrow` as sums of twice the width. The carry comes in last, so that a chain of them
    /// waits for it as briefly as can be.
    pub(super) fn sum_with_carry(&mut self, inst: Inst) -> Option<Value> {
        let (&[carry, left, mut right], ty) = (self.body.arguments(inst), self.body[inst].ty) else {
            return None;
        };
        let name = &self.program.as_deref()?.module()[self.body.direct_callee(inst)?].name;
        let (subtracts, word, double) = match name.strip_prefix("llvm.x86.")? {
            "addcarry.32" => (false, Type::I32, Type::I64),
            "addcarry.64" => (false, Type::I64, Type::I128),
            "subborrow.32" => (true, Type::I32, Type::I64),
            "subborrow.64" => (true, Type::I64, Type::I128),
            _ => return None,
        };
        let is_typed = [carry, left, right].map(|operand| self.body.type_of(operand))
            == [Type::I8, word, word]
            && [0, 1, 2].map(|field| self.types.member(ty, field)) == [Some(Type::I8), Some(word), None];
        is_typed.then_some(())?;

        // To subtract is to add the complement, with the carries inverted.
        let carry = self.compare_with(if subtracts { IntPredicate::Eq } else { IntPredicate::Ne }, carry, 0);
        if subtracts {
            right = self.binary_with(Xor, right, u64::MAX);
        }
        let [left, right, carry] = [left, right, carry].map(|term| self.cast(CastOp::ZExt, term, double));
        let partial = self.binary(Add, left, right);
        let sum = self.binary(Add, partial, carry);
        let high = self.binary_with(LShr, sum, word.int_bits()?.into());
        let mut carry = self.cast(CastOp::Trunc, high, Type::I1);
        if subtracts {
            carry = self.not(carry);
        }
        let fields = [self.cast(CastOp::ZExt, carry, Type::I8), self.cast(CastOp::Trunc, sum, word)];
        let mut pair = self.body.constant(Constant::poison(ty));
        for (field, index) in fields.into_iter().zip(0..) {
            let index = self.int(Type::I32, index);
            pair = self.emit(Op::InsertValue, ty, Flags::empty(), &[pair, field, index]);
        }
        Some(pair)
    }
}
