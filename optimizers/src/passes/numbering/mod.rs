//! Value numbering over the dominator tree: a value that a dominator has computed, that the branches on
//! the way here have decided, or that [memory](loads) is known to hold, is not computed again.

mod loads;

use jit_host_ir::{
    Block, Body, Constant, Dominators, Effects, Inst, IntPredicate, Module, Op, Substitution, SymbolId, Type,
    Value,
};
use loads::Loads;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::analysis::{Fact, Range, effects, facts_on_edge, implied};
use crate::edit::{Fate, prune, revise_claims};

/// Removes redundant computations, comparisons and loads, in blocks that run.
pub fn number_values(module: &Module, function: SymbolId, body: &mut Body) {
    let cfg = prune(body);
    let dominators = Dominators::new(&cfg);
    let mut loads = Loads::new(module, function, body, &cfg);
    let mut known = Knowledge {
        module,
        dominators: &dominators,
        expressions: FxHashMap::default(),
        ranges: FxHashMap::default(),
        relations: FxHashMap::default(),
    };
    known.expressions.reserve(body.size() / 2);
    let mut substitution = Substitution::default();
    let mut pending = vec![Block::ENTRY];
    while let Some(block) = pending.pop() {
        pending.extend(dominators.children(block).iter().rev());
        if let &[from] = cfg.predecessors(block) {
            facts_on_edge(body, from, block, &mut |fact| known.learn(fact, block));
        }
        // Sharing saves nothing where nothing runs, and keeps values alive for longer.
        if body.frequency(block) == Some(0.0) {
            continue;
        }
        for inst in body.take_insts(block) {
            body.operands_mut(inst).iter_mut().for_each(|operand| *operand = substitution.resolve(*operand));
            let replacement = match body[inst].op {
                Op::Phi => known.sole_dominating_value(body, inst, block, loads.homes()),
                Op::Load(_) => loads.forward(body, inst, block, &substitution),
                Op::Store(_) => {
                    loads.note_store(body, inst);
                    None
                }
                _ => known.visit(body, inst, block),
            };
            match replacement {
                Some(value) => substitution.insert(inst, value),
                None => body.append(block, inst),
            }
        }
    }
    loads.finish(body, substitution);
}

/// An operation with its operands.
type Expression = (Op, Type, [Option<Value>; 3]);

/// What is known, each item with the block from which it holds. The walk is in preorder, so an item that
/// does not dominate the current block will never do so again.
struct Knowledge<'a> {
    module: &'a Module,
    dominators: &'a Dominators,
    expressions: FxHashMap<Expression, (Block, Inst)>,
    ranges: FxHashMap<Value, SmallVec<[(Block, Range); 1]>>,
    relations: FxHashMap<(Value, Value), (Block, IntPredicate)>,
}

impl Knowledge<'_> {
    fn learn(&mut self, fact: Fact, block: Block) {
        match fact {
            Fact::Within(value, range) => {
                let range = self.range(value, block).map_or(range, |known| known.meet(range));
                self.ranges.entry(value).or_default().push((block, range));
            }
            Fact::Related(left, predicate, right) => {
                self.relations.insert((left, right), (block, predicate));
                self.relations.insert((right, left), (block, predicate.swapped()));
            }
        }
    }

    #[inline]
    fn range(&mut self, value: Value, block: Block) -> Option<Range> {
        let stack = self.ranges.get_mut(&value)?;
        while !self.dominators.dominates(stack.last()?.0, block) {
            stack.pop();
        }
        stack.last().map(|&(_, range)| range)
    }

    fn visit(&mut self, body: &mut Body, inst: Inst, block: Block) -> Option<Value> {
        self.use_constants(body, inst, block);
        let (data, operands) = (body[inst], body.operands(inst));
        if let (Op::ICmp(predicate), &[left, right], Type::I1) = (data.op, operands, data.ty)
            && let Some(outcome) = self.decide(body, predicate, left, right, block)
        {
            return Some(body.constant(Constant::bool(outcome)));
        }
        let is_repeatable = match data.op {
            // A division that dominates this one has not faulted, and such a call has returned.
            Op::Binary(_) => true,
            Op::Call(_) => {
                effects(self.module, body, inst) == Effects::PINNED && !body.must_reuse_frame(inst)
            }
            _ => body.effects(inst) == Effects::PURE,
        };
        if !is_repeatable || operands.len() > 3 {
            return None;
        }
        let mut key = [0, 1, 2].map(|position| operands.get(position).copied());
        if matches!(data.op, Op::Binary(op) if op.is_commutative()) {
            key[..2].sort_unstable();
        }
        let entry = self.expressions.entry((data.op, data.ty, key)).or_insert((block, inst));
        if !self.dominators.dominates(entry.0, block) {
            *entry = (block, inst);
        }
        let earlier = Some(entry.1).filter(|&earlier| earlier != inst)?;
        revise_claims(body, earlier, Fate::StandsFor(inst));
        Some(earlier.into())
    }

    /// Replaces each integer operand that can have only one value here.
    fn use_constants(&mut self, body: &mut Body, inst: Inst, block: Block) {
        for position in 0..body.operands(inst).len() {
            let operand = body.operands(inst)[position];
            let ty = body.type_of(operand);
            if !operand.is_constant()
                && ty.is_int()
                && let Some(bits) = self.range(operand, block).and_then(Range::single)
            {
                body.operands_mut(inst)[position] = body.constant(Constant::bits(ty, bits));
            }
        }
    }

    fn decide(
        &mut self,
        body: &Body,
        asked: IntPredicate,
        left: Value,
        right: Value,
        block: Block,
    ) -> Option<bool> {
        if let Some(bound) = body.as_u64(right) {
            return self.range(left, block)?.decides(asked, bound);
        }
        let &(since, known) = self.relations.get(&(left, right))?;
        implied(known, asked).filter(|_| self.dominators.dominates(since, block))
    }

    /// A phi of one value and `undef` is that value, if it is available.
    fn sole_dominating_value(
        &self,
        body: &Body,
        phi: Inst,
        block: Block,
        homes: &crate::table::Table<Inst, Block>,
    ) -> Option<Value> {
        let is_defined = |&value: &Value| {
            value != phi.into() && !body.as_constant(value).is_some_and(Constant::is_undefined)
        };
        let mut values = body.incoming(phi).map(|(value, _)| value).filter(is_defined);
        let sole = values.next().filter(|&first| values.all(|value| value == first))?;
        let (inst, parent) = (sole.as_inst()?, self.dominators.parent(block)?);
        (!body[inst].op.is_terminator() && self.dominators.dominates(homes[inst], parent)).then_some(sole)
    }
}
