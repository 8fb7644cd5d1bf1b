//! Sizes, alignments and field offsets on the host: 64-bit pointers and natural alignment.
//!
//! Each interned type's layout is computed once, when it is made. A module written for a machine with
//! other rules says so through [`Module::has_host_layout`](crate::Module::has_host_layout).

use super::{StructType, Type, TypeKind, Types};
use crate::Align;

pub(super) const POINTER_BITS: u32 = 64;

/// No object is this large, and sums of a few such sizes cannot overflow.
const MAX_SIZE: u64 = 1 << 61;

/// How a type sits in memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Layout {
    /// The distance between two elements of an array of this type.
    pub size: u64,
    /// The bytes that a store may change: 10 for `x86_fp80`, whose size is 16.
    pub store_size: u64,
    /// The alignment that the ABI requires.
    pub align: Align,
}

impl Layout {
    fn padded(store_size: u64, align: Align) -> Option<Self> {
        (store_size < MAX_SIZE).then(|| Self { size: align.round_up(store_size), store_size, align })
    }

    fn naturally_aligned(bits: u64, most: Align) -> Option<Self> {
        let bytes = bits.div_ceil(8);
        Self::padded(bytes, Align::new(bytes.next_power_of_two()).map_or(most, |align| align.min(most)))
    }

    #[inline]
    pub(super) fn of_scalar(ty: Type) -> Option<Self> {
        Self::naturally_aligned(ty.scalar_bits()?.into(), Align::SIXTEEN)
    }

    /// The layout of a type about to be interned, and its field offsets if it is a struct.
    pub(super) fn of_compound(kind: &TypeKind, types: &Types) -> Option<(Self, Box<[u64]>)> {
        let layout = match *kind {
            TypeKind::Vector { element, length, scalable: false } => {
                Self::naturally_aligned(u64::from(element.scalar_bits()?) * u64::from(length), Align::MAX)
            }
            TypeKind::Array { element, length } => {
                let element = types.layout(element)?;
                Self::padded(element.size.checked_mul(length)?, element.align)
            }
            TypeKind::Struct(ref shape) => return Self::of_struct(shape, types),
            _ => None,
        };
        Some((layout?, Box::default()))
    }

    fn of_struct(shape: &StructType, types: &Types) -> Option<(Self, Box<[u64]>)> {
        let (mut end, mut align) = (0, Align::ONE);
        let offsets = shape.fields.as_ref()?.iter().map(|&field| {
            let field = types.layout(field)?;
            let field_align = if shape.packed { Align::ONE } else { field.align };
            let offset = field_align.round_up(end);
            (end, align) = (offset + field.size, align.max(field_align));
            (end < MAX_SIZE).then_some(offset)
        });
        let offsets = offsets.collect::<Option<_>>()?;
        Some((Self::padded(align.round_up(end), align)?, offsets))
    }
}
