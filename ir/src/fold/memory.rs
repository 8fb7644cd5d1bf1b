//! Addresses and loads, under the host's layout.

use super::{MOST_MEMBERS, bits, evaluate, from_bits};
use crate::{Constant, ConstantKind, Flags, Op, Type, TypeKind, Types};

/// What one index of a `getelementptr` adds to its base.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum GepTerm {
    /// A known number of bytes.
    Bytes(i64),
    /// An index that is not known, times a stride.
    Scaled {
        /// The index's position among the indices.
        position: usize,
        /// The bytes for each unit of the index.
        stride: u64,
    },
}

/// Visits the terms of a `getelementptr`, given each index that is known. It gives `None` if `visit`
/// does, or if a type has no size.
#[inline]
pub fn gep_terms(
    types: &Types,
    mut element: Type,
    indices: impl Iterator<Item = Option<i64>>,
    mut visit: impl FnMut(GepTerm) -> Option<()>,
) -> Option<()> {
    for (position, index) in indices.enumerate() {
        if position > 0 {
            let (fields, member) = (types.field_offsets(element), index.unwrap_or(0));
            element = types.member(element, member as u64)?;
            if !fields.is_empty() {
                visit(GepTerm::Bytes(fields[index? as usize] as i64))?;
                continue;
            }
        }
        if index != Some(0) {
            let stride = types.layout(element)?.size;
            let known = index.map(|index| GepTerm::Bytes(index.wrapping_mul(stride as i64)));
            visit(known.unwrap_or(GepTerm::Scaled { position, stride }))?;
        }
    }
    Some(())
}

/// The bytes that a `getelementptr` adds to its base, if every index is known.
#[inline]
pub fn gep_offset(types: &Types, element: Type, indices: impl Iterator<Item = Option<i64>>) -> Option<i64> {
    let mut offset = 0i64;
    gep_terms(types, element, indices, |term| {
        let GepTerm::Bytes(bytes) = term else { return None };
        offset = offset.wrapping_add(bytes);
        Some(())
    })?;
    Some(offset)
}

/// A constant pointer as a base and a number of bytes beyond it.
pub fn address<'a>(types: &Types, pointer: &'a Constant) -> (&'a Constant, i64) {
    if let ConstantKind::Expression(expression) = &pointer.kind
        && let (Op::Gep(element), [base, indices @ ..]) = (expression.op, &*expression.operands)
        && let Some(offset) = gep_offset(types, element, indices.iter().map(Constant::as_i64))
    {
        let (base, earlier) = address(types, base);
        return (base, earlier.wrapping_add(offset));
    }
    (pointer, 0)
}

/// The pointer that lies `offset` bytes beyond a constant one.
pub fn displaced(pointer: &Constant, offset: i64) -> Constant {
    match &pointer.kind {
        _ if offset == 0 => pointer.clone(),
        ConstantKind::Bits(bits) => Constant::bits(pointer.ty, bits.wrapping_add(offset as u64)),
        ConstantKind::Expression(inner)
            if inner.op == Op::Gep(Type::I8)
                && let [base, earlier] = &*inner.operands
                && let Some(earlier) = earlier.as_i64() =>
        {
            displaced(base, earlier.wrapping_add(offset))
        }
        _ => {
            let operands = [pointer.clone(), Constant::int(Type::I64, offset)];
            Constant::expression(pointer.ty, Op::Gep(Type::I8), Flags::empty(), operands)
        }
    }
}

/// What a load of `ty` gives, `offset` bytes into memory that holds `content`.
pub fn load(types: &Types, content: &Constant, offset: u64, ty: Type) -> Option<Constant> {
    let size = types.layout(ty)?.store_size;
    if offset.checked_add(size)? > types.layout(content.ty)?.size {
        return None;
    }
    if offset == 0 && content.ty == ty {
        return Some(content.clone());
    }
    if content.is_zero() || content.is_undefined() {
        return Some(Constant::zero(ty));
    }
    if let Some((member, within)) = member_at(types, content, offset)
        && within + size <= types.layout(member.ty)?.store_size
    {
        return load(types, &member, within, ty);
    }
    if !ty.is_scalar() {
        let count = types.member_count(ty).filter(|&count| count <= MOST_MEMBERS)?;
        let members = (0..count).map(|at| {
            let member = types.member(ty, at)?;
            let start = types.field_offsets(ty).get(at as usize).copied();
            load(types, content, offset + start.or_else(|| Some(at * stride(types, ty)?))?, member)
        });
        return Some(Constant::aggregate(types, ty, members.collect::<Option<_>>()?));
    }
    if size > 16 {
        return None;
    }
    let value =
        (0..size).try_fold(0, |value, at| Some(value | byte(types, content, offset + at)? << (8 * at)));
    Some(from_bits(ty, value?))
}

fn byte(types: &Types, content: &Constant, offset: u64) -> Option<u128> {
    if let ConstantKind::Expression(expression) = &content.kind {
        let operands: Vec<_> = expression.operands.iter().collect();
        let value = evaluate(types, expression.op, content.ty, &operands)?;
        return bits(&value).map(|bits| bits.unbounded_shr(8 * offset as u32) & 0xff);
    }
    if content.ty.is_scalar() {
        return Some(bits(content)?.unbounded_shr(8 * offset as u32) & 0xff);
    }
    let (member, within) = member_at(types, content, offset)?;
    // Padding is zero.
    if within < types.layout(member.ty)?.size { byte(types, &member, within) } else { Some(0) }
}

/// The last member that starts at or before `offset`, and how far into it that is.
fn member_at(types: &Types, content: &Constant, offset: u64) -> Option<(Constant, u64)> {
    let fields = types.field_offsets(content.ty);
    let (index, start) = match fields.partition_point(|&start| start <= offset).checked_sub(1) {
        Some(field) => (field as u64, fields[field]),
        None => stride(types, content.ty).map(|stride| (offset / stride, offset - offset % stride))?,
    };
    Some((content.member(types, index)?, offset - start))
}

/// The distance between elements, or between lanes that fill whole bytes.
fn stride(types: &Types, sequence: Type) -> Option<u64> {
    match *types.kind(sequence)? {
        TypeKind::Array { element, .. } => Some(types.layout(element)?.size).filter(|&size| size > 0),
        TypeKind::Vector { element, .. } => {
            element.scalar_bits().filter(|bits| bits % 8 == 0).map(|bits| u64::from(bits / 8))
        }
        _ => None,
    }
}
