//! Encodes the instructions that thunks are made of.

use crate::assignment::Register;

/// The two registers that any call may change on its way, and that Cranelift keeps nothing in.
pub(super) const SCRATCH: Register = 16;
pub(super) const TARGET: Register = 17;
pub(super) const FP: Register = 29;
/// Where an instruction cannot name the stack pointer, this is the register that reads as zero.
pub(super) const SP: Register = 31;

/// `stp x29, x30, [sp, #-16]!; mov x29, sp; adr x30, .` The last [tells the unwinder](super::frames::push_offset) whose
/// frame it is.
pub(super) const OPEN_FRAME: [u32; 3] = [0xa9bf_7bfd, 0x9100_03fd, 0x1000_001e];
/// `mov sp, x29; ldp x29, x30, [sp], #16`
pub(super) const CLOSE_FRAME: [u32; 2] = [0x9100_03bf, 0xa8c1_7bfd];
pub(super) const RET: u32 = 0xd65f_03c0;

/// What a load or a store moves.
#[derive(Clone, Copy)]
pub(super) enum Data {
    General(Register),
    /// The low half of a vector register.
    Double(Register),
    Vector(Register),
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Direction {
    IntoRegisters,
    OutOfRegisters,
}

pub(super) fn bytes(code: impl IntoIterator<Item = u32>) -> Vec<u8> {
    code.into_iter().flat_map(u32::to_le_bytes).collect()
}

/// A signed number in so many bits.
pub(super) fn field(number: i64, bits: u32) -> u32 {
    assert!((-1 << (bits - 1)..1 << (bits - 1)).contains(&number), "{number} does not fit in {bits} bits");
    number as u32 & ((1 << bits) - 1)
}

/// An instruction with the usual fields for its result and its two operands.
pub(super) fn with_registers(opcode: u32, result: Register, first: Register, second: Register) -> u32 {
    opcode | u32::from(second) << 16 | u32::from(first) << 5 | u32::from(result)
}

pub(super) fn copy(to: Register, from: Register) -> u32 {
    with_registers(0xaa00_03e0, to, 0, from)
}

/// Between a general register and the low half of a vector register.
pub(super) fn copy_double(general: Register, vector: Register, is_to_general: bool) -> u32 {
    match is_to_general {
        true => with_registers(0x9e66_0000, general, vector, 0),
        false => with_registers(0x9e67_0000, vector, general, 0),
    }
}

/// Adds less than 4096, or subtracts it.
pub(super) fn add(to: Register, from: Register, number: i32) -> u32 {
    let opcode = if number < 0 { 0xd100_0000 } else { 0x9100_0000 };
    with_registers(opcode | field(number.abs().into(), 13) << 10, to, from, 0)
}

/// `movz`, and a `movk` for each further part that is not zero.
pub(super) fn set(to: Register, number: u64) -> impl Iterator<Item = u32> {
    let parts = (0..4).map(move |at| (at, (number >> (16 * at)) as u32 & 0xffff));
    parts.filter(|&(at, part)| at == 0 || part != 0).map(move |(at, part)| {
        (if at == 0 { 0xd280_0000 } else { 0xf280_0000 }) | at << 21 | part << 5 | u32::from(to)
    })
}

/// A load or a store, at a multiple of its size above the base or at most 256 bytes below it.
pub(super) fn transfer(direction: Direction, data: Data, base: Register, offset: i32) -> u32 {
    let (store, register, size) = match data {
        Data::General(register) => (0xf800_0000, register, 8),
        Data::Double(register) => (0xfc00_0000, register, 8),
        Data::Vector(register) => (0x3c80_0000, register, 16),
    };
    let place = if offset < 0 {
        field(offset.into(), 9) << 12
    } else {
        1 << 24 | field((offset / size).into(), 13) << 10
    };
    with_registers(store | u32::from(direction == Direction::IntoRegisters) << 22 | place, register, base, 0)
}

/// `bl`, to so many instructions on.
pub(super) fn call_ahead(distance: usize) -> u32 {
    0x9400_0000 | field(distance as i64, 26)
}

/// `cbnz`
pub(super) fn branch_unless_zero(register: Register, distance: i64) -> u32 {
    0xb500_0000 | field(distance, 19) << 5 | u32::from(register)
}

pub(super) fn call(target: Register) -> u32 {
    with_registers(0xd63f_0000, 0, target, 0)
}

pub(super) fn jump(target: Register) -> u32 {
    with_registers(0xd61f_0000, 0, target, 0)
}
