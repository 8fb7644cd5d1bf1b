//! Promotes allocas to SSA values: scalar replacement of aggregates and mem2reg, in one sweep.
//!
//! Loads, stores and short transfers become reads and writes of the [pieces](slots) that they touch.

mod slots;

use jit_host_ir::{
    Access, Align, Body, Builder, CastOp, Cfg, Constant, Inst, Intrinsic, Op, Substitution, Type, Types,
    Value,
};
use slots::{Piece, Place, Slots};
use smallvec::SmallVec;

use crate::edit::{Ssa, Variable, members, prune};
use crate::exits::state::State;
use crate::exits::state_start;
use crate::table::{Table, operands};

/// Replaces each alloca whose address does not escape with SSA values, and drops debug records and
/// lifetime markers.
pub fn promote_allocas(types: &Types, body: &mut Body) {
    let cfg = prune(body);
    let substitution = promote_in(types, body, &cfg);
    body.substitute(&substitution);
}

/// Promotes, and leaves it to the caller to replace the loads.
pub(crate) fn promote_in(types: &Types, body: &mut Body, cfg: &Cfg) -> Substitution {
    let mut ssa = Ssa::default();
    let Some(slots) = Slots::find(types, body, cfg, &mut ssa) else { return Substitution::default() };
    body.reserve(body.inst_bound() / 2, body.inst_bound() / 2, 0);
    let (substitution, build, current) =
        (Substitution::for_body(body), Builder::new(types, body), Table::new());
    let mut promoter = Promoter { build, slots: &slots, ssa, current, substitution };
    let mut insts = Vec::new();
    for &block in cfg.reverse_postorder() {
        promoter.build.block = block;
        insts.append(promoter.build.body.insts_mut(block));
        for inst in insts.drain(..) {
            if promoter.rewrite(inst).is_none() {
                promoter.build.body.append(block, inst);
            }
        }
    }
    let Promoter { ssa, mut substitution, .. } = promoter;
    ssa.resolve(body, cfg, &mut substitution);
    substitution
}

struct Promoter<'a> {
    build: Builder<'a>,
    slots: &'a Slots,
    ssa: Ssa,
    /// Each variable's value, with the block that it holds in.
    current: Table<Variable, Option<(jit_host_ir::Block, Value)>>,
    substitution: Substitution,
}

impl Promoter<'_> {
    /// Does the work of an instruction with variables, unless it has to stay.
    #[inline]
    fn rewrite(&mut self, inst: Inst) -> Option<()> {
        use Intrinsic::*;
        let body = &*self.build.body;
        match body[inst].op {
            Op::Load(_) => {
                let value = self.load(self.slots.place(body.operands(inst)[0])?, body[inst].ty);
                self.substitution.insert(inst, value);
            }
            Op::Store(_) => {
                let [value, address] = operands(body, inst);
                self.store(self.slots.place(address)?, value);
            }
            Op::Alloca(..) | Op::Gep(_) | Op::Cast(CastOp::Bitcast) => {
                let place = self.slots.place(inst.into())?;
                return self.slots.lasting_alloca(place).is_none().then_some(());
            }
            // An object's life starts without a value, so none is carried around a loop into it.
            Op::Intrinsic(LifetimeStart) => {
                let place = self.slots.place(body.operands(inst)[0]);
                let pieces = place.map_or(&[][..], |place| self.slots.pieces(place, u32::MAX));
                for piece in pieces {
                    let undefined = self.build.constant(Constant::undef(piece.ty));
                    self.set(piece, undefined);
                }
            }
            Op::Intrinsic(LifetimeEnd) | Op::DebugRecord(..) => {}
            Op::Intrinsic(Memcpy | MemcpyInline | Memmove) => self.copy(inst)?,
            Op::Intrinsic(Memset | MemsetInline) => self.fill(inst)?,
            Op::Call(_) | Op::Invoke(_) | Op::Intrinsic(Trap) => {
                self.add_pending_stores(inst);
                return None;
            }
            _ => return None,
        }
        Some(())
    }

    /// Adds to a state the content of each promoted local that it names.
    fn add_pending_stores(&mut self, inst: Inst) {
        let (body, slots) = (&*self.build.body, self.slots);
        let named =
            body.operands(inst)[state_start(body, inst)..].iter().filter_map(|&value| slots.place(value));
        let mut locals: SmallVec<[_; 4]> =
            named.filter_map(|place| Some((slots.lasting_alloca(place)?, place))).collect();
        locals.sort_unstable_by_key(|&(alloca, _)| alloca);
        locals.dedup_by_key(|&mut (alloca, _)| alloca);
        let mut stores = Vec::new();
        for (alloca, place) in locals {
            for piece in slots.pieces(Place { offset: 0, ..place }, u32::MAX) {
                stores.extend([
                    alloca.into(),
                    self.build.int(Type::I32, piece.start.into()),
                    self.get(piece),
                ]);
            }
        }
        if !stores.is_empty()
            && let Some(mut state) = State::of(self.build.body, inst)
        {
            state.push_stores(stores);
            state.attach(self.build.body, inst);
        }
    }

    fn copy(&mut self, inst: Inst) -> Option<()> {
        let [to, from, size] = operands(self.build.body, inst);
        let (target, source) = (self.slots.place(to), self.slots.place(from));
        let parts = self.parts(target.or(source)?, self.build.body.as_u64(size)? as u32);
        let attributes = &self.build.body.details(inst).attributes;
        let [to_align, from_align] = [0, 1].map(|at| attributes.param(at).align().unwrap_or(Align::ONE));
        let access = |align: Align, offset: u32| Access::plain(align.at_offset(offset.into()));
        self.build.details = self.build.body.same_place(inst);
        // Every part is read before any is written, since the two ranges may overlap.
        let mut values = SmallVec::<[Value; 4]>::new();
        for &(offset, ty) in &parts {
            values.push(match source {
                Some(place) => self.load(place.plus(offset), ty),
                None => {
                    let address = self.build.offset(from, offset.into());
                    self.build.inst(Op::Load(access(from_align, offset)), ty, &[address]).into()
                }
            });
        }
        for (&(offset, _), value) in parts.iter().zip(values) {
            if let Some(place) = target {
                self.store(place.plus(offset), value);
            } else {
                let address = self.build.offset(to, offset.into());
                self.build.inst(Op::Store(access(to_align, offset)), Type::VOID, &[value, address]);
            }
        }
        self.build.details = jit_host_ir::DetailsId::NONE;
        Some(())
    }

    fn fill(&mut self, inst: Inst) -> Option<()> {
        let [to, byte, size] = operands(self.build.body, inst);
        let place = self.slots.place(to)?;
        for (offset, ty) in self.parts(place, self.build.body.as_u64(size)? as u32) {
            let (size, mut filled) = (self.size_of(ty), 1);
            let word = Type::int(8 * size);
            let mut value = self.build.resize(CastOp::ZExt, byte, word);
            while filled < size {
                let shifted = self.shift(value, 0, filled);
                (value, filled) = (self.build.or(value, shifted), 2 * filled);
            }
            self.store(place.plus(offset), value);
        }
        Some(())
    }

    /// The offset and the type of each value that a transfer of `size` bytes at a place moves.
    fn parts(&self, place: Place, size: u32) -> SmallVec<[(u32, Type); 4]> {
        let parts = self.slots.pieces(place, size).iter().filter(|_| size > 0).map(|piece| {
            let (start, end) = (piece.start.max(place.offset), piece.end.min(place.offset + size));
            // A type such as `i1` does not carry all the bits of its bytes.
            let is_whole =
                (start, end) == (piece.start, piece.end) && self.bits_of(piece.ty) == 8 * (end - start);
            (start - place.offset, if is_whole { piece.ty } else { Type::int(8 * (end - start)) })
        });
        parts.collect()
    }

    #[inline]
    fn load(&mut self, place: Place, ty: Type) -> Value {
        if ty.is_aggregate() {
            let empty = self.build.constant(Constant::poison(ty));
            return members(self.build.types, ty).fold(empty, |whole, (index, offset, member)| {
                let member = self.load(place.plus(offset), member);
                self.build.insert_value(whole, member, index)
            });
        }
        let size = self.size_of(ty);
        match self.slots.pieces(place, size) {
            [piece] if (piece.start, piece.end) == (place.offset, place.offset + size) => {
                let value = self.get(piece);
                self.convert(value, ty)
            }
            pieces => self.gather(pieces, place.offset, ty),
        }
    }

    /// Assembles a value from the parts of several pieces, or from part of one.
    fn gather(&mut self, pieces: &[Piece], start: u32, ty: Type) -> Value {
        let word = Type::int(8 * self.size_of(ty));
        let mut whole = self.build.int(word, 0);
        for piece in pieces {
            let value = self.get(piece);
            let part = self.move_bytes(value, piece.start, start, word);
            whole = self.build.or(part, whole);
        }
        self.convert(whole, ty)
    }

    #[inline]
    fn store(&mut self, place: Place, value: Value) {
        let ty = self.build.body.type_of(value);
        if ty.is_aggregate() {
            for (index, offset, _) in members(self.build.types, ty) {
                let member = self.build.extract_value(value, index);
                self.store(place.plus(offset), member);
            }
            return;
        }
        let size = self.size_of(ty);
        for piece in self.slots.pieces(place, size) {
            let is_exact = (piece.start, piece.end) == (place.offset, place.offset + size);
            let value = if is_exact { value } else { self.merge(piece, place.offset, size, value) };
            let value = self.convert(value, piece.ty);
            self.set(piece, value);
        }
    }

    /// A piece's bytes after a store of `size` bytes at `start` that does not match it.
    fn merge(&mut self, piece: &Piece, start: u32, size: u32, value: Value) -> Value {
        let word = Type::int(8 * (piece.end - piece.start));
        let new = self.move_bytes(value, start, piece.start, word);
        if start <= piece.start && piece.end <= start + size {
            return new;
        }
        let ones = self.build.int(Type::int(8 * size), -1);
        let (written, all) = (self.move_bytes(ones, start, piece.start, word), self.build.int(word, -1));
        let (unwritten, old) = (self.build.xor(written, all), self.get(piece));
        let old = self.convert(old, word);
        let kept = self.build.and(old, unwritten);
        self.build.or(kept, new)
    }

    /// What a `word` at offset `to` sees of a value at offset `from`, with zeros elsewhere.
    fn move_bytes(&mut self, value: Value, from: u32, to: u32, word: Type) -> Value {
        let size = self.size_of(self.build.body.type_of(value));
        let bits = self.convert(value, Type::int(8 * size));
        let bits = if from < to { self.shift(bits, to, from) } else { bits };
        let bits = self.build.resize(CastOp::ZExt, bits, word);
        if from > to { self.shift(bits, to, from) } else { bits }
    }

    /// Moves the byte at position `from` of an integer to position `to`.
    fn shift(&mut self, bits: Value, from: u32, to: u32) -> Value {
        let amount = self.build.int(self.build.body.type_of(bits), (8 * from.abs_diff(to)).into());
        if from < to { self.build.shl(bits, amount) } else { self.build.lshr(bits, amount) }
    }

    /// The same bytes as another type.
    #[inline]
    fn convert(&mut self, value: Value, to: Type) -> Value {
        if self.build.body.type_of(value) == to {
            value
        } else {
            crate::edit::reinterpret(&mut self.build, value, to)
        }
    }

    #[inline]
    fn get(&mut self, piece: &Piece) -> Value {
        let block = self.build.block;
        match self.current[piece.variable] {
            Some((holds_in, value)) if holds_in == block => value,
            _ => {
                let value = self.ssa.read(self.build.body, piece.variable, block);
                self.current[piece.variable] = Some((block, value));
                value
            }
        }
    }

    #[inline]
    fn set(&mut self, piece: &Piece, value: Value) {
        self.current[piece.variable] = Some((self.build.block, value));
        self.ssa.write(piece.variable, self.build.block, value);
    }

    #[inline]
    fn size_of(&self, ty: Type) -> u32 {
        self.bits_of(ty).div_ceil(8)
    }

    #[inline]
    fn bits_of(&self, ty: Type) -> u32 {
        crate::edit::bits_of(self.build.types, ty)
    }
}

impl Place {
    fn plus(self, bytes: u32) -> Self {
        Self { offset: self.offset + bytes, ..self }
    }
}
