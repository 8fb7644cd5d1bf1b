//! Arithmetic, comparisons and conversions of scalars that have one part.
//!
//! An integer that does not fill its register is held zero-extended. So it is sign-extended before an
//! operation that reads its sign, and wrapped after one that may carry.

use cranelift_codegen::ir::condcodes::{FloatCC, IntCC};
use cranelift_codegen::ir::{self as clif, InstBuilder, Opcode, types};
use jit_host_ir::{BinaryOp, CastOp, FloatPredicate, Inst, IntPredicate, Op, Type, Value};

use super::Lowering;
use super::values::{Held, Values};
use crate::parts;

impl Lowering<'_> {
    pub(super) fn scalar(&mut self, inst: Inst) -> Held {
        let (data, operands) = (self.body[inst], self.body.operands(inst));
        Held::One(match data.op {
            Op::Cast(op) => return self.cast(inst, op, operands[0]),
            Op::ICmp(_) | Op::FCmp(_) if !self.uses.of(inst).as_number => return Held::Nothing,
            Op::ICmp(_) | Op::FCmp(_) => self.compare(inst, false),
            Op::Binary(op) if op.is_float() => {
                let (left, right) = (self.value(operands[0]), self.value(operands[1]));
                self.binary(opcode(op), left, right)
            }
            Op::Binary(op) => self.integer_binary(op, data.ty, operands[0], operands[1]),
            Op::FNeg => {
                let value = self.value(operands[0]);
                self.ins().fneg(value)
            }
            op => unreachable!("`{}` is not legal", op.keyword()),
        })
    }

    pub(super) fn unary(&mut self, opcode: Opcode, value: clif::Value) -> clif::Value {
        let register = self.register_of(value);
        let (inst, graph) = self.ins().Unary(opcode, register, value);
        graph.first_result(inst)
    }

    pub(super) fn binary(&mut self, opcode: Opcode, left: clif::Value, right: clif::Value) -> clif::Value {
        let register = self.register_of(left);
        let (inst, graph) = self.ins().Binary(opcode, register, left, right);
        graph.first_result(inst)
    }

    fn integer_binary(&mut self, op: BinaryOp, ty: Type, left: Value, right: Value) -> clif::Value {
        use BinaryOp::*;
        let (left, right) =
            if op.is_commutative() && left.is_constant() { (right, left) } else { (left, right) };
        let (bits, known) = (width(ty), self.body.as_i64(right));
        let result = match op {
            UDiv | URem | SDiv | SRem => self.divide(op, left, right),
            Shl | LShr | AShr => {
                let value = if op == AShr { self.signed(left) } else { self.value(left) };
                self.shift(op, value, right)
            }
            Mul if let Some(factor) = known => {
                let value = self.value(left);
                self.multiply(value, factor)
            }
            // Cranelift adds the carry to a constant zero only if the word comes second.
            Add if ty == Type::I128
                && matches!(self.body.definition(left), Some((Op::Cast(CastOp::ZExt), _))) =>
            {
                let (left, right) = (self.value(left), self.value(right));
                self.ins().iadd(right, left)
            }
            Mul if ty == Type::I128
                && let Some([left, right]) = self.as_words([left, right]) =>
            {
                // Cranelift makes one multiplication of just this form.
                let [left, right] = [left, right].map(|word| self.ins().uextend(types::I128, word));
                self.ins().imul(left, right)
            }
            Sub if let Some(subtrahend) = known => {
                let value = self.value(left);
                self.ins().iadd_imm_s(value, subtrahend.wrapping_neg())
            }
            Sub if self.body.as_u64(left) == Some(0) => {
                let value = self.value(right);
                self.ins().ineg(value)
            }
            _ => {
                let (left, right) = (self.value(left), self.value(right));
                self.binary(opcode(op), left, right)
            }
        };
        if matches!(op, And | Or | Xor | LShr | UDiv | URem) { result } else { self.wrap(result, bits) }
    }

    /// The low halves of two `i128`, if the high halves are plainly zero.
    fn as_words(&mut self, values: [Value; 2]) -> Option<[clif::Value; 2]> {
        let number = |value| u64::try_from(self.body.as_constant(value)?.as_wide_bits()?).ok();
        let is_word = |&value: &Value| match self.body.definition(value) {
            Some((Op::Cast(CastOp::ZExt), &[source])) => width(self.body.type_of(source)) <= 64,
            Some((Op::Binary(BinaryOp::LShr), &[_, amount])) => number(amount) >= Some(64),
            _ => number(value).is_some(),
        };
        let numbers = values.iter().all(is_word).then(|| values.map(number))?;
        Some([0, 1].map(|side| match (numbers[side], self.body.definition(values[side])) {
            (Some(number), _) => self.number(types::I64, number),
            (_, Some((Op::Cast(_), &[source]))) => self.extended(source, types::I64, false),
            _ => self.extended(values[side], types::I64, false),
        }))
    }

    /// Multiplies by shifting, or by one scaled addition, where that does it.
    pub(super) fn multiply(&mut self, value: clif::Value, factor: i64) -> clif::Value {
        let is_word = self.register_of(value).bits() >= 32;
        let (zeroes, odd) = (factor.trailing_zeros() % 64, factor >> (factor.trailing_zeros() % 64));
        let product = match odd {
            1 => value,
            3 | 5 | 9 if is_word => {
                let scaled = self.ins().ishl_imm_u(value, i64::from(odd.ilog2()));
                self.ins().iadd(value, scaled)
            }
            _ => return self.ins().imul_imm_s(value, factor),
        };
        if zeroes == 0 { product } else { self.ins().ishl_imm_u(product, i64::from(zeroes)) }
    }

    fn shift(&mut self, op: BinaryOp, value: clif::Value, amount: Value) -> clif::Value {
        if self.register_of(value) == types::I128
            && let Some(amount) = self.body.as_constant(amount).and_then(|amount| amount.as_wide_bits())
        {
            return self.shift_pair(op, value, amount.iter_u64_digits().next().unwrap_or(0) as i64 & 127);
        }
        // A shift reads only the low bits of its amount, so a mask that keeps them is idle.
        let low_bits = u64::from(self.register_of(value).bits() - 1);
        let amount = match self.body.definition(amount) {
            Some((Op::Binary(BinaryOp::And), &[inner, mask])) if self.body.as_u64(mask) == Some(low_bits) => {
                inner
            }
            _ => amount,
        };
        let amount = self.value(amount);
        self.binary(opcode(op), value, amount)
    }

    /// Shifts 128 bits by a known amount, for which Cranelift would use its general sequence.
    fn shift_pair(&mut self, op: BinaryOp, value: clif::Value, amount: i64) -> clif::Value {
        let (low, high) = self.ins().isplit(value);
        let is_left = op == BinaryOp::Shl;
        // Bits leave `from` and enter `into`.
        let (from, into) = if is_left { (low, high) } else { (high, low) };
        let mut shift = |op: BinaryOp, half: clif::Value, amount: i64| {
            let by = self.number(types::I64, amount as u64);
            if amount == 0 { half } else { self.binary(opcode(op), half, by) }
        };
        let (from, into) = match amount {
            0 => (from, into),
            1..64 => {
                let (onward, back) =
                    if is_left { (op, BinaryOp::LShr) } else { (BinaryOp::LShr, BinaryOp::Shl) };
                let (left, kept, crossed) =
                    (shift(op, from, amount), shift(onward, into, amount), shift(back, from, 64 - amount));
                (left, self.ins().bor(kept, crossed))
            }
            _ if op == BinaryOp::AShr => (shift(op, from, 63), shift(op, from, amount - 64)),
            _ => {
                let crossed = shift(op, from, amount - 64);
                (self.number(types::I64, 0), crossed)
            }
        };
        if is_left { self.ins().iconcat(from, into) } else { self.ins().iconcat(into, from) }
    }

    /// Clears all but the low `bits` of an integer register.
    #[inline]
    pub(super) fn wrap(&mut self, value: clif::Value, bits: u32) -> clif::Value {
        let register = self.register_of(value);
        if bits >= register.bits() {
            return value;
        }
        let mask = self.wide_number(register, (1 << bits) - 1);
        self.ins().band(value, mask)
    }

    /// An integer, sign-extended to fill its register.
    #[inline]
    pub(super) fn signed(&mut self, value: Value) -> clif::Value {
        let register = self.value(value);
        self.fill_sign(register, width(self.body.type_of(value)))
    }

    pub(super) fn fill_sign(&mut self, value: clif::Value, bits: u32) -> clif::Value {
        match self.register_of(value).bits() - bits {
            0 => value,
            _ if bits == 1 => self.ins().ineg(value),
            unused => {
                let unused = self.number(types::I32, unused.into());
                let at_top = self.ins().ishl(value, unused);
                self.ins().sshr(at_top, unused)
            }
        }
    }

    /// An integer register cut or extended to another size.
    pub(super) fn resize(&mut self, value: clif::Value, to: clif::Type, signed: bool) -> clif::Value {
        match self.register_of(value).bits().cmp(&to.bits()) {
            std::cmp::Ordering::Equal => value,
            std::cmp::Ordering::Greater => self.ins().ireduce(to, value),
            std::cmp::Ordering::Less if signed => self.ins().sextend(to, value),
            std::cmp::Ordering::Less => self.ins().uextend(to, value),
        }
    }

    /// An integer cut or extended to fill a register.
    pub(super) fn extended(&mut self, value: Value, to: clif::Type, signed: bool) -> clif::Value {
        let signed = signed && !self.is_never_negative(value);
        let source = match self.held(value) {
            Held::Extended { wide, signed: how, .. } if how == signed => wide,
            _ if signed => self.signed(value),
            _ => self.value(value),
        };
        self.resize(source, to, signed)
    }

    fn is_never_negative(&self, value: Value) -> bool {
        let known = |operand| self.body.as_i64(operand);
        match self.body.definition(value) {
            Some((Op::Cast(CastOp::ZExt), _)) => true,
            Some((Op::Binary(BinaryOp::And), &[_, mask])) => known(mask).is_some_and(|mask| mask >= 0),
            Some((Op::Binary(BinaryOp::LShr), &[_, amount])) => known(amount)
                .is_some_and(|amount| (1..width(self.body.type_of(value)).into()).contains(&amount)),
            _ => false,
        }
    }

    fn cast(&mut self, inst: Inst, op: CastOp, value: Value) -> Held {
        use CastOp::*;
        let (from, to) = (self.body.type_of(value), self.body[inst].ty);
        let (from_register, register) = (register(from), register(to));
        let (is_signed, word) = (matches!(op, SExt | SiToFp), types::I64);
        Held::One(match op {
            Bitcast | AddrSpaceCast | PtrToInt | PtrToAddr | IntToPtr | ZExt
                if from_register == register && width(from) <= width(to) =>
            {
                return self.held(value);
            }
            Bitcast => {
                let value = self.value(value);
                self.reinterpret(value, register)
            }
            ZExt | SExt if to == Type::I32 && self.is_extended_again(inst) => {
                let (wide, signed) =
                    (self.extended(value, word, is_signed), is_signed && !self.is_never_negative(value));
                return Held::Extended { narrow: self.ins().ireduce(register, wide), wide, signed };
            }
            ZExt | IntToPtr => self.extended(value, register, false),
            SExt | Trunc | PtrToInt | PtrToAddr | AddrSpaceCast => {
                let resized = self.extended(value, register, is_signed);
                self.wrap(resized, width(to))
            }
            FpExt | FpTrunc => {
                let value = self.value(value);
                if op == FpExt {
                    self.ins().fpromote(register, value)
                } else {
                    self.ins().fdemote(register, value)
                }
            }
            UiToFp if from == Type::I64 => {
                let value = self.value(value);
                self.ins().fcvt_from_uint(register, value)
            }
            SiToFp | UiToFp => {
                let value = self.extended(
                    value,
                    if is_signed && from == Type::I32 { types::I32 } else { word },
                    is_signed,
                );
                self.ins().fcvt_from_sint(register, value)
            }
            // A value out of range gives poison, not a fault, so these must saturate.
            FpToUi if to == Type::I64 => {
                let value = self.value(value);
                self.ins().fcvt_to_uint_sat(word, value)
            }
            FpToSi | FpToUi => {
                let value = self.value(value);
                let whole = self.ins().fcvt_to_sint_sat(word, value);
                let resized = self.resize(whole, register, false);
                self.wrap(resized, width(to))
            }
        })
    }

    fn is_extended_again(&self, inst: Inst) -> bool {
        let uses = self.uses.of(inst);
        uses.zero_extended || uses.sign_extended
    }

    /// The result of a comparison, or its opposite.
    fn compare(&mut self, inst: Inst, negate: bool) -> clif::Value {
        let &[left, right] = self.body.operands(inst) else { unreachable!("a comparison has two operands") };
        match self.body[inst].op {
            Op::ICmp(predicate) => {
                let predicate = if negate { predicate.inverse() } else { predicate };
                let [left, right] = [left, right]
                    .map(|side| if predicate.is_signed() { self.signed(side) } else { self.value(side) });
                self.ins().icmp(integer_condition(predicate), left, right)
            }
            Op::FCmp(predicate) => {
                let (left, right) = (self.value(left), self.value(right));
                match float_condition(if negate { predicate.inverse() } else { predicate }) {
                    Ok(condition) => self.ins().fcmp(condition, left, right),
                    Err(always) => self.number(types::I8, always.into()),
                }
            }
            _ => unreachable!("the instruction is a comparison"),
        }
    }

    /// A register that is not zero exactly when an `i1` is true, or when it is false. A comparison is
    /// made anew, since flags do not last.
    pub(super) fn condition(&mut self, mut condition: Value, mut negate: bool) -> clif::Value {
        while let Some((Op::Binary(BinaryOp::Xor), &[inner, other])) = self.body.definition(condition)
            && self.body.as_u64(other) == Some(1)
        {
            (condition, negate) = (inner, !negate);
        }
        match condition.as_inst() {
            Some(inst) if matches!(self.body[inst].op, Op::ICmp(_) | Op::FCmp(_)) => {
                self.compare(inst, negate)
            }
            _ => {
                let value = self.value(condition);
                if negate { self.ins().icmp_imm_u(IntCC::Equal, value, 0) } else { value }
            }
        }
    }

    pub(super) fn select(&mut self, inst: Inst) -> Held {
        let &[condition, if_true, if_false] = self.body.operands(inst) else {
            unreachable!("`select` has three operands")
        };
        if self.body.type_of(condition).is_vector() {
            return self.vector(inst);
        }
        let (chosen, others) = (self.values(if_true), self.values(if_false));
        let condition = self.condition(condition, false);
        let choices: Values =
            chosen.into_iter().zip(others).map(|(a, b)| self.ins().select(condition, a, b)).collect();
        self.hold(&choices)
    }
}

/// The width of a scalar.
#[inline]
pub(super) fn width(ty: Type) -> u32 {
    ty.scalar_bits().expect("the type is a scalar")
}

/// The register of a scalar that has one part.
#[inline]
pub(super) fn register(ty: Type) -> clif::Type {
    parts::register(ty).expect("the type is a scalar of one part")
}

pub(super) fn opcode(op: BinaryOp) -> Opcode {
    use BinaryOp::*;
    match op {
        Add => Opcode::Iadd,
        Sub => Opcode::Isub,
        Mul => Opcode::Imul,
        UDiv => Opcode::Udiv,
        SDiv => Opcode::Sdiv,
        URem => Opcode::Urem,
        SRem => Opcode::Srem,
        Shl => Opcode::Ishl,
        LShr => Opcode::Ushr,
        AShr => Opcode::Sshr,
        And => Opcode::Band,
        Or => Opcode::Bor,
        Xor => Opcode::Bxor,
        FAdd => Opcode::Fadd,
        FSub => Opcode::Fsub,
        FMul => Opcode::Fmul,
        FDiv => Opcode::Fdiv,
        FRem => unreachable!("`frem` is not legal"),
    }
}

pub(super) fn integer_condition(predicate: IntPredicate) -> IntCC {
    match predicate {
        IntPredicate::Eq => IntCC::Equal,
        IntPredicate::Ne => IntCC::NotEqual,
        IntPredicate::Ugt => IntCC::UnsignedGreaterThan,
        IntPredicate::Uge => IntCC::UnsignedGreaterThanOrEqual,
        IntPredicate::Ult => IntCC::UnsignedLessThan,
        IntPredicate::Ule => IntCC::UnsignedLessThanOrEqual,
        IntPredicate::Sgt => IntCC::SignedGreaterThan,
        IntPredicate::Sge => IntCC::SignedGreaterThanOrEqual,
        IntPredicate::Slt => IntCC::SignedLessThan,
        IntPredicate::Sle => IntCC::SignedLessThanOrEqual,
    }
}

/// The condition for a predicate, or the answer if it is always the same.
pub(super) fn float_condition(predicate: FloatPredicate) -> Result<FloatCC, bool> {
    Ok(match predicate {
        FloatPredicate::False | FloatPredicate::True => return Err(predicate == FloatPredicate::True),
        FloatPredicate::Oeq => FloatCC::Equal,
        FloatPredicate::Ogt => FloatCC::GreaterThan,
        FloatPredicate::Oge => FloatCC::GreaterThanOrEqual,
        FloatPredicate::Olt => FloatCC::LessThan,
        FloatPredicate::Ole => FloatCC::LessThanOrEqual,
        FloatPredicate::One => FloatCC::OrderedNotEqual,
        FloatPredicate::Ord => FloatCC::Ordered,
        FloatPredicate::Uno => FloatCC::Unordered,
        FloatPredicate::Ueq => FloatCC::UnorderedOrEqual,
        FloatPredicate::Ugt => FloatCC::UnorderedOrGreaterThan,
        FloatPredicate::Uge => FloatCC::UnorderedOrGreaterThanOrEqual,
        FloatPredicate::Ult => FloatCC::UnorderedOrLessThan,
        FloatPredicate::Ule => FloatCC::UnorderedOrLessThanOrEqual,
        FloatPredicate::Une => FloatCC::NotEqual,
    })
}
