//! References in memory that belongs to the frame. Each such `alloca` starts out zeroed, and is a root from then on.

use jit_host_ir::{
    Align, Block, Body, Builder, CastOp, Cfg, Constant, Inst, InstData, Intrinsic, Known, Op, RootedLocal,
    Symbol, Type, Types, Value,
};

use super::list_references;
use super::relocate::Record;
use crate::edit::position_of;
use crate::tiering::insertion_point;

/// The most bytes of one element of such an `alloca`. Each of its references is listed.
const LARGEST_ELEMENT: u64 = 1 << 20;

/// Makes a local of each `byval` parameter that holds references, since the caller's copy is no root. Says whether there were any.
pub(super) fn copy_by_value_parameters(types: &Types, function: &Symbol, body: &mut Body) -> bool {
    let (Some(function), before) = (function.as_function(), body.inst_bound()) else { return false };
    for (attributes, position) in function.attributes.params().iter().zip(0..body.params().len() as u32) {
        let held = attributes.type_of(Known::ByVal).filter(|&ty| types.holds_references(ty));
        let Some((ty, layout)) = held.and_then(|ty| Some((ty, types.layout(ty)?))) else { continue };
        let (param, one, align) =
            (Value::param(position), body.int(Type::I32, 1), attributes.align().unwrap_or(layout.align));
        let local = body.create(InstData::new(Op::Alloca(ty, align), Type::PTR), &[one]);
        body.map_operands(|operand| if operand == param { local.into() } else { operand });
        body.insts_mut(Block::ENTRY).insert(0, local);
        let start = (Block::ENTRY, insertion_point(body, Block::ENTRY));
        Builder::insert_at(types, body, start, |build| {
            let (size, no) =
                (build.int(Type::I64, layout.size as i64), build.constant(Constant::bool(false)));
            build.intrinsic(Intrinsic::MemcpyInline, Type::VOID, &[local.into(), param, size, no]);
        });
    }
    body.inst_bound() > before
}

/// Has the record name each `alloca` that holds references.
pub(super) fn root_locals(
    types: &Types,
    body: &mut Body,
    cfg: &Cfg,
    record: &mut Record,
) -> Result<Vec<RootedLocal>, &'static str> {
    let is_rooted = |inst: Inst| matches!(body[inst].op, Op::Alloca(ty, _) if types.holds_references(ty));
    let in_block =
        |block| body.insts(block).iter().filter(|&&inst| is_rooted(inst)).map(move |&inst| (block, inst));
    let locals: Vec<_> = body.blocks().flat_map(in_block).collect();
    let frees_stack = body.all_insts().any(|inst| body[inst].op == Op::Intrinsic(Intrinsic::StackRestore));
    let mut rooted = Vec::new();
    for (block, local) in locals {
        let (Op::Alloca(mut element, _), count) = (body[local].op, body.operands(local)[0]) else { continue };
        let (is_fixed, mut repeats) = (block == Block::ENTRY && count.is_constant(), 1u64);
        if !is_fixed && (frees_stack || is_in_cycle(body, cfg, block)) {
            return Err("an `alloca` of references that is in a loop, or that `llvm.stackrestore` may free");
        }
        while let Some(&jit_host_ir::TypeKind::Array { element: inner, length }) = types.kind(element) {
            (element, repeats) = (inner, repeats.saturating_mul(length));
        }
        let stride = types.layout(element).map(|layout| layout.size).filter(|&size| size <= LARGEST_ELEMENT);
        let stride = stride.ok_or("an `alloca` of a struct of more than 1 MB that holds references")?;
        let (slot, mut offsets) = (record.reserve(size_of::<[usize; 2]>() as u64), Vec::new());
        list_references(types, element, 0, &mut offsets);

        let start = insertion_point(body, Block::ENTRY);
        let position = if is_fixed { start } else { position_of(body, block, local) + 1 };
        Builder::insert_at(types, body, (block, position), |build| {
            let scaled = |build: &mut Builder<'_>, factor: u64| match build.body.as_u64(count) {
                Some(count) => build.int(Type::I64, count.wrapping_mul(factor) as i64),
                None => {
                    let (count, factor) =
                        (build.resize(CastOp::ZExt, count, Type::I64), build.int(Type::I64, factor as i64));
                    build.mul(count, factor)
                }
            };
            let (elements, bytes) = (scaled(build, repeats), scaled(build, repeats.wrapping_mul(stride)));
            let (zero, no) = (build.int(Type::I8, 0), build.constant(Constant::bool(false)));
            build.intrinsic(Intrinsic::Memset, Type::VOID, &[local.into(), zero, bytes, no]);
            record.store(build, slot, local.into());
            record.store(build, slot + Align::EIGHT.bytes() as u32, elements);
        });
        if !is_fixed {
            Builder::insert_at(types, body, (Block::ENTRY, start), |build| {
                let none = build.int(Type::I64, 0);
                record.store(build, slot + Align::EIGHT.bytes() as u32, none);
            });
        }
        rooted.push(RootedLocal { slot, stride: stride as u32, offsets: offsets.into() });
    }
    Ok(rooted)
}

fn is_in_cycle(body: &Body, cfg: &Cfg, block: Block) -> bool {
    let (mut pending, mut seen) = (cfg.predecessors(block).to_vec(), crate::table::per_block(body, false));
    while let Some(next) = pending.pop() {
        if !std::mem::replace(&mut seen[next], true) {
            pending.extend(cfg.predecessors(next));
        }
    }
    seen[block]
}
