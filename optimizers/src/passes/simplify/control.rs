//! Rules for phis, selects and terminators.

use jit_host_ir::{
    Block, CastOp, Constant, ConstantKind, Flags, Inst, InstData, IntPredicate, Op, Type, Value,
};

use super::{Edges, Simplifier};
use crate::edit::{make_jump, taken_target};
use crate::table::operands;

impl Simplifier<'_> {
    pub(super) fn may_lead(&self, from: Block, to: Block) -> bool {
        match self.edges[from] {
            Edges::Unvisited | Edges::All => true,
            Edges::Only(target) => target == to,
            Edges::None => false,
        }
    }

    pub(super) fn visit_phi(&mut self, phi: Inst, block: Block) -> Option<Value> {
        // Without a value from an earlier block, a phi might come to be defined by its own users.
        let is_entered = |(_, from)| self.edges[from] != Edges::Unvisited && self.may_lead(from, block);
        let is_grounded = self.body.incoming(phi).any(is_entered);
        let value = if is_grounded { self.sole_value(phi, block) } else { None };
        if value.is_none() {
            self.known.learn(self.body, phi);
            self.kept.push(phi);
        }
        value
    }

    /// Says whether any of the block's phis went.
    pub(super) fn revisit_phis(&mut self, block: Block) -> bool {
        let (count, mut any_went) = (self.body.phis(block).len(), false);
        for position in (0..count).rev() {
            let phi = self.body.insts(block)[position];
            self.resolve_operands(phi);
            if let Some(value) = self.sole_value(phi, block) {
                self.substitution.insert(phi, value);
                any_went = true;
            }
        }
        if any_went {
            self.body.insts_mut(block).retain(|&inst| self.substitution.resolve(inst.into()) == inst.into());
        }
        any_went
    }

    /// The one value that a phi receives over live edges.
    fn sole_value(&mut self, phi: Inst, block: Block) -> Option<Value> {
        let (mut sole, mut undefined) = (None, false);
        for (value, from) in self.body.incoming(phi) {
            if value == phi.into() || !self.may_lead(from, block) {
                continue;
            }
            if self.is_undefined(value) {
                undefined = true;
            } else if *sole.get_or_insert(value) != value {
                return None;
            }
        }
        match sole {
            // An instruction need not dominate the edges that bring `undef`.
            Some(value) => (!undefined || value.as_inst().is_none()).then_some(value),
            None => Some(self.body.constant(Constant::undef(self.body[phi].ty))),
        }
    }

    pub(super) fn selection(&mut self, inst: Inst) -> Option<Value> {
        let ([condition, if_true, if_false], ty) = (operands(self.body, inst), self.body[inst].ty);
        if if_true == if_false || self.is_undefined(if_false) {
            return Some(if_true);
        }
        if self.is_undefined(if_true) {
            return Some(if_false);
        }
        if let Some(bits) = self.body.as_u64(condition) {
            return Some(if bits != 0 { if_true } else { if_false });
        }
        if let Some(inner) = self.negated(condition) {
            return Some(self.emit(Op::Select, ty, Flags::empty(), &[inner, if_false, if_true]));
        }
        // Where the two are equal, either will do. Equal pointers may differ in what they can reach.
        if ty.is_int()
            && let Some((Op::ICmp(predicate), compared)) = self.body.definition(condition)
            && (compared == [if_true, if_false] || compared == [if_false, if_true])
            && matches!(predicate, IntPredicate::Eq | IntPredicate::Ne)
        {
            return Some(if predicate == IntPredicate::Ne { if_true } else { if_false });
        }
        let (condition, extend) = match (self.body.as_i64(if_true)?, self.body.as_i64(if_false)?) {
            _ if !ty.is_int() => return None,
            (1, 0) => (condition, CastOp::ZExt),
            (-1, 0) => (condition, CastOp::SExt),
            (0, 1) => (self.not(condition), CastOp::ZExt),
            (0, -1) => (self.not(condition), CastOp::SExt),
            _ => return None,
        };
        Some(self.cast(extend, condition, ty))
    }

    /// Simplifies a terminator in place, and gives its target if that makes it a jump.
    pub(super) fn terminator(&mut self, inst: Inst) -> Option<Block> {
        let target = match self.body[inst].op {
            Op::Branch => self.branch(inst),
            Op::Switch => self.switch(inst),
            Op::IndirectBr => match self.body.as_constant(self.body.operands(inst)[0])?.kind {
                ConstantKind::BlockAddress(_, label) => {
                    let mut targets = self.body.operands(inst).iter().filter_map(|target| target.as_block());
                    targets.find(|&target| self.body.label(target) == Some(label))
                }
                _ => None,
            },
            _ => None,
        }?;
        make_jump(self.body, inst, target);
        Some(target)
    }

    fn branch(&mut self, inst: Inst) -> Option<Block> {
        let [condition, if_true, if_false] = operands(self.body, inst);
        if let Some(bits) = self.condition_bits(condition) {
            return taken_target(self.body, inst, bits);
        }
        if if_true == if_false || self.is_dead_end(if_false) {
            return if_true.as_block();
        }
        if self.is_dead_end(if_true) {
            return if_false.as_block();
        }
        let inner = self.negated(condition)?;
        // Branch weights would now be the wrong way round.
        self.body.replace(inst, InstData::new(Op::Branch, Type::VOID), &[inner, if_false, if_true]);
        None
    }

    fn switch(&mut self, inst: Inst) -> Option<Block> {
        let [value, default] = operands(self.body, inst);
        if let Some(bits) = self.condition_bits(value) {
            return taken_target(self.body, inst, bits);
        }
        let known = self.bits(value);
        let is_possible =
            |case| self.body.as_u64(case).is_none_or(|bits| bits & known.zeros | !bits & known.ones == 0);
        let cases = self.body.operands(inst)[2..].chunks_exact(2);
        let mut kept = vec![value, default];
        kept.extend(cases.filter(|case| case[1] != default && is_possible(case[0])).flatten());
        let (condition, if_true, if_false) = match kept[2..] {
            [] => return default.as_block(),
            [case, target] => (self.compare(IntPredicate::Eq, value, case), target, default),
            [case, first, _, second] if self.is_dead_end(default) => {
                (self.compare(IntPredicate::Eq, value, case), first, second)
            }
            _ => {
                match self.made_by(Op::Select, value).and_then(|select| self.targets_of_select(inst, select))
                {
                    Some(branch) => branch,
                    None => {
                        if kept.len() != self.body.operands(inst).len() {
                            self.body.replace(inst, InstData::new(Op::Switch, Type::VOID), &kept);
                        }
                        return None;
                    }
                }
            }
        };
        self.body.replace(inst, InstData::new(Op::Branch, Type::VOID), &[condition, if_true, if_false]);
        self.branch(inst)
    }

    fn targets_of_select(
        &self,
        switch: Inst,
        [condition, one, other]: [Value; 3],
    ) -> Option<(Value, Value, Value)> {
        let target = |value| taken_target(self.body, switch, self.body.as_u64(value)?).map(Value::from);
        Some((condition, target(one)?, target(other)?))
    }

    fn condition_bits(&self, condition: Value) -> Option<u64> {
        self.body.as_u64(condition).or_else(|| self.is_undefined(condition).then_some(0))
    }

    /// Does the block promise, before doing anything, that it is never reached?
    fn is_dead_end(&self, target: Value) -> bool {
        let first = target.as_block().and_then(|block| self.body.insts(block).first());
        first.is_some_and(|&inst| matches!(self.body[inst].op, Op::Unreachable))
    }
}
