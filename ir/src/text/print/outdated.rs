//! Constant expressions that older releases of LLVM had and LLVM 22 lacks. In a body they are printed as
//! instructions at the start of the entry block, which dominates every use.

use rustc_hash::FxHashMap;

use crate::{
    BinaryOp, Block, Body, CastOp, Constant, ConstantKind, Inst, InstData, Op, Type, Types, Value, ValueKind,
};

/// The body without such expressions, if it has any.
pub(super) fn expand(types: &Types, body: &Body) -> Option<Body> {
    if !body.constants().iter().any(is_outdated) {
        return None;
    }
    let mut expansion =
        Expansion { types, body: body.clone(), prologue: Vec::new(), done: FxHashMap::default() };
    for inst in body.all_insts() {
        for (position, operand) in body.operands(inst).iter().enumerate() {
            if let ValueKind::Constant(id) = operand.kind()
                && let Some(constant) =
                    body.constants().get(id.as_u32() as usize).filter(|it| is_outdated(it))
            {
                expansion.body.operands_mut(inst)[position] = expansion.value(constant);
            }
        }
    }
    expansion.body.insts_mut(Block::ENTRY).splice(..0, expansion.prologue);
    Some(expansion.body)
}

fn is_outdated(constant: &Constant) -> bool {
    use CastOp::*;
    let is_current = |op| match op {
        Op::Binary(op) => matches!(op, BinaryOp::Add | BinaryOp::Sub | BinaryOp::Xor),
        Op::Cast(op) => matches!(op, Trunc | PtrToInt | PtrToAddr | IntToPtr | Bitcast | AddrSpaceCast),
        op => matches!(op, Op::Gep(_) | Op::ExtractElement | Op::InsertElement | Op::ShuffleVector),
    };
    matches!(&constant.kind, ConstantKind::Expression(expression) if !is_current(expression.op))
        || constant.parts().iter().any(is_outdated)
}

struct Expansion<'a> {
    types: &'a Types,
    body: Body,
    prologue: Vec<Inst>,
    done: FxHashMap<&'a Constant, Value>,
}

impl<'a> Expansion<'a> {
    fn value(&mut self, constant: &'a Constant) -> Value {
        if !is_outdated(constant) {
            return self.body.constant(constant.clone());
        }
        if let Some(&value) = self.done.get(constant) {
            return value;
        }
        let (ty, parts) =
            (constant.ty, constant.parts().iter().map(|part| self.value(part)).collect::<Vec<_>>());
        let value = if let ConstantKind::Expression(expression) = &constant.kind {
            let mut data = InstData::new(expression.op, ty);
            data.flags = expression.flags;
            self.emit(data, &parts)
        } else {
            let op = if self.types.lanes(ty).is_some() { Op::InsertElement } else { Op::InsertValue };
            let empty = self.body.constant(Constant::poison(ty));
            parts.iter().zip(0..).fold(empty, |whole, (&member, index)| {
                let index = self.body.int(Type::I32, index);
                self.emit(InstData::new(op, ty), &[whole, member, index])
            })
        };
        self.done.insert(constant, value);
        value
    }

    fn emit(&mut self, data: InstData, operands: &[Value]) -> Value {
        let inst = self.body.create(data, operands);
        self.prologue.push(inst);
        inst.into()
    }
}
