//! What the unwinder and a debugger need to know of a frame.

use cranelift_codegen::gimli::write::{CallFrameInstruction, Expression};
use cranelift_codegen::gimli::{self, AArch64, Register};
use regalloc2::{PReg, RegClass};

use super::{CODE_BYTES, address_mask};

pub(crate) const STACK_POINTER: Register = AArch64::SP;
pub(crate) const FRAME_POINTER: Register = AArch64::X29;
pub(crate) const RETURN_ADDRESS: Register = AArch64::X30;

/// Of the vector registers, a callee keeps only the low halves.
#[rustfmt::skip]
pub(crate) const CALLEE_SAVED: [Register; 18] = [
    AArch64::X19, AArch64::X20, AArch64::X21, AArch64::X22, AArch64::X23,
    AArch64::X24, AArch64::X25, AArch64::X26, AArch64::X27, AArch64::X28,
    AArch64::V8, AArch64::V9, AArch64::V10, AArch64::V11, AArch64::V12, AArch64::V13, AArch64::V14, AArch64::V15,
];

/// What `llvm.read_register` calls them.
pub(crate) const STACK_POINTER_NAMES: &[&[u8]] = &[b"sp"];
pub(crate) const FRAME_POINTER_NAMES: &[&[u8]] = &[b"fp", b"x29"];

/// The rules at a function's first instruction.
pub(crate) const ON_ENTRY: [CallFrameInstruction; 1] = [CallFrameInstruction::Cfa(STACK_POINTER, 0)];

/// Every function starts with `stp x29, x30, [sp, #-16]!; mov x29, sp`. These are the offsets after each.
pub(crate) const PROLOGUE: [u32; 2] = [4, 8];

/// DWARF's number for a register.
pub(crate) fn number(register: PReg) -> Option<Register> {
    let first = if register.class() == RegClass::Int { AArch64::X0 } else { AArch64::V0 };
    Some(Register(first.0 + register.hw_enc() as u16))
}

/// Pushes an address in the frame's code, counted from `start`. A return address may lie just past its function, so
/// this is the byte before it.
///
/// The rules cannot name the program counter. `x30` holds it in any frame that waits for a call, perhaps signed by the
/// callee. In one that a signal has stopped, it is from the last call, or else from the
/// [prologue](super::instructions::OPEN_FRAME). Before that and in a stub, it may lie outside the heap: then this pushes 0.
pub(crate) fn push_offset(rule: &mut Expression, start: usize) {
    rule.op_breg(RETURN_ADDRESS, 0);
    rule.op_constu(address_mask() as u64);
    rule.op(gimli::DW_OP_and);
    rule.op_constu(start as u64 + 1);
    rule.op(gimli::DW_OP_minus);

    rule.op(gimli::DW_OP_dup);
    rule.op_constu(CODE_BYTES.ilog2().into());
    rule.op(gimli::DW_OP_shr);
    rule.op_constu(0);
    rule.op(gimli::DW_OP_eq);
    rule.op(gimli::DW_OP_mul);
}
