//! Loop rotation: `while` becomes `if` and `do while`, so that an iteration takes one branch and not
//! two, and the loop's body is sure to run once the loop is entered.

use jit_host_ir::{Block, Body, Dominators, Op, Type};

use crate::analysis::{Loops, edge_frequency};
use crate::budget::Budget;
use crate::collectors::is_sensitive;
use crate::edit::{Duplicator, can_duplicate, last, prune, rename_blocks};

/// The largest header that is copied.
const LARGEST_HEADER: usize = 16;

/// Copies the test at the top of each loop that runs to the loop's entry, and says whether there were any.
pub fn rotate_loops(body: &mut Body) -> bool {
    let concerns_collectors = body.all_insts().any(|inst| body[inst].ty == Type::REFERENCE);
    let cfg = prune(body);
    let loops = Loops::new(body, &cfg, &Dominators::new(&cfg));
    let (mut chosen, mut budget) = (Vec::new(), Budget::for_pass(body));
    for around in loops.inside_out() {
        let header = loops.header(around);
        let (latches, entries): (Vec<Block>, Vec<Block>) =
            cfg.predecessors(header).iter().partition(|&&from| loops.contains(around, from));
        let exits = |block| body.successors(block).any(|next| !loops.contains(around, next));
        let is_jump = |&latch: &Block| matches!(body[last(body, latch)].op, Op::Jump);
        if matches!(body[last(body, header)].op, Op::Branch)
            && exits(header)
            && (latches.iter().any(is_jump) || !latches.iter().any(|&latch| exits(latch)))
            && body.frequency(header) != Some(0.0)
            && body.insts(header).len() - body.phis(header).len() <= LARGEST_HEADER
            && can_duplicate(body, header)
            // The loop's poll would move from before the header to after it.
            && !(concerns_collectors && body.insts(header).iter().any(|&inst| is_sensitive(body, inst)))
            && budget.charge(entries.iter().map(|&from| body.operands(last(body, from)).len()).sum())
        {
            let frequency = entries.iter().map(|&from| edge_frequency(body, &cfg, from, header)).sum();
            chosen.push((header, entries, frequency));
        }
    }
    // Later loops go first, since the header of one may be the entry of the next.
    let mut duplicator = Duplicator::default();
    for (header, entries, frequency) in chosen {
        let guard = duplicator.copy(body, header, frequency);
        for from in entries {
            rename_blocks(body, last(body, from), |target| if target == header { guard } else { target });
        }
    }
    duplicator.finish(body)
}
