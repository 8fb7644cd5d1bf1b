//! Addresses, loads and stores, atomics, and copies.

use jit_host_ir::fold::{self, GepTerm};
use jit_host_ir::{Access, Body, Inst, Intrinsic, Op, Ordering, RmwOp, Type, Types, Value};
use smallvec::SmallVec;

use super::assembler::{Alu, Condition, LEA, Opcode, Operand, RAX, RBP, RCX, RDX, Register, STORE, Shift};
use super::moves::{COPY_SCRATCH, FROM_VECTOR, TO_VECTOR};
use super::{Emitter, Place};
use crate::lower::binds_other_threads;
use crate::parts;

/// Longer copies and fills call the C library.
const MOST_INLINE_BYTES: u64 = 64;
const LOCK: u8 = 0xf0;
const LOAD_CHUNK: Opcode = Opcode::new(0x0f10);
const STORE_CHUNK: Opcode = Opcode::new(0x0f11);

/// The length of a copy or a fill that needs no call.
pub(super) fn inline_length(body: &Body, intrinsic: Intrinsic, arguments: &[Value]) -> Option<u32> {
    let length = body.as_u64(arguments[2]).filter(|&length| length <= MOST_INLINE_BYTES)? as u32;
    match intrinsic {
        Intrinsic::Memmove => None,
        Intrinsic::Memset | Intrinsic::MemsetInline => body.as_u64(arguments[1]).map(|_| length),
        _ => Some(length),
    }
}

fn displaced(operand: Operand, bytes: u32) -> Operand {
    match operand {
        Operand::At(base, displacement) => Operand::At(base, displacement + bytes as i32),
        Operand::Near(target) => Operand::Near(target + i64::from(bytes)),
        _ => unreachable!("an address is a base and a displacement"),
    }
}

/// The offsets and widths in bits of the accesses that cover so many bytes.
pub(super) fn pieces(length: u32, most_bytes: u32) -> impl Iterator<Item = (u32, u32)> {
    let mut at = 0;
    std::iter::from_fn(move || {
        let bytes = (1 << (length - at).checked_ilog2()?).min(most_bytes);
        at += bytes;
        Some((at - bytes, 8 * bytes))
    })
}

/// The offset and the width in bits of each part of an aggregate, or each lane of a vector.
fn fields(types: &Types, ty: Type) -> SmallVec<[(u32, u32); 8]> {
    match types.lanes(ty).and_then(|(lane, lanes)| lane.scalar_bits().zip(Some(lanes))) {
        Some((bits, lanes)) => (0..lanes).map(|lane| (lane * bits / 8, bits)).collect(),
        None => parts::parts(types, ty).iter().map(|part| (part.offset, part.bits)).collect(),
    }
}

impl Emitter<'_> {
    /// The memory that a pointer points to.
    #[inline]
    pub(super) fn memory(&mut self, pointer: Value, scratch: Register) -> Option<Operand> {
        let (place, bytes) = match self.place(pointer)? {
            Place::Beyond(base, bytes) => (self.place(base)?, bytes),
            place => (place, 0),
        };
        Some(match place {
            Place::Frame(offset) => {
                Operand::At(RBP, offset.checked_add(bytes).filter(|sum| sum.unsigned_abs() < 1 << 30)?)
            }
            Place::Number(address) if let Some(near) = self.asm.near(address) => near,
            _ => Operand::At(self.in_register(place, scratch), bytes),
        })
    }

    pub(super) fn gep(&mut self, inst: Inst, element: Type, operands: &[Value]) -> Option<()> {
        let (body, result) = (self.body, self.result(inst));
        if matches!(result, Place::Frame(_) | Place::Beyond(..)) {
            return Some(());
        }
        let (mut bytes, mut scaled) = (0i64, SmallVec::<[_; 2]>::new());
        fold::gep_terms(
            self.types,
            element,
            operands[1..].iter().map(|&index| body.as_i64(index)),
            |term| {
                match term {
                    GepTerm::Bytes(more) => bytes = bytes.wrapping_add(more),
                    GepTerm::Scaled { position, stride } => scaled.push((operands[1 + position], stride)),
                }
                Some(())
            },
        )?;
        let (mut base, mut displacement) = match self.place(operands[0])? {
            Place::Frame(offset) => (RBP, bytes.wrapping_add(offset.into())),
            place => (self.in_register(place, RAX), bytes),
        };
        if i32::try_from(displacement).is_err() {
            self.asm.set(RDX, std::mem::take(&mut displacement) as u64);
            self.asm.emit(LEA, RAX, Operand::Indexed { base, index: RDX, shift: 0, displacement: 0 });
            base = RAX;
        }
        let (work, count) = (Self::work_register(result, Place::Nowhere), scaled.len());
        if count == 0 {
            self.asm.emit(LEA, work, Operand::At(base, displacement as i32));
        }
        for (done, (value, stride)) in scaled.into_iter().enumerate() {
            let (bits, place, fits) =
                (self.bits(value)?, self.place(value)?, matches!(stride, 1 | 2 | 4 | 8));
            let index = match place {
                Place::General(register) if bits == 64 && fits => register,
                _ => {
                    self.signed_into(RDX, bits, place);
                    RDX
                }
            };
            if !fits {
                self.multiply(64, RDX, Place::Number(stride));
            }
            let (shift, sum) =
                (if fits { stride.ilog2() as u8 } else { 0 }, if done + 1 == count { work } else { RAX });
            self.asm.emit(
                LEA,
                sum,
                Operand::Indexed {
                    base,
                    index,
                    shift,
                    displacement: std::mem::take(&mut displacement) as i32,
                },
            );
            base = sum;
        }
        self.transfer_part(result, Place::General(work));
        Some(())
    }

    /// The processor orders loads enough for any atomic one.
    pub(super) fn load(&mut self, inst: Inst, pointer: Value) -> Option<()> {
        let (ty, memory) = (self.body[inst].ty, self.memory(pointer, RCX)?);
        if let Some(bits) = ty.scalar_bits() {
            self.load_part(self.result(inst), bits, memory);
            return Some(());
        }
        // A part of the result may have the register of the address.
        self.asm.emit(LEA, RCX, memory);
        for ((offset, bits), place) in fields(self.types, ty).into_iter().zip(self.places(inst.into())?) {
            self.load_part(place, bits, Operand::At(RCX, offset as i32));
        }
        Some(())
    }

    /// May change `rax`, and for a width that no instruction has, `rdx`.
    #[inline]
    pub(super) fn load_part(&mut self, place: Place, bits: u32, memory: Operand) {
        let stored = bits.next_multiple_of(8);
        if !stored.is_power_of_two() {
            self.load_in_pieces(place, bits, memory);
        } else if let Place::Vector(register) = place {
            self.asm.emit(TO_VECTOR.sized(bits), register, memory);
        } else {
            let work = Self::work_register(place, Place::Nowhere);
            // Only a store of the same type may have written an `i1`, and that one cleared the other bits.
            self.asm.zero_extend(if bits == 1 { stored } else { bits }, work, memory);
            self.transfer_part(place, Place::General(work));
        }
    }

    /// Touches no byte beyond the value's own.
    #[cold]
    fn load_in_pieces(&mut self, place: Place, bits: u32, memory: Operand) {
        self.asm.set(RAX, 0);
        for (at, bits) in pieces(bits.div_ceil(8), 4) {
            self.asm.zero_extend(bits, RDX, displaced(memory, at));
            self.asm.shift(Shift::Left, 64, RDX, Some(8 * at));
            self.combine(Alu::Or, 64, RAX, Place::General(RDX));
        }
        self.asm.zero_extend(bits, RAX, Operand::Register(RAX));
        self.transfer_part(place, Place::General(RAX));
    }

    pub(super) fn store(&mut self, access: Access, value: Value, pointer: Value) -> Option<()> {
        let (ty, memory) = (self.body.type_of(value), self.memory(pointer, RCX)?);
        if ty.is_scalar() {
            let (bits, place) = (self.bits(value)?, self.place(value)?);
            self.store_part(place, bits, memory);
        } else {
            for ((offset, bits), place) in fields(self.types, ty).into_iter().zip(self.places(value)?) {
                self.store_part(place, bits, displaced(memory, offset));
            }
        }
        if access.ordering == Some(Ordering::SeqCst) {
            self.fence();
        }
        Some(())
    }

    /// May change `rax`.
    #[inline]
    pub(super) fn store_part(&mut self, place: Place, bits: u32, memory: Operand) {
        let bits = bits.next_multiple_of(8);
        match place {
            _ if !bits.is_power_of_two() => {
                self.transfer_part(Place::General(RAX), place);
                for (at, bits) in pieces(bits / 8, 4) {
                    self.asm.emit(STORE.exactly(bits), RAX, displaced(memory, at));
                    self.asm.shift(Shift::Right, 64, RAX, Some(bits));
                }
            }
            Place::Vector(register) => self.asm.emit(FROM_VECTOR.sized(bits), register, memory),
            Place::Number(number) if bits <= 32 || i32::try_from(number as i64).is_ok() => {
                let immediate = &number.to_le_bytes()[..bits.min(32) as usize / 8];
                self.asm.emit_with(Opcode::new(0xc7).exactly(bits), 0, memory, immediate);
            }
            _ => {
                let register = self.in_register(place, RAX);
                self.asm.emit(STORE.exactly(bits), register, memory);
            }
        }
    }

    /// `prefetcht0`
    pub(super) fn prefetch(&mut self, pointer: Value) -> Option<()> {
        let memory = self.memory(pointer, RCX)?;
        self.asm.emit(Opcode::new(0x0f18), 1, memory);
        Some(())
    }

    /// `mfence`
    fn fence(&mut self) {
        self.asm.put(&[0x0f, 0xae, 0xf0]);
    }

    pub(super) fn atomic(&mut self, inst: Inst, operands: &[Value]) -> Option<()> {
        let op = self.body[inst].op;
        if let Op::Fence(ordering) = op {
            if ordering == Ordering::SeqCst && binds_other_threads(self.body, inst) {
                self.fence();
            }
            return Some(());
        }
        let (bits, value, memory) =
            (self.bits(operands[1])?, self.place(operands[1])?, self.memory(operands[0], RCX)?);
        let is_counter =
            matches!(op, Op::AtomicRmw(RmwOp::Add, Access { ordering: Some(Ordering::Unordered), .. }));
        if let (true, Place::Nowhere, 64, Place::Number(small @ ..128)) =
            (is_counter, self.result(inst), bits, value)
        {
            self.asm.alu_number(Alu::Add, bits, memory, small as i32);
            return Some(());
        }
        self.transfer_part(Place::General(RAX), value);
        let (opcode, register) = match op {
            Op::AtomicRmw(RmwOp::Xchg, _) => (0x87, RAX),
            Op::AtomicRmw(RmwOp::Add, _) => (0x0fc1, RAX),
            Op::AtomicRmw(RmwOp::Sub, _) => {
                self.multiply(64, RAX, Place::Number(u64::MAX));
                (0x0fc1, RAX)
            }
            Op::CmpXchg(..) => {
                let replacement = self.place(operands[2])?;
                (0x0fb1, self.in_register(replacement, RDX))
            }
            _ => return None,
        };
        self.asm.put(&[LOCK][..usize::from(!is_counter)]);
        self.asm.emit(Opcode::new(opcode).exactly(bits), register, memory);
        if let Op::CmpXchg(..) = op {
            self.asm.set_if(Condition::EQUAL, RCX);
            return self.give_parts(inst, &[Place::General(RAX), Place::General(RCX)]);
        }
        self.give_low_bits(inst, bits, RAX);
        Some(())
    }

    /// `memcpy`, `memmove` and `memset`.
    pub(super) fn transfer(&mut self, inst: Inst, intrinsic: Intrinsic) -> Option<()> {
        let (arguments, fills) =
            (self.body.arguments(inst), matches!(intrinsic, Intrinsic::Memset | Intrinsic::MemsetInline));
        let Some(length) = inline_length(self.body, intrinsic, arguments) else {
            let routine = self.source.transfer_routine(self.linker, self.body, inst);
            return self.call_routine(inst, routine, &arguments[..3]);
        };
        let to = self.memory(arguments[0], RCX)?;
        if fills {
            let pattern = Place::Number(u64::from_le_bytes([self.body.as_u64(arguments[1])? as u8; 8]));
            pieces(length, 8).for_each(|(at, bits)| self.store_part(pattern, bits, displaced(to, at)));
        } else {
            let from = self.memory(arguments[1], RDX)?;
            self.copy(to, from, length);
        }
        Some(())
    }

    /// Copies a few bytes. May change `rax`.
    pub(super) fn copy(&mut self, to: Operand, from: Operand, length: u32) {
        // A small object has often just been stored field by field, and a wider load would wait for those stores.
        for (at, bits) in pieces(length, if length <= 32 { 8 } else { 16 }) {
            let (to, from) = (displaced(to, at), displaced(from, at));
            if bits < 128 {
                self.load_part(Place::General(RAX), bits, from);
                self.store_part(Place::General(RAX), bits, to);
            } else {
                self.asm.emit(LOAD_CHUNK, COPY_SCRATCH, from);
                self.store_chunk(COPY_SCRATCH, to);
            }
        }
    }

    /// Stores all of an SSE register.
    pub(super) fn store_chunk(&mut self, register: Register, memory: Operand) {
        self.asm.emit(STORE_CHUNK, register, memory);
    }
}
