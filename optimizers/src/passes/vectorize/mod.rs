//! The loop vectorizer.
//!
//! | Step | Finds |
//! |---|---|
//! | [`paths`] | which branches a counter decides, and which blocks vector code avoids |
//! | [`flatten`] | one iteration as a [`graph`] without branches |
//! | [`carried`] | the counters, reductions and choices among the header's phis |
//! | [`groups`] | the accesses that become one wide load or store |
//! | [`dependences`] | how many iterations may run at once, and what to check first |
//! | [`ranges`], [`widths`] | the narrowest lanes for each value |
//! | [`shape`] | the lanes and the unrolling that cost least |
//! | [`stages`], [`widen`] | the code, which is a [prefix](crate::edit::Prefix) of the loop |
//!
//! Results stay the same bit for bit, unless floating-point flags allow another order.

mod carried;
mod dependences;
mod flatten;
mod graph;
mod groups;
mod interleave;
mod memory;
mod paths;
mod ranges;
mod remark;
mod shape;
mod stages;
mod state;
mod sums;
mod widen;
mod widths;

use carried::{Choice, Role};
use dependences::Dependences;
use graph::{Event, Graph, Kind, Node};
use groups::Group;
use jit_host_ir::{Block, Body, Cfg, Dominators, Known, Module, Op, SymbolId, Type};
use paths::Paths;
use ranges::Interval;
pub use remark::{LoopRemark, Obstacle};
use shape::Shape;

use crate::Target;
use crate::analysis::{Aliases, Loop, Loops, SimpleLoop};
use crate::edit::{Results, add_preheader, last, prune};
use crate::table::Table;

/// A loop that can be vectorized.
struct Candidate {
    around: Loop,
    simple: SimpleLoop,
    paths: Paths,
    graph: Graph,
    /// For each carried value, what it is in the next iteration and what becomes of it.
    next: Vec<Node>,
    roles: Vec<Role>,
    choices: Vec<Choice>,
    groups: Vec<Group>,
    ranges: Table<Node, Interval>,
}

/// Vectorizes the innermost loops that gain from it, and says what became of every loop.
pub fn vectorize_loops(
    module: &Module,
    function: SymbolId,
    target: &Target,
    body: &mut Body,
) -> Vec<LoopRemark> {
    let cfg = prune(body);
    let loops = Loops::new(body, &cfg, &Dominators::new(&cfg));
    let mut planner = Planner { module, function, target, cfg: &cfg, loops: &loops, aliases: None };
    let (mut remarks, mut plans) = (Vec::new(), Vec::new());
    let mut results = None;
    for around in loops.inside_out().rev() {
        let plan = planner.plan(body, around);
        remarks.push(LoopRemark::new(
            body,
            &loops,
            around,
            plan.as_ref().map(|(_, shape)| shape).map_err(|&obstacle| obstacle),
        ));
        plans.extend(plan);
    }
    plans.iter_mut().for_each(|(candidate, _)| add_preheader(body, &mut candidate.simple));
    for (candidate, shape) in &plans {
        let results = results.get_or_insert_with(|| Results::new(body, &loops));
        stages::emit(module.types(), body, target, (candidate, shape), results);
    }
    results.into_iter().for_each(|results| results.finish(body));
    remarks
}

struct Planner<'a> {
    module: &'a Module,
    function: SymbolId,
    target: &'a Target,
    cfg: &'a Cfg,
    loops: &'a Loops,
    /// Most functions have no loop that gets as far as needing these.
    aliases: Option<Aliases<'a>>,
}

impl Planner<'_> {
    fn plan(&mut self, body: &mut Body, around: Loop) -> Result<(Candidate, Shape), Obstacle> {
        let simple = self.admit(body, around)?;
        let paths = Paths::new(self.module, body, &simple)?;
        let (mut graph, next) = flatten::flatten(body, &simple, &paths)?;
        let (roles, choices) = carried::classify(body, &simple, &mut graph, &next)?;
        groups::drop_needless_guards(&mut graph, &paths);
        if paths.has_rare_writes && loads_on_trust(&graph) {
            return Err(Obstacle::Call);
        }
        let (groups, ranges) = Default::default();
        let mut candidate = Candidate { around, simple, paths, graph, next, roles, choices, groups, ranges };
        // Merging accesses moves them, which a dependence may forbid.
        let shape = self.shape(body, &mut candidate, true).or_else(|obstacle| match obstacle {
            Obstacle::Dependence => self.shape(body, &mut candidate, false),
            _ => Err(obstacle),
        })?;
        Ok((candidate, shape))
    }

    fn admit(&self, body: &Body, around: Loop) -> Result<SimpleLoop, Obstacle> {
        let (blocks, attributes) = (self.loops.own_blocks(around), self.module[self.function].as_function());
        let mut insts = blocks.iter().flat_map(|&block| body.insts(block));
        if !self.loops.is_innermost(around) {
            Err(Obstacle::Outer)
        } else if insts.any(|&inst| body[inst].ty.is_vector())
            || blocks.iter().any(|&block| is_declined(body, block))
        {
            Err(Obstacle::Already)
        } else if body.frequency(blocks[0]) == Some(0.0) {
            Err(Obstacle::Cold)
        } else if attributes.is_some_and(|function| function.attributes.function().has(Known::StrictFp)) {
            Err(Obstacle::Rounding)
        } else {
            SimpleLoop::new(body, self.cfg, self.loops, around).ok_or(Obstacle::Shape)
        }
    }

    fn shape(&mut self, body: &mut Body, candidate: &mut Candidate, merges: bool) -> Result<Shape, Obstacle> {
        candidate.groups = groups::form(&mut candidate.graph, &candidate.paths, &candidate.next, merges)?;
        candidate.ranges = ranges::ranges(body, &candidate.graph);
        candidate.check_turns()?;
        let aliases =
            self.aliases.get_or_insert_with(|| Aliases::new(self.module, self.function, body, self.cfg));
        let dependences =
            Dependences::new(body, aliases, &candidate.graph, &candidate.paths, &candidate.groups);
        shape::choose((self.module.types(), self.target), body, candidate, &dependences)
    }
}

/// Does data decide what is loaded, while an earlier lane may yet leave to the scalar loop and change that data?
fn loads_on_trust(graph: &Graph) -> bool {
    let mut before = graph.events.iter().rev().skip_while(|event| !matches!(event, Event::Leave(_)));
    before.any(|event| matches!(event, Event::Access(load) if !load.is_store && load.guard.or(load.scatter).is_some()))
}

/// Does a block's branch say that its loop is what LLVM's vectorizer left, or is to stay scalar?
fn is_declined(body: &Body, block: Block) -> bool {
    let Some(hints) = body.details(last(body, block)).attachments.get("llvm.loop") else { return false };
    hints.node().operands.iter().filter_map(|hint| hints.follow(hint)).any(|hint| {
        match &*hint.node().operands {
            [name, value] => matches!(
                (name.as_bytes(), value.as_u64()),
                (Some(b"llvm.loop.isvectorized" | b"llvm.loop.vectorize.width"), Some(1))
                    | (Some(b"llvm.loop.vectorize.enable"), Some(0))
            ),
            _ => false,
        }
    })
}

impl Candidate {
    /// Fails if something is needed before the turn of a load that it comes from.
    fn check_turns(&self) -> Result<(), Obstacle> {
        let mut turns = Table::<Node, Option<usize>>::new();
        for group in self.groups.iter().filter(|group| !group.is_store) {
            group.members.iter().for_each(|&(at, _)| turns[self.graph.access(at).value] = Some(group.turn));
        }
        // A previous value comes from a later node, perhaps through others of its kind.
        for _ in 0..=self.roles.iter().filter(|role| matches!(role, Role::Previous)).count() {
            for node in self.graph.nodes() {
                turns[node] = match *self.graph.kind(node) {
                    Kind::Loaded(_) => turns[node],
                    Kind::Carried(at) if matches!(self.roles[at], Role::Previous) => turns[self.next[at]],
                    _ => self.graph.operands(node).iter().filter_map(|&operand| turns[operand]).max(),
                };
            }
        }
        let of_groups = self.groups.iter().flat_map(|group| {
            group
                .stored
                .iter()
                .chain([&group.guard, &group.scatter])
                .flatten()
                .map(|&node| (node, group.turn))
        });
        let events = self.graph.events.iter().enumerate();
        let leaving =
            events.filter_map(
                |(turn, event)| if let &Event::Leave(when) = event { Some((when, turn)) } else { None },
            );
        of_groups
            .chain(leaving)
            .all(|(node, turn)| turns[node] < Some(turn))
            .then_some(())
            .ok_or(Obstacle::Carried)
    }

    /// Can a strip be done for only its first lanes?
    fn can_mask_all(&self, target: &Target) -> bool {
        let can_mask =
            |group: &Group| group.scatter.is_none() && (group.slots() == 0 || target.can_mask(group.element));
        self.groups.iter().all(can_mask) && !self.roles.iter().any(|role| matches!(role, Role::Previous))
    }

    /// The lanes in which to work out such a strip's mask, so that it suits the accesses.
    fn mask_lane(&self) -> Type {
        Type::int(self.groups.iter().filter_map(|group| group.element.scalar_bits()).min().unwrap_or(32))
    }
}

fn name_of(op: Op) -> &'static str {
    if let Op::Intrinsic(intrinsic) = op { intrinsic.keyword() } else { op.keyword() }
}
