//! Arithmetic that neither the processor nor the system's libraries have.

use std::slice;

use jit_host_ir::{BinaryOp, FloatKind};
use num_bigint::{BigInt, BigUint};
use rustc_apfloat::ieee::{BFloat, Double, Half, Quad, Single, X87DoubleExtended};
use rustc_apfloat::{Float, FloatConvert, Status};

use crate::host::environment;

/// Multiplies, divides or shifts two integers of `size` bytes, and leaves the result in the first. `op`
/// is a position among the [`BinaryOp`]s. A divisor is not zero.
///
/// # Safety
///
/// Each pointer is to that many bytes of its own.
pub(crate) unsafe extern "C" fn wide_binary(op: usize, size: usize, left: *mut u8, right: *const u8) {
    use BinaryOp::*;
    // SAFETY: the caller vouches for the memory.
    let (left, right) =
        unsafe { (slice::from_raw_parts_mut(left, size), slice::from_raw_parts(right, size)) };
    let op = BinaryOp::ALL[op];
    let [first, second] = [&*left, right].map(|bytes| match op {
        SDiv | SRem | AShr => BigInt::from_signed_bytes_le(bytes),
        _ => BigUint::from_bytes_le(bytes).into(),
    });
    let amount = usize::try_from(&second).unwrap_or(usize::MAX).min(8 * size);
    let result = match op {
        UDiv | SDiv => first / second,
        URem | SRem => first % second,
        Shl => first << amount,
        LShr | AShr => first >> amount,
        _ => first * second,
    };
    left.fill(if result < BigInt::ZERO { 0xff } else { 0 });
    left.iter_mut().zip(result.to_signed_bytes_le()).for_each(|(place, byte)| *place = byte);
}

/// Converts the bits of a number between two formats, each a position among the [`FloatKind`]s. Like an
/// instruction, it rounds in the current mode and raises exceptions.
pub(crate) extern "C" fn convert_float(bits: u128, from: usize, to: usize) -> u128 {
    fn convert<From: FloatConvert<To>, To: Float>(bits: u128) -> u128 {
        let number = From::from_bits(bits);
        let converted = number.convert_r(environment::rounding(), &mut false);
        // The library reports no overflow where rounding stops at the largest number.
        let is_too_large = number.is_finite_non_zero() && number.ilogb() > To::MAX_EXP;
        raise(if is_too_large { Status::OVERFLOW } else { converted.status });
        converted.value.to_bits()
    }
    macro_rules! by_format {
        ($kind:expr, $format:ident => $value:expr) => {
            by_format!($kind, $format => $value; Half Half, BFloat BFloat, Float Single, Double Double,
                X86Fp80 X87DoubleExtended, Fp128 Quad, PpcFp128 Quad)
        };
        ($kind:expr, $format:ident => $value:expr; $($variant:ident $type:ty),*) => {
            match FloatKind::ALL[$kind] { $(FloatKind::$variant => { type $format = $type; $value })* }
        };
    }
    // The widest format holds every other exactly.
    let exact = by_format!(from, Format => convert::<Format, Quad>(bits));
    by_format!(to, Format => convert::<Quad, Format>(exact))
}

/// Raises the exceptions of a conversion by multiplying, so that those which are unmasked trap.
fn raise(status: Status) {
    let products = [
        (Status::INVALID_OP, 0.0, f32::INFINITY),
        (Status::OVERFLOW, f32::MAX, f32::MAX),
        (Status::UNDERFLOW, f32::MIN_POSITIVE, f32::MIN_POSITIVE),
        (Status::INEXACT, 0.1, 0.1),
    ];
    for (_, left, right) in products.into_iter().filter(|&(exception, ..)| status.contains(exception)) {
        environment::multiply(left, right);
    }
}
