//! How LLVM passes a vector: in NEON's registers of 64 and 128 bits, whatever else the processor has.

use jit_host_ir::{Function, Type, Types};

use super::Form;
use crate::parts::LIMB_BITS;

/// The widest vector registers that a function uses, which are the same for all.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Widest;

impl Form {
    pub fn of(types: &Types, ty: Type, _widest: Widest) -> Self {
        let Some((lane, lanes)) = types.lanes(ty) else { return Self::ByLane };
        let (bits, slots) = (lane.scalar_bits().unwrap_or(0), lanes.next_power_of_two());
        let filling_one = |stride: u32| {
            let register_bytes = slots * stride / 8;
            matches!(register_bytes, 8 | 16).then_some(Self::Packed { stride, register_bytes })
        };
        let is_machine_lane = matches!(bits, 8 | 16 | 32 | 64);
        let packed = match (is_machine_lane, lanes == slots) {
            (true, _) if lanes == 1 && lane.is_float() => None,
            (true, true) if slots * bits >= 128 => Some(Self::Packed { stride: bits, register_bytes: 16 }),
            // A few floats, or one integer, get more lanes. Several integers get wider ones.
            (true, true) if lanes == 1 || lane.is_float() => {
                Some(Self::Packed { stride: bits, register_bytes: 8 })
            }
            (true, false) if bits == 64 && !lane.is_float() => Some(Self::AsDoubles),
            (true, false) => filling_one(bits),
            (_, true) if lanes > 1 && !lane.is_float() => {
                [8, 16, 32, 64].into_iter().filter(|&to| to >= bits).find_map(filling_one)
            }
            _ => None,
        };
        let limbs = bits.div_ceil(LIMB_BITS);
        packed.unwrap_or(if limbs.is_power_of_two() { Self::ByLane } else { Self::Padded { limbs } })
    }
}

/// Would a function's vectors go in the same registers if it were compiled for the processor of another?
pub fn passes_vectors_alike(_types: &Types, _function: &Function, _other: &Function) -> bool {
    true
}
