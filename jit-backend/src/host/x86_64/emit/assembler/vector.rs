//! The encodings of AVX and AVX-512: VEX where it can say the instruction, and otherwise EVEX.

use super::{Assembler, Gathered, Opcode, Operand, Register};

/// What tells a vector instruction from the others.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Encoding {
    /// 66, F3, F2 or 0.
    pub prefix: u8,
    /// The opcode with its escape, as in `0x0f3840`.
    pub bytes: u32,
    /// The W bit, as EVEX has it. Wherever VEX differs, it ignores the bit.
    pub is_wide: bool,
    pub is_evex_only: bool,
    /// Whether its two sources may change places.
    pub commutes: bool,
}

impl Encoding {
    pub const fn new(prefix: u8, bytes: u32) -> Self {
        Self { prefix, bytes, is_wide: false, is_evex_only: false, commutes: false }
    }

    pub const fn wide(self) -> Self {
        Self { is_wide: true, ..self }
    }

    pub const fn evex_only(self) -> Self {
        Self { is_evex_only: true, ..self }
    }

    pub const fn commutative(self) -> Self {
        Self { commutes: true, ..self }
    }
}

/// The operands of a vector instruction.
#[derive(Clone, Copy)]
pub struct Fields {
    /// The bytes of its vectors.
    pub length: u32,
    pub register: Register,
    /// The register in the prefix, or 0 if there is none.
    pub second: Register,
    pub operand: Operand,
    /// The bytes of that operand, if it is in memory.
    pub memory_bytes: u32,
    /// The mask register, or 0 if there is none.
    pub mask: Register,
    /// Whether lanes that the mask turns off become zero.
    pub zeroes: bool,
}

impl Fields {
    pub fn new(length: u32, register: Register, operand: Operand) -> Self {
        Self { length, register, second: 0, operand, memory_bytes: length, mask: 0, zeroes: false }
    }
}

impl Assembler {
    pub fn emit_vector(&mut self, encoding: Encoding, fields: Fields, immediate: &[u8]) {
        let Fields { length, register, second, operand, mask, .. } = fields;
        let (base, index) = operand.registers();
        let prefix =
            [0, 0x66, 0xf3, 0xf2].iter().position(|&known| known == encoding.prefix).unwrap_or(0) as u8;
        let map =
            [0x0f38, 0x0f3a].iter().position(|&escape| escape == encoding.bytes >> 8).map_or(1, |at| at + 2)
                as u8;
        // The high bits of registers are stored inverted. A register operand's fifth stands in for the index's fourth.
        let high = |register: Register, bit: u8| !register >> bit & 1;
        let extensions = high(register, 3) << 7 | (high(index, 3) & high(base, 4)) << 6 | high(base, 3) << 5;
        let middle = u8::from(encoding.is_wide) << 7 | (!second & 15) << 3 | prefix;
        let (size, mut start, mut scale) = ((length / 32) as u8, Gathered::default(), 1);

        if encoding.is_evex_only || length == 64 || mask != 0 || (register | second | base) >= 16 {
            let last = u8::from(fields.zeroes) << 7 | size << 5 | high(second, 4) << 3 | mask;
            start.add(
                u32::from_le_bytes([0x62, extensions | high(register, 4) << 4 | map, middle | 4, last]),
                4,
            );
            scale = fields.memory_bytes as i32;
        } else if map == 1 && !encoding.is_wide && (base | index) < 8 {
            start.add(u32::from_le_bytes([0xc5, extensions & 0x80 | middle | size << 2, 0, 0]), 2);
        } else {
            start.add(u32::from_le_bytes([0xc4, extensions | map, middle | size << 2, 0]), 3);
        }
        start.add(encoding.bytes & 0xff, 1);
        self.end_instruction(start, register, (operand, scale), immediate);
    }

    /// Writes the AVX form of an SSE instruction, or says that this is none.
    #[inline(never)]
    pub(super) fn emit_as_vex(
        &mut self,
        opcode: Opcode,
        register: Register,
        operand: Operand,
        immediate: &[u8],
    ) -> bool {
        let second = match opcode.bytes {
            0x0f2a | 0x0f51 | 0x0f57..=0x0f5f | 0x0f3a0a | 0x0f3a0b => register,
            0x0f10 | 0x0f11 | 0x0f28 | 0x0f2c..=0x0f2f | 0x0f6e | 0x0f7e => 0,
            _ => return false,
        };
        let encoding =
            Encoding { is_wide: opcode.rex & 8 != 0, ..Encoding::new(opcode.prefix, opcode.bytes) };
        self.emit_vector(encoding, Fields { second, ..Fields::new(16, register, operand) }, immediate);
        true
    }
}
