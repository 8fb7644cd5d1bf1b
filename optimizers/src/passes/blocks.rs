//! Cleans up the control-flow graph: blocks that only pass control on go, and straight lines merge.

use jit_host_ir::{Block, Body, Cfg, Inst, Op, Substitution, Value};

use crate::budget::Budget;
use crate::edit::{last, prune, rename_blocks, rename_predecessors};
use crate::table::{Table, per_block};

/// Removes unreachable blocks, merges straight lines, and bypasses blocks that hold only phis and a jump.
pub fn merge_blocks(body: &mut Body) {
    let cfg = prune(body);
    merge_in(body, cfg);
}

pub(crate) fn merge_in(body: &mut Body, mut cfg: Cfg) {
    if cfg.reverse_postorder().len() == 1 {
        return;
    }
    if merge_lines(body, &cfg) {
        cfg = Cfg::new(body);
    }
    bypass_forwarders(body, &cfg);
}

/// Ends a pipeline: a copy in reverse postorder, without what edits left behind.
pub fn compact(body: &mut Body) {
    let cfg = prune(body);
    compact_along(body, &cfg);
}

/// The same, unless only constants and details would go. A body that was built in SSA form is often so.
pub(crate) fn compact_code(body: &mut Body) {
    let cfg = prune(body);
    let has_all_in_order = cfg.reverse_postorder().iter().copied().eq(body.blocks())
        && body.all_insts().map(|inst| inst.as_u32() as usize).eq(0..body.inst_bound());
    if !has_all_in_order {
        compact_along(body, &cfg);
    }
}

fn compact_along(body: &mut Body, cfg: &Cfg) {
    let mut order = cfg.reverse_postorder().to_vec();
    order.extend(body.labels().map(|(_, block)| block).filter(|&block| !cfg.is_reachable(block)));
    body.reorder(&order);
}

fn jump_target(body: &Body, block: Block) -> Option<Block> {
    let &jump = body.insts(block).last()?;
    (matches!(body[jump].op, Op::Jump)).then(|| body.operands(jump)[0].as_block())?
}

fn merge_lines(body: &mut Body, cfg: &Cfg) -> bool {
    let mut merged_into = per_block(body, None);
    let mut substitution = Substitution::default();
    let mut changed = false;
    for &block in cfg.reverse_postorder() {
        while let Some(next) = jump_target(body, block)
            && cfg.predecessors(next).len() == 1
            && body.label(next).is_none()
        {
            let phis = body.phis(next).len();
            let insts = body.take_insts(next);
            insts[..phis].iter().for_each(|&phi| substitution.insert(phi, body.operands(phi)[0]));
            body.insts_mut(block).pop();
            body.insts_mut(block).extend_from_slice(&insts[phis..]);
            (merged_into[next], changed) = (Some(block), true);
        }
    }
    if changed {
        rename_predecessors(body, |from| merged_into[from].unwrap_or(from));
        body.substitute(&substitution);
    }
    changed
}

/// Each block takes over the edges into the tree of forwarders that lead to it.
fn bypass_forwarders(body: &mut Body, cfg: &Cfg) {
    let (mut forwards, phi_homes) = find_forwarders(body, cfg);
    let is_root =
        |&block: &Block| !forwards[block] && cfg.predecessors(block).iter().any(|&from| forwards[from]);
    let mut roots: Vec<Block> = cfg.reverse_postorder().iter().copied().filter(is_root).collect();
    if roots.is_empty() {
        return;
    }
    let mut absorber = per_block(body, None);
    let mut leads_to = per_block(body, None);
    let (mut candidates, mut sources) = (Vec::<Block>::new(), Vec::new());
    let mut budget = Budget::for_pass(body);
    while let Some(root) = roots.pop() {
        let phis = body.phis(root).len();
        cfg.predecessors(root).iter().for_each(|&from| leads_to[from] = Some(root));
        candidates.extend(cfg.predecessors(root));
        let known_sources = sources.len();
        while let Some(block) = candidates.pop() {
            if !std::mem::take(&mut forwards[block]) {
                continue;
            }
            // A phi cannot tell two edges from one block apart.
            let entries = cfg.predecessors(block);
            let is_ambiguous = || entries.iter().any(|&from| leads_to[from] == Some(root));
            if phis > 0 && (is_ambiguous() || !budget.charge(2 * phis * entries.len())) {
                roots.push(block);
                continue;
            }
            absorber[block] = Some(root);
            entries.iter().for_each(|&from| leads_to[from] = Some(root));
            candidates.extend(entries);
            sources.extend_from_slice(entries);
        }
        if sources.len() == known_sources {
            continue;
        }
        for position in 0..phis {
            let phi = body.insts(root)[position];
            let mut pending: Vec<(Value, Block)> = body.incoming(phi).collect();
            let mut operands = Vec::with_capacity(4 * pending.len());
            while let Some((value, from)) = pending.pop() {
                match value.as_inst() {
                    _ if absorber[from] != Some(root) => operands.extend([from.into(), value]),
                    Some(inner) if phi_homes[inner] == Some(from) => pending.extend(body.incoming(inner)),
                    _ => pending.extend(cfg.predecessors(from).iter().map(|&earlier| (value, earlier))),
                }
            }
            operands.reverse();
            body.set_operands(phi, &operands);
        }
    }
    sources.sort_unstable();
    sources.dedup();
    for source in sources {
        rename_blocks(body, last(body, source), |target| absorber[target].unwrap_or(target));
    }
    for &block in cfg.reverse_postorder().iter().filter(|&&block| absorber[block].is_some()) {
        body.insts_mut(block).clear();
    }
}

/// The blocks that hold a jump and only such phis as feed their target's, and the block of each such phi.
fn find_forwarders(body: &Body, cfg: &Cfg) -> (Table<Block, bool>, Table<Inst, Option<Block>>) {
    let (mut forwards, mut phi_homes) = (per_block(body, false), Table::new());
    for &block in &cfg.reverse_postorder()[1..] {
        let Some(target) = jump_target(body, block).filter(|_| body.label(block).is_none()) else { continue };
        let (_, others) = body.insts(block).split_last().expect("it has a jump");
        // Nothing but the target's phis can use those of a block that dominates no other.
        forwards[block] = others
            .last()
            .is_none_or(|&last| matches!(body[last].op, Op::Phi) && !may_dominate(cfg, block, target));
        if forwards[block] {
            others.iter().for_each(|&phi| phi_homes[phi] = Some(block));
        }
    }
    (forwards, phi_homes)
}

/// May every path to a block's only successor lead through that block?
fn may_dominate(cfg: &Cfg, block: Block, successor: Block) -> bool {
    cfg.position(block).map(|position| position + 1) == cfg.position(successor)
        && cfg.predecessors(successor).iter().all(|&from| from == block || cfg.is_back_edge(from, successor))
}
