//! What a module may ask of its reader, in any form. Each limit lies well above real use, and keeps a
//! few bytes of input from costing much memory, time or stack. `docs/limits.md` lists them.

use crate::{Type, TypeKind, Types};

/// How deeply constants, inline metadata and spelled-out types nest.
pub const NESTING: u32 = 256;
/// How deeply types nest, counting through named structs.
pub const TYPE_DEPTH: u32 = 256;
/// The bits of an integer type.
pub const INT_BITS: u32 = 1 << 16;
/// The lanes of a vector.
pub const LANES: u32 = 1 << 12;
/// The compound types of one context.
pub const TYPES: usize = 8_000_000;
/// The bytes that one function takes in its file.
pub const BODY_BYTES: usize = 1 << 28;
/// The parts that one table of bitcode grows to once what it shares is spelled out at every use.
pub const EXPANSION: u64 = 1 << 26;

/// The integer type of this width, or why there is none.
#[inline]
pub fn int_type(bits: u64) -> Result<Type, String> {
    match bits {
        1.. if bits <= INT_BITS.into() => Ok(Type::int(bits as u32)),
        _ => Err(format!("an integer type has from 1 to {INT_BITS} bits")),
    }
}

/// The pointer type of this address space, or why there is none.
pub fn pointer_type(address_space: u64) -> Result<Type, String> {
    if address_space > Type::MAX_ADDRESS_SPACE.into() {
        return Err(format!("the highest address space is {}", Type::MAX_ADDRESS_SPACE));
    }
    Ok(Type::pointer(address_space as u32))
}

/// Interns a type, unless it is malformed or past a limit.
pub fn compound_type(types: &Types, mut kind: TypeKind) -> Result<Type, String> {
    match flaw_of(types, &mut kind) {
        Some(flaw) => Err(flaw),
        None if types.count() >= TYPES => Err(format!("a context holds at most {TYPES} types")),
        None => Ok(types.intern(kind)),
    }
}

/// Why these parts make no type, if they do not.
pub(crate) fn flaw_of(types: &Types, kind: &mut TypeKind) -> Option<String> {
    let is_value = |ty: &Type| *ty != Type::VOID && *ty != Type::LABEL && !ty.is_function();
    let is_member = |ty: &Type| is_value(ty) && *ty != Type::METADATA && *ty != Type::TOKEN;
    let is_result = |ty: &Type| *ty == Type::VOID || is_value(ty) && *ty != Type::METADATA;
    let mut depth = 0;
    kind.for_each_part(|part| depth = depth.max(types.depth(*part)));
    Some(match &*kind {
        _ if depth >= TYPE_DEPTH => format!("types nest more than {TYPE_DEPTH} deep"),
        TypeKind::Vector { length, .. } if !(1..=LANES).contains(length) => {
            format!("a vector has from 1 to {LANES} lanes")
        }
        TypeKind::Vector { element, .. } if !element.is_scalar() => {
            "a vector's lanes must be integers, floating-point numbers or pointers".into()
        }
        TypeKind::Array { element, .. } if !is_member(element) => "an array cannot hold this type".into(),
        TypeKind::Struct(shape) => match &shape.name {
            _ if !shape.fields.iter().flatten().all(is_member) => {
                "a struct cannot hold one of these types".into()
            }
            Some(name) if name.is_empty() || name.contains('\0') => {
                "a name cannot be empty or hold a NUL".into()
            }
            None if shape.fields.is_none() => "an opaque struct needs a name".into(),
            _ => return None,
        },
        TypeKind::Function(signature) if !signature.params.iter().all(is_value) => {
            "a function cannot take one of these types".into()
        }
        TypeKind::Function(signature) if !is_result(&signature.result) => {
            "a function cannot return this type".into()
        }
        _ => return None,
    })
}
