//! The rules of [legalization](crate::legalize) that are AArch64's own.

use jit_host_ir::Intrinsic::{FpToSiSat, FpToUiSat, PtrMask};
use jit_host_ir::{Attributes, IntPredicate, Op, RmwOp, Type, Value};

use super::abi::{self, va_list};
use super::intrinsics;
use crate::assembly::Request;
use crate::host::routine;
use crate::legalize::Legalizer;
use crate::parts;

// Takes an address, what is expected there and what to put in its place, and gives what it found. The two halves
// were read as one only if a store then succeeds, so on a mismatch it stores them back. It acquires and releases.
routine!(compare_and_exchange(usize, u128, u128) -> u128 {
    "   bti c
        mov x6, x0
    1:  ldaxp x0, x1, [x6]
        cmp x0, x2
        ccmp x1, x3, #0, eq
        csel x7, x4, x0, eq
        csel x8, x5, x1, eq
        stlxp w9, x7, x8, [x6]
        cbnz w9, 1b"
});

impl Legalizer<'_> {
    /// An operation that has no portable rule on this processor: an atomic access that is misaligned, or of 128 bits.
    pub(crate) fn host_rule(&self, op: Op, ty: Type, operands: &[Value]) -> Option<Value> {
        let is_pair = |ty: Type| ty.scalar_bits() == Some(128);
        let exchange = |operands: &[Value]| self.call(compare_and_exchange as _, Type::I128, operands);
        Some(match (op, operands) {
            _ if let Some(result) = self.misaligned_atomic(op, ty, operands) => result,
            (Op::CmpXchg(..), &[_, expected, _]) if is_pair(self.type_of(expected)) => {
                let found = exchange(operands);
                self.join(ty, [found, self.icmp(IntPredicate::Eq, found, expected)])
            }
            (Op::Load(access), &[address]) if access.ordering.is_some() && is_pair(ty) => {
                let zero = self.int(Type::I128, 0);
                self.reinterpret(exchange(&[address, zero, zero]), ty)
            }
            (Op::Store(access), &[value, address])
                if access.ordering.is_some() && is_pair(self.type_of(value)) =>
            {
                self.emit(Op::AtomicRmw(RmwOp::Xchg, access), self.type_of(value), &[address, value]);
                self.poison(ty)
            }
            _ => return None,
        })
    }

    /// Leaves an atomic access that is aligned to less than its size to libatomic, whose locks native code takes too.
    /// An `atomicrmw` gets here as a loop of `cmpxchg`.
    fn misaligned_atomic(&self, op: Op, ty: Type, operands: &[Value]) -> Option<Value> {
        const SEQ_CST: i64 = 5;
        let (access, address, content) = match (op, operands) {
            (Op::Load(access), &[address]) => (access, address, ty),
            (Op::Store(access), &[value, address]) | (Op::CmpXchg(access, _), &[address, value, _]) => {
                (access, address, self.type_of(value))
            }
            _ => return None,
        };
        let size = parts::size(self.types, content);
        if access.ordering.is_none() || access.align.bytes() >= size {
            return None;
        }
        let (size, order) = (self.int(Type::I64, size as i64), self.int(Type::I32, SEQ_CST));
        let place = self.scratch(content, 0);
        Some(match *operands {
            [_, expected, replacement] => {
                let second = self.scratch(content, 1);
                self.store(expected, place);
                self.store(replacement, second);
                let arguments = [size, address, place, second, order, order];
                let stored = self.call_system("__atomic_compare_exchange", Type::I8, &arguments);
                self.join(ty, [self.load(content, place), self.test(IntPredicate::Ne, stored, 0)])
            }
            [value, _] => {
                self.store(value, place);
                self.call_system("__atomic_store", ty, &[size, address, place, order])
            }
            _ => {
                self.call_system("__atomic_load", Type::VOID, &[size, address, place, order]);
                self.load(ty, place)
            }
        })
    }

    pub(crate) fn host_intrinsic(&self, name: &str, ty: Type, arguments: &[Value]) -> Option<Value> {
        let request = Request {
            assembly: intrinsics::assembly(name)?,
            results: self.fields(ty),
            arguments: self.describe(arguments, &Attributes::default()),
        };
        Some(self.run_assembly(request, ty, arguments).ok()?.result)
    }

    /// Converts to an integer of at least so many bits, up to 64. The instructions saturate, and raise what they should.
    pub(crate) fn truncate_in_hardware(&self, value: Value, bits: u32, is_signed: bool) -> Value {
        let (convert, word) =
            (if is_signed { FpToSiSat } else { FpToUiSat }, if bits <= 32 { Type::I32 } else { Type::I64 });
        self.keep(self.emit(Op::Intrinsic(convert), word, &[value]))
    }

    /// `va_arg` of a value that has one part.
    pub(crate) fn next_argument(&self, list: Value, ty: Type) -> Option<Value> {
        let &[part] = &*parts::parts(self.types, ty) else { return None };
        let size: u32 = if part.bits > 64 { 16 } else { 8 };
        let (field, top, step) = match abi::is_for_vector_register(&part) {
            true => (va_list::VECTOR_OFFSET, va_list::VECTOR_TOP, 16),
            false => (va_list::GENERAL_OFFSET, va_list::GENERAL_TOP, size),
        };
        let [counter, stack, top] = [field, va_list::STACK_AREA, top].map(|field| self.offset(list, field));
        let (offset, next_on_stack) = (self.load(Type::I32, counter), self.load(Type::PTR, stack));
        // The offset counts up to 0, and stays there.
        let offset =
            self.and(self.add(offset, self.like(offset, step - 1)), self.like(offset, -i64::from(step)));
        let is_in_register = self.test(IntPredicate::Slt, offset, 0);
        let on_stack = self
            .apply(PtrMask, &[self.offset(next_on_stack, size - 1), self.int(Type::I64, -i64::from(size))]);
        self.store(self.select(is_in_register, self.add(offset, self.like(offset, step)), offset), counter);
        self.store(self.select(is_in_register, next_on_stack, self.offset(on_stack, size)), stack);
        let in_register = self.element(Type::I8, self.load(Type::PTR, top), offset);
        Some(self.load(ty, self.select(is_in_register, in_register, on_stack)))
    }
}
