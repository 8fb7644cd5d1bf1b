//! Integer operations of up to 128 bits. Operands are zero-extended, and the caller cuts results to width.

use std::cmp::Ordering;

use crate::{BinaryOp, Intrinsic};

pub(super) fn signed(width: u32, bits: u128) -> i128 {
    (bits << (128 - width)) as i128 >> (128 - width)
}

pub(super) fn order(is_signed: bool, width: u32, left: u128, right: u128) -> Ordering {
    if is_signed { signed(width, left).cmp(&signed(width, right)) } else { left.cmp(&right) }
}

fn mask(width: u32) -> u128 {
    u128::MAX >> (128 - width)
}

pub(super) fn binary(op: BinaryOp, width: u32, left: u128, right: u128) -> Option<u128> {
    use BinaryOp::*;
    Some(match op {
        Add => left.wrapping_add(right),
        Sub => left.wrapping_sub(right),
        Mul => left.wrapping_mul(right),
        UDiv => left.checked_div(right)?,
        URem => left.checked_rem(right)?,
        SDiv | SRem if left == 1 << (width - 1) && right == mask(width) => return None,
        SDiv => signed(width, left).checked_div(signed(width, right))? as u128,
        SRem => signed(width, left).checked_rem(signed(width, right))? as u128,
        Shl | LShr | AShr if right >= width.into() => return None,
        Shl => left << right,
        LShr => left >> right,
        AShr => (signed(width, left) >> right) as u128,
        And => left & right,
        Or => left | right,
        Xor => left ^ right,
        FAdd | FSub | FMul | FDiv | FRem => return None,
    })
}

/// The wrapped result of an `llvm.*.with.overflow` intrinsic, and whether it wrapped.
pub(super) fn with_overflow(
    intrinsic: Intrinsic,
    width: u32,
    left: u128,
    right: u128,
) -> Option<(u128, bool)> {
    use Intrinsic::*;
    let unsigned = |(result, wrapped): (u128, bool)| (result, wrapped || result > mask(width));
    let as_signed = |(result, wrapped): (i128, bool)| {
        (result as u128, wrapped || signed(width, result as u128) != result)
    };
    Some(match intrinsic {
        UAddOverflow => unsigned(left.overflowing_add(right)),
        USubOverflow => unsigned(left.overflowing_sub(right)),
        UMulOverflow => unsigned(left.overflowing_mul(right)),
        SAddOverflow => as_signed(signed(width, left).overflowing_add(signed(width, right))),
        SSubOverflow => as_signed(signed(width, left).overflowing_sub(signed(width, right))),
        SMulOverflow => as_signed(signed(width, left).overflowing_mul(signed(width, right))),
        _ => return None,
    })
}

pub(super) fn intrinsic(intrinsic: Intrinsic, width: u32, [left, right, third]: [u128; 3]) -> Option<u128> {
    use Intrinsic::*;
    let unused = 128 - width;
    let ordered = order(matches!(intrinsic, SMax | SMin | SCmp), width, left, right);
    let amount = (third % u128::from(width)) as u32;
    Some(match intrinsic {
        Abs => signed(width, left).unsigned_abs(),
        SMax | UMax if ordered.is_gt() => left,
        SMin | UMin if ordered.is_lt() => left,
        SMax | UMax | SMin | UMin => right,
        SCmp | UCmp => ordered as i128 as u128,
        Bswap => left.swap_bytes() >> unused,
        BitReverse => left.reverse_bits() >> unused,
        Ctpop => left.count_ones().into(),
        Ctlz => (left.leading_zeros() - unused).into(),
        Cttz => left.trailing_zeros().min(width).into(),
        Fshl => left << amount | right.unbounded_shr(width - amount),
        Fshr => right >> amount | left.unbounded_shl(width - amount),
        UAddSat => left.saturating_add(right).min(mask(width)),
        USubSat => left.saturating_sub(right),
        _ => return None,
    })
}
