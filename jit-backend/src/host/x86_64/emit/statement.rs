//! Inline assembly: moves its operands to their seats and back, and saves what it changes.

use jit_host_ir::{Align, Inst, Type};

use super::allocate::{PRESERVED, place_of, set_of_place};
use super::moves::{COPY_SCRATCH, CYCLE_SCRATCH, Moves, Places};
use super::{Emitter, Place};
use crate::host::assembly::{FRAME_POINTERS, Homes, Registers, Seat, Statement};

/// Moving several values at once needs these, so an operand in one of them goes by way of the frame.
const MOVING_SCRATCH: Registers = 1 << (16 + CYCLE_SCRATCH) | 1 << (16 + COPY_SCRATCH);

impl Emitter<'_> {
    pub(super) fn statement(&mut self, inst: Inst, statement: &Statement) -> Option<()> {
        let arguments = self.body.operands(inst)[1..].iter().map(|&argument| self.place(argument));
        let arguments: Places = arguments.collect::<Option<_>>()?;
        let results =
            if self.body[inst].ty == Type::VOID { Places::new() } else { self.places(inst.into())? };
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
        let seats = statement.seat(&homes, kept | MOVING_SCRATCH)?;

        let (mut changed, mut inputs, mut outputs) = (statement.clobbers, Moves::new(), Moves::new());
        for (at, (&seat, binding)) in seats.iter().zip(&statement.bindings).enumerate() {
            let Seat::Register(register) = seat else { continue };
            let (seat, [argument, result]) = (place_of(register.into()), places_of(at));
            changed |= Registers::from(binding.is_written || argument != Some(seat)) << register;
            inputs.extend(argument.map(|argument| (seat, argument)));
            outputs.extend(result.map(|result| (result, seat)));
        }
        let sheltered = self.shelter_all(changed & kept & !FRAME_POINTERS)?;
        self.move_in(inputs)?;
        let code = statement.assemble(&seats, self.asm.offset()).ok()?;
        self.asm.put_referring(&code.bytes, &code.references)?;
        for (_, from) in outputs.iter_mut().filter(|(_, from)| set_of_place(*from) & MOVING_SCRATCH != 0) {
            let room = self.room_for_vector()?;
            self.transfer_part(room, std::mem::replace(from, room));
        }
        self.transfer_all(outputs);
        sheltered.into_iter().for_each(|(register, slot)| self.transfer_part(register, slot));
        Some(())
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
