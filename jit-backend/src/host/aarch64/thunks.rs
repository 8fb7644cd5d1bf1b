//! The machine code of each [route](abi::Route) between Cranelift's conventions and the others.

use cranelift_codegen::gimli::AArch64;
use jit_host_ir::AttributeSet;

use super::CODE_GRANULE;
use super::abi::{self, Assignment, Piece, Place, Register, image, set_of};
use super::frames::CALLEE_SAVED;
use super::instructions::Direction::{self, IntoRegisters, OutOfRegisters};
use super::instructions::*;
use crate::host::SavedRegisters;

/// `prfm pldl1keep, [x0]; ret`
pub(crate) const PREFETCH: [u8; 8] = (0xf980_0000 | (RET as u64) << 32).to_le_bytes();

/// Goes in front of a function, and falls into it with each ferried register in its seat.
pub(crate) fn ferry_in(ferries: &[(Register, Place)]) -> Vec<u8> {
    bytes(ferry(ferries, OutOfRegisters))
}

/// Is called in place of the callee, whose address is among the ferried registers.
pub(crate) fn ferry_out(ferries: &[(Register, Place)], _call: &Assignment) -> Vec<u8> {
    bytes(ferry(ferries, IntoRegisters).chain([jump(TARGET)]))
}

fn ferry(ferries: &[(Register, Place)], direction: Direction) -> impl Iterator<Item = u32> {
    ferries.iter().map(move |&(register, seat)| match (seat, direction) {
        (Place::General(seat), IntoRegisters) => copy(register, seat),
        (Place::General(seat), OutOfRegisters) => copy(seat, register),
        (Place::Vector(seat), _) => copy_double(register, seat, direction == IntoRegisters),
        _ => unreachable!("a seat is a register"),
    })
}

/// Goes in front of a function, which it calls without arguments: the function finds the image at the frame
/// pointer that it saves. One that `makes_tail_calls` returns 0, or else the address to go on at with the arguments
/// that it has left in the image.
pub(crate) fn frame_in(own: &Assignment, _attributes: &AttributeSet, makes_tail_calls: bool) -> Vec<u8> {
    let kept = Registers { general: set_of(own.rules.keeps), vectors: own.rules.keeps_vectors };
    let mut arguments = Registers::arguments(own).with(kept);
    if own.is_variadic {
        arguments = arguments.with(Registers {
            general: set_of(&abi::C_ARGUMENTS),
            vectors: (1 << abi::VECTOR_ARGUMENTS) - 1,
        });
    }
    let results = Registers::results(own).with(kept);
    let vectors = u32::BITS - arguments.with(results).vectors.leading_zeros();

    let mut before = [&OPEN_FRAME[..], &[add(SP, SP, -image::depth(vectors))]].concat();
    before.extend(arguments.transfer(FP, OutOfRegisters));
    let mut after: Vec<u32> = results.transfer(FP, IntoRegisters).chain(CLOSE_FRAME).chain([RET]).collect();
    if makes_tail_calls {
        after.insert(0, branch_unless_zero(0, after.len() as i64 + 1));
        after.push(copy(TARGET, 0));
        after.extend(arguments.transfer(FP, IntoRegisters).chain(CLOSE_FRAME).chain([jump(TARGET)]));
    }
    let length = (before.len() + 1 + after.len()).next_multiple_of(CODE_GRANULE / 4);
    let mut code = [&before, &[call_ahead(length - before.len())][..], &after].concat();
    code.resize(length, 0);
    bytes(code)
}

/// Where [`frame_out`] saves registers for its caller: all of them, so that the callee may change any.
pub(crate) fn saved_by_frame_out() -> SavedRegisters {
    SavedRegisters::at_words(std::array::from_fn(|index| index as u32 + 1))
}

/// Is called with the address of an image and that of the callee, and leaves the results in the image.
pub(crate) fn frame_out(call_made: &Assignment) -> Vec<u8> {
    const IMAGE: i32 = -8 * (CALLEE_SAVED.len() as i32 + 2);
    let saved = |direction| {
        saved_by_frame_out().places().map(move |(register, below)| {
            let data = register
                .0
                .checked_sub(AArch64::V0.0)
                .map_or(Data::General(register.0 as Register), |vector| Data::Double(vector as Register));
            transfer(direction, data, FP, -below)
        })
    };
    let mut code = [&OPEN_FRAME[..], &[add(SP, SP, IMAGE)]].concat();
    code.extend(saved(OutOfRegisters));
    code.extend([transfer(OutOfRegisters, Data::General(0), FP, IMAGE), copy(TARGET, 1)]);
    if call_made.stack_bytes != 0 {
        /// `ldr q0, [x1, x2]; str q0, [sp, #-16]!`
        const PUSH_CHUNK: [u32; 2] = [0x3ce2_6820, 0x3c9f_0fe0];
        code.push(add(1, 0, abi::STACK_ARGUMENTS));
        code.extend(set(2, call_made.stack_bytes.next_multiple_of(16).into()));
        code.extend([add(2, 2, -16), PUSH_CHUNK[0], PUSH_CHUNK[1], branch_unless_zero(2, -3)]);
    }
    code.extend(Registers::arguments(call_made).transfer(0, IntoRegisters));
    code.extend([call(TARGET), transfer(IntoRegisters, Data::General(TARGET), FP, IMAGE)]);
    code.extend(Registers::results(call_made).transfer(TARGET, OutOfRegisters));
    bytes(code.into_iter().chain(saved(IntoRegisters)).chain(CLOSE_FRAME).chain([RET]))
}

/// A bit for each of some registers.
#[derive(Clone, Copy)]
struct Registers {
    general: u32,
    vectors: u32,
}

impl Registers {
    fn arguments(call: &Assignment) -> Self {
        Self::of(&call.pieces, call.result_address.as_slice())
    }

    fn results(call: &Assignment) -> Self {
        Self::of(&call.results, call.error.map(|_| abi::SWIFT_ERROR).as_slice())
    }

    fn of(pieces: &[Piece], others: &[Register]) -> Self {
        let mut all = Self { general: set_of(others), vectors: 0 };
        for piece in pieces {
            match piece.place {
                Place::General(register) => all.general |= 1 << register,
                Place::Vector(register) => all.vectors |= 1 << register,
                _ => {}
            }
        }
        all
    }

    fn with(self, other: Self) -> Self {
        Self { general: self.general | other.general, vectors: self.vectors | other.vectors }
    }

    /// Between the registers and the image at `base`, which may be among them.
    fn transfer(self, base: Register, direction: Direction) -> impl Iterator<Item = u32> {
        let (depth, members) =
            (image::depth(u32::BITS), |set: u32| (0..32).filter(move |register| set >> register & 1 != 0));
        let general =
            members(self.general).map(|register| (Data::General(register), Place::General(register)));
        let vectors = members(self.vectors).map(|register| (Data::Vector(register), Place::Vector(register)));
        let each = general
            .chain(vectors)
            .map(move |(data, place)| transfer(direction, data, SCRATCH, depth + image::offset(place)));
        [add(SCRATCH, base, -depth)].into_iter().chain(each)
    }
}
