//! Both sides of a call: the function's own frame, parameters and results, and those of its callees.

use jit_host_ir::{Align, AttributeSet, Body, Convention, Inst, Intrinsic, Known, Op, Types, Value};
use smallvec::SmallVec;

use super::allocate::{CALLEE_SAVED, NOT_GENERAL, PRESERVED, Registers, members, place_of, set_of_place};
use super::assembler::{Alu, Condition, LEA, Opcode, Operand, R11, RAX, RBP, RCX, RSP, TEST};
use super::memory::inline_length;
use super::moves::{Moves, Places};
use super::simd::is_passed_whole;
use super::stack::PAGE;
use super::{Emitter, Place, shapes};
use crate::host::SavedRegisters;
use crate::host::abi::{self, Assignment, C_ARGUMENTS, Piece, Route, va_list};
use crate::legalize::Statements;
use crate::parts::Part;
use crate::{Target, portable};

/// `push rbp; mov rbp, rsp`
pub(super) const OPEN_FRAME: [u8; 4] = [0x55, 0x48, 0x89, 0xe5];
/// The instructions that call or jump through an operand, which the register field tells apart.
pub(super) const INDIRECT: Opcode = Opcode::new(0xff);
pub(super) const CALL: u8 = 2;
/// A larger `byval` argument is left to Cranelift, which copies it with a loop.
const MOST_COPIED_BYTES: u32 = 512;
/// The bytes of `sub rsp, imm32`.
const RESERVE_BYTES: u32 = 7;

/// Which of the caller's registers a call may change.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Clobber {
    Everything,
    /// Only those that take its arguments, or that assembly names.
    Arguments,
}

/// `None` unless the instruction's code has a call in it that returns.
#[inline(always)]
pub(super) fn clobber_of(body: &Body, inst: Inst) -> Option<Clobber> {
    use Intrinsic::*;
    match body[inst].op {
        Op::Call(_) if body.details(inst).convention == Convention::ANY_REGISTER => Some(Clobber::Arguments),
        Op::Call(_) if Statements::number(body, body.operands(inst)[0]).is_some() => Some(Clobber::Arguments),
        Op::Call(_) | Op::Invoke(_) => Some(Clobber::Everything),
        Op::Intrinsic(intrinsic @ (Memcpy | MemcpyInline | Memmove | Memset | MemsetInline)) => {
            inline_length(body, intrinsic, body.operands(inst)).is_none().then_some(Clobber::Everything)
        }
        _ => None,
    }
}

/// Can this emitter be a callee that is passed such things? If it `has_chunks`, those may be vectors of one register.
pub(super) fn is_plain(types: &Types, params: &Assignment, has_chunks: bool) -> bool {
    let is_chunk = |Piece { part, place, .. }: &Piece| {
        has_chunks && matches!(place, abi::Place::Vector(_)) && is_passed_whole(types, part.ty)
    };
    passes_only(params, |piece| is_word(piece) || is_chunk(piece)) && params.route_in(false) == Route::Direct
}

fn is_word(Piece { part, place, .. }: &Piece) -> bool {
    part.register.bits() <= 64
        && (!part.ty.is_float() || part.register.is_float())
        && *place != abi::Place::FloatStack
}

fn passes_only(call: &Assignment, is_taken: impl Fn(&Piece) -> bool) -> bool {
    let is_usual = !call.rules.is_private
        && !call.changes_all()
        && call.general_registers & 1 << RAX == 0
        && !call.is_reshaped;
    is_usual && call.result_address.is_none() && call.results.iter().chain(&call.pieces).all(is_taken)
}

/// Each register is saved in the word below the frame pointer that its position gives.
fn saves(preserved: Registers) -> impl Iterator<Item = (Place, Place)> {
    let used = CALLEE_SAVED.into_iter().zip(1..).filter(move |&(register, _)| preserved >> register & 1 != 0);
    used.map(|(register, word)| (Place::General(register), Place::Slot(-8 * word)))
}

pub(super) fn saved_registers(preserved: Registers) -> SavedRegisters {
    SavedRegisters::at_words(std::array::from_fn(|at| {
        (preserved >> CALLEE_SAVED[at] & 1) as u32 * (at as u32 + 1)
    }))
}

/// A register that carries a part, which these attributes ask to have extended.
type Extension<'a> = (Place, Part, &'a AttributeSet);

/// The register that carries a piece.
fn carrier(piece: &Piece) -> Option<Place> {
    match piece.place {
        abi::Place::General(register) => Some(Place::General(register)),
        abi::Place::Vector(register) => Some(Place::Vector(register)),
        _ => None,
    }
}

#[derive(Default)]
pub(super) struct State {
    /// Where the instruction that makes room for the frame is.
    reserve_at: u32,
    /// The most bytes of arguments that any call passes on the stack.
    outgoing: u32,
    /// For each register, the slot in which it waits out calls, once it has needed one.
    shelters: Vec<Place>,
    /// The slot with the address that a function with an `sret` parameter returns.
    result_address: Option<Place>,
    /// Where the function's result goes.
    results: SmallVec<[Piece; 2]>,
    /// What `va_start` writes: the two offsets, and the addresses of the two areas.
    list: Option<[Place; 4]>,
}

impl<'a> Emitter<'a> {
    pub(super) fn enter(&mut self, params: &Assignment) -> Option<()> {
        self.asm.put(&OPEN_FRAME);
        self.convention.reserve_at = self.asm.offset();
        self.asm.put(&[0; RESERVE_BYTES as usize]);
        saves(self.allocation.preserved).for_each(|(register, slot)| self.transfer_part(slot, register));
        self.convention.results = SmallVec::from_slice(&params.results);
        if params.is_variadic {
            self.save_argument_registers(params)?;
        }

        let (mut moves, mut on_stack) = (Moves::new(), Vec::new());
        for pieces in params.pieces.chunk_by(|a, b| a.argument == b.argument) {
            let index = pieces[0].argument;
            let attributes = self.source.function.attributes.param(index as usize);
            for (piece, place) in pieces.iter().zip(self.places(Value::param(index))?) {
                match piece.place {
                    abi::Place::Stack(offset) => on_stack.push((place, piece.part.bits, offset)),
                    abi::Place::Copied { .. } => {}
                    _ => {
                        let carrier = carrier(piece)?;
                        moves.push((place, self.received(carrier, &piece.part)));
                        if params.returns_address && attributes.has(Known::StructRet) {
                            let slot = Place::Slot(self.frame.reserve(8, Align::EIGHT)?);
                            moves.push((*self.convention.result_address.insert(slot), carrier));
                        }
                    }
                }
            }
        }
        self.transfer_all(moves);
        for (place, bits, offset) in on_stack {
            self.load_part(place, bits, Operand::At(RBP, abi::STACK_ARGUMENTS + offset as i32));
            // Whoever passes an `i1` need not clear the rest of its byte.
            if bits == 1 && place != Place::Nowhere {
                let operand = self.as_operand(place, RAX);
                self.asm.alu_number(Alu::And, 64, operand, 1);
            }
        }
        Some(())
    }

    /// Another function leaves anything in the bits that a part does not use.
    fn received(&mut self, carrier: Place, part: &Part) -> Place {
        if let Place::General(register) = carrier {
            self.asm.zero_extend(part.bits, register, Operand::Register(register));
        }
        carrier
    }

    /// Parts are kept zero-extended, which serves any callee but one that asks for their sign.
    fn extend_for(&mut self, carrier: Place, part: &Part, attributes: &AttributeSet) {
        if let (Place::General(register), true) = (carrier, attributes.has(Known::SignExt)) {
            self.signed_into(register, part.bits, carrier);
        }
    }

    fn save_argument_registers(&mut self, named: &Assignment) -> Option<()> {
        let area = self.frame.reserve(va_list::VECTOR_END.into(), Align::SIXTEEN)?;
        for index in named.general()..abi::GENERAL_ARGUMENTS {
            self.transfer_part(
                Place::Slot(area + 8 * index as i32),
                Place::General(C_ARGUMENTS[index as usize]),
            );
        }
        for index in named.vector..abi::VECTOR_ARGUMENTS {
            self.store_chunk(
                index as u8,
                Operand::At(RBP, area + (va_list::GENERAL_END + 16 * index) as i32),
            );
        }
        let [general, vector] = [8 * named.general(), va_list::GENERAL_END + 16 * named.vector]
            .map(|offset| Place::Number(offset.into()));
        self.convention.list = Some([
            general,
            vector,
            Place::Frame(abi::STACK_ARGUMENTS + named.stack_bytes as i32),
            Place::Frame(area),
        ]);
        Some(())
    }

    pub(super) fn va_start(&mut self, list: Value) -> Option<()> {
        let (values, list) = (self.convention.list?, self.place(list)?);
        let list = self.in_register(list, RCX);
        let fields = [
            (va_list::GENERAL_OFFSET, 32),
            (va_list::VECTOR_OFFSET, 32),
            (va_list::STACK_AREA, 64),
            (va_list::REGISTER_AREA, 64),
        ];
        for (value, (field, bits)) in values.into_iter().zip(fields) {
            self.store_part(value, bits, Operand::At(list, field));
        }
        Some(())
    }

    pub(super) fn ret(&mut self, value: Option<Value>) -> Option<()> {
        if let Some(value) = value {
            let results = std::mem::take(&mut self.convention.results);
            // Numbers reach SSE registers through `rax`, so those registers are filled first.
            let (mut floats, mut others) = (Moves::new(), Moves::new());
            for (piece, &place) in results.iter().zip(&self.places(value)?) {
                let carrier = carrier(piece)?;
                if let Place::Vector(_) = carrier { &mut floats } else { &mut others }.push((carrier, place));
            }
            self.transfer_all(floats);
            self.transfer_all(others);
            for piece in &results {
                self.extend_for(carrier(piece)?, &piece.part, self.source.function.attributes.result());
            }
            self.convention.results = results;
        }
        self.convention.result_address.inspect(|&slot| self.transfer_part(Place::General(RAX), slot));
        saves(self.allocation.preserved).for_each(|(register, slot)| self.transfer_part(register, slot));
        self.clear_upper_halves();
        // leave; ret
        self.asm.put(&[0xc9, 0xc3]);
        Some(())
    }

    /// Now that the frame's size is known, makes room for it.
    pub(super) fn finish_frame(&mut self) -> Option<()> {
        let outgoing = Align::SIXTEEN.round_up(self.convention.outgoing.into());
        let size = -self.frame.reserve(outgoing, Align::SIXTEEN)?;
        self.finish_stack_moves(outgoing as u32);
        let at = self.convention.reserve_at;
        if size < PAGE {
            self.asm.patch(at, &[0x48, 0x81, 0xec]);
            self.asm.patch(at + 3, &size.to_le_bytes());
            return Some(());
        }
        // The prologue jumps here and back. r11 carries no argument.
        self.asm.patch(at, &[0x66, 0x90, 0xe9]);
        self.asm.patch(at + 3, &(self.asm.offset() - (at + RESERVE_BYTES)).to_le_bytes());
        let again = self.asm.new_label();
        self.asm.emit(LEA, R11, Operand::At(RBP, PAGE - size));
        self.asm.bind(again);
        self.asm.alu_number(Alu::Sub, 64, Operand::Register(RSP), PAGE);
        self.asm.emit(TEST, RAX, Operand::At(RSP, 0));
        self.asm.alu(Alu::Compare, 64, RSP, Operand::Register(R11));
        self.asm.jump(Some(Condition::ABOVE), again);
        self.asm.emit(LEA, RSP, Operand::At(RBP, -size));
        self.asm.emit(TEST, RAX, Operand::At(RSP, 0));
        self.asm.put(&[0xe9]);
        self.asm.put(&(at + RESERVE_BYTES).wrapping_sub(self.asm.offset() + 4).to_le_bytes());
        Some(())
    }

    /// A call or an `invoke`. Returns the offset of its return address.
    pub(super) fn call_with_site(&mut self, inst: Inst) -> Option<u32> {
        let body = self.body;
        let assignment = Assignment::of_call(self.types, self.source.function, body, inst).ok()?;
        let is_variadic = assignment.is_variadic;
        if !passes_only(&assignment, is_word)
            || assignment.stack_align > Align::SIXTEEN
            || body.must_reuse_frame(inst)
        {
            return None;
        }
        let changed = match clobber_of(body, inst)? {
            Clobber::Everything => Registers::MAX,
            Clobber::Arguments
                if assignment.vector > 0 || is_variadic || !body.operands(inst)[0].is_constant() =>
            {
                Registers::MAX
            }
            Clobber::Arguments => assignment.general_registers.into(),
        };
        let mut sheltered = self.shelter(inst, changed)?;
        let mut moves = Moves::new();
        let extended = self.pass_on_stack(&assignment, inst, &mut moves)?;
        // Where a variadic callee learns how many SSE registers it gets, nothing else can be.
        let scratch = if is_variadic || !body.operands(inst)[0].is_constant() { R11 } else { RAX };
        let callee =
            match body.direct_callee(inst).and_then(|symbol| portable::callee(self.linker, symbol).ok()) {
                Some(Target::Function { slot, .. }) if let Some(near) = self.asm.near(slot as u64) => near,
                _ => {
                    moves.push((Place::General(scratch), self.place(body.operands(inst)[0])?));
                    Operand::Register(scratch)
                }
            };
        moves.extend(is_variadic.then_some((Place::General(RAX), Place::Number(assignment.vector.into()))));
        self.transfer_all(moves);
        for (carrier, part, attributes) in &extended {
            self.extend_for(*carrier, part, attributes);
        }
        self.clear_upper_halves();
        self.asm.emit(INDIRECT, CALL, callee);
        let site = self.asm.offset();

        if self.liveness.intervals[inst.as_u32() as usize].uses > 0 {
            let mut results = Places::new();
            for piece in &assignment.results {
                results.push(self.received(carrier(piece)?, &piece.part));
            }
            self.give_parts(inst, &results)?;
            sheltered &= !self.parts_of(inst).iter().fold(0, |given, &place| given | set_of_place(place));
        }
        // Under `swiftcc`, one of these registers may have carried a result.
        self.restore(sheltered);
        Some(site)
    }

    pub(super) fn call(&mut self, inst: Inst, rest: &[Inst]) -> Option<()> {
        match Statements::number(self.body, self.body.operands(inst)[0]) {
            Some(number) => self.statement(inst, self.statements.get(number), rest),
            None => self.call_with_site(inst).map(drop),
        }
    }

    /// Stores the arguments that go on the stack. Adds the moves for the others, and returns those of them that
    /// must then be extended.
    fn pass_on_stack(
        &mut self,
        assignment: &Assignment,
        inst: Inst,
        moves: &mut Moves,
    ) -> Option<Vec<Extension<'a>>> {
        let (arguments, all) = (self.body.arguments(inst), &self.body.details(inst).attributes);
        let mut extended = Vec::new();
        self.convention.outgoing = self.convention.outgoing.max(assignment.stack_bytes);
        for pieces in assignment.pieces.chunk_by(|a, b| a.argument == b.argument) {
            let index = pieces[0].argument as usize;
            let (argument, attributes) = (arguments[index], all.param(index));
            for (piece, &place) in pieces.iter().zip(&self.places(argument)?) {
                match piece.place {
                    abi::Place::Stack(offset) => {
                        self.transfer_part(Place::General(RAX), place);
                        self.extend_for(Place::General(RAX), &piece.part, attributes);
                        self.store_part(Place::General(RAX), 64, Operand::At(RSP, offset as i32));
                    }
                    abi::Place::Copied { offset, size: size @ ..=MOST_COPIED_BYTES, .. } => {
                        let from = self.memory(argument, RCX)?;
                        self.copy(Operand::At(RSP, offset as i32), from, size);
                    }
                    _ => {
                        let carrier = carrier(piece)?;
                        moves.push((carrier, place));
                        extended.extend(
                            attributes.has(Known::SignExt).then_some((carrier, piece.part, attributes)),
                        );
                    }
                }
            }
        }
        Some(extended)
    }

    /// Calls a routine of the C library, which takes a few integers and whose result nobody wants.
    pub(super) fn call_routine(&mut self, inst: Inst, routine: *const (), arguments: &[Value]) -> Option<()> {
        let sheltered = self.shelter(inst, Registers::MAX)?;
        let word =
            portable::word_for(self.linker, routine as usize).and_then(|word| self.asm.near(word as u64));
        let mut moves =
            Moves::from_iter(word.is_none().then_some((Place::General(RAX), Place::Number(routine as u64))));
        for (&argument, register) in arguments.iter().zip(C_ARGUMENTS) {
            shapes(self.types, self.body.type_of(argument))?;
            moves.push((Place::General(register), *self.places(argument)?.first()?));
        }
        self.transfer_all(moves);
        self.clear_upper_halves();
        self.asm.emit(INDIRECT, CALL, word.unwrap_or(Operand::Register(RAX)));
        self.restore(sheltered);
        Some(())
    }

    /// Saves the registers that a call changes and whose values outlive it. Returns those, to be [restored](Self::restore).
    fn shelter(&mut self, inst: Inst, changed: Registers) -> Option<Registers> {
        // A routine that preserves registers knows only those of SSE.
        let changed = if self.selection.widest > 0 { changed | NOT_GENERAL } else { changed };
        self.shelter_all(self.allocation.live_across[inst.as_u32() as usize] & changed & !PRESERVED)
    }

    #[inline]
    pub(super) fn shelter_all(&mut self, kept: Registers) -> Option<Registers> {
        for register in members(kept) {
            let place = place_of(register);
            if self.convention.shelters.len() <= register {
                self.convention.shelters.resize((register + 1).next_multiple_of(16), Place::Nowhere);
            }
            if self.convention.shelters[register] == Place::Nowhere {
                self.convention.shelters[register] = match place {
                    Place::Vector(_) => self.room_for_vector()?,
                    _ => Place::Slot(self.frame.reserve(8, Align::EIGHT)?),
                };
            }
            self.transfer_part(self.convention.shelters[register], place);
        }
        Some(kept)
    }

    #[inline]
    pub(super) fn restore(&mut self, sheltered: Registers) {
        for register in members(sheltered) {
            self.transfer_part(place_of(register), self.convention.shelters[register]);
        }
    }
}
