//! Turns each address that counts from a segment's base into an ordinary one, where memory is reached through it.

use std::borrow::Cow;

use jit_host_ir::{Body, Builder, CastOp, Constant, Effects, Inst, Intrinsic, Op, Type, Types, Value};

use crate::host::segments::base_routine;

pub(super) fn add_bases(types: &Types, body: &mut Cow<Body>) {
    let routine = |ty: Type| base_routine(types.lane_type(ty).address_space()?);
    let constants = body.constants().iter().map(|constant| constant.ty);
    let mut all =
        body.all_insts().map(|inst| body[inst].ty).chain(constants).chain(body.params().iter().copied());
    if !all.any(|ty| ty != Type::PTR && routine(ty).is_some()) {
        return;
    }
    drop(all);
    let body = body.to_mut();
    for block in body.blocks() {
        for inst in body.take_insts(block) {
            for position in 0..body.operands(inst).len() {
                let pointer = body.operands(inst)[position];
                if let Some(routine) =
                    routine(body.type_of(pointer)).filter(|_| is_address(body, inst, position))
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
