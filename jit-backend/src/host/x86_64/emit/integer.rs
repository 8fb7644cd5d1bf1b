//! Arithmetic, comparisons and conversions of integers and pointers.

use jit_host_ir::{BinaryOp, CastOp, Inst, IntPredicate, Intrinsic, Op, Value};

use super::assembler::{Alu, Condition, Opcode, Operand, RAX, RCX, RDX, Register, Shift, TEST};
use super::{Emitter, Place};

const MULTIPLY: Opcode = Opcode::new(0x0faf);
/// The instructions of one operand, which the register field tells apart.
const UNARY: Opcode = Opcode::new(0xf7);
const NEGATE: u8 = 3;
const MULTIPLY_WIDE: u8 = 4;
const DIVIDE: u8 = 6;
const DIVIDE_SIGNED: u8 = 7;

/// Does the processor compute with exactly so many bits, and clear the rest of the register?
fn is_native(bits: u32) -> bool {
    bits == 32 || bits == 64
}

/// The part as the immediate of an instruction on so many bits.
fn as_immediate(place: Place, bits: u32) -> Option<i32> {
    match place {
        Place::Number(number) if bits <= 32 => Some(number as i32),
        Place::Number(number) => i32::try_from(number as i64).ok(),
        _ => None,
    }
}

impl Emitter<'_> {
    /// The width of a scalar that fits a general register.
    #[inline]
    pub(super) fn bits(&self, value: Value) -> Option<u32> {
        self.body.type_of(value).scalar_bits().filter(|&bits| bits <= 64)
    }

    /// `register = register op place`, which may change `rcx`.
    #[inline]
    pub(super) fn combine(&mut self, op: Alu, bits: u32, register: Register, place: Place) {
        match as_immediate(place, bits) {
            Some(number) => self.asm.alu_number(op, bits, Operand::Register(register), number),
            None => {
                let operand = self.as_operand(place, RCX);
                self.asm.alu(op, bits, register, operand);
            }
        }
    }

    /// `register *= place`, which may change `rcx`.
    pub(super) fn multiply(&mut self, bits: u32, register: Register, place: Place) {
        match as_immediate(place, bits) {
            Some(number) => self.asm.emit_with(
                Opcode::new(0x69).sized(bits),
                register,
                Operand::Register(register),
                &number.to_le_bytes(),
            ),
            None => {
                let operand = self.as_operand(place, RCX);
                self.asm.emit(MULTIPLY.sized(bits), register, operand);
            }
        }
    }

    /// Sets a register to a part, sign-extended to 64 bits.
    pub(super) fn signed_into(&mut self, register: Register, bits: u32, place: Place) {
        match place {
            Place::Number(number) => {
                self.asm.set(register, ((number << (64 - bits)) as i64 >> (64 - bits)) as u64)
            }
            _ if bits == 64 => self.transfer_part(Place::General(register), place),
            _ => {
                let operand = self.as_operand(place, register);
                self.asm.sign_extend(bits, register, operand);
            }
        }
    }

    /// Gives an instruction's result the low bits of a register.
    pub(super) fn give_low_bits(&mut self, inst: Inst, bits: u32, register: Register) {
        let result = self.result(inst);
        let work = Self::work_register(result, Place::Nowhere);
        self.asm.zero_extend(bits, work, Operand::Register(register));
        self.transfer_part(result, Place::General(work));
    }

    pub(super) fn binary(&mut self, inst: Inst, op: BinaryOp, left: Value, right: Value) -> Option<()> {
        let (bits, result) = (self.bits(left)?, self.result(inst));
        let (mut left, mut right) = (self.place(left)?, self.place(right)?);
        if op.is_division() {
            return self.divide(inst, op, bits, left, right);
        }
        if op.is_commutative() && (right == result || matches!(left, Place::Number(_))) {
            (left, right) = (right, left);
        }
        let work = Self::work_register(result, right);
        let is_signed_by_hand = op == BinaryOp::AShr && !is_native(bits);
        match is_signed_by_hand {
            true => self.signed_into(work, bits, left),
            false => self.transfer_part(Place::General(work), left),
        }
        let mut shift =
            |op| self.shift(op, if bits > 32 || is_signed_by_hand { 64 } else { 32 }, work, right);
        match op {
            BinaryOp::Shl => shift(Shift::Left),
            BinaryOp::LShr => shift(Shift::Right),
            BinaryOp::AShr => shift(Shift::RightSigned),
            BinaryOp::Add => self.combine(Alu::Add, bits, work, right),
            BinaryOp::Sub => self.combine(Alu::Sub, bits, work, right),
            BinaryOp::And => self.combine(Alu::And, bits, work, right),
            BinaryOp::Or => self.combine(Alu::Or, bits, work, right),
            BinaryOp::Xor => self.combine(Alu::Xor, bits, work, right),
            _ => self.multiply(bits, work, right),
        }
        match is_native(bits) || matches!(op, BinaryOp::And | BinaryOp::Or | BinaryOp::Xor | BinaryOp::LShr) {
            true => self.transfer_part(result, Place::General(work)),
            false => self.give_low_bits(inst, bits, work),
        }
        Some(())
    }

    fn shift(&mut self, op: Shift, bits: u32, register: Register, amount: Place) {
        let known = if let Place::Number(amount) = amount { Some(amount as u32 & 63) } else { None };
        if known.is_none() {
            self.transfer_part(Place::General(RCX), amount);
        }
        self.asm.shift(op, bits, register, known);
    }

    fn divide(&mut self, inst: Inst, op: BinaryOp, bits: u32, left: Place, right: Place) -> Option<()> {
        if matches!(op, BinaryOp::SDiv | BinaryOp::SRem) {
            self.signed_into(RAX, bits, left);
            self.signed_into(RCX, bits, right);
            // cqo or cdq
            self.asm.put(if bits > 32 { &[0x48, 0x99] } else { &[0x99] });
            self.asm.emit(UNARY.sized(bits), DIVIDE_SIGNED, Operand::Register(RCX));
        } else {
            self.transfer_part(Place::General(RAX), left);
            let divisor = self.as_operand(right, RCX);
            self.asm.set(RDX, 0);
            self.asm.emit(UNARY.sized(bits), DIVIDE, divisor);
        }
        self.give_low_bits(inst, bits, if matches!(op, BinaryOp::SDiv | BinaryOp::UDiv) { RAX } else { RDX });
        Some(())
    }

    /// Sets the flags, and returns the condition under which the predicate holds.
    pub(super) fn compare(
        &mut self,
        predicate: IntPredicate,
        left: Value,
        right: Value,
    ) -> Option<Condition> {
        let (mut bits, mut left, mut right) = (self.bits(left)?, self.place(left)?, self.place(right)?);
        if predicate.is_signed() && !is_native(bits) {
            self.signed_into(RAX, bits, left);
            self.signed_into(RCX, bits, right);
            (bits, left, right) = (64, Place::General(RAX), Place::General(RCX));
        }
        match as_immediate(right, bits) {
            Some(number) => {
                let operand = self.as_operand(left, RAX);
                self.asm.alu_number(Alu::Compare, bits, operand, number);
            }
            None => {
                let register = self.in_register(left, RAX);
                self.combine(Alu::Compare, bits, register, right);
            }
        }
        use IntPredicate::*;
        Some(match predicate {
            Eq => Condition::EQUAL,
            Ne => Condition::EQUAL.not(),
            Ult => Condition::BELOW,
            Uge => Condition::BELOW.not(),
            Ugt => Condition::ABOVE,
            Ule => Condition::ABOVE.not(),
            Slt => Condition::LESS,
            Sge => Condition::LESS.not(),
            Sgt => Condition::GREATER,
            Sle => Condition::GREATER.not(),
        })
    }

    /// Makes the flags a comparison's result. If only the next instruction wants it, they are left as they are.
    pub(super) fn give_condition(&mut self, inst: Inst, condition: Condition, next: Inst) -> Option<()> {
        let uses = |inst: Inst| self.liveness.intervals[inst.as_u32() as usize].uses;
        let tests_it = matches!(self.body[next].op, Op::Branch | Op::Select)
            && self.body.operands(next)[0] == inst.into();
        if tests_it && uses(inst) == 1 {
            self.flags = Some((inst, condition));
        } else {
            let result = self.result(inst);
            let work = Self::work_register(result, Place::Nowhere);
            self.asm.set_if(condition, work);
            self.transfer_part(result, Place::General(work));
        }
        Some(())
    }

    /// The condition under which an `i1` is true.
    pub(super) fn test(&mut self, value: Value) -> Option<Condition> {
        if let Some((_, condition)) = self.flags.take().filter(|&(inst, _)| value == inst.into()) {
            return Some(condition);
        }
        let place = self.place(value).filter(|_| self.bits(value).is_some())?;
        match self.as_operand(place, RAX) {
            operand @ Operand::Register(register) => self.asm.emit(TEST, register, operand),
            in_memory => self.asm.alu_number(Alu::Compare, 32, in_memory, 0),
        }
        Some(Condition::EQUAL.not())
    }

    pub(super) fn select(&mut self, inst: Inst, operands: &[Value]) -> Option<()> {
        let condition = self.test(operands[0])?;
        let (if_true, if_false) = (self.places(operands[1])?, self.places(operands[2])?);
        if let ([if_true], [if_false]) = (&*if_true, &*if_false) {
            self.choose(inst, condition, *if_true, *if_false);
            return Some(());
        }
        let [otherwise, done] = [(); 2].map(|()| self.asm.new_label());
        self.asm.jump(Some(condition.not()), otherwise);
        self.give_parts(inst, &if_true)?;
        self.asm.jump(None, done);
        self.asm.bind(otherwise);
        self.give_parts(inst, &if_false)?;
        self.asm.bind(done);
        Some(())
    }

    fn choose(&mut self, inst: Inst, condition: Condition, if_true: Place, if_false: Place) {
        let result = self.result(inst);
        let (work, chosen) = (Self::work_register(result, if_true), self.as_operand(if_true, RCX));
        self.transfer_part(Place::General(work), if_false);
        self.asm.move_if(condition, work, chosen);
        self.transfer_part(result, Place::General(work));
    }

    pub(super) fn cast(&mut self, inst: Inst, op: CastOp, value: Value) -> Option<()> {
        let (from, to, place) = (self.bits(value)?, self.bits(inst.into())?, self.place(value)?);
        let result = self.result(inst);
        let work = Self::work_register(result, Place::Nowhere);
        match op {
            CastOp::FpExt
            | CastOp::FpTrunc
            | CastOp::FpToSi
            | CastOp::FpToUi
            | CastOp::SiToFp
            | CastOp::UiToFp => {
                self.convert(inst, op, (from, to), place);
            }
            CastOp::SExt => {
                self.signed_into(work, from, place);
                self.give_low_bits(inst, to, work);
            }
            // The upper half of an SSE register that holds a `float` may be anything.
            _ if to < from || (to < 64 && self.body.type_of(value).is_float()) => {
                let register = self.in_register(place, RAX);
                self.give_low_bits(inst, to, register);
            }
            _ => self.transfer_part(result, place),
        }
        Some(())
    }

    pub(super) fn integer_intrinsic(
        &mut self,
        inst: Inst,
        intrinsic: Intrinsic,
        arguments: &[Value],
        rest: &[Inst],
    ) -> Option<()> {
        use Intrinsic::*;
        let first = *arguments.first()?;
        let (bits, place) =
            (self.bits(first).filter(|_| self.body.type_of(first).is_int())?, self.place(first)?);
        let extremes = [
            (SMax, IntPredicate::Sgt),
            (SMin, IntPredicate::Slt),
            (UMax, IntPredicate::Ugt),
            (UMin, IntPredicate::Ult),
        ];
        if let Some((_, predicate)) = extremes.into_iter().find(|&(known, _)| known == intrinsic) {
            let (condition, other) =
                (self.compare(predicate, first, arguments[1])?, self.place(arguments[1])?);
            self.choose(inst, condition, place, other);
            return Some(());
        }
        self.transfer_part(Place::General(RAX), place);
        let rax = Operand::Register(RAX);
        let count = |opcode| Opcode::new(opcode).prefixed(0xf3).sized(bits);
        match intrinsic {
            Fshl | Fshr => {
                let amount = self.place(arguments[2])?;
                self.shift(
                    if intrinsic == Fshl { Shift::RotateLeft } else { Shift::RotateRight },
                    bits,
                    RAX,
                    amount,
                );
            }
            Bswap => {
                self.asm.put(&[0x48, 0x0f, 0xc8]);
                self.asm.shift(Shift::Right, 64, RAX, Some(64 - bits));
            }
            Abs => {
                self.signed_into(RCX, bits, place);
                self.transfer_part(Place::General(RAX), Place::General(RCX));
                self.asm.emit(UNARY.sized(64), NEGATE, rax);
                self.asm.move_if(Condition::SIGN, RAX, Operand::Register(RCX));
            }
            Ctpop => self.asm.emit(count(0x0fb8), RAX, rax),
            _ if !is_native(bits) => return None,
            Ctlz | Cttz if !self.features.has_avx2() => return None,
            Ctlz => self.asm.emit(count(0x0fbd), RAX, rax),
            Cttz => self.asm.emit(count(0x0fbc), RAX, rax),
            _ => return self.with_overflow(inst, intrinsic, bits, *arguments.get(1)?, rest),
        }
        self.give_low_bits(inst, bits, RAX);
        Some(())
    }

    /// The left operand is in `rax`.
    fn with_overflow(
        &mut self,
        inst: Inst,
        intrinsic: Intrinsic,
        bits: u32,
        right: Value,
        rest: &[Inst],
    ) -> Option<()> {
        use Intrinsic::*;
        let right = self.place(right)?;
        match intrinsic {
            SAddOverflow | UAddOverflow => self.combine(Alu::Add, bits, RAX, right),
            SSubOverflow | USubOverflow => self.combine(Alu::Sub, bits, RAX, right),
            SMulOverflow => self.multiply(bits, RAX, right),
            UMulOverflow => {
                let operand = self.as_operand(right, RCX);
                self.asm.emit(UNARY.sized(bits), MULTIPLY_WIDE, operand);
            }
            _ => return None,
        }
        let carries = matches!(intrinsic, UAddOverflow | USubOverflow);
        let (condition, tested) =
            (if carries { Condition::BELOW } else { Condition::OVERFLOW }, self.tested_overflow(inst, rest));
        self.flags = tested.map(|(flag, _)| (flag, condition));
        if tested.is_none_or(|(_, is_needed_otherwise)| is_needed_otherwise) {
            self.asm.set_if(condition, RCX);
        }
        self.give_parts(inst, &[Place::General(RAX), Place::General(RCX)])
    }

    /// The overflow flag of a pair that is only taken apart until a branch on that, and whether others may read it.
    fn tested_overflow(&self, pair: Inst, rest: &[Inst]) -> Option<(Inst, bool)> {
        let (body, uses) = (self.body, |inst: Inst| self.liveness.intervals[inst.as_u32() as usize].uses);
        let member = |&inst: &Inst| match body.definition(inst.into())? {
            (Op::ExtractValue, &[whole, index]) if whole == pair.into() => body.as_u64(index),
            _ => None,
        };
        let (&branch, between) =
            rest.split_last().filter(|(_, between)| between.iter().all(|inst| member(inst).is_some()))?;
        let condition = body.operands(branch).first()?.as_inst().filter(|_| body[branch].op == Op::Branch)?;
        let flag = Some(condition).filter(|flag| between.contains(flag) && member(flag) == Some(1))?;
        let sums = between.iter().filter(|inst| member(inst) == Some(0)).count() as u32;
        Some((flag, uses(flag) > 1 || uses(pair) > sums + 1))
    }
}
