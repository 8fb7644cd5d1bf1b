//! Which bits of an integer are the same on every run.

use jit_host_ir::{BinaryOp, Body, CastOp, Inst, Intrinsic, Op, Type, Value};
use rustc_hash::FxHashMap;

use crate::table::{Table, per_inst};

/// How far the operands of an `i128` are followed for its bound.
const DEEPEST_BOUND: u32 = 6;

/// The known bits of an integer of up to 64 bits. Nothing is known of any other value.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Bits {
    /// The bits that are zero, among them all beyond the integer's width.
    pub zeros: u64,
    /// The bits that are one.
    pub ones: u64,
}

impl Bits {
    fn exactly(value: u64) -> Self {
        Self { zeros: !value, ones: value }
    }

    fn at_most(largest: u64) -> Self {
        Self { zeros: !u64::MAX.unbounded_shr(largest.leading_zeros()), ones: 0 }
    }

    fn either(self, other: Self) -> Self {
        Self { zeros: self.zeros & other.zeros, ones: self.ones & other.ones }
    }

    /// The bits that may be one, which is also the largest value.
    pub fn possible(self) -> u64 {
        !self.zeros
    }

    /// The value, if every bit is known.
    pub fn constant(self) -> Option<u64> {
        (self.possible() == self.ones).then_some(self.ones)
    }

    /// A bit of a sum is known where both addends' are, and the carry is the same for the extremes.
    fn plus(self, other: Self) -> Self {
        let (least, most) =
            (self.ones.wrapping_add(other.ones), self.possible().wrapping_add(other.possible()));
        let same_carry = !((least ^ self.ones ^ other.ones) ^ (most ^ self.possible() ^ other.possible()));
        let known = (self.zeros | self.ones) & (other.zeros | other.ones) & same_carry;
        Self { zeros: !least & known, ones: least & known }
    }

    /// The same bits with the sign of a `width`-bit integer copied upwards, and then shifted right.
    fn signed(self, width: u32, shift: u32) -> Self {
        let extend = |bits: u64| ((bits << (64 - width)) as i64 >> (64 - width) >> shift) as u64;
        Self { zeros: extend(self.zeros), ones: extend(self.ones) }
    }
}

/// The mask of an integer type of up to 64 bits.
#[inline]
pub(crate) fn mask_of(ty: Type) -> Option<u64> {
    ty.int_bits().filter(|&width| width <= 64).map(|width| u64::MAX >> (64 - width))
}

/// The same for the values that have known bits. A reference has some where it is an immediate, which never moves.
#[inline]
fn known_mask(ty: Type) -> Option<u64> {
    if ty == Type::REFERENCE { Some(u64::MAX) } else { mask_of(ty) }
}

/// The known bits of a body's values, learned one instruction at a time, operands first.
pub struct KnownBits {
    bits: Table<Inst, Bits>,
    /// The most that each `i128` can be.
    bounds: FxHashMap<Inst, u128>,
}

impl KnownBits {
    /// Nothing learned yet.
    pub fn new(body: &Body) -> Self {
        Self { bits: per_inst(body, Bits::default()), bounds: FxHashMap::default() }
    }

    /// What is known of a value.
    #[inline]
    pub fn of(&self, body: &Body, value: Value) -> Bits {
        let known = match value.as_inst() {
            Some(inst) => self.bits[inst],
            None => body.as_u64(value).map_or(Bits::default(), Bits::exactly),
        };
        known_mask(body.type_of(value))
            .map_or(Bits::default(), |mask| Bits { zeros: known.zeros | !mask, ..known })
    }

    /// The most that a value can be as a number without a sign. It reaches up to `i128`, of which no bits are kept.
    #[inline]
    pub fn largest(&self, body: &Body, value: Value) -> u128 {
        self.largest_within(body, value, DEEPEST_BOUND)
    }

    fn largest_within(&self, body: &Body, value: Value, depth: u32) -> u128 {
        let (ty, of) = (body.type_of(value), |operand| self.largest_within(body, operand, depth - 1));
        let number = |value| u128::try_from(body.as_constant(value)?.as_wide_bits()?).ok();
        match body.definition(value).filter(|_| depth > 0 && ty.int_bits().is_some_and(|bits| bits <= 128)) {
            Some((Op::Cast(CastOp::ZExt), &[source])) => of(source),
            Some((Op::Cast(CastOp::Trunc), &[source]))
                if body.type_of(source) == Type::I128 && mask_of(ty).is_some() =>
            {
                of(source).min(self.of(body, value).possible().into())
            }
            _ if mask_of(ty).is_some() => self.of(body, value).possible().into(),
            _ if ty != Type::I128 => u128::MAX,
            _ if let Some(&learned) = value.as_inst().and_then(|inst| self.bounds.get(&inst)) => learned,
            Some((Op::Binary(BinaryOp::Add), &[left, right])) => of(left).saturating_add(of(right)),
            Some((Op::Binary(BinaryOp::Mul), &[left, right])) => of(left).saturating_mul(of(right)),
            Some((Op::Binary(BinaryOp::And), &[left, right])) => of(left).min(of(right)),
            Some((Op::Binary(BinaryOp::LShr), &[left, right])) => {
                of(left) >> number(right).unwrap_or(0).min(127)
            }
            Some((Op::Binary(BinaryOp::URem), &[_, divisor])) => of(divisor),
            Some((Op::Select, &[_, one, other])) => of(one).max(of(other)),
            _ => number(value).unwrap_or(u128::MAX),
        }
    }

    /// Is the sign bit of a value known to be clear?
    pub fn is_non_negative(&self, body: &Body, value: Value) -> bool {
        mask_of(body.type_of(value)).is_some_and(|mask| self.of(body, value).possible() <= mask >> 1)
    }

    /// Works out an instruction's bits from those of its operands.
    #[inline]
    pub fn learn(&mut self, body: &Body, inst: Inst) -> Bits {
        if body[inst].ty == Type::I128 {
            self.bounds.insert(inst, self.largest(body, inst.into()));
        }
        let Some(mask) = known_mask(body[inst].ty) else { return Bits::default() };
        let Some(bits) = self.derive(body, inst, mask.count_ones()) else { return Bits::default() };
        self.bits[inst] = Bits { zeros: bits.zeros | !mask, ones: bits.ones & mask };
        self.bits[inst]
    }

    #[inline]
    fn derive(&self, body: &Body, inst: Inst, width: u32) -> Option<Bits> {
        let operands = body.operands(inst);
        let of = |position: usize| self.of(body, operands[position]);
        Some(match body[inst].op {
            Op::Binary(op) => Self::binary(op, width, of(0), of(1))?,
            Op::Cast(CastOp::Trunc | CastOp::ZExt | CastOp::PtrToAddr) => of(0),
            Op::Gep(_) => {
                let (_, bits) =
                    super::as_sum(body, inst.into()).filter(|&(base, _)| body.as_u64(base) == Some(0))?;
                self.of(body, bits)
            }
            Op::Cast(CastOp::SExt) => of(0).signed(body.type_of(operands[0]).int_bits()?, 0),
            Op::Select => of(1).either(of(2)),
            Op::Phi => body.incoming(inst).map(|(value, _)| self.of(body, value)).reduce(Bits::either)?,
            Op::Intrinsic(Intrinsic::Ctpop | Intrinsic::Ctlz | Intrinsic::Cttz) => {
                Bits::at_most(width.into())
            }
            Op::Intrinsic(Intrinsic::UMin) => Bits::at_most(of(0).possible().min(of(1).possible())),
            _ => return None,
        })
    }

    fn binary(op: BinaryOp, width: u32, left: Bits, right: Bits) -> Option<Bits> {
        let shift = || right.constant().filter(|&amount| amount < width.into()).map(|amount| amount as u32);
        Some(match op {
            BinaryOp::And => Bits { zeros: left.zeros | right.zeros, ones: left.ones & right.ones },
            BinaryOp::Or => Bits { zeros: left.zeros & right.zeros, ones: left.ones | right.ones },
            BinaryOp::Xor => Bits {
                zeros: left.zeros & right.zeros | left.ones & right.ones,
                ones: left.zeros & right.ones | left.ones & right.zeros,
            },
            BinaryOp::Add => left.plus(right),
            BinaryOp::Mul => {
                let low = !u64::MAX.unbounded_shl(left.zeros.trailing_ones() + right.zeros.trailing_ones());
                Bits {
                    zeros: Bits::at_most(left.possible().saturating_mul(right.possible())).zeros | low,
                    ones: 0,
                }
            }
            BinaryOp::Shl => Bits { zeros: !(left.possible() << shift()?), ones: left.ones << shift()? },
            BinaryOp::LShr => match shift() {
                Some(amount) => Bits { zeros: !(left.possible() >> amount), ones: left.ones >> amount },
                None => Bits::at_most(left.possible()),
            },
            BinaryOp::AShr => left.signed(width, shift()?),
            BinaryOp::UDiv => Bits::at_most(left.possible() / right.ones.max(1)),
            BinaryOp::URem if right.possible() != 0 => Bits::at_most(left.possible().min(right.possible())),
            _ => return None,
        })
    }
}
