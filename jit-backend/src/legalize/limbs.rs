//! Rules for integers of more than 128 bits, which are lists of 64-bit limbs.

use jit_host_ir::BinaryOp::{self, *};
use jit_host_ir::IntPredicate::{self, *};
use jit_host_ir::{CastOp, Intrinsic, Op, Type, Value};

use super::Legalizer;
use crate::parts::LIMB_BITS;
use crate::support::numbers;

/// Multiplication takes code in the square of this.
const MOST_LIMBS_MULTIPLIED: usize = 8;

impl Legalizer<'_> {
    pub(super) fn on_limbs(&self, op: Op, ty: Type, operands: &[Value]) -> Option<Value> {
        Some(match (op, operands) {
            (Op::Cast(op), &[value]) => {
                let limbs = self.limbs(self.to_bits(value), op == CastOp::SExt, limb_count(self.width(ty)));
                self.reinterpret(self.join_limbs(Type::int(self.width(ty)), limbs), ty)
            }
            (Op::ICmp(predicate), &[left, right]) => self.compare_limbs(predicate, left, right),
            (Op::Binary(op), &[left, right]) => self.binary_on_limbs(op, left, right),
            _ => return None,
        })
    }

    /// So many limbs of an integer of any width, which is cut or extended to fill them.
    fn limbs(&self, value: Value, signed: bool, count: usize) -> Vec<Value> {
        let bits = self.width(self.type_of(value));
        let own = limb_count(bits);
        let known = self
            .as_constant(value)
            .map(|constant| constant.as_wide_bits().or(constant.is_undefined().then(Default::default)));
        let limb = |index: usize| match &known {
            Some(Some(known)) => self.int(Type::I64, known.iter_u64_digits().nth(index).unwrap_or(0) as i64),
            _ if bits > 128 => self.member(value, index),
            _ => self.resize(self.shift(LShr, value, index as u32 * LIMB_BITS), Type::I64, false),
        };
        let mut limbs: Vec<Value> = (0..own.min(count)).map(limb).collect();
        let mut fill = self.int(Type::I64, 0);
        if let Some(top) = limbs.get_mut(own - 1).filter(|_| signed) {
            let unused = own as u32 * LIMB_BITS - bits;
            *top = self.shift(AShr, self.shift(Shl, *top, unused), unused);
            fill = self.shift(AShr, *top, LIMB_BITS - 1);
        }
        limbs.resize(count, fill);
        limbs
    }

    /// The integer of any width that has these limbs, of which the last may have stray bits.
    fn join_limbs(&self, ty: Type, mut limbs: Vec<Value>) -> Value {
        match *limbs {
            [only] => self.resize(only, ty, false),
            [low, high] => {
                self.or(self.resize(low, ty, false), self.shift(Shl, self.resize(high, ty, false), LIMB_BITS))
            }
            _ => {
                if let (Some(top), used @ 1..) = (limbs.last_mut(), self.width(ty) % LIMB_BITS) {
                    *top = self.and(*top, self.low_bits(Type::I64, used));
                }
                self.join(ty, limbs)
            }
        }
    }

    fn compare_limbs(&self, predicate: IntPredicate, left: Value, right: Value) -> Value {
        let count = limb_count(self.width(self.type_of(left)));
        let [left, right] = [left, right].map(|side| self.limbs(side, predicate.is_signed(), count));
        let unsigned = match predicate {
            Sgt => Ugt,
            Sge => Uge,
            Slt => Ult,
            Sle => Ule,
            other => other,
        };
        // The highest limb that differs decides.
        (1..count).fold(self.icmp(unsigned, left[0], right[0]), |lower, at| {
            let here = self.icmp(if at + 1 == count { predicate } else { unsigned }, left[at], right[at]);
            self.select(self.icmp(Eq, left[at], right[at]), lower, here)
        })
    }

    fn binary_on_limbs(&self, op: BinaryOp, left: Value, right: Value) -> Value {
        let (ty, zero) = (self.type_of(left), self.int(Type::I64, 0));
        let count = limb_count(self.width(ty));
        let both = || [left, right].map(|side| self.limbs(side, false, count));
        let double = |limb: Value| self.resize(limb, Type::I128, false);
        let halves = |double: Value| {
            [double, self.shift(LShr, double, LIMB_BITS)].map(|half| self.resize(half, Type::I64, false))
        };
        let limbs = match op {
            And | Or | Xor => {
                let [a, b] = both();
                a.into_iter().zip(b).map(|(a, b)| self.binary(op, a, b)).collect()
            }
            Add | Sub => {
                let ([a, b], mut carry) = (both(), zero);
                let sums = a.into_iter().zip(b).map(|(a, b)| {
                    let [low, high] =
                        halves(self.binary(op, self.binary(op, double(a), double(b)), double(carry)));
                    carry = self.and(high, self.like(high, 1));
                    low
                });
                sums.collect()
            }
            Mul if count <= MOST_LIMBS_MULTIPLIED => {
                let ([a, b], mut product) = (both(), vec![zero; count]);
                for (row, &factor) in a.iter().enumerate() {
                    let mut carry = zero;
                    for (sum, &other) in product[row..].iter_mut().zip(&b) {
                        let term = self.mul(double(factor), double(other));
                        [*sum, carry] = halves(self.add(self.add(term, double(*sum)), double(carry)));
                    }
                }
                product
            }
            Shl | LShr | AShr if let Some(amount) = self.known(right) => self.shift_limbs(op, left, amount),
            _ => return self.in_library(op, left, right),
        };
        self.join_limbs(ty, limbs)
    }

    fn shift_limbs(&self, op: BinaryOp, value: Value, amount: u64) -> Vec<Value> {
        let bits = self.width(self.type_of(value));
        let (count, amount) = (limb_count(bits), amount.min(bits.into()) as u32);
        let mut limbs = self.limbs(value, op == AShr, 2 * count + 1);
        // A shift to the left is one to the right, of a value with as many zero limbs put below it.
        let mut start = amount;
        if op == Shl {
            limbs.splice(..0, vec![self.int(Type::I64, 0); count]);
            start = count as u32 * LIMB_BITS - amount;
        }
        let within = self.int(Type::I64, (start % LIMB_BITS).into());
        let pairs = limbs[(start / LIMB_BITS) as usize..].windows(2).take(count);
        pairs.map(|pair| self.apply(Intrinsic::Fshr, &[pair[1], pair[0], within])).collect()
    }

    /// Leaves a multiplication, a division or a shift to a library of big numbers.
    pub(super) fn in_library(&self, op: BinaryOp, left: Value, right: Value) -> Value {
        let (ty, signed) = (self.type_of(left), matches!(op, SDiv | SRem | AShr));
        let padded = Type::int(self.width(ty).next_multiple_of(LIMB_BITS));
        let [left, right] = [(left, 0), (right, 1)].map(|(operand, number)| {
            let place = self.scratch(padded, number);
            self.store(self.resize(operand, padded, signed), place);
            place
        });
        let [op, size] =
            [op as i64, (self.width(padded) / 8).into()].map(|number| self.int(Type::I64, number));
        self.call(numbers::wide_binary as _, Type::VOID, &[op, size, left, right]);
        self.resize(self.load(padded, left), ty, false)
    }

    /// Counts or reverses the bits of an integer of whole limbs.
    pub(super) fn on_bits_of_limbs(&self, intrinsic: Intrinsic, value: Value) -> Value {
        let (ty, zero) = (self.type_of(value), self.int(Type::I64, 0));
        let mut limbs = self.limbs(value, false, limb_count(self.width(ty)));
        if intrinsic != Intrinsic::Ctlz {
            limbs.reverse();
        }
        let of = |limb: Value| self.apply(intrinsic, &[limb, self.int(Type::I1, 0)][..intrinsic.arity()]);
        let count = match intrinsic {
            Intrinsic::Ctpop => limbs.into_iter().fold(zero, |sum, limb| self.add(sum, of(limb))),
            Intrinsic::Ctlz | Intrinsic::Cttz => limbs.into_iter().fold(zero, |beyond, limb| {
                self.add(of(limb), self.select(self.test(Eq, limb, 0), beyond, zero))
            }),
            _ => return self.join_limbs(ty, limbs.into_iter().map(of).collect()),
        };
        self.resize(count, ty, false)
    }
}

fn limb_count(bits: u32) -> usize {
    bits.div_ceil(LIMB_BITS) as usize
}
