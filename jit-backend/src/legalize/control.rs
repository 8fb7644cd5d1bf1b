//! Rewrites that concern a whole body: calls that return twice, and many computed `goto`s.

use cranelift_entity::SecondaryMap;
use jit_host_ir::{Access, Align, Block, Body, Cfg, Dominators, Inst, InstData, Op, Type, Types, Value};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::parts;

/// Gives each value that may be live across a call in one of `sites` a place of its own in the frame.
///
/// After `longjmp`, registers hold what they held at `setjmp`, and spill slots whatever the path to
/// `longjmp` left there. The register allocator does not know of that second return.
pub(super) fn keep_in_memory(types: &Types, body: &mut Body, sites: &[Block]) {
    // What is live at a point is defined in a block that dominates it.
    let dominators = Dominators::new(&Cfg::new(body));
    let (mut is_above, mut above) = (SecondaryMap::<Block, bool>::new(), Vec::new());
    for &site in sites {
        let path = std::iter::successors(Some(site), |&block| dominators.parent(block));
        above.extend(path.take_while(|&block| !std::mem::replace(&mut is_above[block], true)));
    }
    let params: Vec<Value> = (0..body.params().len() as u32).map(Value::param).collect();
    let defined = above
        .iter()
        .flat_map(|&block| body.insts(block))
        .filter(|&&inst| !matches!(body[inst].op, Op::Alloca(..)) && !body.must_reuse_frame(inst));
    let values: Vec<Value> = params.iter().copied().chain(defined.map(|&inst| inst.into())).collect();

    let mut demotion = Demotion { body, slots: FxHashMap::default() };
    let mut allocas = Vec::new();
    for value in values {
        let (ty, one) = (demotion.body.type_of(value), demotion.body.int(Type::I32, 1));
        if parts::size(types, ty) != 0 {
            let slot = demotion.body.create(InstData::new(Op::Alloca(ty, Align::EIGHT), Type::PTR), &[one]);
            allocas.push(slot);
            demotion.slots.insert(value, slot.into());
        }
    }
    // What becomes available on the way into each block.
    let mut arriving = FxHashMap::from_iter([(Block::ENTRY, params)]);
    for block in above {
        let Some(invoke) =
            demotion.body.terminator(block).filter(|&last| demotion.slots.contains_key(&last.into()))
        else {
            continue;
        };
        let normal = demotion.body.successors(block).next().expect("only `invoke` ends a block with a value");
        arriving.insert(demotion.body.split_edge(block, normal), vec![invoke.into()]);
    }
    for block in demotion.body.blocks() {
        demotion.rewrite(block, arriving.remove(&block).unwrap_or_default());
    }
    demotion.reload_for_phis();
    body.insts_mut(Block::ENTRY).splice(..0, allocas);
}

struct Demotion<'a> {
    body: &'a mut Body,
    slots: FxHashMap<Value, Value>,
}

impl Demotion<'_> {
    const ACCESS: Access = Access { volatile: true, ..Access::plain(Align::EIGHT) };

    /// Stores each value as soon as it is there, and loads it just before each use.
    fn rewrite(&mut self, block: Block, mut unstored: Vec<Value>) {
        for inst in self.body.take_insts(block) {
            if !matches!(self.body[inst].op, Op::Phi | Op::LandingPad) {
                for (value, &slot) in
                    unstored.drain(..).filter_map(|value| Some((value, self.slots.get(&value)?)))
                {
                    self.body.push(block, InstData::new(Op::Store(Self::ACCESS), Type::VOID), &[value, slot]);
                }
                let mut loads = FxHashMap::default();
                for position in 0..self.body.operands(inst).len() {
                    let operand = self.body.operands(inst)[position];
                    let load = *loads.entry(operand).or_insert_with(|| self.load(operand, block, 0));
                    self.body.operands_mut(inst)[position] = load;
                }
            }
            self.body.append(block, inst);
            unstored.push(inst.into());
        }
    }

    fn reload_for_phis(&mut self) {
        let phis: Vec<Inst> = self.body.blocks().flat_map(|block| self.body.phis(block)).copied().collect();
        for phi in phis {
            for (edge, (value, from)) in self.body.incoming(phi).collect::<Vec<_>>().into_iter().enumerate() {
                self.body.operands_mut(phi)[2 * edge] = self.load(value, from, 1);
            }
        }
    }

    /// Loads a value that is in memory, before the last `keep` instructions of a block.
    fn load(&mut self, value: Value, block: Block, keep: usize) -> Value {
        let Some(&slot) = self.slots.get(&value) else { return value };
        let load = self.body.create(InstData::new(Op::Load(Self::ACCESS), self.body.type_of(value)), &[slot]);
        let insts = self.body.insts_mut(block);
        insts.insert(insts.len() - keep, load);
        load.into()
    }
}

pub(super) fn distinct_successors(body: &Body, block: Block) -> Vec<Block> {
    let mut successors: Vec<Block> = body.successors(block).collect();
    successors.sort_unstable();
    successors.dedup();
    successors
}

/// Sends the `indirectbr`s that have the same targets through one, so that they need only one table.
pub(super) fn share_indirect_branches(body: &mut Body, sites: &[Block]) {
    let (cfg, mut groups) = (Cfg::new(body), FxHashMap::<Vec<Block>, Vec<Block>>::default());
    for &site in sites.iter().filter(|&&site| cfg.is_reachable(site)) {
        groups.entry(distinct_successors(body, site)).or_default().push(site);
    }
    for (targets, sites) in groups.into_iter().filter(|(_, sites)| sites.len() > 1) {
        let (shared, members): (Block, FxHashSet<Block>) =
            (body.add_block(), sites.iter().copied().collect());
        body.set_frequency(shared, sites.iter().map(|&site| body.frequency(site)).sum());
        // The phis of different targets mostly merge the same values, and then become one.
        let mut merged = FxHashMap::<Vec<Value>, Value>::default();
        let mut merge = |body: &mut Body, values: Vec<Value>| {
            *merged.entry(values).or_insert_with_key(|values| {
                let operands: Vec<Value> =
                    values.iter().zip(&sites).flat_map(|(&value, &site)| [value, site.into()]).collect();
                body.push(shared, InstData::new(Op::Phi, body.type_of(values[0])), &operands).into()
            })
        };
        for phi in targets.iter().flat_map(|&target| body.phis(target)).copied().collect::<Vec<_>>() {
            let by_site: FxHashMap<Block, Value> =
                body.incoming(phi).map(|(value, from)| (from, value)).collect();
            let mut operands =
                vec![merge(body, sites.iter().map(|site| by_site[site]).collect()), shared.into()];
            operands.extend(
                body.incoming(phi)
                    .filter(|(_, from)| !members.contains(from))
                    .flat_map(|(value, from)| [value, from.into()]),
            );
            body.set_operands(phi, &operands);
        }
        let branches: Vec<Inst> = sites.iter().filter_map(|&site| body.terminator(site)).collect();
        let address = merge(body, branches.iter().map(|&branch| body.operands(branch)[0]).collect());
        branches
            .into_iter()
            .for_each(|branch| body.replace(branch, InstData::new(Op::Jump, Type::VOID), &[shared.into()]));
        let operands: Vec<Value> =
            [address].into_iter().chain(targets.into_iter().map(Value::from)).collect();
        body.push(shared, InstData::new(Op::IndirectBr, Type::VOID), &operands);
    }
}
