//! The typing rule of each operation, for instructions and constant expressions alike.

use std::fmt;

use rustc_hash::FxHashSet;

use super::{Check, Scope};
use crate::{Access, BinaryOp, CastOp, Constant, Flags, Op, Ordering, RmwOp, Signature, Type, TypeKind};

/// The constant that the operand at a position is, if it is one.
pub(super) trait Constants<'a>: Fn(usize) -> Option<&'a Constant> {}
impl<'a, F: Fn(usize) -> Option<&'a Constant>> Constants<'a> for F {}

impl<'a> Scope<'a> {
    /// Checks any operation but calls, `ret` and debug records. The result type is `void` or fit for a value.
    #[inline]
    pub(super) fn operation<'c>(
        self,
        op: Op,
        ty: Type,
        operands: &[Type],
        constant: &impl Constants<'c>,
    ) -> Check {
        const VOID: Type = Type::VOID;
        const LABEL: Type = Type::LABEL;
        let lane = |ty| self.types.lane_type(ty);
        let fits = match (op, operands) {
            (Op::Load(access), &[address]) => {
                self.sized(ty)?;
                self.atomic(access, ty, &[Ordering::Release, Ordering::AcqRel])?;
                address.is_pointer()
            }
            (Op::Store(access), &[value, address]) => {
                self.sized(value)?;
                self.atomic(access, value, &[Ordering::Acquire, Ordering::AcqRel])?;
                address.is_pointer() && ty == VOID
            }
            (Op::Gep(element), &[base, ref indices @ ..]) => {
                self.address(element, ty, base, indices, constant)?
            }
            (Op::Alloca(object, _), &[count]) => {
                self.sized(object)?;
                count.is_int() && ty.is_pointer()
            }
            (Op::Binary(op), &[left, right]) => {
                left == ty
                    && right == ty
                    && if op.is_float() { lane(ty).is_float() } else { lane(ty).is_int() }
            }
            (Op::FNeg, &[value]) => value == ty && lane(ty).is_float(),
            (Op::Cast(op), &[value]) => self.is_cast(op, value, ty),
            (Op::ICmp(_), &[left, right]) => {
                left == right && (lane(left).is_int() || lane(left).is_pointer()) && self.is_mask(ty, left)
            }
            (Op::FCmp(_), &[left, right]) => left == right && lane(left).is_float() && self.is_mask(ty, left),
            (Op::Select, &[condition, if_true, if_false]) => {
                let chooses = condition == Type::I1 || self.is_mask(condition, ty);
                chooses && if_true == ty && if_false == ty && self.is_sized(ty)
            }
            (Op::Freeze, &[value]) => value == ty && self.is_sized(ty),
            (Op::Phi, _) => self.is_sized(ty) && operands.chunks(2).all(|pair| pair == [ty, LABEL]),

            (Op::Fence(ordering), []) => {
                ensure!(ordering >= Ordering::Acquire, "a fence cannot be `{}`", ordering.keyword());
                ty == VOID
            }
            (Op::CmpXchg(access, failure), &[address, expected, replacement]) => {
                self.atomic_update(access, expected)?;
                let fails_well =
                    matches!(failure, Ordering::Monotonic | Ordering::Acquire | Ordering::SeqCst);
                ensure!(fails_well, "`cmpxchg` cannot be `{}` when it fails", failure.keyword());
                let is_comparable = expected.is_int() || expected.is_pointer();
                address.is_pointer()
                    && is_comparable
                    && replacement == expected
                    && self.pair(ty) == Some([expected, Type::I1])
            }
            (Op::AtomicRmw(op, access), &[address, value]) => {
                self.atomic_update(access, value)?;
                use RmwOp::*;
                let applies = match op {
                    Xchg => value.is_scalar(),
                    FAdd | FSub | FMax | FMin | FMaximum | FMinimum => lane(value).is_float(),
                    _ => value.is_int(),
                };
                applies && address.is_pointer() && value == ty
            }

            (Op::ExtractValue, &[whole, _, ..]) => self.path(whole, 1..operands.len(), constant)? == ty,
            (Op::InsertValue, &[whole, value, _, ..]) => {
                self.path(whole, 2..operands.len(), constant)? == value && whole == ty
            }
            (Op::ExtractElement, &[vector, index]) => {
                vector.is_vector() && index.is_int() && lane(vector) == ty
            }
            (Op::InsertElement, &[vector, value, index]) => {
                vector.is_vector() && index.is_int() && lane(vector) == value && vector == ty
            }
            (Op::ShuffleVector, &[first, second, _]) => {
                first == second && self.is_shuffle(ty, first, constant(2))?
            }

            (Op::VaArg, &[list]) => list.is_pointer() && self.is_sized(ty),
            (Op::LandingPad, _) => {
                let is_clause =
                    |ty: Type| ty.is_pointer() || matches!(self.types.kind(ty), Some(TypeKind::Array { .. }));
                ensure!((0..operands.len()).all(|at| constant(at).is_some()), "a clause must be a constant");
                (self.is_sized(ty) || ty == Type::TOKEN) && operands.iter().copied().all(is_clause)
            }

            (Op::Jump, &[LABEL]) | (Op::Branch, &[Type::I1, LABEL, LABEL]) | (Op::Unreachable, []) => {
                ty == VOID
            }
            (Op::Switch, &[value, LABEL, ref cases @ ..]) => {
                let fits = value.is_int() && cases.chunks(2).all(|pair| pair == [value, LABEL]);
                fits && ty == VOID && distinct_cases((2..operands.len()).step_by(2).map(constant))?
            }
            (Op::IndirectBr, &[address, ref targets @ ..]) => {
                address.is_pointer() && targets.iter().all(|&target| target == LABEL) && ty == VOID
            }
            (Op::Resume, &[exception]) => {
                (self.is_sized(exception) || exception == Type::TOKEN) && ty == VOID
            }
            _ => false,
        };
        ensure!(
            fits,
            "`{}` cannot take ({}) and give {}",
            op.keyword(),
            self.spell_all(operands),
            self.spell(ty)
        );
        Ok(())
    }

    #[inline]
    pub(super) fn flags(self, op: Op, flags: Flags, ty: Type) -> Check {
        if flags.is_empty() {
            return Ok(());
        }
        use BinaryOp::*;
        let fast = || if self.holds_floats(ty) { Flags::FAST } else { Flags::empty() };
        let tail = Flags::TAIL | Flags::MUSTTAIL | Flags::NOTAIL;
        let allowed = match op {
            Op::Binary(Add | Sub | Mul | Shl) | Op::Cast(CastOp::Trunc) => Flags::NUW | Flags::NSW,
            Op::Binary(UDiv | SDiv | LShr | AShr) => Flags::EXACT,
            Op::Binary(Or) => Flags::DISJOINT,
            Op::Cast(CastOp::ZExt | CastOp::UiToFp) => Flags::NNEG,
            Op::ICmp(_) => Flags::SAMESIGN,
            Op::Gep(_) => Flags::INBOUNDS | Flags::NUW | Flags::NSW,
            Op::FCmp(_) => Flags::FAST,
            Op::Binary(_) | Op::FNeg | Op::Cast(CastOp::FpTrunc | CastOp::FpExt) | Op::Phi | Op::Select => {
                fast()
            }
            Op::Call(_) | Op::Intrinsic(_) => {
                ensure!((flags & tail).bits().count_ones() <= 1, "a call has more than one tail marker");
                tail | fast()
            }
            Op::CmpXchg(..) => Flags::WEAK,
            Op::LandingPad => Flags::CLEANUP,
            Op::Alloca(..) => Flags::SWIFTERROR,
            _ => Flags::empty(),
        };
        let stray =
            || (flags - allowed).iter_names().next().map_or("that".into(), |(name, _)| name.to_lowercase());
        ensure!(allowed.contains(flags), "`{}` of {} cannot be `{}`", op.keyword(), self.spell(ty), stray());
        Ok(())
    }

    /// Do fast-math flags apply to a value of this type?
    pub(super) fn holds_floats(self, ty: Type) -> bool {
        match self.types.kind(ty) {
            Some(TypeKind::Vector { element, .. } | TypeKind::Array { element, .. }) => {
                self.holds_floats(*element)
            }
            Some(TypeKind::Struct(shape)) => match shape.fields.as_deref() {
                Some(fields @ [first, ..]) if shape.name.is_none() => {
                    self.types.lane_type(*first).is_float() && fields.iter().all(|field| field == first)
                }
                _ => false,
            },
            _ => ty.is_float(),
        }
    }

    #[inline]
    pub(super) fn signature(self, ty: Type) -> Check<&'a Signature> {
        self.well_formed(ty)?;
        self.types.signature(ty).ok_or_else(|| fault!("{} is not a function type", self.spell(ty)))
    }

    pub(super) fn spell_all(self, types: &[Type]) -> impl fmt::Display {
        const SHOWN: usize = 12;
        let spelled: Vec<_> = types.iter().take(SHOWN).map(|&ty| self.spell(ty).to_string()).collect();
        spelled.join(", ") + if types.len() > SHOWN { ", ..." } else { "" }
    }

    /// The number of lanes, or `None` for anything but a vector.
    #[inline]
    pub(super) fn width(self, ty: Type) -> Option<u32> {
        self.types.lanes(ty).map(|(_, count)| count)
    }

    /// Is `mask` one `i1` for each lane of `shape`?
    #[inline]
    pub(super) fn is_mask(self, mask: Type, shape: Type) -> bool {
        self.types.lane_type(mask) == Type::I1 && self.width(mask) == self.width(shape)
    }

    /// The fields of a plain literal struct that has two.
    pub(super) fn pair(self, ty: Type) -> Option<[Type; 2]> {
        match self.types.kind(ty)? {
            TypeKind::Struct(shape) if shape.name.is_none() && !shape.packed => {
                shape.fields.as_deref()?.try_into().ok()
            }
            _ => None,
        }
    }

    fn is_cast(self, op: CastOp, source: Type, target: Type) -> bool {
        let (from, to) = (self.types.lane_type(source), self.types.lane_type(target));
        let (from_bits, to_bits) = (from.scalar_bits(), to.scalar_bits());
        let lanes_fit = match op {
            CastOp::Trunc => from.is_int() && to.is_int() && from_bits > to_bits,
            CastOp::ZExt | CastOp::SExt => from.is_int() && to.is_int() && from_bits < to_bits,
            CastOp::FpTrunc => from.is_float() && to.is_float() && from_bits > to_bits,
            CastOp::FpExt => from.is_float() && to.is_float() && from_bits < to_bits,
            CastOp::FpToUi | CastOp::FpToSi => from.is_float() && to.is_int(),
            CastOp::UiToFp | CastOp::SiToFp => from.is_int() && to.is_float(),
            CastOp::PtrToInt | CastOp::PtrToAddr => from.is_pointer() && to.is_int(),
            CastOp::IntToPtr => from.is_int() && to.is_pointer(),
            CastOp::AddrSpaceCast => from.is_pointer() && to.is_pointer() && from != to,
            CastOp::Bitcast => {
                let total =
                    |ty, bits: Option<u32>| Some(u64::from(bits?) * u64::from(self.width(ty).unwrap_or(1)));
                let keeps_pointers = from == to || !from.is_pointer() && !to.is_pointer();
                return keeps_pointers
                    && from.is_scalar()
                    && total(source, from_bits) == total(target, to_bits);
            }
        };
        lanes_fit && self.width(source) == self.width(target)
    }

    /// The rule of `getelementptr`.
    #[inline]
    fn address<'c>(
        self,
        element: Type,
        ty: Type,
        base: Type,
        indices: &[Type],
        constant: &impl Constants<'c>,
    ) -> Check<bool> {
        if indices.is_empty() {
            self.well_formed(element)?
        } else {
            self.sized(element)?
        }
        let (mut reached, mut width) = (element, self.width(base));
        for (position, &index) in indices.iter().enumerate() {
            if !index.is_int() {
                let Some((lane, count)) = self.types.lanes(index) else { return Ok(false) };
                if !lane.is_int() || *width.get_or_insert(count) != count {
                    return Ok(false);
                }
            }
            if position == 0 {
                continue;
            }
            reached = match self.types.kind(reached) {
                Some(TypeKind::Array { element, .. } | TypeKind::Vector { element, .. }) => *element,
                Some(TypeKind::Struct(_)) => {
                    let field = constant(1 + position).and_then(|index| self.field_number(index));
                    let field =
                        field.ok_or_else(|| fault!("a struct's field is chosen by an i32 constant"))?;
                    let member = self.types.member(reached, field);
                    member.ok_or_else(|| fault!("{} has no field {field}", self.spell(reached)))?
                }
                _ => return Err(fault!("`getelementptr` cannot index into {}", self.spell(reached))),
            };
        }
        let pointer = self.types.lane_type(base);
        Ok(pointer.is_pointer() && self.types.lane_type(ty) == pointer && self.width(ty) == width)
    }

    /// The value of an `i32`, or of a vector that has it in every lane.
    #[inline]
    fn field_number(self, index: &Constant) -> Option<u64> {
        if index.ty == Type::I32 {
            return index.as_u64();
        }
        let first = index.member(self.types, 0).filter(|first| first.ty == Type::I32)?;
        first.as_u64().filter(|_| index.parts().iter().all(|lane| *lane == first))
    }

    /// The member of an aggregate that the operands at these positions lead to.
    fn path<'c>(
        self,
        whole: Type,
        mut positions: std::ops::Range<usize>,
        constant: &impl Constants<'c>,
    ) -> Check<Type> {
        positions.try_fold(whole, |reached, position| {
            let index = constant(position).filter(|index| index.ty == Type::I32).and_then(Constant::as_u64);
            let index = index.ok_or_else(|| fault!("an aggregate's member is chosen by an i32 constant"))?;
            let is_within = reached.is_aggregate() && self.types.member_count(reached) > Some(index);
            let member = self.types.member(reached, index).filter(|_| is_within);
            member.ok_or_else(|| fault!("{} has no member {index}", self.spell(reached)))
        })
    }

    fn is_shuffle(self, ty: Type, source: Type, mask: Option<&Constant>) -> Check<bool> {
        let mask = mask.filter(|mask| mask.is_zero() || mask.is_undefined() || !is_expression(mask));
        let mask = mask.ok_or_else(|| fault!("a shuffle's mask must be a plain constant"))?;
        let (Some((lane, count)), Some((Type::I32, length))) =
            (self.types.lanes(source), self.types.lanes(mask.ty))
        else {
            return Ok(false);
        };
        let chooses = |index: &Constant| {
            index.is_undefined() || index.as_u64().is_some_and(|at| at < 2 * u64::from(count))
        };
        ensure!(mask.parts().iter().all(chooses), "a shuffle's mask chooses a lane that does not exist");
        Ok(self.types.lanes(ty) == Some((lane, length)))
    }

    #[inline]
    fn atomic(self, access: Access, ty: Type, forbidden: &[Ordering]) -> Check {
        let Some(ordering) = access.ordering else { return Ok(()) };
        ensure!(!forbidden.contains(&ordering), "this access cannot be `{}`", ordering.keyword());
        let lane_bits = self.types.lane_type(ty).scalar_bits().unwrap_or(0);
        let bits = u64::from(lane_bits) * u64::from(self.width(ty).unwrap_or(1));
        ensure!(bits >= 8 && bits.is_power_of_two(), "{} cannot be accessed atomically", self.spell(ty));
        Ok(())
    }

    fn atomic_update(self, access: Access, ty: Type) -> Check {
        ensure!(access.ordering.is_some(), "an atomic update needs an ordering");
        self.atomic(access, ty, &[Ordering::Unordered])
    }
}

fn is_expression(constant: &Constant) -> bool {
    matches!(constant.kind, crate::ConstantKind::Expression(_))
}

fn distinct_cases<'c>(cases: impl ExactSizeIterator<Item = Option<&'c Constant>>) -> Check<bool> {
    let mut seen = FxHashSet::with_capacity_and_hasher(cases.len(), Default::default());
    for case in cases {
        let case = case.filter(|case| {
            matches!(case.kind, crate::ConstantKind::Bits(_) | crate::ConstantKind::WideBits(_))
        });
        let case = case.ok_or_else(|| fault!("a case of `switch` must be a constant number"))?;
        ensure!(seen.insert(case), "`switch` has two cases for {}", case.as_wide_bits().unwrap_or_default());
    }
    Ok(true)
}
