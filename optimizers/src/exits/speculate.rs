//! Turns the paths that never ran into exits.

use jit_host_ir::{Block, Body, Builder, Cfg, Constant, Dominators, Inst, Op, SymbolId, Value};

use super::Sites;
use super::state::State;
use crate::edit::{last, position_of, prune};
use crate::table::{Table, per_block};
use crate::tiering::insertion_point;

/// A path must have had this many chances to run.
const FEWEST_CHANCES: f32 = 16.0;
/// A region with no call and no loop stays unless it has more instructions than this. It hinders little, and is fast enough if it runs after all.
const SMALL: usize = 24;
/// Likewise for one that never comes back, such as a failed assertion.
const SMALL_IF_DOOMED: usize = 12;

/// How much to leave out.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Daring {
    /// Nothing. The only exits are for callees that have been redefined.
    Cautious,
    /// What has had its chance to run, and is worth leaving out.
    Usual,
    /// Whatever has not run, in order to test exits.
    Reckless,
}

/// What a block and those that it dominates hold.
#[derive(Clone, Copy, Default)]
struct Region {
    size: usize,
    has_run: bool,
    /// Whether it has a call or a loop.
    hinders: bool,
    comes_back: bool,
}

/// What it takes to give a function's body exits.
pub struct Speculation<'a> {
    /// The function.
    pub function: SymbolId,
    /// Those of its planned body.
    pub sites: &'a Sites,
    /// How much to leave out.
    pub daring: Daring,
    /// Tells the functions that have a body from native ones, whose calls need no state.
    pub may_be_inlined: &'a dyn Fn(SymbolId) -> bool,
}

impl Speculation<'_> {
    /// Gives a copy of the planned body, which has its frequencies, its exits, and its calls their states.
    pub(crate) fn apply(&self, body: &mut Body) {
        let function = body.constant(Constant::symbol(self.function));
        if self.daring != Daring::Cautious {
            self.leave_out_cold_paths(body, function);
        }
        let is_candidate = |&call: &Inst| {
            self.sites.calls[call].is_some() && body.direct_callee(call).is_none_or(self.may_be_inlined)
        };
        for call in body.all_insts().filter(is_candidate).collect::<Vec<_>>() {
            if let Some(state) = self.sites.at_call(body, function, call) {
                state.attach(body, call);
            }
        }
    }

    /// The state in which a call starts, once it has its locals.
    pub(crate) fn at_entry(&self, body: &mut Body) -> Option<State> {
        let function = body.constant(Constant::symbol(self.function));
        self.sites.at_start(body, function, Block::ENTRY)
    }

    fn leave_out_cold_paths(&self, body: &mut Body, function: Value) {
        let cfg = Cfg::new(body);
        let dominators = Dominators::new(&cfg);
        let regions = measure_regions(body, &cfg, &dominators);
        // For each block, how often those below it could have run, or nothing if it is left out.
        let mut chances = per_block(body, None);
        chances[Block::ENTRY] = body.frequency(Block::ENTRY);
        for &block in &cfg.reverse_postorder()[1..] {
            let Some(above) = dominators.parent(block).and_then(|parent| chances[parent]) else { continue };
            let Region { size, has_run, hinders, comes_back } = regions[block];
            let is_worth = if comes_back { hinders || size > SMALL } else { size > SMALL_IF_DOOMED };
            if !has_run
                && (self.daring == Daring::Reckless || is_worth && above >= FEWEST_CHANCES)
                && let Some(state) = self.sites.at_start(body, function, block)
            {
                let position = insertion_point(body, block);
                body.insts_mut(block).truncate(position);
                state.exit(body, block);
            } else {
                chances[block] = Some(body.frequency(block).unwrap_or(0.0));
            }
        }
        prune(body);
    }
}

/// Makes the code exit before `call`, which is in the builder's block, unless the condition that `test` builds there holds.
/// The builder goes on in the block that now starts with the call. If that has no state, this does nothing and says so.
pub fn exit_unless(
    build: &mut Builder<'_>,
    call: Inst,
    test: impl FnOnce(&mut Builder<'_>) -> Value,
) -> bool {
    let Some(state) = State::of(build.body, call) else { return false };
    let rest = build.body.split_block(build.block, position_of(build.body, build.block, call));
    let (holds, exit) = (test(build), build.add_block());
    build.branch(holds, rest, exit);
    state.exit(build.body, exit);
    build.switch_to(rest);
    true
}

fn measure_regions(body: &Body, cfg: &Cfg, dominators: &Dominators) -> Table<Block, Region> {
    let mut regions = per_block(body, Region::default());
    for &block in cfg.reverse_postorder().iter().rev() {
        let leaves = |next: Block| !dominators.dominates(block, next) || regions[next].comes_back;
        let comes_back = matches!(body[last(body, block)].op, Op::Ret) || body.successors(block).any(leaves);
        let region = &mut regions[block];
        region.size += body.insts(block).len();
        region.has_run |= body.frequency(block) != Some(0.0);
        region.hinders |=
            cfg.is_loop_header(block) || body.insts(block).iter().any(|&inst| is_hindering_call(body, inst));
        region.comes_back |= comes_back;
        let region = *region;
        // Counters race, and a resumption starts anywhere. What has run must stay within reach all the same.
        let before =
            || cfg.predecessors(block).iter().copied().filter(|&from| !cfg.is_back_edge(from, block));
        if region.has_run && before().all(|from| body.frequency(from) == Some(0.0)) {
            for from in before() {
                regions[from].has_run = true;
            }
        }
        if let Some(parent) = dominators.parent(block) {
            regions[parent].size += region.size;
            regions[parent].has_run |= region.has_run;
            regions[parent].hinders |= region.hinders;
        }
    }
    regions
}

/// The vectorizer can do without a rare call of the maths library, but not with an exit.
fn is_hindering_call(body: &Body, inst: Inst) -> bool {
    let is_maths =
        || body[inst].ty.is_float() && body.arguments(inst).iter().all(|&it| body.type_of(it).is_float());
    matches!(body[inst].op, Op::Call(_) | Op::Invoke(_)) && !is_maths()
}
