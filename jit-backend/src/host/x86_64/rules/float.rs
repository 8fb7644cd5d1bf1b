//! Rules for `x86_fp80`, which computes on the x87 unit, and for conversions that raise just the right exceptions.

use jit_host_ir::{BinaryOp, CastOp, FloatPredicate, Op, Type, Value};

use super::super::x87;
use crate::host::routine;
use crate::legalize::Legalizer;
use crate::legalize::float::{EXTENDED as X87, Format};

routine!(to_i32(f64) -> i64 { "cvttsd2si eax, xmm0; cdqe" });
routine!(to_i64(f64) -> i64 { "cvttsd2si rax, xmm0" });

impl Legalizer<'_> {
    /// An operation on scalars, if one routine does it.
    pub(super) fn with_x87(&self, op: Op, ty: Type, operands: &[Value]) -> Option<Value> {
        let value = *operands.first().filter(|_| matches!(op, Op::Binary(_) | Op::FCmp(_) | Op::Cast(_)))?;
        let from = self.type_of(value);
        let fits_word = |integer: Type, is_signed: bool| {
            integer.int_bits().is_some_and(|bits| bits + u32::from(!is_signed) <= 64)
        };
        Some(match (op, from, ty) {
            (Op::Binary(op), X87, _) => self.on_x87(x87::arithmetic(op)?, ty, operands),
            (Op::FCmp(predicate), X87, _) => {
                self.holds(predicate, self.on_x87(x87::compare as _, Type::I8, operands))
            }
            (Op::Cast(CastOp::FpExt), _, X87) => self.on_x87(x87::conversions(from)?[0], ty, operands),
            (Op::Cast(CastOp::FpTrunc), X87, _) => self.on_x87(x87::conversions(ty)?[1], ty, operands),
            (Op::Cast(op @ (CastOp::SiToFp | CastOp::UiToFp)), _, X87)
                if fits_word(from, op == CastOp::SiToFp) =>
            {
                self.on_x87(
                    x87::conversions(Type::I64)?[0],
                    ty,
                    &[self.resize(value, Type::I64, op == CastOp::SiToFp)],
                )
            }
            (Op::Cast(op @ (CastOp::FpToSi | CastOp::FpToUi)), X87, _)
                if fits_word(ty, op == CastOp::FpToSi) =>
            {
                self.resize(self.on_x87(x87::conversions(Type::I64)?[1], Type::I64, operands), ty, false)
            }
            _ => return None,
        })
    }

    /// Calls a routine that takes and gives `x86_fp80` as `i128`.
    fn on_x87(&self, routine: *const (), result: Type, operands: &[Value]) -> Value {
        let carried =
            |&value: &Value| if self.type_of(value) == X87 { self.coerce(value, Type::I128) } else { value };
        let arguments: Vec<Value> = operands.iter().map(carried).collect();
        match result {
            X87 => self.coerce(self.call(routine, Type::I128, &arguments), X87),
            _ => self.call(routine, result, &arguments),
        }
    }

    /// Converts to an integer of at least so many bits, up to 64. The instructions give only signed ones.
    pub(crate) fn truncate_in_hardware(&self, value: Value, bits: u32, is_signed: bool) -> Value {
        let from = self.type_of(value);
        match (from, bits + u32::from(!is_signed)) {
            (X87, signed_bits @ ..=64) => self.on_x87(x87::truncation(signed_bits), Type::I64, &[value]),
            (_, signed_bits @ ..=64) => {
                let routine = if signed_bits <= 32 { to_i32 as _ } else { to_i64 as _ };
                self.call(routine, Type::I64, &[self.cast(CastOp::FpExt, value, Type::F64)])
            }
            // The top bit comes off exactly, and only where it is set.
            _ => {
                let top = self.bits(from, Format::of(from).power_of_two(63));
                let is_high = self.fcmp(FloatPredicate::Oge, value, top);
                let excess = self.select(is_high, top, self.bits(from, 0u8.into()));
                let low = self.truncate_in_hardware(self.binary(BinaryOp::FSub, value, excess), 64, true);
                self.xor(low, self.shift(BinaryOp::Shl, self.resize(is_high, Type::I64, false), 63))
            }
        }
    }
}
