//! Types. A handle spells out the type and, unless that is a scalar, its host.

use jit_host::ir::{FloatKind, Layout, Signature, StructType, Type, TypeKind, limits};

use super::{in_module, jh_type_kind, jh_type_ref, unattached};
use crate::workshop::Workshop;
use crate::{Result, Text, array, jh_error, jh_module};

/// No handle of a type is null, nor likely to be that of anything else.
const MARK: usize = 1 << 63;

fn handle(ty: Type, host: u32) -> jh_type_ref {
    std::ptr::without_provenance_mut(MARK | (host as usize) << 32 | ty.number() as usize)
}

fn scalar(ty: Type) -> jh_type_ref {
    handle(ty, 0)
}

impl Workshop {
    pub(super) fn name_type(&self, ty: Type) -> jh_type_ref {
        if self.module().types().kind(ty).is_some() { handle(ty, self.host) } else { scalar(ty) }
    }

    pub(super) fn ty(&self, handle: jh_type_ref) -> Result<Type> {
        match self.module().types().type_numbered(handle.addr() as u32) {
            Some(ty) if self.name_type(ty) == handle => Ok(ty),
            _ if handle.is_null() => Err(jh_error::null_among("a type")),
            _ => Err(jh_error::argument("a type is of another host, or the handle is not one")),
        }
    }

    /// # Safety
    ///
    /// The pointer must lead to this many types.
    unsafe fn types(&self, first: *const jh_type_ref, count: u32) -> Result<Box<[Type]>> {
        // SAFETY: the caller promises it.
        unsafe { array(first, count as usize, "types") }?.iter().map(|&ty| self.ty(ty)).collect()
    }

    pub(super) fn compound(&self, kind: TypeKind) -> Result<Type> {
        limits::compound_type(self.module().types(), kind).map_err(jh_error::argument)
    }

    /// The error for a type that is not what it should be.
    pub(super) fn is_not(&self, ty: Type, wanted: &str) -> Box<jh_error> {
        jh_error::argument(format!("{} is not {wanted}", self.module().types().display(ty)))
    }

    pub(super) fn signature(&self, ty: Type) -> Result<&Signature> {
        self.module().types().signature(ty).ok_or_else(|| self.is_not(ty, "a function type"))
    }

    pub(super) fn layout(&self, ty: Type) -> Result<Layout> {
        self.module().types().layout(ty).ok_or_else(|| self.is_not(ty, "a type that has a size"))
    }
}

fn compound(module: *const jh_module, kind: impl FnOnce(&Workshop) -> Result<TypeKind>) -> jh_type_ref {
    in_module(module, |shop| Ok(shop.name_type(shop.compound(kind(shop)?)?)))
}

fn ask<T: Default>(
    module: *const jh_module,
    type_: jh_type_ref,
    ask: impl FnOnce(&Workshop, Type) -> Result<T>,
) -> T {
    in_module(module, |shop| ask(shop, shop.ty(type_)?))
}

/// `void`
#[unsafe(no_mangle)]
pub extern "C" fn jh_void_type() -> jh_type_ref {
    scalar(Type::VOID)
}

/// `i1`
#[unsafe(no_mangle)]
pub extern "C" fn jh_int1_type() -> jh_type_ref {
    scalar(Type::I1)
}

/// `i8`
#[unsafe(no_mangle)]
pub extern "C" fn jh_int8_type() -> jh_type_ref {
    scalar(Type::I8)
}

/// `i16`
#[unsafe(no_mangle)]
pub extern "C" fn jh_int16_type() -> jh_type_ref {
    scalar(Type::I16)
}

/// `i32`
#[unsafe(no_mangle)]
pub extern "C" fn jh_int32_type() -> jh_type_ref {
    scalar(Type::I32)
}

/// `i64`
#[unsafe(no_mangle)]
pub extern "C" fn jh_int64_type() -> jh_type_ref {
    scalar(Type::I64)
}

/// `i128`
#[unsafe(no_mangle)]
pub extern "C" fn jh_int128_type() -> jh_type_ref {
    scalar(Type::I128)
}

/// `half`
#[unsafe(no_mangle)]
pub extern "C" fn jh_half_type() -> jh_type_ref {
    scalar(Type::float(FloatKind::Half))
}

/// `bfloat`
#[unsafe(no_mangle)]
pub extern "C" fn jh_bfloat_type() -> jh_type_ref {
    scalar(Type::float(FloatKind::BFloat))
}

/// `float`
#[unsafe(no_mangle)]
pub extern "C" fn jh_float_type() -> jh_type_ref {
    scalar(Type::float(FloatKind::Float))
}

/// `double`
#[unsafe(no_mangle)]
pub extern "C" fn jh_double_type() -> jh_type_ref {
    scalar(Type::float(FloatKind::Double))
}

/// `x86_fp80`
#[unsafe(no_mangle)]
pub extern "C" fn jh_x86_fp80_type() -> jh_type_ref {
    scalar(Type::float(FloatKind::X86Fp80))
}

/// `fp128`
#[unsafe(no_mangle)]
pub extern "C" fn jh_fp128_type() -> jh_type_ref {
    scalar(Type::float(FloatKind::Fp128))
}

/// The integer type of any width.
#[unsafe(no_mangle)]
pub extern "C" fn jh_int_type(bits: u32) -> jh_type_ref {
    unattached(|| limits::int_type(bits.into()).map(scalar).map_err(jh_error::argument))
}

/// `ptr`, which is in address space 0, or the pointer type of another. A collector's references are in 1.
#[unsafe(no_mangle)]
pub extern "C" fn jh_pointer_type(address_space: u32) -> jh_type_ref {
    unattached(|| limits::pointer_type(address_space.into()).map(scalar).map_err(jh_error::argument))
}

/// A function type.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jh_function_type(
    module: *const jh_module,
    result: jh_type_ref,
    params: *const jh_type_ref,
    count: u32,
    is_var_arg: bool,
) -> jh_type_ref {
    compound(module, |shop| {
        // SAFETY: the caller passes this many types.
        let params = unsafe { shop.types(params, count) }?;
        Ok(TypeKind::Function(Signature { result: shop.ty(result)?, params, variadic: is_var_arg }))
    })
}

/// A struct type without a name.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jh_struct_type(
    module: *const jh_module,
    fields: *const jh_type_ref,
    count: u32,
    packed: bool,
) -> jh_type_ref {
    // SAFETY: the caller passes this many types.
    unsafe { jh_named_struct_type(module, Text::NULL, fields, count, packed) }
}

/// A struct type with a name. Its fields are part of what it is, and since pointers are opaque, none can refer back to it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jh_named_struct_type(
    module: *const jh_module,
    name: Text,
    fields: *const jh_type_ref,
    count: u32,
    packed: bool,
) -> jh_type_ref {
    compound(module, |shop| {
        // SAFETY: the caller passes this many types.
        let fields = Some(unsafe { shop.types(fields, count) }?);
        Ok(TypeKind::Struct(StructType { name: name.optional("name")?.map(Into::into), fields, packed }))
    })
}

/// An array type.
#[unsafe(no_mangle)]
pub extern "C" fn jh_array_type2(module: *const jh_module, element: jh_type_ref, length: u64) -> jh_type_ref {
    compound(module, |shop| Ok(TypeKind::Array { element: shop.ty(element)?, length }))
}

/// A vector type.
#[unsafe(no_mangle)]
pub extern "C" fn jh_vector_type(module: *const jh_module, element: jh_type_ref, length: u32) -> jh_type_ref {
    compound(module, |shop| Ok(TypeKind::Vector { element: shop.ty(element)?, length, scalable: false }))
}

/// What a type is.
#[unsafe(no_mangle)]
pub extern "C" fn jh_get_type_kind(module: *const jh_module, type_: jh_type_ref) -> jh_type_kind {
    use jh_type_kind::*;
    ask(module, type_, |shop, ty| {
        Ok(match (shop.module().types().kind(ty), ty.float_kind(), ty) {
            (Some(TypeKind::Vector { .. }), ..) => JH_VECTOR_TYPE_KIND,
            (Some(TypeKind::Array { .. }), ..) => JH_ARRAY_TYPE_KIND,
            (Some(TypeKind::Struct(_)), ..) => JH_STRUCT_TYPE_KIND,
            (Some(TypeKind::Function(_)), ..) => JH_FUNCTION_TYPE_KIND,
            (Some(TypeKind::Target { .. }), ..) => JH_TARGET_EXT_TYPE_KIND,
            (_, Some(FloatKind::Half), _) => JH_HALF_TYPE_KIND,
            (_, Some(FloatKind::BFloat), _) => JH_BFLOAT_TYPE_KIND,
            (_, Some(FloatKind::Float), _) => JH_FLOAT_TYPE_KIND,
            (_, Some(FloatKind::Double), _) => JH_DOUBLE_TYPE_KIND,
            (_, Some(FloatKind::X86Fp80), _) => JH_X86_FP80_TYPE_KIND,
            (_, Some(FloatKind::Fp128), _) => JH_FP128_TYPE_KIND,
            (_, Some(FloatKind::PpcFp128), _) => JH_PPC_FP128_TYPE_KIND,
            (.., Type::LABEL) => JH_LABEL_TYPE_KIND,
            (.., Type::METADATA) => JH_METADATA_TYPE_KIND,
            (.., Type::TOKEN) => JH_TOKEN_TYPE_KIND,
            _ if ty.is_int() => JH_INTEGER_TYPE_KIND,
            _ if ty.is_pointer() => JH_POINTER_TYPE_KIND,
            _ => JH_VOID_TYPE_KIND,
        })
    })
}

/// The bits of an integer type.
#[unsafe(no_mangle)]
pub extern "C" fn jh_get_int_type_width(module: *const jh_module, type_: jh_type_ref) -> u32 {
    ask(module, type_, |shop, ty| ty.int_bits().ok_or_else(|| shop.is_not(ty, "an integer type")))
}

/// What a function type returns.
#[unsafe(no_mangle)]
pub extern "C" fn jh_get_return_type(module: *const jh_module, type_: jh_type_ref) -> jh_type_ref {
    ask(module, type_, |shop, ty| Ok(shop.name_type(shop.signature(ty)?.result)))
}

/// The number of a function type's fixed parameters.
#[unsafe(no_mangle)]
pub extern "C" fn jh_count_param_types(module: *const jh_module, type_: jh_type_ref) -> u32 {
    ask(module, type_, |shop, ty| Ok(shop.signature(ty)?.params.len() as u32))
}

/// The type of one of those, from 0.
#[unsafe(no_mangle)]
pub extern "C" fn jh_get_param_type(module: *const jh_module, type_: jh_type_ref, index: u32) -> jh_type_ref {
    ask(module, type_, |shop, ty| {
        let param = shop.signature(ty)?.params.get(index as usize);
        Ok(shop.name_type(*param.ok_or_else(|| shop.is_not(ty, "a function type with so many parameters"))?))
    })
}

/// The number of fields, elements or lanes of a struct, an array or a vector.
#[unsafe(no_mangle)]
pub extern "C" fn jh_count_members(module: *const jh_module, type_: jh_type_ref) -> u64 {
    ask(module, type_, |shop, ty| {
        shop.module().types().member_count(ty).ok_or_else(|| shop.is_not(ty, "a type that has members"))
    })
}

/// The type of one of those.
#[unsafe(no_mangle)]
pub extern "C" fn jh_get_member_type(
    module: *const jh_module,
    type_: jh_type_ref,
    index: u32,
) -> jh_type_ref {
    ask(module, type_, |shop, ty| {
        let member = shop.module().types().member(ty, index.into());
        Ok(shop.name_type(member.ok_or_else(|| shop.is_not(ty, "a type with so many members"))?))
    })
}

/// The bytes from one value of a type to the next in an array.
#[unsafe(no_mangle)]
pub extern "C" fn jh_abi_size_of_type(module: *const jh_module, type_: jh_type_ref) -> u64 {
    ask(module, type_, |shop, ty| Ok(shop.layout(ty)?.size))
}

/// A type's alignment.
#[unsafe(no_mangle)]
pub extern "C" fn jh_abi_alignment_of_type(module: *const jh_module, type_: jh_type_ref) -> u32 {
    ask(module, type_, |shop, ty| Ok(shop.layout(ty)?.align.bytes() as u32))
}

/// Where a struct's field starts.
#[unsafe(no_mangle)]
pub extern "C" fn jh_offset_of_element(module: *const jh_module, type_: jh_type_ref, index: u32) -> u64 {
    ask(module, type_, |shop, ty| {
        let offset = shop.module().types().field_offsets(ty).get(index as usize).copied();
        offset.ok_or_else(|| shop.is_not(ty, "a struct type with so many fields"))
    })
}
