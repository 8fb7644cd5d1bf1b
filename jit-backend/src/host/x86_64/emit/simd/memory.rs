//! Loads, stores and constants. No access touches a byte beyond its vector, or in a lane that is off.

use jit_host_ir::fold::{self, GepTerm};
use jit_host_ir::{BinaryOp, Constant, DetailsId, Op, Type, Value};

use super::instruction::{Address, Field, Memory};
use super::shuffle::bytes_of;
use super::table::{self, of_width};
use super::{Chunk, Selector, Vector};
use crate::host::emit::assembler::Encoding;
use crate::host::emit::memory::pieces;
use crate::write_constant;

/// A value that needs an instruction, and is the same wherever that stands.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum Invariant {
    Vector(Vec<u8>),
    Mask(u64),
    Pointer(Value),
}

impl Selector<'_> {
    pub(super) fn load(&self, ty: Type, pointer: Value, is_volatile: bool) -> Vector {
        let (address, size) = (self.address(pointer), self.lanes(ty) * self.width(ty));
        self.assemble(self.lanes(ty), self.width(ty), |position, bytes| {
            let start = position * bytes;
            let loaded = pieces(bytes.min(size - start), bytes).flat_map(|(at, bits)| {
                let (encoding, length) = match bits / 8 {
                    ..=8 => (of_width(table::BROADCAST, bits / 8), 16),
                    whole => (table::LOAD, whole),
                };
                let draft = self.draft(encoding, length).at(beyond(address, start + at)).reading(bits / 8);
                bytes_of(draft.loading(is_volatile).chunk(), 0..bits / 8)
            });
            self.arrange(&loaded.collect::<Vec<_>>(), bytes)
        })
    }

    pub(super) fn store(&self, vector: &Vector, pointer: Value) {
        let (address, bytes) = (self.address(pointer), vector.chunk_bytes());
        for (at, bits) in pieces(vector.lanes * vector.width, bytes) {
            let piece = self.slice(vector, at..at + bits / 8);
            let draft = match bits / 8 {
                size @ ..=8 => self.draft(of_width(table::EXTRACT, size), 16).immediate(0).reading(size),
                whole => self.draft(table::STORE, whole),
            };
            draft.with(Field::Register, piece).at(beyond(address, at)).store();
        }
    }

    pub(super) fn masked_load(&self, ty: Type, pointer: Value, mask: Value, others: Value) -> Option<Vector> {
        let (address, width) = (self.address(pointer), self.width(ty));
        let mask = self.exact_mask(mask, width)?;
        let loaded = self.assemble(mask.lanes, width, |position, bytes| {
            let mask = mask.chunks[position as usize];
            let draft = match self.features.has_avx512() {
                true => self.draft(of_width(table::MASKED_LOAD, width), bytes).under(mask, true),
                false => self
                    .draft(Encoding { is_wide: width == 8, ..table::LOAD_BY_VECTOR_MASK }, bytes)
                    .with(Field::Second, mask),
            };
            draft.at(beyond(address, position * bytes)).chunk()
        });
        let are_zero =
            self.source.as_constant(others).is_some_and(|others| others.is_zero() || others.is_undefined());
        Some(if are_zero { loaded } else { self.blend(&mask, &loaded, &self.vector(others)?) })
    }

    pub(super) fn masked_store(&self, vector: &Vector, pointer: Value, mask: Value) -> Option<()> {
        let (address, mask) = (self.address(pointer), self.exact_mask(mask, vector.width)?);
        for ((&chunk, mask), position) in vector.chunks.iter().zip(mask.chunks).zip(0..) {
            let draft = match self.features.has_avx512() {
                true => {
                    self.draft(of_width(table::MASKED_STORE, vector.width), chunk.bytes).under(mask, false)
                }
                false => self
                    .draft(
                        Encoding { is_wide: vector.width == 8, ..table::STORE_BY_VECTOR_MASK },
                        chunk.bytes,
                    )
                    .with(Field::Second, mask),
            };
            draft.with(Field::Register, chunk).at(beyond(address, position * chunk.bytes)).store();
        }
        Some(())
    }

    /// Takes as much of a pointer's arithmetic into the instruction as it can hold.
    fn address(&self, mut pointer: Value) -> Address {
        let mut address = Address::default();
        while let Some((base, longer)) = self.absorb(pointer, address) {
            (pointer, address) = (base, longer);
        }
        if pointer.is_constant() && self.dominators.is_some() {
            pointer = self.invariant(Invariant::Pointer(pointer));
        }
        Address { base: Some(pointer), ..address }
    }

    fn absorb(&self, pointer: Value, mut address: Address) -> Option<(Value, Address)> {
        let (Op::Gep(element), &[base, ref indices @ ..]) = self.source.definition(pointer)? else {
            return None;
        };
        // A sum that another block has made takes one register, and its terms would take two.
        let is_near = self.homes[pointer.as_inst()?] == Some(self.block.get());
        fold::gep_terms(
            self.types,
            element,
            indices.iter().map(|&index| self.source.as_i64(index)),
            |term| {
                match term {
                    GepTerm::Bytes(bytes) => {
                        let sum = bytes.checked_add(address.memory.displacement.into())?;
                        address.memory.displacement = (sum.unsigned_abs() < 1 << 28).then_some(sum as i32)?;
                    }
                    GepTerm::Scaled { position, stride } => {
                        let index = Some(indices[position])
                            .filter(|&index| self.source.type_of(index) == Type::I64)?;
                        (is_near && address.index.is_none() && matches!(stride, 1 | 2 | 4 | 8))
                            .then_some(())?;
                        let (index, shift) = self.unscaled(index, stride.ilog2());
                        (address.index, address.memory.shift) = (Some(index), shift as u8);
                    }
                }
                Some(())
            },
        )?;
        Some((base, address))
    }

    /// An index without a shift that the address can do as well.
    fn unscaled(&self, index: Value, shift: u32) -> (Value, u32) {
        match self.made_by(Op::Binary(BinaryOp::Shl), index) {
            Some([inner, more])
                if let Some(more @ ..=3) = self.source.as_u64(more)
                    && shift + more as u32 <= 3 =>
            {
                (inner, shift + more as u32)
            }
            _ => (index, shift),
        }
    }

    /// Any constant vector. The width matters only for a mask.
    pub(super) fn constant(&self, constant: &Constant, width: u32) -> Option<Vector> {
        // A struct that holds a vector is none.
        let lanes = self.is_vector(constant.ty).then(|| self.lanes(constant.ty))?;
        if self.is_mask(constant.ty) {
            let is_on = |lane: u32| {
                constant.member(self.types, lane.into()).and_then(|lane| lane.as_u64()) == Some(1)
            };
            return Some(self.constant_mask(lanes, width, is_on));
        }
        let mut content = vec![0; (lanes * width).next_multiple_of(64) as usize];
        write_constant(self.types, constant, &mut content, self.linker).ok()?;
        Some(self.assemble(lanes, width, |position, bytes| {
            self.literal((0..bytes).map(|at| content[(position * bytes + at) as usize]))
        }))
    }

    /// A chunk that has these bits in each of its lanes.
    pub(super) fn repeated(&self, bits: u64, width: u32, bytes: u32) -> Chunk {
        self.literal((0..bytes).map(|at| bits.to_le_bytes()[(at % width) as usize]))
    }

    pub(super) fn literal(&self, content: impl Iterator<Item = u8>) -> Chunk {
        let content: Vec<u8> = content.collect();
        Chunk { bytes: content.len() as u32, value: self.invariant(Invariant::Vector(content)) }
    }

    /// Optimized code computes it where that happens least often, and other code where it is used.
    pub(super) fn invariant(&self, invariant: Invariant) -> Value {
        let Some(dominators) = &self.dominators else { return self.materialize(&invariant) };
        let here = self.block.get();
        let home = dominators.rarest_above(self.source, [here].into_iter()).unwrap_or(here);
        let key = (invariant, home);
        if let Some(&known) = self.hoisted.borrow().get(&key) {
            return known;
        }
        let details = self.details.replace(DetailsId::NONE);
        self.block.set(home);
        let value = self.materialize(&key.0);
        self.block.set(here);
        self.details.set(details);
        self.hoisted.borrow_mut().insert(key, value);
        value
    }

    fn materialize(&self, invariant: &Invariant) -> Value {
        let pooled = |content: &[u8]| {
            let mut literals = self.literals.borrow_mut();
            let next = literals.len();
            let literal = Some(*literals.entry(content.into()).or_insert(next));
            Address { memory: Memory { literal, ..Memory::default() }, ..Address::default() }
        };
        match invariant {
            Invariant::Vector(content) if content.iter().all(|&byte| byte == 0) => {
                let everywhere = &[Field::Register, Field::Second, Field::RegisterOperand];
                self.widest.set(self.widest.get().max(content.len() as u32));
                self.draft(table::XOR, 16).result_in(everywhere).chunk().value
            }
            Invariant::Vector(content) => {
                self.draft(table::LOAD, content.len() as u32).at(pooled(content)).loading(false).chunk().value
            }
            Invariant::Mask(bits) => {
                self.draft(table::MASK_LOAD, 16).at(pooled(&bits.to_le_bytes())).mask().value
            }
            &Invariant::Pointer(pointer) => self.scalar(Op::Freeze, Type::PTR, &[pointer]),
        }
    }
}

fn beyond(mut address: Address, bytes: u32) -> Address {
    address.memory.displacement += bytes as i32;
    address
}
