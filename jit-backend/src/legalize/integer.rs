//! Rules for integers: the intrinsics that Cranelift lacks or has only for some widths, and division of
//! more than 64 bits.

use jit_host_ir::BinaryOp::{self, *};
use jit_host_ir::IntPredicate::{self, *};
use jit_host_ir::Intrinsic::{self, *};
use jit_host_ir::{Op, Type, Value};

use super::Legalizer;
use crate::Trap;
use crate::parts::LIMB_BITS;

impl Legalizer<'_> {
    pub(super) fn integer(&self, op: Op, ty: Type, operands: &[Value]) -> Option<Value> {
        match (op, operands) {
            (Op::Intrinsic(intrinsic), _) => self.integer_intrinsic(intrinsic, ty, operands),
            (Op::Binary(op), &[left, right]) if op.is_division() => Some(self.divide(op, left, right)),
            _ => self.on_limbs(op, ty, operands),
        }
    }

    fn divide(&self, op: BinaryOp, dividend: Value, divisor: Value) -> Value {
        let (ty, signed) = (self.type_of(dividend), matches!(op, SDiv | SRem));
        // A fault in a library would not be ours to report.
        self.trap_if(self.test(Eq, divisor, 0), Trap::Division);
        if self.width(ty) > 128 {
            return self.in_library(op, dividend, divisor);
        }
        let name = match op {
            UDiv => "__udivti3",
            SDiv => "__divti3",
            URem => "__umodti3",
            _ => "__modti3",
        };
        let operands = [dividend, divisor].map(|operand| self.resize(operand, Type::I128, signed));
        self.resize(self.call_system(name, Type::I128, &operands), ty, false)
    }

    fn integer_intrinsic(&self, intrinsic: Intrinsic, ty: Type, operands: &[Value]) -> Option<Value> {
        let choose = |predicate: IntPredicate, a, b| self.select(self.icmp(predicate, a, b), a, b);
        Some(match (intrinsic, operands) {
            (Abs, &[value, _]) => choose(Sgt, value, self.sub(self.like(value, 0), value)),
            (SMax, &[a, b]) => choose(Sgt, a, b),
            (SMin, &[a, b]) => choose(Slt, a, b),
            (UMax, &[a, b]) => choose(Ugt, a, b),
            (UMin, &[a, b]) => choose(Ult, a, b),
            (SCmp | UCmp, &[a, b]) => {
                let greater = if intrinsic == SCmp { Sgt } else { Ugt };
                let [above, below] =
                    [greater, greater.swapped()].map(|order| self.resize(self.icmp(order, a, b), ty, false));
                self.sub(above, below)
            }
            (Bswap | BitReverse | Ctpop | Ctlz | Cttz, _) => self.on_bits(intrinsic, operands),
            (Fshl | Fshr, &[high, low, amount]) => self.funnel_shift(intrinsic == Fshl, high, low, amount),
            (
                SAddOverflow | UAddOverflow | SSubOverflow | USubOverflow | SMulOverflow | UMulOverflow,
                &[a, b],
            ) => self.join(ty, self.overflowing(intrinsic, a, b)),
            (SAddSat | UAddSat | SSubSat | USubSat | SShlSat | UShlSat, &[a, b]) => {
                let [result, overflow] = self.overflowing(intrinsic, a, b);
                let top = self.width(ty) - 1;
                let limit = match intrinsic {
                    USubSat => self.int(ty, 0),
                    UAddSat | UShlSat => self.int(ty, -1),
                    _ => self.xor(self.shift(AShr, a, top), self.low_bits(ty, top)),
                };
                self.select(overflow, limit, result)
            }
            (PtrMask, &[pointer, mask]) => {
                let bits = self.to_bits(pointer);
                self.reinterpret(self.and(bits, self.resize(mask, self.type_of(bits), true)), ty)
            }
            _ => return None,
        })
    }

    /// The wrapped result of an operation that checks or saturates, and whether it overflowed.
    fn overflowing(&self, intrinsic: Intrinsic, a: Value, b: Value) -> [Value; 2] {
        let ty = self.type_of(a);
        let result = match intrinsic {
            SAddOverflow | UAddOverflow | SAddSat | UAddSat => self.add(a, b),
            SSubOverflow | USubOverflow | SSubSat | USubSat => self.sub(a, b),
            SShlSat | UShlSat => self.binary(Shl, a, b),
            _ => {
                let (double, signed) = (self.integers(ty, 2 * self.width(ty)), intrinsic == SMulOverflow);
                let product = self.mul(self.resize(a, double, signed), self.resize(b, double, signed));
                let result = self.resize(product, ty, false);
                return [result, self.icmp(Ne, self.resize(result, double, signed), product)];
            }
        };
        let overflow = match intrinsic {
            UAddOverflow | UAddSat => self.icmp(Ult, result, a),
            USubOverflow | USubSat => self.icmp(Ult, a, b),
            SAddOverflow | SAddSat => self.test(Slt, self.and(self.xor(result, a), self.xor(result, b)), 0),
            SSubOverflow | SSubSat => self.test(Slt, self.and(self.xor(result, a), self.xor(a, b)), 0),
            _ => self.icmp(Ne, self.binary(if intrinsic == SShlSat { AShr } else { LShr }, result, b), a),
        };
        [result, overflow]
    }

    fn funnel_shift(&self, is_left: bool, high: Value, low: Value, amount: Value) -> Value {
        let bits = self.width(self.type_of(high));
        let ((onward, kept), (back, entering)) =
            if is_left { ((Shl, high), (LShr, low)) } else { ((LShr, low), (Shl, high)) };
        let known =
            if bits == 1 { Some(0) } else { self.splat_of(amount).and_then(|amount| self.known(amount)) };
        match known.map(|known| (known % u64::from(bits)) as u32) {
            Some(0) => kept,
            Some(known) => self.or(self.shift(onward, kept, known), self.shift(back, entering, bits - known)),
            None => {
                let top = self.like(amount, bits - 1);
                let amount = if bits.is_power_of_two() {
                    self.and(amount, top)
                } else {
                    self.binary(URem, amount, self.like(amount, bits))
                };
                // In two steps, since one by the whole width would give poison.
                let entering = self.binary(back, self.shift(back, entering, 1), self.sub(top, amount));
                self.or(self.binary(onward, kept, amount), entering)
            }
        }
    }

    /// Counts or reverses bits in the next width that is a register or whole limbs.
    fn on_bits(&self, intrinsic: Intrinsic, operands: &[Value]) -> Value {
        let (ty, bits) = (self.type_of(operands[0]), self.width(self.type_of(operands[0])));
        let padded =
            if bits > 128 { bits.next_multiple_of(LIMB_BITS) } else { bits.next_power_of_two().max(8) };
        if padded == bits {
            return self.on_bits_of_limbs(intrinsic, operands[0]);
        }
        let (wide, padding) = (Type::int(padded), padded - bits);
        let value = self.resize(operands[0], wide, false);
        let of = |value: Value| self.apply(intrinsic, &[&[value], &operands[1..]].concat());
        let result = match intrinsic {
            Ctpop => of(value),
            Ctlz => self.sub(of(value), self.like(value, padding)),
            Cttz => of(self.or(value, self.bit(wide, bits))),
            _ => self.shift(LShr, of(value), padding),
        };
        self.resize(result, ty, false)
    }

    /// A `switch` on more than 64 bits becomes one on the position of the case that matches.
    pub(super) fn wide_switch(&self, operands: &[Value]) -> Value {
        let mut narrow = operands.to_vec();
        narrow[0] = self.int(Type::I32, 0);
        for position in (2..operands.len()).step_by(2) {
            narrow[position] = self.int(Type::I32, position as i64 / 2);
            narrow[0] =
                self.select(self.icmp(Eq, operands[0], operands[position]), narrow[position], narrow[0]);
        }
        self.emit(Op::Switch, Type::VOID, &narrow)
    }
}
