//! The ways through an iteration that vector code takes.
//!
//! It has no exits, and avoids the blocks that it cannot do. So each branch to one of those must be decided by a
//! counter, be a check of an inlined function's version, or be so rare that the scalar loop can take over.

use jit_host_ir::{Block, Body, Effects, Inst, Intrinsic, Module, Op};

use super::Obstacle;
use crate::analysis::{SimpleLoop, effects, writes_only_errno};
use crate::edit::{Omitted, last};

/// A set of a loop's blocks, by their positions.
pub(super) type Blocks = u64;

/// A path that is taken in fewer iterations than this share may be left to the scalar loop.
const RARE: f32 = 1e-4;
const MOST_CASES: usize = 8;

pub(super) struct Paths {
    /// For each block, those that it goes on to in the same iteration. It is empty for one that is never reached.
    pub next: Vec<Blocks>,
    /// For each block, all that it leads to, and itself.
    reach: Vec<Blocks>,
    /// The blocks whose branch leaves to the scalar loop, each with the value that its condition then has.
    pub leaving: Vec<(usize, bool)>,
    /// Whether a call that is left to the scalar loop may change what later iterations load.
    pub has_rare_writes: bool,
    pub omitted: Omitted,
    /// The validity checks, which are made once for many iterations.
    pub checks: Vec<Inst>,
}

pub(super) fn members(blocks: Blocks) -> impl DoubleEndedIterator<Item = usize> {
    (0..64).filter(move |position| blocks >> position & 1 != 0)
}

impl Paths {
    pub fn new(module: &Module, body: &Body, simple: &SimpleLoop) -> Result<Self, Obstacle> {
        let count = simple.blocks.len();
        // For each block, why it is avoided.
        let mut obstacles = vec![None; count];
        for (position, &block) in simple.blocks.iter().enumerate().rev() {
            let ahead =
                |target| simple.position(target).map_or(Some(Obstacle::EarlyExit), |at| obstacles[at]);
            let blocked = body
                .successors(block)
                .map(ahead)
                .reduce(|one, other| if one == Some(Obstacle::EarlyExit) { other } else { other.and(one) })
                .flatten();
            obstacles[position] =
                body.insts(block).iter().find_map(|&inst| obstacle_in(body, inst)).or(blocked);
        }
        obstacles[0].map_or(Ok(()), Err)?;

        let (omitted, leaving, has_rare_writes, checks) = Default::default();
        let mut paths =
            Self { next: vec![0; count], reach: vec![0; count], leaving, has_rare_writes, omitted, checks };
        let mut reached: Blocks = 1;
        for (position, &block) in simple.blocks.iter().enumerate() {
            if reached >> position & 1 == 0 {
                continue;
            }
            let obstacle =
                |target| simple.position(target).map_or(Some(Obstacle::EarlyExit), |at| obstacles[at]);
            let kept = body.successors(block).filter(|&target| obstacle(target).is_none());
            paths.next[position] =
                kept.filter_map(|target| simple.position(target)).fold(0, |all, at| all | 1 << at) & !1;
            reached |= paths.next[position];
            if let Some((avoided, obstacle)) =
                body.successors(block).find_map(|target| Some((target, obstacle(target)?)))
            {
                let obstacle = if block == simple.latch() { Obstacle::Uncounted } else { obstacle };
                paths.avoid(module, body, simple, position, avoided).ok_or(obstacle)?;
            }
        }
        for position in (0..count).rev() {
            paths.reach[position] =
                members(paths.next[position]).fold(1 << position, |all, next| all | paths.reach[next]);
        }
        if paths.omitted.is_counted() { Ok(paths) } else { Err(Obstacle::Uncounted) }
    }

    /// Finds a way to do without an edge.
    fn avoid(
        &mut self,
        module: &Module,
        body: &Body,
        simple: &SimpleLoop,
        position: usize,
        avoided: Block,
    ) -> Option<()> {
        let block = simple.blocks[position];
        let (Op::Branch, &[condition, if_true, _]) = body.definition(last(body, block).into())? else {
            return None;
        };
        let (other, when) =
            (body.successors(block).find(|&other| other != avoided)?, if_true == avoided.into());
        if let Some(check) =
            condition.as_inst().filter(|&inst| !when && body[inst].op == Op::Intrinsic(Intrinsic::IsCurrent))
        {
            self.checks.push(check);
            return Some(());
        }
        self.omitted.omit(body, simple, block, other).or_else(|| {
            // Lanes beyond the one that goes this way have loaded already, so the scalar loop must get to them too.
            let returns = |&inst: &Inst| {
                body[inst].op == Op::Jump || !effects(module, body, inst).contains(Effects::EXITS)
            };
            let is_rare = body.frequency(avoided)? <= RARE * body.frequency(simple.header())?;
            let rejoins = simple.position(avoided).is_some() && body.insts(avoided).iter().all(returns);
            (is_rare && rejoins && only_calls_with_numbers(body, avoided)).then(|| {
                self.has_rare_writes |=
                    body.insts(avoided).iter().any(|&inst| writes_data(module, body, inst));
                self.leaving.push((position, when))
            })
        })
    }

    pub fn is_reached(&self, block: usize) -> bool {
        self.leads(0, block)
    }

    pub fn leads(&self, from: usize, to: usize) -> bool {
        self.reach[from] >> to & 1 != 0
    }

    /// Can control get from one block to another without passing any of these?
    fn can_bypass(&self, from: usize, to: usize, blocks: Blocks) -> bool {
        let spread = |seen: Blocks, at: usize| {
            if (seen & !blocks) >> at & 1 != 0 { seen | self.next[at] } else { seen }
        };
        ((from..to).fold(1 << from, spread) & !blocks) >> to & 1 != 0
    }

    /// Does every way from a block to the end of the iteration pass one of these?
    pub fn always_passes(&self, from: usize, blocks: Blocks) -> bool {
        !self.can_bypass(from, self.next.len() - 1, blocks)
    }

    /// The last block that every way to this one passes.
    pub fn dominator(&self, block: usize) -> usize {
        (0..block)
            .rev()
            .find(|&above| self.is_reached(above) && !self.can_bypass(0, block, 1 << above))
            .unwrap_or(0)
    }
}

/// Does the block touch memory only by calls that get no pointer, as those of the maths library do?
fn only_calls_with_numbers(body: &Body, block: Block) -> bool {
    body.insts(block).iter().all(|&inst| match body[inst].op {
        Op::Call(_) => {
            body[inst].ty.is_float()
                && body.arguments(inst).iter().all(|&value| body.type_of(value).is_float())
        }
        op => op == Op::Jump || body.effects(inst) == Effects::PURE,
    })
}

/// May an instruction write more than `errno`?
fn writes_data(module: &Module, body: &Body, inst: Inst) -> bool {
    effects(module, body, inst).contains(Effects::WRITES) && !writes_only_errno(module, body, inst)
}

/// Why vector code cannot stand in for an instruction, whether or not its result is used.
fn obstacle_in(body: &Body, inst: Inst) -> Option<Obstacle> {
    match body[inst].op {
        Op::Call(_) => Some(Obstacle::Call),
        Op::Load(access) | Op::Store(access) if !access.is_plain() => Some(Obstacle::Ordered),
        Op::AtomicRmw(..) | Op::CmpXchg(..) | Op::Fence(_) => Some(Obstacle::Ordered),
        Op::Switch if body.cases(inst).count() <= MOST_CASES => None,
        Op::Load(_)
        | Op::Store(_)
        | Op::Phi
        | Op::Jump
        | Op::Branch
        | Op::Intrinsic(Intrinsic::IsCurrent) => None,
        _ if body.effects(inst) == Effects::PURE => None,
        op => Some(Obstacle::Operation(super::name_of(op))),
    }
}
