//! How each instruction's result is used: enough to skip dead code, and to choose its form.

use cranelift_entity::EntityRef;
use jit_host_ir::{BinaryOp, Block, Body, CastOp, Cfg, Inst, Op, Value};

use super::intrinsic::is_annotation;

pub(super) struct Uses(Vec<Use>);

#[derive(Clone, Copy, Default)]
pub(super) struct Use {
    /// How many operands name it, up to 255.
    pub count: u8,
    /// Something needs it as a number, not just as the condition of a branch or a `select`.
    pub as_number: bool,
    /// Another block computes with it. Addressing memory, passing it and returning it do not count.
    pub afar: bool,
    pub zero_extended: bool,
    pub sign_extended: bool,
    /// How many of its users do anything but take out its first member.
    beyond_first: u8,
    dead: bool,
    block: Option<Block>,
}

impl Uses {
    pub fn new(body: &Body, cfg: &Cfg) -> Self {
        let mut uses = Self(vec![Use::default(); body.inst_bound()]);
        for &block in cfg.reverse_postorder() {
            body.insts(block).iter().for_each(|inst| uses.0[inst.index()].block = Some(block));
            // A phi may come before what it uses, so its operands count even if it turns out dead.
            body.phis(block).iter().for_each(|&phi| uses.note_operands(body, block, phi));
        }
        for &block in cfg.reverse_postorder().iter().rev() {
            for &inst in body.insts(block).iter().rev() {
                let (op, is_unused) = (body[inst].op, uses.0[inst.index()].count == 0);
                if is_unused && (is_annotation(op) || body.effects(inst).is_removable()) {
                    uses.0[inst.index()].dead = true;
                } else if op != Op::Phi {
                    uses.note_operands(body, block, inst);
                }
            }
        }
        uses
    }

    #[inline]
    fn note_operands(&mut self, body: &Body, block: Block, user: Inst) {
        let data = &body[user];
        for (position, operand) in body.operands(user).iter().enumerate() {
            let Some(inst) = operand.as_inst() else { continue };
            let entry = &mut self.0[inst.index()];
            entry.count = entry.count.saturating_add(1);
            if data.op != Op::ExtractValue || body.as_u64(body.operands(user)[1]) != Some(0) {
                entry.beyond_first = entry.beyond_first.saturating_add(1);
            }
            match (data.op, position) {
                (Op::Branch | Op::Select, 0) => continue,
                (Op::Cast(CastOp::ZExt), _) => entry.zero_extended = true,
                (Op::Cast(CastOp::SExt), _) | (Op::Gep(_), 1..) => entry.sign_extended = true,
                _ => {}
            }
            entry.as_number = true;
            let is_cheap_to_redo = matches!(
                (data.op, position),
                (Op::Load(_) | Op::Gep(_), 0)
                    | (Op::Store(_), 1)
                    | (Op::Call(_) | Op::Invoke(_) | Op::Intrinsic(_) | Op::Phi | Op::Ret, _)
            );
            entry.afar |= !is_cheap_to_redo && entry.block != Some(block);
        }
    }

    /// Is a value that is used just once the only way to the second member of a pair, or the opposite of that?
    pub fn is_sole_overflow_flag(&self, body: &Body, value: Value) -> bool {
        value.as_inst().filter(|&inst| self.of(inst).count == 1).is_some_and(|inst| {
            match (body[inst].op, body.operands(inst)) {
                (Op::Binary(BinaryOp::Xor), &[flag, all]) => {
                    all.is_constant()
                        && body.definition(flag).is_some_and(|(op, _)| op == Op::ExtractValue)
                        && self.is_sole_overflow_flag(body, flag)
                }
                (Op::ExtractValue, &[pair, _]) => {
                    pair.as_inst().is_some_and(|pair| self.of(pair).beyond_first == 1)
                }
                _ => false,
            }
        })
    }

    #[inline]
    pub fn is_dead(&self, inst: Inst) -> bool {
        self.0[inst.index()].dead
    }

    #[inline]
    pub fn of(&self, inst: Inst) -> Use {
        self.0[inst.index()]
    }
}
