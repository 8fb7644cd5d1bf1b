//! Turns each address that counts from a segment's base into an ordinary one, where memory is reached through it.

use jit_host_ir::{Body, Builder, CastOp, Constant, Effects, Inst, Intrinsic, Op, Type, Types, Value};

use crate::host::segments::base_routine;

/// Is it a pointer that counts from a segment's base, or a vector of such?
#[inline]
pub(super) fn is_relative(types: &Types, ty: Type) -> bool {
    ty != Type::PTR && !ty.is_int() && routine_for(types, ty).is_some()
}

fn routine_for(types: &Types, ty: Type) -> Option<*const ()> {
    base_routine(types.lane_type(ty).address_space()?)
}

pub(super) fn add_bases(types: &Types, body: &mut Body) {
    for block in body.blocks() {
        for inst in body.take_insts(block) {
            for position in 0..body.operands(inst).len() {
                let pointer = body.operands(inst)[position];
                if let Some(routine) =
                    routine_for(types, body.type_of(pointer)).filter(|_| is_address(body, inst, position))
                {
                    body.operands_mut(inst)[position] =
                        flat(&mut Builder::at(types, body, block), pointer, routine);
                }
            }
            body.append(block, inst);
        }
    }
}

fn is_address(body: &Body, inst: Inst, position: usize) -> bool {
    match body[inst].op {
        Op::Load(_) | Op::CmpXchg(..) | Op::AtomicRmw(..) | Op::VaArg => position == 0,
        Op::Store(_) | Op::Intrinsic(Intrinsic::MaskedStore | Intrinsic::MaskedScatter) => position == 1,
        Op::Intrinsic(Intrinsic::Memcpy | Intrinsic::MemcpyInline | Intrinsic::Memmove) => position < 2,
        Op::Intrinsic(_) => position == 0 && body.effects(inst).intersects(Effects::COPY),
        _ => false,
    }
}

/// The base is asked for each time, since any call may change it.
fn flat(build: &mut Builder<'_>, pointer: Value, routine: *const ()) -> Value {
    let (types, shape) = (build.types, build.body.type_of(pointer));
    let routine = build.constant(Constant::bits(Type::PTR, routine as u64));
    let base = build.call_address(types.function(Type::PTR, []), routine, &[]);
    let offset = build.cast(CastOp::PtrToInt, pointer, types.with_lane_type(shape, Type::I64));
    build.inst(Op::Gep(Type::I8), types.with_lane_type(shape, Type::PTR), &[base, offset]).into()
}
