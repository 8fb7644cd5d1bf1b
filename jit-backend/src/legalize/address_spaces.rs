//! Rewrites the pointers that are not plain addresses: those that count from a segment's base, and those of 32 bits.
//! Afterwards such a one is only held, compared and converted, as an integer would be.

use jit_host_ir::{
    Body, Builder, CastOp, Constant, Effects, Inst, InstData, Intrinsic, Op, Type, Types, Value,
};

use crate::host::segments::base_routine;
use crate::support_table::SIGNED_SHORT_SPACE;

/// Is it such a pointer, or a vector of such?
#[inline]
pub(super) fn is_unusual(types: &Types, ty: Type) -> bool {
    ty != Type::PTR && !ty.is_int() && (routine_for(types, ty).is_some() || is_short(types, ty))
}

fn routine_for(types: &Types, ty: Type) -> Option<*const ()> {
    base_routine(types.lane_type(ty).address_space()?)
}

fn is_short(types: &Types, ty: Type) -> bool {
    types.lane_type(ty).is_short_pointer()
}

pub(super) fn flatten(types: &Types, body: &mut Body) {
    for block in body.blocks() {
        for inst in body.take_insts(block) {
            for position in 0..body.operands(inst).len() {
                let pointer = body.operands(inst)[position];
                if is_unusual(types, body.type_of(pointer)) && is_address(body, inst, position) {
                    body.operands_mut(inst)[position] = flat(&mut Builder::at(types, body, block), pointer);
                }
            }
            if let InstData { op: op @ (Op::Gep(_) | Op::Cast(CastOp::AddrSpaceCast)), ty, .. } = body[inst]
                && let mut operands = body.operands(inst).to_vec()
                && (is_short(types, ty) || is_short(types, body.type_of(operands[0])))
            {
                let mut build = Builder::at(types, body, block);
                let mut address = widened(&mut build, operands[0]);
                if let Op::Gep(_) = op {
                    operands[0] = as_lanes_of(&mut build, CastOp::IntToPtr, address, Type::PTR);
                    let sum = build.inst(op, types.with_lane_type(ty, Type::PTR), &operands);
                    address = as_lanes_of(&mut build, CastOp::PtrToInt, sum.into(), Type::I64);
                }
                body.replace(inst, InstData::new(Op::Cast(CastOp::IntToPtr), ty), &[address]);
            }
            body.append(block, inst);
        }
    }
}

fn is_address(body: &Body, inst: Inst, position: usize) -> bool {
    match body[inst].op {
        Op::Load(_) | Op::CmpXchg(..) | Op::AtomicRmw(..) | Op::VaArg => position == 0,
        Op::Call(_) | Op::Invoke(_) => {
            position == 0 && body.type_of(body.operands(inst)[0]).is_short_pointer()
        }
        Op::Store(_) | Op::Intrinsic(Intrinsic::MaskedStore | Intrinsic::MaskedScatter) => position == 1,
        Op::Intrinsic(Intrinsic::Memcpy | Intrinsic::MemcpyInline | Intrinsic::Memmove) => position < 2,
        Op::Intrinsic(_) => position == 0 && body.effects(inst).intersects(Effects::COPY),
        _ => false,
    }
}

/// The base is asked for each time, since any call may change it.
fn flat(build: &mut Builder<'_>, pointer: Value) -> Value {
    let (types, shape, offset) = (build.types, build.body.type_of(pointer), widened(build, pointer));
    let Some(routine) = routine_for(types, shape) else {
        return as_lanes_of(build, CastOp::IntToPtr, offset, Type::PTR);
    };
    let routine = build.constant(Constant::bits(Type::PTR, routine as u64));
    let base = build.call_address(types.function(Type::PTR, []), routine, &[]);
    build.inst(Op::Gep(Type::I8), types.with_lane_type(shape, Type::PTR), &[base, offset]).into()
}

/// A pointer's number in 64 bits.
fn widened(build: &mut Builder<'_>, pointer: Value) -> Value {
    if build.types.lane_type(build.body.type_of(pointer)) != Type::pointer(SIGNED_SHORT_SPACE) {
        return as_lanes_of(build, CastOp::PtrToInt, pointer, Type::I64);
    }
    let narrow = as_lanes_of(build, CastOp::PtrToInt, pointer, Type::I32);
    as_lanes_of(build, CastOp::SExt, narrow, Type::I64)
}

fn as_lanes_of(build: &mut Builder<'_>, op: CastOp, value: Value, lane: Type) -> Value {
    let ty = build.types.with_lane_type(build.body.type_of(value), lane);
    build.cast(op, value, ty)
}
