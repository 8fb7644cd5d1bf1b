//! How a value of any type is held in registers: as a list of *parts*.
//!
//! | Type | Parts |
//! |---|---|
//! | `float`, `double` | one of that type |
//! | an integer of up to 128 bits, a pointer | the least integer register that holds it, zero-extended |
//! | any other floating-point type | as the integer of its width |
//! | a wider integer | 64-bit *limbs* from the lowest, the last zero-extended |
//! | a vector of lanes that SIMD registers have | 128-bit *chunks*, the last padded with anything |
//! | a vector of `i1`, a *mask* | likewise, in lanes that are all ones or all zeroes |
//! | any other vector, an array, a struct | the parts of each member |

use cranelift_codegen::ir::{Type as Register, types};
use jit_host_ir::fold::{self, GepTerm};
use jit_host_ir::{Body, Type, Types, Value};
use smallvec::SmallVec;

/// No value may have more parts, or more lanes.
pub(crate) const MOST_PARTS: usize = 4096;

pub(crate) const LIMB_BITS: u32 = 64;
const CHUNK_BITS: u32 = 128;

/// One register's share of a value.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Part {
    pub register: Register,
    /// The scalar or the vector that it is, or is a piece of.
    pub ty: Type,
    /// Where it lies in memory, if the whole [is addressable](is_addressable).
    pub offset: u32,
    /// How many of the register's low bits count.
    pub bits: u32,
}

pub(crate) type Parts = SmallVec<[Part; 2]>;

/// The register of a scalar that has just one part.
#[inline]
pub(crate) fn register(ty: Type) -> Option<Register> {
    match ty {
        Type::PTR | Type::I64 => Some(types::I64),
        Type::I32 => Some(types::I32),
        Type::F64 => Some(types::F64),
        Type::F32 => Some(types::F32),
        _ => integer_register(ty.scalar_bits()?),
    }
}

#[inline]
pub(crate) fn integer_register(bits: u32) -> Option<Register> {
    Register::int(u16::try_from(bits.max(8).next_power_of_two()).ok()?)
}

/// A vector that lives in SIMD registers.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Simd {
    pub chunk: Register,
    pub lanes: u32,
    pub is_mask: bool,
}

impl Simd {
    pub fn of(types: &Types, ty: Type) -> Option<Self> {
        let (lane, lanes) = types.lanes(ty).filter(|&(_, lanes)| lanes > 1)?;
        let register = match lane {
            // A mask's lanes are as wide as those of the likeliest comparison to have made it.
            Type::I1 => integer_register(CHUNK_BITS / lanes.checked_next_power_of_two()?)?,
            Type::I8 | Type::I16 | Type::I32 | Type::I64 | Type::F32 | Type::F64 => register(lane)?,
            _ if lane.is_pointer() && !lane.is_short_pointer() => types::I64,
            _ => return None,
        };
        Some(Self { chunk: chunk_of(register), lanes, is_mask: lane == Type::I1 })
    }

    pub fn chunks(self) -> u32 {
        self.lanes.div_ceil(self.chunk.lane_count())
    }
}

/// The SIMD register type with such lanes.
pub(crate) fn chunk_of(lane: Register) -> Register {
    lane.by(CHUNK_BITS / lane.bits()).expect("a lane is at most half a chunk")
}

/// The parts of a type that [fits](fits).
#[inline]
pub(crate) fn parts(types: &Types, ty: Type) -> Parts {
    let mut parts = Parts::new();
    collect(types, ty, 0, &mut parts);
    parts
}

fn collect(types: &Types, ty: Type, offset: u32, parts: &mut Parts) {
    let mut split = |register: Register, bits: u32| {
        let starts = (0..bits).step_by(register.bits() as usize);
        parts.extend(starts.map(|start| Part {
            register,
            ty,
            offset: offset + start / 8,
            bits: register.bits().min(bits - start),
        }));
    };
    if let Some(bits) = ty.scalar_bits() {
        split(register(ty).unwrap_or(types::I64), bits);
    } else if let Some(simd) = Simd::of(types, ty) {
        split(simd.chunk, simd.lanes * simd.chunk.lane_bits());
    } else if size(types, ty) != 0 {
        for (member, at) in members(types, ty) {
            collect(types, member, offset + at as u32, parts);
        }
    }
}

/// The scalars and the vectors in a value, each with its offset in memory.
pub(crate) fn leaves(types: &Types, ty: Type) -> SmallVec<[(Type, u32); 2]> {
    if size(types, ty) == 0 {
        return SmallVec::new();
    }
    if !ty.is_aggregate() {
        return smallvec::smallvec![(ty, 0)];
    }
    let within = |(member, at)| {
        leaves(types, member).into_iter().map(move |(leaf, offset)| (leaf, at as u32 + offset))
    };
    members(types, ty).flat_map(within).collect()
}

/// The type and the offset of each member of an aggregate, or of a vector whose lanes are whole bytes.
pub(crate) fn members(types: &Types, ty: Type) -> impl Iterator<Item = (Type, u64)> {
    let fields = types.field_offsets(ty);
    (0..types.member_count(ty).unwrap_or(0)).map_while(move |index| {
        let member = types.member(ty, index)?;
        let layout = types.layout(member)?;
        let stride = if ty.is_vector() { layout.store_size } else { layout.size };
        Some((member, fields.get(index as usize).copied().unwrap_or(index * stride)))
    })
}

/// The distance between two array elements of this type, and 0 if it has no size.
pub(crate) fn size(types: &Types, ty: Type) -> u64 {
    types.layout(ty).map_or(0, |layout| layout.size)
}

/// What a `getelementptr` with these indices adds to its base, if that is known and leaves room for more.
pub(crate) fn constant_offset(types: &Types, body: &Body, element: Type, indices: &[Value]) -> Option<i32> {
    let mut sum = 0i64;
    match (element, indices) {
        (Type::I8, &[bytes]) => sum = body.as_i64(bytes)?,
        _ => fold::gep_terms(types, element, indices.iter().map(|&index| body.as_i64(index)), |term| {
            let GepTerm::Bytes(bytes) = term else { return None };
            sum = sum.wrapping_add(bytes);
            Some(())
        })?,
    }
    (sum.unsigned_abs() < 1 << 28).then_some(sum as i32)
}

/// Is the type small enough to be a value?
#[inline]
pub(crate) fn fits(types: &Types, ty: Type) -> bool {
    let is_small = || {
        size(types, ty) <= 16 * MOST_PARTS as u64
            && has_few_lanes(types, ty)
            && parts(types, ty).len() <= MOST_PARTS
    };
    ty == Type::VOID || register(ty).is_some() || is_small()
}

fn has_few_lanes(types: &Types, ty: Type) -> bool {
    types.lanes(ty).is_none_or(|(_, lanes)| lanes as usize <= MOST_PARTS)
}

/// Does each part lie in bytes of its own in memory? Not so in a vector whose lanes are packed bits.
pub(crate) fn is_addressable(types: &Types, ty: Type) -> bool {
    match types.lanes(ty) {
        Some((lane, _)) => lane.scalar_bits().is_some_and(|bits| bits % 8 == 0),
        None => size(types, ty) == 0 || members(types, ty).all(|(member, _)| is_addressable(types, member)),
    }
}

/// Where among the parts of an aggregate those of one member start, and the type of that member.
pub(crate) fn member_parts(types: &Types, ty: Type, index: u64) -> Option<(usize, Type)> {
    let count = |ty| if register(ty).is_some() { 1 } else { parts(types, ty).len() };
    let member = types.member(ty, index)?;
    let first = match types.field_offsets(ty) {
        [] => count(member) * index as usize,
        _ => members(types, ty).take(index as usize).map(|(field, _)| count(field)).sum(),
    };
    Some((first, member))
}
