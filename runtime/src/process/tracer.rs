//! Turns machine frames into a backtrace that has one frame for each call of the program, whatever its tier.
//!
//! A machine frame stands for its function and for the calls that were inlined at its address. It stands for nothing
//! once it has handed all of those over: to an outlined part, to a continuation, or to what a call with
//! [`Origin::Handover`](jit_host_ir::Origin::Handover) calls.

use jit_host_ir::Place;

use super::fault::{Fault, FaultKind, Frame};
use super::registry;

/// A backtrace keeps this many of its innermost frames.
const MAX_FRAMES: usize = 100;

pub(super) struct Tracer {
    fault: Fault,
    /// Whether the last machine frame runs a part of its function, and tells all that the next one would.
    is_in_part: bool,
    /// Whether it finishes what the next one began.
    is_in_continuation: bool,
}

impl Tracer {
    pub fn new(kind: FaultKind) -> Self {
        let fault = Fault { kind, backtrace: Vec::new(), omitted_frames: 0 };
        Self { fault, is_in_part: false, is_in_continuation: false }
    }

    /// Takes the next machine frame, from the innermost on. `returns` tells whether `pc` is a return address.
    pub fn add_frame(&mut self, pc: usize, returns: bool) {
        let pc = pc - usize::from(returns);
        let Some(code) = registry::code_at(pc) else { return };
        let is_access =
            !returns && matches!(self.fault.kind, FaultKind::BadAccess { .. } | FaultKind::Signal(_));
        let (place, is_outlined) = (code.place_at(pc, is_access), code.is_outlined(pc));
        // A thunk, or a part that cannot say where it is, leaves the word to its function's own frame.
        if is_outlined && place.is_none() {
            return;
        }
        if self.is_in_continuation || place.is_some_and(|place| place.origin.is_handover()) {
            // The call goes by the name of the function that began it.
            if let Some(frame) = self.fault.backtrace.last_mut().filter(|_| self.fault.omitted_frames == 0) {
                frame.function = code.name.clone();
            }
        } else if !self.is_in_part {
            for position in place.unwrap_or(&Place::default()).positions().into_iter().rev() {
                if self.fault.backtrace.len() == MAX_FRAMES {
                    self.fault.omitted_frames += 1;
                    continue;
                }
                let (file, line) = (position.file(), position.line());
                let function = position.inlined.unwrap_or_else(|| code.name.clone());
                self.fault.backtrace.push(Frame { function, file, line });
            }
        }
        (self.is_in_part, self.is_in_continuation) = (is_outlined, code.is_continuation && !is_outlined);
    }

    pub fn finish(self) -> Fault {
        self.fault
    }
}
