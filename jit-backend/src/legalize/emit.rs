//! The words in which rules are written. Each emits an instruction, and legalizes it if need be.

use jit_host_ir::{
    Access, Align, BinaryOp, Builder, CastOp, Constant, Details, FloatPredicate, InstData, IntPredicate,
    Intrinsic, Op, Type, Value,
};
use num_bigint::BigUint;

use super::{Legalizer, is_legal};
use crate::{Trap, host};

macro_rules! binary_words {
    ($($word:ident: $op:ident),*) => {$(
        pub(crate) fn $word(&self, left: Value, right: Value) -> Value {
            self.binary(BinaryOp::$op, left, right)
        }
    )*};
}

impl Legalizer<'_> {
    pub(crate) fn emit(&self, op: Op, ty: Type, operands: &[Value]) -> Value {
        let is_legal = is_legal(self.types, self.generator, &self.body.borrow(), op, ty, operands);
        if is_legal { self.emit_as_is(op, ty, operands) } else { self.expand(op, ty, operands) }
    }

    fn emit_as_is(&self, op: Op, ty: Type, operands: &[Value]) -> Value {
        let mut data = InstData::new(op, ty);
        data.details = self.details.get();
        self.body.borrow_mut().push(self.block.get(), data, operands).into()
    }

    pub(crate) fn type_of(&self, value: Value) -> Type {
        self.body.borrow().type_of(value)
    }

    /// The width of a scalar, or of a vector's lanes.
    pub(crate) fn width(&self, ty: Type) -> u32 {
        self.types.lane_type(ty).scalar_bits().unwrap_or(0)
    }

    /// The integers of this width, in the shape of `ty`.
    pub(crate) fn integers(&self, ty: Type, bits: u32) -> Type {
        self.types.with_lane_type(ty, Type::int(bits))
    }

    pub(crate) fn as_constant(&self, value: Value) -> Option<Constant> {
        self.body.borrow().as_constant(value).cloned()
    }

    /// The number in a constant, if it is small.
    pub(crate) fn known(&self, value: Value) -> Option<u64> {
        self.as_constant(value)?.as_wide_bits()?.try_into().ok()
    }

    pub(crate) fn constant(&self, constant: Constant) -> Value {
        self.body.borrow_mut().constant(constant)
    }

    /// An integer, in every lane if `ty` is a vector.
    pub(crate) fn int(&self, ty: Type, value: i64) -> Value {
        self.constant(Constant::splat(self.types, ty, Constant::int(self.types.lane_type(ty), value)))
    }

    /// An integer of the same type as `other`.
    pub(crate) fn like(&self, other: Value, value: impl Into<i64>) -> Value {
        self.int(self.type_of(other), value.into())
    }

    /// Any scalar with these bits, in every lane if `ty` is a vector.
    pub(crate) fn bits(&self, ty: Type, bits: BigUint) -> Value {
        self.constant(Constant::splat(self.types, ty, Constant::wide_bits(self.types.lane_type(ty), bits)))
    }

    /// The integer that has just this bit set.
    pub(crate) fn bit(&self, ty: Type, position: u32) -> Value {
        self.bits(ty, BigUint::from(1u8) << position)
    }

    /// The integer that has just its `count` lowest bits set.
    pub(crate) fn low_bits(&self, ty: Type, count: u32) -> Value {
        self.bits(ty, (BigUint::from(1u8) << count) - 1u8)
    }

    pub(crate) fn poison(&self, ty: Type) -> Value {
        self.constant(Constant::poison(ty))
    }

    pub(crate) fn binary(&self, op: BinaryOp, left: Value, right: Value) -> Value {
        self.emit(Op::Binary(op), self.type_of(left), &[left, right])
    }

    binary_words!(add: Add, sub: Sub, mul: Mul, and: And, or: Or, xor: Xor);

    /// Shifts by a known amount.
    pub(crate) fn shift(&self, op: BinaryOp, value: Value, amount: u32) -> Value {
        if amount == 0 { value } else { self.binary(op, value, self.like(value, amount)) }
    }

    pub(crate) fn icmp(&self, predicate: IntPredicate, left: Value, right: Value) -> Value {
        self.emit(Op::ICmp(predicate), self.integers(self.type_of(left), 1), &[left, right])
    }

    /// Compares an integer with a number.
    pub(crate) fn test(&self, predicate: IntPredicate, value: Value, number: impl Into<i64>) -> Value {
        self.icmp(predicate, value, self.like(value, number))
    }

    pub(crate) fn fcmp(&self, predicate: FloatPredicate, left: Value, right: Value) -> Value {
        self.emit(Op::FCmp(predicate), self.integers(self.type_of(left), 1), &[left, right])
    }

    pub(crate) fn select(&self, condition: Value, if_true: Value, if_false: Value) -> Value {
        self.emit(Op::Select, self.type_of(if_true), &[condition, if_true, if_false])
    }

    pub(crate) fn cast(&self, op: CastOp, value: Value, ty: Type) -> Value {
        if self.type_of(value) == ty { value } else { self.emit(Op::Cast(op), ty, &[value]) }
    }

    /// Cuts or extends an integer.
    pub(crate) fn resize(&self, value: Value, ty: Type, signed: bool) -> Value {
        let extend = if signed { CastOp::SExt } else { CastOp::ZExt };
        self.cast(
            if self.width(ty) < self.width(self.type_of(value)) { CastOp::Trunc } else { extend },
            value,
            ty,
        )
    }

    /// The bits of a scalar, or of each lane, as an integer.
    pub(crate) fn to_bits(&self, value: Value) -> Value {
        let ty = self.type_of(value);
        let op = if self.types.lane_type(ty).is_pointer() { CastOp::PtrToInt } else { CastOp::Bitcast };
        self.cast(op, value, self.integers(ty, self.width(ty)))
    }

    /// The opposite of [`Self::to_bits`].
    pub(crate) fn reinterpret(&self, bits: Value, ty: Type) -> Value {
        self.cast(
            if self.types.lane_type(ty).is_pointer() { CastOp::IntToPtr } else { CastOp::Bitcast },
            bits,
            ty,
        )
    }

    /// An intrinsic whose result has the type of its first operand.
    pub(crate) fn apply(&self, intrinsic: Intrinsic, operands: &[Value]) -> Value {
        self.emit(Op::Intrinsic(intrinsic), self.type_of(operands[0]), operands)
    }

    /// The value that is made of these members, lanes or limbs.
    pub(crate) fn join(&self, ty: Type, members: impl IntoIterator<Item = Value>) -> Value {
        self.emit_as_is(Op::Freeze, ty, &members.into_iter().collect::<Vec<_>>())
    }

    /// A member, a limb, or a lane that is not in SIMD registers.
    pub(crate) fn member(&self, whole: Value, index: usize) -> Value {
        let ty = self.types.member(self.type_of(whole), index as u64).unwrap_or(Type::I64);
        self.emit_as_is(Op::ExtractValue, ty, &[whole, self.int(Type::I32, index as i64)])
    }

    pub(crate) fn load(&self, ty: Type, address: Value) -> Value {
        self.emit(Op::Load(Access::plain(Align::ONE)), ty, &[address])
    }

    pub(crate) fn store(&self, value: Value, address: Value) -> Value {
        self.emit(Op::Store(Access::plain(Align::ONE)), Type::VOID, &[value, address])
    }

    /// The address of element `index` of an array.
    pub(crate) fn element(&self, element: Type, base: Value, index: Value) -> Value {
        self.emit(Op::Gep(element), self.type_of(base), &[base, index])
    }

    pub(crate) fn offset(&self, base: Value, bytes: impl Into<i64>) -> Value {
        self.element(Type::I8, base, self.int(Type::I64, bytes.into()))
    }

    /// Room for one value in the frame. Rules that ask with the same number share it.
    pub(crate) fn scratch(&self, ty: Type, number: u32) -> Value {
        let (one, data) = (self.int(Type::I32, 1), InstData::new(Op::Alloca(ty, Align::SIXTEEN), Type::PTR));
        let mut scratch = self.scratch.borrow_mut();
        (*scratch.entry((ty, number)).or_insert_with(|| self.body.borrow_mut().create(data, &[one]))).into()
    }

    pub(crate) fn trap_if(&self, condition: Value, trap: Trap) -> Value {
        self.emit_as_is(
            Op::Intrinsic(Intrinsic::Trap),
            Type::VOID,
            &[condition, self.int(Type::I32, trap as i64)],
        )
    }

    /// Calls native code with the C convention.
    pub(crate) fn call(&self, routine: *const (), result: Type, arguments: &[Value]) -> Value {
        self.call_with(Details::default(), routine, result, arguments)
    }

    pub(crate) fn call_with(
        &self,
        details: Details,
        routine: *const (),
        result: Type,
        arguments: &[Value],
    ) -> Value {
        if let Some(check) = self.linker.stack_check() {
            Builder::at(self.types, &mut self.body.borrow_mut(), self.block.get()).call_preserving(check);
        }
        let ty = self
            .types
            .function(result, arguments.iter().map(|&argument| self.type_of(argument)).collect::<Vec<_>>());
        let operands = [&[self.constant(Constant::bits(Type::PTR, routine as u64))], arguments].concat();
        self.call_as_is(details, InstData::new(Op::Call(ty), result), &operands)
    }

    /// The call keeps the source location of what it stands for, but not the attributes.
    pub(crate) fn call_as_is(&self, details: Details, mut data: InstData, operands: &[Value]) -> Value {
        let mut body = self.body.borrow_mut();
        let place = self.current.get().and_then(|inst| body.details(inst).place());
        let Details { attachments, origin, .. } = place.unwrap_or_default().into();
        data.details = body.add_details(Details { attachments, origin, ..details });
        body.push(self.block.get(), data, operands).into()
    }

    /// Calls a function of the system's libraries, or the program's own of that name.
    pub(crate) fn call_system(&self, name: &str, result: Type, arguments: &[Value]) -> Value {
        match self.source.own_function(self.linker, name).or_else(|| host::system_function(name)) {
            Some(address) => self.call(address as _, result, arguments),
            None => {
                self.refuse(result, format!("an operation that needs `{name}` from the system's libraries"))
            }
        }
    }
}
