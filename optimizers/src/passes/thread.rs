//! Jump threading: where the way into a block decides the way out, that path gets its own copy of the
//! block, without the branch. It untangles `a && b`, clang's cleanup switches, and tests of what an
//! inlined function returned.

use jit_host_ir::{Block, Body, Cfg, Constant, Inst, Op, Types, Value, fold};
use smallvec::SmallVec;

use crate::analysis::{Fact, Range, comparable_mask, edge_frequency, facts_on_edge, implied};
use crate::budget::Budget;
use crate::edit::{Duplicator, can_duplicate, last, make_jump, prune, rename_blocks, taken_target};

/// How many blocks back the conditions that lead to a predecessor are looked for.
const FARTHEST_CONDITION: usize = 4;
/// How many instructions deep a condition is evaluated.
const DEEPEST_CONDITION: u32 = 3;

/// Threads jumps through blocks of up to `size` instructions besides phis and the branch, and says
/// whether there were any. Cold blocks are copied only if they hold no more than the condition.
pub fn thread_jumps(types: &Types, body: &mut Body, size: usize) -> bool {
    let cfg = prune(body);
    // Every path is chosen before any is changed.
    let (mut paths, mut budget) = (Vec::new(), Budget::for_pass(body));
    for &block in cfg.reverse_postorder() {
        let predecessors = cfg.predecessors(block);
        if predecessors.len() < 2 || !matches!(body[last(body, block)].op, Op::Branch | Op::Switch) {
            continue;
        }
        let limit = if body.frequency(block) == Some(0.0) { size.min(1) } else { size };
        // A path through a loop's header would give the loop a second entry.
        if body.insts(block).len() - body.phis(block).len() - 1 > limit
            || cfg.is_loop_header(block)
            || !can_duplicate(body, block)
        {
            continue;
        }
        let start = paths.len();
        find_paths(types, body, &cfg, block, &mut paths, &mut budget);
        paths[start..].sort_unstable_by_key(|path: &Path| (path.target, path.from));
    }
    if paths.is_empty() {
        return false;
    }
    // Later blocks go first, so that a copy inherits the edges that its original has already been given.
    let mut duplicator = Duplicator::default();
    for group in paths.chunk_by(|one, other| (one.through, one.target) == (other.through, other.target)).rev()
    {
        let Path { through, exit, .. } = group[0];
        let copy = duplicator.copy(body, through, group.iter().map(|path| path.frequency).sum());
        let target = body.operands(last(body, through))[exit].as_block().expect("an exit is a target");
        make_jump(body, last(body, copy), target);
        for path in group {
            rename_blocks(
                body,
                last(body, path.from),
                |target| if target == through { copy } else { target },
            );
        }
    }
    duplicator.finish(body)
}

/// A way through a block.
#[derive(Clone, Copy)]
struct Path {
    from: Block,
    through: Block,
    target: Block,
    /// The target's position among the operands of the block's terminator.
    exit: usize,
    frequency: Option<f32>,
}

fn find_paths(
    types: &Types,
    body: &Body,
    cfg: &Cfg,
    block: Block,
    paths: &mut Vec<Path>,
    budget: &mut Budget,
) {
    let terminator = last(body, block);
    let operands = body.operands(terminator);
    // Phis are put in the order of the predecessors, so that each edge finds its values at once.
    let mut inputs = Inputs::new();
    collect_inputs(body, block, operands[0], DEEPEST_CONDITION, &mut inputs);
    for (edge, &from) in cfg.predecessors(block).iter().enumerate() {
        let is_repeat = edge > 0 && cfg.predecessors(block)[edge - 1] == from;
        if is_repeat || !matches!(body[last(body, from)].op, Op::Jump | Op::Branch | Op::Switch) {
            continue;
        }
        let evaluator = Evaluator { types, body, cfg, from, block, inputs: &inputs, edge };
        let bits = evaluator.range(operands[0], DEEPEST_CONDITION).and_then(Range::single);
        // A path searches and copies one terminator, and rewrites another. Either may be a huge switch.
        if let Some(bits) = bits
            && budget.charge(operands.len() + body.operands(last(body, from)).len())
            && let Some(target) = taken_target(body, terminator, bits)
            && let Some(exit) = operands.iter().position(|&operand| operand == target.into())
        {
            paths.push(Path {
                from,
                through: block,
                target,
                exit,
                frequency: edge_frequency(body, cfg, from, block),
            });
        }
    }
}

/// The phis that a condition depends on, each with its values sorted by predecessor.
type Inputs = SmallVec<[(Inst, SmallVec<[(Block, Value); 4]>); 2]>;

fn collect_inputs(body: &Body, block: Block, value: Value, depth: u32, inputs: &mut Inputs) {
    let Some(inst) = value.as_inst() else { return };
    if body.phis(block).contains(&inst) {
        let mut values: SmallVec<_> = body.incoming(inst).map(|(value, from)| (from, value)).collect();
        values.sort_unstable();
        inputs.push((inst, values));
    } else if depth > 0 && is_evaluable(body[inst].op) {
        body.operands(inst)
            .iter()
            .for_each(|&operand| collect_inputs(body, block, operand, depth - 1, inputs));
    }
}

fn is_evaluable(op: Op) -> bool {
    matches!(op, Op::ICmp(_) | Op::Binary(_) | Op::Cast(_))
}

/// Evaluates values of a block for one edge into it.
struct Evaluator<'a> {
    types: &'a Types,
    body: &'a Body,
    cfg: &'a Cfg,
    from: Block,
    block: Block,
    inputs: &'a Inputs,
    edge: usize,
}

impl Evaluator<'_> {
    fn translate(&self, value: Value) -> Value {
        let input = self.inputs.iter().find(|(phi, _)| value == (*phi).into());
        input.map_or(value, |(_, values)| values[self.edge].1)
    }

    fn range(&self, value: Value, depth: u32) -> Option<Range> {
        let (value, mask) = (self.translate(value), comparable_mask(self.body.type_of(value))?);
        if let Some(constant) = self.body.as_constant(value) {
            return constant.as_u64().map(|bits| Range::new(bits, bits, mask));
        }
        let computed = value.as_inst().filter(|_| depth > 0).and_then(|inst| self.compute(inst, depth - 1));
        computed.map(|bits| Range::new(bits, bits, mask)).or_else(|| {
            let mut known: Option<Range> = None;
            self.for_each_fact(|fact| match fact {
                Fact::Within(subject, range) if subject == value => {
                    known = Some(known.map_or(range, |known| known.meet(range)))
                }
                _ => {}
            });
            known
        })
    }

    fn compute(&self, inst: Inst, depth: u32) -> Option<u64> {
        let (op, operands) = (self.body[inst].op, self.body.operands(inst));
        if let (Op::ICmp(asked), &[left, right]) = (op, operands) {
            if let Some(bound) = self.body.as_u64(self.translate(right)) {
                return self.range(left, depth)?.decides(asked, bound).map(u64::from);
            }
            let (left, right, mut outcome) = (self.translate(left), self.translate(right), None);
            self.for_each_fact(|fact| match fact {
                Fact::Related(a, known, b) if (a, b) == (left, right) => {
                    outcome = outcome.or(implied(known, asked))
                }
                _ => {}
            });
            return outcome.map(u64::from);
        }
        let constant = |&operand| {
            Some(Constant::bits(self.body.type_of(operand), self.range(operand, depth)?.single()?))
        };
        let constants: SmallVec<[_; 2]> =
            is_evaluable(op).then(|| operands.iter().map(constant).collect::<Option<_>>())??;
        let constants: SmallVec<[_; 2]> = constants.iter().collect();
        fold::evaluate(self.types, op, self.body[inst].ty, &constants)?.as_u64()
    }

    fn for_each_fact(&self, mut visit: impl FnMut(Fact)) {
        let (mut from, mut to) = (self.from, self.block);
        for _ in 0..FARTHEST_CONDITION {
            facts_on_edge(self.body, from, to, &mut visit);
            let &[earlier] = self.cfg.predecessors(from) else { break };
            (from, to) = (earlier, from);
        }
    }
}
