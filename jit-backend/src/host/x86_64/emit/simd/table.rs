//! The one table of operation, type and encoding, and the encodings of the instructions that move lanes.

use jit_host_ir::{BinaryOp, CastOp, Intrinsic, Op, Type};

use crate::host::Features;
use crate::host::emit::assembler::Encoding;

/// An instruction with the prefix 66, as most have.
const fn op(bytes: u32) -> Encoding {
    Encoding::new(0x66, bytes)
}

/// The same, for one that came with AVX-512.
const fn evex(bytes: u32) -> Encoding {
    op(bytes).evex_only()
}

/// One encoding for each width of lane, from bytes to 64-bit words.
pub(super) type ByWidth = [Encoding; 4];

pub(super) fn of_width(encodings: ByWidth, lane_bytes: u32) -> Encoding {
    encodings[lane_bytes.ilog2() as usize]
}

/// The instruction that does an operation to every lane, if the processor has one.
pub(super) fn lanewise(features: Features, operation: Op, lane: Type) -> Option<Encoding> {
    let encoding =
        if lane.is_float() { on_floats(operation, lane)? } else { on_integers(features, operation, lane)? };
    let commutes = match operation {
        Op::Binary(op) => op.is_commutative(),
        Op::Intrinsic(intrinsic) => {
            use Intrinsic::*;
            matches!(intrinsic, SMin | SMax | UMin | UMax | SAddSat | UAddSat | Fma)
        }
        _ => false,
    };
    Some(Encoding { commutes, ..encoding }).filter(|encoding| features.has_avx512() || !encoding.is_evex_only)
}

#[rustfmt::skip]
fn on_integers(features: Features, operation: Op, lane: Type) -> Option<Encoding> {
    use {BinaryOp::*, Intrinsic::*};
    const NONE: Encoding = op(0);
    let by_width: ByWidth = match operation {
        Op::Binary(Add) =>        [op(0x0ffc),     op(0x0ffd),            op(0x0ffe),     op(0x0fd4).wide()],
        Op::Binary(Sub) =>        [op(0x0ff8),     op(0x0ff9),            op(0x0ffa),     op(0x0ffb).wide()],
        Op::Binary(Mul) =>        [NONE,           op(0x0fd5),            op(0x0f3840),   evex(0x0f3840).wide()],
        Op::Binary(And) =>        [AND; 4],
        Op::Binary(Or) =>         [OR; 4],
        Op::Binary(Xor) =>        [XOR; 4],
        Op::Binary(Shl) =>        [NONE,           evex(0x0f3812).wide(), op(0x0f3847),   op(0x0f3847).wide()],
        Op::Binary(LShr) =>       [NONE,           evex(0x0f3810).wide(), op(0x0f3845),   op(0x0f3845).wide()],
        Op::Binary(AShr) =>       [NONE,           evex(0x0f3811).wide(), op(0x0f3846),   evex(0x0f3846).wide()],
        Op::Intrinsic(SMin) =>    [op(0x0f3838),   op(0x0fea),            op(0x0f3839),   evex(0x0f3839).wide()],
        Op::Intrinsic(SMax) =>    [op(0x0f383c),   op(0x0fee),            op(0x0f383d),   evex(0x0f383d).wide()],
        Op::Intrinsic(UMin) =>    [op(0x0fda),     op(0x0f383a),          op(0x0f383b),   evex(0x0f383b).wide()],
        Op::Intrinsic(UMax) =>    [op(0x0fde),     op(0x0f383e),          op(0x0f383f),   evex(0x0f383f).wide()],
        Op::Intrinsic(Abs) =>     [op(0x0f381c),   op(0x0f381d),          op(0x0f381e),   evex(0x0f381f).wide()],
        Op::Intrinsic(SAddSat) => [op(0x0fec),     op(0x0fed),            NONE,           NONE],
        Op::Intrinsic(UAddSat) => [op(0x0fdc),     op(0x0fdd),            NONE,           NONE],
        Op::Intrinsic(SSubSat) => [op(0x0fe8),     op(0x0fe9),            NONE,           NONE],
        Op::Intrinsic(USubSat) => [op(0x0fd8),     op(0x0fd9),            NONE,           NONE],
        Op::Intrinsic(Ctlz) =>    [NONE,           NONE,                  evex(0x0f3844), evex(0x0f3844).wide()],
        // Of a value with itself: a rotation.
        Op::Intrinsic(Fshl) =>    [NONE,           NONE,                  evex(0x0f3815), evex(0x0f3815).wide()],
        Op::Intrinsic(Fshr) =>    [NONE,           NONE,                  evex(0x0f3814), evex(0x0f3814).wide()],
        Op::Intrinsic(Ctpop) if features.has_vbmi => {
                                  [evex(0x0f3854), evex(0x0f3854).wide(), evex(0x0f3855), evex(0x0f3855).wide()]
        }
        _ => return None,
    };
    Some(of_width(by_width, lane.scalar_bits()? / 8)).filter(|&encoding| encoding != NONE)
}

fn on_floats(operation: Op, lane: Type) -> Option<Encoding> {
    use Intrinsic::*;
    let is_double = lane == Type::F64;
    Some(match operation {
        Op::Binary(BinaryOp::FAdd) => packed(0x0f58, lane),
        Op::Binary(BinaryOp::FMul) => packed(0x0f59, lane),
        Op::Binary(BinaryOp::FSub) => packed(0x0f5c, lane),
        Op::Binary(BinaryOp::FDiv) => packed(0x0f5e, lane),
        Op::Intrinsic(Sqrt) => packed(0x0f51, lane),
        Op::Intrinsic(Fma) => Encoding { is_wide: is_double, ..op(0x0f38b8) },
        Op::Intrinsic(intrinsic) if rounding_mode(intrinsic).is_some() => {
            Encoding { is_wide: is_double, ..op(0x0f3a08 + u32::from(is_double)) }
        }
        _ => return None,
    })
}

/// The form of an SSE instruction for lanes of `float` or of `double`.
pub(super) fn packed(bytes: u32, lane: Type) -> Encoding {
    if lane == Type::F64 { op(bytes).wide() } else { Encoding::new(0, bytes) }
}

/// The immediate of the instruction that rounds to a whole number.
pub(super) fn rounding_mode(intrinsic: Intrinsic) -> Option<u8> {
    use Intrinsic::*;
    Some(match intrinsic {
        Rint => 4,
        RoundEven => 8,
        Floor => 9,
        Ceil => 10,
        Trunc => 11,
        NearbyInt => 12,
        _ => return None,
    })
}

/// The instruction that converts to or from floating point, if the processor has one.
#[rustfmt::skip]
pub(super) fn conversion(features: Features, cast: CastOp, from: Type, to: Type) -> Option<Encoding> {
    use CastOp::*;
    let (prefix, opcode, has_vex) = match (cast, from, to) {
        (FpExt,   Type::F32, Type::F64) => (0,    0x0f5a, true),
        (FpTrunc, Type::F64, Type::F32) => (0x66, 0x0f5a, true),
        (SiToFp,  Type::I32, Type::F32) => (0,    0x0f5b, true),
        (SiToFp,  Type::I32, Type::F64) => (0xf3, 0x0fe6, true),
        (SiToFp,  Type::I64, Type::F32) => (0,    0x0f5b, false),
        (SiToFp,  Type::I64, Type::F64) => (0xf3, 0x0fe6, false),
        (UiToFp,  Type::I32 | Type::I64, Type::F32) => (0xf2, 0x0f7a, false),
        (UiToFp,  Type::I32 | Type::I64, Type::F64) => (0xf3, 0x0f7a, false),
        (FpToSi,  Type::F32, Type::I32) => (0xf3, 0x0f5b, true),
        (FpToSi,  Type::F64, Type::I32) => (0x66, 0x0fe6, true),
        (FpToSi,  Type::F32 | Type::F64, Type::I64) => (0x66, 0x0f7a, false),
        (FpToUi,  Type::F32 | Type::F64, Type::I32) => (0,    0x0f78, false),
        (FpToUi,  Type::F32 | Type::F64, Type::I64) => (0x66, 0x0f78, false),
        _ => return None,
    };
    let is_wide = from.scalar_bits() == Some(64);
    (has_vex || features.has_avx512())
        .then_some(Encoding { is_wide, is_evex_only: !has_vex, ..Encoding::new(prefix, opcode) })
}

/// The instruction that extends integer lanes from so many bytes to so many.
pub(super) fn extension(from: u32, to: u32, signed: bool) -> Encoding {
    let first = [0, 3, 5][from.ilog2() as usize];
    op(if signed { 0x0f3820 } else { 0x0f3830 } + first + (to / from).ilog2() - 1)
}

/// The instruction that shifts lanes of two bytes or more by an immediate, with the number for its register field.
pub(super) fn shift_by_immediate(shift: BinaryOp, lane_bytes: u32) -> (Encoding, u8) {
    let encoding = of_width([op(0), op(0x0f71), op(0x0f72), op(0x0f73).wide()], lane_bytes);
    match shift {
        BinaryOp::Shl => (encoding, 6),
        BinaryOp::LShr => (encoding, 2),
        _ => (if lane_bytes == 8 { evex(0x0f72).wide() } else { encoding }, 4),
    }
}

/// The same for rotating lanes of 4 or 8 bytes to the left.
pub(super) fn rotate_by_immediate(lane_bytes: u32) -> (Encoding, u8) {
    (Encoding { is_wide: lane_bytes == 8, ..evex(0x0f72) }, 1)
}

pub(super) const AND: Encoding = op(0x0fdb).commutative();
pub(super) const OR: Encoding = op(0x0feb).commutative();
pub(super) const XOR: Encoding = op(0x0fef).commutative();
/// `!first & second`
pub(super) const AND_NOT: Encoding = op(0x0fdf);
/// Multiply the low halves of 64-bit lanes, as unsigned and as signed.
pub(super) const MULTIPLY_HALVES: [Encoding; 2] =
    [op(0x0ff4).wide().commutative(), op(0x0f3828).wide().commutative()];
/// The high halves of the products of 16-bit lanes, as unsigned and as signed.
pub(super) const MULTIPLY_HIGH: [Encoding; 2] = [op(0x0fe4).commutative(), op(0x0fe5).commutative()];
/// Multiplies signed 16-bit lanes, and adds neighbours.
pub(super) const MULTIPLY_ADD_WORDS: Encoding = op(0x0ff5).commutative();
/// Multiplies unsigned bytes by signed ones, and adds neighbours.
pub(super) const MULTIPLY_ADD_BYTES: Encoding = op(0x0f3804);
/// Adds up the distances between each eight pairs of bytes.
pub(super) const SUM_DISTANCES: Encoding = op(0x0ff6);
pub(super) const FLOAT_MINIMUM: u32 = 0x0f5d;
pub(super) const FLOAT_MAXIMUM: u32 = 0x0f5f;
pub(super) const FLOAT_COMPARE: u32 = 0x0fc2;

pub(super) const EQUAL: ByWidth = [op(0x0f74), op(0x0f75), op(0x0f76), op(0x0f3829)];
pub(super) const GREATER: ByWidth = [op(0x0f64), op(0x0f65), op(0x0f66), op(0x0f3837)];
pub(super) const COMPARE_SIGNED: ByWidth = pairs(0x66, 0x0f3a3f, 0x0f3a1f);
pub(super) const COMPARE_UNSIGNED: ByWidth = pairs(0x66, 0x0f3a3e, 0x0f3a1e);
pub(super) const BLEND_BY_MASK: ByWidth = pairs(0x66, 0x0f3866, 0x0f3864);
pub(super) const MASK_TO_VECTOR: ByWidth = pairs(0xf3, 0x0f3828, 0x0f3838);
pub(super) const VECTOR_TO_MASK: ByWidth = pairs(0xf3, 0x0f3829, 0x0f3839);
pub(super) const BLEND_BYTES: Encoding = op(0x0f3a4c);
pub(super) const BLEND_BY_IMMEDIATE: Encoding = op(0x0f3a02);
/// The top bit of each lane. Lanes of two bytes have no such instruction.
pub(super) const SIGN_BITS: ByWidth = [op(0x0fd7), op(0), Encoding::new(0, 0x0f50), op(0x0f50)];

/// AVX-512 has one opcode for bytes and 16-bit words, and one for the wider lanes.
const fn pairs(prefix: u8, narrow: u32, wide: u32) -> ByWidth {
    let (narrow, wide) = (Encoding::new(prefix, narrow).evex_only(), Encoding::new(prefix, wide).evex_only());
    [narrow, narrow.wide(), wide, wide.wide()]
}

/// Loads or stores under a mask register.
pub(super) const fn masked_move(opcode: u32) -> ByWidth {
    let (narrow, wide) = (pairs(0xf2, opcode, 0), pairs(0xf3, 0, opcode));
    [narrow[0], narrow[1], wide[2], wide[3]]
}

pub(super) const MASKED_LOAD: ByWidth = masked_move(0x0f6f);
pub(super) const MASKED_STORE: ByWidth = masked_move(0x0f7f);
pub(super) const LOAD_BY_VECTOR_MASK: Encoding = op(0x0f388c);
pub(super) const STORE_BY_VECTOR_MASK: Encoding = op(0x0f388e);

pub const LOAD: Encoding = Encoding::new(0, 0x0f10);
pub const STORE: Encoding = Encoding::new(0, 0x0f11);
pub(super) const BROADCAST: ByWidth = [op(0x0f3878), op(0x0f3879), op(0x0f3858), op(0x0f3859)];
pub(super) const BROADCAST_GENERAL: ByWidth =
    [evex(0x0f387a), evex(0x0f387b), evex(0x0f387c), evex(0x0f387c).wide()];
/// Sets the lowest lane from a general register or memory, and clears the rest.
pub(super) const FROM_GENERAL: Encoding = op(0x0f6e);
pub(super) const TO_GENERAL: Encoding = op(0x0f7e);
pub(super) const INSERT: ByWidth = [op(0x0f3a20), op(0x0fc4), op(0x0f3a22), op(0x0f3a22).wide()];
pub(super) const EXTRACT: ByWidth = [op(0x0f3a14), op(0x0f3a15), op(0x0f3a16), op(0x0f3a16).wide()];
pub(super) const INSERT_FLOAT: Encoding = op(0x0f3a21);
/// Interleaves the low halves of each 16 bytes.
pub(super) const UNPACK_LOW: ByWidth = [op(0x0f60), op(0x0f61), op(0x0f62), op(0x0f6c).wide()];
pub(super) const UNPACK_HIGH: ByWidth = [op(0x0f68), op(0x0f69), op(0x0f6a), op(0x0f6d).wide()];
/// Takes each 16 bytes from so far into those of its second source, and goes on with those of its first.
pub(super) const ALIGN_BYTES: Encoding = op(0x0f3a0f);
/// Picks blocks of 16 bytes, half of them from each of two registers.
pub(super) const SHUFFLE_BLOCKS: Encoding = evex(0x0f3a43);
/// Picks two blocks from the four of two registers, with AVX2.
pub(super) const PERMUTE_BLOCKS: Encoding = op(0x0f3a46);
pub(super) const INSERT_16_BYTES: Encoding = op(0x0f3a38);
pub(super) const EXTRACT_16_BYTES: Encoding = op(0x0f3a39);
pub(super) const INSERT_32_BYTES: Encoding = evex(0x0f3a3a);
pub(super) const EXTRACT_32_BYTES: Encoding = evex(0x0f3a3b);
/// Moves the bytes of each 16 down, with this number in the register field.
pub(super) const SHIFT_BYTES_DOWN: (Encoding, u8) = (op(0x0f73), 3);
/// Picks within each 16 bytes.
pub(super) const SHUFFLE_BYTES: Encoding = op(0x0f3800);
pub(super) const SHUFFLE_DOUBLE_WORDS: Encoding = op(0x0f70);
pub(super) const PERMUTE_BY_IMMEDIATE: Encoding = op(0x0f3a00).wide();
pub(super) const PERMUTE: ByWidth =
    [evex(0x0f388d), evex(0x0f388d).wide(), op(0x0f3836), evex(0x0f3836).wide()];
pub(super) const PERMUTE_TWO: ByWidth = pairs(0x66, 0x0f387d, 0x0f387e);
/// Narrow lanes of 2 and of 4 bytes with saturation, within each 16 bytes of two registers.
pub(super) const PACK_UNSIGNED: [Encoding; 2] = [op(0x0f67), op(0x0f382b)];
pub(super) const PACK_SIGNED: [Encoding; 2] = [op(0x0f63), op(0x0f6b)];
/// Picks two 32-bit lanes of each 16 bytes from each of two registers.
pub(super) const SHUFFLE_FLOATS: Encoding = Encoding::new(0, 0x0fc6);

const fn on_masks(bytes: u32) -> Encoding {
    Encoding::new(0, bytes).wide()
}

pub(super) const MASK_AND: Encoding = on_masks(0x0f41);
pub(super) const MASK_AND_NOT: Encoding = on_masks(0x0f42);
pub(super) const MASK_NOT: Encoding = on_masks(0x0f44);
pub(super) const MASK_OR: Encoding = on_masks(0x0f45);
pub(super) const MASK_XOR: Encoding = on_masks(0x0f47);
pub(super) const MASK_SHIFT_DOWN: Encoding = op(0x0f3a31).wide();
/// Join two masks of 8, 16 and 32 bits.
pub(super) const MASK_JOIN: [Encoding; 3] = [op(0x0f4b), Encoding::new(0, 0x0f4b), on_masks(0x0f4b)];
pub const MASK_LOAD: Encoding = on_masks(0x0f90);
pub const MASK_STORE: Encoding = on_masks(0x0f91);
pub const MASK_FROM_GENERAL: Encoding = Encoding::new(0xf2, 0x0f92).wide();
pub const MASK_TO_GENERAL: Encoding = Encoding::new(0xf2, 0x0f93).wide();
