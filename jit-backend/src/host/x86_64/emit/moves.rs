//! Finds values, and moves their parts between places.

use jit_host_ir::{Constant, Inst, Op, Value, ValueKind};
use smallvec::SmallVec;

use super::assembler::{Encoding, Fields, LEA, LOAD, Opcode, Operand, RAX, RBP, Register, STORE};
use super::liveness::index_of;
use super::simd::table;
use super::{Emitter, Place, shapes};
use crate::constant::resolve;
use crate::{Target, parts};

pub(super) type Places = SmallVec<[Place; 2]>;
/// Pairs of a destination and a source.
pub(super) type Moves = SmallVec<[(Place, Place); 8]>;

/// Holds one part while a cycle of moves is broken.
pub(super) const CYCLE_SCRATCH: Register = 14;
/// Carries bytes from memory to memory.
pub(super) const COPY_SCRATCH: Register = 15;

pub(super) const TO_VECTOR: Opcode = Opcode::new(0x0f6e).prefixed(0x66);
pub(super) const FROM_VECTOR: Opcode = Opcode::new(0x0f7e).prefixed(0x66);

/// Mostly no move overwrites what a later one reads. Any may pass through `rax`.
#[inline]
fn may_go_in_order(moves: &[(Place, Place)]) -> bool {
    const MOST_COMPARED: usize = 8;
    let is_spoiled = |at: usize| {
        let (rax, from) = (Place::General(RAX), moves[at].1);
        from == rax || moves[..at].iter().any(|&(to, _)| to == from || to == rax)
    };
    moves.len() <= MOST_COMPARED && !(1..moves.len()).any(is_spoiled)
}

impl Emitter<'_> {
    /// Where a value of one part is.
    #[inline]
    pub(super) fn place(&mut self, value: Value) -> Option<Place> {
        let ValueKind::Constant(id) = value.kind() else {
            let interval = &self.liveness.intervals[index_of(self.body, value)?];
            return Some(self.liveness.places[interval.first_part as usize]);
        };
        let index = id.as_u32() as usize;
        if self.constants[index] == Place::Nowhere {
            self.constants[index] = self.number(&self.body.constants()[index])?;
        }
        Some(self.constants[index])
    }

    fn number(&self, constant: &Constant) -> Option<Place> {
        let number = match constant.as_symbol() {
            Some(symbol) => match self.linker.symbol(symbol).ok()? {
                Target::Address(address) | Target::Function { address, .. } => address as u64,
                Target::ThreadLocal(_) | Target::Intrinsic(_) => return None,
            },
            None if let Some(bits) = constant.as_u64() => bits,
            None if constant.ty.scalar_bits()? > 64 => return None,
            None if constant.is_undefined() => 0,
            None => resolve(self.types, constant, self.linker).ok()?.as_u64()?,
        };
        Some(Place::Number(number))
    }

    /// Where each part of any value is.
    #[inline]
    pub(super) fn places(&mut self, value: Value) -> Option<Places> {
        let mut places = Places::new();
        match self.body.as_constant(value) {
            Some(constant) if constant.ty.is_scalar() => {
                places.push(shapes(self.types, constant.ty).and(self.place(value))?)
            }
            Some(constant) => {
                shapes(self.types, constant.ty).and_then(|_| self.constant_parts(constant, &mut places))?
            }
            None => {
                let interval = &self.liveness.intervals[index_of(self.body, value)?];
                match self.liveness.places[interval.first_part as usize..][..interval.parts.into()] {
                    [only] => places.push(only),
                    ref parts => places.extend_from_slice(parts),
                }
            }
        }
        Some(places)
    }

    fn constant_parts(&self, constant: &Constant, places: &mut Places) -> Option<()> {
        if constant.ty.is_scalar() {
            places.push(self.number(constant)?);
        } else if parts::size(self.types, constant.ty) != 0 {
            for index in 0..self.types.member_count(constant.ty)? {
                self.constant_parts(&constant.member(self.types, index)?, places)?;
            }
        }
        Some(())
    }

    /// Where each part of an instruction's result goes.
    #[inline]
    pub(super) fn parts_of(&self, inst: Inst) -> &[Place] {
        let interval = &self.liveness.intervals[inst.as_u32() as usize];
        &self.liveness.places[interval.first_part as usize..][..interval.parts.into()]
    }

    /// Where the result of an instruction goes, or its first part.
    #[inline]
    pub(super) fn result(&self, inst: Inst) -> Place {
        self.liveness.places[self.liveness.intervals[inst.as_u32() as usize].first_part as usize]
    }

    /// The general register in which to compute a result: its own, unless that holds `needed`, or else `rax`.
    #[inline]
    pub(super) fn work_register(result: Place, needed: Place) -> Register {
        match result {
            Place::General(register) if result != needed => register,
            _ => RAX,
        }
    }

    /// A general register that holds the part: its own, or else `scratch`.
    #[inline]
    pub(super) fn in_register(&mut self, place: Place, scratch: Register) -> Register {
        if let Place::General(register) = place {
            return register;
        }
        self.transfer_part(Place::General(scratch), place);
        scratch
    }

    /// The part as an operand of an integer instruction.
    #[inline]
    pub(super) fn as_operand(&mut self, place: Place, scratch: Register) -> Operand {
        match place {
            Place::Slot(offset) => Operand::At(RBP, offset),
            _ => Operand::Register(self.in_register(place, scratch)),
        }
    }

    /// Moves a part, and leaves the flags alone. A number or an address that goes anywhere but a general
    /// register may pass through `rax`.
    #[inline]
    pub(super) fn transfer_part(&mut self, to: Place, from: Place) {
        if to != from && to != Place::Nowhere {
            self.transfer_unequal(to, from);
        }
    }

    fn transfer_unequal(&mut self, to: Place, from: Place) {
        use Place::*;
        let (slot, register) = (|offset| Operand::At(RBP, offset), Operand::Register);
        match (to, from) {
            (General(to), General(from)) => self.asm.emit(LOAD.sized(64), to, register(from)),
            (General(to), Slot(from)) => self.asm.emit(LOAD.sized(64), to, slot(from)),
            (General(to), Number(number)) => self.asm.set(to, number),
            (General(to), Frame(offset)) => self.asm.emit(LEA, to, slot(offset)),
            (General(to), Vector(from)) => self.asm.emit(FROM_VECTOR.sized(64), from, register(to)),
            (Slot(to), General(from)) => self.asm.emit(STORE.sized(64), from, slot(to)),
            (Slot(to), Vector(from)) => self.asm.emit(FROM_VECTOR.sized(64), from, slot(to)),
            (Slot(to), Number(number)) if let Ok(number) = i32::try_from(number as i64) => {
                self.asm.emit_with(Opcode::new(0xc7).sized(64), 0, slot(to), &number.to_le_bytes());
            }
            (Vector(to), Vector(from)) if self.selection.widest > 0 => {
                self.move_chunk(table::LOAD, to, register(from))
            }
            (Vector(to), Spill(from)) => self.move_chunk(table::LOAD, to, slot(from)),
            (Spill(to), Vector(from)) => self.move_chunk(table::STORE, from, slot(to)),
            (Mask(to), Mask(from)) => self.move_mask(table::MASK_LOAD, to, register(from)),
            (Mask(to), Slot(from)) => self.move_mask(table::MASK_LOAD, to, slot(from)),
            (Mask(to), General(from)) => self.move_mask(table::MASK_FROM_GENERAL, to, register(from)),
            (Slot(to), Mask(from)) => self.move_mask(table::MASK_STORE, from, slot(to)),
            (General(to), Mask(from)) => self.move_mask(table::MASK_TO_GENERAL, to, register(from)),
            (Vector(to), Vector(from)) => self.asm.emit(Opcode::new(0x0f28), to, register(from)),
            (Vector(to), General(from)) => self.asm.emit(TO_VECTOR.sized(64), to, register(from)),
            (Vector(to), Slot(from)) => self.asm.emit(TO_VECTOR.sized(64), to, slot(from)),
            // A scalar is the first word of a vector's room.
            (Spill(to), General(_)) => self.transfer_unequal(Slot(to), from),
            (General(_), Spill(from)) => self.transfer_unequal(to, Slot(from)),
            (Slot(_) | Spill(_) | Vector(_) | Mask(_), _) if !matches!(from, Nowhere | Beyond(..)) => {
                let between =
                    if matches!(from, Slot(_) | Spill(_)) { Vector(COPY_SCRATCH) } else { General(RAX) };
                self.transfer_unequal(between, from);
                self.transfer_unequal(to, between);
            }
            _ => unreachable!("{from:?} cannot move to {to:?}"),
        }
    }

    fn move_chunk(&mut self, encoding: Encoding, register: Register, other: Operand) {
        self.asm.emit_vector(encoding, Fields::new(self.selection.widest, register, other), &[]);
    }

    fn move_mask(&mut self, encoding: Encoding, register: Register, other: Operand) {
        self.asm.emit_vector(encoding, Fields::new(16, register, other), &[]);
    }

    /// Makes all the moves as if at once.
    #[inline]
    pub(super) fn transfer_all(&mut self, mut moves: Moves) {
        self.transfer_together(&mut moves);
    }

    pub(super) fn transfer_together(&mut self, moves: &mut [(Place, Place)]) {
        let mut count = 0;
        for at in 0..moves.len() {
            let (to, from) = moves[at];
            if to != from && to != Place::Nowhere {
                moves[count] = (to, from);
                count += 1;
            }
        }
        let moves = &mut moves[..count];
        if may_go_in_order(moves) {
            for &mut (to, from) in moves {
                self.transfer_among(to, from, true);
            }
            return;
        }
        let is_rax_free =
            moves.iter().all(|&(to, from)| to != Place::General(RAX) && from != Place::General(RAX));
        // Numbers and addresses read no place, so they wait. The one for `rax` waits for those that pass through it.
        let is_computed = |from: Place| matches!(from, Place::Number(_) | Place::Frame(_));
        moves.sort_unstable_by_key(|&(to, from)| {
            (is_computed(from), to == Place::General(RAX) && is_computed(from), to)
        });
        let (copies, computed) = moves.split_at(moves.partition_point(|&(_, from)| !is_computed(from)));
        match *copies {
            [] => {}
            [(to, from)] => self.transfer_among(to, from, is_rax_free),
            _ => self.permute(copies, is_rax_free),
        }
        computed.iter().for_each(|&(to, from)| self.transfer_part(to, from));
    }

    /// A word goes from slot to slot several cycles sooner through a general register than through a vector one.
    #[inline]
    fn transfer_among(&mut self, to: Place, mut from: Place, is_rax_free: bool) {
        if let (Place::Slot(_), Place::Slot(_), true) = (to, from, is_rax_free) {
            from = Place::General(self.in_register(from, RAX));
        }
        self.transfer_part(to, from);
    }

    /// Makes each of these moves, which are sorted by destination, once no other needs to read that.
    fn permute(&mut self, moves: &[(Place, Place)], is_rax_free: bool) {
        const MADE: u32 = u32::MAX;
        let overwriter = |at: usize| moves.binary_search_by_key(&moves[at].1, |&(to, _)| to).ok();
        let mut readers = SmallVec::<[u32; 8]>::from_elem(0, moves.len());
        (0..moves.len()).filter_map(overwriter).for_each(|at| readers[at] += 1);
        for first in 0..moves.len() {
            let mut next = Some(first);
            while let Some(at) = next.filter(|&at| readers[at] == 0) {
                self.transfer_among(moves[at].0, moves[at].1, is_rax_free);
                readers[at] = MADE;
                next = overwriter(at).inspect(|&freed| readers[freed] -= 1);
            }
        }
        // Only cycles are left.
        for first in 0..moves.len() {
            if readers[first] == MADE {
                continue;
            }
            let (aside, mut at) = (Place::Vector(CYCLE_SCRATCH), first);
            self.transfer_part(aside, moves[first].0);
            while let Some(next) = overwriter(at).filter(|&next| next != first) {
                self.transfer_part(moves[at].0, moves[at].1);
                (readers[next], at) = (MADE, next);
            }
            self.transfer_part(moves[at].0, aside);
        }
    }

    /// Gives an instruction's result these parts.
    pub(super) fn give_parts(&mut self, inst: Inst, parts: &[Place]) -> Option<()> {
        let results = Some(self.parts_of(inst)).filter(|results| results.len() == parts.len())?;
        let mut moves = Moves::new();
        for (&result, &part) in results.iter().zip(parts) {
            moves.push((result, part));
        }
        self.transfer_all(moves);
        Some(())
    }

    /// `freeze`, `extractvalue` and `insertvalue`, which only pick among their operands' parts.
    pub(super) fn regroup(&mut self, inst: Inst) -> Option<()> {
        let (body, types) = (self.body, self.types);
        let (op, operands) = (body[inst].op, body.operands(inst));
        let mut all = self.places(operands[0])?;
        let first_of = |indices: &[Value]| {
            indices.iter().try_fold((0, body.type_of(operands[0])), |(first, ty), &index| {
                let (more, member) = parts::member_parts(types, ty, body.as_u64(index)?)?;
                Some((first + more, member))
            })
        };
        match op {
            // A statement has put its results in their places.
            Op::ExtractValue if all.is_empty() => return Some(()),
            Op::ExtractValue => {
                let (first, member) = first_of(&operands[1..])?;
                return self.give_parts(inst, all.get(first..)?.get(..shapes(types, member)?.0.into())?);
            }
            Op::InsertValue => {
                let (member, (first, _)) = (self.places(operands[1])?, first_of(&operands[2..])?);
                all.get_mut(first..first + member.len())?.copy_from_slice(&member);
            }
            _ => operands[1..]
                .iter()
                .try_for_each(|&operand| self.places(operand).map(|more| all.extend(more)))?,
        }
        self.give_parts(inst, &all)
    }
}
