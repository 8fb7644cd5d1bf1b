//! Builds the function that finishes a call from one of its loop headers.
//!
//! Entering in the middle of a loop nest gives values a second definition and the nest a second entry. So
//! every value that crosses blocks first goes through a variable, which makes blocks free to copy. Then the
//! first, partial iteration of the outermost loop is peeled, which leaves the nest itself with its one
//! entry. The optimizer's first pass turns the variables back into values.

use cranelift_entity::SecondaryMap;
use jit_host_ir::{
    Access, Align, Block, Body, Builder, Cfg, Cloner, Dominators, Inst, InstData, Op, Type, Types, Value,
};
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
        let variables = Variables::demote(types, &mut source);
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
        for &(slot, ty) in &variables.slots {
            slots.insert(slot, bind(slot, new_slot(build.body, ty, Some(Block::ENTRY))));
        }
        for &(value, offset) in &self.live {
            let place = build.offset(Value::param(0), offset as i64);
            let loaded = build.inst(Op::Load(BUFFER_ACCESS), source.type_of(value), &[place]).into();
            match value.as_inst().and_then(|inst| variables.slot_of[inst]) {
                Some(slot) => _ = build.inst(Op::Store(SLOT_ACCESS), Type::VOID, &[loaded, slots[&slot]]),
                None if variables.is_invariant(value) => _ = bind(value, loaded),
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

const SLOT_ACCESS: Access = Access::plain(Align::EIGHT);

fn new_slot(body: &mut Body, ty: Type, block: Option<Block>) -> Value {
    let one = body.int(Type::I32, 1);
    let slot = body.create(InstData::new(Op::Alloca(ty, SLOT_ACCESS.align), Type::PTR), &[one]);
    block.inspect(|&block| body.append(block, slot));
    slot.into()
}

/// The variables through which a body passes values between blocks.
struct Variables {
    homes: SecondaryMap<Inst, Option<Block>>,
    slot_of: SecondaryMap<Inst, Option<Value>>,
    /// Each variable's alloca, which is in no block, and its type.
    slots: Vec<(Value, Type)>,
}

impl Variables {
    /// Leaves the body without phis, and with no value used outside its block but the invariant ones.
    fn demote(types: &Types, body: &mut Body) -> Self {
        // The result of an invoke exists only along its normal edge, so that edge needs a block.
        let mut arrivals = SecondaryMap::<Block, Option<Inst>>::new();
        for block in body.blocks() {
            if let Some(invoke) =
                body.terminator(block).filter(|&inst| matches!(body[inst].op, Op::Invoke(_)))
            {
                let normal = body.successors(block).next().expect("an invoke has a normal edge");
                arrivals[body.split_edge(block, normal)] = Some(invoke);
            }
        }
        let mut variables =
            Self { homes: SecondaryMap::new(), slot_of: SecondaryMap::new(), slots: Vec::new() };
        body.blocks()
            .for_each(|block| body.insts(block).iter().for_each(|&inst| variables.homes[inst] = Some(block)));
        variables.replace_phis(types, body);
        for block in body.blocks() {
            variables.load_uses(types, body, block);
        }
        for block in body.blocks() {
            let insts = body.take_insts(block);
            let mut build = Builder::at(types, body, block);
            arrivals[block].inspect(|&invoke| variables.store_result(&mut build, invoke));
            for inst in insts {
                build.body.append(block, inst);
                if !build.body[inst].op.is_terminator() {
                    variables.store_result(&mut build, inst);
                }
            }
        }
        variables
    }

    /// Is it a parameter or defined in the entry block, which never runs again?
    fn is_invariant(&self, value: Value) -> bool {
        value.as_inst().is_none_or(|inst| self.homes[inst].is_none_or(|home| home == Block::ENTRY))
    }

    fn add_slot(&mut self, body: &mut Body, ty: Type) -> Value {
        self.slots.push((new_slot(body, ty, None), ty));
        self.slots[self.slots.len() - 1].0
    }

    /// Each phi becomes a load of a variable that its predecessors set.
    fn replace_phis(&mut self, types: &Types, body: &mut Body) {
        let mut stores = Vec::new();
        for block in body.blocks() {
            let phis = body.phis(block).to_vec();
            for &phi in &phis {
                let (ty, slot) = (body[phi].ty, self.add_slot(body, body[phi].ty));
                stores.extend(body.incoming(phi).map(|(value, from)| (from, value, slot)));
                body.replace(phi, InstData::new(Op::Load(SLOT_ACCESS), ty), &[slot]);
            }
            if body.insts(block).get(phis.len()).is_some_and(|&inst| body[inst].op == Op::LandingPad) {
                body.insts_mut(block)[..=phis.len()].rotate_right(1);
            }
        }
        for (from, value, slot) in stores {
            let end = (from, body.insts(from).len() - 1);
            Builder::insert_at(types, body, end, |build| {
                build.inst(Op::Store(SLOT_ACCESS), Type::VOID, &[value, slot])
            });
        }
    }

    fn load_uses(&mut self, types: &Types, body: &mut Body, block: Block) {
        let insts = body.take_insts(block);
        let mut build = Builder::at(types, body, block);
        for inst in insts {
            for position in 0..build.body.operands(inst).len() {
                let value = build.body.operands(inst)[position];
                let Some(used) = value
                    .as_inst()
                    .filter(|&used| !self.is_invariant(value) && self.homes[used] != Some(block))
                else {
                    continue;
                };
                let ty = build.body[used].ty;
                let slot = self.slot_of[used].unwrap_or_else(|| self.add_slot(build.body, ty));
                self.slot_of[used] = Some(slot);
                build.body.operands_mut(inst)[position] =
                    build.inst(Op::Load(SLOT_ACCESS), ty, &[slot]).into();
            }
            build.body.append(block, inst);
        }
    }

    fn store_result(&self, build: &mut Builder<'_>, inst: Inst) {
        if let Some(slot) = self.slot_of[inst] {
            build.inst(Op::Store(SLOT_ACCESS), Type::VOID, &[inst.into(), slot]);
        }
    }
}
