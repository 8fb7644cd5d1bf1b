//! Removes the instructions that nothing observable depends on, cycles of phis included.

use cranelift_entity::EntityRef;
use jit_host_ir::{Body, Inst, Op};

#[derive(Clone, Copy, PartialEq)]
enum Mark {
    Unseen,
    Used,
    /// The sweep has gone by without knowing of a use.
    Passed,
}

/// Removes unused instructions, and with them every debug record.
pub fn remove_dead_code(body: &mut Body) {
    let is_root = |inst| !body.effects(inst).is_removable() && !matches!(body[inst].op, Op::DebugRecord(..));
    let mut marks = vec![Mark::Unseen; body.inst_bound()];
    let (mut revived, mut doubtful) = (Vec::new(), Vec::new());
    // Going backwards meets most uses before their definitions.
    for block in body.blocks().rev() {
        let mut has_passed = false;
        for &inst in body.insts(block).iter().rev() {
            if marks[inst.index()] == Mark::Used || is_root(inst) {
                use_operands(body, inst, &mut marks, &mut revived);
            } else {
                (marks[inst.index()], has_passed) = (Mark::Passed, true);
            }
        }
        doubtful.extend(has_passed.then_some(block));
    }
    while let Some(inst) = revived.pop() {
        use_operands(body, inst, &mut marks, &mut revived);
    }
    for block in doubtful {
        body.insts_mut(block).retain(|inst| marks[inst.index()] != Mark::Passed);
    }
}

#[inline]
fn use_operands(body: &Body, inst: Inst, marks: &mut [Mark], revived: &mut Vec<Inst>) {
    for used in body.operands(inst).iter().filter_map(|operand| operand.as_inst()) {
        if std::mem::replace(&mut marks[used.index()], Mark::Used) == Mark::Passed {
            revived.push(used);
        }
    }
}
