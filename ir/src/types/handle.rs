//! The `Type` handle. Scalars are spelled out in its bits, so most questions need no context.

use std::fmt;

crate::keywords! {
    /// A floating-point format.
    pub enum FloatKind {
        Half = "half",
        BFloat = "bfloat",
        Float = "float",
        Double = "double",
        X86Fp80 = "x86_fp80",
        Fp128 = "fp128",
        PpcFp128 = "ppc_fp128",
    }
}

impl FloatKind {
    /// The width of the format.
    pub const fn bits(self) -> u32 {
        match self {
            Self::Half | Self::BFloat => 16,
            Self::Float => 32,
            Self::Double => 64,
            Self::X86Fp80 => 80,
            Self::Fp128 | Self::PpcFp128 => 128,
        }
    }
}

/// A type. Within one [`Types`](crate::Types) context, equal types are equal handles.
///
/// Scalars mean the same in every context.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Type(u32);

/// The top four bits of a handle. The next four are the context's stamp, and the rest its payload.
#[derive(Clone, Copy)]
pub(super) enum Tag {
    Special,
    Int,
    Float,
    Pointer,
    Vector,
    Array,
    Struct,
    Function,
    Target,
}

pub(super) const PAYLOAD_BITS: u32 = 24;
pub(super) const STAMPS: u32 = 16;
const TAG_SHIFT: u32 = 28;

impl Type {
    /// `void`
    pub const VOID: Self = Self::pack(Tag::Special, 0, 0);
    /// `label`, the type of a block as an operand.
    pub const LABEL: Self = Self::pack(Tag::Special, 0, 1);
    /// `metadata`
    pub const METADATA: Self = Self::pack(Tag::Special, 0, 2);
    /// `token`
    pub const TOKEN: Self = Self::pack(Tag::Special, 0, 3);
    /// `i1`
    pub const I1: Self = Self::int(1);
    /// `i8`
    pub const I8: Self = Self::int(8);
    /// `i16`
    pub const I16: Self = Self::int(16);
    /// `i32`
    pub const I32: Self = Self::int(32);
    /// `i64`
    pub const I64: Self = Self::int(64);
    /// `i128`
    pub const I128: Self = Self::int(128);
    /// `float`
    pub const F32: Self = Self::float(FloatKind::Float);
    /// `double`
    pub const F64: Self = Self::float(FloatKind::Double);
    /// `ptr`, in address space 0.
    pub const PTR: Self = Self::pointer(0);
    /// `ptr addrspace(1)`: a *reference*, whose object a collector may move.
    pub const REFERENCE: Self = Self::pointer(1);

    /// The widest integer, as in LLVM.
    pub const MAX_INT_BITS: u32 = 1 << 23;
    /// The highest address space, as in LLVM.
    pub const MAX_ADDRESS_SPACE: u32 = (1 << PAYLOAD_BITS) - 1;

    /// The integer type of this width, which must be from 1 to [`Self::MAX_INT_BITS`].
    pub const fn int(bits: u32) -> Self {
        assert!(bits >= 1 && bits <= Self::MAX_INT_BITS, "integer width out of range");
        Self::pack(Tag::Int, 0, bits)
    }

    /// The floating-point type of this format.
    pub const fn float(kind: FloatKind) -> Self {
        Self::pack(Tag::Float, 0, kind as u32)
    }

    /// The pointer type of this address space, which must not exceed [`Self::MAX_ADDRESS_SPACE`].
    pub const fn pointer(address_space: u32) -> Self {
        Self::pack(Tag::Pointer, 0, address_space)
    }

    /// The handle as a number, for [`Types::type_numbered`](crate::Types::type_numbered).
    pub const fn number(self) -> u32 {
        self.0
    }

    /// The handle with this number, unless it spells out a scalar that does not exist.
    pub(super) fn numbered(number: u32) -> Option<Self> {
        let ty = Self(number);
        let exists = match ty.payload() {
            _ if ty.is_interned() => return Some(ty),
            bits if ty.is_int() => (1..=Self::MAX_INT_BITS).contains(&bits),
            kind if ty.is_float() => (kind as usize) < FloatKind::ALL.len(),
            _ => ty.is_pointer() || ty <= Self::TOKEN,
        };
        (exists && ty.stamp() == 0).then_some(ty)
    }

    /// The width, for an integer.
    #[inline]
    pub fn int_bits(self) -> Option<u32> {
        self.is_int().then(|| self.payload())
    }

    /// The format, for a floating-point type.
    #[inline]
    pub fn float_kind(self) -> Option<FloatKind> {
        self.is_float().then(|| FloatKind::ALL[self.payload() as usize])
    }

    /// The address space, for a pointer.
    #[inline]
    pub fn address_space(self) -> Option<u32> {
        self.is_pointer().then(|| self.payload())
    }

    /// Is it a pointer into one of the two address spaces that have 32 bits on the host, as `__ptr32` is?
    #[inline]
    pub fn is_short_pointer(self) -> bool {
        self == Self::pointer(270) || self == Self::pointer(271)
    }

    /// The width, for an integer, a floating-point type or a host pointer.
    #[inline]
    pub fn scalar_bits(self) -> Option<u32> {
        let pointer =
            self.is_pointer().then(|| if self.is_short_pointer() { 32 } else { super::layout::POINTER_BITS });
        self.int_bits().or(pointer).or_else(|| self.float_kind().map(FloatKind::bits))
    }

    /// Is it an integer?
    #[inline]
    pub fn is_int(self) -> bool {
        self.has(Tag::Int)
    }

    /// Is it a floating-point type?
    #[inline]
    pub fn is_float(self) -> bool {
        self.has(Tag::Float)
    }

    /// Is it a pointer?
    #[inline]
    pub fn is_pointer(self) -> bool {
        self.has(Tag::Pointer)
    }

    /// Is it an integer, a floating-point type or a pointer?
    #[inline]
    pub fn is_scalar(self) -> bool {
        self.is_int() || self.is_float() || self.is_pointer()
    }

    /// Is it a vector?
    #[inline]
    pub fn is_vector(self) -> bool {
        self.has(Tag::Vector)
    }

    /// Is it an array or a struct?
    #[inline]
    pub fn is_aggregate(self) -> bool {
        self.has(Tag::Array) || self.has(Tag::Struct)
    }

    /// Is it a function type?
    #[inline]
    pub fn is_function(self) -> bool {
        self.has(Tag::Function)
    }

    /// Does the handle mean something only in the context that made it?
    #[inline]
    pub(crate) fn is_interned(self) -> bool {
        self.0 >> TAG_SHIFT >= Tag::Vector as u32
    }

    pub(super) const fn pack(tag: Tag, stamp: u32, payload: u32) -> Self {
        assert!(payload < 1 << PAYLOAD_BITS, "type out of range");
        Self((tag as u32) << TAG_SHIFT | stamp << PAYLOAD_BITS | payload)
    }

    #[inline]
    pub(super) fn payload(self) -> u32 {
        self.0 & ((1 << PAYLOAD_BITS) - 1)
    }

    pub(super) fn stamp(self) -> u32 {
        (self.0 >> PAYLOAD_BITS) % STAMPS
    }

    #[inline]
    pub(super) fn has(self, tag: Tag) -> bool {
        self.0 >> TAG_SHIFT == tag as u32
    }
}

/// Scalars show as in IR text. The others need their context for that, and show as their number.
impl fmt::Debug for Type {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::VOID => out.write_str("void"),
            Self::LABEL => out.write_str("label"),
            Self::METADATA => out.write_str("metadata"),
            Self::TOKEN => out.write_str("token"),
            Self::PTR => out.write_str("ptr"),
            ty if ty.is_int() => write!(out, "i{}", ty.payload()),
            ty if ty.is_pointer() => write!(out, "ptr addrspace({})", ty.payload()),
            ty => match ty.float_kind() {
                Some(kind) => out.write_str(kind.keyword()),
                None => write!(out, "type#{}", ty.payload()),
            },
        }
    }
}
