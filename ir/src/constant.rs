//! Constants: self-contained trees whose only tie to a module is the symbols that they name.

use std::sync::Arc;

use num_bigint::BigUint;

use crate::{Flags, Label, Metadata, Op, SymbolId, Type, Types};

/// A constant. Cloning is cheap, and the constructors give each value one form, so `==` is sameness.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Constant {
    /// Its type.
    pub ty: Type,
    /// Its value.
    pub kind: ConstantKind,
}

/// The value of a constant.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum ConstantKind {
    /// The bits of a scalar of up to 64 bits, zero-extended. For a pointer, 0 is `null`, and anything
    /// else is that very address.
    Bits(u64),
    /// The bits of a wider scalar.
    WideBits(Arc<BigUint>),
    /// `zeroinitializer` of a type that is not a scalar, and `none` of a token.
    Zero,
    /// `undef`
    Undef,
    /// `poison`
    Poison,
    /// An array of `i8` numbers, not all zero.
    Bytes(Arc<[u8]>),
    /// The members of any other struct, array or vector.
    Aggregate(Arc<[Constant]>),
    /// The address of a symbol.
    Symbol(SymbolId),
    /// The address of the block that carries this label in this function, whichever body it has.
    BlockAddress(SymbolId, Label),
    /// An operation on other constants.
    Expression(Arc<Expression>),
    /// Inline assembly, as a callee.
    Asm(Arc<InlineAsm>),
    /// Metadata, as an argument.
    Metadata(Metadata),
}

/// A constant expression.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Expression {
    /// The operation, with the meaning that it has in an instruction.
    pub op: Op,
    /// Its flags.
    pub flags: Flags,
    /// Its operands.
    pub operands: Box<[Constant]>,
    /// The bounds of `inrange(start, end)` on `getelementptr`.
    pub in_range: Option<(i64, i64)>,
}

/// An inline assembly expression.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct InlineAsm {
    /// The assembly text.
    pub template: Box<[u8]>,
    /// The constraint string.
    pub constraints: Box<str>,
    /// `sideeffect`
    pub side_effect: bool,
    /// `alignstack`
    pub align_stack: bool,
    /// `inteldialect`
    pub intel_dialect: bool,
    /// `unwind`
    pub unwind: bool,
}

impl Constant {
    /// A scalar with these bits, cut to its width.
    #[inline]
    pub fn bits(ty: Type, bits: u64) -> Self {
        match ty.scalar_bits() {
            Some(width @ ..=64) => Self { ty, kind: ConstantKind::Bits(bits & u64::MAX >> (64 - width)) },
            _ => Self::wide_bits(ty, bits.into()),
        }
    }

    /// A scalar of any width with these bits, cut to its width.
    pub fn wide_bits(ty: Type, mut bits: BigUint) -> Self {
        let width = ty.scalar_bits().unwrap_or(0);
        if bits.bits() > width.into() {
            bits &= (BigUint::from(1u8) << width) - 1u8;
        }
        match width {
            ..=64 => Self { ty, kind: ConstantKind::Bits(bits.iter_u64_digits().next().unwrap_or(0)) },
            _ => Self { ty, kind: ConstantKind::WideBits(Arc::new(bits)) },
        }
    }

    /// An integer of any width, sign-extended or cut from `value`.
    #[inline]
    pub fn int(ty: Type, value: i64) -> Self {
        match ty.int_bits() {
            Some(width @ 65..) if value < 0 => {
                Self::wide_bits(ty, (BigUint::from(1u8) << width) - value.unsigned_abs())
            }
            _ => Self::bits(ty, value as u64),
        }
    }

    /// `true` or `false`.
    pub fn bool(value: bool) -> Self {
        Self::bits(Type::I1, value.into())
    }

    /// A `float`.
    pub fn f32(value: f32) -> Self {
        Self::bits(Type::F32, value.to_bits().into())
    }

    /// A `double`.
    pub fn f64(value: f64) -> Self {
        Self::bits(Type::F64, value.to_bits())
    }

    /// The value of any type whose bits are all zero.
    pub fn zero(ty: Type) -> Self {
        if ty.is_scalar() { Self::bits(ty, 0) } else { Self { ty, kind: ConstantKind::Zero } }
    }

    /// `undef`
    pub fn undef(ty: Type) -> Self {
        Self { ty, kind: ConstantKind::Undef }
    }

    /// `poison`
    pub fn poison(ty: Type) -> Self {
        Self { ty, kind: ConstantKind::Poison }
    }

    /// The address of a symbol in address space 0.
    pub fn symbol(symbol: SymbolId) -> Self {
        Self { ty: Type::PTR, kind: ConstantKind::Symbol(symbol) }
    }

    /// Metadata as an argument.
    pub fn metadata(metadata: Metadata) -> Self {
        Self { ty: Type::METADATA, kind: ConstantKind::Metadata(metadata) }
    }

    /// An array of `i8`. No terminator is added.
    pub fn bytes(types: &Types, bytes: &[u8]) -> Self {
        let ty = types.array(Type::I8, bytes.len() as u64);
        let is_zero = bytes.iter().all(|&byte| byte == 0);
        Self { ty, kind: if is_zero { ConstantKind::Zero } else { ConstantKind::Bytes(bytes.into()) } }
    }

    /// A struct, array or vector with these members.
    pub fn aggregate(types: &Types, ty: Type, members: Vec<Constant>) -> Self {
        let all = |kind: ConstantKind| members.iter().all(|member| member.kind == kind);
        let as_byte =
            |member: &Self| member.as_u64().filter(|_| member.ty == Type::I8).map(|bits| bits as u8);
        let kind = if members.iter().all(Self::is_zero) {
            ConstantKind::Zero
        } else if all(ConstantKind::Poison) || all(ConstantKind::Undef) {
            members[0].kind.clone()
        } else if matches!(types.kind(ty), Some(crate::TypeKind::Array { element: Type::I8, .. }))
            && let Some(bytes) = members.iter().map(as_byte).collect()
        {
            ConstantKind::Bytes(bytes)
        } else {
            ConstantKind::Aggregate(members.into())
        };
        Self { ty, kind }
    }

    /// A vector with `lane` in every lane, or `lane` itself if `ty` is not a vector.
    pub fn splat(types: &Types, ty: Type, lane: Constant) -> Self {
        match types.lanes(ty) {
            Some((_, count)) => Self::aggregate(types, ty, vec![lane; count as usize]),
            None => lane,
        }
    }

    /// A constant expression, left unevaluated.
    pub fn expression(ty: Type, op: Op, flags: Flags, operands: impl Into<Box<[Constant]>>) -> Self {
        let expression = Expression { op, flags, operands: operands.into(), in_range: None };
        Self { ty, kind: ConstantKind::Expression(Arc::new(expression)) }
    }

    /// The bits of a scalar of up to 64 bits, zero-extended.
    #[inline]
    pub fn as_u64(&self) -> Option<u64> {
        match self.kind {
            ConstantKind::Bits(bits) => Some(bits),
            _ => None,
        }
    }

    /// The bits of a scalar of up to 64 bits, sign-extended.
    #[inline]
    pub fn as_i64(&self) -> Option<i64> {
        let (bits, unused) = (self.as_u64()?, 64u32.checked_sub(self.ty.scalar_bits()?)?);
        Some((bits << unused) as i64 >> unused)
    }

    /// The bits of a scalar of any width.
    pub fn as_wide_bits(&self) -> Option<BigUint> {
        match &self.kind {
            ConstantKind::WideBits(bits) => Some(BigUint::clone(bits)),
            _ => self.as_u64().map(BigUint::from),
        }
    }

    /// The symbol, if this is exactly its address.
    #[inline]
    pub fn as_symbol(&self) -> Option<SymbolId> {
        match self.kind {
            ConstantKind::Symbol(symbol) => Some(symbol),
            _ => None,
        }
    }

    /// Are all its bits known to be zero?
    pub fn is_zero(&self) -> bool {
        match &self.kind {
            ConstantKind::Bits(0) | ConstantKind::Zero => true,
            ConstantKind::WideBits(bits) => bits.bits() == 0,
            _ => false,
        }
    }

    /// Is it `undef` or `poison`?
    pub fn is_undefined(&self) -> bool {
        matches!(self.kind, ConstantKind::Undef | ConstantKind::Poison)
    }

    /// One field, element or lane, unless the whole is an expression.
    pub fn member(&self, types: &Types, index: u64) -> Option<Constant> {
        let ty = types.member(self.ty, index).filter(|_| types.member_count(self.ty) > Some(index))?;
        match &self.kind {
            ConstantKind::Zero => Some(Self::zero(ty)),
            ConstantKind::Undef | ConstantKind::Poison => Some(Self { ty, kind: self.kind.clone() }),
            ConstantKind::Bytes(bytes) => bytes.get(index as usize).map(|&byte| Self::bits(ty, byte.into())),
            ConstantKind::Aggregate(members) => members.get(index as usize).cloned(),
            _ => None,
        }
    }

    /// The constants that this one is made of.
    #[inline]
    pub fn parts(&self) -> &[Constant] {
        match &self.kind {
            ConstantKind::Aggregate(members) => members,
            ConstantKind::Expression(expression) => &expression.operands,
            _ => &[],
        }
    }

    /// Visits each symbol that it names, at any depth.
    #[inline]
    pub fn for_each_symbol(&self, visit: &mut impl FnMut(SymbolId)) {
        match self.kind {
            ConstantKind::Bits(_) => {}
            ConstantKind::Symbol(symbol) | ConstantKind::BlockAddress(symbol, _) => visit(symbol),
            _ => self.for_each_symbol_in_parts(visit),
        }
    }

    /// With the recursion here, the test of a leaf can be inlined.
    #[inline(never)]
    fn for_each_symbol_in_parts(&self, visit: &mut impl FnMut(SymbolId)) {
        for part in self.parts() {
            part.for_each_symbol(visit);
        }
    }
}
