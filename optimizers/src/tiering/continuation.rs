//! Builds the function that finishes a call from one of its loop headers.
//!
//! Entering in the middle of a loop nest gives values a second definition and the nest a second entry. So
//! every value that crosses blocks first goes through a variable, which makes blocks free to copy. Then the
//! first, partial iteration of the outermost loop is peeled, which leaves the nest itself with its one
//! entry. The optimizer's first pass turns the variables back into values.

use cranelift_entity::SecondaryMap;
use jit_host_ir::{Block, Body, Builder, Cfg, Cloner, Dominators, Op, Type, Types, Value, Variables};
use rustc_hash::FxHashMap;

use super::loop_entry::BUFFER_ACCESS;
use super::{LoopEntry, insertion_point};

impl LoopEntry {
    /// The continuation of the planned body, or of an [annotated](super::Probes::annotate) copy of it.
    pub fn continuation(&self, types: &Types, body: &Body) -> Body {
        let mut source = body.clone();
        let position = insertion_point(&mut source, self.header());
        let start = source.split_block(self.header(), position);
        Builder::at(types, &mut source, self.header()).jump(start);
        // The entry block never runs again, so its values need none.
        let variables = Variables::demote(types, &mut source, |_, _| true);
        let (peeled, main) = regions(&source, self.header(), start);

        let mut continuation = Body::new([Type::PTR]);
        continuation.set_frequency(Block::ENTRY, body.frequency(Block::ENTRY).map(|calls| calls.min(1.0)));
        let mut build = Builder::new(types, &mut continuation);
        let (mut main_cloner, mut peel_cloner) = (Cloner::new(&source), Cloner::new(&source));
        let mut bind = |from: Value, to: Value| {
            main_cloner.bind(from, to);
            peel_cloner.bind(from, to);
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

        main_cloner.copy(&main, build.body);
        main_cloner.copy_identity(build.body);
        let mut is_peeled = SecondaryMap::<Block, bool>::new();
        peeled.iter().for_each(|&block| is_peeled[block] = true);
        for &block in main.iter().filter(|&&block| !is_peeled[block]) {
            peel_cloner.bind(block, main_cloner.block(block).expect("the block was copied"));
        }
        peel_cloner.copy(&peeled, build.body);
        build.jump(peel_cloner.block(start).expect("one of the regions holds the start"));
        continuation
    }
}

/// The blocks of the first partial iteration, and the blocks that can run after it.
fn regions(body: &Body, header: Block, start: Block) -> (Vec<Block>, Vec<Block>) {
    let cfg = Cfg::new(body);
    let successors = |block| body.successors(block);
    let ahead = reach(body, [start], successors, None);
    let dominators = Dominators::new(&cfg);
    let ancestors = std::iter::successors(Some(header), |&block| dominators.parent(block));
    let outermost = ancestors.filter(|&block| ahead[block]).last().unwrap_or(header);
    let in_order = |keep: &dyn Fn(Block) -> bool| {
        cfg.reverse_postorder().iter().copied().filter(|&block| keep(block)).collect()
    };
    // A label belongs to one block, so a body that has labels is entered as it is.
    if outermost == header || body.labels().next().is_some() {
        return (Vec::new(), in_order(&|block| ahead[block]));
    }
    let in_cycle = reach(body, [outermost], |block| cfg.predecessors(block).iter().copied(), None);
    let before_restart = reach(body, [start], successors, Some(outermost));
    (in_order(&|block| before_restart[block] && in_cycle[block]), in_order(&|block| ahead[block]))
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
