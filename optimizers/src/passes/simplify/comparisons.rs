//! Rules for `icmp`. A constant goes on the right, and against one the predicate is strict.

use jit_host_ir::IntPredicate::{self, *};
use jit_host_ir::{
    BinaryOp, CastOp, Constant, Flags, Inst, Intrinsic, Linkage, Op, SymbolKind, Type, Value, fold,
};

use super::Simplifier;
use crate::analysis::{Range, mask_of, split_offset};
use crate::table::operands;

impl Simplifier<'_> {
    pub(super) fn comparison(&mut self, inst: Inst, predicate: IntPredicate) -> Option<Value> {
        let [left, right] = operands(self.body, inst);
        if self.body[inst].ty != Type::I1 {
            let tests_sign = matches!(predicate, Slt | Ne) && self.body.as_constant(right)?.is_zero();
            return self.as_mask(left, self.body[inst].ty).filter(|_| tests_sign);
        }
        if left == right {
            return Some(self.bool(predicate.holds(std::cmp::Ordering::Equal)));
        }
        if left.is_constant()
            && self.body.as_u64(right).is_none()
            && (self.body.as_u64(left).is_some() || !right.is_constant())
        {
            return Some(self.compare(predicate.swapped(), right, left));
        }
        let ty = self.body.type_of(left);
        if ty.is_pointer() {
            return self.pointer_comparison(predicate, left, right);
        }
        match self.body.as_u64(right) {
            None if ty == Type::I128
                && let Some(narrow) = self.wide_comparison(predicate, left, right) =>
            {
                Some(narrow)
            }
            Some(bound) => self.against_constant(predicate, left, bound, mask_of(ty)?),
            None => self.between_casts(predicate, left, right),
        }
    }

    fn against_constant(
        &mut self,
        predicate: IntPredicate,
        left: Value,
        bound: u64,
        mask: u64,
    ) -> Option<Value> {
        let known = self.bits(left);
        if let Some(outcome) = Range::new(known.ones, known.possible(), mask).decides(predicate, bound) {
            return Some(self.bool(outcome));
        }
        let is_equality = matches!(predicate, Eq | Ne);
        if is_equality && bound & known.zeros | !bound & known.ones != 0 {
            return Some(self.bool(predicate == Ne));
        }
        // The range has decided the cases in which these bounds would wrap.
        match (predicate, bound) {
            (Eq | Ne, _) if mask == 1 => {
                return Some(if (predicate == Eq) == (bound == 1) { left } else { self.not(left) });
            }
            (Ugt, 0) => return Some(self.compare_with(Ne, left, 0)),
            (Ult, 1) => return Some(self.compare_with(Eq, left, 0)),
            (Ule, _) => return Some(self.compare_with(Ult, left, bound.wrapping_add(1))),
            (Sle, _) => return Some(self.compare_with(Slt, left, bound.wrapping_add(1))),
            (Uge, _) => return Some(self.compare_with(Ugt, left, bound.wrapping_sub(1))),
            (Sge, _) => return Some(self.compare_with(Sgt, left, bound.wrapping_sub(1))),
            _ => {}
        }
        match self.body.definition(left)? {
            (Op::Cast(extend @ (CastOp::ZExt | CastOp::SExt)), &[source]) => {
                self.through_extension(predicate, extend, source, bound, mask)
            }
            (Op::Binary(BinaryOp::Sub | BinaryOp::Xor), &[a, b]) if is_equality && bound == 0 => {
                Some(self.compare(predicate, a, b))
            }
            (Op::Intrinsic(Intrinsic::Ctpop), &[bits]) if is_equality && bound == 0 => {
                Some(self.compare_with(predicate, bits, 0))
            }
            (Op::Cast(CastOp::PtrToInt), &[pointer])
                if is_equality
                    && bound == 0
                    && mask == u64::MAX
                    && self.body.type_of(pointer) == Type::PTR =>
            {
                let null = self.body.constant(Constant::zero(Type::PTR));
                Some(self.compare(predicate, pointer, null))
            }
            (Op::Select, &[condition, a, b]) if a.is_constant() && b.is_constant() => {
                let outcomes = [a, b].map(|arm| self.compare_with(predicate, arm, bound));
                Some(self.emit(Op::Select, Type::I1, Flags::empty(), &[condition, outcomes[0], outcomes[1]]))
            }
            (Op::Intrinsic(order @ (Intrinsic::SCmp | Intrinsic::UCmp)), &[a, b]) => {
                let holds = [mask, 0, 1]
                    .map(|sign| Range::new(sign, sign, mask).decides(predicate, bound) == Some(true));
                let [signed, unsigned] = match holds {
                    [true, false, false] => [Slt, Ult],
                    [true, true, false] => [Sle, Ule],
                    [false, true, true] => [Sge, Uge],
                    [false, false, true] => [Sgt, Ugt],
                    [false, true, false] => [Eq, Eq],
                    [true, false, true] => [Ne, Ne],
                    [same, ..] => return Some(self.bool(same)),
                };
                Some(self.compare(if order == Intrinsic::SCmp { signed } else { unsigned }, a, b))
            }
            _ => None,
        }
    }

    fn through_extension(
        &mut self,
        predicate: IntPredicate,
        extend: CastOp,
        source: Value,
        bound: u64,
        mask: u64,
    ) -> Option<Value> {
        let narrow = mask_of(self.body.type_of(source))?;
        let (first, last) = if extend == CastOp::ZExt { (0, narrow) } else { (!(narrow >> 1), narrow >> 1) };
        let range = Range::new(first, last, mask);
        if let Some(outcome) = range.decides(predicate, bound) {
            return Some(self.bool(outcome));
        }
        let fits = range.decides(Ne, bound).is_none();
        fits.then(|| self.compare_with(narrowed(predicate, extend), source, bound))
    }

    fn between_casts(&mut self, predicate: IntPredicate, left: Value, right: Value) -> Option<Value> {
        let ((op, a), (other, b)) = (self.as_cast(left)?, self.as_cast(right)?);
        match op {
            _ if op != other || self.body.type_of(a) != self.body.type_of(b) => None,
            CastOp::ZExt | CastOp::SExt => Some(self.compare(narrowed(predicate, op), a, b)),
            CastOp::PtrToInt if self.body.type_of(left) == Type::I64 => Some(self.compare(predicate, a, b)),
            CastOp::IntToPtr if self.body.type_of(a) == Type::I64 => Some(self.compare(predicate, a, b)),
            _ => None,
        }
    }

    fn pointer_comparison(&mut self, predicate: IntPredicate, left: Value, right: Value) -> Option<Value> {
        if let (Some((CastOp::IntToPtr, source)), Some(bits)) = (self.as_cast(left), self.body.as_u64(right))
            && self.body.type_of(source) == Type::I64
        {
            return Some(self.compare_with(predicate, source, bits));
        }
        if !matches!(predicate, Eq | Ne) {
            return self.between_casts(predicate, left, right);
        }
        let (base, offset) = split_offset(self.body, left);
        let differ = match (self.body.as_constant(left), self.body.as_constant(right)) {
            (Some(left), Some(right)) => self.constants_differ(left, right)?,
            (None, Some(right)) if right.is_zero() && offset >= 0 => {
                matches!(self.body.definition(base)?, (Op::Alloca(..), _)).then_some(true)?
            }
            _ => match split_offset(self.body, right) {
                (same, other) if same == base => offset != other,
                _ => return self.between_casts(predicate, left, right),
            },
        };
        Some(self.bool(differ == (predicate == Ne)))
    }

    fn constants_differ(&self, left: &Constant, right: &Constant) -> Option<bool> {
        let ((left, offset), (right, other)) =
            (fold::address(self.types, left), fold::address(self.types, right));
        if left == right {
            return Some(offset != other);
        }
        let program = self.program.as_deref().filter(|_| offset == 0 && other == 0)?;
        let symbol = &program.module()[left.as_symbol()?];
        if right.is_zero() {
            return (symbol.linkage != Linkage::ExternWeak && symbol.address_space == 0).then_some(true);
        }
        // Native functions may share an address, and so may those that say that theirs does not matter.
        let is_unique = |id| {
            let symbol = &program.module()[id];
            matches!(symbol.kind, SymbolKind::Function(_))
                && symbol.unnamed_address.is_none()
                && !program.is_native(id)
        };
        (is_unique(left.as_symbol()?) && is_unique(right.as_symbol()?)).then_some(true)
    }
}

/// The predicate that orders two integers as `predicate` orders their extensions.
pub(super) fn narrowed(predicate: IntPredicate, extend: CastOp) -> IntPredicate {
    match predicate {
        _ if extend == CastOp::SExt => predicate,
        Sgt => Ugt,
        Sge => Uge,
        Slt => Ult,
        Sle => Ule,
        _ => predicate,
    }
}
