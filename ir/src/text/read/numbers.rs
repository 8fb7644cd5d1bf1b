//! Integer and floating-point literals.

use num_bigint::{BigInt, BigUint};
use rustc_apfloat::ieee::{BFloat, Double, Half, Quad, Single, X87DoubleExtended};
use rustc_apfloat::{Float, FloatConvert};

use super::cursor::{Cursor, Parsed, failure, is_in_name};
use crate::{Constant, FloatKind, Type, limits};

/// The value of an integer in any notation.
pub(super) fn integer_literal(word: &[u8]) -> Option<BigInt> {
    match word {
        _ if word.contains(&b'_') => None,
        [b'u', b'0', b'x', digits @ ..] => BigUint::parse_bytes(digits, 16).map(BigInt::from),
        // The highest bit that is set is the sign.
        [b's', b'0', b'x', digits @ ..] => BigUint::parse_bytes(digits, 16).map(|bits| match bits.bits() {
            0 => BigInt::ZERO,
            width => BigInt::from(bits) - (BigInt::from(1) << width),
        }),
        _ => BigInt::parse_bytes(word, 10),
    }
}

impl Cursor<'_> {
    /// An integer of this type. As in LLVM, one that is too large is cut to the type's width.
    #[inline]
    pub(super) fn integer(&mut self, ty: Type) -> Parsed<Constant> {
        let is_negative = self.peek() == b'-';
        if ty.int_bits() <= Some(64)
            && let Some(magnitude) = self.digits_after(is_negative.into())
        {
            return Ok(Constant::bits(ty, if is_negative { magnitude.wrapping_neg() } else { magnitude }));
        }
        self.wide_integer(ty)
    }

    #[inline(never)]
    fn wide_integer(&mut self, ty: Type) -> Parsed<Constant> {
        let word = self.peek_word();
        // Decimal conversion takes quadratic time, and no type holds more digits than this.
        if word.len() > limits::INT_BITS as usize / 3 {
            return Err(failure(self.at, "this integer has too many digits"));
        }
        let value = integer_literal(word);
        let value = value.ok_or_else(|| self.expected(format_args!("an integer of type {ty:?}")))?;
        self.advance(word.len());
        let mask = (BigInt::from(1) << ty.int_bits().unwrap_or(0)) - 1;
        Ok(Constant::wide_bits(ty, BigInt::into_parts(value & mask).1))
    }

    /// A floating-point number, which the type must hold exactly.
    pub(super) fn float(&mut self, ty: Type, kind: FloatKind) -> Parsed<Constant> {
        let rest = self.rest();
        let length = rest.iter().take_while(|&&byte| is_in_name(byte) || byte == b'+').count();
        let word = str::from_utf8(&rest[..length]).unwrap_or_default();
        let malformed = || self.expected(format_args!("a constant of type {ty:?}, such as 1.0"));
        let hex = |digits| {
            u128::from_str_radix(digits, 16).ok().filter(|bits| bits.unbounded_shr(kind.bits()) == 0)
        };
        let bits = match (word.split_at_checked(3), kind) {
            (Some(("0xH", digits)), FloatKind::Half)
            | (Some(("0xR", digits)), FloatKind::BFloat)
            | (Some(("0xK", digits)), FloatKind::X86Fp80) => hex(digits).ok_or_else(malformed)?,
            // These two spell their low half first.
            (Some(("0xL", digits)), FloatKind::Fp128) | (Some(("0xM", digits)), FloatKind::PpcFp128) => {
                hex(digits).ok_or_else(malformed)?.rotate_left(64)
            }
            _ => {
                let double = match word.strip_prefix("0x") {
                    Some(digits) => u64::from_str_radix(digits, 16).ok(),
                    None => word.parse().ok().filter(|_| word.contains('.')).map(f64::to_bits),
                };
                narrow(double.ok_or_else(malformed)?, kind).ok_or_else(|| inexact(self.at, word, kind))?
            }
        };
        self.advance(length);
        Ok(u64::try_from(bits)
            .map_or_else(|_| Constant::wide_bits(ty, bits.into()), |bits| Constant::bits(ty, bits)))
    }
}

fn inexact(at: usize, word: &str, kind: FloatKind) -> Box<super::cursor::Failure> {
    let message = format!("the type {} cannot hold this number exactly", kind.keyword());
    match word.parse::<f32>() {
        Ok(nearest) if kind == FloatKind::Float => {
            failure(at, format!("{message}; the nearest is {:#018X}", f64::from(nearest).to_bits()))
        }
        _ => failure(at, message),
    }
}

/// The bits in this format of the number whose bits as a `double` are given.
fn narrow(double: u64, kind: FloatKind) -> Option<u128> {
    match kind {
        FloatKind::Double | FloatKind::PpcFp128 => Some(double.into()),
        FloatKind::Float => convert::<Single>(double),
        FloatKind::Half => convert::<Half>(double),
        FloatKind::BFloat => convert::<BFloat>(double),
        FloatKind::X86Fp80 => convert::<X87DoubleExtended>(double),
        FloatKind::Fp128 => convert::<Quad>(double),
    }
}

fn convert<T: Float>(double: u64) -> Option<u128>
where
    Double: FloatConvert<T>,
{
    let (source, mut loses_information) = (Double::from_bits(double.into()), false);
    let bits = source.convert(&mut loses_information).value.to_bits();
    // Converting sets a NaN's quiet bit, and a literal must keep it as written.
    let quiet = u128::from(source.is_signaling()) << (T::PRECISION - 2);
    (!loses_information).then_some(bits & !quiet)
}
