//! Turns a switch on a three-way comparison into two plain comparisons, the likeliest outcome first. That is
//! what `match a.cmp(&b)` and `<=>` come to, once their helpers are inlined.

use jit_host_ir::{Block, Body, Builder, Inst, IntPredicate, Intrinsic, Op, Types, Value};

use crate::analysis::mask_of;
use crate::edit::{add_block, prune, taken_target};

/// Replaces each such switch with branches.
pub fn branch_on_orderings(types: &Types, body: &mut Body) {
    let mut changed = false;
    for block in body.blocks() {
        changed |= body.terminator(block).and_then(|switch| expand(types, body, block, switch)).is_some();
    }
    if changed {
        prune(body);
    }
}

fn expand(types: &Types, body: &mut Body, block: Block, switch: Inst) -> Option<()> {
    use IntPredicate::*;
    let ordering = matches!(body[switch].op, Op::Switch).then(|| body.operands(switch)[0])?;
    let (left, right, [less, greater]) = match body.definition(ordering)? {
        (Op::Intrinsic(Intrinsic::SCmp), &[left, right]) => (left, right, [Slt, Sgt]),
        (Op::Intrinsic(Intrinsic::UCmp), &[left, right]) => (left, right, [Ult, Ugt]),
        _ => return None,
    };
    let outcome = |predicate, bits| Some((predicate, taken_target(body, switch, bits)?));
    let mut outcomes =
        [outcome(less, mask_of(body.type_of(ordering))?)?, outcome(Eq, 0)?, outcome(greater, 1)?];
    let runs = |block| body.frequency(block).unwrap_or(0.0);
    outcomes.sort_by(|&(_, one), &(_, other)| runs(other).total_cmp(&runs(one)));
    let [(first_test, first), (second_test, second), (_, third)] = outcomes;
    if first == second || second == third || first == third {
        return None;
    }
    let rest = add_block(body, body.frequency(block).map(|all| all.min(runs(second) + runs(third))));
    for phi in [second, third].map(|target| body.phis(target).to_vec()).concat() {
        let edges = body.operands_mut(phi).iter_mut().filter(|operand| **operand == Value::from(block));
        edges.for_each(|from| *from = rest.into());
    }
    body.insts_mut(block).pop();
    for (from, predicate, if_true, if_false) in
        [(block, first_test, first, rest), (rest, second_test, second, third)]
    {
        let mut build = Builder::at(types, body, from);
        let holds = build.icmp(predicate, left, right);
        build.branch(holds, if_true, if_false);
    }
    Some(())
}
