//! The machine code that gives Cranelift's functions dynamic `alloca`.
//!
//! Cranelift addresses its whole frame from the stack pointer, which it takes to be fixed. So when that moves, the
//! frame *slides* along: a thunk copies it. Nothing points into it, because the function's variables are *pinned*
//! above it instead, by a few instructions that run between Cranelift's opening the frame and its filling it.
//!
//! ```text
//! rbp -> | the caller's rbp
//!        | the five saved registers, where the unwinder reads them
//!        | pinned variables
//!        | dynamic blocks
//! rsp -> | Cranelift's frame: saved registers, spills, outgoing arguments
//! ```
//!
//! Cranelift's epilogue ends by reloading the stack pointer from `rbp`, so it works wherever the frame is.

use cranelift_codegen::CompiledCode;

use super::allocate::{CALLEE_SAVED, Registers};
use super::assembler::{
    Alu, Assembler, Condition, LEA, Opcode, Operand, R11, RAX, RBP, RCX, RDI, RSI, RSP, Register, STORE,
};
use super::calls::saved_registers;
use super::stack::{PAGE, descend, set_stack_pointer};
use crate::Compiled;
use crate::host::{CODE_GRANULE, TRAP_BYTE, frame_opened};

/// How far below the frame pointer the pinned variables begin.
pub(crate) const SAVED_BYTES: u64 = 8 * CALLEE_SAVED.len() as u64;

/// The [`thunk`] does all its work itself.
pub(crate) const ROUTINE: Option<*const ()> = None;

/// Makes Cranelift's code keep its frame this many bytes below the frame pointer.
pub(crate) fn pin(compiled: &mut Compiled, original: &CompiledCode, bytes: u64) {
    let opened = frame_opened(original);
    let (mut asm, bytes) = (Assembler::new(0..0, 0, 0), bytes.next_multiple_of(16) as i32);
    asm.put(&compiled.bytes[..opened as usize]);
    match bytes.saturating_add(frame_bytes(original)) {
        ..=PAGE => descend(&mut asm, bytes),
        whole => {
            asm.emit(LEA, R11, Operand::At(RBP, -whole));
            set_stack_pointer(&mut asm, R11);
            asm.emit(LEA, RSP, Operand::At(RBP, -bytes));
        }
    }
    for (register, word) in CALLEE_SAVED.into_iter().zip(1..) {
        asm.emit(STORE.sized(64), register, Operand::At(RBP, -8 * word));
    }
    // The code keeps its alignment.
    let after_jump = asm.offset() + 5;
    let length = after_jump.next_multiple_of(CODE_GRANULE as u32);
    asm.put(&[0xe9]);
    asm.put(&(length + opened - after_jump).to_le_bytes());
    let (mut prologue, _) = asm.finish();
    prologue.resize(length as usize, TRAP_BYTE);
    compiled.prepend(prologue);
    compiled.saved_registers = saved_registers(Registers::MAX);
}

/// A C function that sets its caller's stack pointer to its first argument, and takes its frame along.
/// If the second argument is 1, it goes on down past the frame's old place, so that no block overwrites that.
/// It returns the address above the frame.
pub(crate) fn thunk(caller: &CompiledCode, _pinned_bytes: u64) -> Vec<u8> {
    const POP_R11: [u8; 2] = [0x41, 0x5b];
    const RETURN_TO_R11: [u8; 3] = [0x41, 0x53, 0xc3];
    let (mut asm, size) = (Assembler::new(0..0, 0, 0), frame_bytes(caller));
    let [down, up, done] = [(); 3].map(|()| asm.new_label());
    let count = Operand::Register(RCX);
    asm.put(&POP_R11);
    asm.emit_with(Opcode::new(0x69).sized(64), RSI, Operand::Register(RSI), &size.to_le_bytes());
    asm.alu(Alu::Sub, 64, RDI, Operand::Register(RSI));
    asm.set(RCX, 0);
    asm.move_if(Condition::BELOW, RDI, count);
    asm.emit(LEA, RSI, Operand::At(RSP, 0));
    asm.set(RCX, size as u64);
    asm.alu(Alu::Compare, 64, RDI, Operand::Register(RSP));
    asm.jump(Some(Condition::EQUAL), done);
    asm.jump(Some(Condition::ABOVE), up);

    // The two places may overlap, and both stay above the stack pointer, out of a signal handler's way.
    set_stack_pointer(&mut asm, RDI);
    asm.set(RCX, 0);
    asm.bind(down);
    asm.alu_number(Alu::Compare, 64, count, size);
    asm.jump(Some(Condition::EQUAL), done);
    copy_chunk(&mut asm, RSP);
    asm.alu_number(Alu::Add, 64, count, 16);
    asm.jump(None, down);

    let next = asm.new_label();
    asm.bind(next);
    copy_chunk(&mut asm, RDI);
    asm.bind(up);
    asm.alu_number(Alu::Sub, 64, count, 16);
    asm.jump(Some(Condition::BELOW.not()), next);
    asm.emit(LEA, RSP, Operand::At(RDI, 0));

    asm.bind(done);
    asm.emit(LEA, RAX, Operand::At(RSP, size));
    asm.put(&RETURN_TO_R11);
    asm.finish().0
}

fn frame_bytes(code: &CompiledCode) -> i32 {
    code.buffer.frame_layout().expect("every function has a frame").frame_to_fp_offset as i32
}

/// Copies the 16 bytes at offset `rcx` from `rsi` to another base, through `xmm0`.
fn copy_chunk(asm: &mut Assembler, to: Register) {
    let at = |base| Operand::Indexed { base, index: RCX, shift: 0, displacement: 0 };
    asm.emit(Opcode::new(0x0f10), 0, at(RSI));
    asm.emit(Opcode::new(0x0f11), 0, at(to));
}
