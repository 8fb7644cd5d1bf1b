//! Functions that move the stack pointer, whose frames [slide](crate::host::sliding).

use cranelift_codegen::ir::{self as clif, types};
use jit_host_ir::{Align, Body, Intrinsic, Op, Value};

use super::Lowering;
use super::values::{Held, Values};
use crate::host::sliding;

/// What such a function still needs once Cranelift has compiled it.
pub(crate) struct Sliding {
    /// How far below the frame pointer its variables end.
    pub pinned_bytes: u64,
}

impl Sliding {
    /// Holds the place of the thunk, which depends on the size of Cranelift's frame.
    pub const THUNK: Vec<u8> = Vec::new();

    pub(super) fn of(body: &Body) -> Option<Self> {
        let moves = body.all_insts().any(|inst| body[inst].op == Op::Intrinsic(Intrinsic::StackRestore));
        moves.then_some(Self { pinned_bytes: sliding::SAVED_BYTES })
    }

    pub(super) fn pin(&mut self, size: u32, align: Align) -> Held {
        self.pinned_bytes = align.round_up(self.pinned_bytes + u64::from(size));
        Held::Pinned((self.pinned_bytes as i32).wrapping_neg())
    }
}

impl Lowering<'_> {
    pub(super) fn move_stack(&mut self, target: Value, keeps_frame: Value) -> Held {
        let arguments = [self.value(target), self.value(keeps_frame)];
        Held::One(self.slide(arguments))
    }

    /// Calls the [thunk](sliding::thunk).
    pub(crate) fn slide(&mut self, arguments: [clif::Value; 2]) -> clif::Value {
        let routine = sliding::ROUTINE.map(|routine| self.own_address(routine.addr()));
        let arguments: Values = arguments.into_iter().chain(routine).collect();
        self.call_thunk(Sliding::THUNK, &arguments, &[types::I64])[0]
    }
}
