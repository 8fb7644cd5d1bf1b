//! Cranelift cannot be stopped once it has started, so its work is reckoned beforehand.
//!
//! Besides the instructions, two things cost its register allocator time and memory, and both can grow with the
//! square of a function's size. It notes each value in each block where that is live. And it joins a *web*, a set of
//! phis and the values that flow into them, one edge at a time, each time reading again all that it has joined so far.

use cranelift_entity::{EntityRef, SecondaryMap};
use jit_host_ir::{Block, Body, Builder, Cfg, Inst, Op, Type, Types, Value, ValueKind, Variables};

use crate::parts;

/// A step is one value that is live in one block. It takes about 15 ns and 25 bytes.
const STEPS_PER_INST: usize = 64;
const STEPS_PER_EDGE: usize = 16;
/// Any function may take this many steps, and a larger one three times what its instructions do, up to a limit.
const FREE_STEPS: usize = 3_000_000;
const MOST_STEPS: usize = 20_000_000;

/// Is Cranelift's work on a body in proportion to its size, and soon over?
pub(crate) fn is_affordable(types: &Types, body: &Body) -> bool {
    let plain = STEPS_PER_INST * body.size();
    let allowed = (FREE_STEPS + 3 * plain).min(MOST_STEPS);
    allowed.checked_sub(plain + web_steps(body)).is_some_and(|left| has_lives_within(types, body, left))
}

/// The body with all that passes between its blocks in the frame, which leaves the allocator little to do.
pub(crate) fn through_memory(types: &Types, body: &Body) -> Body {
    let mut body = body.clone();
    let params = body.params().to_vec();
    let copies: Vec<Value> = Builder::insert_at(types, &mut body, (Block::ENTRY, 0), |build| {
        params.iter().map(|&ty| build.inst(Op::Freeze, ty, &[]).into()).collect()
    });
    body.map_operands(|operand| match operand.kind() {
        ValueKind::Param(position) => copies[position as usize],
        _ => operand,
    });
    for (copy, position) in copies.iter().filter_map(|copy| copy.as_inst()).zip(0..) {
        body.set_operands(copy, &[Value::param(position)]);
    }
    let variables = Variables::demote(types, &mut body, is_in_frame);
    body.insts_mut(Block::ENTRY).splice(..0, variables.slots().iter().copied());
    body
}

/// Of the entry block: is it an address that takes no register?
fn is_in_frame(body: &Body, inst: Inst) -> bool {
    matches!(body[inst].op, Op::Alloca(..)) && body.operands(inst)[0].is_constant()
}

/// Are the values live in no more than this many blocks, all told?
fn has_lives_within(types: &Types, body: &Body, mut steps: usize) -> bool {
    let registers = |ty: Type| match ty.scalar_bits() {
        Some(bits) => bits.div_ceil(64) as usize,
        None => parts::size(types, ty).div_ceil(8).min(parts::MOST_PARTS as u64) as usize,
    };
    let all_types = body.params().iter().copied().chain(body.all_insts().map(|inst| body[inst].ty));
    if all_types.map(registers).sum::<usize>().saturating_mul(body.blocks().len()) <= steps {
        return true;
    }
    let (cfg, mut visitors, mut pending) =
        (Cfg::new(body), SecondaryMap::<Block, Option<Value>>::new(), Vec::new());
    for uses in distant_uses(body).chunk_by(|one, other| one.value == other.value) {
        let Use { value, home, .. } = uses[0];
        let cost = registers(body.type_of(value)).max(1);
        pending.extend(uses.iter().map(|used| used.block));
        while let Some(block) = pending.pop() {
            if block != home && visitors[block].replace(value) != Some(value) {
                let Some(left) = steps.checked_sub(cost * cfg.predecessors(block).len()) else {
                    return false;
                };
                steps = left;
                pending.extend(cfg.predecessors(block));
            }
        }
    }
    true
}

#[derive(Clone, Copy)]
struct Use {
    value: Value,
    home: Block,
    block: Block,
}

/// The uses of values outside their blocks, in order of value.
fn distant_uses(body: &Body) -> Vec<Use> {
    let mut homes = vec![Block::ENTRY; body.inst_bound()];
    body.blocks().for_each(|block| body.insts(block).iter().for_each(|inst| homes[inst.index()] = block));
    let mut uses = Vec::new();
    let mut note = |value: Value, block| {
        let home = match value.kind() {
            ValueKind::Inst(inst) if !is_in_frame(body, inst) => homes[inst.index()],
            ValueKind::Param(_) => Block::ENTRY,
            _ => block,
        };
        uses.extend((home != block).then_some(Use { value, home, block }));
    };
    for block in body.blocks() {
        for &inst in body.insts(block) {
            match body[inst].op {
                Op::Phi => body.incoming(inst).for_each(|(value, from)| note(value, from)),
                _ => body.operands(inst).iter().for_each(|&value| note(value, block)),
            }
        }
    }
    uses.sort_unstable_by_key(|used| used.value);
    uses
}

fn web_steps(body: &Body) -> usize {
    let mut webs = Webs { parents: (0..body.inst_bound()).collect(), edges: vec![0; body.inst_bound()] };
    let mut steps = 0;
    for &phi in body.blocks().flat_map(|block| body.phis(block)) {
        for (value, _) in body.incoming(phi) {
            steps += STEPS_PER_EDGE + webs.add_edge(phi, value.as_inst().unwrap_or(phi)) / 2;
        }
    }
    steps
}

/// Disjoint sets of instructions.
struct Webs {
    parents: Vec<usize>,
    /// For the root of each set.
    edges: Vec<usize>,
}

impl Webs {
    /// Joins the webs of two instructions, and gives the number of edges in the result.
    fn add_edge(&mut self, phi: Inst, input: Inst) -> usize {
        let (root, other) = (self.root(phi), self.root(input));
        if root != other {
            self.parents[other] = root;
            self.edges[root] += self.edges[other];
        }
        self.edges[root] += 1;
        self.edges[root]
    }

    fn root(&mut self, inst: Inst) -> usize {
        let mut at = inst.index();
        while self.parents[at] != at {
            self.parents[at] = self.parents[self.parents[at]];
            at = self.parents[at];
        }
        at
    }
}
