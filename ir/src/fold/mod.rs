//! Constant folding, with the semantics of LLVM's Language Reference.
//!
//! Every function here may decline. An operation whose result would be poison, or whose behaviour is
//! undefined, is left to run, and so is one that gives a NaN, whose payload is the machine's choice.
//! An `undef` or `poison` operand counts as zero, which is one of the values that it may have.

mod float;
mod int;
mod memory;

pub use memory::{GepTerm, address, displaced, gep_offset, gep_terms, load};
use smallvec::SmallVec;

use crate::{CastOp, Constant, ConstantKind, Op, Type, Types};

/// The result, of type `ty`, of an operation on constants.
///
/// ```
/// use jit_host_ir::{BinaryOp, Constant, Op, Type, Types, fold};
///
/// let (left, right) = (Constant::int(Type::I8, -128), Constant::int(Type::I8, 2));
/// let shifted = fold::evaluate(&Types::new(), Op::Binary(BinaryOp::AShr), Type::I8, &[&left, &right]);
/// assert_eq!(shifted, Some(Constant::int(Type::I8, -32)));
/// ```
pub fn evaluate(types: &Types, op: Op, ty: Type, operands: &[&Constant]) -> Option<Constant> {
    match (op, operands) {
        (Op::Select, &[condition, if_true, if_false]) if condition.ty == Type::I1 => {
            Some(if bits(condition)? != 0 { if_true } else { if_false }.clone())
        }
        (Op::Freeze, &[value]) => Some(from_bits(ty, bits(value)?)),
        (Op::ExtractValue | Op::ExtractElement, [whole, path @ ..]) => {
            path.iter().try_fold((*whole).clone(), |whole, index| whole.member(types, index.as_u64()?))
        }
        (Op::InsertValue | Op::InsertElement, [whole, part, path @ ..]) => insert(types, whole, part, path),
        (Op::Gep(element), [base, indices @ ..]) if ty.is_pointer() => {
            Some(displaced(base, gep_offset(types, element, indices.iter().map(|index| index.as_i64()))?))
        }
        (Op::Cast(CastOp::Bitcast), &[value]) if ty.is_vector() || value.ty.is_vector() => {
            load(types, value, 0, ty)
        }
        (Op::Binary(_) | Op::FNeg | Op::Cast(_) | Op::ICmp(_) | Op::FCmp(_) | Op::Select, _)
            if ty.is_vector() =>
        {
            lanewise(types, op, ty, operands)
        }
        _ => scalar(types, op, ty, operands),
    }
}

fn scalar(types: &Types, op: Op, ty: Type, operands: &[&Constant]) -> Option<Constant> {
    let from = operands.first()?.ty;
    let mut values = [0; 3];
    for (at, operand) in operands.iter().enumerate() {
        *values.get_mut(at)? = bits(operand)?;
    }
    let (width, [left, right, _]) = (from.scalar_bits()?, values);
    if let Op::Intrinsic(intrinsic) = op
        && let Some((result, overflow)) = int::with_overflow(intrinsic, width, left, right)
    {
        return Some(Constant::aggregate(types, ty, vec![from_bits(from, result), Constant::bool(overflow)]));
    }
    ty.scalar_bits().filter(|&bits| bits <= 128)?;
    let result = match op {
        Op::Cast(CastOp::AddrSpaceCast) => return None,
        Op::Cast(CastOp::SExt) => int::signed(width, left) as u128,
        Op::Cast(CastOp::Trunc | CastOp::ZExt | CastOp::Bitcast) => left,
        Op::Cast(CastOp::PtrToInt | CastOp::PtrToAddr | CastOp::IntToPtr) => left,
        _ if from.is_float() || ty.is_float() => float::evaluate(op, from, ty, left, right)?,
        Op::Binary(op) => int::binary(op, width, left, right)?,
        Op::ICmp(predicate) => predicate.holds(int::order(predicate.is_signed(), width, left, right)).into(),
        Op::Intrinsic(intrinsic) => int::intrinsic(intrinsic, width, values)?,
        _ => return None,
    };
    Some(from_bits(ty, result))
}

/// Longer vectors and arrays are not worth building member by member.
const MOST_MEMBERS: u64 = 64;

fn lanewise(types: &Types, op: Op, ty: Type, operands: &[&Constant]) -> Option<Constant> {
    let count = types.member_count(ty).filter(|&count| count <= MOST_MEMBERS)?;
    let lanes = (0..count).map(|lane| {
        let lanes: SmallVec<[_; 3]> =
            operands.iter().map(|operand| operand.member(types, lane)).collect::<Option<_>>()?;
        evaluate(types, op, types.lane_type(ty), &lanes.iter().collect::<SmallVec<[_; 3]>>())
    });
    Some(Constant::aggregate(types, ty, lanes.collect::<Option<_>>()?))
}

fn insert(types: &Types, whole: &Constant, part: &Constant, path: &[&Constant]) -> Option<Constant> {
    let Some((index, rest)) = path.split_first() else { return Some(part.clone()) };
    let count = types.member_count(whole.ty).filter(|&count| count <= MOST_MEMBERS)?;
    let mut members: Vec<_> = (0..count).map(|at| whole.member(types, at)).collect::<Option<_>>()?;
    let member = members.get_mut(index.as_u64()? as usize)?;
    *member = insert(types, member, part, rest)?;
    Some(Constant::aggregate(types, whole.ty, members))
}

/// The bits of a scalar of up to 128 bits.
fn bits(constant: &Constant) -> Option<u128> {
    let fits = || constant.ty.scalar_bits().is_some_and(|width| width <= 128);
    match &constant.kind {
        ConstantKind::Bits(bits) => Some((*bits).into()),
        ConstantKind::WideBits(bits) if fits() => u128::try_from(&**bits).ok(),
        ConstantKind::Undef | ConstantKind::Poison if fits() => Some(0),
        _ => None,
    }
}

fn from_bits(ty: Type, bits: u128) -> Constant {
    match ty.scalar_bits() {
        Some(..=64) => Constant::bits(ty, bits as u64),
        _ => Constant::wide_bits(ty, bits.into()),
    }
}
