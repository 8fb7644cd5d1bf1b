//! Rules that know System V's `va_list`.

use jit_host_ir::Intrinsic::PtrMask;
use jit_host_ir::{IntPredicate, Type, Value};

use crate::host::abi::{Class, va_list};
use crate::legalize::Legalizer;
use crate::parts;

impl Legalizer<'_> {
    /// `va_arg` of a value that has one part.
    pub(crate) fn next_argument(&self, list: Value, ty: Type) -> Option<Value> {
        let &[part] = &*parts::parts(self.types, ty) else { return None };
        let size = part.register.bytes().max(8);
        let (field, step, end) = match Class::of(&part).0 {
            Class::General => (va_list::GENERAL_OFFSET, size, va_list::GENERAL_END),
            Class::Vector => (va_list::VECTOR_OFFSET, 16, va_list::VECTOR_END),
            Class::X87 => (va_list::VECTOR_OFFSET, 16, 0),
        };
        let [counter, stack, registers] =
            [field, va_list::STACK_AREA, va_list::REGISTER_AREA].map(|field| self.offset(list, field));
        let (used, next_on_stack) = (self.load(Type::I32, counter), self.load(Type::PTR, stack));
        let used_after = self.add(used, self.like(used, step));
        let is_in_register = self.test(IntPredicate::Ule, used_after, end);
        let on_stack = self
            .apply(PtrMask, &[self.offset(next_on_stack, size - 1), self.int(Type::I64, -i64::from(size))]);
        self.store(self.select(is_in_register, used_after, used), counter);
        self.store(self.select(is_in_register, next_on_stack, self.offset(on_stack, size)), stack);
        let in_register = self.element(Type::I8, self.load(Type::PTR, registers), used);
        Some(self.load(ty, self.select(is_in_register, in_register, on_stack)))
    }
}
