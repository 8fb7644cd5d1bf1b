//! Finds the value that a load would read, by walking back along every path to a store or a load of the
//! same bytes. Different values on different paths meet in phis.

use jit_host_ir::{
    Block, Body, Builder, Cfg, Effects, Inst, Module, Op, Substitution, SymbolId, Type, Value,
};
use rustc_hash::FxHashSet;
use smallvec::SmallVec;

use crate::analysis::{Aliases, Location, effects};
use crate::edit::{Fate, Ssa, reinterpret, revise_claims};
use crate::table::{Lists, Table, homes, per_block, per_inst};

/// The most accesses and blocks that one load looks at.
const LONGEST_WALK: u32 = 200;

pub(super) struct Loads<'a> {
    module: &'a Module,
    cfg: &'a Cfg,
    aliases: Aliases<'a>,
    homes: Table<Inst, Block>,
    /// Each block's loads and writes, and each load's position among them.
    accesses: Lists<Block, Inst>,
    positions: Table<Inst, u32>,
    /// The addresses that are accessed more than once, or may be. No other is worth a walk.
    seen: FxHashSet<(Value, i64)>,
    /// The load whose walk last came to each block.
    visitors: Table<Block, Option<Inst>>,
    ssa: Ssa,
}

/// What the accesses of one block say about a location.
enum Finding {
    Nothing,
    Holds(Value),
}

impl<'a> Loads<'a> {
    pub(super) fn new(module: &'a Module, function: SymbolId, body: &Body, cfg: &'a Cfg) -> Self {
        let (mut pairs, mut positions) = (Vec::new(), per_inst(body, 0));
        for &block in cfg.reverse_postorder() {
            let matters = |&&inst: &&Inst| {
                matches!(body[inst].op, Op::Load(_)) || effects(module, body, inst).contains(Effects::WRITES)
            };
            for (&inst, position) in body.insts(block).iter().filter(matters).zip(0..) {
                positions[inst] = position;
                pairs.push((block, inst));
            }
        }
        Self {
            module,
            cfg,
            aliases: Aliases::new(module, function, body, cfg),
            homes: homes(body),
            accesses: Lists::new(body.blocks().len(), &pairs),
            positions,
            seen: FxHashSet::default(),
            visitors: per_block(body, None),
            ssa: Ssa::default(),
        }
    }

    pub(super) fn homes(&self) -> &Table<Inst, Block> {
        &self.homes
    }

    pub(super) fn note_store(&mut self, body: &Body, store: Inst) {
        self.seen.extend(self.aliases.location(body, store).map(|location| (location.base, location.offset)));
    }

    /// The value of a load that is about to be appended to its block, if that is known.
    pub(super) fn forward(
        &mut self,
        body: &mut Body,
        load: Inst,
        block: Block,
        substitution: &Substitution,
    ) -> Option<Value> {
        let (location, ty) = (self.aliases.location(body, load)?, body[load].ty);
        if self.seen.insert((location.base, location.offset)) {
            return None;
        }
        let mut sources = self.sources(body, load, block, &location)?;
        sources.iter_mut().for_each(|(_, value)| *value = substitution.resolve(*value));
        let mut others = sources.iter().map(|&(_, value)| value).filter(|&value| value != load.into());
        let first = others.next()?;
        let replacement = if others.all(|value| value == first) {
            reinterpret(&mut Builder::at(self.module.types(), body, block), first, ty)
        } else if sources.iter().all(|&(_, value)| body.type_of(value) == ty) {
            let variable = self.ssa.variable(ty);
            sources.iter().for_each(|&(source, value)| self.ssa.write(variable, source, value));
            self.ssa.read(body, variable, block)
        } else {
            return None;
        };
        for earlier in sources.iter().filter_map(|(_, value)| value.as_inst()) {
            if matches!(body[earlier].op, Op::Load(_)) {
                revise_claims(body, earlier, Fate::StandsFor(load));
            }
        }
        if let Some(new) = replacement.as_inst().filter(|_| replacement != first) {
            self.homes[new] = block;
        }
        Some(replacement)
    }

    /// The last block on each path to a load that gives the location a known value, if every path has one.
    fn sources(
        &mut self,
        body: &Body,
        load: Inst,
        block: Block,
        location: &Location,
    ) -> Option<SmallVec<[(Block, Value); 4]>> {
        // Beyond its definition, the base would stand for another iteration's address.
        let base_home = location.base.as_inst().map_or(Block::ENTRY, |base| self.homes[base]);
        let mut budget = LONGEST_WALK;
        let mut sources = SmallVec::new();
        let mut pending = SmallVec::<[_; 16]>::from_slice(&[(block, self.positions[load] as usize)]);
        while let Some((block, end)) = pending.pop() {
            match self.search(body, &self.accesses[block][..end], load, location, &mut budget)? {
                Finding::Holds(value) => sources.push((block, value)),
                Finding::Nothing if block == base_home || block == Block::ENTRY => return None,
                Finding::Nothing => {
                    for &from in self.cfg.predecessors(block) {
                        budget = budget.checked_sub(1)?;
                        if self.visitors[from].replace(load) != Some(load) {
                            pending.push((from, self.accesses[from].len()));
                        }
                    }
                }
            }
        }
        Some(sources)
    }

    /// Looks through accesses from the last. It gives `None` if one may change the location.
    fn search(
        &self,
        body: &Body,
        accesses: &[Inst],
        load: Inst,
        location: &Location,
        budget: &mut u32,
    ) -> Option<Finding> {
        for &access in accesses.iter().rev() {
            *budget = budget.checked_sub(1)?;
            if let Some(other) = self.aliases.location(body, access)
                && (other.base, other.offset) == (location.base, location.offset)
            {
                let value =
                    if let Op::Store(_) = body[access].op { body.operands(access)[0] } else { access.into() };
                let (held, wanted) = (body.type_of(value), body[load].ty);
                let is_word =
                    |ty: Type| ty != Type::REFERENCE && matches!(ty.scalar_bits(), Some(8 | 16 | 32 | 64));
                if held == wanted || is_word(held) && is_word(wanted) && other.size >= location.size {
                    return Some(Finding::Holds(value));
                }
            }
            if self.aliases.may_write(body, access, location) {
                return None;
            }
        }
        Some(Finding::Nothing)
    }

    pub(super) fn finish(self, body: &mut Body, substitution: Substitution) {
        self.ssa.finish(body, self.cfg, substitution);
    }
}
