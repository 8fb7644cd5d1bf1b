//! Edits that reach beyond one instruction: replacing values, retyping, and keeping phis true to edges.

use std::cell::Cell;

use smallvec::SmallVec;

use super::{Block, Body, Details, Inst, InstData, Value};
use crate::{Op, Type};

/// Replacements for instructions' results, to be applied in one sweep by [`Body::substitute`].
#[derive(Clone, Debug, Default)]
pub struct Substitution(Vec<Cell<Option<Value>>>);

impl Substitution {
    /// No replacements yet, with room for one for each instruction of a body.
    pub fn for_body(body: &Body) -> Self {
        Self(Vec::with_capacity(2 * body.inst_bound()))
    }

    /// Records that users of `inst` should use `value`, which must not resolve to `inst` itself.
    #[inline]
    pub fn insert(&mut self, inst: Inst, value: Value) {
        debug_assert_ne!(self.resolve(value), inst.into(), "a value cannot stand for itself");
        let index = inst.as_u32() as usize;
        if index >= self.0.len() {
            self.0.resize((index + 1).next_multiple_of(64), Cell::new(None));
        }
        self.0[index].set(Some(value));
    }

    /// What `value` stands for once every replacement is made.
    #[inline]
    pub fn resolve(&self, mut value: Value) -> Value {
        // Each step also shortens the chain, or many uses of a long one would take quadratic time.
        let mut previous: Option<&Cell<_>> = None;
        while let Some(entry) = value.as_inst().and_then(|inst| self.0.get(inst.as_u32() as usize))
            && let Some(next) = entry.get()
        {
            previous.replace(entry).inspect(|previous| previous.set(Some(next)));
            value = next;
        }
        value
    }

    /// Is there nothing to replace?
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

/// A shorter list of operands is moved sooner than it is given room.
const LONG_LIST: usize = 64;

impl Body {
    /// Adds operands after those that an instruction has. A switch may get its cases one by one, between other
    /// instructions, so a long list that has to move takes room for as much again.
    pub fn extend_operands(&mut self, inst: Inst, more: &[Value]) {
        let old = self[inst].operand_range();
        let end = old.end + more.len();
        let has_room = !old.is_empty() && self.rooms.get(&old.start).is_some_and(|&limit| end <= limit);
        let code = self.code_mut();
        let (data, start) = (&mut code.insts[inst], code.operands.len());
        data.operand_count += more.len() as u32;
        if has_room {
            return code.operands[old.end..end].copy_from_slice(more);
        }
        if old.end == start {
            return code.operands.extend_from_slice(more);
        }
        data.first_operand = start as u32;
        code.operands.extend_from_within(old.clone());
        code.operands.extend_from_slice(more);
        if old.len() >= LONG_LIST {
            // Whatever maps all operands finds real ones there.
            code.operands.extend_from_within(start..);
            let limit = code.operands.len();
            self.rooms.insert(start, limit);
        }
    }

    /// Makes the replacements in every operand. The replaced instructions stay where they are.
    pub fn substitute(&mut self, substitution: &Substitution) {
        if !substitution.is_empty() {
            self.map_operands(|operand| substitution.resolve(operand));
        }
    }

    /// Replaces every operand, also those of dead instructions.
    pub fn map_operands(&mut self, mut map: impl FnMut(Value) -> Value) {
        self.code_mut().operands.iter_mut().for_each(|operand| *operand = map(*operand));
    }

    /// Replaces every type in the code. The constants and the details have their own tables.
    pub fn map_types(&mut self, mut map: impl FnMut(Type) -> Type) {
        let code = self.code_mut();
        code.params.iter_mut().for_each(|param| *param = map(*param));
        for data in code.insts.values_mut() {
            data.ty = map(data.ty);
            if let Some(ty) = data.op.type_mut() {
                *ty = map(*ty);
            }
        }
    }

    /// Changes every entry of the table of details, but for the empty one.
    pub(crate) fn edit_details(&mut self, change: impl FnMut(&mut Details)) {
        self.code_mut().details.values_mut().skip(1).for_each(change);
    }

    /// Tells the phis of `block` that its edges from `old` now come from `new`.
    pub fn rename_predecessor(&mut self, block: Block, old: Block, new: Block) {
        for position in 0..self.phis(block).len() {
            let phi = self.insts(block)[position];
            self.operands_mut(phi)
                .iter_mut()
                .filter(|from| **from == old.into())
                .for_each(|from| *from = new.into());
        }
    }

    /// Tells the phis of `block` that one of its edges from `predecessor` is gone.
    pub fn remove_incoming_edge(&mut self, block: Block, predecessor: Block) {
        for position in 0..self.phis(block).len() {
            let phi = self.insts(block)[position];
            let operands = self.operands_mut(phi);
            if let Some(found) = operands.iter().rposition(|&from| from == predecessor.into()) {
                operands.copy_within(found + 1.., found - 1);
                self[phi].operand_count -= 2;
            }
        }
    }

    /// Moves a block's instructions from `position` on into a new block, and returns that.
    /// The old block is left without a terminator.
    pub fn split_block(&mut self, block: Block, position: usize) -> Block {
        let rest = self.add_block();
        *self.insts_mut(rest) = self.insts_mut(block).split_off(position);
        self.set_frequency(rest, self.frequency(block));
        self.set_guessed(rest, self.is_guessed(block));
        let mut successors: SmallVec<[Block; 4]> = self.successors(rest).collect();
        successors.sort_unstable();
        successors.dedup();
        for successor in successors {
            self.rename_predecessor(successor, block, rest);
        }
        rest
    }

    /// Sends every edge from `from` to `to` through one new block, and returns that.
    /// `to` must not be a landing pad, nor `from` end in `indirectbr`.
    pub fn split_edge(&mut self, from: Block, to: Block) -> Block {
        let between = self.add_block();
        self.push(between, InstData::new(Op::Jump, Type::VOID), &[to.into()]);
        self.set_frequency(between, self.frequency(from).zip(self.frequency(to)).map(|(a, b)| a.min(b)));
        let terminator = self.terminator(from).expect("an edge starts at a terminator");
        let edges = self.operands_mut(terminator).iter_mut().filter(|target| **target == to.into());
        let count = edges.map(|target| *target = between.into()).count();
        (1..count).for_each(|_| self.remove_incoming_edge(to, from));
        self.rename_predecessor(to, from, between);
        between
    }
}
