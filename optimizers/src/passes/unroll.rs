//! Unrolls short loops with a constant number of trips. Their indices become constants, so small arrays become
//! values and whatever depends on the index folds.
//!
//! This only peels iterations, which is right for any loop. The simplifier then finds that none is left.

use jit_host_ir::{BinaryOp, Block, Body, Constant, Dominators, Op, Types, Value, fold};
use rustc_hash::FxHashMap;

use crate::analysis::{Loop, Loops};
use crate::budget::Budget;
use crate::edit::{Duplicator, can_duplicate, last, prune, rename_blocks};

/// The most times that a header is copied, and the most instructions in all the copies of one loop.
const MOST_TRIPS: usize = 17;
const LARGEST: usize = 400;

/// Unrolls the innermost loops that run, and says whether there were any.
pub fn unroll_loops(types: &Types, body: &mut Body) -> bool {
    let cfg = prune(body);
    let loops = Loops::new(body, &cfg, &Dominators::new(&cfg));
    let (mut duplicator, mut room) = (Duplicator::default(), body.size() + LARGEST);
    let (mut chosen, mut budget) = (Vec::new(), Budget::for_pass(body));
    for around in loops.inside_out().filter(|&around| loops.is_innermost(around)) {
        let (header, blocks) = (loops.header(around), loops.own_blocks(around));
        let size: usize = blocks.iter().map(|&block| body.insts(block).len()).sum();
        let mut entries = cfg.predecessors(header).iter().filter(|&&from| loops.around(from) != Some(around));
        if let (Some(&entry), None) = (entries.next(), entries.next())
            && body.frequency(header) != Some(0.0)
            && size <= LARGEST
            && let Some(trips) = blocks.iter().find_map(|&block| trips(types, body, &loops, around, block))
            && size * trips <= room.min(LARGEST)
            && blocks.iter().all(|&block| can_duplicate(body, block))
            && budget.charge(body.operands(last(body, entry)).len())
        {
            room -= size * trips;
            chosen.push((entry, blocks, trips));
        }
    }
    // Later loops go first, since a block of one may be the entry of the next.
    for (entry, blocks, trips) in chosen {
        let shares: Vec<_> =
            blocks.iter().map(|&block| body.frequency(block).map(|runs| runs / trips as f32)).collect();
        let (header, mut next) = (blocks[0], blocks[0]);
        for _ in 0..trips {
            let copy = |(&block, &share)| (block, duplicator.copy(body, block, share));
            let mut copies: FxHashMap<Block, Block> = blocks.iter().zip(&shares).map(copy).collect();
            let peeled: Vec<Block> = copies.values().copied().collect();
            next = copies.insert(header, next).expect("the header was copied");
            for block in peeled {
                rename_blocks(body, last(body, block), |target| {
                    copies.get(&target).copied().unwrap_or(target)
                });
            }
        }
        rename_blocks(body, last(body, entry), |target| if target == header { next } else { target });
    }
    duplicator.finish(body)
}

/// How often a block runs until it leaves its loop, if it compares a counter that starts at a constant and
/// moves by a constant with a third.
fn trips(types: &Types, body: &Body, loops: &Loops, around: Loop, block: Block) -> Option<usize> {
    let (Op::Branch, &[condition, if_true, if_false]) = body.definition(last(body, block).into())? else {
        return None;
    };
    let leaves = |target: Value| target.as_block().is_some_and(|target| loops.around(target) != Some(around));
    let (test @ Op::ICmp(_), &[tested, bound]) = body.definition(condition)? else { return None };
    let bound = body.as_constant(bound).filter(|_| leaves(if_true) != leaves(if_false))?;
    body.phis(loops.header(around)).iter().find_map(|&counter| {
        let &[one, _, other, _] = body.operands(counter) else { return None };
        let (start, next) = if one.is_constant() { (one, other) } else { (other, one) };
        let (add @ Op::Binary(BinaryOp::Add), &[previous, step]) = body.definition(next)? else {
            return None;
        };
        let step = body
            .as_constant(step)
            .filter(|_| previous == counter.into() && [previous, next].contains(&tested))?;
        let advance = |value: &Constant| fold::evaluate(types, add, value.ty, &[value, step]);
        let values = std::iter::successors(body.as_constant(start).cloned(), advance)
            .skip(usize::from(tested == next));
        let outcome = |value: Constant| {
            fold::evaluate(types, test, body.type_of(condition), &[&value, bound])?.as_u64()
        };
        let stays =
            values.take(MOST_TRIPS).map(outcome).position(|bit| bit == Some(leaves(if_true).into()))?;
        Some(stays + 1)
    })
}
