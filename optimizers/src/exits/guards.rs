//! Checks that an inlined callee has not been redefined.
//!
//! All those of one function read one *validity word*. A thread need only see a change to it once it may have
//! synchronized with another, or has gone around a loop. So a check is redundant if nothing of that kind lies between an
//! earlier one and itself.

use jit_host_ir::{
    Block, Body, Builder, Constant, Effects, Inst, Intrinsic, Op, Substitution, SymbolId, Types, Value,
};

use super::state::exit_of;
use crate::edit::{last, make_jump, prune};
use crate::table::per_block;

#[inline]
pub(crate) fn is_guard(body: &Body, inst: Inst) -> bool {
    matches!(body[inst].op, Op::Intrinsic(Intrinsic::IsCurrent))
}

/// Does the body have any checks?
pub fn has_guards(body: &Body) -> bool {
    body.may_have(|data| matches!(data.op, Op::Intrinsic(Intrinsic::IsCurrent)))
        && body.all_insts().any(|inst| is_guard(body, inst))
}

/// Makes each check that leads to an exit also require what `condition` builds. The others stay as they are, since vector
/// code counts on a check that has failed to fail again.
pub fn tighten_guards(types: &Types, body: &mut Body, condition: impl Fn(&mut Builder<'_>) -> Value) {
    for block in body.blocks() {
        if guarded_by(body, block).is_some()
            && body.successors(block).any(|next| exit_of(body, next).is_some())
        {
            let (branch, end) = (last(body, block), body.insts(block).len() - 1);
            body.operands_mut(branch)[0] = Builder::insert_at(types, body, (block, end), |build| {
                let (check, other) = (build.body.operands(branch)[0], condition(build));
                build.and(check, other)
            });
        }
    }
}

/// Replaces each check with what `answer` builds from its callee and its version, unless that is nothing.
pub fn resolve_guards(
    types: &Types,
    body: &mut Body,
    mut answer: impl FnMut(&mut Builder<'_>, Option<(SymbolId, u64)>) -> Option<Value>,
) {
    if !has_guards(body) {
        return;
    }
    let mut answers = Substitution::default();
    for block in body.blocks() {
        if !body.insts(block).iter().any(|&inst| is_guard(body, inst)) {
            continue;
        }
        for inst in body.take_insts(block) {
            let subject = |body: &Body| {
                let (callee, version) = (body.operands(inst)[0], body.operands(inst)[1]);
                body.as_constant(callee).and_then(Constant::as_symbol).zip(body.as_u64(version))
            };
            let subject = is_guard(body, inst).then(|| subject(body));
            match subject.and_then(|subject| answer(&mut Builder::at(types, body, block), subject)) {
                Some(value) => answers.insert(inst, value),
                None => body.append(block, inst),
            }
        }
    }
    body.substitute(&answers);
}

/// Removes the redundant checks, and says whether there were any. Optimized code `starts_valid`, since no call reaches it otherwise.
pub(crate) fn merge_guards(body: &mut Body, starts_valid: bool) -> bool {
    if !body.blocks().any(|block| guarded_by(body, block).is_some()) {
        return false;
    }
    let cfg = prune(body);
    // For each block that is still reached, whether the word is known to be clear at its start.
    let (mut is_valid, mut has_merged) = (per_block(body, None), false);
    is_valid[Block::ENTRY] = Some(starts_valid);
    for &block in cfg.reverse_postorder() {
        let arriving = if cfg.is_loop_header(block) { Some(false) } else { is_valid[block] };
        let Some(arriving) = arriving else { continue };
        let leaving = arriving && !body.insts(block).iter().any(|&inst| may_synchronize(body, inst));
        let current = guarded_by(body, block);
        if let Some(current) = current.filter(|_| leaving) {
            make_jump(body, last(body, block), current);
            has_merged = true;
        }
        for next in body.successors(block) {
            is_valid[next] = Some(is_valid[next].unwrap_or(true) && (leaving || Some(next) == current));
        }
    }
    if has_merged {
        prune(body);
    }
    has_merged
}

/// Where a block goes if it ends with a check, and that passes.
fn guarded_by(body: &Body, block: Block) -> Option<Block> {
    let &[.., check, end] = body.insts(block) else { return None };
    let (Op::Branch, &[condition, current, outdated]) = body.definition(end.into())? else { return None };
    current.as_block().filter(|_| condition == check.into() && is_guard(body, check) && current != outdated)
}

fn may_synchronize(body: &Body, inst: Inst) -> bool {
    body.effects(inst).contains(Effects::COPY | Effects::KEPT)
}
