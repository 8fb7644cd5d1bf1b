//! Arithmetic, comparisons and conversions of `float` and `double`.

use jit_host_ir::{BinaryOp, CastOp, FloatPredicate, Inst, Intrinsic, Value};

use super::assembler::{
    Alu, Condition, Encoding, Fields, Opcode, Operand, RAX, RBP, RCX, RDX, Register, Shift, TEST,
};
use super::moves::COPY_SCRATCH;
use super::{Emitter, Place};

const XMM0: Register = 0;
const XMM1: Register = 1;

const ADD: Opcode = Opcode::new(0x0f58);
const SUBTRACT: Opcode = Opcode::new(0x0f5c);
const FROM_INTEGER: Opcode = Opcode::new(0x0f2a).sized(64);
const TO_INTEGER: Opcode = Opcode::new(0x0f2c).sized(64);
/// `xorps`. Clearing a register ends its dependence on whatever wrote it last.
const CLEAR: Opcode = Opcode::new(0x0f57);

/// What becomes of a number's sign.
pub(super) enum Sign {
    Flipped,
    Cleared,
    TakenFrom(Value),
}

impl Emitter<'_> {
    /// The part as an operand of an SSE instruction.
    fn as_float_operand(&mut self, place: Place, scratch: Register) -> Operand {
        match place {
            Place::Slot(offset) => Operand::At(RBP, offset),
            _ => Operand::Register(self.in_vector(place, scratch)),
        }
    }

    pub(super) fn in_vector(&mut self, place: Place, scratch: Register) -> Register {
        if let Place::Vector(register) = place {
            return register;
        }
        self.transfer_part(Place::Vector(scratch), place);
        scratch
    }

    /// Computes a result in an SSE register that starts out as `first`, and which is not that of `second`.
    fn in_place(
        &mut self,
        inst: Inst,
        first: Place,
        second: Place,
        compute: impl FnOnce(&mut Self, Register),
    ) {
        let result = self.result(inst);
        let work = match result {
            Place::Vector(register) if result != second => register,
            _ => XMM0,
        };
        self.transfer_part(Place::Vector(work), first);
        compute(self, work);
        self.transfer_part(result, Place::Vector(work));
    }

    pub(super) fn float_binary(&mut self, inst: Inst, op: BinaryOp, left: Value, right: Value) -> Option<()> {
        let opcode = match op {
            BinaryOp::FAdd => ADD,
            BinaryOp::FSub => SUBTRACT,
            BinaryOp::FMul => Opcode::new(0x0f59),
            BinaryOp::FDiv => Opcode::new(0x0f5e),
            _ => return None,
        };
        let (bits, left, right) = (self.bits(left)?, self.place(left)?, self.place(right)?);
        let operand = self.as_float_operand(right, XMM1);
        self.in_place(inst, left, right, |this, work| this.asm.emit(opcode.scalar(bits), work, operand));
        Some(())
    }

    pub(super) fn change_sign(&mut self, inst: Inst, value: Value, sign: Sign) -> Option<()> {
        let (bits, place) = (self.bits(value)?, self.place(value)?);
        let sign_bit = 1 << (bits - 1);
        self.transfer_part(Place::General(RAX), place);
        match sign {
            Sign::Flipped => self.combine(Alu::Xor, bits, RAX, Place::Number(sign_bit)),
            Sign::Cleared | Sign::TakenFrom(_) => {
                self.combine(Alu::And, bits, RAX, Place::Number(sign_bit - 1))
            }
        }
        if let Sign::TakenFrom(other) = sign {
            let other = self.place(other)?;
            self.transfer_part(Place::General(RDX), other);
            self.combine(Alu::And, bits, RDX, Place::Number(sign_bit));
            self.combine(Alu::Or, bits, RAX, Place::General(RDX));
        }
        self.transfer_part(self.result(inst), Place::General(RAX));
        Some(())
    }

    /// Sets the flags, and returns the condition under which the predicate holds.
    pub(super) fn float_compare(
        &mut self,
        predicate: FloatPredicate,
        left: Value,
        right: Value,
    ) -> Option<Condition> {
        use FloatPredicate::*;
        // Unordered operands set the flags as if they were both equal and less.
        let (left, right) =
            if matches!(predicate, Olt | Ole | Ugt | Uge) { (right, left) } else { (left, right) };
        let (bits, left, right) = (self.bits(left)?, self.place(left)?, self.place(right)?);
        let (register, operand) = (self.in_vector(left, XMM0), self.as_float_operand(right, XMM1));
        self.asm.emit(Opcode::new(0x0f2e).prefixed(if bits == 64 { 0x66 } else { 0 }), register, operand);
        Some(match predicate {
            Ogt | Olt => Condition::ABOVE,
            Ule | Uge => Condition::ABOVE.not(),
            Ult | Ugt => Condition::BELOW,
            Oge | Ole => Condition::BELOW.not(),
            Ueq => Condition::EQUAL,
            One => Condition::EQUAL.not(),
            Uno => Condition::PARITY,
            Ord => Condition::PARITY.not(),
            Oeq | Une => {
                self.asm.set_if(Condition::EQUAL.not(), RAX);
                self.asm.set_if(Condition::PARITY, RCX);
                self.combine(Alu::Or, 32, RAX, Place::General(RCX));
                if predicate == Oeq { Condition::EQUAL } else { Condition::EQUAL.not() }
            }
            False | True => return None,
        })
    }

    pub(super) fn convert(&mut self, inst: Inst, op: CastOp, (from, to): (u32, u32), place: Place) {
        let rax = Operand::Register(RAX);
        match op {
            CastOp::FpExt | CastOp::FpTrunc => self.in_place(inst, place, Place::Nowhere, |this, work| {
                this.asm.emit(Opcode::new(0x0f5a).scalar(from), work, Operand::Register(work));
            }),
            CastOp::FpToSi | CastOp::FpToUi => {
                self.transfer_part(Place::Vector(XMM0), place);
                self.asm.emit(TO_INTEGER.scalar(from), RDX, Operand::Register(XMM0));
                if op == CastOp::FpToUi && to == 64 {
                    // From 2^63 on, that gives just the top bit. The rest come from the excess over 2^63.
                    let limit =
                        if from == 64 { 2f64.powi(63).to_bits() } else { 2f32.powi(63).to_bits().into() };
                    self.transfer_part(Place::Vector(XMM1), Place::Number(limit));
                    self.asm.emit(SUBTRACT.scalar(from), XMM0, Operand::Register(XMM1));
                    self.asm.emit(TO_INTEGER.scalar(from), RAX, Operand::Register(XMM0));
                    self.combine(Alu::Or, 64, RAX, Place::General(RDX));
                    self.asm.emit(TEST.sized(64), RDX, Operand::Register(RDX));
                    self.asm.move_if(Condition::SIGN, RDX, rax);
                }
                self.give_low_bits(inst, to, RDX);
            }
            _ => {
                self.signed_into(RAX, if op == CastOp::SiToFp { from } else { 64 }, place);
                self.asm.emit(CLEAR, XMM0, Operand::Register(XMM0));
                self.asm.emit(FROM_INTEGER.scalar(to), XMM0, rax);
                if op == CastOp::UiToFp && from == 64 {
                    // With the top bit set, convert half of it, whose lowest bit keeps the rounding right.
                    let done = self.asm.new_label();
                    self.asm.emit(TEST.sized(64), RAX, rax);
                    self.asm.jump(Some(Condition::SIGN.not()), done);
                    self.asm.zero_extend(1, RCX, rax);
                    self.asm.shift(Shift::Right, 64, RAX, Some(1));
                    self.combine(Alu::Or, 64, RAX, Place::General(RCX));
                    self.asm.emit(FROM_INTEGER.scalar(to), XMM0, rax);
                    self.asm.emit(ADD.scalar(to), XMM0, Operand::Register(XMM0));
                    self.asm.bind(done);
                }
                self.transfer_part(self.result(inst), Place::Vector(XMM0));
            }
        }
    }

    fn fused_multiply_add(&mut self, inst: Inst, bits: u32, arguments: &[Value]) -> Option<()> {
        let [left, right, addend] = [0, 1, 2].map(|at| self.place(arguments[at]));
        let (second, operand) = (self.in_vector(left?, XMM1), self.as_float_operand(right?, COPY_SCRATCH));
        let factor = if left? == self.result(inst) { left? } else { right? };
        self.in_place(inst, addend?, factor, |this, work| {
            let encoding = Encoding { is_wide: bits == 64, ..Encoding::new(0x66, 0x0f38b9) };
            this.asm.emit_vector(encoding, Fields { second, ..Fields::new(16, work, operand) }, &[]);
        });
        Some(())
    }

    pub(super) fn float_intrinsic(
        &mut self,
        inst: Inst,
        intrinsic: Intrinsic,
        arguments: &[Value],
    ) -> Option<()> {
        use Intrinsic::*;
        const QUIETLY: u8 = 8;
        let (bits, place) = (self.bits(inst.into())?, self.place(*arguments.first()?)?);
        let round = Opcode::new(if bits == 64 { 0x0f3a0b } else { 0x0f3a0a }).prefixed(0x66);
        let (opcode, mode): (_, &[u8]) = match intrinsic {
            Fabs => return self.change_sign(inst, arguments[0], Sign::Cleared),
            CopySign => return self.change_sign(inst, arguments[0], Sign::TakenFrom(arguments[1])),
            Fma if self.features.has_avx2() => return self.fused_multiply_add(inst, bits, arguments),
            Sqrt => (Opcode::new(0x0f51).scalar(bits), &[]),
            RoundEven => (round, &[QUIETLY]),
            Floor => (round, &[QUIETLY | 1]),
            Ceil => (round, &[QUIETLY | 2]),
            Trunc => (round, &[QUIETLY | 3]),
            _ => return None,
        };
        self.in_place(inst, place, Place::Nowhere, |this, work| {
            this.asm.emit_with(opcode, work, Operand::Register(work), mode)
        });
        Some(())
    }
}
