//! Moves each computation down to the least frequent block that dominates its uses, so that paths which
//! do not need a value neither compute it nor hold it in a register.

use jit_host_ir::{Block, Body, Cfg, Dominators, Effects, Inst, Op};

use crate::analysis::Loops;
use crate::edit::{Fate, prune, revise_claims};
use crate::table::{Table, per_block, per_inst};

/// How far up the dominator tree from its uses a computation's place is looked for.
const LONGEST_CLIMB: usize = 32;

/// Sinks pure computations, and loads that no write follows, towards their uses.
pub fn sink_values(body: &mut Body) {
    let cfg = prune(body);
    let dominators = Dominators::new(&cfg);
    let loops = Loops::new(body, &cfg, &dominators);
    let mut sinker = Sinker { cfg: &cfg, dominators: &dominators, loops, needed_in: per_inst(body, None) };
    for &phi in cfg.reverse_postorder().iter().flat_map(|&block| body.phis(block)) {
        body.incoming(phi).for_each(|(value, from)| {
            value.as_inst().into_iter().for_each(|used| sinker.note_use(used, from))
        });
    }
    // Users are placed before what they use, so each block's arrivals are in reverse order.
    let mut arrivals = per_block(body, Vec::new());
    for &block in cfg.reverse_postorder().iter().rev() {
        let mut insts = body.take_insts(block);
        let mut is_last_write_behind = true;
        insts.reverse();
        insts.retain(|&inst| {
            let effects = body.effects(inst);
            let place = match body[inst].op {
                Op::Phi => return true,
                Op::Load(_) if effects == Effects::READS && is_last_write_behind => {
                    sinker.place_for_load(inst, block)
                }
                _ if effects == Effects::PURE => sinker.place_for(body, inst, block),
                _ => None,
            };
            is_last_write_behind &= !effects.contains(Effects::WRITES);
            let used = body.operands(inst).iter().filter_map(|operand| operand.as_inst());
            used.for_each(|used| sinker.note_use(used, place.unwrap_or(block)));
            place.inspect(|&place| arrivals[place].push(inst)).is_none()
        });
        insts.reverse();
        *body.insts_mut(block) = insts;
    }
    for &block in cfg.reverse_postorder().iter().filter(|&&block| !arrivals[block].is_empty()) {
        arrivals[block].iter().for_each(|&inst| revise_claims(body, inst, Fate::Moved));
        let start = body
            .insts(block)
            .iter()
            .take_while(|&&inst| matches!(body[inst].op, Op::Phi | Op::LandingPad))
            .count();
        body.insts_mut(block).splice(start..start, arrivals[block].iter().rev().copied());
    }
}

struct Sinker<'a> {
    cfg: &'a Cfg,
    dominators: &'a Dominators,
    loops: Loops,
    /// The nearest block that dominates every use so far.
    needed_in: Table<Inst, Option<Block>>,
}

impl Sinker<'_> {
    fn note_use(&mut self, used: Inst, block: Block) {
        self.needed_in[used] = Some(self.dominators.common(self.needed_in[used].unwrap_or(block), block));
    }

    /// The blocks from an instruction's uses up to its own, without that.
    fn path(&self, inst: Inst, home: Block) -> impl Iterator<Item = Block> {
        let above = std::iter::successors(self.needed_in[inst], |&block| self.dominators.parent(block));
        above.take_while(move |&block| block != home).take(LONGEST_CLIMB)
    }

    fn place_for(&self, body: &Body, inst: Inst, home: Block) -> Option<Block> {
        // Its operands live on in its stead, which is no loss only if there is but one.
        let variables = body.operands(inst).iter().filter(|operand| !operand.is_constant()).count();
        let most = body.frequency(home)? * if variables > 1 { 0.75 } else { 0.99 };
        let stays_outside =
            |&block: &Block| self.loops.around(block).is_none_or(|around| self.loops.contains(around, home));
        let places = self
            .path(inst, home)
            .filter(stays_outside)
            .filter_map(|block| Some((body.frequency(block)?, block)));
        places
            .filter(|&(runs, _)| runs < most)
            .min_by(|one, other| one.0.total_cmp(&other.0))
            .map(|(_, block)| block)
    }

    fn place_for_load(&self, load: Inst, home: Block) -> Option<Block> {
        self.path(load, home).last().filter(|&next| self.cfg.predecessors(next) == [home])
    }
}
