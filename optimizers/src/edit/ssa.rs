//! Turns variables that are assigned in several blocks into pruned SSA form.
//!
//! A phi may be needed at the iterated dominance frontier of a variable's assignments, but one is made
//! only when a read climbs the dominator tree and arrives there. So there are no dead phis, and no
//! liveness analysis.

use cranelift_entity::{PrimaryMap, entity_impl};
use jit_host_ir::{Block, Body, Cfg, Constant, Dominators, Inst, InstData, Op, Substitution, Type, Value};

use crate::table::{Lists, Table, per_block};

/// Something that is assigned more than once.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Variable(u32);
entity_impl!(Variable);

/// The assignments and reads of any number of variables, to be resolved together.
#[derive(Default)]
pub(crate) struct Ssa {
    types: PrimaryMap<Variable, Type>,
    writes: Vec<(Variable, (Block, Value))>,
    reads: Vec<(Variable, (Block, Inst))>,
}

impl Ssa {
    pub(crate) fn variable(&mut self, ty: Type) -> Variable {
        self.types.push(ty)
    }

    /// Records the value that a variable has at the end of a block. The last record for a block counts.
    #[inline]
    pub(crate) fn write(&mut self, variable: Variable, block: Block, value: Value) {
        self.writes.push((variable, (block, value)));
    }

    /// A stand-in for the value that a variable has at the start of a block.
    #[inline]
    pub(crate) fn read(&mut self, body: &mut Body, variable: Variable, block: Block) -> Value {
        let stand_in = body.create(InstData::new(Op::Phi, self.types[variable]), &[]);
        self.reads.push((variable, (block, stand_in)));
        stand_in.into()
    }

    /// Adds the phis, and replaces the stand-ins along with whatever else `substitution` holds.
    pub(crate) fn finish(self, body: &mut Body, cfg: &Cfg, mut substitution: Substitution) {
        self.resolve(body, cfg, &mut substitution);
        body.substitute(&substitution);
    }

    /// Adds the phis, and records what each stand-in stands for.
    pub(crate) fn resolve(self, body: &mut Body, cfg: &Cfg, substitution: &mut Substitution) {
        if !self.reads.is_empty() {
            let writes = Lists::new(self.types.len(), &self.writes);
            let reads = Lists::new(self.types.len(), &self.reads);
            let mut resolver = Resolver::new(body, cfg);
            for (variable, &ty) in self.types.iter().filter(|&(variable, _)| !reads[variable].is_empty()) {
                resolver.begin(variable, &writes[variable]);
                for &(block, stand_in) in &reads[variable] {
                    substitution.insert(stand_in, resolver.at_start(body, block, ty));
                }
                resolver.fill_phis(body, ty);
            }
            let phis = Lists::new(body.blocks().len(), &resolver.phis);
            for block in body.blocks().filter(|&block| !phis[block].is_empty()) {
                body.insts_mut(block).splice(..0, phis[block].iter().copied());
            }
        }
    }
}

/// What is known of the current variable in one block.
#[derive(Clone, Copy, Default)]
struct State {
    /// The variable that the rest is about. For any other, nothing is known.
    variable: Option<Variable>,
    joins: bool,
    at_start: Option<Value>,
    written: Option<Value>,
}

struct Resolver<'a> {
    cfg: &'a Cfg,
    dominators: Dominators,
    frontiers: Lists<Block, Block>,
    states: Table<Block, State>,
    variable: Option<Variable>,
    phis: Vec<(Block, Inst)>,
    filled: usize,
    blocks: Vec<Block>,
    operands: Vec<Value>,
}

impl<'a> Resolver<'a> {
    fn new(body: &Body, cfg: &'a Cfg) -> Self {
        let dominators = Dominators::new(cfg);
        let mut pairs = Vec::new();
        let mut latest = per_block(body, Block::ENTRY);
        for &join in cfg.reverse_postorder().iter().filter(|&&block| cfg.predecessors(block).len() > 1) {
            for &from in cfg.predecessors(join) {
                let mut climber = Some(from);
                while let Some(block) = climber.filter(|_| climber != dominators.parent(join))
                    && std::mem::replace(&mut latest[block], join) != join
                {
                    pairs.push((block, join));
                    climber = dominators.parent(block);
                }
            }
        }
        let (frontiers, states) =
            (Lists::new(body.blocks().len(), &pairs), per_block(body, State::default()));
        let (phis, blocks, operands) = Default::default();
        Self { cfg, dominators, frontiers, states, variable: None, phis, filled: 0, blocks, operands }
    }

    #[inline]
    fn state(states: &mut Table<Block, State>, variable: Option<Variable>, block: Block) -> &mut State {
        let state = &mut states[block];
        if state.variable != variable {
            *state = State { variable, ..State::default() };
        }
        state
    }

    fn begin(&mut self, variable: Variable, writes: &[(Block, Value)]) {
        self.variable = Some(variable);
        for &(block, value) in writes {
            if Self::state(&mut self.states, self.variable, block).written.replace(value).is_none() {
                self.blocks.push(block);
            }
        }
        while let Some(block) = self.blocks.pop() {
            for &join in &self.frontiers[block] {
                let state = Self::state(&mut self.states, self.variable, join);
                if !std::mem::replace(&mut state.joins, true) && state.written.is_none() {
                    self.blocks.push(join);
                }
            }
        }
    }

    fn at_start(&mut self, body: &mut Body, mut block: Block, ty: Type) -> Value {
        let value = loop {
            let state = Self::state(&mut self.states, self.variable, block);
            if let Some(value) = state.at_start {
                break value;
            }
            self.blocks.push(block);
            if state.joins {
                let phi = body.create(InstData::new(Op::Phi, ty), &[]);
                self.phis.push((block, phi));
                break phi.into();
            }
            let Some(parent) = self.dominators.parent(block) else {
                break body.constant(Constant::undef(ty));
            };
            if let Some(value) = Self::state(&mut self.states, self.variable, parent).written {
                break value;
            }
            block = parent;
        };
        self.blocks.drain(..).for_each(|climbed| self.states[climbed].at_start = Some(value));
        value
    }

    fn fill_phis(&mut self, body: &mut Body, ty: Type) {
        while let Some(&(block, phi)) = self.phis.get(self.filled) {
            self.filled += 1;
            for &from in self.cfg.predecessors(block) {
                let written = Self::state(&mut self.states, self.variable, from).written;
                let value = written.unwrap_or_else(|| self.at_start(body, from, ty));
                self.operands.extend([value, from.into()]);
            }
            body.set_operands(phi, &self.operands);
            self.operands.clear();
        }
    }
}
