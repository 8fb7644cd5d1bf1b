//! Builds the function that finishes a call from one of its loop headers.
//!
//! Entering in the middle of a loop nest gives values a second definition and the nest a second entry. So
//! every value that crosses blocks first goes through a variable, which makes blocks free to copy. Then the
//! first, partial iteration of the outermost loop is peeled, which leaves the nest itself with its one
//! entry. The optimizer's first pass turns the variables back into values.
//!
//! That copy still enters the loops further in by a side door, and then any of their blocks may come to be the one that
//! polls. A collector must not stop there. So in a body with references, each of those loops is peeled too.

use cranelift_entity::SecondaryMap;
use jit_host_ir::{Block, Body, Builder, Cfg, Cloner, Dominators, Op, Type, Types, Value, Variables};
use rustc_hash::FxHashMap;

use super::loop_entry::BUFFER_ACCESS;
use super::{LoopEntry, insertion_point};
use crate::analysis::Loops;

/// The most loops around a header that are peeled each for itself.
const MOST_PEELED: usize = 8;

impl LoopEntry {
    /// The continuation of the planned body, or of an [annotated](super::Probes::annotate) copy of it.
    pub fn continuation(&self, types: &Types, body: &Body) -> Body {
        let mut source = body.clone();
        let position = insertion_point(&mut source, self.header());
        let start = source.split_block(self.header(), position);
        Builder::at(types, &mut source, self.header()).jump(start);
        // The entry block never runs again, so its values need none.
        let variables = Variables::demote(types, &mut source, |_, _| true);
        let regions = regions(&source, self.header(), start);

        let mut continuation = Body::new([Type::PTR]);
        continuation.set_frequency(Block::ENTRY, body.frequency(Block::ENTRY).map(|calls| calls.min(1.0)));
        let mut build = Builder::new(types, &mut continuation);
        let mut cloners: Vec<_> = regions.iter().map(|_| Cloner::new(&source)).collect();
        let mut bind = |from: Value, to: Value| {
            cloners.iter_mut().for_each(|cloner| cloner.bind(from, to));
            to
        };
        let mut slots = FxHashMap::default();
        let one = build.int(Type::I32, 1);
        for &slot in variables.slots() {
            slots.insert(slot, bind(slot.into(), build.inst(source[slot].op, Type::PTR, &[one]).into()));
        }
        for &(value, offset) in &self.live {
            let place = build.offset(Value::param(0), offset as i64);
            let loaded = build.inst(Op::Load(BUFFER_ACCESS), source.type_of(value), &[place]).into();
            match variables.slot_of(value) {
                Some(slot) => {
                    _ = build.inst(Op::Store(Variables::ACCESS), Type::VOID, &[loaded, slots[&slot]])
                }
                None if variables.stays(value) => _ = bind(value, loaded),
                None => {}
            }
        }

        // Whatever a region lacks, it finds where the one around it does.
        let mut copies = SecondaryMap::<Block, Option<Block>>::new();
        for ((region, cloner), depth) in regions.iter().zip(&mut cloners).zip(0..) {
            region.iter().for_each(|&block| copies[block] = None);
            copies
                .iter()
                .filter_map(|(block, &copy)| Some((block, copy?)))
                .for_each(|(block, copy)| cloner.bind(block, copy));
            cloner.copy(region, build.body);
            region.iter().for_each(|&block| copies[block] = cloner.block(block));
            if depth == 0 {
                cloner.copy_identity(build.body);
            }
        }
        build.jump(copies[start].expect("the regions hold the start"));
        continuation
    }
}

/// The blocks that can run at all, and then those of each first partial iteration, from the outermost loop inwards.
fn regions(body: &Body, header: Block, start: Block) -> Vec<Vec<Block>> {
    let cfg = Cfg::new(body);
    let successors = |block| body.successors(block);
    let ahead = reach(body, [start], successors, None);
    let dominators = Dominators::new(&cfg);
    let ancestors = std::iter::successors(Some(header), |&block| dominators.parent(block));
    let outermost = ancestors.filter(|&block| ahead[block]).last().unwrap_or(header);
    let in_order = |keep: &dyn Fn(Block) -> bool| -> Vec<Block> {
        cfg.reverse_postorder().iter().copied().filter(|&block| keep(block)).collect()
    };
    // A label belongs to one block, so a body that has labels is entered as it is.
    if outermost == header || body.labels().next().is_some() {
        return vec![in_order(&|block| ahead[block])];
    }
    let in_cycle = reach(body, [outermost], |block| cfg.predecessors(block).iter().copied(), None);
    let before_restart = reach(body, [start], successors, Some(outermost));
    let mut regions =
        vec![in_order(&|block| ahead[block]), in_order(&|block| before_restart[block] && in_cycle[block])];
    if body.all_insts().any(|inst| body[inst].ty == Type::REFERENCE) {
        let loops = Loops::new(body, &cfg, &dominators);
        let around = std::iter::successors(loops.around(header), |&inner| loops.parent(inner));
        let between = around.filter(|&it| ![header, outermost].contains(&loops.header(it))).take(MOST_PEELED);
        for peeled in between.collect::<Vec<_>>().into_iter().rev() {
            let before_restart = reach(body, [start], successors, Some(loops.header(peeled)));
            regions.push(in_order(&|block| before_restart[block] && loops.contains(peeled, block)));
        }
    }
    regions
}

/// The blocks that `next` leads to from the roots, without entering `barrier`.
fn reach<I: Iterator<Item = Block>>(
    body: &Body,
    roots: impl Into<Vec<Block>>,
    next: impl Fn(Block) -> I,
    barrier: Option<Block>,
) -> SecondaryMap<Block, bool> {
    let (mut seen, mut pending) = (SecondaryMap::with_capacity(body.blocks().len()), roots.into());
    while let Some(block) = pending.pop() {
        if Some(block) != barrier && !std::mem::replace(&mut seen[block], true) {
            pending.extend(next(block));
        }
    }
    seen
}
