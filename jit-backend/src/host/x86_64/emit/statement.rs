//! Inline assembly: moves its operands to their seats and back, and saves what it changes.

use jit_host_ir::{Align, Inst, Type};

use super::allocate::{PRESERVED, place_of, set_of_place};
use super::assembler::{LOAD, Opcode, Operand, RBP, RSP, STORE};
use super::liveness::results_apart;
use super::moves::{COPY_SCRATCH, CYCLE_SCRATCH, Moves, Places};
use super::{Emitter, Place};
use crate::host::assembly::{FRAME_POINTERS, Homes, Registers, Seat, Statement};

/// Moving several values at once needs these, so an operand in one of them goes by way of the frame.
const MOVING_SCRATCH: Registers = 1 << (16 + CYCLE_SCRATCH) | 1 << (16 + COPY_SCRATCH);

const PUSH_RBP: u8 = 0x55;
const POP_RBP: u8 = 0x5d;
const POP: Opcode = Opcode::new(0x8f);

impl Emitter<'_> {
    /// `rest` is what follows it in its block.
    pub(super) fn statement(&mut self, inst: Inst, statement: &Statement, rest: &[Inst]) -> Option<()> {
        let arguments = self.body.operands(inst)[1..].iter().map(|&argument| self.place(argument));
        let arguments: Places = arguments.collect::<Option<_>>()?;
        let results = self.results_of(inst, statement, rest)?;
        let places_of = |at: usize| {
            let binding = &statement.bindings[at];
            [binding.argument.map(|at| arguments[at]), binding.result.map(|at| results[at])]
        };
        let homes = (0..statement.bindings.len()).map(places_of).map(|places| {
            let [argument, result] = places.map(|place| place.map_or(0, set_of_place));
            let frame = if let Some(Place::Frame(offset)) = places[0] { Some(offset) } else { None };
            Homes { argument, result, frame }
        });
        let homes: Vec<Homes> = homes.collect();
        // A result may have taken its register from a value that went to the frame.
        let kept =
            self.allocation.live_across[inst.as_u32() as usize] | PRESERVED & !self.allocation.preserved;
        let kept = homes.iter().fold(kept, |kept, homes| kept & !homes.result);
        let (seats, code) = statement.settle(&homes, kept | MOVING_SCRATCH).ok()?;
        // What `rbp` is to hold for the statement waits in the frame, before it and after it.
        let for_rbp = match statement.clobbers >> RBP & 1 != 0 || seats.contains(&Seat::Register(RBP)) {
            true => Some(self.frame.reserve(8, Align::EIGHT)?),
            false => None,
        };

        let mut changed = statement.clobbers | statement.disturbed;
        let (mut inputs, mut outputs) = (Moves::new(), Moves::new());
        for (at, (&seat, binding)) in seats.iter().zip(&statement.bindings).enumerate() {
            let Seat::Register(register) = seat else { continue };
            let seat = for_rbp.filter(|_| register == RBP).map_or(place_of(register.into()), Place::Slot);
            let [argument, result] = places_of(at);
            changed |= Registers::from(binding.is_written || argument != Some(seat)) << register;
            inputs.extend(argument.map(|argument| (seat, argument)));
            outputs.extend(result.map(|result| (result, seat)));
        }
        let sheltered = self.shelter_all(changed & kept & !FRAME_POINTERS)?;
        let is_rbp_read = inputs.iter().any(|&(to, _)| Some(to) == for_rbp.map(Place::Slot));
        self.move_in(inputs)?;
        for_rbp.inspect(|&slot| self.lend_rbp(is_rbp_read.then_some(slot)));
        self.align = self.align.max(code.align);
        self.asm.align(code.align);
        self.asm.put_referring(&code.bytes, &code.references)?;
        for_rbp.inspect(|&slot| self.reclaim_rbp(slot));
        for (_, from) in outputs.iter_mut().filter(|(_, from)| set_of_place(*from) & MOVING_SCRATCH != 0) {
            let room = self.room_for_vector()?;
            self.transfer_part(room, std::mem::replace(from, room));
        }
        self.transfer_all(outputs);
        self.restore(sheltered);
        Some(())
    }

    fn results_of(&mut self, call: Inst, statement: &Statement, rest: &[Inst]) -> Option<Places> {
        let own = if self.body[call].ty == Type::VOID { Places::new() } else { self.places(call.into())? };
        if own.len() == statement.results.len() {
            return Some(own);
        }
        let mut results = Places::from_elem(Place::Nowhere, statement.results.len());
        results_apart(self.body, call, rest).for_each(|(at, member)| results[at] = self.result(member));
        Some(results)
    }

    /// Saves the frame pointer, and loads the word in this slot instead.
    fn lend_rbp(&mut self, slot: Option<i32>) {
        // Twice, which keeps the stack aligned and makes room for what comes back.
        self.asm.put(&[PUSH_RBP; 2]);
        slot.inspect(|&slot| self.asm.emit(LOAD.sized(64), RBP, Operand::At(RBP, slot)));
    }

    /// Restores the frame pointer, and leaves in this slot what took its place.
    fn reclaim_rbp(&mut self, slot: i32) {
        self.asm.emit(STORE.sized(64), RBP, Operand::At(RSP, 8));
        self.asm.put(&[POP_RBP]);
        self.asm.emit(POP, 0, Operand::At(RBP, slot));
    }

    fn move_in(&mut self, moves: Moves) -> Option<()> {
        // Numbers reach other registers through `rax`, so the general ones are filled after those.
        let (general, mut others): (Moves, Moves) =
            moves.into_iter().partition(|(to, _)| matches!(to, Place::General(_)));
        let mut last = Moves::new();
        for (to, _) in others.iter_mut().filter(|(to, _)| set_of_place(*to) & MOVING_SCRATCH != 0) {
            let room = self.room_for_vector()?;
            last.push((std::mem::replace(to, room), room));
        }
        self.transfer_all(others);
        self.transfer_all(general);
        last.into_iter().for_each(|(register, room)| self.transfer_part(register, room));
        Some(())
    }

    /// A place in the frame for all that this function keeps in a vector register.
    pub(super) fn room_for_vector(&mut self) -> Option<Place> {
        Some(match self.selection.widest {
            0 => Place::Slot(self.frame.reserve(8, Align::EIGHT)?),
            bytes => Place::Spill(self.frame.reserve(bytes.into(), Align::SIXTEEN)?),
        })
    }
}
