//! Cranelift cannot be stopped once it has started, so its work is reckoned beforehand.
//!
//! Besides the instructions, three things cost its register allocator, and each can grow with the square of a
//! function's size. It notes each value in each block where that is live. It joins a *web*, a set of phis and the
//! values that flow into them, one edge at a time, each time reading again all that it has joined so far. And it
//! slows down with the number of values that are live at once.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use cranelift_entity::{EntityRef, SecondaryMap};
use jit_host_ir::{Block, Body, Builder, Cfg, Inst, Op, Type, Types, Value, ValueKind, Variables};

use crate::parts;

/// A step is one value that is live in one block. It takes about 15 ns and 25 bytes.
const STEPS_PER_INST: usize = 32;
const STEPS_PER_OPERAND: usize = 16;
/// Beyond its instructions, a function may take this many steps and twice theirs.
const FREE_STEPS: usize = 3_000_000;
/// The limit for the instructions, and again for the rest.
const MOST_STEPS: usize = 10_000_000;
/// Liveness goes round once more for each level of loops. This many rounds cost as much as all the other work.
const LOOPS_PER_SWEEP: usize = 64;
const MOST_LIVE_AT_ONCE: usize = 5_000;
/// A value of more registers costs more to store and load than to keep.
const MOST_REGISTERS_STORED: usize = 64;

/// What a body would cost Cranelift.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Cost {
    /// Work that is in proportion to its size, and soon over.
    Affordable,
    /// Too much, for what passes between its blocks. That is less [through memory](through_memory).
    Tangled,
    /// Too much in any form.
    Large,
}

impl Cost {
    pub(crate) fn of(types: &Types, body: &Body) -> Self {
        let steps_of = |inst| STEPS_PER_INST + STEPS_PER_OPERAND * body.operands(inst).len();
        let plain: usize = body.all_insts().map(steps_of).sum();
        let left = (FREE_STEPS + 2 * plain).min(MOST_STEPS).checked_sub(web_steps(body));
        if !left.is_some_and(|left| has_lives_within(types, body, left)) {
            let is_storable = value_types(body).all(|ty| registers(types, ty) <= MOST_REGISTERS_STORED);
            return if is_storable { Self::Tangled } else { Self::Large };
        }
        if plain > MOST_STEPS || is_crowded(body) { Self::Large } else { Self::Affordable }
    }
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

fn value_types(body: &Body) -> impl Iterator<Item = Type> {
    body.params().iter().copied().chain(body.all_insts().map(|inst| body[inst].ty))
}

/// About how many a value takes.
fn registers(types: &Types, ty: Type) -> usize {
    match ty.scalar_bits() {
        Some(bits) => bits.div_ceil(64) as usize,
        None => parts::size(types, ty).div_ceil(8).min(parts::MOST_PARTS as u64) as usize,
    }
}

/// Are too many values between their definition and their last use, at some point of the layout?
fn is_crowded(body: &Body) -> bool {
    if body.inst_bound() + body.params().len() <= MOST_LIVE_AT_ONCE {
        return false;
    }
    // Going backwards, a value counts from when it is first seen until its definition.
    let (mut seen, mut live) = (vec![false; body.inst_bound()], body.params().len());
    for &inst in body.blocks().rev().flat_map(|block| body.insts(block).iter().rev()) {
        live -= usize::from(std::mem::replace(&mut seen[inst.index()], true));
        let used = body.operands(inst).iter().filter_map(|operand| operand.as_inst());
        let in_registers = used.filter(|&used| body[inst].op != Op::Phi && !is_in_frame(body, used));
        live += in_registers.filter(|used| !std::mem::replace(&mut seen[used.index()], true)).count();
        if live > MOST_LIVE_AT_ONCE {
            return true;
        }
    }
    false
}

/// Are the values live in no more than this many blocks, all told?
fn has_lives_within(types: &Types, body: &Body, steps: usize) -> bool {
    let cfg = Cfg::new(body);
    let mut steps = steps / (1 + loop_depth(&cfg) / LOOPS_PER_SWEEP);
    let all: usize = value_types(body).map(|ty| registers(types, ty)).sum();
    if all.saturating_mul(body.blocks().len()) <= steps {
        return true;
    }
    let (mut visitors, mut pending) = (SecondaryMap::<Block, Option<Value>>::new(), Vec::new());
    for uses in distant_uses(body).chunk_by(|one, other| one.value == other.value) {
        let Use { value, home, .. } = uses[0];
        let cost = registers(types, body.type_of(value)).max(1);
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

/// The most headers whose back edges span one block.
fn loop_depth(cfg: &Cfg) -> usize {
    let (mut ends, mut deepest) = (BinaryHeap::<Reverse<u32>>::new(), 0);
    for (&block, at) in cfg.reverse_postorder().iter().zip(0..) {
        while ends.peek().is_some_and(|&Reverse(end)| end < at) {
            ends.pop();
        }
        let last = cfg.predecessors(block).iter().filter_map(|&from| cfg.position(from)).max();
        ends.extend(last.filter(|&last| last >= at).map(Reverse));
        deepest = deepest.max(ends.len());
    }
    deepest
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
    let mut is_overwritten = vec![false; body.inst_bound()];
    let mut webs = Webs { parents: (0..body.inst_bound()).collect(), edges: vec![0; body.inst_bound()] };
    let mut steps = 0;
    for inst in body.all_insts() {
        match body[inst].op {
            Op::Phi => {
                let inputs = body.incoming(inst).map(|(value, _)| value.as_inst().unwrap_or(inst));
                steps += inputs.map(|input| webs.add_edge(inst, input) / 2).sum::<usize>();
            }
            // Such an instruction overwrites an operand, which joins the two, but only one can.
            Op::Binary(_) | Op::Select => {
                let candidates = &body.operands(inst)[usize::from(body[inst].op == Op::Select)..];
                let mut results = candidates.iter().filter_map(|operand| operand.as_inst());
                let overwritten =
                    results.find(|used| !std::mem::replace(&mut is_overwritten[used.index()], true));
                overwritten.inspect(|&used| _ = webs.join(inst, used));
            }
            _ => {}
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
    /// Joins the webs of a phi and its input, and gives the number of edges in the result.
    fn add_edge(&mut self, phi: Inst, input: Inst) -> usize {
        let root = self.join(phi, input);
        self.edges[root] += 1;
        self.edges[root]
    }

    fn join(&mut self, one: Inst, other: Inst) -> usize {
        let (root, other) = (self.root(other), self.root(one));
        if root != other {
            self.parents[other] = root;
            self.edges[root] += self.edges[other];
        }
        root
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
