//! Encodes x86-64 instructions, and resolves jumps.

mod vector;

use std::ops::Range;

pub(super) use vector::{Encoding, Fields};

use cranelift_codegen::binemit::Reloc;

use crate::compiled::Relocation;

/// A register's number in machine code. Whether it is general or SSE is up to the instruction.
pub(super) type Register = u8;

pub(super) const RAX: Register = 0;
pub(super) const RCX: Register = 1;
pub(super) const RDX: Register = 2;
pub(super) const RSP: Register = 4;
pub(super) const RBP: Register = 5;
pub(super) const RSI: Register = 6;
pub(super) const RDI: Register = 7;
pub(super) const R11: Register = 11;

/// The operand that an instruction's ModRM byte describes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Operand {
    Register(Register),
    /// `[base + displacement]`
    At(Register, i32),
    /// `[base + (index << shift) + displacement]`
    Indexed {
        base: Register,
        index: Register,
        shift: u8,
        displacement: i32,
    },
    /// This far into the heap, which is reached from the instruction pointer.
    Near(i64),
    /// A place in this function's code.
    Label(Label),
}

impl Operand {
    /// The base and the index, each 0 if there is none.
    #[inline]
    fn registers(self) -> (Register, Register) {
        match self {
            Self::Register(base) | Self::At(base, _) => (base, 0),
            Self::Indexed { base, index, .. } => (base, index),
            Self::Near(_) | Self::Label(_) => (0, 0),
        }
    }
}

/// An instruction's bytes up to its displacement, the first one lowest, which are written with one store.
#[derive(Default)]
struct Gathered {
    word: u64,
    length: u32,
}

impl Gathered {
    #[inline]
    fn add(&mut self, bytes: u32, count: u32) {
        self.word |= u64::from(bytes) << (8 * self.length);
        self.length += count;
    }
}

/// An instruction's prefix, operand size and opcode.
#[derive(Clone, Copy)]
pub(super) struct Opcode {
    prefix: u8,
    /// The bits of the REX prefix that are needed whatever the operands.
    rex: u8,
    /// Up to three bytes, the last one lowest.
    bytes: u32,
}

impl Opcode {
    /// On 32 bits, or of no size.
    pub const fn new(bytes: u32) -> Self {
        Self { prefix: 0, rex: 0, bytes }
    }

    pub const fn prefixed(self, prefix: u8) -> Self {
        Self { prefix, ..self }
    }

    /// On 64 bits if `bits` needs them.
    pub const fn sized(self, bits: u32) -> Self {
        Self { rex: if bits > 32 { 0x48 } else { self.rex }, ..self }
    }

    /// With an operand that is the low byte of a register, which without REX might be the second byte of another.
    pub const fn with_byte(self) -> Self {
        Self { rex: self.rex | 0x40, ..self }
    }

    /// On exactly 8, 16, 32 or 64 bits, for the opcodes whose form for bytes is one less.
    pub const fn exactly(self, bits: u32) -> Self {
        match bits {
            8 => Self { bytes: self.bytes - 1, ..self.with_byte() },
            16 => self.prefixed(0x66),
            _ => self.sized(bits),
        }
    }

    /// The scalar SSE form for a `float` or a `double`.
    pub const fn scalar(self, bits: u32) -> Self {
        self.prefixed(if bits == 64 { 0xf2 } else { 0xf3 })
    }
}

pub(super) const LOAD: Opcode = Opcode::new(0x8b);
pub(super) const STORE: Opcode = Opcode::new(0x89);
pub(super) const LEA: Opcode = Opcode::new(0x8d).sized(64);
pub(super) const TEST: Opcode = Opcode::new(0x85);

/// The operations that share their encodings, by the number that tells them apart.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Alu {
    Add = 0,
    Or = 1,
    And = 4,
    Sub = 5,
    Xor = 6,
    Compare = 7,
}

/// Likewise.
#[derive(Clone, Copy)]
pub(super) enum Shift {
    RotateLeft = 0,
    RotateRight = 1,
    Left = 4,
    Right = 5,
    RightSigned = 7,
}

/// A condition on the flags.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Condition(pub u8);

impl Condition {
    pub const OVERFLOW: Self = Self(0x0);
    pub const BELOW: Self = Self(0x2);
    pub const EQUAL: Self = Self(0x4);
    pub const ABOVE: Self = Self(0x7);
    pub const SIGN: Self = Self(0x8);
    pub const PARITY: Self = Self(0xa);
    pub const LESS: Self = Self(0xc);
    pub const GREATER: Self = Self(0xf);

    pub const fn not(self) -> Self {
        Self(self.0 ^ 1)
    }
}

/// A place in the code.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Label(pub u32);

/// The instruction that does nothing, at each length from one byte.
pub(crate) const NOPS: [&[u8]; 8] = [
    &[0x90],
    &[0x66, 0x90],
    &[0x0f, 0x1f, 0],
    &[0x0f, 0x1f, 0x40, 0],
    &[0x0f, 0x1f, 0x44, 0, 0],
    &[0x66, 0x0f, 0x1f, 0x44, 0, 0],
    &[0x0f, 0x1f, 0x80, 0, 0, 0, 0],
    &[0x0f, 0x1f, 0x84, 0, 0, 0, 0, 0],
];

const UNBOUND: u32 = u32::MAX;

pub(super) struct Assembler {
    bytes: Vec<u8>,
    relocations: Vec<Relocation>,
    labels: Vec<u32>,
    /// Fields that are to hold the distance to a label from some offset.
    fixups: Vec<(u32, Label, u32)>,
    heap: Range<u64>,
    /// Whether SSE instructions get their AVX encodings. Mixing the two is slow while wide registers are in use.
    pub uses_vex: bool,
}

impl Assembler {
    /// The first `labels` labels exist from the start.
    pub fn new(heap: Range<u64>, labels: usize, capacity: usize) -> Self {
        let (bytes, fixups) = (Vec::with_capacity(capacity), Vec::with_capacity(labels));
        let (relocations, mut offsets) = (Vec::with_capacity(labels), Vec::with_capacity(2 * labels));
        offsets.resize(labels, UNBOUND);
        Self { bytes, relocations, labels: offsets, fixups, heap, uses_vex: false }
    }

    pub fn finish(mut self) -> (Vec<u8>, Vec<Relocation>) {
        for (field, label, from) in std::mem::take(&mut self.fixups) {
            self.patch(field, &self.offset_of(label).wrapping_sub(from).to_le_bytes());
        }
        (self.bytes, self.relocations)
    }

    #[inline]
    pub fn offset(&self) -> u32 {
        self.bytes.len() as u32
    }

    #[inline]
    pub fn put(&mut self, bytes: &[u8]) {
        self.bytes.extend_from_slice(bytes);
    }

    /// Adds so many of a word's bytes. A copy of a fixed size needs no call.
    #[inline(always)]
    fn put_low(&mut self, word: u64, count: u32) {
        let end = self.bytes.len() + count as usize;
        self.put(&word.to_le_bytes());
        self.bytes.truncate(end);
    }

    /// Adds code with fields that are to hold the distances from themselves to addresses, if those are in the heap.
    pub fn put_referring(&mut self, bytes: &[u8], references: &[(u32, u64)]) -> Option<()> {
        for &(field, address) in references {
            let Operand::Near(target) = self.near(address)? else { return None };
            self.relocations.push(Relocation {
                offset: self.offset() + field,
                kind: Reloc::X86PCRel4,
                target,
            });
        }
        self.put(bytes);
        Some(())
    }

    pub fn patch(&mut self, offset: u32, bytes: &[u8]) {
        self.bytes[offset as usize..][..bytes.len()].copy_from_slice(bytes);
    }

    /// An address as an operand, if it is in the heap.
    #[inline]
    pub fn near(&self, address: u64) -> Option<Operand> {
        self.heap.contains(&address).then(|| Operand::Near((address - self.heap.start) as i64))
    }

    pub fn emit(&mut self, opcode: Opcode, register: Register, operand: Operand) {
        self.encode(opcode, register, operand, &[]);
    }

    /// An instruction that ends in an immediate.
    pub fn emit_with(&mut self, opcode: Opcode, register: Register, operand: Operand, immediate: &[u8]) {
        self.encode(opcode, register, operand, immediate);
    }

    #[inline(always)]
    fn encode(&mut self, opcode: Opcode, register: Register, operand: Operand, immediate: &[u8]) {
        if self.uses_vex && self.emit_as_vex(opcode, register, operand, immediate) {
            return;
        }
        let ((base, index), mut start) = (operand.registers(), Gathered::default());
        start.add(opcode.prefix.into(), (opcode.prefix != 0).into());
        let rex = opcode.rex | (register >> 3) << 2 | (index >> 3) << 1 | base >> 3;
        if rex != 0 {
            start.add((0x40 | rex).into(), 1);
        }
        match opcode.bytes {
            byte @ ..0x100 => start.add(byte, 1),
            bytes @ ..0x1_0000 => start.add(bytes.swap_bytes() >> 16, 2),
            bytes => start.add(bytes.swap_bytes() >> 8, 3),
        }
        self.end_instruction(start, register, (operand, 1), immediate);
    }

    /// Writes an instruction's first bytes and its operands. A displacement of one byte counts in units of `scale`.
    #[inline(always)]
    fn end_instruction(
        &mut self,
        mut gathered: Gathered,
        register: Register,
        (operand, scale): (Operand, i32),
        immediate: &[u8],
    ) {
        let (base, index) = operand.registers();
        let mut add = |bytes, count| gathered.add(bytes, count);
        let mode = |mode: u8, low: u8| u32::from(mode << 6 | (register & 7) << 3 | low & 7);
        let (size, field) = match operand {
            Operand::Register(_) => {
                add(mode(3, base), 1);
                (0, 0)
            }
            Operand::Near(_) | Operand::Label(_) => {
                add(mode(0, RBP), 1);
                (4, 0)
            }
            Operand::At(_, displacement) | Operand::Indexed { displacement, .. } => {
                let (form, size, field) = match (displacement / scale, displacement % scale) {
                    (0, 0) if base & 7 != RBP => (0, 0, 0),
                    (units @ -128..128, 0) => (1, 1, units),
                    _ => (2, 4, displacement),
                };
                match operand {
                    Operand::Indexed { shift, .. } => {
                        add(mode(form, RSP) | u32::from(shift << 6 | (index & 7) << 3 | base & 7) << 8, 2);
                    }
                    _ if base & 7 == RSP => add(mode(form, RSP) | 0x24 << 8, 2),
                    _ => add(mode(form, base), 1),
                }
                (size, field)
            }
        };
        self.put_low(gathered.word, gathered.length);
        self.put_low(field as u64, size);
        let end = self.offset();
        let after = immediate.len() as u32;
        match operand {
            Operand::Near(target) => {
                self.relocations.push(Relocation {
                    offset: end - 4,
                    kind: Reloc::X86PCRel4,
                    target: target - 4 - i64::from(after),
                });
            }
            Operand::Label(label) => self.fixups.push((end - 4, label, end + after)),
            _ => {}
        }
        if !immediate.is_empty() {
            self.put(immediate);
        }
    }

    /// Sets a general register, and leaves the flags alone.
    pub fn set(&mut self, register: Register, number: u64) {
        let (high, short) = (register >> 3, 0xb8 | register & 7);
        if let Ok(number) = u32::try_from(number) {
            self.put_low(0x41, high.into());
            self.put(&[short]);
            self.put(&number.to_le_bytes());
        } else if let Ok(number) = i32::try_from(number as i64) {
            self.emit_with(
                Opcode::new(0xc7).sized(64),
                0,
                Operand::Register(register),
                &number.to_le_bytes(),
            );
        } else {
            self.put(&[0x48 | high, short]);
            self.put(&number.to_le_bytes());
        }
    }

    /// `register = register op operand`
    #[inline]
    pub fn alu(&mut self, op: Alu, bits: u32, register: Register, operand: Operand) {
        self.emit(Opcode::new((op as u32) << 3 | 3).sized(bits), register, operand);
    }

    /// `operand = operand op number`
    pub fn alu_number(&mut self, op: Alu, bits: u32, operand: Operand, number: i32) {
        match i8::try_from(number) {
            Ok(small) => self.emit_with(Opcode::new(0x83).sized(bits), op as u8, operand, &[small as u8]),
            Err(_) => self.emit_with(Opcode::new(0x81).sized(bits), op as u8, operand, &number.to_le_bytes()),
        }
    }

    /// Shifts by a number, or else by `cl`.
    pub fn shift(&mut self, op: Shift, bits: u32, register: Register, amount: Option<u32>) {
        let operand = Operand::Register(register);
        match amount {
            Some(amount) => {
                self.emit_with(Opcode::new(0xc1).exactly(bits), op as u8, operand, &[amount as u8])
            }
            None => self.emit(Opcode::new(0xd3).exactly(bits), op as u8, operand),
        }
    }

    /// Sets a register to the low bits of an operand, zero-extended. Only whole registers' worth of memory can
    /// be the operand.
    pub fn zero_extend(&mut self, bits: u32, register: Register, operand: Operand) {
        let opcode = match bits {
            ..=8 => Opcode::new(0x0fb6).with_byte(),
            9..=16 => Opcode::new(0x0fb7),
            _ => LOAD.sized(bits),
        };
        if bits < 64 || operand != Operand::Register(register) {
            self.emit(opcode, register, operand);
        }
        match bits {
            8 | 16 | 32 | 64 => {}
            ..32 => self.alu_number(Alu::And, 32, Operand::Register(register), ((1u32 << bits) - 1) as i32),
            _ => [Shift::Left, Shift::Right]
                .into_iter()
                .for_each(|op| self.shift(op, 64, register, Some(64 - bits))),
        }
    }

    /// Sets a register to the low bits of an operand, sign-extended to 64.
    pub fn sign_extend(&mut self, bits: u32, register: Register, operand: Operand) {
        let opcode = match bits {
            8 => 0x0fbe,
            16 => 0x0fbf,
            32 => 0x63,
            _ => LOAD.bytes,
        };
        self.emit(Opcode::new(opcode).sized(64), register, operand);
        if !matches!(bits, 8 | 16 | 32 | 64) {
            [Shift::Left, Shift::RightSigned]
                .into_iter()
                .for_each(|op| self.shift(op, 64, register, Some(64 - bits)));
        }
    }

    /// Sets a register to 0 or 1, and leaves the flags alone.
    pub fn set_if(&mut self, condition: Condition, register: Register) {
        self.emit(Opcode::new(0x0f90 | u32::from(condition.0)).with_byte(), 0, Operand::Register(register));
        self.zero_extend(8, register, Operand::Register(register));
    }

    pub fn move_if(&mut self, condition: Condition, register: Register, operand: Operand) {
        self.emit(Opcode::new(0x0f40 | u32::from(condition.0)).sized(64), register, operand);
    }

    /// Pads with instructions that do nothing, up to a multiple of so many bytes.
    pub fn align(&mut self, bytes: u32) {
        while let missing @ 1.. = self.offset().next_multiple_of(bytes) - self.offset() {
            self.put(NOPS[missing.min(8) as usize - 1]);
        }
    }

    pub fn new_label(&mut self) -> Label {
        self.labels.push(UNBOUND);
        Label(self.labels.len() as u32 - 1)
    }

    #[inline]
    pub fn bind(&mut self, label: Label) {
        self.labels[label.0 as usize] = self.offset();
    }

    pub fn offset_of(&self, label: Label) -> u32 {
        self.labels[label.0 as usize]
    }

    /// Jumps if the condition holds, or always.
    pub fn jump(&mut self, condition: Option<Condition>, label: Label) {
        let backwards = self.offset_of(label).checked_signed_diff(self.offset() + 2);
        if let Some(near @ -128..0) = backwards {
            return self.put(&[condition.map_or(0xeb, |condition| 0x70 | condition.0), near as u8]);
        }
        match condition {
            Some(condition) => self.put(&[0x0f, 0x80 | condition.0]),
            None => self.put(&[0xe9]),
        }
        self.distance(label, self.offset() + 4);
    }

    /// A 32-bit field that holds how far a label lies beyond an offset.
    pub fn distance(&mut self, label: Label, from: u32) {
        self.fixups.push((self.offset(), label, from));
        self.put(&[0; 4]);
    }
}
