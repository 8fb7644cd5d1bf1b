//! How Cranelift's code gets at registers that its own conventions do not use. The thunks are the emitter's.

use super::{Assignment, Place, Register, Route};

/// The register through which a thunk without a frame jumps.
pub(crate) const TARGET: Register = 11;

/// The layout of registers and arguments around the frame pointer of a [`Route::Framed`] function's thunk. For a
/// call, the caller lays them out in the same way in its own frame.
pub(crate) mod image {
    use super::super::{Place, STACK_ARGUMENTS};

    const GENERAL_BYTES: i32 = 16 * 8;
    const VECTOR_BYTES: i32 = 64;

    /// How far it reaches below the pointer with so many vector registers.
    pub fn depth(vectors: u32) -> i32 {
        GENERAL_BYTES + VECTOR_BYTES * vectors as i32
    }

    pub fn offset(place: Place) -> i32 {
        match place {
            Place::General(register) => 8 * i32::from(register) - GENERAL_BYTES,
            Place::Vector(register) => -depth(u32::from(register) + 1),
            Place::Upper { register, offset } => -depth(u32::from(register) + 1) + i32::from(offset),
            Place::Stack(offset) | Place::Copied { offset, .. } => STACK_ARGUMENTS + offset as i32,
            Place::FloatStack => unreachable!("thunks leave the x87 stack alone"),
        }
    }
}

impl Assignment {
    /// The way into a function.
    pub fn route_in(&self, makes_tail_calls: bool) -> Route {
        // The image keeps the unnamed arguments that a variadic tail call passes on.
        let is_framed = !self.rules.keeps.is_empty()
            || self.exceeds_cranelift()
            || makes_tail_calls && (self.is_variadic || self.route_on() == Route::Framed);
        match self.ferries(None) {
            Some(ferries) if !is_framed && ferries.is_empty() => Route::Direct,
            // `va_start` needs every register that could be a seat.
            Some(ferries) if !is_framed && !self.is_variadic => Route::Ferried(ferries),
            _ => Route::Framed,
        }
    }

    /// The way to a callee that returns to us, and perhaps to a landing pad.
    pub fn route_out(&self, has_landing_pad: bool) -> Route {
        // The unwinder cannot know how tail calls have moved the stack pointer.
        let loses_stack_pointer = self.rules.is_private && has_landing_pad;
        // Cranelift's convention that keeps no register has only one for results, and none for exceptions.
        let lacks_results = self.changes_all() && (self.results.len() > 1 || has_landing_pad);
        if loses_stack_pointer || lacks_results || self.stack_align.bytes() > 16 {
            return Route::Framed;
        }
        self.route_on()
    }

    /// The way to a callee that takes over our frame.
    pub fn route_on(&self) -> Route {
        let needs_thunk = self.is_variadic || self.unusual_registers().next().is_some();
        match self.exceeds_cranelift() || self.unusual_registers().any(|register| register == TARGET) {
            true => Route::Framed,
            false if needs_thunk => self.ferries(Some(TARGET)).map_or(Route::Framed, Route::Ferried),
            false => Route::Direct,
        }
    }

    fn exceeds_cranelift(&self) -> bool {
        let has_far_result =
            || self.results.iter().any(|piece| matches!(piece.place, Place::Vector(2) | Place::General(8)));
        let is_foreign = self.rules.is_positional || self.error.is_some();
        !self.rules.is_private && (self.vector_bytes > 16 || is_foreign || has_far_result())
    }
}
