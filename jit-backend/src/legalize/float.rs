//! Rules for floating point. `half` and `bfloat` compute as `float`, and `fp128` in the compiler's support
//! library. Functions go to the maths library.

use jit_host_ir::FloatPredicate::{self, *};
use jit_host_ir::Intrinsic::{self, *};
use jit_host_ir::{BinaryOp, CastOp, FloatKind, IntPredicate, Op, Type, Value};
use num_bigint::BigUint;

use super::Legalizer;
use crate::support::numbers;
use crate::{host, parts};

pub(crate) const EXTENDED: Type = Type::float(FloatKind::X86Fp80);
pub(super) const QUAD: Type = Type::float(FloatKind::Fp128);

/// Integers are converted through this many bits: more than any format's precision, and two for rounding.
const CONVERTED_BITS: u32 = 120;

impl Legalizer<'_> {
    pub(crate) fn float(&self, op: Op, ty: Type, operands: &[Value]) -> Option<Value> {
        let from = self.type_of(operands[0]);
        let is_foreign =
            |kind| matches!(kind, FloatKind::X86Fp80 | FloatKind::PpcFp128) && kind != host::LONG_DOUBLE;
        if [from, ty].iter().any(|ty| ty.float_kind().is_some_and(is_foreign)) {
            return None;
        }
        Some(match (op, operands) {
            (Op::FNeg | Op::Intrinsic(Fabs | CopySign), _) => self.with_sign(op, ty, operands),
            (Op::Intrinsic(IsFpClass), &[value, classes]) => self.classify(value, self.known(classes)?),
            (Op::Intrinsic(FMulAdd), _) if self.fuses(ty) => self.apply(Fma, operands),
            (Op::Intrinsic(FMulAdd), &[a, b, c]) => {
                self.binary(BinaryOp::FAdd, self.binary(BinaryOp::FMul, a, b), c)
            }
            (Op::Cast(CastOp::FpExt | CastOp::FpTrunc), &[value]) => self.convert(value, ty),
            (Op::Cast(op @ (CastOp::SiToFp | CastOp::UiToFp)), &[value]) => {
                self.integer_to_float(op, value, ty)
            }
            _ if is_short(from) => self.promoted(op, ty, operands),
            (Op::Cast(op), &[value]) => self.float_to_integer(op, value, ty),
            (Op::Binary(BinaryOp::FRem), _) => self.maths("fmod", ty, operands),
            (Op::Binary(op), _) => self.call_system(&format!("__{}tf3", &op.keyword()[1..]), ty, operands),
            (Op::FCmp(predicate), _) => self.compare_in_software(predicate, operands),
            (Op::Intrinsic(intrinsic), _) => self.float_intrinsic(intrinsic, ty, operands)?,
            _ => return None,
        })
    }

    fn fuses(&self, ty: Type) -> bool {
        matches!(self.types.lane_type(ty), Type::F32 | Type::F64)
            && self.generator.features().fuses(&self.source.function.attributes)
    }

    /// The bits of a number without its sign.
    fn magnitude(&self, value: Value) -> Value {
        let bits = self.to_bits(value);
        self.and(bits, self.low_bits(self.type_of(bits), self.width(self.type_of(bits)) - 1))
    }

    /// The operations that change only the sign.
    fn with_sign(&self, op: Op, ty: Type, operands: &[Value]) -> Value {
        let sign = self.bit(self.integers(ty, self.width(ty)), self.width(ty) - 1);
        let bits = match op {
            Op::FNeg => self.xor(self.to_bits(operands[0]), sign),
            Op::Intrinsic(Fabs) => self.magnitude(operands[0]),
            _ => self.or(self.magnitude(operands[0]), self.and(self.to_bits(operands[1]), sign)),
        };
        self.reinterpret(bits, ty)
    }

    fn classify(&self, value: Value, classes: u64) -> Value {
        let (format, magnitude) = (Format::of(self.type_of(value)), self.magnitude(value));
        let infinity = format.power_of_two(i64::MAX);
        let quiet = &infinity | BigUint::from(1u8) << (format.fraction_bits - 1);
        // In order of magnitude, after zero: where each class starts, and its bit for each sign.
        let starts = [
            (BigUint::from(1u8), 4, 7),
            (format.power_of_two(1 - format.bias), 3, 8),
            (infinity.clone(), 2, 9),
            (infinity + 1u8, 0, 0),
            (quiet, 1, 1),
        ];
        let wanted = |bits: [u32; 2]| bits.map(|bit| classes >> bit & 1 != 0);
        let flip = |condition| self.xor(condition, self.int(Type::I1, 1));
        let answer = |wanted: [bool; 2]| match wanted {
            [true, false] => self.test(IntPredicate::Slt, self.to_bits(value), 0),
            [false, true] => self.test(IntPredicate::Sge, self.to_bits(value), 0),
            [either, _] => self.int(Type::I1, either.into()),
        };
        // Only the boundaries at which the answer changes are tested.
        let mut below = wanted([5, 6]);
        starts.into_iter().fold(answer(below), |smaller, (start, negative, positive)| {
            let above = wanted([negative, positive]);
            if std::mem::replace(&mut below, above) == above {
                return smaller;
            }
            let reaches = self.icmp(IntPredicate::Uge, magnitude, self.bits(self.type_of(magnitude), start));
            match (above, self.known(smaller)) {
                ([true, true], Some(0)) => reaches,
                ([false, false], Some(1)) => flip(reaches),
                _ => self.select(reaches, answer(above), smaller),
            }
        })
    }

    /// Computes in a format so much wider that rounding twice is rounding once.
    fn promoted(&self, op: Op, ty: Type, operands: &[Value]) -> Value {
        let (short, wide) =
            (self.type_of(operands[0]), if op == Op::Intrinsic(Fma) { QUAD } else { Type::F32 });
        let widen = |ty: Type| if ty == short { wide } else { ty };
        let narrow = |value: Value, ty: Type| self.cast(CastOp::FpTrunc, value, ty);
        let operands: Vec<Value> = operands
            .iter()
            .map(|&value| self.cast(CastOp::FpExt, value, widen(self.type_of(value))))
            .collect();
        let fields: Vec<Type> = parts::members(self.types, ty).map(|(field, _)| field).collect();
        if fields.is_empty() {
            return narrow(self.emit(op, widen(ty), &operands), ty);
        }
        let results = self.emit(
            op,
            self.types.structure(fields.iter().copied().map(widen).collect::<Vec<_>>()),
            &operands,
        );
        self.join(ty, fields.iter().enumerate().map(|(at, &field)| narrow(self.member(results, at), field)))
    }

    /// What a register that holds one scalar reads as, at the type of another.
    pub(crate) fn coerce(&self, value: Value, ty: Type) -> Value {
        self.reinterpret(self.resize(self.to_bits(value), Type::int(self.width(ty)), false), ty)
    }

    fn compare_in_software(&self, predicate: FloatPredicate, operands: &[Value]) -> Value {
        let is_unordered =
            self.test(IntPredicate::Ne, self.call_system("__unordtf2", Type::I32, operands), 0);
        // For this routine any NaN is invalid, so it must not see one.
        let zero = self.bits(QUAD, BigUint::ZERO);
        let numbers = [0, 1].map(|at| self.select(is_unordered, zero, operands[at]));
        let sign = self.call_system("__letf2", Type::I32, &numbers);
        let not_less = self.resize(self.test(IntPredicate::Sgt, sign, 0), Type::I32, false);
        let ordered = self.select(self.test(IntPredicate::Slt, sign, 0), self.like(sign, 2), not_less);
        self.holds(predicate, self.select(is_unordered, self.like(sign, 3), ordered))
    }

    /// Whether a predicate holds, given the position of its bit that applies.
    pub(crate) fn holds(&self, predicate: FloatPredicate, order: Value) -> Value {
        self.resize(self.binary(BinaryOp::LShr, self.like(order, predicate as u8), order), Type::I1, false)
    }

    fn convert(&self, value: Value, to: Type) -> Value {
        let from = self.type_of(value);
        match (from, to) {
            _ if is_short(from) || is_short(to) => {
                let [source, result] =
                    [from, to].map(|ty| self.int(Type::I64, ty.float_kind().map_or(0, |kind| kind as i64)));
                self.coerce(
                    self.call(
                        numbers::convert_float as _,
                        Type::I128,
                        &[self.coerce(value, Type::I128), source, result],
                    ),
                    to,
                )
            }
            _ => {
                let verb = if to == QUAD { "extend" } else { "trunc" };
                self.call_system(&format!("__{verb}{}{}2", mode(from), mode(to)), to, &[value])
            }
        }
    }

    fn integer_to_float(&self, op: CastOp, value: Value, to: Type) -> Value {
        let (bits, signed) = (self.width(self.type_of(value)), op == CastOp::SiToFp);
        if is_short(to) {
            return self.convert(self.cast(op, value, QUAD), to);
        }
        if bits <= 128 {
            let name = format!("__float{}ti{}", if signed { "" } else { "un" }, mode(to));
            return self.call_system(&name, to, &[self.resize(value, Type::I128, signed)]);
        }
        // The leading bits, with a last one that says whether any other is set, round as the whole does.
        let no = self.int(Type::I1, 0);
        let magnitude = if signed { self.apply(Abs, &[value, no]) } else { value };
        let zeroes = self.resize(self.apply(Ctlz, &[magnitude, no]), Type::I32, false);
        let excess = self.apply(USubSat, &[self.like(zeroes, bits - CONVERTED_BITS), zeroes]);
        let amount = self.resize(excess, self.type_of(value), false);
        let leading = self.binary(BinaryOp::LShr, magnitude, amount);
        let is_inexact = self.icmp(IntPredicate::Ne, self.binary(BinaryOp::Shl, leading, amount), magnitude);
        let leading =
            self.or(self.resize(leading, Type::I128, false), self.resize(is_inexact, Type::I128, false));
        // The sign goes back before rounding, which may be directed.
        let is_negative = if signed { self.test(IntPredicate::Slt, value, 0) } else { no };
        let leading = self.select(is_negative, self.sub(self.like(leading, 0), leading), leading);
        self.apply(Ldexp, &[self.cast(CastOp::SiToFp, leading, to), excess])
    }

    fn float_to_integer(&self, op: CastOp, value: Value, to: Type) -> Value {
        let (from, bits, signed) = (self.type_of(value), self.width(to), op == CastOp::FpToSi);
        if bits <= 128 {
            let name = format!("__fix{}{}ti", if signed { "" } else { "uns" }, mode(from));
            return self.resize(self.call_system(&name, Type::I128, &[value]), to, false);
        }
        let split = self.emit(Op::Intrinsic(Frexp), self.types.structure([from, Type::I32]), &[value]);
        let (exponent, zero) = (self.member(split, 1), self.int(Type::I32, 0));
        let excess = self.apply(SMax, &[self.sub(exponent, self.like(exponent, CONVERTED_BITS)), zero]);
        let leading =
            self.cast(CastOp::FpToSi, self.apply(Ldexp, &[value, self.sub(zero, excess)]), Type::I128);
        self.binary(BinaryOp::Shl, self.resize(leading, to, true), self.resize(excess, to, false))
    }

    /// Calls the maths library's function for the type of the first argument.
    pub(crate) fn maths(&self, name: &str, result: Type, arguments: &[Value]) -> Value {
        let suffix = match self.type_of(arguments[0]) {
            Type::F32 => "f",
            Type::F64 => "",
            ty if ty.float_kind() == Some(host::LONG_DOUBLE) => "l",
            _ => "f128",
        };
        self.call_system(&format!("{name}{suffix}"), result, arguments)
    }

    fn float_intrinsic(&self, intrinsic: Intrinsic, ty: Type, operands: &[Value]) -> Option<Value> {
        let (from, name) = (self.type_of(operands[0]), intrinsic.keyword().strip_prefix("llvm.")?);
        let is_nan = |value: Value| self.fcmp(Uno, value, value);
        let power_of_two = |exponent: u32| {
            self.bits(from, Format::of(self.types.lane_type(from)).power_of_two(exponent.into()))
        };
        let with_output = |value: Value, output: Type| {
            let place = self.scratch(output, 0);
            [self.maths(name, from, &[value, place]), self.load(output, place)]
        };
        Some(match (intrinsic, operands) {
            (Canonicalize, &[value]) => self.binary(BinaryOp::FMul, value, power_of_two(0)),
            (MinNum | MaxNum, &[a, b]) => {
                let (low, high) = if intrinsic == MinNum { (b, a) } else { (a, b) };
                self.select(is_nan(a), b, self.select(self.fcmp(Olt, low, high), b, a))
            }
            (MinimumNum | MaximumNum, &[a, b]) => {
                let of_numbers =
                    self.apply(if intrinsic == MinimumNum { Minimum } else { Maximum }, operands);
                self.select(is_nan(a), b, self.select(is_nan(b), a, of_numbers))
            }
            (Minimum | Maximum, &[a, b]) => {
                // Of two equal numbers, only zeroes differ, and only in the sign.
                let (order, merge) =
                    if intrinsic == Minimum { (Olt, BinaryOp::Or) } else { (Ogt, BinaryOp::And) };
                let if_equal = self.reinterpret(self.binary(merge, self.to_bits(a), self.to_bits(b)), ty);
                let of_numbers =
                    self.select(self.fcmp(Oeq, a, b), if_equal, self.select(self.fcmp(order, a, b), a, b));
                self.select(self.fcmp(Uno, a, b), self.binary(BinaryOp::FAdd, a, b), of_numbers)
            }
            (FpToUiSat, &[value]) => {
                let is_positive = self.fcmp(Ogt, value, self.bits(from, BigUint::ZERO));
                let within = self.select(is_positive, self.cast(CastOp::FpToUi, value, ty), self.int(ty, 0));
                self.select(self.fcmp(Oge, value, power_of_two(self.width(ty))), self.int(ty, -1), within)
            }
            (FpToSiSat, &[value]) => {
                let top = self.width(ty) - 1;
                let within =
                    self.select(is_nan(value), self.int(ty, 0), self.cast(CastOp::FpToSi, value, ty));
                let is_negative = self.fcmp(Olt, value, self.bits(from, BigUint::ZERO));
                let limit = self.select(is_negative, self.bit(ty, top), self.low_bits(ty, top));
                self.select(self.fcmp(Oge, self.apply(Fabs, &[value]), power_of_two(top)), limit, within)
            }
            (Lround | Llround | Lrint | Llrint, _) => {
                self.resize(self.maths(name, Type::I64, operands), ty, true)
            }
            (Powi, &[base, exponent]) => self.call_system(
                &format!("__powi{}2", mode(ty)),
                ty,
                &[base, self.resize(exponent, Type::I32, true)],
            ),
            (Ldexp, &[value, mut exponent]) => {
                if self.width(self.type_of(exponent)) > 32 {
                    let at_most = self.apply(SMin, &[exponent, self.like(exponent, i32::MAX)]);
                    exponent = self.apply(SMax, &[at_most, self.like(exponent, i32::MIN)]);
                }
                self.maths(name, ty, &[value, self.resize(exponent, Type::I32, true)])
            }
            (Frexp, &[value]) => {
                let [fraction, exponent] = with_output(value, Type::I32);
                self.join(ty, [fraction, self.resize(exponent, self.types.member(ty, 1)?, true)])
            }
            (Modf, &[value]) => self.join(ty, with_output(value, from)),
            (SinCos, _) => self.join(ty, [self.apply(Sin, operands), self.apply(Cos, operands)]),
            (Sqrt | Fma | Floor | Ceil | Trunc | Rint | NearbyInt | Round | RoundEven | Pow, _)
            | (Sin | Cos | Tan | Asin | Acos | Atan | Atan2 | Sinh | Cosh | Tanh, _)
            | (Exp | Exp2 | Exp10 | Log | Log2 | Log10, _) => self.maths(name, ty, operands),
            _ => return None,
        })
    }
}

pub(crate) fn is_short(ty: Type) -> bool {
    matches!(ty.float_kind(), Some(FloatKind::Half | FloatKind::BFloat))
}

/// What the compiler's support library calls a format.
fn mode(ty: Type) -> &'static str {
    match ty {
        Type::F32 => "sf",
        Type::F64 => "df",
        EXTENDED => "xf",
        _ => "tf",
    }
}

/// How a format lays out its bits.
pub(crate) struct Format {
    fraction_bits: u32,
    bias: i64,
    /// Whether the leading 1 is stored.
    is_explicit: bool,
}

impl Format {
    pub(crate) fn of(ty: Type) -> Self {
        let (fraction_bits, bias) = match ty.float_kind() {
            Some(FloatKind::Half) => (10, 15),
            Some(FloatKind::BFloat) => (7, 127),
            Some(FloatKind::Float) => (23, 127),
            Some(FloatKind::Double) => (52, 1023),
            Some(FloatKind::X86Fp80) => (63, 16383),
            _ => (112, 16383),
        };
        Self { fraction_bits, bias, is_explicit: ty == EXTENDED }
    }

    /// The bits of a normal power of two, or of infinity if it is too large.
    pub(crate) fn power_of_two(&self, exponent: i64) -> BigUint {
        let field = (exponent.min(self.bias + 1) + self.bias) as u64;
        BigUint::from(if self.is_explicit { field << 1 | 1 } else { field }) << self.fraction_bits
    }
}
