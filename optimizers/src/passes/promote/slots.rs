//! Finds the allocas whose address never escapes, and cuts each into the pieces that become variables.
//!
//! Any cut would be correct, since an access may span pieces or touch part of one. A good cut makes
//! nearly every access exactly one piece.

use std::ops::Range;

use cranelift_entity::{PrimaryMap, entity_impl};
use jit_host_ir::{Align, Block, Body, Cfg, Inst, Intrinsic, Op, Type, Types, Value, fold};

use crate::collectors::references_in_local;
use crate::edit::{Ssa, Variable, members};
use crate::exits::state_start;
use crate::table::{Lists, Table, per_inst};

/// Larger objects stay in memory.
const MOST_BYTES: u64 = 1024;
/// A longer `memcpy` or `memset` is better left as one than turned into a value for each word.
const LONGEST_TRANSFER: u64 = 128;

/// The most pieces of one object that an exit stores.
const MOST_PENDING: usize = 16;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Slot(u32);
entity_impl!(Slot);

/// An address within a slot.
#[derive(Clone, Copy)]
pub(super) struct Place {
    pub(super) slot: Slot,
    pub(super) offset: u32,
}

/// The bytes of a slot that one variable holds.
#[derive(Clone, Copy)]
pub(super) struct Piece {
    pub(super) start: u32,
    pub(super) end: u32,
    pub(super) ty: Type,
    pub(super) variable: Variable,
}

struct SlotData {
    size: u32,
    escapes: bool,
    alloca: Inst,
    /// Whether a resumption may use it. It then stays, and is filled by the exit.
    is_in_state: bool,
    /// The first access. Most slots have no other kind.
    first: Option<Span>,
    pieces: Range<usize>,
}

/// An access: a scalar or a vector, or with type `void` a transfer of bytes, which can be cut anywhere.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Span {
    start: u32,
    end: u32,
    ty: Type,
}

pub(super) struct Slots {
    slots: PrimaryMap<Slot, SlotData>,
    places: Table<Inst, Option<Place>>,
    spans: Vec<(Slot, Span)>,
    pieces: Vec<Piece>,
}

impl Slots {
    /// The slots of a body, with a variable of `ssa` for each piece, unless none can be promoted.
    pub(super) fn find(types: &Types, body: &Body, cfg: &Cfg, ssa: &mut Ssa) -> Option<Self> {
        let mut found =
            Self { slots: PrimaryMap::new(), places: Table::new(), spans: Vec::new(), pieces: Vec::new() };
        for &inst in body.insts(Block::ENTRY) {
            if let Some(size @ ..=MOST_BYTES) = crate::analysis::alloca_size(types, body, inst) {
                if found.slots.is_empty() {
                    found.places = per_inst(body, None);
                }
                let slot = found.slots.push(SlotData {
                    size: size as u32,
                    escapes: false,
                    alloca: inst,
                    is_in_state: false,
                    first: None,
                    pieces: 0..0,
                });
                found.places[inst] = Some(Place { slot, offset: 0 });
            }
        }
        if found.slots.is_empty() {
            return None;
        }
        // Only phis use values that come later in this order, so they wait until every address is known.
        let order = cfg.reverse_postorder();
        let others = order.iter().flat_map(|&block| &body.insts(block)[body.phis(block).len()..]);
        others.for_each(|&inst| found.visit(types, body, inst));
        order.iter().flat_map(|&block| body.phis(block)).for_each(|&phi| found.visit(types, body, phi));
        // A reference stays one, even if it is only ever copied as bytes. A slot without accesses may have been promoted
        // before, and then its states have its content already.
        for slot in found.slots.keys() {
            let SlotData { alloca, first: Some(_), .. } = found.slots[slot] else { continue };
            for offset in references_in_local(types, body, alloca) {
                found.note_span(Place { slot, offset }, size_of::<usize>() as u64, Type::REFERENCE);
            }
        }

        let mut spans = Lists::new(found.slots.len(), &found.spans);
        for slot in found.slots.keys() {
            found.cut(slot, &mut spans[slot], ssa);
        }
        found.slots.values().any(|slot| !slot.escapes).then_some(found)
    }

    /// The place that a value points to, if its slot is promoted.
    #[inline]
    pub(super) fn place(&self, address: Value) -> Option<Place> {
        self.places[address.as_inst()?].filter(|place| !self.slots[place.slot].escapes)
    }

    /// The `alloca` of a promoted place, if it stays for a resumption.
    #[inline]
    pub(super) fn lasting_alloca(&self, place: Place) -> Option<Inst> {
        self.slots[place.slot].is_in_state.then_some(self.slots[place.slot].alloca)
    }

    /// The pieces that overlap `size` bytes at a place.
    #[inline]
    pub(super) fn pieces(&self, place: Place, size: u32) -> &[Piece] {
        let all = &self.pieces[self.slots[place.slot].pieces.clone()];
        let rest = &all[all.partition_point(|piece| piece.end <= place.offset)..];
        &rest[..rest.iter().take_while(|piece| piece.start < place.offset.saturating_add(size)).count()]
    }

    #[inline]
    fn visit(&mut self, types: &Types, body: &Body, inst: Inst) {
        for (position, operand) in body.operands(inst).iter().enumerate() {
            if let Some(place) = operand.as_inst().and_then(|address| self.places[address])
                && self.note_use(types, body, inst, position, place).is_none()
            {
                self.slots[place.slot].escapes = true;
            }
        }
    }

    /// Records one use of an address, unless it lets the address escape.
    fn note_use(
        &mut self,
        types: &Types,
        body: &Body,
        inst: Inst,
        position: usize,
        place: Place,
    ) -> Option<()> {
        use Intrinsic::*;
        let operands = body.operands(inst);
        match (body[inst].op, position) {
            (Op::Load(access), 0) if access.is_plain() => self.note_value(types, place, body[inst].ty),
            (Op::Store(access), 1) if access.is_plain() => {
                self.note_value(types, place, body.type_of(operands[0]))
            }
            (Op::Gep(element), 0) if body[inst].ty.is_pointer() => {
                let added =
                    fold::gep_offset(types, element, operands[1..].iter().map(|&index| body.as_i64(index)))?;
                let offset = u32::try_from(added.checked_add(place.offset.into())?).ok()?;
                self.places[inst] = Some(Place { offset, ..place });
                Some(())
            }
            (Op::Cast(jit_host_ir::CastOp::Bitcast), 0) if body[inst].ty.is_pointer() => {
                self.places[inst] = Some(place);
                Some(())
            }
            (Op::Intrinsic(LifetimeStart | LifetimeEnd) | Op::DebugRecord(..), _) => Some(()),
            (Op::Intrinsic(Memcpy | MemcpyInline | Memmove | Memset | MemsetInline), 0 | 1) => {
                let size = body.as_u64(operands[2]).filter(|&size| size <= LONGEST_TRANSFER)?;
                (body.as_u64(operands[3])? == 0).then(|| self.note_span(place, size, Type::VOID))?
            }
            _ if position >= state_start(body, inst) => {
                self.slots[place.slot].is_in_state = true;
                Some(())
            }
            _ => None,
        }
    }

    #[inline]
    fn note_value(&mut self, types: &Types, place: Place, ty: Type) -> Option<()> {
        let size = types.layout(ty)?.store_size;
        if !ty.is_aggregate() {
            return self.note_span(place, size, ty);
        }
        if size > LONGEST_TRANSFER || types.member_count(ty)? > LONGEST_TRANSFER {
            return None;
        }
        members(types, ty).try_for_each(|(_, offset, member)| {
            self.note_value(types, Place { offset: place.offset.checked_add(offset)?, ..place }, member)
        })
    }

    #[inline]
    fn note_span(&mut self, place: Place, size: u64, ty: Type) -> Option<()> {
        let slot = &mut self.slots[place.slot];
        let end = u32::try_from(u64::from(place.offset) + size).ok().filter(|&end| end <= slot.size)?;
        let span = Span { start: place.offset, end, ty };
        if *slot.first.get_or_insert(span) != span {
            self.spans.push((place.slot, span));
        }
        Some(())
    }

    fn cut(&mut self, slot: Slot, others: &mut [Span], ssa: &mut Ssa) {
        let Some(first) = self.slots[slot].first.filter(|_| !self.slots[slot].escapes) else { return };
        let start = self.pieces.len();
        let mut add =
            |Span { start, end, ty }| self.pieces.push(Piece { start, end, ty, variable: ssa.variable(ty) });
        if others.is_empty() && first.ty != Type::VOID {
            add(first);
        } else if let Some(spans) = disjoint(others.iter().copied().chain([first]).collect())
            && (spans.len() <= MOST_PENDING || !self.slots[slot].is_in_state)
        {
            spans.into_iter().for_each(add);
        } else {
            self.slots[slot].escapes = true;
        }
        self.slots[slot].pieces = start..self.pieces.len();
    }
}

/// Sorted spans that cover the given ones without overlapping.
fn disjoint(mut spans: Vec<Span>) -> Option<Vec<Span>> {
    // The order of two vector types is that in which their context met them, and must not show in the result.
    spans.sort_by_key(|span| (span.start, span.end, if span.ty.is_vector() { Err(()) } else { Ok(span.ty) }));
    spans.dedup();
    let mut pieces: Vec<Span> = Vec::new();
    for &span in spans.iter().filter(|span| span.ty != Type::VOID) {
        match pieces.last_mut() {
            // The members of a union share an integer, unless they are vectors of one size.
            Some(last) if span.start < last.end => {
                let same_bytes = (span.start, span.end) == (last.start, last.end);
                let has_reference = [last.ty, span.ty].contains(&Type::REFERENCE);
                last.end = last.end.max(span.end);
                if has_reference {
                    // As an integer, it would miss its object's move.
                    last.ty =
                        (last.end - last.start == size_of::<usize>() as u32).then_some(Type::REFERENCE)?;
                } else if !(same_bytes && last.ty.is_vector()) {
                    last.ty = Type::int(8 * (last.end - last.start));
                }
                if last.end - last.start > 16 {
                    return None;
                }
            }
            _ => pieces.push(span),
        }
    }
    // Bytes that are only ever transferred become aligned words.
    let mut gaps = Vec::new();
    let mut at = 0;
    for transfer in spans.iter().filter(|span| span.ty == Type::VOID) {
        at = at.max(transfer.start);
        while at < transfer.end {
            let next = pieces.get(pieces.partition_point(|piece| piece.end <= at));
            if let Some(piece) = next.filter(|piece| piece.start <= at) {
                at = piece.end;
                continue;
            }
            let room = next.map_or(transfer.end, |piece| piece.start.min(transfer.end)) - at;
            let size = (1 << room.ilog2()).min(Align::EIGHT.at_offset(at.into()).bytes() as u32);
            gaps.push(Span { start: at, end: at + size, ty: Type::int(8 * size) });
            at += size;
        }
    }
    pieces.append(&mut gaps);
    pieces.sort_unstable_by_key(|piece| piece.start);
    Some(pieces)
}
