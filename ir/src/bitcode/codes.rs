//! The numbers that LLVM gives to blocks, records and the operations in them.

use super::{Decoded, corrupt, pick};
use crate::{BinaryOp, CastOp, Flags, FloatPredicate, IntPredicate, Op, Ordering, Type, Types, reading};

macro_rules! codes {
    ($($group:ident: $ty:ty { $($name:ident = $code:literal),* $(,)? })*) => {
        $(pub(super) mod $group { $(pub(in crate::bitcode) const $name: $ty = $code;)* })*
    };
}

codes! {
    block: u64 {
        MODULE = 8, ATTRIBUTE_LISTS = 9, ATTRIBUTE_GROUPS = 10, CONSTANTS = 11, FUNCTION = 12,
        IDENTIFICATION = 13, VALUE_NAMES = 14, METADATA = 15, ATTACHMENTS = 16, TYPES = 17, BUNDLE_TAGS = 21,
        METADATA_KINDS = 22, STRING_TABLE = 23, SYNC_SCOPES = 26,
    }
    identification: u32 { PRODUCER = 1, EPOCH = 2 }
    module: u32 {
        VERSION = 1, TRIPLE = 2, DATA_LAYOUT = 3, ASSEMBLY = 4, SECTION = 5, GLOBAL = 7, FUNCTION = 8,
        COLLECTOR = 11, COMDAT = 12, NAMES_OFFSET = 13, ALIAS = 14, SOURCE_FILENAME = 16, HASH = 17, IFUNC = 18,
    }
    ty: u32 {
        COUNT = 1, VOID = 2, FLOAT = 3, DOUBLE = 4, LABEL = 5, OPAQUE = 6, INTEGER = 7, TYPED_POINTER = 8,
        HALF = 10, ARRAY = 11, VECTOR = 12, X86_FP80 = 13, FP128 = 14, PPC_FP128 = 15, METADATA = 16,
        X86_MMX = 17, STRUCT = 18, NAME = 19, NAMED_STRUCT = 20, FUNCTION = 21, TOKEN = 22, BFLOAT = 23,
        X86_AMX = 24, POINTER = 25, TARGET = 26,
    }
    constant: u32 {
        SET_TYPE = 1, NULL = 2, UNDEF = 3, INTEGER = 4, WIDE_INTEGER = 5, FLOAT = 6, AGGREGATE = 7, STRING = 8,
        C_STRING = 9, BINARY = 10, CAST = 11, OLD_GEP = 12, SELECT = 13, EXTRACT_ELEMENT = 14,
        INSERT_ELEMENT = 15, SHUFFLE = 16, COMPARE = 17, RESIZING_SHUFFLE = 19, OLD_INBOUNDS_GEP = 20,
        BLOCK_ADDRESS = 21, DATA = 22, OLD_RANGED_GEP = 24, NEGATE = 25, POISON = 26, DSO_LOCAL_EQUIVALENT = 27,
        NO_CFI = 29, ASSEMBLY = 30, RANGED_GEP = 31, GEP = 32, PTRAUTH = 33, PTRAUTH_2 = 34,
    }
    metadata: u32 {
        VALUE = 2, TUPLE = 3, NAME = 4, DISTINCT_TUPLE = 5, KIND = 6, LOCATION = 7, NAMED = 10,
        FIRST_DEBUG_NODE = 12, FILE = 16, SUBROUTINE_TYPE = 19, COMPILE_UNIT = 20, SUBPROGRAM = 21,
        LEXICAL_BLOCK = 22, LEXICAL_BLOCK_FILE = 23, STRINGS = 35, SYMBOL_ATTACHMENTS = 36, INDEX_OFFSET = 38,
        INDEX = 39, LAST_DEBUG_NODE = 49,
    }
    name: u32 { VALUE = 1, BLOCK = 2 }
    inst: u32 {
        BLOCK_COUNT = 1, BINARY = 2, CAST = 3, EXTRACT_ELEMENT = 6, INSERT_ELEMENT = 7, SHUFFLE = 8, RET = 10,
        BRANCH = 11, SWITCH = 12, INVOKE = 13, UNREACHABLE = 15, PHI = 16, ALLOCA = 19, LOAD = 20, VA_ARG = 23,
        EXTRACT_VALUE = 26, INSERT_VALUE = 27, COMPARE = 28, SELECT = 29, INDIRECT_BR = 31, SAME_LOCATION = 33,
        CALL = 34, LOCATION = 35, FENCE = 36, RESUME = 39, ATOMIC_LOAD = 41, GEP = 43, STORE = 44,
        ATOMIC_STORE = 45, CMPXCHG = 46, LANDING_PAD = 47, FIRST_FUNCLET = 48, LAST_FUNCLET = 52, BUNDLE = 55,
        NEGATE = 56, CALL_BR = 57, FREEZE = 58, ATOMIC_RMW = 59, BLOCK_ADDRESS_USERS = 60,
        FIRST_DEBUG_RECORD = 61, LAST_DEBUG_RECORD = 66,
    }
}

/// The binary operation of this code on operands of this type.
#[inline]
pub(super) fn binary(types: &Types, code: u64, ty: Type) -> Decoded<Op> {
    use BinaryOp::*;
    Ok(Op::Binary(
        match (pick(&BinaryOp::ALL[..=Xor as usize], code, "operation")?, types.lane_type(ty).is_float()) {
            (Add, true) => FAdd,
            (Sub, true) => FSub,
            (Mul, true) => FMul,
            (SDiv, true) => FDiv,
            (SRem, true) => FRem,
            (&op, _) => op,
        },
    ))
}

#[inline]
pub(super) fn cast(code: u64) -> Decoded<Op> {
    use CastOp::*;
    #[rustfmt::skip]
    const CASTS: [CastOp; 14] = [
        Trunc, ZExt, SExt, FpToUi, FpToSi, UiToFp, SiToFp, FpTrunc, FpExt, PtrToInt, IntToPtr, Bitcast,
        AddrSpaceCast, PtrToAddr,
    ];
    pick(&CASTS, code, "cast").copied().map(Op::Cast)
}

#[inline]
pub(super) fn comparison(code: u64) -> Decoded<Op> {
    match code.checked_sub(32) {
        Some(code) => pick(IntPredicate::ALL, code, "comparison").copied().map(Op::ICmp),
        None => pick(FloatPredicate::ALL, code, "comparison").copied().map(Op::FCmp),
    }
}

pub(super) fn ordering(code: u64) -> Decoded<Ordering> {
    pick(Ordering::ALL, code.wrapping_sub(1), "ordering").copied()
}

/// The flags that these bits stand for on this operation.
#[inline]
pub(super) fn flags(op: Op, bits: u64) -> Decoded<Flags> {
    if bits == 0 { Ok(Flags::empty()) } else { nonempty_flags(op, bits) }
}

fn nonempty_flags(op: Op, bits: u64) -> Decoded<Flags> {
    use BinaryOp::*;
    let by_bit: &[Flags] = match op {
        Op::Binary(Add | Sub | Mul | Shl) | Op::Cast(CastOp::Trunc) => &[Flags::NUW, Flags::NSW],
        Op::Binary(UDiv | SDiv | LShr | AShr) => &[Flags::EXACT],
        Op::Binary(Or) => &[Flags::DISJOINT],
        Op::Cast(CastOp::ZExt | CastOp::UiToFp) => &[Flags::NNEG],
        Op::ICmp(_) => &[Flags::SAMESIGN],
        Op::Gep(_) => &[Flags::INBOUNDS, Flags::NSW, Flags::NUW],
        _ => &[
            Flags::FAST,
            Flags::NNAN,
            Flags::NINF,
            Flags::NSZ,
            Flags::ARCP,
            Flags::CONTRACT,
            Flags::AFN,
            Flags::REASSOC,
        ],
    };
    if bits >> by_bit.len() != 0 {
        return Err(corrupt(format_args!("`{}` has unknown flags", op.keyword())));
    }
    let set = by_bit.iter().enumerate().filter(|(bit, _)| bits >> bit & 1 != 0);
    Ok(reading::settle_flags(set.map(|(_, flag)| *flag).collect()))
}

/// An alignment that is stored as one more than its logarithm, or as 0 where none is given.
#[inline]
pub(super) fn alignment(code: u64) -> Decoded<Option<crate::Align>> {
    code.checked_sub(1).map(|exponent| reading::alignment(1 << exponent.min(63))).transpose()
}
