//! Innermost loops with one way in and one way around: their counters, and the tests that those decide.

use jit_host_ir::{BinaryOp, Block, Body, Cfg, Effects, Inst, IntPredicate, Op, Type, Value};
use rustc_hash::FxHashSet;

use super::{Affine, Loop, Loops, edge_frequency};
use crate::edit::last;

/// Each block has a bit in a word.
const MOST_BLOCKS: usize = 64;
const MOST_INSTRUCTIONS: usize = 500;

pub(crate) struct SimpleLoop {
    /// The block before it.
    pub entry: Block,
    /// From the header to the latch, each before its successors.
    pub blocks: Vec<Block>,
    pub carried: Vec<Carried>,
    /// How often it is entered, and how often its header then runs.
    pub entered: f32,
    pub trips: f32,
    pub is_guessed: bool,
    /// The instructions whose result may differ between iterations.
    varying: FxHashSet<Inst>,
    /// The others in it, in order.
    pub invariants: Vec<Inst>,
}

/// A phi of the header.
#[derive(Clone, Copy)]
pub(crate) struct Carried {
    pub phi: Inst,
    pub start: Value,
    pub next: Value,
}

/// What a counter adds in each iteration.
#[derive(Clone, Copy)]
pub(crate) enum Step {
    Constant(i64),
    Invariant(Value),
}

/// A condition of which it is known, before the loop starts, for how many iterations it holds at least.
#[derive(Clone, PartialEq)]
pub(crate) enum Test {
    /// An invariant `i1` has this value.
    Invariant(Value, bool),
    /// `counter predicate bound`, in the invariant bound's type.
    Counted { counter: Affine, predicate: IntPredicate, bound: Value },
}

impl SimpleLoop {
    /// `None` if the loop is large, or has several entries, several back edges or another cycle.
    pub fn new(body: &Body, cfg: &Cfg, loops: &Loops, around: Loop) -> Option<Self> {
        let (header, blocks) = (loops.header(around), loops.own_blocks(around));
        let insts = || blocks.iter().flat_map(|&block| body.insts(block)).copied();
        (loops.is_innermost(around) && blocks.len() <= MOST_BLOCKS && insts().count() <= MOST_INSTRUCTIONS)
            .then_some(())?;
        let (&latch, &[one, other]) = (blocks.last()?, cfg.predecessors(header)) else { return None };
        let entry = if one == latch { other } else { one };
        let is_acyclic = blocks[1..].iter().all(|&block| !cfg.is_loop_header(block));
        let ends_plainly = |block| matches!(body[last(body, block)].op, Op::Jump | Op::Branch | Op::Switch);
        let can_split_entry =
            !matches!(body[last(body, entry)].op, Op::IndirectBr | Op::CallBr(_) | Op::Invoke(_));
        let is_plain = blocks.iter().all(|&block| ends_plainly(block) && body.label(block).is_none());
        ([one, other].contains(&latch)
            && loops.around(entry) != Some(around)
            && is_acyclic
            && is_plain
            && can_split_entry)
            .then_some(())?;

        let (mut varying, mut invariants) = (FxHashSet::default(), Vec::new());
        for inst in insts() {
            let mut inputs = body.operands(inst).iter().filter_map(|operand| operand.as_inst());
            match body.effects(inst) == Effects::PURE && !inputs.any(|input| varying.contains(&input)) {
                true => invariants.push(inst),
                false => _ = varying.insert(inst),
            }
        }
        let from = |phi, block| body.incoming(phi).find(|&(_, from)| from == block).map(|(value, _)| value);
        let carried = body
            .phis(header)
            .iter()
            .map(|&phi| Some(Carried { phi, start: from(phi, entry)?, next: from(phi, latch)? }));
        let (entered, runs) = (edge_frequency(body, cfg, entry, header)?, body.frequency(header)?);
        let is_guessed = blocks.iter().any(|&block| body.is_guessed(block));
        // A loop that was left for optimized code is entered there although no edge counted it.
        let entered = if entered > 0.0 { entered } else { runs.min(1.0) };
        let (carried, trips) = (carried.collect::<Option<_>>()?, runs / entered.max(f32::MIN_POSITIVE));
        Some(Self {
            entry,
            blocks: blocks.to_vec(),
            carried,
            entered,
            trips,
            is_guessed,
            varying,
            invariants,
        })
    }

    pub fn header(&self) -> Block {
        self.blocks[0]
    }

    pub fn latch(&self) -> Block {
        self.blocks[self.blocks.len() - 1]
    }

    /// Where a block is among the loop's.
    pub fn position(&self, block: Block) -> Option<usize> {
        self.blocks.iter().position(|&own| own == block)
    }

    pub fn is_invariant(&self, value: Value) -> bool {
        value.as_inst().is_none_or(|inst| !self.varying.contains(&inst))
    }

    pub fn carried(&self, phi: Inst) -> Option<&Carried> {
        self.carried.iter().find(|carried| carried.phi == phi)
    }

    /// The step of a phi that is a counter.
    pub fn step(&self, body: &Body, carried: &Carried) -> Option<Step> {
        let phi = Value::from(carried.phi);
        match body.definition(carried.next) {
            _ if let Some(affine) = self.affine(body, phi).filter(|affine| !affine.may_wrap()) => {
                Some(Step::Constant(affine.step))
            }
            Some((Op::Binary(BinaryOp::Add) | Op::Gep(Type::I8), &[left, right]))
                if body[carried.phi].ty.scalar_bits()? <= 64 =>
            {
                let step = [(left, right), (right, left)].into_iter().find(|&(own, _)| own == phi)?.1;
                (self.is_invariant(step) && body.type_of(step).is_int()).then_some(Step::Invariant(step))
            }
            _ => None,
        }
    }

    /// The tests that together give a condition this value.
    pub fn tests(&self, body: &Body, condition: Value, holds: bool) -> Option<Vec<Test>> {
        self.tests_within(body, condition, holds, 3)
    }

    fn tests_within(&self, body: &Body, condition: Value, holds: bool, depth: u32) -> Option<Vec<Test>> {
        if self.is_invariant(condition) {
            return Some(vec![Test::Invariant(condition, holds)]);
        }
        let parts = match body.definition(condition)? {
            (Op::ICmp(predicate), &[left, right]) => {
                let predicate = if holds { predicate } else { predicate.inverse() };
                let (counter, predicate, bound) = if self.is_invariant(right) {
                    (left, predicate, right)
                } else {
                    (right, predicate.swapped(), left)
                };
                let (bits, counter) = (body.type_of(bound).scalar_bits()?, self.affine(body, counter)?);
                let moves =
                    predicate != IntPredicate::Eq && counter.step_in(bits) != 0 && self.is_invariant(bound);
                return moves.then(|| vec![Test::Counted { counter, predicate, bound }]);
            }
            (Op::Binary(op), &[left, right]) if op == if holds { BinaryOp::And } else { BinaryOp::Or } => {
                [left, right]
            }
            (Op::Select, &[left, right, other]) if holds && body.as_u64(other) == Some(0) => [left, right],
            (Op::Select, &[left, other, right]) if !holds && body.as_u64(other) == Some(1) => [left, right],
            _ => return None,
        };
        let [left, right] = parts.map(|part| self.tests_within(body, part, holds, depth.checked_sub(1)?));
        Some([left?, right?].concat())
    }
}
