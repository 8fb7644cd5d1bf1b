//! The builder's choices, under the numbers that LLVM's C API gives them, and what each means here.

#![allow(missing_docs, reason = "LLVM's Language Reference explains them")]

use jit_host::ir::{BinaryOp, CastOp, Flags, FloatPredicate, IntPredicate, Linkage, Ordering, RmwOp};

/// A comparison of integers or pointers.
#[repr(C)]
pub enum jh_int_predicate {
    JH_INT_EQ = 32,
    JH_INT_NE = 33,
    JH_INT_UGT = 34,
    JH_INT_UGE = 35,
    JH_INT_ULT = 36,
    JH_INT_ULE = 37,
    JH_INT_SGT = 38,
    JH_INT_SGE = 39,
    JH_INT_SLT = 40,
    JH_INT_SLE = 41,
}

pub(super) const INT_PREDICATES: &[(u32, IntPredicate)] = {
    use jh_int_predicate::*;
    &[
        (JH_INT_EQ as u32, IntPredicate::Eq),
        (JH_INT_NE as u32, IntPredicate::Ne),
        (JH_INT_UGT as u32, IntPredicate::Ugt),
        (JH_INT_UGE as u32, IntPredicate::Uge),
        (JH_INT_ULT as u32, IntPredicate::Ult),
        (JH_INT_ULE as u32, IntPredicate::Ule),
        (JH_INT_SGT as u32, IntPredicate::Sgt),
        (JH_INT_SGE as u32, IntPredicate::Sge),
        (JH_INT_SLT as u32, IntPredicate::Slt),
        (JH_INT_SLE as u32, IntPredicate::Sle),
    ]
};

/// A comparison of floating-point values.
#[repr(C)]
pub enum jh_real_predicate {
    JH_REAL_PREDICATE_FALSE = 0,
    JH_REAL_OEQ = 1,
    JH_REAL_OGT = 2,
    JH_REAL_OGE = 3,
    JH_REAL_OLT = 4,
    JH_REAL_OLE = 5,
    JH_REAL_ONE = 6,
    JH_REAL_ORD = 7,
    JH_REAL_UNO = 8,
    JH_REAL_UEQ = 9,
    JH_REAL_UGT = 10,
    JH_REAL_UGE = 11,
    JH_REAL_ULT = 12,
    JH_REAL_ULE = 13,
    JH_REAL_UNE = 14,
    JH_REAL_PREDICATE_TRUE = 15,
}

pub(super) const REAL_PREDICATES: &[(u32, FloatPredicate)] = {
    use jh_real_predicate::*;
    &[
        (JH_REAL_PREDICATE_FALSE as u32, FloatPredicate::False),
        (JH_REAL_OEQ as u32, FloatPredicate::Oeq),
        (JH_REAL_OGT as u32, FloatPredicate::Ogt),
        (JH_REAL_OGE as u32, FloatPredicate::Oge),
        (JH_REAL_OLT as u32, FloatPredicate::Olt),
        (JH_REAL_OLE as u32, FloatPredicate::Ole),
        (JH_REAL_ONE as u32, FloatPredicate::One),
        (JH_REAL_ORD as u32, FloatPredicate::Ord),
        (JH_REAL_UNO as u32, FloatPredicate::Uno),
        (JH_REAL_UEQ as u32, FloatPredicate::Ueq),
        (JH_REAL_UGT as u32, FloatPredicate::Ugt),
        (JH_REAL_UGE as u32, FloatPredicate::Uge),
        (JH_REAL_ULT as u32, FloatPredicate::Ult),
        (JH_REAL_ULE as u32, FloatPredicate::Ule),
        (JH_REAL_UNE as u32, FloatPredicate::Une),
        (JH_REAL_PREDICATE_TRUE as u32, FloatPredicate::True),
    ]
};

/// How a function or a global links.
#[repr(C)]
pub enum jh_linkage {
    JH_EXTERNAL_LINKAGE = 0,
    JH_AVAILABLE_EXTERNALLY_LINKAGE = 1,
    JH_LINK_ONCE_ANY_LINKAGE = 2,
    JH_LINK_ONCE_ODR_LINKAGE = 3,
    JH_WEAK_ANY_LINKAGE = 5,
    JH_WEAK_ODR_LINKAGE = 6,
    JH_APPENDING_LINKAGE = 7,
    JH_INTERNAL_LINKAGE = 8,
    JH_PRIVATE_LINKAGE = 9,
    JH_EXTERNAL_WEAK_LINKAGE = 12,
    JH_COMMON_LINKAGE = 14,
}

pub(super) const LINKAGES: &[(u32, Linkage)] = {
    use jh_linkage::*;
    &[
        (JH_EXTERNAL_LINKAGE as u32, Linkage::External),
        (JH_AVAILABLE_EXTERNALLY_LINKAGE as u32, Linkage::AvailableExternally),
        (JH_LINK_ONCE_ANY_LINKAGE as u32, Linkage::LinkOnce),
        (JH_LINK_ONCE_ODR_LINKAGE as u32, Linkage::LinkOnceOdr),
        (JH_WEAK_ANY_LINKAGE as u32, Linkage::Weak),
        (JH_WEAK_ODR_LINKAGE as u32, Linkage::WeakOdr),
        (JH_APPENDING_LINKAGE as u32, Linkage::Appending),
        (JH_INTERNAL_LINKAGE as u32, Linkage::Internal),
        (JH_PRIVATE_LINKAGE as u32, Linkage::Private),
        (JH_EXTERNAL_WEAK_LINKAGE as u32, Linkage::ExternWeak),
        (JH_COMMON_LINKAGE as u32, Linkage::Common),
    ]
};

/// The ordering of an atomic operation.
#[repr(C)]
pub enum jh_atomic_ordering {
    JH_ATOMIC_ORDERING_NOT_ATOMIC = 0,
    JH_ATOMIC_ORDERING_UNORDERED = 1,
    JH_ATOMIC_ORDERING_MONOTONIC = 2,
    JH_ATOMIC_ORDERING_ACQUIRE = 4,
    JH_ATOMIC_ORDERING_RELEASE = 5,
    JH_ATOMIC_ORDERING_ACQUIRE_RELEASE = 6,
    JH_ATOMIC_ORDERING_SEQUENTIALLY_CONSISTENT = 7,
}

pub(super) const ORDERINGS: &[(u32, Ordering)] = {
    use jh_atomic_ordering::*;
    &[
        (JH_ATOMIC_ORDERING_UNORDERED as u32, Ordering::Unordered),
        (JH_ATOMIC_ORDERING_MONOTONIC as u32, Ordering::Monotonic),
        (JH_ATOMIC_ORDERING_ACQUIRE as u32, Ordering::Acquire),
        (JH_ATOMIC_ORDERING_RELEASE as u32, Ordering::Release),
        (JH_ATOMIC_ORDERING_ACQUIRE_RELEASE as u32, Ordering::AcqRel),
        (JH_ATOMIC_ORDERING_SEQUENTIALLY_CONSISTENT as u32, Ordering::SeqCst),
    ]
};

/// What `atomicrmw` does to the value in memory.
#[repr(C)]
pub enum jh_atomic_rmw_bin_op {
    JH_ATOMIC_RMW_BIN_OP_XCHG = 0,
    JH_ATOMIC_RMW_BIN_OP_ADD = 1,
    JH_ATOMIC_RMW_BIN_OP_SUB = 2,
    JH_ATOMIC_RMW_BIN_OP_AND = 3,
    JH_ATOMIC_RMW_BIN_OP_NAND = 4,
    JH_ATOMIC_RMW_BIN_OP_OR = 5,
    JH_ATOMIC_RMW_BIN_OP_XOR = 6,
    JH_ATOMIC_RMW_BIN_OP_MAX = 7,
    JH_ATOMIC_RMW_BIN_OP_MIN = 8,
    JH_ATOMIC_RMW_BIN_OP_UMAX = 9,
    JH_ATOMIC_RMW_BIN_OP_UMIN = 10,
    JH_ATOMIC_RMW_BIN_OP_FADD = 11,
    JH_ATOMIC_RMW_BIN_OP_FSUB = 12,
    JH_ATOMIC_RMW_BIN_OP_FMAX = 13,
    JH_ATOMIC_RMW_BIN_OP_FMIN = 14,
    JH_ATOMIC_RMW_BIN_OP_UINC_WRAP = 15,
    JH_ATOMIC_RMW_BIN_OP_UDEC_WRAP = 16,
    JH_ATOMIC_RMW_BIN_OP_USUB_COND = 17,
    JH_ATOMIC_RMW_BIN_OP_USUB_SAT = 18,
    JH_ATOMIC_RMW_BIN_OP_FMAXIMUM = 19,
    JH_ATOMIC_RMW_BIN_OP_FMINIMUM = 20,
}

pub(super) const RMW_OPS: &[(u32, RmwOp)] = {
    use jh_atomic_rmw_bin_op::*;
    &[
        (JH_ATOMIC_RMW_BIN_OP_XCHG as u32, RmwOp::Xchg),
        (JH_ATOMIC_RMW_BIN_OP_ADD as u32, RmwOp::Add),
        (JH_ATOMIC_RMW_BIN_OP_SUB as u32, RmwOp::Sub),
        (JH_ATOMIC_RMW_BIN_OP_AND as u32, RmwOp::And),
        (JH_ATOMIC_RMW_BIN_OP_NAND as u32, RmwOp::Nand),
        (JH_ATOMIC_RMW_BIN_OP_OR as u32, RmwOp::Or),
        (JH_ATOMIC_RMW_BIN_OP_XOR as u32, RmwOp::Xor),
        (JH_ATOMIC_RMW_BIN_OP_MAX as u32, RmwOp::Max),
        (JH_ATOMIC_RMW_BIN_OP_MIN as u32, RmwOp::Min),
        (JH_ATOMIC_RMW_BIN_OP_UMAX as u32, RmwOp::UMax),
        (JH_ATOMIC_RMW_BIN_OP_UMIN as u32, RmwOp::UMin),
        (JH_ATOMIC_RMW_BIN_OP_FADD as u32, RmwOp::FAdd),
        (JH_ATOMIC_RMW_BIN_OP_FSUB as u32, RmwOp::FSub),
        (JH_ATOMIC_RMW_BIN_OP_FMAX as u32, RmwOp::FMax),
        (JH_ATOMIC_RMW_BIN_OP_FMIN as u32, RmwOp::FMin),
        (JH_ATOMIC_RMW_BIN_OP_UINC_WRAP as u32, RmwOp::UIncWrap),
        (JH_ATOMIC_RMW_BIN_OP_UDEC_WRAP as u32, RmwOp::UDecWrap),
        (JH_ATOMIC_RMW_BIN_OP_USUB_COND as u32, RmwOp::USubCond),
        (JH_ATOMIC_RMW_BIN_OP_USUB_SAT as u32, RmwOp::USubSat),
        (JH_ATOMIC_RMW_BIN_OP_FMAXIMUM as u32, RmwOp::FMaximum),
        (JH_ATOMIC_RMW_BIN_OP_FMINIMUM as u32, RmwOp::FMinimum),
    ]
};

/// Whether a call may, must or must not take over its caller's frame.
#[repr(C)]
pub enum jh_tail_call_kind {
    JH_TAIL_CALL_KIND_NONE = 0,
    JH_TAIL_CALL_KIND_TAIL = 1,
    JH_TAIL_CALL_KIND_MUST_TAIL = 2,
    JH_TAIL_CALL_KIND_NO_TAIL = 3,
}

pub(super) const TAIL_KINDS: &[(u32, Flags)] = {
    use jh_tail_call_kind::*;
    &[
        (JH_TAIL_CALL_KIND_NONE as u32, Flags::empty()),
        (JH_TAIL_CALL_KIND_TAIL as u32, Flags::TAIL),
        (JH_TAIL_CALL_KIND_MUST_TAIL as u32, Flags::MUSTTAIL),
        (JH_TAIL_CALL_KIND_NO_TAIL as u32, Flags::NOTAIL),
    ]
};

/// The fast-math flags, which can be combined.
#[repr(C)]
pub enum jh_fast_math_flags {
    JH_FAST_MATH_ALLOW_REASSOC = 1,
    JH_FAST_MATH_NO_NANS = 2,
    JH_FAST_MATH_NO_INFS = 4,
    JH_FAST_MATH_NO_SIGNED_ZEROS = 8,
    JH_FAST_MATH_ALLOW_RECIPROCAL = 16,
    JH_FAST_MATH_ALLOW_CONTRACT = 32,
    JH_FAST_MATH_APPROX_FUNC = 64,
    JH_FAST_MATH_NONE = 0,
    JH_FAST_MATH_ALL = 127,
}

pub(super) const FAST_MATH_FLAGS: &[(u32, Flags)] = {
    use jh_fast_math_flags::*;
    &[
        (JH_FAST_MATH_ALLOW_REASSOC as u32, Flags::REASSOC),
        (JH_FAST_MATH_NO_NANS as u32, Flags::NNAN),
        (JH_FAST_MATH_NO_INFS as u32, Flags::NINF),
        (JH_FAST_MATH_NO_SIGNED_ZEROS as u32, Flags::NSZ),
        (JH_FAST_MATH_ALLOW_RECIPROCAL as u32, Flags::ARCP),
        (JH_FAST_MATH_ALLOW_CONTRACT as u32, Flags::CONTRACT),
        (JH_FAST_MATH_APPROX_FUNC as u32, Flags::AFN),
    ]
};

/// The usual calling conventions. LLVM's number for any other serves too.
#[repr(C)]
pub enum jh_call_conv {
    JH_C_CALL_CONV = 0,
    JH_FAST_CALL_CONV = 8,
    JH_COLD_CALL_CONV = 9,
    JH_GHC_CALL_CONV = 10,
    JH_PRESERVE_MOST_CALL_CONV = 14,
    JH_PRESERVE_ALL_CALL_CONV = 15,
    JH_SWIFT_CALL_CONV = 16,
    JH_TAIL_CALL_CONV = 18,
    JH_PRESERVE_NONE_CALL_CONV = 21,
}

/// What an attribute belongs to. Parameters count from 1.
#[repr(C)]
pub enum jh_attribute_index {
    JH_ATTRIBUTE_RETURN_INDEX = 0,
    JH_ATTRIBUTE_FUNCTION_INDEX = -1,
}

/// What a type is.
#[repr(C)]
#[derive(Default)]
pub enum jh_type_kind {
    #[default]
    JH_VOID_TYPE_KIND = 0,
    JH_HALF_TYPE_KIND = 1,
    JH_FLOAT_TYPE_KIND = 2,
    JH_DOUBLE_TYPE_KIND = 3,
    JH_X86_FP80_TYPE_KIND = 4,
    JH_FP128_TYPE_KIND = 5,
    JH_PPC_FP128_TYPE_KIND = 6,
    JH_LABEL_TYPE_KIND = 7,
    JH_INTEGER_TYPE_KIND = 8,
    JH_FUNCTION_TYPE_KIND = 9,
    JH_STRUCT_TYPE_KIND = 10,
    JH_ARRAY_TYPE_KIND = 11,
    JH_POINTER_TYPE_KIND = 12,
    JH_VECTOR_TYPE_KIND = 13,
    JH_METADATA_TYPE_KIND = 14,
    JH_TOKEN_TYPE_KIND = 16,
    JH_BFLOAT_TYPE_KIND = 18,
    JH_TARGET_EXT_TYPE_KIND = 20,
}

/// What an instruction does.
#[repr(C)]
pub enum jh_opcode {
    JH_RET = 1,
    JH_BR = 2,
    JH_SWITCH = 3,
    JH_INDIRECT_BR = 4,
    JH_INVOKE = 5,
    JH_UNREACHABLE = 7,
    JH_ADD = 8,
    JH_FADD = 9,
    JH_SUB = 10,
    JH_FSUB = 11,
    JH_MUL = 12,
    JH_FMUL = 13,
    JH_UDIV = 14,
    JH_SDIV = 15,
    JH_FDIV = 16,
    JH_UREM = 17,
    JH_SREM = 18,
    JH_FREM = 19,
    JH_SHL = 20,
    JH_LSHR = 21,
    JH_ASHR = 22,
    JH_AND = 23,
    JH_OR = 24,
    JH_XOR = 25,
    JH_ALLOCA = 26,
    JH_LOAD = 27,
    JH_STORE = 28,
    JH_GET_ELEMENT_PTR = 29,
    JH_TRUNC = 30,
    JH_ZEXT = 31,
    JH_SEXT = 32,
    JH_FP_TO_UI = 33,
    JH_FP_TO_SI = 34,
    JH_UI_TO_FP = 35,
    JH_SI_TO_FP = 36,
    JH_FP_TRUNC = 37,
    JH_FP_EXT = 38,
    JH_PTR_TO_INT = 39,
    JH_INT_TO_PTR = 40,
    JH_BIT_CAST = 41,
    JH_ICMP = 42,
    JH_FCMP = 43,
    JH_PHI = 44,
    JH_CALL = 45,
    JH_SELECT = 46,
    JH_VA_ARG = 49,
    JH_EXTRACT_ELEMENT = 50,
    JH_INSERT_ELEMENT = 51,
    JH_SHUFFLE_VECTOR = 52,
    JH_EXTRACT_VALUE = 53,
    JH_INSERT_VALUE = 54,
    JH_FENCE = 55,
    JH_ATOMIC_CMP_XCHG = 56,
    JH_ATOMIC_RMW = 57,
    JH_RESUME = 58,
    JH_LANDING_PAD = 59,
    JH_ADDR_SPACE_CAST = 60,
    JH_FNEG = 66,
    JH_CALL_BR = 67,
    JH_FREEZE = 68,
    JH_PTR_TO_ADDR = 69,
}

pub(super) const BINARY_OPS: &[(u32, BinaryOp)] = {
    use jh_opcode::*;
    &[
        (JH_ADD as u32, BinaryOp::Add),
        (JH_FADD as u32, BinaryOp::FAdd),
        (JH_SUB as u32, BinaryOp::Sub),
        (JH_FSUB as u32, BinaryOp::FSub),
        (JH_MUL as u32, BinaryOp::Mul),
        (JH_FMUL as u32, BinaryOp::FMul),
        (JH_UDIV as u32, BinaryOp::UDiv),
        (JH_SDIV as u32, BinaryOp::SDiv),
        (JH_FDIV as u32, BinaryOp::FDiv),
        (JH_UREM as u32, BinaryOp::URem),
        (JH_SREM as u32, BinaryOp::SRem),
        (JH_FREM as u32, BinaryOp::FRem),
        (JH_SHL as u32, BinaryOp::Shl),
        (JH_LSHR as u32, BinaryOp::LShr),
        (JH_ASHR as u32, BinaryOp::AShr),
        (JH_AND as u32, BinaryOp::And),
        (JH_OR as u32, BinaryOp::Or),
        (JH_XOR as u32, BinaryOp::Xor),
    ]
};

pub(super) const CAST_OPS: &[(u32, CastOp)] = {
    use jh_opcode::*;
    &[
        (JH_TRUNC as u32, CastOp::Trunc),
        (JH_ZEXT as u32, CastOp::ZExt),
        (JH_SEXT as u32, CastOp::SExt),
        (JH_FP_TO_UI as u32, CastOp::FpToUi),
        (JH_FP_TO_SI as u32, CastOp::FpToSi),
        (JH_UI_TO_FP as u32, CastOp::UiToFp),
        (JH_SI_TO_FP as u32, CastOp::SiToFp),
        (JH_FP_TRUNC as u32, CastOp::FpTrunc),
        (JH_FP_EXT as u32, CastOp::FpExt),
        (JH_PTR_TO_INT as u32, CastOp::PtrToInt),
        (JH_INT_TO_PTR as u32, CastOp::IntToPtr),
        (JH_BIT_CAST as u32, CastOp::Bitcast),
        (JH_ADDR_SPACE_CAST as u32, CastOp::AddrSpaceCast),
        (JH_PTR_TO_ADDR as u32, CastOp::PtrToAddr),
    ]
};
