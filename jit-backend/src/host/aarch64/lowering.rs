//! What is AArch64's own in lowering: `va_start`, frames that slide, and the place of a parked frame's return address.

use cranelift_codegen::ir::{self as clif, InstBuilder, types};
use jit_host_ir::{Convention, Type};
use smallvec::SmallVec;

use super::abi::{self, Assignment, va_list};
use super::sliding::{ABOVE_FRAME, ABOVE_PINNED};
use crate::lower::{Held, Lowering};

impl Lowering<'_> {
    /// What `va_start` stores, with its offset, given where the registers were saved.
    pub(crate) fn list_fields(
        &mut self,
        named: &Assignment,
        area: Held,
    ) -> SmallVec<[(clif::Value, i32); 5]> {
        let area = self.materialize(area, Type::PTR);
        let unread =
            [8 * (abi::GENERAL_ARGUMENTS - named.general()), 16 * (abi::VECTOR_ARGUMENTS - named.vector)];
        let [general, vector] = unread.map(|bytes| self.number(types::I32, bytes.wrapping_neg().into()));
        smallvec::smallvec![
            (self.stack_argument_address(named.stack_bytes), va_list::STACK_AREA),
            (self.ins().iadd_imm_s(area, i64::from(va_list::GENERAL_END)), va_list::GENERAL_TOP),
            (self.ins().iadd_imm_s(area, i64::from(va_list::VECTOR_END)), va_list::VECTOR_TOP),
            (general, va_list::GENERAL_OFFSET),
            (vector, va_list::VECTOR_OFFSET),
        ]
    }

    /// Comes before all else in a function.
    pub(crate) fn open_frame(&mut self) {
        if self.body.all_details().iter().any(|details| details.convention == Convention::ANY_REGISTER) {
            self.cursor.func.create_sized_stack_slot(clif::StackSlotData::new(
                clif::StackSlotKind::ExplicitSlot,
                8,
                3,
            ));
        }
        self.slide_to_frame_pointer(ABOVE_PINNED);
    }

    /// Comes just before it returns or jumps to another.
    pub(crate) fn close_frame(&mut self) {
        self.slide_to_frame_pointer(ABOVE_FRAME);
    }

    fn slide_to_frame_pointer(&mut self, how: u64) {
        if self.out.sliding.is_some() {
            let arguments = [self.ins().get_frame_pointer(types::I64), self.number(types::I64, how)];
            self.slide(arguments);
        }
    }

    /// What a routine that preserves every register is given: a word below all of the frame's variables and spills.
    ///
    /// No call pushes a return address. So a thread that parks leaves one there, or else nothing on its stack would show
    /// which code it is in.
    pub(crate) fn argument_of_routines(&mut self) -> Option<clif::Value> {
        Some(self.ins().stack_addr(types::I64, clif::StackSlot::from_u32(0), 0))
    }
}

/// Cranelift's tail convention has other registers than C's, so a C function with tail calls is
/// [framed](Assignment::route_in), and returns no result under that.
pub(crate) fn as_tail_results<T>(
    _results: &mut SmallVec<[T; 4]>,
    _filler: T,
    _is_integer: impl Fn(T) -> bool,
) {
}

pub(crate) fn float_stack_routines(_ty: Type) -> (*const (), *const ()) {
    unreachable!("no result is assigned to a stack of registers")
}
