//! Keeps the usual case of a dear operation out of a call.
//!
//! - `sqrt` of a number is one instruction. Only a negative one needs the library, which sets `errno`.
//! - A small dynamic `alloca` that runs once in a call fits in the frame. Only a large one has the back
//!   end move the stack pointer.

use jit_host_ir::{
    Attribute, AttributeValue, Attributes, Block, Body, Builder, Constant, Details, FloatPredicate, Inst,
    InstData, IntPredicate, Intrinsic, Known, Op, Type, Value,
};

use crate::Program;
use crate::analysis::library_function;
use crate::edit::add_fast_path;
use crate::table::per_block;

/// The room in the frame for each dynamic `alloca`, and how many get it.
const ROOM_BYTES: u64 = 512;
const MOST_ROOMS: usize = 2;

/// Adds the fast paths, in blocks that run.
pub fn add_shortcuts(program: &dyn Program, body: &mut Body) {
    let (types, mut rooms) = (program.module().types(), Vec::new());
    let mut tries = 0..MOST_ROOMS;
    for block in body.blocks() {
        if body.frequency(block) == Some(0.0) {
            continue;
        }
        // Splitting from the end leaves the earlier instructions where they are.
        for position in (0..body.insts(block).len()).rev() {
            let inst = body.insts(block)[position];
            match body[inst].op {
                Op::Call(_) if is_square_root(program, body, inst) => {
                    square_root(&mut Builder::at(types, body, block), inst)
                }
                // A split entry block would make its later allocas dynamic.
                Op::Alloca(..)
                    if !body.operands(inst)[0].is_constant()
                        && !body.insts(block)[position + 1..].iter().any(|&later| is_alloca(body, later))
                        && tries.next().is_some()
                        && !is_in_cycle(body, block) =>
                {
                    rooms.extend(small_alloca(&mut Builder::at(types, body, block), inst))
                }
                _ => {}
            }
        }
    }
    body.insts_mut(Block::ENTRY).splice(..0, rooms);
}

fn is_square_root(program: &dyn Program, body: &Body, call: Inst) -> bool {
    let ty = body[call].ty;
    matches!(ty, Type::F32 | Type::F64)
        && matches!(body.arguments(call), &[argument] if body.type_of(argument) == ty)
        && library_function(program, body, call)
            .is_some_and(|name| name == if ty == Type::F32 { "sqrtf" } else { "sqrt" })
}

fn square_root(build: &mut Builder<'_>, call: Inst) {
    let (ty, argument) = (build.body[call].ty, build.body.arguments(call)[0]);
    let zero = build.constant(Constant::zero(ty));
    promise_only_errno(build.body, call);
    add_fast_path(
        build,
        call,
        1.0,
        |build| build.fcmp(FloatPredicate::Oge, argument, zero),
        |build| build.inst(Op::Intrinsic(Intrinsic::Sqrt), ty, &[argument]).into(),
    );
}

/// Says that a call returns, and writes `errno` at most. Front ends leave it to the optimizer to know this of the
/// C library.
fn promise_only_errno(body: &mut Body, call: Inst) {
    let details = body.details(call);
    let (old, promises) = (&details.attributes, [Known::NoUnwind, Known::WillReturn]);
    let missing = promises.into_iter().filter(|&promise| !old.function().has(promise));
    let memory = Attribute::new(Known::Memory, AttributeValue::Arguments("errnomem: write".into()));
    let added = missing.map(Attribute::from).chain((!old.function().has(Known::Memory)).then_some(memory));
    let function = old.function().iter().cloned().chain(added).collect();
    let attributes = Attributes::new(function, old.result().clone(), old.params().iter().cloned());
    body[call].details = body.add_details(Details { attributes, ..details.clone() });
}

fn is_alloca(body: &Body, inst: Inst) -> bool {
    matches!(body[inst].op, Op::Alloca(..))
}

/// Returns the `alloca` of the room, which is in no block yet.
fn small_alloca(build: &mut Builder<'_>, alloca: Inst) -> Option<Inst> {
    let (data, count) = (build.body[alloca], build.body.operands(alloca)[0]);
    let Op::Alloca(element, _) = data.op else { return None };
    let ty = Some(build.body.type_of(count)).filter(|&ty| matches!(ty, Type::I32 | Type::I64))?;
    let most = ROOM_BYTES.checked_div(build.types.layout(element)?.size).filter(|&most| most > 0)?;
    let most = build.int(ty, most as i64);
    let room = build.body.create(InstData::new(data.op, data.ty), &[most]);
    add_fast_path(
        build,
        alloca,
        0.99,
        |build| build.icmp(IntPredicate::Ule, count, most),
        |_| Value::from(room),
    );
    Some(room)
}

fn is_in_cycle(body: &Body, start: Block) -> bool {
    let (mut seen, mut pending) = (per_block(body, false), vec![start]);
    while let Some(block) = pending.pop() {
        pending.extend(body.successors(block).filter(|&next| !std::mem::replace(&mut seen[next], true)));
    }
    seen[start]
}
