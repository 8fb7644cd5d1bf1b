//! Turns variables that are assigned in several blocks into pruned SSA form.
//!
//! A phi may be needed at the iterated dominance frontier of a variable's assignments, but one is made
//! only when it is the nearest definition above a read. So there are no dead phis, and no liveness analysis.
//!
//! The phis of some bodies are as many as their variables times their blocks. Once the budget is spent,
//! the variables that are left go to the frame instead.

use cranelift_entity::{PrimaryMap, entity_impl};
use jit_host_ir::{
    Access, Align, Block, Body, Cfg, Constant, Dominators, Inst, InstData, Op, Substitution, Type, Value,
};

use crate::budget::Budget;
use crate::table::{Lists, Table, per_block};

/// What a phi and each of its edges are charged, since everything after this pass has to handle them.
const PHI_STEPS: usize = 16;
const EDGE_STEPS: usize = 4;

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

    /// Adds the phis, and records what each stand-in stands for. The graph stays as it is, unless an
    /// `invoke` writes a variable.
    pub(crate) fn resolve(self, body: &mut Body, cfg: &Cfg, substitution: &mut Substitution) {
        if self.reads.is_empty() {
            return;
        }
        let writes = Lists::new(self.types.len(), &self.writes);
        let reads = Lists::new(self.types.len(), &self.reads);
        let (mut resolver, mut in_frame) = (Resolver::new(body, cfg), Vec::new());
        for (variable, &ty) in self.types.iter().filter(|&(variable, _)| !reads[variable].is_empty()) {
            if resolver.begin(variable, &writes[variable], &reads[variable]).is_none() {
                in_frame.push((ty, &writes[variable], &reads[variable]));
                continue;
            }
            for &(block, stand_in) in &reads[variable] {
                substitution.insert(stand_in, resolver.at_start(body, block, ty));
            }
            resolver.fill_phis(body, ty);
        }
        prepend(body, &resolver.phis, |_| false);
        if !in_frame.is_empty() {
            keep_in_frame(body, &in_frame);
        }
    }
}

/// Puts instructions at the starts of their blocks, but after those that `leads` picks.
fn prepend(body: &mut Body, insts: &[(Block, Inst)], leads: impl Fn(Op) -> bool) {
    let insts = Lists::new(body.blocks().len(), insts);
    for block in body.blocks().filter(|&block| !insts[block].is_empty()) {
        let start = body.insts(block).iter().take_while(|&&inst| leads(body[inst].op)).count();
        body.insts_mut(block).splice(start..start, insts[block].iter().copied());
    }
}

/// A variable's type, writes and reads.
type Accesses<'a> = (Type, &'a [(Block, Value)], &'a [(Block, Inst)]);

/// Turns the stand-ins into loads. The accesses are volatile, so that no later pass tries again.
#[cold]
fn keep_in_frame(body: &mut Body, variables: &[Accesses]) {
    const ACCESS: Access = Access { volatile: true, ..Access::plain(Align::EIGHT) };
    let (one, mut slots, mut loads) = (body.int(Type::I32, 1), Vec::new(), Vec::new());
    let mut after_invokes = Vec::new();
    for &(ty, writes, reads) in variables {
        let slot = body.create(InstData::new(Op::Alloca(ty, ACCESS.align), Type::PTR), &[one]);
        slots.push((Block::ENTRY, slot));
        for &(block, stand_in) in reads {
            body.replace(stand_in, InstData::new(Op::Load(ACCESS), ty), &[slot.into()]);
            loads.push((block, stand_in));
        }
        for &(block, value) in writes {
            // Nothing may come between a tail call and its return.
            let Some(next) = body.successors(block).next() else { continue };
            let store = body.create(InstData::new(Op::Store(ACCESS), Type::VOID), &[value, slot.into()]);
            let end = body.insts(block).len() - 1;
            if value == body.insts(block)[end].into() {
                after_invokes.push((block, next, store));
            } else {
                body.insts_mut(block).insert(end, store);
            }
        }
    }
    prepend(body, &loads, |op| matches!(op, Op::Phi | Op::LandingPad));
    prepend(body, &slots, |_| false);
    for (block, normal, store) in after_invokes {
        let between = body.split_edge(block, normal);
        body.insts_mut(between).insert(0, store);
    }
}

/// What is known of the current variable in one block.
#[derive(Clone, Copy, Default)]
struct State {
    /// The variable that the rest is about. For any other, nothing is known.
    variable: Option<Variable>,
    joins: bool,
    phi: Option<Inst>,
    written: Option<Value>,
}

struct Resolver<'a> {
    cfg: &'a Cfg,
    dominators: Dominators,
    budget: Budget,
    /// Each block's dominance frontier, unless they are too large.
    frontiers: Option<Lists<Block, Block>>,
    states: Table<Block, State>,
    variable: Option<Variable>,
    /// The blocks that write or join the variable.
    definers: Vec<Block>,
    /// For each run of numbers in the dominator tree: its first, and the nearest definer above those blocks.
    runs: Vec<(u32, Option<Block>)>,
    open: Vec<Block>,
    phis: Vec<(Block, Inst)>,
    filled: usize,
    operands: Vec<Value>,
}

fn frontiers(body: &Body, cfg: &Cfg, tree: &Dominators, budget: &mut Budget) -> Option<Lists<Block, Block>> {
    let mut pairs = Vec::new();
    let mut latest = per_block(body, Block::ENTRY);
    for &join in cfg.reverse_postorder().iter().filter(|&&block| cfg.predecessors(block).len() > 1) {
        let known = pairs.len();
        for &from in cfg.predecessors(join) {
            let mut climber = Some(from);
            while let Some(block) = climber.filter(|_| climber != tree.parent(join))
                && std::mem::replace(&mut latest[block], join) != join
            {
                pairs.push((block, join));
                climber = tree.parent(block);
            }
        }
        budget.charge(pairs.len() - known).then_some(())?;
    }
    Some(Lists::new(body.blocks().len(), &pairs))
}

impl<'a> Resolver<'a> {
    fn new(body: &Body, cfg: &'a Cfg) -> Self {
        let (dominators, mut budget) = (Dominators::new(cfg), Budget::for_pass(body));
        let frontiers = frontiers(body, cfg, &dominators, &mut budget);
        let (states, variable) = (per_block(body, State::default()), None);
        let (definers, runs, open, phis, filled, operands) = Default::default();
        Self {
            cfg,
            dominators,
            budget,
            frontiers,
            states,
            variable,
            definers,
            runs,
            open,
            phis,
            filled,
            operands,
        }
    }

    #[inline]
    fn state(states: &mut Table<Block, State>, variable: Option<Variable>, block: Block) -> &mut State {
        let state = &mut states[block];
        if state.variable != variable {
            *state = State { variable, ..State::default() };
        }
        state
    }

    /// Turns to a variable, unless the budget cannot pay for finding its phis.
    fn begin(
        &mut self,
        variable: Variable,
        writes: &[(Block, Value)],
        reads: &[(Block, Inst)],
    ) -> Option<()> {
        self.variable = Some(variable);
        self.definers.clear();
        // Below a write that comes before every read, nothing that happens elsewhere can be seen.
        let top = self.lowest_above(writes, reads);
        let scope = self.dominators.subtree(top.unwrap_or(Block::ENTRY));
        let is_in_scope = |block| scope.contains(&self.dominators.subtree(block).start);
        for &(block, value) in writes.iter().filter(|&&(block, _)| is_in_scope(block)) {
            if Self::state(&mut self.states, self.variable, block).written.replace(value).is_none() {
                self.definers.push(block);
            }
        }
        let mut visited = 0;
        while let Some(&block) = self.definers.get(visited) {
            visited += 1;
            if Some(block) == top {
                continue;
            }
            let frontier = &self.frontiers.as_ref()?[block];
            self.budget.charge(1 + frontier.len()).then_some(())?;
            for &join in frontier.iter().filter(|&&join| is_in_scope(join) && Some(join) != top) {
                let state = Self::state(&mut self.states, self.variable, join);
                if !std::mem::replace(&mut state.joins, true) && state.written.is_none() {
                    self.definers.push(join);
                }
            }
        }
        self.find_runs();
        Some(())
    }

    /// The lowest block that writes, and that strictly dominates every read.
    fn lowest_above(&self, writes: &[(Block, Value)], reads: &[(Block, Inst)]) -> Option<Block> {
        let subtree = |block| self.dominators.subtree(block);
        let numbers = reads.iter().map(|&(block, _)| subtree(block).start);
        let (first, last) = numbers.fold((u32::MAX, 0), |(first, last), at| (first.min(at), last.max(at)));
        let blocks = writes.iter().map(|&(block, _)| block);
        let above = blocks.filter(|&block| subtree(block).start < first && last < subtree(block).end);
        above.max_by_key(|&block| subtree(block).start)
    }

    fn find_runs(&mut self) {
        let Self { dominators, definers, runs, open, .. } = self;
        definers.sort_unstable_by_key(|&block| dominators.subtree(block).start);
        runs.clear();
        runs.push((0, None));
        for next in definers.iter().copied().map(Some).chain([None]) {
            let start = next.map_or(u32::MAX, |next| dominators.subtree(next).start);
            while let Some(closed) = open.pop_if(|block| dominators.subtree(*block).end <= start) {
                runs.push((dominators.subtree(closed).end, open.last().copied()));
            }
            runs.push((start, next));
            open.extend(next);
        }
    }

    fn at_start(&mut self, body: &mut Body, block: Block, ty: Type) -> Value {
        match self.dominators.parent(block) {
            _ if Self::state(&mut self.states, self.variable, block).joins => self.phi(body, block, ty),
            Some(parent) => self.at_end(body, parent, ty),
            None => body.constant(Constant::undef(ty)),
        }
    }

    fn at_end(&mut self, body: &mut Body, block: Block, ty: Type) -> Value {
        let number = self.dominators.subtree(block).start;
        match self.runs[self.runs.partition_point(|&(first, _)| first <= number) - 1].1 {
            Some(definer) => self.states[definer].written.unwrap_or_else(|| self.phi(body, definer, ty)),
            None => body.constant(Constant::undef(ty)),
        }
    }

    fn phi(&mut self, body: &mut Body, block: Block, ty: Type) -> Value {
        let phi = self.states[block].phi.get_or_insert_with(|| {
            let phi = body.create(InstData::new(Op::Phi, ty), &[]);
            self.phis.push((block, phi));
            phi
        });
        (*phi).into()
    }

    fn fill_phis(&mut self, body: &mut Body, ty: Type) {
        while let Some(&(block, phi)) = self.phis.get(self.filled) {
            self.filled += 1;
            for &from in self.cfg.predecessors(block) {
                let value = self.at_end(body, from, ty);
                self.operands.extend([value, from.into()]);
            }
            self.budget.charge(PHI_STEPS + EDGE_STEPS * self.cfg.predecessors(block).len());
            body.set_operands(phi, &self.operands);
            self.operands.clear();
        }
    }
}
