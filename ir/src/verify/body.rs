//! One sweep over a body: its tables, the shape of its blocks, and each instruction's operands.
//!
//! Most uses lie in the block of their definition or are of the entry block's values. The others are set
//! aside for [`flow`](super::flow), so that most functions never need a dominator tree.

use smallvec::SmallVec;

use super::flow::{Distant, Flow};
use super::{Check, Family, Scope};
use crate::{
    Block, Body, Constant, ConstantKind, DetailsId, Flags, Inst, InstData, Op, Signature, Type, Value,
    ValueKind,
};

/// Where an instruction stands, and what it gives.
#[derive(Clone, Copy)]
struct Place {
    block: Block,
    /// Its position in layout order, from 1; 0 if it is in no block.
    position: u32,
    ty: Type,
}

pub(super) struct Sweep<'a> {
    pub(super) scope: Scope<'a>,
    pub(super) body: &'a Body,
    pub(super) signature: &'a Signature,
    places: Vec<Place>,
    /// The types of the current instruction's operands.
    pub(super) operand_types: Vec<Type>,
    /// The type that every `landingpad` and `resume` agrees on.
    exception: Option<Type>,
    flow: Flow,
}

impl Scope<'_> {
    pub(super) fn body(self, ty: Type, body: &Body) -> Check {
        let signature = self.signature(ty)?;
        self.tables(signature, body)?;
        let mut sweep = Sweep {
            scope: self,
            body,
            signature,
            places: places(body)?,
            operand_types: Vec::with_capacity(8),
            exception: None,
            flow: Flow::default(),
        };
        body.blocks().try_for_each(|block| sweep.block(block))?;
        sweep.flow.check(body)
    }

    pub(super) fn instruction(self, ty: Type, body: &Body, inst: Inst) -> Check {
        let (data, operands) = (&body[inst], body.operands(inst));
        let types: SmallVec<[Type; 8]> = operands.iter().map(|&operand| body.type_of(operand)).collect();
        ensure!(!types.contains(&Type::VOID), "an operand is an instruction that gives no value");
        if data.ty != Type::VOID {
            self.value_type(data.ty)?;
        }
        if !matches!(data.op, Op::Ret | Op::Intrinsic(_) | Op::DebugRecord(..))
            && data.op.callee_type().is_none()
        {
            return self.operation(data.op, data.ty, &types, &|index| body.as_constant(operands[index]));
        }
        let (signature, operand_types, (places, exception, flow)) =
            (self.signature(ty)?, types.to_vec(), Default::default());
        Sweep { scope: self, body, signature, places, operand_types, exception, flow }.typing(
            inst,
            data,
            operands,
            &[],
        )
    }

    /// The type and the family of the declared intrinsic that a constant names, if it does.
    #[inline]
    pub(super) fn declared_intrinsic(self, constant: &Constant) -> Option<(Type, Family)> {
        (self.referent)(constant.as_symbol()?)?.intrinsic
    }

    /// Is it something that has no address?
    #[inline]
    fn is_only_called(self, constant: &Constant) -> bool {
        matches!(constant.kind, ConstantKind::Asm(_)) || self.declared_intrinsic(constant).is_some()
    }

    fn tables(self, signature: &Signature, body: &Body) -> Check {
        ensure!(
            body.params() == &*signature.params,
            "the body takes ({}), but the function takes ({})",
            self.spell_all(body.params()),
            self.spell_all(&signature.params)
        );
        body.params().iter().try_for_each(|&ty| self.value_type(ty))?;
        if signature.result != Type::VOID {
            self.value_type(signature.result)?;
        }
        body.constants().iter().try_for_each(|constant| self.operand_constant(constant))?;
        body.all_details().iter().try_for_each(|details| self.attribute_values(&details.attributes))?;
        ensure!(body.names().all(|(value, _)| body.contains(value)), "a name belongs to no value");
        if let Some(personality) = body.personality() {
            let constant = body.contains(personality).then(|| body.as_constant(personality)).flatten();
            let is_address =
                constant.is_some_and(|it| (it.ty.is_pointer() || it.ty.is_int()) && !self.is_only_called(it));
            ensure!(is_address, "the personality must be a constant pointer or integer");
        }

        let mut labels: Vec<_> = body.labels().collect();
        ensure!(body.label(Block::ENTRY).is_none(), "the address of the entry block cannot be taken");
        labels.sort_unstable();
        ensure!(labels.windows(2).all(|pair| pair[0].0 != pair[1].0), "two blocks have the same label");
        Ok(())
    }
}

fn places(body: &Body) -> Check<Vec<Place>> {
    ensure!(!body.insts(Block::ENTRY).is_empty(), "the entry block is empty");
    let mut places = vec![Place { block: Block::ENTRY, position: 0, ty: Type::VOID }; body.inst_bound()];
    let mut position = 0;
    for block in body.blocks() {
        for &inst in body.insts(block) {
            let place = places.get_mut(inst.as_u32() as usize);
            let place = place.ok_or_else(|| fault!("{block} holds {inst}, which does not exist"))?;
            if place.position != 0 {
                return Err(fault!("the instruction stands in two places").at(inst));
            }
            position += 1;
            *place = Place { block, position, ty: body[inst].ty };
        }
    }
    Ok(places)
}

impl Sweep<'_> {
    fn block(&mut self, block: Block) -> Check {
        let insts = self.body.insts(block);
        let phis = self.body.phis(block).len();
        if phis > 0 {
            self.flow.joins.push(block);
        }
        for (index, &inst) in insts.iter().enumerate() {
            self.inst(inst, index.cmp(&phis), &insts[index + 1..]).map_err(|fault| fault.at(inst))?;
        }
        Ok(())
    }

    /// Checks an instruction, given how it lies to the first one after the phis, and those that follow it.
    #[inline]
    fn inst(&mut self, inst: Inst, to_start: std::cmp::Ordering, rest: &[Inst]) -> Check {
        let (scope, body) = (self.scope, self.body);
        let data = &body[inst];
        let operands = body.checked_operands(data).ok_or_else(|| fault!("its operands do not exist"))?;
        if data.op.is_terminator() != rest.is_empty() {
            ensure!(rest.is_empty(), "`{}` stands before the end of its block", data.op.keyword());
            return Err(fault!("the block does not end in a terminator"));
        }
        if data.ty != Type::VOID {
            scope.value_type(data.ty)?;
        }
        if data.details != DetailsId::NONE {
            let details = body.all_details().get(data.details.as_u32() as usize);
            for (kind, node) in details.ok_or_else(|| fault!("its details do not exist"))?.attachments.iter()
            {
                scope.attachment(kind, node, data.op, data.ty)?;
            }
        }
        self.operands(inst, data.op, operands)?;

        self.typing(inst, data, operands, rest)?;
        match data.op {
            Op::Phi => ensure!(to_start.is_lt(), "phis must stand together at the start of their block"),
            Op::LandingPad => {
                ensure!(to_start.is_eq(), "`landingpad` must be the first instruction after the phis");
                ensure!(
                    !operands.is_empty() || data.flags.contains(Flags::CLEANUP),
                    "`landingpad` needs a clause or `cleanup`"
                );
                self.exception_type(data.ty)?;
            }
            Op::Resume => self.exception_type(self.operand_types[0])?,
            _ => {}
        }
        if rest.is_empty() { self.edges(data.op, operands) } else { Ok(()) }
    }

    /// Checks an instruction against the types of its operands.
    #[inline(always)]
    fn typing(&self, inst: Inst, data: &InstData, operands: &[Value], rest: &[Inst]) -> Check {
        let (scope, body) = (self.scope, self.body);
        let constant = |index: usize| body.as_constant(operands[index]);
        scope.flags(data.op, data.flags, data.ty)?;
        match data.op {
            Op::Call(_) | Op::Invoke(_) | Op::CallBr(_) | Op::Intrinsic(_) => {
                self.call(inst, operands, rest)?
            }
            Op::DebugRecord(kind, list) => self.debug_record(data, operands, kind, list)?,
            Op::Ret => {
                ensure!(data.ty == Type::VOID && operands.len() <= 1, "`ret` takes at most one value");
                let returned = self.operand_types.first().copied().unwrap_or(Type::VOID);
                scope.same("the returned type", returned, self.signature.result)?;
            }
            op => scope.operation(op, data.ty, &self.operand_types, &constant)?,
        }
        Ok(())
    }

    /// Checks that each operand exists and is available, and notes its type.
    #[inline]
    fn operands(&mut self, user: Inst, op: Op, operands: &[Value]) -> Check {
        let (body, here) = (self.body, self.places[user.as_u32() as usize]);
        self.operand_types.clear();
        for (index, &operand) in operands.iter().enumerate() {
            let missing = || fault!("operand {} does not exist", index + 1);
            let ty = match operand.kind() {
                ValueKind::Inst(definition) => {
                    let there = *self.places.get(definition.as_u32() as usize).ok_or_else(missing)?;
                    if there.ty == Type::VOID {
                        ensure!(there.position != 0, "operand {} is an instruction in no block", index + 1);
                        return Err(fault!("operand {} is an instruction that gives no value", index + 1));
                    }
                    let is_near = there.block == here.block && there.position < here.position;
                    if !is_near || matches!(op, Op::Phi) {
                        self.distant(user, op, &operands[index..], definition);
                    }
                    there.ty
                }
                ValueKind::Param(index) => *body.params().get(index as usize).ok_or_else(missing)?,
                ValueKind::Constant(id) => {
                    let constant = body.constants().get(id.as_u32() as usize).ok_or_else(missing)?;
                    ensure!(
                        index == 0 && op.callee_type().is_some() || !self.scope.is_only_called(constant),
                        "inline assembly and intrinsics can only be called"
                    );
                    constant.ty
                }
                ValueKind::Block(block) => {
                    let is_there = body.contains(operand) && !body.insts(block).is_empty();
                    ensure!(is_there, "{block} is referred to, but is empty or does not exist");
                    Type::LABEL
                }
            };
            self.operand_types.push(ty);
        }
        Ok(())
    }

    /// Sets a use aside unless its place alone shows it to be dominated. `from_use` starts with it.
    fn distant(&mut self, user: Inst, op: Op, from_use: &[Value], definition: Inst) {
        let (home, here) =
            (self.places[definition.as_u32() as usize].block, self.places[user.as_u32() as usize]);
        let block = match op {
            Op::DebugRecord(..) => return,
            Op::Phi => from_use.get(1).and_then(|from| from.as_block()).unwrap_or(here.block),
            _ => here.block,
        };
        let is_phi = matches!(op, Op::Phi);
        let is_after = if block == home { is_phi } else { home == Block::ENTRY };
        if !is_after || matches!(self.body[definition].op, Op::Invoke(_)) {
            let edge_to = is_phi.then_some(here.block);
            self.flow.uses.push(Distant { user, definition, home, block, edge_to });
        }
    }

    /// Checks that edges lead to landing pads exactly when they unwind.
    fn edges(&mut self, op: Op, operands: &[Value]) -> Check {
        for (index, operand) in operands.iter().enumerate() {
            let Some(target) = operand.as_block() else { continue };
            ensure!(target != Block::ENTRY, "nothing may branch to the entry block");
            let unwinds = matches!(op, Op::Invoke(_)) && index + 1 == operands.len();
            // Without a personality there is no valid landing pad, so ordinary edges need no look.
            if unwinds || self.body.personality().is_some() {
                let first = self.body.insts(target).get(self.body.phis(target).len());
                let is_pad = first.is_some_and(|&inst| self.body[inst].op == Op::LandingPad);
                ensure!(is_pad || !unwinds, "`invoke` must unwind to a block that starts with `landingpad`");
                ensure!(unwinds || !is_pad, "only the unwind edge of an `invoke` may lead to a landing pad");
            }
        }
        Ok(())
    }

    fn exception_type(&mut self, ty: Type) -> Check {
        ensure!(self.body.personality().is_some(), "a function that handles exceptions needs a personality");
        self.scope.same("the exception's type", ty, *self.exception.get_or_insert(ty))
    }
}
