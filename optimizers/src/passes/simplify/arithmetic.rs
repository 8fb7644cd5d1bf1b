//! Rules for arithmetic and bitwise operations. A constant operand goes on the right.

use jit_host_ir::BinaryOp::{self, *};
use jit_host_ir::{CastOp, Constant, Flags, Inst, Intrinsic, Op, Type, Value};

use super::Simplifier;
use crate::analysis::{as_sum, mask_of};
use crate::table::operands;

impl Simplifier<'_> {
    pub(super) fn arithmetic(&mut self, inst: Inst, op: BinaryOp) -> Option<Value> {
        let ([mut left, mut right], ty) = (operands(self.body, inst), self.body[inst].ty);
        if op.is_commutative() && left.is_constant() && !right.is_constant() {
            self.body.operands_mut(inst).swap(0, 1);
            (left, right) = (right, left);
        }
        if op.is_float() {
            return self.float_arithmetic(op, left, right);
        }
        if self.body.as_constant(right).is_some_and(|constant| constant.is_zero() || constant.is_undefined())
        {
            return match op {
                Mul | And => Some(self.body.constant(Constant::zero(ty))),
                _ => (!op.is_division()).then_some(left),
            };
        }
        if ty == Type::I128 {
            return self.wide_arithmetic(op, left, right);
        }
        let (mask, flags) = (mask_of(ty)?, self.body[inst].flags);
        let is_unsigned = |value| self.known.is_non_negative(self.body, value);
        match op {
            AShr if is_unsigned(left) => Some(self.binary(LShr, left, right)),
            SDiv if is_unsigned(left) && is_unsigned(right) => Some(self.binary(UDiv, left, right)),
            SRem if is_unsigned(left) && is_unsigned(right) => Some(self.binary(URem, left, right)),
            _ => match self.body.as_u64(right) {
                Some(bits) => self.by_constant(op, flags, left, bits, mask),
                None => self.by_variable(op, left, right),
            },
        }
    }

    /// `left op bits`, where `bits` is not zero.
    fn by_constant(
        &mut self,
        op: BinaryOp,
        flags: Flags,
        left: Value,
        bits: u64,
        mask: u64,
    ) -> Option<Value> {
        let (ty, sign) = (self.body.type_of(left), mask ^ (mask >> 1));
        let power = bits.is_power_of_two().then(|| u64::from(bits.trailing_zeros()));
        let with_flags = |this: &mut Self, op, flags, left, bits| {
            let right = this.int(ty, bits);
            Some(this.emit(Op::Binary(op), ty, flags, &[left, right]))
        };
        let unless_sign = if bits == sign { Flags::empty() } else { flags };
        match op {
            Sub => with_flags(self, Add, unless_sign & Flags::NSW, left, bits.wrapping_neg()),
            Add => {
                let (inner, earlier) = self.with_constant(Add, left)?;
                let sum = earlier.wrapping_add(bits) & mask;
                let sum_overflows = (sum ^ earlier) & (sum ^ bits) & sign != 0;
                let kept = if sum_overflows { Flags::NUW } else { Flags::NUW | Flags::NSW };
                with_flags(self, Add, flags & self.flags_of(left) & kept, inner, sum)
            }
            Mul if bits == mask && mask > 1 => {
                let zero = self.int(ty, 0);
                Some(self.binary(Sub, zero, left))
            }
            Mul => match (power, self.with_constant(Mul, left)) {
                (_, Some((inner, earlier))) => Some(self.binary_with(Mul, inner, earlier.wrapping_mul(bits))),
                (power, None) => with_flags(self, Shl, unless_sign, left, power?),
            },
            UDiv => with_flags(self, LShr, flags, left, power?),
            SDiv if bits != sign && (bits == 1 || flags.contains(Flags::EXACT)) => {
                with_flags(self, AShr, flags, left, power?)
            }
            URem => power.map(|_| self.binary_with(And, left, bits - 1)),
            Shl | LShr | AShr if bits < mask.count_ones().into() => self.shift(op, left, bits, mask),
            And | Or | Xor => self.bitwise(op, left, bits, mask),
            _ => None,
        }
    }

    fn shift(&mut self, op: BinaryOp, left: Value, amount: u64, mask: u64) -> Option<Value> {
        let width = u64::from(mask.count_ones());
        if let Some((inner, earlier)) = self.with_constant(op, left).filter(|&(_, earlier)| earlier < width) {
            return Some(match earlier + amount {
                total if total < width || op == AShr => self.binary_with(op, inner, total.min(width - 1)),
                _ => self.int(self.body.type_of(left), 0),
            });
        }
        // A shift undoes an opposite one, but for the bits that fell off.
        let (opposite, demanded) =
            if op == Shl { (LShr, mask >> amount) } else { (Shl, mask << amount & mask) };
        let undone = self
            .with_constant(opposite, left)
            .or_else(|| self.with_constant(AShr, left).filter(|_| op == Shl));
        if let Some((inner, _)) = undone.filter(|&(_, earlier)| earlier == amount) {
            return match op {
                _ if self.flags_of(left).contains(Flags::EXACT) => Some(inner),
                AShr => self.flags_of(left).contains(Flags::NSW).then_some(inner),
                Shl => Some(self.binary_with(And, inner, mask << amount)),
                _ => Some(self.binary_with(And, inner, mask >> amount)),
            };
        }
        let simpler = self.same_in(left, demanded)?;
        Some(self.binary_with(op, simpler, amount))
    }

    fn bitwise(&mut self, op: BinaryOp, left: Value, bits: u64, mask: u64) -> Option<Value> {
        let known = self.bits(left);
        if op == And && known.possible() & !bits == 0 || op == Or && bits & !known.ones == 0 {
            return Some(left);
        }
        if let Some((inner, earlier)) = self.with_constant(op, left) {
            let combined = if op == And {
                earlier & bits
            } else if op == Or {
                earlier | bits
            } else {
                earlier ^ bits
            };
            return Some(self.binary_with(op, inner, combined));
        }
        match (op, self.body.definition(left)?) {
            (Xor, (Op::ICmp(predicate), &[a, b])) => Some(self.compare(predicate.inverse(), a, b)),
            (Xor, (Op::FCmp(predicate), &[a, b])) => {
                Some(self.emit(Op::FCmp(predicate.inverse()), Type::I1, Flags::empty(), &[a, b]))
            }
            (Xor, (Op::Cast(CastOp::ZExt), &[condition]))
                if bits == 1 && self.body.type_of(condition) == Type::I1 =>
            {
                let opposite = self.not(condition);
                Some(self.cast(CastOp::ZExt, opposite, self.body.type_of(left)))
            }
            (And | Or, _) => {
                let simpler = self.same_in(left, if op == And { bits } else { !bits & mask })?;
                Some(self.binary_with(op, simpler, bits))
            }
            _ => None,
        }
    }

    /// An operand of `value` that agrees with it in the demanded bits.
    pub(super) fn same_in(&self, value: Value, demanded: u64) -> Option<Value> {
        let (Op::Binary(op), &[left, right]) = self.body.definition(value)? else { return None };
        let neutral = |operand| match op {
            And => self.bits(operand).ones,
            Or | Xor => self.bits(operand).zeros,
            _ => 0,
        };
        [(left, right), (right, left)]
            .into_iter()
            .find(|&(_, other)| demanded & !neutral(other) == 0)
            .map(|(same, _)| same)
    }

    fn by_variable(&mut self, op: BinaryOp, left: Value, right: Value) -> Option<Value> {
        let ty = self.body.type_of(left);
        match op {
            And | Or if left == right => Some(left),
            Sub | Xor if left == right => Some(self.int(ty, 0)),
            Sub => self.difference(left, right),
            Add => self.sum(left, right).or_else(|| self.sum(right, left)),
            Or if let Some(rotation) = self.rotation(left, right).or_else(|| self.rotation(right, left)) => {
                Some(rotation)
            }
            And | Or | Xor => {
                let ([a], [b]) = (
                    self.made_by(Op::Cast(CastOp::ZExt), left)?,
                    self.made_by(Op::Cast(CastOp::ZExt), right)?,
                );
                let narrow = [a, b]
                    .iter()
                    .all(|&flag| self.body.type_of(flag) == Type::I1)
                    .then(|| self.binary(op, a, b))?;
                Some(self.cast(CastOp::ZExt, narrow, ty))
            }
            _ => None,
        }
    }

    fn sum(&mut self, left: Value, right: Value) -> Option<Value> {
        match self.made_by(Op::Binary(Sub), right)? {
            [whole, part] if part == left => Some(whole),
            [zero, part] if self.body.as_u64(zero) == Some(0) => Some(self.binary(Sub, left, part)),
            _ => None,
        }
    }

    fn difference(&mut self, left: Value, right: Value) -> Option<Value> {
        match (self.body.definition(left), self.body.definition(right)) {
            (Some((Op::Binary(Add), &[a, b])), _) if a == right || b == right => {
                Some(if a == right { b } else { a })
            }
            (_, Some((Op::Binary(Sub), &[a, b]))) if a == left => Some(b),
            (_, Some((Op::Binary(Sub), &[a, b]))) if self.body.as_u64(a) == Some(0) => {
                Some(self.binary(Add, left, b))
            }
            (Some((Op::Cast(CastOp::PtrToInt), &[end])), Some((Op::Cast(CastOp::PtrToInt), &[start]))) => {
                let (_, offset) = as_sum(self.body, end).filter(|&(base, _)| base == start)?;
                Some(self.cast(CastOp::Trunc, offset, self.body.type_of(left)))
            }
            _ => None,
        }
    }

    fn rotation(&mut self, high: Value, low: Value) -> Option<Value> {
        let ((source, up), (same, down)) = (self.with_constant(Shl, high)?, self.with_constant(LShr, low)?);
        let ty = self.body.type_of(source);
        if source != same
            || !matches!(ty, Type::I32 | Type::I64)
            || up.checked_add(down) != ty.int_bits().map(u64::from)
        {
            return None;
        }
        let amount = self.int(ty, up);
        Some(self.emit(Op::Intrinsic(Intrinsic::Fshl), ty, Flags::empty(), &[source, source, amount]))
    }

    /// Dividing by a power of two is multiplying by its reciprocal, exactly.
    fn float_arithmetic(&mut self, op: BinaryOp, left: Value, right: Value) -> Option<Value> {
        let (bits, ty) = (self.body.as_u64(right).filter(|_| op == FDiv)?, self.body.type_of(left));
        let reciprocal = match ty {
            Type::F64 if bits << 12 == 0 && f64::from_bits(bits).recip().is_normal() => {
                Constant::f64(f64::from_bits(bits).recip())
            }
            Type::F32 if bits << 41 == 0 && f32::from_bits(bits as u32).recip().is_normal() => {
                Constant::f32(f32::from_bits(bits as u32).recip())
            }
            _ => return None,
        };
        let reciprocal = self.body.constant(reciprocal);
        Some(self.binary(FMul, left, reciprocal))
    }
}
