//! Duplicates blocks within a body. Jump threading, loop rotation and unrolling are all this.
//!
//! A copy starts out word for word, so it still names the originals' values, and no phi knows of it. The
//! pass then points edges wherever it likes, as long as each joins two blocks whose originals were
//! joined. At the end, each instruction and its copies count as assignments to one variable, and SSA
//! form is built anew for those.

use jit_host_ir::{Block, Body, Cfg, Inst, Known, Op, Substitution, Type, Value};

use super::{Fate, Ssa, Variable, add_block, prune, revise_claims};
use crate::table::{Lists, Table, per_block};

#[derive(Default)]
pub(crate) struct Duplicator {
    /// Each original block with a copy of it.
    copies: Vec<(Block, Block)>,
    originals: Table<Block, Option<Block>>,
    variables: Table<Inst, Option<Variable>>,
    ssa: Ssa,
}

/// May a block be copied, and may its predecessors choose between it and the copy?
pub(crate) fn can_duplicate(body: &Body, block: Block) -> bool {
    let is_unique = |&inst: &Inst| {
        let attributes = body.details(inst).attributes.function();
        matches!(body[inst].op, Op::LandingPad | Op::Alloca(..) | Op::CallBr(_))
            || body[inst].ty == Type::TOKEN
            || attributes.has(Known::NoDuplicate)
            || attributes.has(Known::Convergent)
    };
    body.label(block).is_none() && !body.insts(block).iter().any(is_unique)
}

impl Duplicator {
    /// A copy of a block, which takes this much of its frequency away from it.
    pub(crate) fn copy(&mut self, body: &mut Body, block: Block, frequency: Option<f32>) -> Block {
        let copy = add_block(body, frequency);
        body.set_guessed(copy, body.is_guessed(block));
        // Estimates must not make a block that ran look as if it never did.
        let rest = body.frequency(block).zip(frequency).map(|(all, taken)| (all - taken).max(all / 64.0));
        body.set_frequency(block, rest);
        let original = self.originals[block].unwrap_or(block);
        self.originals[copy] = Some(original);
        self.copies.push((original, copy));
        let mut operands = Vec::new();
        for position in 0..body.insts(block).len() {
            let inst = body.insts(block)[position];
            // The original is now one of several too.
            revise_claims(body, inst, Fate::Moved);
            let data = body[inst];
            operands.clear();
            operands.extend(body.operands(inst).iter().take_while(|_| !matches!(data.op, Op::Phi)));
            let twin = body.push(copy, data, &operands);
            if data.ty != Type::VOID {
                self.variables[twin] =
                    Some(*self.variables[inst].get_or_insert_with(|| self.ssa.variable(data.ty)));
            }
        }
        copy
    }

    /// Restores the phis and SSA form, and says whether anything was copied.
    pub(crate) fn finish(self, body: &mut Body) -> bool {
        if self.copies.is_empty() {
            return false;
        }
        self.rebuild_phis(body);
        let cfg = prune(body);
        self.rename(body, &cfg);
        true
    }

    fn rebuild_phis(&self, body: &mut Body) {
        let cfg = Cfg::new(body);
        let copies = Lists::new(body.blocks().len(), &self.copies);
        let mut values = per_block(body, None);
        let mut operands = Vec::new();
        for block in body.blocks().filter(|&block| self.originals[block].is_none()) {
            let is_new = |&from: &Block| self.originals[from].is_some();
            if copies[block].is_empty() && !cfg.predecessors(block).iter().any(is_new) {
                continue;
            }
            for position in 0..body.phis(block).len() {
                body.incoming(body.insts(block)[position])
                    .for_each(|(value, from)| values[from] = Some(value));
                for &version in copies[block].iter().chain([&block]) {
                    operands.clear();
                    for &from in cfg.predecessors(version) {
                        let value: Option<Value> = values[self.originals[from].unwrap_or(from)];
                        operands.extend([value.expect("the originals were joined"), from.into()]);
                    }
                    body.set_operands(body.insts(version)[position], &operands);
                }
            }
        }
    }

    fn rename(mut self, body: &mut Body, cfg: &Cfg) {
        let mut current = Table::<Variable, Option<(Block, Value)>>::new();
        // A phi's operands are read at the ends of its predecessors.
        let mut phi_operands = Vec::new();
        for &block in cfg.reverse_postorder() {
            for &phi in body.phis(block) {
                let varying = body
                    .incoming(phi)
                    .enumerate()
                    .filter(|(_, (value, _))| self.variable_of(*value).is_some());
                phi_operands.extend(varying.map(|(edge, (_, from))| (from, (phi, 2 * edge))));
            }
        }
        let phi_operands = Lists::new(body.blocks().len(), &phi_operands);
        for &block in cfg.reverse_postorder() {
            for position in 0..body.insts(block).len() {
                let inst = body.insts(block)[position];
                let count = if matches!(body[inst].op, Op::Phi) { 0 } else { body.operands(inst).len() };
                (0..count).for_each(|operand| self.read(body, &current, block, (inst, operand)));
                if let Some(variable) = self.variables[inst] {
                    current[variable] = Some((block, inst.into()));
                    self.ssa.write(variable, block, inst.into());
                }
            }
            phi_operands[block].iter().for_each(|&operand| self.read(body, &current, block, operand));
        }
        self.ssa.finish(body, cfg, Substitution::default());
    }

    #[inline]
    fn read(
        &mut self,
        body: &mut Body,
        current: &Table<Variable, Option<(Block, Value)>>,
        block: Block,
        (user, position): (Inst, usize),
    ) {
        if let Some(variable) = self.variable_of(body.operands(user)[position]) {
            body.operands_mut(user)[position] = match current[variable] {
                Some((holds_in, value)) if holds_in == block => value,
                _ => self.ssa.read(body, variable, block),
            };
        }
    }

    #[inline]
    fn variable_of(&self, value: Value) -> Option<Variable> {
        self.variables[value.as_inst()?]
    }
}
