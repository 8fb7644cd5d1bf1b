//! Lets validity checks share one way out.
//!
//! Each check has a *fallback*, which exits, or makes the real call and rejoins. That costs compile time and
//! registers, and hides the inlined result behind a phi. But until an inlined body has done anything,
//! its call can as well start over. So a check that fails by then takes the fallback of the one around it.

use jit_host_ir::{Block, Body, Cfg, Intrinsic, Op};

use crate::edit::{last, prune};
use crate::table::per_block;

/// Redirects the checks that can start over. Each stays where it is. The graph is that of a pruned body.
pub(super) fn share_fallbacks(body: &mut Body, cfg: &Cfg) {
    // For each block that is still reached: the fallback, if any, at which all ways into it can start over.
    let mut restarts = per_block(body, None::<Option<Block>>);
    restarts[Block::ENTRY] = Some(None);
    for &block in cfg.reverse_postorder() {
        let arriving = if cfg.is_loop_header(block) { Some(None) } else { restarts[block] };
        let Some(restart) = arriving else { continue };
        let mut restart = restart.filter(|_| does_nothing(body, block));
        let mut fallback = fallback_of(body, block);
        if fallback.is_some() {
            restart = restart.or(fallback.filter(|&own| body.phis(own).is_empty()));
            fallback = restart.or(fallback);
            restart.inspect(|&shared| body.operands_mut(last(body, block))[2] = shared.into());
        }
        for next in body.successors(block) {
            let agrees = Some(next) != fallback && restarts[next].is_none_or(|other| other == restart);
            restarts[next] = Some(restart.filter(|_| agrees));
        }
    }
    prune(body);
}

/// Where a block goes if the check that it ends with fails.
fn fallback_of(body: &Body, block: Block) -> Option<Block> {
    let (Op::Branch, &[check, _, fallback]) = body.definition(last(body, block).into())? else { return None };
    fallback
        .as_block()
        .filter(|_| matches!(body.definition(check), Some((Op::Intrinsic(Intrinsic::IsCurrent), _))))
}

fn does_nothing(body: &Body, block: Block) -> bool {
    body.insts(block).iter().all(|&inst| {
        matches!(body[inst].op, Op::Jump | Op::Branch | Op::Switch) || body.effects(inst).is_removable()
    })
}
