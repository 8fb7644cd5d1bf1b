//! The opposite of building SSA form: values pass between blocks through memory.

use cranelift_entity::SecondaryMap;

use super::{Block, Body, Builder, Inst, InstData, Value};
use crate::{Access, Align, Op, Type, Types};

/// The variables through which a body passes values between blocks.
pub struct Variables {
    /// The block of each instruction that may need one.
    homes: SecondaryMap<Inst, Option<Block>>,
    slot_of: SecondaryMap<Inst, Option<Inst>>,
    slots: Vec<Inst>,
}

impl Variables {
    /// How they are read and written.
    pub const ACCESS: Access = Access::plain(Align::EIGHT);

    /// Leaves the body without phis, and with no result used outside its block, but for those in the entry block
    /// that `stays` picks. The variables' [allocas](Self::slots) are in no block yet.
    pub fn demote(types: &Types, body: &mut Body, stays: impl Fn(&Body, Inst) -> bool) -> Self {
        // The result of an invoke exists only along its normal edge, so that edge needs a block.
        let mut arrivals = SecondaryMap::<Block, Option<Inst>>::new();
        for block in body.blocks() {
            let gives_value = |&end: &Inst| body[end].ty != Type::VOID;
            if let Some(invoke) = body.terminator(block).filter(gives_value) {
                let normal = body.successors(block).next().expect("an invoke has a normal edge");
                arrivals[body.split_edge(block, normal)] = Some(invoke);
            }
        }
        let mut variables =
            Self { homes: SecondaryMap::new(), slot_of: SecondaryMap::new(), slots: Vec::new() };
        for block in body.blocks() {
            for &inst in body.insts(block).iter().filter(|&&inst| block != Block::ENTRY || !stays(body, inst))
            {
                variables.homes[inst] = Some(block);
            }
        }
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

    /// Each variable's alloca.
    pub fn slots(&self) -> &[Inst] {
        &self.slots
    }

    /// The alloca of the variable from which other blocks read a value.
    pub fn slot_of(&self, value: Value) -> Option<Inst> {
        self.slot_of[value.as_inst()?]
    }

    /// Do other blocks still use the value itself?
    pub fn stays(&self, value: Value) -> bool {
        value.as_inst().is_none_or(|inst| self.homes[inst].is_none())
    }

    fn add_slot(&mut self, body: &mut Body, ty: Type) -> Inst {
        let one = body.int(Type::I32, 1);
        let slot = body.create(InstData::new(Op::Alloca(ty, Self::ACCESS.align), Type::PTR), &[one]);
        self.slots.push(slot);
        slot
    }

    /// Each phi becomes a load of a variable that its predecessors set.
    fn replace_phis(&mut self, types: &Types, body: &mut Body) {
        let mut stores = Vec::new();
        for block in body.blocks() {
            let phis = body.phis(block).to_vec();
            for &phi in &phis {
                let (ty, slot) = (body[phi].ty, self.add_slot(body, body[phi].ty));
                stores.extend(body.incoming(phi).map(|(value, from)| (from, value, slot)));
                body.replace(phi, InstData::new(Op::Load(Self::ACCESS), ty), &[slot.into()]);
            }
            if body.insts(block).get(phis.len()).is_some_and(|&inst| body[inst].op == Op::LandingPad) {
                body.insts_mut(block)[..=phis.len()].rotate_right(1);
            }
        }
        for (from, value, slot) in stores {
            let end = (from, body.insts(from).len() - 1);
            Builder::insert_at(types, body, end, |build| {
                build.inst(Op::Store(Self::ACCESS), Type::VOID, &[value, slot.into()])
            });
        }
    }

    fn load_uses(&mut self, types: &Types, body: &mut Body, block: Block) {
        let insts = body.take_insts(block);
        let mut build = Builder::at(types, body, block);
        for inst in insts {
            for position in 0..build.body.operands(inst).len() {
                let value = build.body.operands(inst)[position];
                let Some(used) =
                    value.as_inst().filter(|&used| !self.stays(value) && self.homes[used] != Some(block))
                else {
                    continue;
                };
                let ty = build.body[used].ty;
                let slot = self.slot_of[used].unwrap_or_else(|| self.add_slot(build.body, ty));
                self.slot_of[used] = Some(slot);
                build.body.operands_mut(inst)[position] =
                    build.inst(Op::Load(Self::ACCESS), ty, &[slot.into()]).into();
            }
            build.body.append(block, inst);
        }
    }

    fn store_result(&self, build: &mut Builder<'_>, inst: Inst) {
        if let Some(slot) = self.slot_of[inst] {
            build.inst(Op::Store(Self::ACCESS), Type::VOID, &[inst.into(), slot.into()]);
        }
    }
}
