//! Instructions that compute a value from others.

use jit_host::ir::{BinaryOp, Builder, CastOp, Constant, Flags, IntPredicate, Type, Value};

use super::enums::{BINARY_OPS, INT_PREDICATES, REAL_PREDICATES};
use super::site::build;
use super::{jh_builder_ref, jh_type_ref, jh_value_ref};
use crate::Text;
use crate::arguments::choose;

fn binary(
    b: jh_builder_ref,
    op: BinaryOp,
    flags: Flags,
    operands: [jh_value_ref; 2],
    name: Text,
) -> jh_value_ref {
    build(b, name, operands, |site, [left, right]| {
        let result = site.build.binary(op, left, right);
        Ok(site.build.with_flags(result, flags))
    })
}

/// Builds an operation on a value and on the constant of its type that has this number in each lane.
fn with_number(
    b: jh_builder_ref,
    (value, number): (jh_value_ref, i64),
    name: Text,
    operate: impl FnOnce(&mut Builder<'_>, Value, Value) -> Value,
) -> jh_value_ref {
    build(b, name, [value], |site, [value]| {
        let (ty, build) = (site.build.body.type_of(value), &mut site.build);
        let number = if number == 0 { build.constant(Constant::zero(ty)) } else { build.int(ty, number) };
        Ok(operate(build, value, number))
    })
}

/// `add`
#[unsafe(no_mangle)]
pub extern "C" fn jh_build_add(
    b: jh_builder_ref,
    left: jh_value_ref,
    right: jh_value_ref,
    name: Text,
) -> jh_value_ref {
    binary(b, BinaryOp::Add, Flags::empty(), [left, right], name)
}

/// `fadd`
#[unsafe(no_mangle)]
pub extern "C" fn jh_build_fadd(
    b: jh_builder_ref,
    left: jh_value_ref,
    right: jh_value_ref,
    name: Text,
) -> jh_value_ref {
    binary(b, BinaryOp::FAdd, Flags::empty(), [left, right], name)
}

/// `sub`
#[unsafe(no_mangle)]
pub extern "C" fn jh_build_sub(
    b: jh_builder_ref,
    left: jh_value_ref,
    right: jh_value_ref,
    name: Text,
) -> jh_value_ref {
    binary(b, BinaryOp::Sub, Flags::empty(), [left, right], name)
}

/// `fsub`
#[unsafe(no_mangle)]
pub extern "C" fn jh_build_fsub(
    b: jh_builder_ref,
    left: jh_value_ref,
    right: jh_value_ref,
    name: Text,
) -> jh_value_ref {
    binary(b, BinaryOp::FSub, Flags::empty(), [left, right], name)
}

/// `mul`
#[unsafe(no_mangle)]
pub extern "C" fn jh_build_mul(
    b: jh_builder_ref,
    left: jh_value_ref,
    right: jh_value_ref,
    name: Text,
) -> jh_value_ref {
    binary(b, BinaryOp::Mul, Flags::empty(), [left, right], name)
}

/// `fmul`
#[unsafe(no_mangle)]
pub extern "C" fn jh_build_fmul(
    b: jh_builder_ref,
    left: jh_value_ref,
    right: jh_value_ref,
    name: Text,
) -> jh_value_ref {
    binary(b, BinaryOp::FMul, Flags::empty(), [left, right], name)
}

/// `udiv`
#[unsafe(no_mangle)]
pub extern "C" fn jh_build_udiv(
    b: jh_builder_ref,
    left: jh_value_ref,
    right: jh_value_ref,
    name: Text,
) -> jh_value_ref {
    binary(b, BinaryOp::UDiv, Flags::empty(), [left, right], name)
}

/// `sdiv`
#[unsafe(no_mangle)]
pub extern "C" fn jh_build_sdiv(
    b: jh_builder_ref,
    left: jh_value_ref,
    right: jh_value_ref,
    name: Text,
) -> jh_value_ref {
    binary(b, BinaryOp::SDiv, Flags::empty(), [left, right], name)
}

/// `fdiv`
#[unsafe(no_mangle)]
pub extern "C" fn jh_build_fdiv(
    b: jh_builder_ref,
    left: jh_value_ref,
    right: jh_value_ref,
    name: Text,
) -> jh_value_ref {
    binary(b, BinaryOp::FDiv, Flags::empty(), [left, right], name)
}

/// `urem`
#[unsafe(no_mangle)]
pub extern "C" fn jh_build_urem(
    b: jh_builder_ref,
    left: jh_value_ref,
    right: jh_value_ref,
    name: Text,
) -> jh_value_ref {
    binary(b, BinaryOp::URem, Flags::empty(), [left, right], name)
}

/// `srem`
#[unsafe(no_mangle)]
pub extern "C" fn jh_build_srem(
    b: jh_builder_ref,
    left: jh_value_ref,
    right: jh_value_ref,
    name: Text,
) -> jh_value_ref {
    binary(b, BinaryOp::SRem, Flags::empty(), [left, right], name)
}

/// `frem`
#[unsafe(no_mangle)]
pub extern "C" fn jh_build_frem(
    b: jh_builder_ref,
    left: jh_value_ref,
    right: jh_value_ref,
    name: Text,
) -> jh_value_ref {
    binary(b, BinaryOp::FRem, Flags::empty(), [left, right], name)
}

/// `shl`
#[unsafe(no_mangle)]
pub extern "C" fn jh_build_shl(
    b: jh_builder_ref,
    left: jh_value_ref,
    right: jh_value_ref,
    name: Text,
) -> jh_value_ref {
    binary(b, BinaryOp::Shl, Flags::empty(), [left, right], name)
}

/// `lshr`
#[unsafe(no_mangle)]
pub extern "C" fn jh_build_lshr(
    b: jh_builder_ref,
    left: jh_value_ref,
    right: jh_value_ref,
    name: Text,
) -> jh_value_ref {
    binary(b, BinaryOp::LShr, Flags::empty(), [left, right], name)
}

/// `ashr`
#[unsafe(no_mangle)]
pub extern "C" fn jh_build_ashr(
    b: jh_builder_ref,
    left: jh_value_ref,
    right: jh_value_ref,
    name: Text,
) -> jh_value_ref {
    binary(b, BinaryOp::AShr, Flags::empty(), [left, right], name)
}

/// `and`
#[unsafe(no_mangle)]
pub extern "C" fn jh_build_and(
    b: jh_builder_ref,
    left: jh_value_ref,
    right: jh_value_ref,
    name: Text,
) -> jh_value_ref {
    binary(b, BinaryOp::And, Flags::empty(), [left, right], name)
}

/// `or`
#[unsafe(no_mangle)]
pub extern "C" fn jh_build_or(
    b: jh_builder_ref,
    left: jh_value_ref,
    right: jh_value_ref,
    name: Text,
) -> jh_value_ref {
    binary(b, BinaryOp::Or, Flags::empty(), [left, right], name)
}

/// `xor`
#[unsafe(no_mangle)]
pub extern "C" fn jh_build_xor(
    b: jh_builder_ref,
    left: jh_value_ref,
    right: jh_value_ref,
    name: Text,
) -> jh_value_ref {
    binary(b, BinaryOp::Xor, Flags::empty(), [left, right], name)
}

/// `add nsw`
#[unsafe(no_mangle)]
pub extern "C" fn jh_build_nsw_add(
    b: jh_builder_ref,
    left: jh_value_ref,
    right: jh_value_ref,
    name: Text,
) -> jh_value_ref {
    binary(b, BinaryOp::Add, Flags::NSW, [left, right], name)
}

/// `sub nsw`
#[unsafe(no_mangle)]
pub extern "C" fn jh_build_nsw_sub(
    b: jh_builder_ref,
    left: jh_value_ref,
    right: jh_value_ref,
    name: Text,
) -> jh_value_ref {
    binary(b, BinaryOp::Sub, Flags::NSW, [left, right], name)
}

/// `mul nsw`
#[unsafe(no_mangle)]
pub extern "C" fn jh_build_nsw_mul(
    b: jh_builder_ref,
    left: jh_value_ref,
    right: jh_value_ref,
    name: Text,
) -> jh_value_ref {
    binary(b, BinaryOp::Mul, Flags::NSW, [left, right], name)
}

/// `add nuw`
#[unsafe(no_mangle)]
pub extern "C" fn jh_build_nuw_add(
    b: jh_builder_ref,
    left: jh_value_ref,
    right: jh_value_ref,
    name: Text,
) -> jh_value_ref {
    binary(b, BinaryOp::Add, Flags::NUW, [left, right], name)
}

/// `sub nuw`
#[unsafe(no_mangle)]
pub extern "C" fn jh_build_nuw_sub(
    b: jh_builder_ref,
    left: jh_value_ref,
    right: jh_value_ref,
    name: Text,
) -> jh_value_ref {
    binary(b, BinaryOp::Sub, Flags::NUW, [left, right], name)
}

/// `mul nuw`
#[unsafe(no_mangle)]
pub extern "C" fn jh_build_nuw_mul(
    b: jh_builder_ref,
    left: jh_value_ref,
    right: jh_value_ref,
    name: Text,
) -> jh_value_ref {
    binary(b, BinaryOp::Mul, Flags::NUW, [left, right], name)
}

/// `sdiv exact`
#[unsafe(no_mangle)]
pub extern "C" fn jh_build_exact_sdiv(
    b: jh_builder_ref,
    left: jh_value_ref,
    right: jh_value_ref,
    name: Text,
) -> jh_value_ref {
    binary(b, BinaryOp::SDiv, Flags::EXACT, [left, right], name)
}

/// `udiv exact`
#[unsafe(no_mangle)]
pub extern "C" fn jh_build_exact_udiv(
    b: jh_builder_ref,
    left: jh_value_ref,
    right: jh_value_ref,
    name: Text,
) -> jh_value_ref {
    binary(b, BinaryOp::UDiv, Flags::EXACT, [left, right], name)
}

/// The binary operation that a `jh_opcode` names.
#[unsafe(no_mangle)]
pub extern "C" fn jh_build_bin_op(
    b: jh_builder_ref,
    opcode: u32,
    left: jh_value_ref,
    right: jh_value_ref,
    name: Text,
) -> jh_value_ref {
    build(b, name, [left, right], |site, [left, right]| {
        Ok(site.build.binary(choose(BINARY_OPS, opcode, "binary opcode")?, left, right))
    })
}

/// Subtracts from zero.
#[unsafe(no_mangle)]
pub extern "C" fn jh_build_neg(b: jh_builder_ref, value: jh_value_ref, name: Text) -> jh_value_ref {
    with_number(b, (value, 0), name, |build, value, zero| build.sub(zero, value))
}

/// Inverts each bit.
#[unsafe(no_mangle)]
pub extern "C" fn jh_build_not(b: jh_builder_ref, value: jh_value_ref, name: Text) -> jh_value_ref {
    with_number(b, (value, -1), name, |build, value, ones| build.xor(value, ones))
}

/// Whether an integer or a pointer is zero.
#[unsafe(no_mangle)]
pub extern "C" fn jh_build_is_null(b: jh_builder_ref, value: jh_value_ref, name: Text) -> jh_value_ref {
    with_number(b, (value, 0), name, |build, value, zero| build.icmp(IntPredicate::Eq, value, zero))
}

/// Whether it is not.
#[unsafe(no_mangle)]
pub extern "C" fn jh_build_is_not_null(b: jh_builder_ref, value: jh_value_ref, name: Text) -> jh_value_ref {
    with_number(b, (value, 0), name, |build, value, zero| build.icmp(IntPredicate::Ne, value, zero))
}

/// `fneg`
#[unsafe(no_mangle)]
pub extern "C" fn jh_build_fneg(b: jh_builder_ref, value: jh_value_ref, name: Text) -> jh_value_ref {
    build(b, name, [value], |site, [value]| Ok(site.build.fneg(value)))
}

/// `freeze`
#[unsafe(no_mangle)]
pub extern "C" fn jh_build_freeze(b: jh_builder_ref, value: jh_value_ref, name: Text) -> jh_value_ref {
    build(b, name, [value], |site, [value]| Ok(site.build.freeze(value)))
}

/// `icmp`, with a `jh_int_predicate`.
#[unsafe(no_mangle)]
pub extern "C" fn jh_build_icmp(
    b: jh_builder_ref,
    predicate: u32,
    left: jh_value_ref,
    right: jh_value_ref,
    name: Text,
) -> jh_value_ref {
    build(b, name, [left, right], |site, [left, right]| {
        Ok(site.build.icmp(choose(INT_PREDICATES, predicate, "`jh_int_predicate`")?, left, right))
    })
}

/// `fcmp`, with a `jh_real_predicate`.
#[unsafe(no_mangle)]
pub extern "C" fn jh_build_fcmp(
    b: jh_builder_ref,
    predicate: u32,
    left: jh_value_ref,
    right: jh_value_ref,
    name: Text,
) -> jh_value_ref {
    build(b, name, [left, right], |site, [left, right]| {
        Ok(site.build.fcmp(choose(REAL_PREDICATES, predicate, "`jh_real_predicate`")?, left, right))
    })
}

/// `select`
#[unsafe(no_mangle)]
pub extern "C" fn jh_build_select(
    b: jh_builder_ref,
    condition: jh_value_ref,
    if_true: jh_value_ref,
    if_false: jh_value_ref,
    name: Text,
) -> jh_value_ref {
    build(b, name, [condition, if_true, if_false], |site, [condition, yes, no]| {
        Ok(site.build.select(condition, yes, no))
    })
}

/// How many objects of a type lie from `right` up to `left`, as an `i64`.
#[unsafe(no_mangle)]
pub extern "C" fn jh_build_ptr_diff2(
    b: jh_builder_ref,
    type_: jh_type_ref,
    left: jh_value_ref,
    right: jh_value_ref,
    name: Text,
) -> jh_value_ref {
    build(b, name, [left, right], |site, pointers| {
        let size = site.build.int(Type::I64, site.shop.layout(site.shop.ty(type_)?)?.size as i64);
        let [left, right] = pointers.map(|pointer| site.build.cast(CastOp::PtrToInt, pointer, Type::I64));
        let bytes = site.build.sub(left, right);
        Ok(site.build.sdiv(bytes, size))
    })
}

/// `extractvalue`
#[unsafe(no_mangle)]
pub extern "C" fn jh_build_extract_value(
    b: jh_builder_ref,
    aggregate: jh_value_ref,
    index: u32,
    name: Text,
) -> jh_value_ref {
    build(b, name, [aggregate], |site, [aggregate]| Ok(site.build.extract_value(aggregate, index)))
}

/// `insertvalue`
#[unsafe(no_mangle)]
pub extern "C" fn jh_build_insert_value(
    b: jh_builder_ref,
    aggregate: jh_value_ref,
    member: jh_value_ref,
    index: u32,
    name: Text,
) -> jh_value_ref {
    build(b, name, [aggregate, member], |site, [whole, member]| {
        Ok(site.build.insert_value(whole, member, index))
    })
}

/// `extractelement`
#[unsafe(no_mangle)]
pub extern "C" fn jh_build_extract_element(
    b: jh_builder_ref,
    vector: jh_value_ref,
    index: jh_value_ref,
    name: Text,
) -> jh_value_ref {
    build(b, name, [vector, index], |site, [vector, index]| Ok(site.build.extract_element(vector, index)))
}

/// `insertelement`
#[unsafe(no_mangle)]
pub extern "C" fn jh_build_insert_element(
    b: jh_builder_ref,
    vector: jh_value_ref,
    lane: jh_value_ref,
    index: jh_value_ref,
    name: Text,
) -> jh_value_ref {
    build(b, name, [vector, lane, index], |site, [vector, lane, at]| {
        Ok(site.build.insert_element(vector, lane, at))
    })
}

/// `shufflevector`
#[unsafe(no_mangle)]
pub extern "C" fn jh_build_shuffle_vector(
    b: jh_builder_ref,
    first: jh_value_ref,
    second: jh_value_ref,
    mask: jh_value_ref,
    name: Text,
) -> jh_value_ref {
    build(b, name, [first, second, mask], |site, [first, second, mask]| {
        Ok(site.build.shuffle(first, second, mask))
    })
}
