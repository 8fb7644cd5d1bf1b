//! Atomic operations, and those on whole ranges of memory.

use super::Builder;
use crate::{Access, Align, Constant, Inst, Intrinsic, Op, Ordering, RmwOp, Type, Value};

/// Atomics. Each address must be aligned to the size of its value.
impl Builder<'_> {
    /// `load atomic`
    pub fn atomic_load(&mut self, ty: Type, address: Value, ordering: Ordering) -> Value {
        self.inst(Op::Load(self.atomic(ty, ordering)), ty, &[address]).into()
    }

    /// `store atomic`
    pub fn atomic_store(&mut self, value: Value, address: Value, ordering: Ordering) -> Inst {
        self.inst(Op::Store(self.atomic(self.body.type_of(value), ordering)), Type::VOID, &[value, address])
    }

    /// Changes what is at an address in one step, and gives what was there.
    pub fn atomic_rmw(&mut self, op: RmwOp, address: Value, value: Value, ordering: Ordering) -> Value {
        let ty = self.body.type_of(value);
        self.inst(Op::AtomicRmw(op, self.atomic(ty, ordering)), ty, &[address, value]).into()
    }

    /// Stores `replacement` if `expected` is at the address. It gives a pair: what was there, and whether it stored.
    pub fn cmpxchg(
        &mut self,
        address: Value,
        expected: Value,
        replacement: Value,
        success: Ordering,
        failure: Ordering,
    ) -> Value {
        let ty = self.body.type_of(expected);
        let (op, pair) =
            (Op::CmpXchg(self.atomic(ty, success), failure), self.types.structure([ty, Type::I1]));
        self.inst(op, pair, &[address, expected, replacement]).into()
    }

    /// `fence`
    pub fn fence(&mut self, ordering: Ordering) -> Inst {
        self.inst(Op::Fence(ordering), Type::VOID, &[])
    }

    fn atomic(&self, ty: Type, ordering: Ordering) -> Access {
        let align = self.types.layout(ty).and_then(|layout| Align::new(layout.size));
        Access { ordering: Some(ordering), ..Access::plain(align.unwrap_or(Align::ONE)) }
    }
}

/// Ranges of memory.
impl Builder<'_> {
    /// Reserves `count` objects on the stack, anew each time that control gets here.
    pub fn alloca_array(&mut self, ty: Type, count: Value) -> Value {
        self.inst(Op::Alloca(ty, self.natural(ty).align), Type::PTR, &[count]).into()
    }

    /// Copies bytes between ranges that do not overlap.
    pub fn memcpy(&mut self, target: Value, source: Value, bytes: Value) -> Value {
        self.write_range(Intrinsic::Memcpy, [target, source, bytes])
    }

    /// Copies bytes between ranges that may overlap.
    pub fn memmove(&mut self, target: Value, source: Value, bytes: Value) -> Value {
        self.write_range(Intrinsic::Memmove, [target, source, bytes])
    }

    /// Fills a range with an `i8`.
    pub fn memset(&mut self, target: Value, byte: Value, bytes: Value) -> Value {
        self.write_range(Intrinsic::Memset, [target, byte, bytes])
    }

    fn write_range(&mut self, intrinsic: Intrinsic, [target, content, bytes]: [Value; 3]) -> Value {
        let is_volatile = self.constant(Constant::bool(false));
        self.intrinsic(intrinsic, Type::VOID, &[target, content, bytes, is_volatile])
    }
}
