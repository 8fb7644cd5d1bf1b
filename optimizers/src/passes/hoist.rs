//! Moves what does not change in a loop to before it.
//!
//! A hoisted value occupies a register throughout the loop, and one that is spilled costs as much as the
//! load that it replaced. So only innermost loops without hot calls hoist, and only from blocks that run
//! on most iterations. The loops around vector code hoist too, since that code's checks can cost as much as it does.

use std::iter::successors;

use jit_host_ir::{Block, Body, Cfg, Dominators, Effects, Inst, Module, Op, SymbolId};
use rustc_hash::FxHashSet;

use crate::analysis::{Aliases, Location, Loop, Loops, edge_frequency, effects};
use crate::edit::{Fate, last, prune, revise_claims};
use crate::table::{Table, homes};

/// The most writes that a loop may have for its loads to be compared with them.
const MOST_WRITES: usize = 64;
/// The most loads that leave one loop.
const MOST_LOADS: usize = 8;

/// Hoists invariant computations and loads out of loops, and says whether it left work for `number`.
pub fn hoist_invariants(module: &Module, function: SymbolId, body: &mut Body) -> bool {
    hoist_from(module, function, body, |_, loops| {
        loops.inside_out().filter(|&around| loops.is_innermost(around)).collect()
    })
}

/// Hoists invariant computations out of the loops that directly hold a loop of vector code.
pub(crate) fn hoist_around_vectors(module: &Module, function: SymbolId, body: &mut Body) {
    hoist_from(module, function, body, |body, loops| {
        let has_vectors = |&around: &Loop| {
            let mut insts = loops.own_blocks(around).iter().flat_map(|&block| body.insts(block));
            loops.is_innermost(around) && insts.any(|&inst| body[inst].ty.is_vector())
        };
        let parents: FxHashSet<Loop> =
            loops.inside_out().filter(has_vectors).filter_map(|inner| loops.parent(inner)).collect();
        // Where such loops nest, only the inner one hoists.
        let outer: FxHashSet<Loop> = parents
            .iter()
            .flat_map(|&parent| successors(loops.parent(parent), |&it| loops.parent(it)))
            .collect();
        loops.inside_out().filter(|around| parents.contains(around) && !outer.contains(around)).collect()
    });
}

/// None of the chosen loops may be within another.
fn hoist_from(
    module: &Module,
    function: SymbolId,
    body: &mut Body,
    choose: fn(&Body, &Loops) -> Vec<Loop>,
) -> bool {
    let cfg = prune(body);
    let loops = Loops::new(body, &cfg, &Dominators::new(&cfg));
    let mut candidates = choose(body, &loops).into_iter().peekable();
    if candidates.peek().is_none() {
        return false;
    }
    let (aliases, homes) = (Aliases::new(module, function, body, &cfg), homes(body));
    let mut hoister = Hoister { module, cfg: &cfg, loops: &loops, aliases, homes, has_loaded_ahead: false };
    let hoisted: Vec<_> = candidates.filter_map(|around| hoister.take_invariants(body, around)).collect();
    for (entry, header, frequency, insts) in hoisted {
        let preheader = if matches!(body[last(body, entry)].op, Op::Jump) {
            entry
        } else {
            body.split_edge(entry, header)
        };
        body.set_frequency(preheader, Some(frequency));
        let end = body.insts(preheader).len() - 1;
        body.insts_mut(preheader).splice(end..end, insts);
    }
    hoister.has_loaded_ahead
}

struct Hoister<'a> {
    module: &'a Module,
    cfg: &'a Cfg,
    loops: &'a Loops,
    aliases: Aliases<'a>,
    homes: Table<Inst, Block>,
    has_loaded_ahead: bool,
}

impl Hoister<'_> {
    /// Takes a loop's invariants out of it, and gives them with the edge that they belong on.
    fn take_invariants(&mut self, body: &mut Body, around: Loop) -> Option<(Block, Block, f32, Vec<Inst>)> {
        let (header, blocks) = (self.loops.header(around), self.loops.own_blocks(around));
        let mut entries =
            self.cfg.predecessors(header).iter().filter(|&&from| !self.loops.contains(around, from));
        let (&entry, None) = (entries.next()?, entries.next()) else { return None };
        let (entered, trips) = (edge_frequency(body, self.cfg, entry, header)?, body.frequency(header)?);
        let is_hot =
            |body: &Body, block| body.frequency(block).is_some_and(|runs| runs > entered.max(trips / 4.0));
        let calls =
            |block: Block| body.insts(block).iter().any(|&inst| body[inst].op.callee_type().is_some());
        if !matches!(body[last(body, entry)].op, Op::Jump | Op::Branch)
            || blocks.iter().any(|&block| is_hot(body, block) && calls(block))
        {
            return None;
        }
        let insts = blocks.iter().flat_map(|&block| body.insts(block)).copied();
        let writes: Vec<Inst> =
            insts.filter(|&inst| effects(self.module, body, inst).contains(Effects::WRITES)).collect();
        let (sees_all_writes, mut hoisted, mut loads) = (self.loops.is_innermost(around), Vec::new(), 0);
        for &block in blocks {
            if !is_hot(body, block) {
                continue;
            }
            let (mut is_certain, tested) =
                (block == header, body.operands(last(body, block)).first().copied());
            let mut insts = body.take_insts(block);
            insts.retain(|&inst| {
                let mut inputs = body.operands(inst).iter().filter_map(|operand| operand.as_inst());
                let is_invariant = inputs.all(|input| !self.loops.contains(around, self.homes[input]));
                let can_move = is_invariant
                    && match body[inst].op {
                        Op::Load(_) => {
                            sees_all_writes
                                && loads < MOST_LOADS
                                && self.can_hoist_load(body, inst, &writes, is_certain)
                        }
                        // Around vector code registers are scarce, and comparing again is cheaper than loading the outcome.
                        Op::ICmp(_) if !sees_all_writes && tested == Some(inst.into()) => false,
                        _ => body.effects(inst) == Effects::PURE,
                    };
                let fate = if is_certain { Fate::Moved } else { Fate::Speculated };
                if can_move {
                    loads += usize::from(matches!(body[inst].op, Op::Load(_)));
                    self.homes[inst] = Block::ENTRY;
                    revise_claims(body, inst, fate);
                    hoisted.push(inst);
                }
                // With its first value at hand, `number` carries such a variable around the loop in a register.
                if sees_all_writes
                    && is_invariant
                    && !can_move
                    && self.is_own_variable(body, inst, &writes, is_certain)
                {
                    let first = body.create(body[inst], &[body.operands(inst)[0]]);
                    revise_claims(body, first, fate);
                    hoisted.push(first);
                    self.has_loaded_ahead = true;
                }
                is_certain &= !body.effects(inst).intersects(Effects::EXITS | Effects::KEPT);
                !can_move
            });
            *body.insts_mut(block) = insts;
        }
        (!hoisted.is_empty()).then_some((entry, header, entered, hoisted))
    }

    /// Is it a load whose bytes the loop changes only by storing to just those?
    fn is_own_variable(&self, body: &Body, load: Inst, writes: &[Inst], is_certain: bool) -> bool {
        let location = self.aliases.location(body, load).filter(|_| matches!(body[load].op, Op::Load(_)));
        location.filter(|_| writes.len() <= MOST_WRITES).is_some_and(|location| {
            let is_exact = |write| {
                self.aliases
                    .location(body, write)
                    .is_some_and(|own| own.covers(&location) && location.covers(&own))
            };
            (is_certain || self.may_load_early(body, load, &location))
                && writes
                    .iter()
                    .all(|&write| is_exact(write) || !self.aliases.may_write(body, write, &location))
        })
    }

    /// What the program would not have loaded may be no valid reference.
    fn may_load_early(&self, body: &Body, load: Inst, location: &Location) -> bool {
        self.aliases.is_dereferenceable(body, location)
            && !self.module.types().holds_references(body[load].ty)
    }

    fn can_hoist_load(&self, body: &Body, load: Inst, writes: &[Inst], is_certain: bool) -> bool {
        self.aliases.location(body, load).is_some_and(|location| {
            (is_certain || self.may_load_early(body, load, &location))
                && writes.len() <= MOST_WRITES
                && !writes.iter().any(|&write| self.aliases.may_write(body, write, &location))
        })
    }
}
