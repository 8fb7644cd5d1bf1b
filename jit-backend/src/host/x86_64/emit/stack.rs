//! Moves the stack pointer, for dynamic `alloca`.
//!
//! Only the arguments of calls are addressed from it. Their room is always at the bottom of the frame, and the
//! blocks lie between that and the rest.

use jit_host_ir::{Inst, Value};

use super::assembler::{Alu, Assembler, Condition, LEA, Operand, RAX, RSP, Register, TEST};
use super::{Emitter, Place};

/// The least size of the guard below a stack.
pub(super) const PAGE: i32 = 4096;

impl Emitter<'_> {
    pub(super) fn stack_pointer(&mut self, inst: Inst) -> Option<()> {
        self.asm.emit(LEA, RAX, Operand::At(RSP, 0));
        self.give_parts(inst, &[Place::General(RAX)])
    }

    /// Sets the stack pointer, and gives the lowest address that blocks may then use.
    pub(super) fn move_stack(&mut self, inst: Inst, target: Value) -> Option<()> {
        let target = self.place(target)?;
        self.transfer_part(Place::General(RAX), target);
        set_stack_pointer(&mut self.asm, RAX);
        self.asm.emit(LEA, RAX, Operand::At(RSP, i32::MAX));
        self.stack_moves.push(self.asm.offset() - 4);
        self.give_parts(inst, &[Place::General(RAX)])
    }

    /// Now that it is known how many bytes the arguments of calls need, keeps the blocks above those.
    pub(super) fn finish_stack_moves(&mut self, outgoing: u32) {
        self.stack_moves.iter().for_each(|&field| self.asm.patch(field, &outgoing.to_le_bytes()));
    }
}

/// On the way down it touches every page, so that it cannot step over the guard. It changes `target`.
pub(super) fn set_stack_pointer(asm: &mut Assembler, target: Register) {
    let (again, check) = (asm.new_label(), asm.new_label());
    asm.alu_number(Alu::Add, 64, Operand::Register(target), PAGE);
    asm.jump(None, check);
    asm.bind(again);
    descend(asm, PAGE);
    asm.bind(check);
    asm.alu(Alu::Compare, 64, RSP, Operand::Register(target));
    asm.jump(Some(Condition::ABOVE), again);
    asm.emit(LEA, RSP, Operand::At(target, -PAGE));
    asm.emit(TEST, RAX, Operand::At(RSP, 0));
}

/// Lowers the stack pointer by at most a page, and touches where it then points.
pub(super) fn descend(asm: &mut Assembler, bytes: i32) {
    asm.alu_number(Alu::Sub, 64, Operand::Register(RSP), bytes);
    asm.emit(TEST, RAX, Operand::At(RSP, 0));
}
