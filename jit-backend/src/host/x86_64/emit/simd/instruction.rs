//! A selected machine instruction: how one is drafted from values, and encoded once they have places.

use jit_host_ir::{Block, Inst, InstData, Intrinsic, Op, Type, Value};
use smallvec::SmallVec;

use super::{Chunk, Selector};
use crate::host::emit::assembler::{Encoding, Fields, LEA, Operand, RAX, RBP, RCX, RDX, Register};
use crate::host::emit::{Bank, Emitter, Place, bank_of};

/// Where in its encoding an instruction names a value.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Field {
    /// ModRM's register.
    Register,
    /// The register in the prefix.
    Second,
    /// ModRM's other operand, which may be memory.
    Operand,
    /// The same, where it must be a register.
    RegisterOperand,
    /// The register in the immediate.
    Fourth,
    /// What the result's register holds beforehand.
    Tied,
    /// The mask register that says which lanes are written.
    Mask,
    Base,
    Index,
}

/// What the body's own data cannot say of a machine instruction.
#[derive(Clone)]
pub struct Instruction {
    pub(super) encoding: Encoding,
    /// One for each operand.
    pub(super) fields: SmallVec<[Field; 8]>,
    /// The fields that name the result.
    pub(super) results: &'static [Field],
    /// The fields that no value fills.
    pub(super) preset: Fields,
    pub(super) immediate: Option<u8>,
    pub(super) memory: Memory,
    /// Whether all that it does is to load its result.
    pub(super) is_load: bool,
}

/// The parts of an address that are not values.
#[derive(Clone, Copy, Default)]
pub(super) struct Memory {
    pub shift: u8,
    pub displacement: i32,
    /// The position of a constant in the function's pool.
    pub literal: Option<usize>,
}

/// Some bytes in memory.
#[derive(Clone, Copy, Default)]
pub(super) struct Address {
    pub base: Option<Value>,
    pub index: Option<Value>,
    pub memory: Memory,
}

/// An instruction that is still getting its operands.
#[must_use]
pub(super) struct Draft<'s, 'a> {
    selector: &'s Selector<'a>,
    instruction: Instruction,
    operands: SmallVec<[Value; 4]>,
    is_kept: bool,
}

impl<'a> Selector<'a> {
    /// Starts an instruction on vectors of so many bytes.
    pub(super) fn draft(&self, encoding: Encoding, bytes: u32) -> Draft<'_, 'a> {
        let instruction = Instruction {
            encoding,
            fields: SmallVec::new(),
            results: &[Field::Register],
            preset: Fields::new(bytes, 0, Operand::Register(0)),
            immediate: None,
            memory: Memory::default(),
            is_load: false,
        };
        Draft { selector: self, instruction, operands: SmallVec::new(), is_kept: false }
    }

    pub(super) fn unary(&self, encoding: Encoding, chunk: Chunk) -> Chunk {
        self.draft(encoding, chunk.bytes).with(Field::Operand, chunk).chunk()
    }

    pub(super) fn binary(&self, encoding: Encoding, left: Chunk, right: Chunk) -> Chunk {
        self.draft_binary(encoding, left, right).chunk()
    }

    pub(super) fn draft_binary(&self, encoding: Encoding, left: Chunk, right: Chunk) -> Draft<'_, 'a> {
        self.draft(encoding, left.bytes).with(Field::Second, left).with(Field::Operand, right)
    }

    /// An instruction of a group that shares an opcode, and gives its result in the prefix's register.
    pub(super) fn in_group(&self, (encoding, number): (Encoding, u8), chunk: Chunk, immediate: u32) -> Chunk {
        let mut draft = self.draft(encoding, chunk.bytes).with(Field::RegisterOperand, chunk);
        draft.instruction.preset.register = number;
        draft.result_in(&[Field::Second]).immediate(immediate).chunk()
    }
}

impl Draft<'_, '_> {
    pub fn with(mut self, field: Field, value: impl Into<Value>) -> Self {
        self.instruction.fields.push(field);
        self.operands.push(value.into());
        self
    }

    /// Leaves zero in the lanes that a mask register turns off, or for a store or a comparison, leaves them out.
    pub fn under(mut self, mask: Chunk, zeroes: bool) -> Self {
        self.instruction.preset.zeroes = zeroes;
        self.with(Field::Mask, mask)
    }

    pub fn at(mut self, address: Address) -> Self {
        self.instruction.memory = address.memory;
        let parts = [(Field::Base, address.base), (Field::Index, address.index)];
        parts
            .into_iter()
            .filter_map(|(field, value)| Some((field, value?)))
            .fold(self, |draft, (field, value)| draft.with(field, value))
    }

    pub fn immediate(mut self, immediate: u32) -> Self {
        self.instruction.immediate = Some(immediate as u8);
        self
    }

    /// Says how large its operand is in memory, if that is not a whole vector.
    pub fn reading(mut self, bytes: u32) -> Self {
        self.instruction.preset.memory_bytes = bytes;
        self
    }

    pub fn result_in(mut self, fields: &'static [Field]) -> Self {
        self.instruction.results = fields;
        self
    }

    /// Marks a load, which its only user may do itself unless it is volatile.
    pub fn loading(mut self, is_volatile: bool) -> Self {
        (self.instruction.is_load, self.is_kept) = (!is_volatile, is_volatile);
        self
    }

    /// Ends the draft of an instruction that gives a vector.
    pub fn chunk(self) -> Chunk {
        let (selector, bytes) = (self.selector, self.instruction.preset.length);
        selector.widest.set(selector.widest.get().max(bytes));
        Chunk { value: self.scalar(selector.vector_type), bytes }
    }

    /// Ends the draft of an instruction that gives a mask register.
    pub fn mask(self) -> Chunk {
        let (ty, bytes) = (self.selector.mask_type, self.instruction.preset.length);
        Chunk { value: self.scalar(ty), bytes }
    }

    /// Ends the draft of a store.
    pub fn store(mut self) {
        self.is_kept = true;
        self.result_in(&[]).scalar(Type::VOID);
    }

    /// Ends the draft of an instruction that gives a value of this type.
    pub fn scalar(self, ty: Type) -> Value {
        // The opcode that stands in the body tells only whether the instruction has an effect.
        let op = if self.is_kept { Op::Intrinsic(Intrinsic::MaskedStore) } else { Op::ShuffleVector };
        let inst = self.selector.push(op, ty, &self.operands);
        self.selector.instructions.borrow_mut()[inst] = Some(self.instruction.into());
        inst.into()
    }
}

impl Selector<'_> {
    /// Adds an instruction to the current block, before its terminator if it has one.
    pub(super) fn push(&self, op: Op, ty: Type, operands: &[Value]) -> Inst {
        let (mut body, block): (_, Block) = (self.body.borrow_mut(), self.block.get());
        let mut data = InstData::new(op, ty);
        data.details = self.details.get();
        let (inst, end) = (body.create(data, operands), usize::from(body.terminator(block).is_some()));
        let insts = body.insts_mut(block);
        insts.insert(insts.len() - end, inst);
        inst
    }
}

impl Bank {
    fn register_of(self, place: Place) -> Option<Register> {
        match (self, place) {
            (Self::General, Place::General(register))
            | (Self::Float | Self::Vector, Place::Vector(register))
            | (Self::Mask, Place::Mask(register)) => Some(register),
            _ => None,
        }
    }

    fn place(self, register: Register) -> Place {
        match self {
            Self::General => Place::General(register),
            Self::Float | Self::Vector => Place::Vector(register),
            Self::Mask => Place::Mask(register),
        }
    }

    /// The register for a value that has none, which differs from that of any other field of its instruction.
    fn scratch(self, field: Field) -> Register {
        match (self, field) {
            (Self::General, Field::Tied) => RAX,
            (Self::General, _) => RDX,
            (Self::Mask, Field::Mask | Field::Second) => 7,
            (_, Field::Tied) | (Self::Mask, _) => 0,
            (_, Field::Second) => 1,
            (_, Field::Register | Field::Fourth) => 14,
            _ => 15,
        }
    }
}

impl Emitter<'_> {
    pub fn machine(&mut self, inst: Inst, instruction: &Instruction) -> Option<()> {
        let (body, mut fields, mut immediate) = (self.body, instruction.preset, instruction.immediate);
        let mut roles = instruction.fields.clone();
        let [second, operand] =
            [Field::Second, Field::Operand].map(|role| roles.iter().position(|&it| it == role));
        // Only one of two sources can be read from the frame.
        if let Some((second, operand)) = second.zip(operand).filter(|_| instruction.encoding.commutes)
            && matches!(self.place(body.operands(inst)[second])?, Place::Spill(_))
        {
            roles.swap(second, operand);
        }
        let operands = || roles.iter().copied().zip(body.operands(inst).iter().copied());
        let named = |wanted| operands().find(|&(field, _)| field == wanted).map(|(_, value)| value);

        let bank = bank_of(self.types, body[inst].ty);
        let result = if body[inst].ty == Type::VOID { Place::Nowhere } else { self.result(inst) };
        let mut work = bank.register_of(result).unwrap_or(bank.scratch(Field::Tied));
        if let Some(tied) = named(Field::Tied) {
            // Filling the result's register must not overwrite another operand.
            if operands().any(|(_, value)| value != tied && self.place(value) == Some(result)) {
                work = bank.scratch(Field::Tied);
            }
            let place = self.place(tied)?;
            self.transfer_part(bank.place(work), place);
        }
        let mut fill = |fields: &mut Fields, field, register: Register| match field {
            Field::Register => fields.register = register,
            Field::Second => fields.second = register,
            Field::Operand | Field::RegisterOperand => fields.operand = Operand::Register(register),
            Field::Fourth => immediate = Some(register << 4),
            Field::Mask => fields.mask = register,
            Field::Tied | Field::Base | Field::Index => {}
        };
        instruction.results.iter().for_each(|&field| fill(&mut fields, field, work));
        for (field, value) in
            operands().filter(|(field, _)| !matches!(field, Field::Tied | Field::Base | Field::Index))
        {
            let (place, bank) = (self.place(value)?, bank_of(self.types, body.type_of(value)));
            match place {
                Place::Slot(offset) | Place::Spill(offset) if field == Field::Operand => {
                    fields.operand = Operand::At(RBP, offset);
                }
                _ => {
                    let register = bank.register_of(place).unwrap_or(bank.scratch(field));
                    self.transfer_part(bank.place(register), place);
                    fill(&mut fields, field, register);
                }
            }
        }
        if let Some(literal) = instruction.memory.literal {
            fields.operand = Operand::Label(self.literal_label(literal));
        } else if let Some(base) = named(Field::Base) {
            fields.operand = self.address(base, named(Field::Index), instruction.memory)?;
        }
        self.asm.emit_vector(instruction.encoding, fields, immediate.as_slice());
        self.transfer_part(result, bank.place(work));
        Some(())
    }

    fn address(&mut self, base: Value, index: Option<Value>, memory: Memory) -> Option<Operand> {
        let (base, offset) = match self.memory(base, RCX)? {
            Operand::At(base, offset) => (base, offset),
            near => {
                self.asm.emit(LEA, RCX, near);
                (RCX, 0)
            }
        };
        let displacement = offset.checked_add(memory.displacement)?;
        let Some(index) = index else { return Some(Operand::At(base, displacement)) };
        let place = self.place(index)?;
        Some(Operand::Indexed {
            base,
            index: self.in_register(place, RDX),
            shift: memory.shift,
            displacement,
        })
    }
}
