//! Removes what selection made needless, and lets instructions read their operands straight from memory.

use cranelift_entity::SecondaryMap;
use jit_host_ir::{BinaryOp, Body, CastOp, Cfg, Effects, Inst, Op, Type};

use super::Instructions;
use super::instruction::Field;

pub(super) fn clean_up(body: &mut Body, cfg: &Cfg, instructions: &mut Instructions) {
    subtract_pointers(body, cfg);
    let uses = count_live_uses(body, cfg);
    // For each load, the stretch of instructions without a write that it stands in.
    let (mut stretches, mut stretch) = (SecondaryMap::<Inst, u32>::with_capacity(body.inst_bound()), 0);
    let mut is_folded = SecondaryMap::<Inst, bool>::with_capacity(body.inst_bound());
    for &block in cfg.reverse_postorder() {
        let mut insts = body.take_insts(block);
        insts.retain(|&inst| uses[inst] > 0 || !body.effects(inst).is_removable());
        stretch += 1;
        for &inst in &insts {
            let is_at_hand = |load: Inst| uses[load] == 1 && stretches[load] == stretch;
            fold_load(body, instructions, inst, is_at_hand).inspect(|&load| is_folded[load] = true);
            if instructions[inst].as_ref().is_some_and(|instruction| instruction.is_load) {
                stretches[inst] = stretch;
            }
            stretch += u32::from(body.effects(inst).contains(Effects::WRITES));
        }
        insts.retain(|&inst| !is_folded[inst]);
        *body.insts_mut(block) = insts;
    }
}

/// The checks before a vector loop take distances between arrays, which need no copies of their addresses.
fn subtract_pointers(body: &mut Body, cfg: &Cfg) {
    for &block in cfg.reverse_postorder() {
        for inst in body.insts(block).to_vec() {
            let is_distance = body[inst].op == Op::Binary(BinaryOp::Sub) && body[inst].ty == Type::I64;
            for position in (0..2).filter(|_| is_distance) {
                if let Some((Op::Cast(CastOp::PtrToInt), &[pointer])) =
                    body.definition(body.operands(inst)[position])
                    && body.type_of(pointer) == Type::PTR
                {
                    body.operands_mut(inst)[position] = pointer;
                }
            }
        }
    }
}

fn count_live_uses(body: &Body, cfg: &Cfg) -> SecondaryMap<Inst, u32> {
    let mut uses = SecondaryMap::<Inst, u32>::with_capacity(body.inst_bound());
    let insts = cfg.reverse_postorder().iter().flat_map(|&block| body.insts(block)).copied();
    let mut pending: Vec<Inst> = insts.filter(|&inst| !body.effects(inst).is_removable()).collect();
    while let Some(user) = pending.pop() {
        for used in body.operands(user).iter().filter_map(|operand| operand.as_inst()) {
            uses[used] += 1;
            pending.extend((uses[used] == 1 && body.effects(used).is_removable()).then_some(used));
        }
    }
    uses
}

/// Gives an instruction the address of a load in place of its result, and returns that load.
fn fold_load(
    body: &mut Body,
    instructions: &mut Instructions,
    inst: Inst,
    is_at_hand: impl Fn(Inst) -> bool,
) -> Option<Inst> {
    let user = instructions[inst].as_deref()?;
    let position_of = |wanted| user.fields.iter().position(|&field| field == wanted);
    let operand = position_of(Field::Operand)?;
    let candidates = [Some(operand), position_of(Field::Second).filter(|_| user.encoding.commutes)];
    let (position, load, loader) = candidates.into_iter().flatten().find_map(|position| {
        let load = body.operands(inst)[position].as_inst().filter(|&load| is_at_hand(load))?;
        let loader = instructions[load].as_deref()?;
        (loader.preset.memory_bytes >= user.preset.memory_bytes).then(|| (position, load, loader.clone()))
    })?;
    let (user, mut operands) = (instructions[inst].as_deref_mut()?, body.operands(inst).to_vec());
    operands.swap(position, operand);
    operands.remove(operand);
    user.fields.remove(operand);
    operands.extend(body.operands(load));
    user.fields.extend(loader.fields);
    user.memory = loader.memory;
    body.set_operands(inst, &operands);
    // It now faults where the load would have.
    body[inst].details = body[load].details;
    Some(load)
}
