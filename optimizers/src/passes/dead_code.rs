//! Removes the instructions that nothing observable depends on, cycles of phis included.

use jit_host_ir::{Body, Inst, Op};

use crate::table::per_inst;

/// Removes unused instructions, and with them every debug record.
pub fn remove_dead_code(body: &mut Body) {
    let mut live = per_inst(body, false);
    let is_root =
        |&inst: &Inst| !body.effects(inst).is_removable() && !matches!(body[inst].op, Op::DebugRecord(..));
    let mut pending: Vec<Inst> = body.all_insts().filter(is_root).collect();
    pending.iter().for_each(|&inst| live[inst] = true);
    while let Some(inst) = pending.pop() {
        for used in body.operands(inst).iter().filter_map(|operand| operand.as_inst()) {
            if !std::mem::replace(&mut live[used], true) {
                pending.push(used);
            }
        }
    }
    for block in body.blocks() {
        body.insts_mut(block).retain(|&inst| live[inst]);
    }
}
