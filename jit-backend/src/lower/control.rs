//! Blocks, edges and phis, branches, computed `goto` and landing pads.

use cranelift_codegen::ir::{self as clif, BlockArg, InstBuilder, types};
use cranelift_entity::{EntityRef, SecondaryMap};
use jit_host_ir::{Block, Inst, Label, Op, Value};
use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

use super::values::{Held, Values};
use super::{Lowering, TESTS_OVERFLOW, trap_code};
use crate::host;
use crate::{Trap, parts};

pub(super) type BlockArgs = SmallVec<[BlockArg; 8]>;

/// A phi with more edges than this gets an index, so that finding each does not take quadratic time.
const MOST_EDGES_SEARCHED: usize = 16;

#[derive(Default)]
pub(super) struct State {
    blocks: SecondaryMap<Block, Option<clif::Block>>,
    /// Whether something that is not cold leads to the block.
    is_warm: SecondaryMap<Block, bool>,
    /// Whether the block that is being filled is cold.
    in_cold: bool,
    incoming: FxHashMap<(Inst, Block), Value>,
    pads: FxHashSet<Block>,
}

impl Lowering<'_> {
    /// Starts to fill a block's counterpart.
    pub(super) fn start_block(&mut self, block: Block) {
        let counterpart = self.counterpart(block);
        self.control.in_cold =
            self.body.frequency(block).map_or(!self.control.is_warm[block], |count| count == 0.0);
        self.continue_in(counterpart);
    }

    /// Goes on in a new block that is as cold as the current one.
    pub(super) fn continue_in(&mut self, block: clif::Block) {
        self.switch_to(block);
        if self.control.in_cold {
            self.cursor.func.layout.set_cold(block);
        }
    }

    /// A block's counterpart, whose parameters are the parts of its phis and then of its landing pad.
    fn counterpart(&mut self, block: Block) -> clif::Block {
        if let Some(known) = self.control.blocks[block] {
            return known;
        }
        let counterpart = self.new_block();
        self.control.blocks[block] = Some(counterpart);
        for phi in self.live_phis(block) {
            let parts = parts::parts(self.types, self.body[phi].ty);
            let graph = &mut self.cursor.func.dfg;
            let params: Values =
                parts.iter().map(|part| graph.append_block_param(counterpart, part.register)).collect();
            self.insts[phi.index()] = self.hold(&params);
        }
        counterpart
    }

    fn live_phis(&self, block: Block) -> SmallVec<[Inst; 8]> {
        self.body.phis(block).iter().copied().filter(|&phi| !self.uses.is_dead(phi)).collect()
    }

    fn incoming(&mut self, phi: Inst, from: Block) -> Value {
        let (body, index) = (self.body, &mut self.control.incoming);
        if body.operands(phi).len() <= 2 * MOST_EDGES_SEARCHED {
            return body
                .incoming(phi)
                .find(|edge| edge.1 == from)
                .expect("a phi has a value for each edge")
                .0;
        }
        if !index.contains_key(&(phi, from)) {
            index.extend(body.incoming(phi).map(|(value, from)| ((phi, from), value)));
        }
        index[&(phi, from)]
    }

    /// The target and the arguments of an edge.
    pub(super) fn edge(&mut self, from: Block, to: Block) -> (clif::Block, BlockArgs) {
        let mut arguments = BlockArgs::new();
        let counterpart = self.counterpart(to);
        for phi in self.live_phis(to) {
            let value = self.incoming(phi, from);
            arguments.extend(self.values(value).into_iter().map(BlockArg::Value));
        }
        self.control.is_warm[to] |= !self.control.in_cold;
        (counterpart, arguments)
    }

    pub(super) fn jump(&mut self, from: Block, to: Block) {
        let (target, arguments) = self.edge(from, to);
        self.ins().jump(target, &arguments);
    }

    /// Ends a block. If it leads to a block that nothing else does, that one is to go on in its place.
    pub(super) fn terminator(&mut self, block: Block, inst: Inst) -> Option<Block> {
        let operands = self.body.operands(inst);
        let target = |position: usize| operands[position].as_block().expect("the operand is a block");
        match self.body[inst].op {
            Op::Jump => return self.fall_through(block, target(0)),
            Op::Branch if let Some(known) = self.body.as_u64(operands[0]) => {
                self.jump(block, target(2 - known as usize))
            }
            Op::Branch => self.branch(block, operands[0], target(1), target(2)),
            Op::Switch => self.switch(block, inst),
            Op::IndirectBr => self.indirect_branch(block, inst),
            Op::Invoke(_) => {
                self.insts[inst.index()] = self.call(inst, Some(block));
                return self.fall_through(block, target(operands.len() - 2));
            }
            Op::Ret => self.ret(operands.first().copied()),
            op => {
                if op == Op::Resume {
                    let exception = self.values(operands[0]);
                    match exception.first().filter(|&&pointer| self.register_of(pointer) == types::I64) {
                        Some(&pointer) => _ = self.call_native(host::resume_unwinding(), &[pointer], &[]),
                        None => self.refuse("`resume` of a value that does not start with a pointer"),
                    }
                }
                self.ins().trap(trap_code(Trap::Unreachable));
            }
        }
        None
    }

    fn fall_through(&mut self, from: Block, to: Block) -> Option<Block> {
        let is_cold = |block| self.body.frequency(block) == Some(0.0);
        if self.cfg.predecessors(to).len() > 1 || is_cold(from) != is_cold(to) {
            self.jump(from, to);
            return None;
        }
        for phi in self.live_phis(to) {
            self.insts[phi.index()] = self.held(self.body.operands(phi)[0]);
        }
        Some(to)
    }

    fn branch(&mut self, block: Block, condition: Value, if_true: Block, if_false: Block) {
        // Cranelift lays out the second target of a branch right after it.
        let negate = match (self.body.frequency(if_true), self.body.frequency(if_false)) {
            (Some(taken), Some(not_taken)) if taken != not_taken => taken > not_taken,
            _ => (if_true <= block, if_true) < (if_false <= block, if_false),
        };
        let (away, next) = if negate { (if_false, if_true) } else { (if_true, if_false) };
        let ((away, away_arguments), (next, next_arguments)) =
            (self.edge(block, away), self.edge(block, next));
        if self.uses.is_sole_overflow_flag(self.body, condition) {
            self.mark(TESTS_OVERFLOW);
        }
        let condition = self.condition(condition, negate);
        self.ins().brif(condition, away, &away_arguments, next, &next_arguments);
    }

    /// Jumps through a table of the targets' labels.
    fn indirect_branch(&mut self, block: Block, inst: Inst) {
        let body = self.body;
        let targets: Vec<(Label, Block)> =
            body.successors(block).filter_map(|to| Some((body.label(to)?, to))).collect();
        let base = self.linker.label_base(self.source.symbol);
        let base = self.or_fail(base, 0);
        let address = self.value(body.operands(inst)[0]);
        let cases = targets.iter().map(|&(label, to)| (base + u64::from(label.0), to));
        self.dispatch(block, address, cases.collect(), super::switch::Otherwise::Trap(Trap::BadBlockAddress));
    }

    /// The handler for an `invoke`. Its tag is the position of the landing pad among the function's.
    pub(super) fn landing(&mut self, from: Block, invoke: Inst) -> clif::ExceptionTableItem {
        let block = self
            .body
            .operands(invoke)
            .last()
            .and_then(|target| target.as_block())
            .expect("`invoke` ends in a block");
        let was_cold = std::mem::replace(&mut self.control.in_cold, true);
        let (target, mut arguments) = self.edge(from, block);
        self.control.in_cold = was_cold;
        let landing_pad = self.body.insts(block)[self.body.phis(block).len()];
        if self.control.pads.insert(block) {
            let payload = [(); 2].map(|()| self.cursor.func.dfg.append_block_param(target, types::I64));
            self.insts[landing_pad.index()] = self.hold(&payload);
        }
        let pad = self.pads.pad(landing_pad);
        let pad = self.or_fail(pad, 0);
        arguments.extend([BlockArg::TryCallExn(0), BlockArg::TryCallExn(1)]);
        let call = self.cursor.func.dfg.block_call(target, &arguments);
        clif::ExceptionTableItem::Tag(clif::ExceptionTag::from_u32(pad), call)
    }

    /// The exception and its selector, from the two registers in which the unwinder delivers them.
    pub(super) fn landing_pad(&mut self, inst: Inst) -> Held {
        let (ty, payload) = (self.body[inst].ty, self.values(inst.into()));
        let parts = parts::parts(self.types, ty);
        if parts.len() > payload.len()
            || parts.iter().any(|part| !matches!(part.register, types::I32 | types::I64))
        {
            self.refuse(format!("a landing pad of type {}", self.types.display(ty)));
            return self.placeholder(ty);
        }
        let values: Values =
            parts.iter().zip(payload).map(|(part, word)| self.resize(word, part.register, false)).collect();
        self.hold(&values)
    }

    /// The number by which the personality tells landing pads that it matched this type description.
    pub(super) fn selector(&mut self, description: Value) -> u32 {
        let Some(description) = self.body.as_constant(description) else {
            self.refuse("`llvm.eh.typeid.for` of a variable");
            return 0;
        };
        let selector = self.pads.selector(description);
        self.or_fail(selector, 0)
    }
}
