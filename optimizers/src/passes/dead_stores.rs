//! Removes a store if every path from it overwrites the same bytes, or ends the life of their local, before
//! anything can read them.

use jit_host_ir::{Block, Body, Cfg, Effects, Inst, Module, Op, SymbolId, Type, Value};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::analysis::{Aliases, Location, effects, is_local};
use crate::edit::prune;
use crate::table::{Lists, Table, per_block, per_inst};

/// The most accesses and blocks that one store looks at.
const LONGEST_WALK: u32 = 64;

/// Removes the stores that nothing can observe, in blocks that run.
pub fn remove_dead_stores(module: &Module, function: SymbolId, body: &mut Body) {
    let cfg = prune(body);
    let aliases = Aliases::new(module, function, body, &cfg);
    let (mut pairs, mut stores, mut writes_per_base) =
        (Vec::new(), Vec::new(), FxHashMap::<Value, u32>::default());
    for &block in cfg.reverse_postorder() {
        let matters =
            |&&inst: &&Inst| body.effects(inst) != Effects::PURE && !matches!(body[inst].op, Op::Phi);
        for (position, &inst) in body.insts(block).iter().filter(matters).enumerate() {
            pairs.push((block, inst));
            if let Some(written) = aliases.written(body, inst) {
                *writes_per_base.entry(written.base).or_default() += 1;
                stores.push((inst, (block, position + 1), written));
            }
        }
    }
    let (accesses, visitors) = (Lists::new(body.blocks().len(), &pairs), per_block(body, None));
    let mut walker = Walker { module, body, cfg: &cfg, aliases, accesses, visitors };
    let mut dead = per_inst(body, false);
    for (store, next, written) in stores {
        let has_prospects = writes_per_base[&written.base] > 1 || is_local(body, written.base);
        dead[store] = has_prospects
            && body.frequency(next.0) != Some(0.0)
            && walker.ends_unseen(store, next, &written).is_some();
    }
    body.blocks().for_each(|block| body.insts_mut(block).retain(|&inst| !dead[inst]));
}

struct Walker<'a> {
    module: &'a Module,
    body: &'a Body,
    cfg: &'a Cfg,
    aliases: Aliases<'a>,
    /// Each block's instructions that have an effect.
    accesses: Lists<Block, Inst>,
    /// The store whose walk last came to each block.
    visitors: Table<Block, Option<Inst>>,
}

impl Walker<'_> {
    /// Follows every path from a position among the accesses. It gives `None` if one may observe the bytes.
    fn ends_unseen(&mut self, store: Inst, start: (Block, usize), written: &Location) -> Option<()> {
        let (body, is_local) = (self.body, is_local(self.body, written.base));
        let (mut budget, mut pending) = (LONGEST_WALK, SmallVec::<[_; 16]>::from_slice(&[start]));
        'paths: while let Some((block, position)) = pending.pop() {
            for &access in &self.accesses[block][position..] {
                // An `alloca` that runs again gives another address.
                budget = budget.checked_sub(1).filter(|_| written.base != access.into())?;
                // Whoever gets control next may look at anything but this call's locals.
                let may_leave = !matches!(body[access].op, Op::Jump | Op::Branch | Op::Switch)
                    && effects(self.module, body, access).intersects(Effects::EXITS | Effects::PINNED);
                if may_leave && !is_local || self.aliases.may_read(body, access, written) {
                    return None;
                }
                // Around a loop, a store must not take itself for its successor.
                if access != store
                    && self.aliases.written(body, access).is_some_and(|later| later.covers(written))
                {
                    continue 'paths;
                }
            }
            for next in body.successors(block) {
                // In another iteration the base may be another address, and an interruption may come first.
                budget = budget.checked_sub(1).filter(|_| is_local || !self.cfg.is_back_edge(block, next))?;
                // A collector may look at an object in the loop's first poll.
                if body.type_of(written.base) == Type::REFERENCE && self.cfg.is_loop_header(next) {
                    return None;
                }
                if self.visitors[next].replace(store) != Some(store) {
                    pending.push((next, 0));
                }
            }
        }
        Some(())
    }
}
