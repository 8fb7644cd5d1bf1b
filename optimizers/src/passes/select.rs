//! If-conversion: a branch that only chooses between cheap values becomes selects, unless the profile
//! shows that it nearly always goes one way, and so will be predicted.
//!
//! If each side loads, as in a step down a tree, one load goes through the address that is selected.

use jit_host_ir::{BinaryOp, Block, Body, Cfg, Effects, Inst, InstData, Op, Value};
use smallvec::SmallVec;

use crate::edit::{Fate, last, make_jump, prune, revise_claims};
use crate::table::operands;

/// The most instructions and selects that take a branch's place.
const MOST_INSTRUCTIONS: usize = 5;
/// A side that is taken less often than this share of the time makes a branch predictable.
const RARE: f32 = 1.0 / 16.0;
/// Joins of more edges are left alone, since each conversion searches their phis.
const MOST_EDGES: usize = 16;

/// Turns small triangles and diamonds into selects.
pub fn convert_branches(body: &mut Body) {
    let cfg = prune(body);
    let mut changed = false;
    for &block in cfg.reverse_postorder().iter().rev() {
        changed |= convert(body, &cfg, block).is_some();
    }
    if changed {
        prune(body);
    }
}

fn convert(body: &mut Body, cfg: &Cfg, head: Block) -> Option<()> {
    let branch = body.terminator(head).filter(|&branch| matches!(body[branch].op, Op::Branch))?;
    let [condition, if_true, if_false] = operands(body, branch);
    // The block from which each side arrives, and where.
    let side = |target: Value| {
        let target = target.as_block()?;
        let jump = last(body, target);
        let is_arm = cfg.predecessors(target).len() == 1
            && matches!(body[jump].op, Op::Jump)
            && body.label(target).is_none();
        Some(if is_arm { (target, body.operands(jump)[0].as_block()?) } else { (head, target) })
    };
    let ((one, join), (other, same)) = (side(if_true)?, side(if_false)?);
    if join != same || one == other || cfg.predecessors(join).len() > MOST_EDGES {
        return None;
    }
    let arms: SmallVec<[Block; 2]> = [one, other].into_iter().filter(|&arm| arm != head).collect();
    let share = body.frequency(arms[0])? / body.frequency(head)?;
    let work = arms.iter().flat_map(|&arm| body.insts(arm).split_last().map_or(&[][..], |(_, work)| work));
    let mut work: SmallVec<[Inst; 8]> = work.copied().take(MOST_INSTRUCTIONS + 2).collect();
    let from = |phi, arm| body.incoming(phi).find(|&(_, from)| from == arm).map(|(value, _)| value);
    let choices: Vec<_> = body
        .phis(join)
        .iter()
        .map(|&phi| Some((phi, from(phi, one)?, from(phi, other)?)))
        .collect::<Option<_>>()?;
    let selects = || choices.iter().filter(|(_, if_true, if_false)| if_true != if_false);
    let twins =
        choices.iter().find_map(|&(_, if_true, if_false)| twin_loads(body, &arms, [if_true, if_false]));
    let is_twin = |value: Value| twins.is_some_and(|twins| twins.map(Value::from).contains(&value));
    work.retain(|&mut inst| !is_twin(inst.into()));
    // The machine has conditional moves only for its general registers.
    let fits_register =
        |inst: Inst| !body[inst].ty.is_float() && body[inst].ty.scalar_bits().is_some_and(|bits| bits <= 64);
    let is_cheap = |&inst: &Inst| {
        let is_slow = matches!(body[inst].op, Op::Binary(op) if op.is_division() || op == BinaryOp::Mul);
        body.effects(inst) == Effects::PURE && fits_register(inst) && !is_slow
    };
    if !(RARE..=1.0 - RARE).contains(&share)
        || work.len() + selects().count() > MOST_INSTRUCTIONS
        || !work.iter().all(is_cheap)
        || selects().any(|&(_, if_true, if_false)| is_twin(if_true) != is_twin(if_false))
        || !selects().all(|&(phi, ..)| fits_register(phi))
    {
        return None;
    }
    work.iter().for_each(|&inst| revise_claims(body, inst, Fate::Speculated));
    body.insts_mut(head).pop();
    body.insts_mut(head).extend(work);
    for (phi, if_true, if_false) in choices {
        let data = InstData::new(Op::Select, body[phi].ty);
        let chosen = match twins {
            _ if if_true == if_false => if_true,
            Some([load, twin]) if if_true == load.into() => {
                let addresses = [condition, body.operands(load)[0], body.operands(twin)[0]];
                let address =
                    body.push(head, InstData::new(Op::Select, body.type_of(addresses[1])), &addresses);
                // What either load says of its own address no longer holds.
                body.push(head, InstData::new(body[load].op, data.ty), &[address.into()]).into()
            }
            _ => body.push(head, data, &[condition, if_true, if_false]).into(),
        };
        let others = body.incoming(phi).filter(|&(_, from)| from != one && from != other);
        let edges: Vec<Value> =
            others.chain([(chosen, head)]).flat_map(|(value, from)| [value, from.into()]).collect();
        body.set_operands(phi, &edges);
    }
    arms.iter().for_each(|&arm| body.insts_mut(arm).clear());
    make_jump(body, branch, join);
    body.append(head, branch);
    Some(())
}

/// The two values as plain loads of one kind, if each is the last thing that its arm does.
fn twin_loads(body: &Body, arms: &[Block], values: [Value; 2]) -> Option<[Inst; 2]> {
    let ends_arm = |at: usize| {
        let (&load, op) = body.insts(*arms.get(at)?).iter().nth_back(1).map(|load| (load, body[*load].op))?;
        let is_plain = matches!(op, Op::Load(access) if access.is_plain());
        (is_plain
            && values[at] == load.into()
            && crate::analysis::is_flat(body.type_of(body.operands(load)[0])))
        .then_some(load)
    };
    let kind = |load: Inst| (body[load].op, body.type_of(body.operands(load)[0]));
    Some([ends_arm(0)?, ends_arm(1)?]).filter(|&[one, other]| kind(one) == kind(other))
}
