//! What passes may assume of the processor.

use jit_host_ir::{BinaryOp, Body, CastOp, Constant, Inst, Intrinsic, Op, Type, Types, VectorUnit};
use rustc_hash::FxHashSet;

use crate::edit::bits_of;

/// What the code is for.
#[derive(Clone, Copy, Debug, Default)]
pub struct Target {
    /// The processor's vector instructions.
    pub vectors: VectorUnit,
    /// Whether loops will get polls, at which they can be interrupted.
    pub has_polls: bool,
}

/// What it costs to take a lane out of a vector, work on it and put it back.
const BY_LANE: u32 = 4;

impl Target {
    pub(crate) fn can_mask(&self, lane: Type) -> bool {
        self.vectors.masked_bits.is_some_and(|least| lane.scalar_bits() >= Some(least))
    }

    /// About how many simple instructions one takes the time of, on scalars or on vectors.
    pub(crate) fn cost(&self, types: &Types, body: &Body, inst: Inst) -> u32 {
        use BinaryOp::*;
        use Intrinsic::*;
        let (op, operands) = (body[inst].op, body.operands(inst));
        let first = operands.first().map_or(Type::VOID, |&first| body.type_of(first));
        let is_wider = first.is_vector() && bits_of(types, first) > bits_of(types, body[inst].ty);
        let widest = if is_wider { first } else { body[inst].ty };
        let Some((lane, lanes)) = types.lanes(widest).or_else(|| types.lanes(first)) else {
            return scalar_cost(body, inst);
        };
        let (registers, bits) = (bits_of(types, widest).div_ceil(self.vectors.bits), bits_of(types, lane));
        let (by_lane, is_short_of_64) = (BY_LANE * lanes, bits == 64 && !self.vectors.has_all_for_64_bits);
        let registers =
            if op == Op::ShuffleVector { self.permutations(types, body, inst) } else { registers };
        let each = match op {
            Op::Cast(CastOp::Bitcast) | Op::Phi | Op::Freeze => 0,
            Op::ExtractElement | Op::InsertElement => return 1,
            Op::ShuffleVector if bits < 32 && !self.vectors.has_all_for_64_bits => 3,
            Op::ShuffleVector | Op::Cast(CastOp::Trunc) if !self.vectors.has_all_for_64_bits => 2,
            Op::Intrinsic(MaskedLoad | MaskedStore) if !self.can_mask(lane) => return by_lane,
            Op::Cast(CastOp::SiToFp | CastOp::UiToFp)
                if is_short_of_64 && bits_of(types, types.lane_type(first)) == 64 =>
            {
                return by_lane;
            }
            Op::Cast(CastOp::FpToUi) | Op::Intrinsic(Ctlz | FpToUiSat)
                if !self.vectors.has_all_for_64_bits =>
            {
                return by_lane;
            }
            Op::Cast(CastOp::FpToSi) | Op::Intrinsic(FpToSiSat)
                if is_short_of_64 && types.lane_type(body[inst].ty) == Type::I64 =>
            {
                return by_lane;
            }
            Op::Binary(Shl | LShr | AShr) | Op::Intrinsic(Ctpop | Bswap)
                if !operands[operands.len() - 1].is_constant() && !self.vectors.shifts_each_lane =>
            {
                return by_lane;
            }
            Op::Intrinsic(Cttz | BitReverse) if !self.vectors.shifts_each_lane => return by_lane,
            Op::Intrinsic(Cttz | Round) => 6,
            Op::Intrinsic(BitReverse) => 16,
            Op::Intrinsic(Fma) if self.vectors.fuses.is_none() => return 4 * by_lane,
            Op::Binary(Mul) if is_short_of_64 => 4,
            Op::Binary(AShr) | Op::Intrinsic(SMin | SMax | UMin | UMax | Abs) if is_short_of_64 => 3,
            Op::Binary(op) if op.is_division() => 10,
            Op::Binary(FDiv) | Op::Intrinsic(Sqrt) => 8,
            Op::Intrinsic(MinNum | MaxNum | CopySign | Ctpop | Fshl | Fshr | SCmp | UCmp) => 3,
            Op::Intrinsic(Minimum | Maximum | FpToSiSat | FpToUiSat) => 8,
            _ => 1,
        };
        each * registers
    }

    /// How many instructions a shuffle takes, if each makes one register out of two.
    fn permutations(&self, types: &Types, body: &Body, shuffle: Inst) -> u32 {
        let &[first, _, picks] = body.operands(shuffle) else { return 1 };
        let Some(((lane, lanes), picks)) = types.lanes(body.type_of(first)).zip(body.as_constant(picks))
        else {
            return 1;
        };
        let (lanes, per_register) =
            (u64::from(lanes), u64::from(self.vectors.bits / bits_of(types, lane).max(8)));
        let of_register = |picks: &[Constant]| {
            let picks = || picks.iter().filter_map(Constant::as_u64);
            let sources: FxHashSet<_> =
                picks().map(|pick| (pick / lanes, pick % lanes / per_register)).collect();
            let moves = picks().zip(0..).any(|(pick, at)| pick % lanes % per_register != at);
            (sources.len().saturating_sub(1) as u32).max(moves.into())
        };
        // A splat has no parts.
        picks
            .parts()
            .chunks(per_register as usize)
            .map(of_register)
            .sum::<u32>()
            .max(picks.parts().is_empty().into())
    }
}

fn scalar_cost(body: &Body, inst: Inst) -> u32 {
    use Intrinsic::*;
    match body[inst].op {
        Op::Phi
        | Op::Jump
        | Op::Branch
        | Op::Gep(_)
        | Op::Freeze
        | Op::Cast(CastOp::ZExt | CastOp::Trunc) => 0,
        Op::Binary(op) if op.is_division() => 4,
        Op::Intrinsic(BitReverse | Round) => 16,
        Op::Binary(BinaryOp::FDiv) | Op::Intrinsic(Sqrt | Minimum | Maximum | FpToSiSat | FpToUiSat) => 8,
        Op::Intrinsic(MinNum | MaxNum | CopySign) | Op::Cast(CastOp::FpToSi | CastOp::FpToUi) => 3,
        Op::Select | Op::Intrinsic(SMin | SMax | UMin | UMax | Abs) => 2,
        _ => 1,
    }
}
