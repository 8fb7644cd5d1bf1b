//! What is System V's own in a function's side of a call: `va_start`, and the order of its results.

use cranelift_codegen::ir::{InstBuilder, types};
use jit_host_ir::{Align, Type, Value};
use smallvec::SmallVec;

use super::Lowering;
use super::memory::ACCESS;
use crate::host::abi::{self, Assignment, Place, va_list};

impl Lowering<'_> {
    pub(super) fn save_argument_registers(&mut self, named: &Assignment) {
        let area = self.reserve(va_list::VECTOR_END.into(), Align::SIXTEEN);
        let (base, start) = self.base_and_offset(area);
        let general = (named.general()..abi::GENERAL_ARGUMENTS)
            .map(|index| (Place::General(abi::C_ARGUMENTS[index as usize]), types::I64, 8 * index));
        let vector = (named.vector..abi::VECTOR_ARGUMENTS)
            .map(|index| (Place::Vector(index as u8), types::I8X16, va_list::GENERAL_END + 16 * index));
        for (place, register, offset) in general.chain(vector) {
            let value = self.arrive(place, register);
            self.ins().store(ACCESS, value, base, start + offset as i32);
        }
        self.frame.register_area = Some(area);
    }

    pub(super) fn va_start(&mut self, list: Value) {
        let (Some(area), Some(named)) = (self.frame.register_area, &self.frame.assignment) else {
            return self.refuse("`llvm.va_start` without being variadic");
        };
        let (general, vector, stack) =
            (8 * named.general(), va_list::GENERAL_END + 16 * named.vector, named.stack_bytes);
        let list = self.value(list);
        for (value, field) in [
            (self.number(types::I32, general.into()), va_list::GENERAL_OFFSET),
            (self.number(types::I32, vector.into()), va_list::VECTOR_OFFSET),
            (self.stack_argument_address(stack), va_list::STACK_AREA),
            (self.materialize(area, Type::PTR), va_list::REGISTER_AREA),
        ] {
            self.ins().store(ACCESS, value, list, field);
        }
    }
}

/// Orders results so that Cranelift's tail convention puts them where System V does. With no arguments on
/// the stack, the two differ only in that the second and third integer results change places.
pub(super) fn as_tail_results<T: Copy>(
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
