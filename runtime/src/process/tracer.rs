//! Turns machine frames into a backtrace that has one frame for each call of the program, whatever its tier.
//!
//! A machine frame stands for its function and for the calls that were inlined at its address. It stands for nothing
//! once it has handed all of those over: to an outlined part, to a continuation, or to what a call with
//! [`Origin::Handover`](jit_host_ir::Origin::Handover) calls.

use jit_host_ir::Name;

use super::fault::{Fault, FaultKind, Frame};
use super::registry::Hosts;

/// A backtrace keeps this many of its innermost frames.
const MAX_FRAMES: usize = 100;
const USUAL_FRAMES: usize = 8;

pub(super) struct Tracer {
    fault: Fault,
    /// Whether the last machine frame runs a part of its function, and tells all that the next one would.
    is_in_part: bool,
    /// Whether it finishes what the next one began.
    is_in_continuation: bool,
}

impl Tracer {
    pub fn new(kind: FaultKind) -> Self {
        let fault = Fault { kind, backtrace: Vec::with_capacity(USUAL_FRAMES), omitted_frames: 0 };
        Self { fault, is_in_part: false, is_in_continuation: false }
    }

    /// Takes the next machine frame, from the innermost on. `returns` tells whether `pc` is a return address.
    #[inline]
    pub fn add_frame(&mut self, hosts: Hosts<'_>, pc: usize, returns: bool) {
        // The outermost frame returns to 0.
        let pc = pc.saturating_sub(usize::from(returns));
        let Some(code) = hosts.code_at(pc) else { return };
        let is_access =
            !returns && matches!(self.fault.kind, FaultKind::BadAccess { .. } | FaultKind::Signal(_));
        let (place, is_outlined) = (code.place_at(pc, is_access), code.is_outlined(pc));
        // A thunk, or a part that cannot say where it is, leaves the word to its function's own frame.
        if is_outlined && place.is_none() {
            return;
        }
        if self.is_in_continuation || place.is_some_and(|place| place.origin.is_handover()) {
            // The call goes by the name of the function that began it.
            if self.fault.omitted_frames == 0
                && let Some(frame) = self.fault.backtrace.last_mut()
            {
                frame.function = code.name.clone();
            }
        } else if !self.is_in_part {
            match place {
                Some(place) => place.visit_positions(&mut |position| {
                    let (file, line) = (position.file(), position.line());
                    self.push(position.inlined.as_ref().unwrap_or(&code.name), file, line);
                }),
                None => self.push(&code.name, None, None),
            }
        }
        (self.is_in_part, self.is_in_continuation) = (is_outlined, code.is_continuation && !is_outlined);
    }

    #[inline]
    fn push(&mut self, function: &Name, file: Option<Name>, line: Option<u32>) {
        if self.fault.backtrace.len() < MAX_FRAMES {
            self.fault.backtrace.push(Frame { function: function.clone(), file, line });
        } else {
            self.fault.omitted_frames += 1;
        }
    }

    pub fn finish(self) -> Fault {
        self.fault
    }
}
