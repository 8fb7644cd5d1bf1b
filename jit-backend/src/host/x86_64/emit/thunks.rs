//! The machine code of each [route](abi::Route) between Cranelift's conventions and the others.

use jit_host_ir::AttributeSet;

use super::assembler::{
    Alu, Assembler, Condition, LEA, LOAD, Opcode, Operand, R11, RAX, RBP, RCX, RDI, RSI, RSP, STORE, TEST,
};
use super::calls::{CALL, INDIRECT, OPEN_FRAME};
use crate::host::abi::{self, Assignment, Piece, Place, Register, Widest, image, set_of};
use crate::host::{CODE_GRANULE, SavedRegisters};

/// `prefetcht0 [rdi]; ret`
pub(crate) const PREFETCH: [u8; 4] = [0x0f, 0x18, 0x0f, 0xc3];

const JUMP: u8 = 4;
const PUSH: u8 = 6;
const LEAVE: u8 = 0xc9;
const RET: u8 = 0xc3;

#[derive(Clone, Copy, PartialEq)]
enum Direction {
    IntoRegisters,
    OutOfRegisters,
}

fn assemble(write: impl FnOnce(&mut Assembler)) -> Vec<u8> {
    let mut asm = Assembler::new(0..0, 0, 4 * CODE_GRANULE);
    write(&mut asm);
    asm.finish().0
}

/// Goes in front of a function, and falls into it with each ferried register in its seat.
pub(crate) fn ferry_in(ferries: &[(Register, Place)]) -> Vec<u8> {
    assemble(|asm| ferry(asm, ferries, Direction::OutOfRegisters))
}

/// Is called in place of the callee, whose address is among the ferried registers.
pub(crate) fn ferry_out(ferries: &[(Register, Place)], call: &Assignment) -> Vec<u8> {
    assemble(|asm| {
        ferry(asm, ferries, Direction::IntoRegisters);
        count_vectors(asm, call);
        asm.emit(INDIRECT, JUMP, Operand::Register(abi::TARGET));
    })
}

fn ferry(asm: &mut Assembler, ferries: &[(Register, Place)], direction: Direction) {
    let is_inwards = direction == Direction::IntoRegisters;
    for &(register, seat) in ferries {
        let (opcode, seat) = match seat {
            Place::General(seat) => (if is_inwards { STORE } else { LOAD }, seat),
            Place::Vector(seat) => {
                (Opcode::new(if is_inwards { 0x0f7e } else { 0x0f6e }).prefixed(0x66), seat)
            }
            _ => unreachable!("a seat is a register"),
        };
        asm.emit(opcode.sized(64), seat, Operand::Register(register));
    }
}

/// A variadic callee learns in `al` how many vector registers it gets.
fn count_vectors(asm: &mut Assembler, call: &Assignment) {
    if call.is_variadic {
        asm.set(RAX, call.vector.into());
    }
}

/// Goes in front of a function, which it calls without arguments: the function finds the image at the frame
/// pointer that it saves. One that `makes_tail_calls` returns 0, or else the address to go on at with the arguments
/// that it has left in the image.
pub(crate) fn frame_in(own: &Assignment, attributes: &AttributeSet, makes_tail_calls: bool) -> Vec<u8> {
    let kept_vector_bytes = own.rules.keeps_vector_bytes.min(Widest::of(attributes).bytes);
    let kept = Registers {
        general: set_of(own.rules.keeps),
        vectors: if kept_vector_bytes == 0 { 0 } else { 16 },
        vector_bytes: kept_vector_bytes,
    };
    let mut arguments = Registers::arguments(own).with(kept);
    if own.is_variadic {
        // A tail call passes on the count of vector registers too.
        let count = if makes_tail_calls { set_of(&[RAX]) } else { 0 };
        let (general, vectors) = (set_of(&abi::C_ARGUMENTS) | count, abi::VECTOR_ARGUMENTS);
        arguments = arguments.with(Registers { general, vectors, vector_bytes: 16 });
    }
    let results = Registers::results(own).with(kept);
    assemble(|asm| {
        let tail_call = asm.new_label();
        asm.put(&OPEN_FRAME);
        asm.alu_number(Alu::Sub, 64, Operand::Register(RSP), image::depth(arguments.with(results).vectors));
        arguments.transfer(asm, RBP, Direction::OutOfRegisters);
        asm.put(&[0xe8, 0, 0, 0, 0]);
        let return_address = asm.offset();
        if makes_tail_calls {
            asm.emit(TEST.sized(64), RAX, Operand::Register(RAX));
            asm.jump(Some(Condition::EQUAL.not()), tail_call);
        }
        results.transfer(asm, RBP, Direction::IntoRegisters);
        asm.put(&[LEAVE, RET]);
        if makes_tail_calls {
            // The stack pointer's word of the image is free, and stays within the red zone.
            let target = image::offset(Place::General(RSP));
            asm.bind(tail_call);
            asm.emit(STORE.sized(64), RAX, Operand::At(RBP, target));
            arguments.transfer(asm, RBP, Direction::IntoRegisters);
            asm.put(&[LEAVE]);
            asm.emit(INDIRECT, JUMP, Operand::At(RSP, target - 8));
        }
        let end = asm.offset().next_multiple_of(CODE_GRANULE as u32);
        asm.put(&vec![crate::host::TRAP_BYTE; (end - asm.offset()) as usize]);
        asm.patch(return_address - 4, &(end - return_address).to_le_bytes());
    })
}

/// Where [`frame_out`] saves registers for its caller.
pub(crate) fn saved_by_frame_out() -> SavedRegisters {
    SavedRegisters::default()
}

/// Is called with the address of an image and that of the callee, and leaves the results in the image.
pub(crate) fn frame_out(call: &Assignment) -> Vec<u8> {
    let [image, target] = [-8, -16].map(|offset| Operand::At(RBP, offset));
    assemble(|asm| {
        asm.put(&OPEN_FRAME);
        [RDI, RSI].into_iter().for_each(|register| asm.emit(INDIRECT, PUSH, Operand::Register(register)));
        if call.stack_bytes != 0 {
            let (bytes, again) = (call.stack_bytes as i32, asm.new_label());
            asm.emit(LEA, RAX, Operand::At(RSP, -bytes));
            asm.alu_number(Alu::And, 64, Operand::Register(RAX), -(call.stack_align.bytes().max(16) as i32));
            asm.emit(LEA, RSP, Operand::At(RAX, bytes));
            asm.set(RCX, call.stack_bytes.into());
            asm.bind(again);
            let displacement = abi::STACK_ARGUMENTS - 8;
            asm.emit(INDIRECT, PUSH, Operand::Indexed { base: RDI, index: RCX, shift: 0, displacement });
            asm.alu_number(Alu::Sub, 32, Operand::Register(RCX), 8);
            asm.jump(Some(Condition::EQUAL.not()), again);
        }
        Registers::arguments(call).transfer(asm, RDI, Direction::IntoRegisters);
        count_vectors(asm, call);
        asm.emit(INDIRECT, CALL, target);
        asm.emit(LOAD.sized(64), R11, image);
        Registers::results(call).transfer(asm, R11, Direction::OutOfRegisters);
        asm.put(&[LEAVE, RET]);
    })
}

/// Some general registers as bits, and the first few vector registers.
#[derive(Clone, Copy)]
struct Registers {
    general: u32,
    vectors: u32,
    vector_bytes: u32,
}

impl Registers {
    fn arguments(call: &Assignment) -> Self {
        Self::of(&call.pieces, call.general_registers, call)
    }

    fn results(call: &Assignment) -> Self {
        Self::of(
            &call.results,
            u32::from(call.returns_address) << RAX | u32::from(call.error.is_some()) << abi::SWIFT_ERROR,
            call,
        )
    }

    fn of(pieces: &[Piece], general: u32, call: &Assignment) -> Self {
        let mut all = Self { general, vectors: 0, vector_bytes: 16 };
        for piece in pieces {
            match piece.place {
                Place::General(register) => all.general |= 1 << register,
                Place::Vector(register) => all.vectors = all.vectors.max(u32::from(register) + 1),
                Place::Upper { .. } => all.vector_bytes = call.vector_bytes,
                _ => {}
            }
        }
        all
    }

    fn with(self, other: Self) -> Self {
        let (vectors, vector_bytes) =
            (self.vectors.max(other.vectors), self.vector_bytes.max(other.vector_bytes));
        Self { general: self.general | other.general, vectors, vector_bytes }
    }

    /// Between the registers and the image at `base`, which may be among them.
    fn transfer(self, asm: &mut Assembler, base: Register, direction: Direction) {
        let is_load = direction == Direction::IntoRegisters;
        for register in 0..self.vectors as u8 {
            move_vector(
                asm,
                is_load,
                (register, self.vector_bytes),
                (base, image::offset(Place::Vector(register))),
            );
        }
        if self.vector_bytes > 16 && !is_load {
            // vzeroupper, without which SSE instructions would be slow from here on
            asm.put(&[0xc5, 0xf8, 0x77]);
        }
        let in_order = (0..16).filter(|&register| register != base).chain([base]);
        for register in in_order.filter(|register| self.general >> register & 1 != 0) {
            let word = Operand::At(base, image::offset(Place::General(register)));
            asm.emit(if is_load { LOAD } else { STORE }.sized(64), register, word);
        }
    }
}

/// Loads or stores a vector register, with a base that needs no index byte. A wide one is loaded 16 bytes at a time, as
/// Cranelift's code has just stored it: one load would have to wait for those stores to reach the cache.
fn move_vector(
    asm: &mut Assembler,
    is_load: bool,
    (register, bytes): (Register, u32),
    (base, offset): (Register, i32),
) {
    const LOAD: u8 = 0x10;
    const STORE: u8 = 0x11;
    const INSERT: u8 = 0x18;
    let extensions = !(register >> 3 << 7 | base >> 3 << 5);
    let put = |asm: &mut Assembler, opcode: &[u8], chunk: u8| {
        asm.put(opcode);
        asm.put(&[0x80 | (register & 7) << 3 | base & 7]);
        asm.put(&(offset + 16 * i32::from(chunk)).to_le_bytes());
    };
    match (bytes, is_load) {
        (16, _) => {
            let movups = Opcode::new(0x0f00 | u32::from(if is_load { LOAD } else { STORE }));
            asm.emit(movups, register, Operand::At(base, offset));
        }
        (32, false) => put(asm, &[0xc4, extensions & 0xe1, 0x7c, STORE], 0),
        (_, false) => put(asm, &[0x62, extensions & 0xf1, 0x7c, 0x48, STORE], 0),
        (_, true) => {
            put(asm, &[0xc4, extensions & 0xe1, 0x78, LOAD], 0);
            let into_itself = (!register & 15) << 3 | 0b101;
            for chunk in 1..(bytes / 16) as u8 {
                match bytes {
                    32 => put(asm, &[0xc4, extensions & 0xe3, into_itself, INSERT], chunk),
                    _ => put(asm, &[0x62, extensions & 0xf3, into_itself, 0x48, INSERT], chunk),
                }
                asm.put(&[chunk]);
            }
        }
    }
}
