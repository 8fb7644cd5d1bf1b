//! Floating-point operations in every IEEE format and x87's, rounding to nearest, in software.

use rustc_apfloat::ieee::{BFloat, Double, Half, Quad, Single, X87DoubleExtended};
use rustc_apfloat::{Float, FloatConvert, Round, Status, StatusAnd};

use super::int::signed;
use crate::{BinaryOp, CastOp, FloatKind, Intrinsic, Op, Type};

/// Evaluates `$body` with `$format` naming the format of the type `$ty`.
macro_rules! in_format {
    ($ty:expr, $format:ident => $body:expr) => {
        in_format!($ty, $format => $body; Half Half, BFloat BFloat, Float Single, Double Double,
            X86Fp80 X87DoubleExtended, Fp128 Quad)
    };
    ($ty:expr, $format:ident => $body:expr; $($kind:ident $name:ident),*) => {
        match $ty.float_kind()? {
            $(FloatKind::$kind => { type $format = $name; $body })*
            FloatKind::PpcFp128 => return None,
        }
    };
}

/// An operation whose operands have type `from` and whose result has type `to`, one of them a float.
pub(super) fn evaluate(op: Op, from: Type, to: Type, left: u128, right: u128) -> Option<u128> {
    match op {
        Op::Cast(CastOp::UiToFp) => in_format!(to, F => number(F::from_u128(left).value)),
        Op::Cast(CastOp::SiToFp) => {
            in_format!(to, F => number(F::from_i128(signed(from.int_bits()?, left)).value))
        }
        Op::Cast(CastOp::FpExt | CastOp::FpTrunc) => {
            // The widest format holds every other exactly, so only the second step rounds.
            let wide: Quad = in_format!(from, F => F::from_bits(left).convert(&mut false).value);
            in_format!(to, F => number::<F>(wide.convert(&mut false).value))
        }
        _ => in_format!(from, F => within(op, to, F::from_bits(left), F::from_bits(right))),
    }
}

fn within<F: Float>(op: Op, to: Type, left: F, right: F) -> Option<u128> {
    let rounded = |direction| left.round_to_integral(direction).value;
    number(match op {
        Op::FCmp(predicate) => return Some(predicate.holds(left.partial_cmp(&right)).into()),
        Op::Cast(CastOp::FpToUi) => return valid(left.to_u128(to.int_bits()? as usize)),
        Op::Cast(CastOp::FpToSi) => {
            return valid(left.to_i128(to.int_bits()? as usize)).map(|int| int as u128);
        }
        Op::FNeg => -left,
        Op::Binary(BinaryOp::FAdd) => (left + right).value,
        Op::Binary(BinaryOp::FSub) => (left - right).value,
        Op::Binary(BinaryOp::FMul) => (left * right).value,
        Op::Binary(BinaryOp::FDiv) => (left / right).value,
        Op::Binary(BinaryOp::FRem) => (left % right).value,
        Op::Intrinsic(Intrinsic::Fabs) => left.abs(),
        Op::Intrinsic(Intrinsic::CopySign) => left.copy_sign(right),
        Op::Intrinsic(Intrinsic::Floor) => rounded(Round::TowardNegative),
        Op::Intrinsic(Intrinsic::Ceil) => rounded(Round::TowardPositive),
        Op::Intrinsic(Intrinsic::Trunc) => rounded(Round::TowardZero),
        Op::Intrinsic(Intrinsic::Round) => rounded(Round::NearestTiesToAway),
        _ => return None,
    })
}

fn number<F: Float>(value: F) -> Option<u128> {
    (!value.is_nan()).then(|| value.to_bits())
}

fn valid<T>(outcome: StatusAnd<T>) -> Option<T> {
    (!outcome.status.contains(Status::INVALID_OP)).then_some(outcome.value)
}
