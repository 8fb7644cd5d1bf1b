//! How Cranelift's code gets at registers that its own conventions do not use.

use super::super::instructions::TARGET;
use super::{Assignment, Place, RESULT_ADDRESS, Route, STATIC_CHAIN};

/// The layout of registers and arguments around the frame pointer of a [`Route::Framed`] function's thunk. For a
/// call, the caller lays them out in the same way in its own frame.
pub(crate) mod image {
    use super::super::{Place, STACK_ARGUMENTS};

    const GENERAL_BYTES: i32 = 32 * 8;

    /// How far it reaches below the pointer with so many vector registers.
    pub fn depth(vectors: u32) -> i32 {
        GENERAL_BYTES + 16 * vectors as i32
    }

    pub fn offset(place: Place) -> i32 {
        match place {
            Place::General(register) => 8 * i32::from(register) - GENERAL_BYTES,
            Place::Vector(register) => -depth(u32::from(register) + 1),
            Place::Stack(offset) | Place::Copied { offset, .. } => STACK_ARGUMENTS + offset as i32,
            Place::Upper { .. } | Place::FloatStack => unreachable!("this processor has no such place"),
        }
    }
}

impl Assignment {
    /// The way into a function.
    pub fn route_in(&self, makes_tail_calls: bool) -> Route {
        let keeps_more = !self.rules.keeps.is_empty() || self.rules.keeps_vectors != 0;
        // Cranelift has tail calls only under a convention whose arguments and results start at `x2`.
        if keeps_more || makes_tail_calls && !self.rules.is_private {
            return Route::Framed;
        }
        match self.route(None) {
            // `va_start` needs every register that could be a seat.
            Route::Ferried(_) if self.is_variadic => Route::Framed,
            route => route,
        }
    }

    /// The way to a callee that returns to us, and perhaps to a landing pad.
    pub fn route_out(&self, has_landing_pad: bool) -> Route {
        // The unwinder cannot know how tail calls have moved the stack pointer.
        let loses_stack_pointer = self.rules.is_private && has_landing_pad;
        // Cranelift copies nothing to the stack by itself.
        let copies = !self.rules.is_private
            && self.pieces.iter().any(|piece| matches!(piece.place, Place::Copied { .. }));
        if loses_stack_pointer || copies || self.rules.changes_all { Route::Framed } else { self.route_on() }
    }

    /// The way to a callee that takes over our frame.
    pub fn route_on(&self) -> Route {
        self.route(Some(TARGET))
    }

    /// Only the static chain is ferried. Any other unusual register is one that AAPCS64 has a callee keep.
    fn route(&self, target: Option<u8>) -> Route {
        let mut unusual = self.unusual_registers();
        match (unusual.next(), unusual.next()) {
            // Cranelift takes a result's address only if there is no other result.
            _ if self.general_registers >> RESULT_ADDRESS & 1 != 0 && !self.results.is_empty() => {
                Route::Framed
            }
            (None, _) => Route::Direct,
            (Some(STATIC_CHAIN), None) => self.ferries(target).map_or(Route::Framed, Route::Ferried),
            _ => Route::Framed,
        }
    }
}
