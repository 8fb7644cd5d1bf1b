//! What is x86-64's own in lowering: `va_start`, the order of results, and those on the x87 stack.

use cranelift_codegen::ir::{self as clif, types};
use jit_host_ir::Type;
use smallvec::SmallVec;

use super::abi::{Assignment, va_list};
pub(crate) use super::x87::push_and_pop as float_stack_routines;
use crate::lower::{Held, Lowering};

impl Lowering<'_> {
    /// What `va_start` stores, with its offset, given where the registers were saved.
    pub(crate) fn list_fields(
        &mut self,
        named: &Assignment,
        area: Held,
    ) -> SmallVec<[(clif::Value, i32); 5]> {
        let (general, vector) = (8 * named.general(), va_list::GENERAL_END + 16 * named.vector);
        smallvec::smallvec![
            (self.number(types::I32, general.into()), va_list::GENERAL_OFFSET),
            (self.number(types::I32, vector.into()), va_list::VECTOR_OFFSET),
            (self.stack_argument_address(named.stack_bytes), va_list::STACK_AREA),
            (self.materialize(area, Type::PTR), va_list::REGISTER_AREA),
        ]
    }

    /// The prologue of a frame that slides is [patched](super::sliding::pin), and its epilogue works anywhere.
    pub(crate) fn open_frame(&mut self) {}

    pub(crate) fn close_frame(&mut self) {}

    /// What a routine that preserves every register is given. It finds its caller by the stack pointer.
    pub(crate) fn argument_of_routines(&mut self) -> Option<clif::Value> {
        None
    }
}

/// Orders results so that Cranelift's tail convention puts them where System V does. With no arguments on
/// the stack, the two differ only in that the second and third integer results change places.
pub(crate) fn as_tail_results<T: Copy>(
    results: &mut SmallVec<[T; 4]>,
    filler: T,
    is_integer: impl Fn(T) -> bool,
) {
    let integers: SmallVec<[usize; 3]> = (0..results.len()).filter(|&at| is_integer(results[at])).collect();
    match *integers {
        [_, second] => results.insert(second, filler),
        [_, second, third] => results.swap(second, third),
        _ => {}
    }
}
