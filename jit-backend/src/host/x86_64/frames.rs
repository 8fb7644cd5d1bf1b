//! What the unwinder and a debugger need to know of a frame.

use cranelift_codegen::gimli::write::{CallFrameInstruction, Expression};
use cranelift_codegen::gimli::{Register, X86_64};
use regalloc2::{PReg, RegClass};

pub(crate) const STACK_POINTER: Register = X86_64::RSP;
pub(crate) const FRAME_POINTER: Register = X86_64::RBP;
pub(crate) const RETURN_ADDRESS: Register = X86_64::RA;
pub(crate) const CALLEE_SAVED: [Register; 5] =
    [X86_64::RBX, X86_64::R12, X86_64::R13, X86_64::R14, X86_64::R15];

/// What `llvm.read_register` calls them.
pub(crate) const STACK_POINTER_NAMES: &[&[u8]] = &[b"rsp", b"esp"];
pub(crate) const FRAME_POINTER_NAMES: &[&[u8]] = &[b"rbp", b"ebp"];

/// The rules at a function's first instruction.
pub(crate) const ON_ENTRY: [CallFrameInstruction; 2] =
    [CallFrameInstruction::Cfa(STACK_POINTER, 8), CallFrameInstruction::Offset(RETURN_ADDRESS, -8)];

/// Every function starts with `push rbp; mov rbp, rsp`. These are the offsets after each.
pub(crate) const PROLOGUE: [u32; 2] = [1, 4];

/// DWARF's number for a register, if that may be among [`CALLEE_SAVED`]. For those, it is the number in machine code.
pub(crate) fn number(register: PReg) -> Option<Register> {
    (register.class() == RegClass::Int).then_some(Register(register.hw_enc() as u16))
}

/// Pushes an address in the frame's code, counted from `start`. A return address may lie just past its function, so
/// this is the byte before it.
pub(crate) fn push_offset(rule: &mut Expression, start: usize) {
    rule.op_breg(RETURN_ADDRESS, -1 - start as i64);
}
