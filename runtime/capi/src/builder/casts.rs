//! Conversions.

use jit_host::ir::CastOp;

use super::enums::CAST_OPS;
use super::site::build;
use super::{jh_builder_ref, jh_type_ref, jh_value_ref};
use crate::Text;
use crate::arguments::choose;

fn cast(b: jh_builder_ref, op: CastOp, value: jh_value_ref, type_: jh_type_ref, name: Text) -> jh_value_ref {
    build(b, name, [value], |site, [value]| {
        let ty = site.shop.ty(type_)?;
        // As in LLVM, a cast to the type that a value has gives that value.
        Ok(if site.build.body.type_of(value) == ty { value } else { site.build.cast(op, value, ty) })
    })
}

/// `trunc`
#[unsafe(no_mangle)]
pub extern "C" fn jh_build_trunc(
    b: jh_builder_ref,
    value: jh_value_ref,
    type_: jh_type_ref,
    name: Text,
) -> jh_value_ref {
    cast(b, CastOp::Trunc, value, type_, name)
}

/// `zext`
#[unsafe(no_mangle)]
pub extern "C" fn jh_build_zext(
    b: jh_builder_ref,
    value: jh_value_ref,
    type_: jh_type_ref,
    name: Text,
) -> jh_value_ref {
    cast(b, CastOp::ZExt, value, type_, name)
}

/// `sext`
#[unsafe(no_mangle)]
pub extern "C" fn jh_build_sext(
    b: jh_builder_ref,
    value: jh_value_ref,
    type_: jh_type_ref,
    name: Text,
) -> jh_value_ref {
    cast(b, CastOp::SExt, value, type_, name)
}

/// `fptoui`
#[unsafe(no_mangle)]
pub extern "C" fn jh_build_fp_to_ui(
    b: jh_builder_ref,
    value: jh_value_ref,
    type_: jh_type_ref,
    name: Text,
) -> jh_value_ref {
    cast(b, CastOp::FpToUi, value, type_, name)
}

/// `fptosi`
#[unsafe(no_mangle)]
pub extern "C" fn jh_build_fp_to_si(
    b: jh_builder_ref,
    value: jh_value_ref,
    type_: jh_type_ref,
    name: Text,
) -> jh_value_ref {
    cast(b, CastOp::FpToSi, value, type_, name)
}

/// `uitofp`
#[unsafe(no_mangle)]
pub extern "C" fn jh_build_ui_to_fp(
    b: jh_builder_ref,
    value: jh_value_ref,
    type_: jh_type_ref,
    name: Text,
) -> jh_value_ref {
    cast(b, CastOp::UiToFp, value, type_, name)
}

/// `sitofp`
#[unsafe(no_mangle)]
pub extern "C" fn jh_build_si_to_fp(
    b: jh_builder_ref,
    value: jh_value_ref,
    type_: jh_type_ref,
    name: Text,
) -> jh_value_ref {
    cast(b, CastOp::SiToFp, value, type_, name)
}

/// `fptrunc`
#[unsafe(no_mangle)]
pub extern "C" fn jh_build_fp_trunc(
    b: jh_builder_ref,
    value: jh_value_ref,
    type_: jh_type_ref,
    name: Text,
) -> jh_value_ref {
    cast(b, CastOp::FpTrunc, value, type_, name)
}

/// `fpext`
#[unsafe(no_mangle)]
pub extern "C" fn jh_build_fp_ext(
    b: jh_builder_ref,
    value: jh_value_ref,
    type_: jh_type_ref,
    name: Text,
) -> jh_value_ref {
    cast(b, CastOp::FpExt, value, type_, name)
}

/// `ptrtoint`
#[unsafe(no_mangle)]
pub extern "C" fn jh_build_ptr_to_int(
    b: jh_builder_ref,
    value: jh_value_ref,
    type_: jh_type_ref,
    name: Text,
) -> jh_value_ref {
    cast(b, CastOp::PtrToInt, value, type_, name)
}

/// `inttoptr`
#[unsafe(no_mangle)]
pub extern "C" fn jh_build_int_to_ptr(
    b: jh_builder_ref,
    value: jh_value_ref,
    type_: jh_type_ref,
    name: Text,
) -> jh_value_ref {
    cast(b, CastOp::IntToPtr, value, type_, name)
}

/// `bitcast`
#[unsafe(no_mangle)]
pub extern "C" fn jh_build_bit_cast(
    b: jh_builder_ref,
    value: jh_value_ref,
    type_: jh_type_ref,
    name: Text,
) -> jh_value_ref {
    cast(b, CastOp::Bitcast, value, type_, name)
}

/// `addrspacecast`
#[unsafe(no_mangle)]
pub extern "C" fn jh_build_addr_space_cast(
    b: jh_builder_ref,
    value: jh_value_ref,
    type_: jh_type_ref,
    name: Text,
) -> jh_value_ref {
    cast(b, CastOp::AddrSpaceCast, value, type_, name)
}

/// The cast that a `jh_opcode` names.
#[unsafe(no_mangle)]
pub extern "C" fn jh_build_cast(
    b: jh_builder_ref,
    opcode: u32,
    value: jh_value_ref,
    type_: jh_type_ref,
    name: Text,
) -> jh_value_ref {
    match choose(CAST_OPS, opcode, "opcode of a cast") {
        Ok(op) => cast(b, op, value, type_, name),
        Err(error) => build(b, name, [], |_, []| Err(error)),
    }
}

/// Truncates or extends an integer, or leaves it as it is.
#[unsafe(no_mangle)]
pub extern "C" fn jh_build_int_cast2(
    b: jh_builder_ref,
    value: jh_value_ref,
    type_: jh_type_ref,
    is_signed: bool,
    name: Text,
) -> jh_value_ref {
    let extend = if is_signed { CastOp::SExt } else { CastOp::ZExt };
    build(b, name, [value], |site, [value]| {
        let ty = site.shop.ty(type_)?;
        let resized = site.build.resize(extend, value, ty);
        // Nothing is resized unless both are integers, so the verifier gets to say that.
        Ok(if site.build.body.type_of(resized) == ty { resized } else { site.build.cast(extend, value, ty) })
    })
}

/// Rounds or extends a floating-point value, or leaves it as it is.
#[unsafe(no_mangle)]
pub extern "C" fn jh_build_fp_cast(
    b: jh_builder_ref,
    value: jh_value_ref,
    type_: jh_type_ref,
    name: Text,
) -> jh_value_ref {
    build(b, name, [value], |site, [value]| {
        let (from, to) = (site.build.body.type_of(value), site.shop.ty(type_)?);
        let [old, new] = [from, to].map(|ty| site.build.types.lane_type(ty).scalar_bits());
        let op = if old > new { CastOp::FpTrunc } else { CastOp::FpExt };
        Ok(if from == to { value } else { site.build.cast(op, value, to) })
    })
}
