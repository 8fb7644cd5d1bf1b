//! If-conversion: makes a [graph](super::graph) of the paths through an iteration.

use jit_host_ir::{Body, Flags, Inst, IntPredicate, Op, Type, Value};
use rustc_hash::FxHashMap;

use super::Obstacle;
use super::graph::{Access, Event, Graph, Guard, Kind, Node};
use super::paths::{Paths, members};
use crate::analysis::{Affine, SimpleLoop, as_sum, split_offset};
use crate::edit::last;

struct Flattener<'a> {
    body: &'a Body,
    simple: &'a SimpleLoop,
    paths: &'a Paths,
    graph: Graph,
    nodes: FxHashMap<Inst, Node>,
    /// When each block so far runs.
    guards: Vec<Guard>,
}

/// The graph, and in it what each carried value is in the next iteration.
pub(super) fn flatten(
    body: &Body,
    simple: &SimpleLoop,
    paths: &Paths,
) -> Result<(Graph, Vec<Node>), Obstacle> {
    let mut flattener = Flattener {
        body,
        simple,
        paths,
        graph: Graph::default(),
        nodes: FxHashMap::default(),
        guards: Vec::new(),
    };
    for block in 0..simple.blocks.len() {
        let guard = if block == 0 || !paths.is_reached(block) { None } else { flattener.guard_of(block) };
        flattener.guards.push(guard);
        if paths.is_reached(block) {
            flattener.block(block)?;
        }
    }
    let next = simple.carried.iter().map(|carried| flattener.node(carried.next)).collect();
    Ok((flattener.graph, next))
}

impl Flattener<'_> {
    fn node(&mut self, value: Value) -> Node {
        let ty = self.body.type_of(value);
        match (value.as_inst().and_then(|inst| self.nodes.get(&inst)), self.body.as_constant(value)) {
            (Some(&node), _) => node,
            (_, Some(constant)) if constant.as_u64().is_some() => {
                self.graph.add(ty, Kind::Constant(constant.clone()))
            }
            _ => self.graph.add(ty, Kind::Invariant(value)),
        }
    }

    fn block(&mut self, block: usize) -> Result<(), Obstacle> {
        let body = self.body;
        for (position, &inst) in body.insts(self.simple.blocks[block]).iter().enumerate() {
            let data = body[inst];
            let node = match (data.op, body.operands(inst)) {
                _ if data.op.is_terminator() || self.simple.is_invariant(inst.into()) => continue,
                (Op::Phi, _) if block == 0 => self.graph.add(data.ty, Kind::Carried(position)),
                (Op::Phi, _) => self.join(inst, block),
                (Op::Load(_), &[address]) => {
                    let loaded = self.graph.add(data.ty, Kind::Loaded(self.graph.events.len()));
                    self.access(inst, block, address, loaded)?
                }
                (Op::Store(_), &[value, address]) => {
                    let stored = self.node(value);
                    self.access(inst, block, address, stored)?
                }
                (op, operands) => {
                    let operands: Vec<Node> = operands.iter().map(|&operand| self.node(operand)).collect();
                    self.graph.compute(op, data.ty, data.flags, &operands)
                }
            };
            self.nodes.insert(inst, node);
        }
        if let Some(&(_, when)) = self.paths.leaving.iter().find(|&&(from, _)| from == block) {
            let condition = self.node(body.operands(last(body, self.simple.blocks[block]))[0]);
            let condition = if when { condition } else { self.graph.not(condition) };
            let leaves = self.graph.and(self.guards[block], condition);
            self.graph.events.push(Event::Leave(leaves));
        }
        Ok(())
    }

    fn access(&mut self, inst: Inst, block: usize, pointer: Value, value: Node) -> Result<Node, Obstacle> {
        let (is_store, guard) = (self.body[inst].ty == Type::VOID, self.guards[block]);
        let (address, scatter) = match self.simple.affine(self.body, pointer) {
            Some(address) => (address, None),
            None => self.scattered(pointer).ok_or(Obstacle::Address)?,
        };
        self.graph.events.push(Event::Access(Access {
            inst,
            block,
            is_store,
            value,
            guard,
            address,
            scatter,
        }));
        Ok(value)
    }

    /// An address as an invariant one and any offset.
    fn scattered(&mut self, pointer: Value) -> Option<(Affine, Option<Node>)> {
        let (pointer, constant) = split_offset(self.body, pointer);
        let (base, offset) =
            as_sum(self.body, pointer).filter(|&(base, _)| self.simple.is_invariant(base))?;
        Some((self.simple.affine(self.body, base)?.plus(constant), Some(self.node(offset))))
    }

    /// The edges out of a block, each with the condition that leads along it unless an earlier one's does.
    fn edges(&mut self, block: usize) -> Vec<(Guard, usize)> {
        let (body, next) = (self.body, self.paths.next[block]);
        if next.count_ones() <= 1 {
            return members(next).map(|only| (None, only)).collect();
        }
        let operands = body.operands(last(body, self.simple.blocks[block]));
        let position =
            |target: Value| target.as_block().and_then(|target| self.simple.position(target)).unwrap_or(0);
        if let &[condition, if_true, if_false] = operands {
            return vec![(Some(self.node(condition)), position(if_true)), (None, position(if_false))];
        }
        let (value, simple) = (self.node(operands[0]), self.simple);
        let cases = operands[2..].chunks_exact(2).map(|case| {
            let (number, target) =
                (self.node(case[0]), case[1].as_block().and_then(|target| simple.position(target)));
            let is_equal =
                self.graph.compute(Op::ICmp(IntPredicate::Eq), Type::I1, Flags::empty(), &[value, number]);
            (Some(is_equal), target.unwrap_or(0))
        });
        let default = operands[1].as_block().and_then(|target| simple.position(target));
        cases.chain([(None, default.unwrap_or(0))]).collect()
    }

    fn guard_of(&mut self, block: usize) -> Guard {
        let above = self.paths.dominator(block);
        if self.paths.always_passes(above, 1 << block) {
            return self.guards[above];
        }
        let mut ways = Vec::new();
        for from in (above..block).filter(|&from| self.paths.next[from] >> block & 1 != 0) {
            let mut untaken = self.guards[from];
            for (condition, target) in self.edges(from) {
                let taken =
                    condition.map(|condition| self.graph.and(self.guards[from], condition)).or(untaken);
                ways.extend(taken.filter(|_| target == block));
                if let Some(condition) = condition {
                    let other = self.graph.not(condition);
                    untaken = Some(self.graph.and(untaken, other));
                }
            }
        }
        ways.into_iter().reduce(|one, other| self.graph.or(one, other))
    }

    /// The selects that follow the branches above a phi, from the last one up.
    fn join(&mut self, phi: Inst, block: usize) -> Node {
        let (above, mut values) = (self.paths.dominator(block), vec![None; block]);
        for from in
            (above..block).rev().filter(|&from| self.paths.is_reached(from) && self.paths.leads(from, block))
        {
            for (condition, target) in self.edges(from).into_iter().rev() {
                let direct = self
                    .body
                    .incoming(phi)
                    .find(|&(_, source)| target == block && source == self.simple.blocks[from]);
                let Some(value) =
                    direct.map(|(value, _)| self.node(value)).or(values.get(target).copied().flatten())
                else {
                    continue;
                };
                values[from] = Some(match condition.zip(values[from]) {
                    Some((condition, otherwise)) => self.graph.select(condition, value, otherwise),
                    None => value,
                });
            }
        }
        values[above].expect("a dominator leads to the block")
    }
}
