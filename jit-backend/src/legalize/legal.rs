//! Which instructions lowering takes as they are.

use jit_host_ir::{Access, BinaryOp, Body, CastOp, ConstantKind, Intrinsic, Op, Type, Types, Value};

use crate::host::{self, Features};
use crate::lower::{atomic_operation, is_annotation};
use crate::parts::{self, Simd};

/// Who makes machine code of legal IR, and for which processor.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Generator {
    Cranelift(Features),
    Emitter(Features),
}

impl Generator {
    pub(crate) fn features(self) -> Features {
        let (Self::Cranelift(features) | Self::Emitter(features)) = self;
        features
    }

    /// Where the emitter has no SIMD registers, each lane is a part, so that a stray vector does not keep a
    /// function from it.
    pub(super) fn simd(self, types: &Types, ty: Type) -> Option<Simd> {
        Simd::of(types, ty)
            .filter(|_| !matches!(self, Self::Emitter(features) if !features.has_wide_vectors()))
    }
}

/// Is the instruction legal? Where it stands, and which symbols it names, are for the caller to judge.
#[inline(always)]
pub(super) fn is_legal(
    types: &Types,
    generator: Generator,
    body: &Body,
    op: Op,
    ty: Type,
    operands: &[Value],
) -> bool {
    let operand = |position: usize| body.type_of(operands[position]);
    let fit = |values: &[Value]| {
        parts::fits(types, ty) && values.iter().all(|&value| parts::fits(types, body.type_of(value)))
    };
    let in_memory = |ty: Type, access: Access| match access.ordering.is_some() {
        true => is_atomic_access(ty, access),
        false => has_register(ty) || parts::fits(types, ty) && parts::is_addressable(types, ty),
    };
    match op {
        Op::Jump | Op::Branch | Op::IndirectBr | Op::Unreachable | Op::Fence(_) | Op::DebugRecord(..) => true,
        Op::Load(access) => in_memory(ty, access),
        Op::Store(access) => in_memory(operand(0), access),
        Op::Gep(_) => ty.is_pointer() && operands.iter().all(|&operand| has_register(body.type_of(operand))),
        Op::Alloca(_, align) => align.bytes() <= 16,
        Op::CmpXchg(access, _) => is_atomic_access(operand(1), access),
        Op::AtomicRmw(op, access) => {
            is_integer(ty) && is_atomic_access(ty, access) && atomic_operation(op).is_some()
        }
        Op::Phi | Op::LandingPad => fit(&[]),
        // Whatever made the whole has been judged by its size, and counting its parts is slow.
        Op::ExtractValue | Op::InsertValue if !operands[0].is_constant() => true,
        Op::Freeze | Op::ExtractValue | Op::InsertValue | Op::Ret | Op::Resume => fit(operands),
        Op::Select => fit(&[]) && (!operand(0).is_vector() || generator.simd(types, ty).is_some()),
        Op::Switch => operand(0).int_bits() <= Some(64),
        Op::Call(_) | Op::Invoke(_) => {
            fit(operands)
                && !body
                    .as_constant(operands[0])
                    .is_some_and(|callee| matches!(callee.kind, ConstantKind::Asm(_)))
        }
        Op::CallBr(_) | Op::VaArg => false,
        Op::Intrinsic(intrinsic) => {
            is_annotation(op)
                || fit(operands) && is_legal_intrinsic(types, generator, body, intrinsic, ty, operands)
        }
        _ if ty.is_vector() || operand(0).is_vector() => {
            fit(operands) && is_legal_on_vectors(types, generator, body, op, ty, operands)
        }
        Op::Binary(op) if op.is_float() => is_hard(ty) && op != BinaryOp::FRem,
        Op::Binary(op) if op.is_division() => is_word(ty),
        Op::Binary(_) | Op::ICmp(_) => is_integer(operand(0)),
        Op::FCmp(_) | Op::FNeg => is_hard(operand(0)),
        Op::Cast(CastOp::Bitcast) => has_register(ty),
        Op::Cast(_) => match (operand(0), ty) {
            (from, to) if from.is_float() || to.is_float() => {
                [from, to].into_iter().all(|ty| is_hard(ty) || is_word(ty))
            }
            (from, to) => is_integer(from) && is_integer(to),
        },
        Op::ExtractElement | Op::InsertElement | Op::ShuffleVector => false,
    }
}

#[inline(never)]
fn is_legal_on_vectors(
    types: &Types,
    generator: Generator,
    body: &Body,
    op: Op,
    ty: Type,
    operands: &[Value],
) -> bool {
    use BinaryOp::*;
    let (from, is_emitted) = (body.type_of(operands[0]), matches!(generator, Generator::Emitter(_)));
    let (source, result) = match (op, generator.simd(types, from), generator.simd(types, ty)) {
        (_, Some(source), Some(result)) => (source, result),
        (Op::ExtractElement, Some(_), _) => return body.as_u64(operands[1]).is_some(),
        (Op::Cast(CastOp::Bitcast), Some(source), _) => return has_register(ty) && source.lanes <= 64,
        (Op::Cast(CastOp::Bitcast), _, Some(result)) => {
            return has_register(from) && (!result.is_mask || is_emitted && from.is_int());
        }
        _ => return false,
    };
    let (lane_bits, is_same_width) =
        (result.chunk.lane_bits(), source.chunk.lane_bits() == result.chunk.lane_bits());
    match op {
        Op::Binary(And | Or | Xor) | Op::ShuffleVector | Op::FNeg | Op::Cast(CastOp::SExt) => true,
        Op::InsertElement => body.as_u64(operands[2]).is_some(),
        _ if source.is_mask => false,
        Op::ICmp(_) => true,
        Op::FCmp(predicate) => is_emitted || generator.features().compares_lanes(predicate),
        _ if result.is_mask => false,
        _ if is_emitted => {
            host::computes(generator.features(), op, types.lane_type(from), types.lane_type(ty))
        }
        Op::Binary(Add | Sub | FAdd | FSub | FMul | FDiv) => true,
        Op::Binary(Mul) => lane_bits > 8,
        Op::Binary(Shl | LShr | AShr) => !body.type_of(operands[1]).is_vector(),
        Op::Cast(CastOp::SiToFp | CastOp::UiToFp) => is_same_width,
        Op::Cast(CastOp::FpToSi | CastOp::FpToUi) => is_same_width && lane_bits == 32,
        Op::Cast(op) => !matches!(op, CastOp::FpExt | CastOp::FpTrunc),
        _ => false,
    }
}

#[inline(never)]
fn is_legal_intrinsic(
    types: &Types,
    generator: Generator,
    body: &Body,
    intrinsic: Intrinsic,
    ty: Type,
    operands: &[Value],
) -> bool {
    use Intrinsic::*;
    let whole = operands.first().map_or(Type::VOID, |&first| body.type_of(first));
    // The type of a scalar, or of the lanes of a vector in SIMD registers.
    let lane = if generator.simd(types, whole).is_some() { types.lane_type(whole) } else { whole };
    let in_registers = [whole, ty].into_iter().find(|&ty| generator.simd(types, ty).is_some());
    let is_exact_word = |ty: Type| is_word(ty) && fills_register(ty);
    match intrinsic {
        Memcpy | MemcpyInline | Memmove | Memset | MemsetInline => is_integer(body.type_of(operands[2])),
        VaStart | EhTypeIdFor | IsConstant | IsCurrent | Expect | ExpectWithProbability => true,
        Prefetch | ThreadLocalAddress | LaunderInvariantGroup | StripInvariantGroup => true,
        DebugTrap | StackSave => true,
        Trap | StackRestore => operands.len() == 2,
        FrameAddress => body.as_u64(operands[0]) == Some(0),
        _ if let Generator::Emitter(features) = generator
            && let Some(vector) = in_registers =>
        {
            let lane = types.lane_type(vector);
            match intrinsic {
                _ if lane == Type::I1 => false,
                MaskedLoad | MaskedStore => lane.scalar_bits().is_some_and(|bits| features.can_mask(bits)),
                Fshl | Fshr if operands[0] != operands[1] => false,
                _ => host::computes(features, Op::Intrinsic(intrinsic), lane, lane),
            }
        }
        Abs | SMax | SMin | UMax | UMin => is_exact_word(lane),
        Bswap | BitReverse | Ctpop | Ctlz | Cttz => is_integer(whole) && fills_register(whole),
        Fshl | Fshr => is_exact_word(whole) && operands[0] == operands[1],
        SAddOverflow | UAddOverflow | SSubOverflow | USubOverflow | SMulOverflow | UMulOverflow => {
            is_exact_word(whole)
        }
        SAddSat | UAddSat | SSubSat | USubSat => lane != whole && matches!(lane, Type::I8 | Type::I16),
        Sqrt | Fabs | Floor | Ceil | Trunc | RoundEven | Minimum | Maximum | Fma => is_hard(lane),
        CopySign => is_hard(whole),
        FpToSiSat | FpToUiSat => is_hard(whole) && matches!(ty, Type::I32 | Type::I64),
        _ => false,
    }
}

#[inline]
fn has_register(ty: Type) -> bool {
    parts::register(ty).is_some()
}

fn fills_register(ty: Type) -> bool {
    parts::register(ty).is_some_and(|register| Some(register.bits()) == ty.scalar_bits())
}

fn is_atomic_access(ty: Type, access: Access) -> bool {
    fills_register(ty)
        && ty.scalar_bits() <= Some(host::ATOMIC_BITS)
        && !(host::ATOMICS_NEED_ALIGNMENT && ty.scalar_bits().map(u64::from) > Some(8 * access.align.bytes()))
}

/// Is it a pointer, or an integer of up to 128 bits?
#[inline]
fn is_integer(ty: Type) -> bool {
    ty.is_pointer() || ty.int_bits().is_some_and(|bits| bits <= 128)
}

/// Is it an integer of up to 64 bits?
#[inline]
fn is_word(ty: Type) -> bool {
    ty.int_bits().is_some_and(|bits| bits <= 64)
}

/// Is it a floating-point type that Cranelift computes with?
#[inline]
fn is_hard(ty: Type) -> bool {
    matches!(ty, Type::F32 | Type::F64)
}
