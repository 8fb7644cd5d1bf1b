//! A variadic function's side of a call: the registers that `va_start` leads to.

use cranelift_codegen::ir::{InstBuilder, types};
use jit_host_ir::{Align, Value};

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
        let Some(area) = self.frame.register_area else {
            return self.refuse("`llvm.va_start` without being variadic");
        };
        let named = self.frame.assignment.take().expect("it has saved the registers");
        let list = self.value(list);
        for (value, field) in self.list_fields(&named, area) {
            self.ins().store(ACCESS, value, list, field);
        }
        self.frame.assignment = Some(named);
    }
}
