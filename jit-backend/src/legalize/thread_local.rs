//! Turns the address of a thread-local variable, which IR spells as a constant, into a call that finds it.
//!
//! A frame stays on its thread, so one call serves all the uses that it dominates.

use std::borrow::Cow;
use std::collections::BTreeMap;

use jit_host_ir::{
    Block, Body, Builder, CastOp, Cfg, Constant, ConstantKind, Dominators, Inst, Op, SymbolId, Type, Types,
    ValueKind, fold,
};
use rustc_hash::FxHashMap;

use crate::{Linker, Target, ThreadLocal};

/// An operand that is some bytes beyond a variable, and the block that must have its value.
struct Use {
    user: Inst,
    position: usize,
    offset: i64,
    block: Block,
}

/// Returns the variables, which the code holds by address.
pub(super) fn compute_addresses(
    types: &Types,
    body: &mut Cow<Body>,
    linker: &dyn Linker,
) -> Vec<ThreadLocal> {
    let variable = |symbol| match linker.symbol(symbol) {
        Ok(Target::ThreadLocal(variable)) => Some(variable),
        _ => None,
    };
    let address = |constant| as_address(types, constant).filter(|&(symbol, _)| variable(symbol).is_some());
    if !body.constants().iter().any(|constant| address(constant).is_some()) {
        return Vec::new();
    }
    let addresses: Vec<_> = body.constants().iter().map(address).collect();
    let (cfg, body) = (Cfg::new(body), body.to_mut());
    let (dominators, check, mut variables) = (Dominators::new(&cfg), linker.stack_check(), Vec::new());
    for (symbol, uses) in find_uses(body, &cfg, &addresses) {
        let shared = dominators.rarest_above(body, uses.iter().map(|used| used.block));
        let (accessor, argument) =
            variables.push_mut(variable(symbol).expect("it was just found")).accessor();
        let mut found = FxHashMap::default();
        for Use { user, position, offset, block } in uses {
            let block = shared.unwrap_or(block);
            let leading = body.insts(block).iter();
            let start =
                leading.take_while(|&&inst| matches!(body[inst].op, Op::Phi | Op::LandingPad)).count();
            let (base, end) = found.entry(block).or_insert_with(|| {
                let call = Builder::insert_at(types, body, (block, start), |build| {
                    check.inspect(|&check| build.call_preserving(check));
                    let [accessor, argument] =
                        [accessor, argument].map(|at| build.constant(Constant::bits(Type::PTR, at as u64)));
                    build.call_address(types.function(Type::PTR, [Type::PTR]), accessor, &[argument])
                });
                (call, start + 1 + usize::from(check.is_some()))
            });
            let ty = body.type_of(body.operands(user)[position]);
            body.operands_mut(user)[position] = Builder::insert_at(types, body, (block, *end), |build| {
                let pointer = if offset == 0 { *base } else { build.offset(*base, offset) };
                if ty.is_int() { build.cast(CastOp::PtrToInt, pointer, ty) } else { pointer }
            });
        }
    }
    variables
}

/// A constant that is a symbol's address plus some bytes. Only such a one may be thread-local.
pub(crate) fn as_address(types: &Types, constant: &Constant) -> Option<(SymbolId, i64)> {
    let pointer = match &constant.kind {
        ConstantKind::Symbol(symbol) => return Some((*symbol, 0)),
        ConstantKind::Expression(cast)
            if cast.op == Op::Cast(CastOp::PtrToInt) && constant.ty == Type::I64 =>
        {
            &cast.operands[0]
        }
        ConstantKind::Expression(_) => constant,
        _ => return None,
    };
    let (base, offset) = fold::address(types, pointer);
    Some((base.as_symbol()?, offset))
}

fn find_uses(body: &Body, cfg: &Cfg, addresses: &[Option<(SymbolId, i64)>]) -> BTreeMap<SymbolId, Vec<Use>> {
    let mut uses = BTreeMap::<_, Vec<_>>::new();
    for &block in cfg.reverse_postorder() {
        let users = body
            .insts(block)
            .iter()
            .filter(|&&inst| !matches!(body[inst].op, Op::LandingPad | Op::DebugRecord(..)));
        for &user in users {
            let operands = body.operands(user);
            for (position, operand) in operands.iter().enumerate() {
                let ValueKind::Constant(id) = operand.kind() else { continue };
                let Some((symbol, offset)) = addresses[id.as_u32() as usize] else { continue };
                let from = operands.get(position + 1).filter(|_| body[user].op == Op::Phi);
                let block = from.and_then(|from| from.as_block()).unwrap_or(block);
                if cfg.is_reachable(block) {
                    uses.entry(symbol).or_default().push(Use { user, position, offset, block });
                }
            }
        }
    }
    uses
}
