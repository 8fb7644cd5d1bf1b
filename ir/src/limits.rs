//! What a module may ask of its reader, in any form. Each limit lies well above real use, and keeps a
//! few bytes of input from costing much memory, time or stack. `docs/limits.md` lists them.

use crate::{Type, TypeKind, Types};

/// How deeply constants, inline metadata and spelled-out types nest.
pub const NESTING: u32 = 256;
/// How deeply types nest, counting through named structs.
pub const TYPE_DEPTH: u32 = Types::MAX_DEPTH;
/// The bits of an integer type.
pub const INT_BITS: u32 = 1 << 16;
/// The lanes of a vector.
pub const LANES: u32 = 1 << 12;
/// The compound types of one context.
pub const TYPES: usize = 16_000_000;
/// The bytes that one function takes in its file.
pub const BODY_BYTES: usize = 1 << 28;

/// The integer type of this width, or why there is none.
#[inline]
pub(crate) fn int_type(bits: u64) -> Result<Type, String> {
    match bits {
        1.. if bits <= INT_BITS.into() => Ok(Type::int(bits as u32)),
        _ => Err(format!("an integer type has from 1 to {INT_BITS} bits")),
    }
}

/// The pointer type of this address space, or why there is none.
pub(crate) fn pointer_type(address_space: u64) -> Result<Type, String> {
    if address_space > Type::MAX_ADDRESS_SPACE.into() {
        return Err(format!("the highest address space is {}", Type::MAX_ADDRESS_SPACE));
    }
    Ok(Type::pointer(address_space as u32))
}

/// Interns a type that comes from a file, unless it is malformed or past a limit.
pub(crate) fn compound_type(types: &Types, kind: TypeKind) -> Result<Type, String> {
    let rule = match &kind {
        _ if types.count() >= TYPES => return Err(format!("a context holds at most {TYPES} types")),
        TypeKind::Vector { length, .. } if !(1..=LANES).contains(length) => {
            return Err(format!("a vector has from 1 to {LANES} lanes"));
        }
        TypeKind::Vector { .. } => "a vector's lanes must be integers, floating-point numbers or pointers",
        TypeKind::Array { .. } => "an array cannot hold this type",
        TypeKind::Struct(_) => "a struct cannot have this name or these fields",
        TypeKind::Function(_) => "a function cannot take or return these types",
        TypeKind::Target { .. } => "a target type cannot have these parameters",
    };
    match types.intern(kind) {
        ty if types.is_well_formed(ty) => Ok(ty),
        ty if types.depth(ty) > TYPE_DEPTH => Err(format!("types nest more than {TYPE_DEPTH} deep")),
        _ => Err(rule.into()),
    }
}
