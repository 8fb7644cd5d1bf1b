//! Chooses a statement's registers, so that its values move as little as they can.

use super::registers::{ANY_GENERAL, RBP, Registers};
use super::{Assembled, Binding, Result, Statement};

/// What a binding gets.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Seat {
    /// The register at this position in a set.
    Register(u8),
    /// None, because it is the address this far from the frame pointer.
    Frame(i32),
}

/// Where a binding's values are apart from the statement. Each set has at most one register.
#[derive(Clone, Copy, Default)]
pub(crate) struct Homes {
    pub argument: Registers,
    pub result: Registers,
    /// The argument's distance from the frame pointer, if it is an address in the frame.
    pub frame: Option<i32>,
}

struct Seating {
    clobbers: Registers,
    /// What a binding may have besides, if any general register suits it.
    spare: Registers,
    /// The registers that are taken when the statement starts, and when it ends.
    before: Registers,
    after: Registers,
}

impl Seating {
    fn open_to(&self, binding: &Binding) -> Registers {
        let taken = |is_needed, set| if is_needed { set } else { 0 };
        let taken = taken(binding.is_needed_before, self.before) | taken(binding.is_needed_after, self.after);
        // A register that is named as an operand may be named as a clobber too.
        let choices = binding.choices | if binding.choices == ANY_GENERAL { self.spare } else { 0 };
        choices & !taken & if binding.choices.is_power_of_two() { !0 } else { !self.clobbers }
    }

    /// Takes the lowest register of the first set that has one open.
    fn take(&mut self, binding: &Binding, wishes: &[Registers]) -> Option<Seat> {
        let open = self.open_to(binding);
        let position = wishes.iter().map(|wish| wish & open).find(|&set| set != 0)?.trailing_zeros();
        self.before |= Registers::from(binding.is_needed_before) << position;
        self.after |= Registers::from(binding.is_needed_after) << position;
        Some(Seat::Register(position as u8))
    }
}

impl Statement {
    /// A seat for each binding, and the code for those. The `costly` registers have to be saved if they change.
    pub fn settle(&self, homes: &[Homes], costly: Registers) -> Result<(Vec<Seat>, Assembled)> {
        // Some instructions take only some registers, as `ah` does not go with `r8`.
        self.settle_near(homes, costly).or_else(|_| self.settle_anywhere())
    }

    /// The same wherever its values are. A plan has tried this, so it cannot fail later.
    pub(super) fn settle_anywhere(&self) -> Result<(Vec<Seat>, Assembled)> {
        self.settle_near(&vec![Homes::default(); self.bindings.len()], 0)
    }

    fn settle_near(&self, homes: &[Homes], costly: Registers) -> Result<(Vec<Seat>, Assembled)> {
        let seats = self.seat(homes, costly, 0).or_else(|| self.seat(homes, costly, RBP));
        let seats = seats.ok_or("more operands than there are registers")?;
        self.assemble(&seats).map(|code| (seats, code))
    }

    fn seat(&self, homes: &[Homes], costly: Registers, spare: Registers) -> Option<Vec<Seat>> {
        let mut seating = Seating { clobbers: self.clobbers, spare, before: 0, after: 0 };
        let has_frame =
            (self.clobbers | spare) & RBP == 0 && self.bindings.iter().all(|binding| binding.choices != RBP);
        let mut seats = vec![None; self.bindings.len()];
        let mut order: Vec<usize> = (0..seats.len()).collect();
        order.sort_by_key(|&at| {
            let Binding { choices, is_needed_before, is_needed_after, .. } = self.bindings[at];
            (choices.count_ones(), !is_needed_before, !is_needed_after)
        });
        let arguments = homes.iter().fold(0, |set, homes| set | homes.argument);
        for &at in &order {
            let (binding, Homes { argument, result, frame }) = (&self.bindings[at], homes[at]);
            seats[at] = match frame {
                Some(offset) if binding.is_address && has_frame => Some(Seat::Frame(offset)),
                _ if binding.choices.is_power_of_two() => {
                    // An output that is written early may have been given the register of an input.
                    let named = Seat::Register(binding.choices.trailing_zeros() as u8);
                    seating.take(binding, &[!0]).or(Some(named))
                }
                _ if !binding.is_written => seating.take(binding, &[argument]),
                _ if !binding.is_needed_before => seating.take(binding, &[result]),
                _ => seating.take(binding, &[result & (argument | !arguments), argument & !costly]),
            };
        }
        for at in order {
            if seats[at].is_none() {
                seats[at] = seating.take(&self.bindings[at], &[!costly, !0]);
            }
        }
        seats.into_iter().collect()
    }
}
