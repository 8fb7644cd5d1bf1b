//! Turns a function's tail calls of itself into a loop.

use jit_host_ir::{
    AttributeSet, Block, Body, Builder, Flags, Inst, InstData, Intrinsic, Known, Module, Op, SymbolId, Type,
    Value, ValueKind,
};

use super::inline::matching_callee;
use crate::Program;
use crate::edit::{add_block, last, prune};
use crate::table::per_block;

/// Makes each such call that runs a jump to the start, and says whether there were any.
pub fn loop_tail_calls(program: &mut dyn Program, function: SymbolId, body: &mut Body) -> bool {
    let calls: Vec<(Block, Inst)> = body
        .blocks()
        .filter_map(|block| Some((block, tail_call(program.module(), function, body, block)?)))
        .collect();
    if calls.is_empty() || !can_restart(program.module(), function, body, &calls) {
        return false;
    }
    let Some(definition) = program.definition(function) else { return false };
    let types = program.module().types();

    let start = body.split_block(Block::ENTRY, 0);
    let is_alloca = |body: &Body, inst: Inst| matches!(body[inst].op, Op::Alloca(..));
    let (allocas, rest) = body.take_insts(start).into_iter().partition(|&inst| is_alloca(body, inst));
    (*body.insts_mut(Block::ENTRY), *body.insts_mut(start)) = (allocas, rest);
    Builder::new(types, body).jump(start);
    let phis: Vec<Inst> =
        body.params().to_vec().into_iter().map(|ty| body.create(InstData::new(Op::Phi, ty), &[])).collect();
    body.map_operands(|value| {
        if let ValueKind::Param(position) = value.kind() { phis[position as usize].into() } else { value }
    });
    phis.iter()
        .zip(0..)
        .for_each(|(&phi, position)| body.set_operands(phi, &[Value::param(position), Block::ENTRY.into()]));
    body.insts_mut(start).splice(..0, phis.iter().copied());

    let mut entered = body.frequency(start);
    for (block, call) in calls {
        let block = if block == Block::ENTRY { start } else { block };
        let (runs, operands) = (body.frequency(block), body.operands(call).to_vec());
        let outdated = body.split_block(block, body.insts(block).len() - 2);
        body.set_frequency(outdated, Some(0.0));
        let mut build = Builder::at(types, body, block);
        // Once the function is redefined, the call must reach the new definition.
        if let Some(version) = definition.guard {
            let (version, current) = (build.int(Type::I64, version as i64), add_block(build.body, runs));
            let is_current = build.intrinsic(Intrinsic::IsCurrent, Type::I1, &[operands[0], version]);
            build.branch(is_current, current, outdated);
            build.switch_to(current);
        }
        build.jump(start);
        let from = build.block;
        phis.iter()
            .zip(&operands[1..])
            .for_each(|(&phi, &argument)| body.extend_operands(phi, &[argument, from.into()]));
        entered = entered.zip(runs).map(|(all, again)| (all - again).max(1.0));
    }
    body.set_frequency(Block::ENTRY, entered);
    prune(body);
    true
}

/// The call of the function itself whose result a block returns.
fn tail_call(module: &Module, function: SymbolId, body: &Body, block: Block) -> Option<Inst> {
    let &[.., call, end] = body.insts(block) else { return None };
    let is_own = body[call].op == Op::Call(module[function].value_type())
        && matching_callee(module, body, call) == Some(function);
    (is_own && !body[call].flags.contains(Flags::NOTAIL) && body.frequency(block) != Some(0.0))
        .then_some(())?;
    let (mut from, mut end, mut result) = (block, end, Value::from(call));
    for _ in 0..4 {
        match (body[end].op, body.operands(end)) {
            (Op::Ret, returned) => return returned.iter().all(|&value| value == result).then_some(call),
            (Op::Jump, &[next]) => {
                let next =
                    next.as_block().filter(|&next| body.insts(next).len() == body.phis(next).len() + 1)?;
                let carrier = body
                    .phis(next)
                    .iter()
                    .find(|&&phi| body.incoming(phi).any(|edge| edge == (result, from)));
                (from, end, result) = (next, last(body, next), carrier.map_or(result, |&phi| phi.into()));
            }
            _ => break,
        }
    }
    None
}

/// Does a call mean the same as starting over in the present frame?
fn can_restart(module: &Module, function: SymbolId, body: &Body, calls: &[(Block, Inst)]) -> bool {
    let Some(declared) = module[function].as_function() else { return false };
    let (attributes, is_tail) = (&declared.attributes, |&(_, call): &(Block, Inst)| {
        body[call].flags.intersects(Flags::TAIL | Flags::MUSTTAIL)
    });
    let is_copied = |param: &AttributeSet| {
        [Known::ByVal, Known::InAlloca, Known::Preallocated].iter().any(|&known| param.has(known))
    };
    let is_frameless = |block: Block| {
        body.insts(block).iter().all(|&inst| match body[inst].op {
            // `tail` promises that the callee does not use the caller's locals.
            Op::Alloca(..) => {
                block == Block::ENTRY && body.operands(inst)[0].is_constant() && calls.iter().all(is_tail)
            }
            op => !matches!(op, Op::Intrinsic(Intrinsic::ReturnAddress | Intrinsic::FrameAddress)),
        })
    };
    module.types().signature(declared.ty).is_some_and(|signature| !signature.variadic)
        && !attributes.params().iter().any(is_copied)
        && !attributes.function().has(Known::OptNone)
        && attributes.function().text_of("disable-tail-calls") != Some("true")
        && body.blocks().all(is_frameless)
        && can_return(body, calls)
}

/// Is there a way out besides these calls? Without one, the recursion should overflow the stack and not hang.
fn can_return(body: &Body, calls: &[(Block, Inst)]) -> bool {
    let (mut seen, mut pending) = (per_block(body, false), vec![Block::ENTRY]);
    calls.iter().for_each(|&(block, _)| seen[block] = true);
    while let Some(block) = pending.pop() {
        if !std::mem::replace(&mut seen[block], true) {
            if body[last(body, block)].op == Op::Ret {
                return true;
            }
            pending.extend(body.successors(block));
        }
    }
    false
}
