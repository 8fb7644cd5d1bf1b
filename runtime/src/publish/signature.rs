//! When two definitions look the same to their callers, and when one may look different.

use std::sync::atomic::Ordering::Relaxed;

use jit_host_ir::{AttributeSet, Constant, Function, Known, Op, Symbol, SymbolId, Type, TypeKind, Types};

use crate::program::Program;
use crate::program::staging::Staged;
use crate::{Error, Result};

/// The attributes that decide how a value is passed.
const PASSING: [Known; 5] = [Known::ZeroExt, Known::SignExt, Known::InReg, Known::ByVal, Known::StructRet];
/// The promises for which callers leave code out.
const PROMISES: [Known; 4] = [Known::NoReturn, Known::Memory, Known::ReadNone, Known::ReadOnly];

/// Can code that was compiled to call `old` call `new`?
pub(super) fn serves_callers(types: &Types, old: &Function, new: &Function) -> bool {
    let (before, after) = (old.attributes.function(), new.attributes.function());
    is_passed_alike(types, old, new)
        && PROMISES.iter().all(|&promise| !before.has(promise) || before.get(promise) == after.get(promise))
        && (!before.has(Known::NoUnwind) || !may_unwind(new))
        && before.has(Known::ReturnsTwice) == after.has(Known::ReturnsTwice)
}

/// Do both take and return the same things in the same places? Front ends number struct names differently
/// from file to file, so types compare by shape.
pub(super) fn is_passed_alike(types: &Types, old: &Function, new: &Function) -> bool {
    let alike = |a: &AttributeSet, b: &AttributeSet| {
        let copied = |set: &AttributeSet| set.type_of(Known::ByVal).map(|ty| (types.layout(ty), set.align()));
        PASSING.iter().all(|&known| a.has(known) == b.has(known)) && copied(a) == copied(b)
    };
    let (before, after) = (&old.attributes, &new.attributes);
    has_same_shape(types, old.ty, new.ty)
        && old.convention == new.convention
        && alike(before.result(), after.result())
        && (0..before.params().len().max(after.params().len()))
            .all(|at| alike(before.param(at), after.param(at)))
}

fn may_unwind(function: &Function) -> bool {
    let body = function.body.as_ref().and_then(|body| body.load().ok());
    let throws = |body: &std::sync::Arc<jit_host_ir::Body>| {
        body.all_insts().any(|inst| match body[inst].op {
            Op::Call(_) => !body.details(inst).attributes.function().has(Known::NoUnwind),
            op => op == Op::Resume,
        })
    };
    !function.attributes.function().has(Known::NoUnwind) && body.is_none_or(throws)
}

fn has_same_shape(types: &Types, a: Type, b: Type) -> bool {
    // A type's outline is its content without its name, and with its parts set aside.
    let outline = |ty| {
        let (mut kind, mut parts) = (types.kind(ty)?.clone(), Vec::new());
        kind.for_each_part(|part| parts.push(std::mem::replace(part, Type::VOID)));
        if let TypeKind::Struct(shape) = &mut kind {
            shape.name = None;
        }
        Some((kind, parts))
    };
    a == b
        || outline(a).zip(outline(b)).is_some_and(|((a, a_parts), (b, b_parts))| {
            a == b && a_parts.into_iter().zip(b_parts).all(|(a, b)| has_same_shape(types, a, b))
        })
}

/// Fails unless every caller of `function` is being replaced too, and nobody can hold its address.
pub(super) fn check_callers(program: &Program, staged: &Staged, function: SymbolId) -> Result<()> {
    let refuse = |reason: String| {
        let reason = format!("its signature, or an attribute that callers rely on, differs, and {reason}");
        Err(Error::refused(&program.module[function].name, reason))
    };
    if program.live(function).is_some_and(|live| live.entry.is_exposed.load(Relaxed)) {
        return refuse("the embedder has its address".into());
    }
    for (id, user) in program.module.symbols() {
        if !user.constants()?.iter().any(|constant| holds_address(constant, function)) {
            continue;
        } else if !only_calls(user, function) {
            return refuse(format!("@{} takes its address", user.name));
        } else if staged.item(id).is_none() {
            return refuse(format!("its caller @{} is not in the group", user.name));
        }
    }
    Ok(())
}

fn holds_address(constant: &Constant, function: SymbolId) -> bool {
    constant.as_symbol() == Some(function)
        || constant.parts().iter().any(|part| holds_address(part, function))
}

fn only_calls(user: &Symbol, function: SymbolId) -> bool {
    let Ok((_, body)) = crate::compile::definition(user) else { return false };
    !body.all_insts().any(|inst| {
        let operands = &body.operands(inst)[usize::from(body.direct_callee(inst).is_some())..];
        operands
            .iter()
            .filter_map(|&operand| body.as_constant(operand))
            .any(|constant| holds_address(constant, function))
    })
}
