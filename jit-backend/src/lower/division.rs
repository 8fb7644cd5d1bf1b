//! Integer division of up to 64 bits. A constant divisor becomes a multiplication by its reciprocal, as
//! in Granlund and Montgomery, "Division by Invariant Integers using Multiplication".

use cranelift_codegen::ir::{self as clif, InstBuilder, types};
use jit_host_ir::{BinaryOp, Flags, Value};

use super::Lowering;
use super::scalar::{opcode, register, width};

impl Lowering<'_> {
    pub(super) fn divide(&mut self, op: BinaryOp, dividend: Value, divisor: Value) -> clif::Value {
        let (ty, signed) = (self.body.type_of(dividend), matches!(op, BinaryOp::SDiv | BinaryOp::SRem));
        let known = if signed {
            self.body.as_i64(divisor).map(i128::from)
        } else {
            self.body.as_u64(divisor).map(i128::from)
        };
        // What may fault is left to fault.
        let Some(known) = known.filter(|&known| known != 0 && known != -1) else {
            let [dividend, divisor] =
                [dividend, divisor].map(|side| self.extended(side, register(ty), signed));
            return self.binary(opcode(op), dividend, divisor);
        };
        let (magnitude, bits) = (known.unsigned_abs() as u64, width(ty));
        let is_exact = self.current.is_some_and(|inst| self.body[inst].flags.contains(Flags::EXACT));
        let whole = self.extended(
            dividend,
            if magnitude.is_power_of_two() { register(ty) } else { types::I64 },
            signed,
        );
        let mut result = match magnitude.is_power_of_two() {
            true if op == BinaryOp::URem => return self.ins().band_imm_u(whole, (magnitude - 1) as i64),
            true => self.shift_quotient(whole, magnitude.ilog2(), signed, is_exact),
            false if signed => self.signed_quotient(whole, magnitude, bits),
            false => self.unsigned_quotient(whole, magnitude, bits),
        };
        if matches!(op, BinaryOp::SRem | BinaryOp::URem) {
            let product = self.multiply(result, magnitude as i64);
            result = self.ins().isub(whole, product);
        } else if known < 0 {
            result = self.ins().ineg(result);
        }
        self.resize(result, register(ty), false)
    }

    fn shift_quotient(
        &mut self,
        mut dividend: clif::Value,
        shift: u32,
        signed: bool,
        is_exact: bool,
    ) -> clif::Value {
        let (bits, shift) = (i64::from(self.register_of(dividend).bits()), i64::from(shift));
        if signed && !is_exact && shift != 0 {
            // Rounds a negative dividend towards zero.
            let sign = self.ins().sshr_imm_u(dividend, bits - 1);
            let bias = self.ins().ushr_imm_u(sign, bits - shift);
            dividend = self.ins().iadd(dividend, bias);
        }
        if signed { self.ins().sshr_imm_u(dividend, shift) } else { self.ins().ushr_imm_u(dividend, shift) }
    }

    /// Divides a zero-extended number of so many bits by what is not a power of two.
    fn unsigned_quotient(&mut self, dividend: clif::Value, divisor: u64, bits: u32) -> clif::Value {
        let (wide, log) = (u128::from(divisor), divisor.ilog2());
        // Rounding the reciprocal up does no harm while its error, times any dividend, stays under 1.
        let reciprocal = |shift: u32| {
            let rounded = (1u128 << shift).div_ceil(wide);
            (rounded * wide - (1 << shift) <= 1 << (shift - bits)).then_some(rounded as i64)
        };
        if bits <= 32
            && let Some(factor) = reciprocal(bits + log)
        {
            let product = self.ins().imul_imm_s(dividend, factor);
            return self.ins().ushr_imm_u(product, i64::from(bits + log));
        }
        let exact = [0, log].into_iter().find_map(|shift| Some((reciprocal(64 + shift)?, shift)));
        // Otherwise the reciprocal needs 65 bits, and the top one is added without overflow.
        let low_bits = || ((((2 << log) - wide) << 64) / wide + 1) as i64;
        let (factor, shift) = exact.unwrap_or_else(|| (low_bits(), log));
        let factor = self.ins().iconst(types::I64, factor);
        let mut high = self.ins().umulhi(dividend, factor);
        if exact.is_none() {
            let rest = self.ins().isub(dividend, high);
            let half = self.ins().ushr_imm_u(rest, 1);
            high = self.ins().iadd(high, half);
        }
        if shift == 0 { high } else { self.ins().ushr_imm_u(high, i64::from(shift)) }
    }

    /// Divides a sign-extended number of so many bits by what is not a power of two.
    fn signed_quotient(&mut self, dividend: clif::Value, divisor: u64, bits: u32) -> clif::Value {
        let (log, precision) = (divisor.ilog2(), if bits <= 32 { 32 } else { 64 });
        let factor = ((1u128 << (precision + log)) / u128::from(divisor) + 1) as i64;
        let floor = if bits <= 32 {
            let product = self.ins().imul_imm_s(dividend, factor);
            self.ins().sshr_imm_u(product, i64::from(32 + log))
        } else {
            // The factor's top bit is set, so as a signed number it is short by 2^64.
            let factor = self.ins().iconst(types::I64, factor);
            let high = self.ins().smulhi(dividend, factor);
            let high = self.ins().iadd(high, dividend);
            self.ins().sshr_imm_u(high, i64::from(log))
        };
        let is_negative = self.ins().ushr_imm_u(dividend, 63);
        self.ins().iadd(floor, is_negative)
    }
}
