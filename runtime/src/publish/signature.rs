//! When two definitions look the same to their callers, and when one may look different.

use std::sync::atomic::Ordering::Relaxed;

use jit_host_backend::passes_vectors_alike;
use jit_host_ir::mover::Plan;
use jit_host_ir::{AttributeSet, Function, Known, Module, Op, SymbolId, Type, TypeKind, Types};

use crate::program::staging::Staged;
use crate::program::{Program, references};
use crate::{Error, Result};

/// The attributes that decide how a value is passed.
const PASSING: [Known; 6] =
    [Known::ZeroExt, Known::SignExt, Known::InReg, Known::Nest, Known::ByVal, Known::StructRet];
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
pub(crate) fn is_passed_alike(types: &Types, old: &Function, new: &Function) -> bool {
    let alike = |a: &AttributeSet, b: &AttributeSet| {
        let copied = |set: &AttributeSet| set.type_of(Known::ByVal).map(|ty| (types.layout(ty), set.align()));
        PASSING.iter().all(|&known| a.has(known) == b.has(known)) && copied(a) == copied(b)
    };
    let (before, after) = (&old.attributes, &new.attributes);
    has_same_shape(types, old.ty, new.ty)
        && old.convention == new.convention
        && passes_vectors_alike(types, old, new)
        && alike(before.result(), after.result())
        && (0..before.params().len().max(after.params().len()))
            .all(|at| alike(before.param(at), after.param(at)))
}

/// Can code that was compiled against this declaration call this definition? A C declaration without a
/// prototype is variadic, and says nothing.
pub(super) fn matches_declaration(types: &Types, declared: &Function, defined: &Function) -> bool {
    has_same_shape(types, declared.ty, defined.ty)
        || types.signature(declared.ty).is_some_and(|signature| signature.variadic)
}

/// Fails if the moved code takes one of the program's functions for what it is not, or no longer is.
pub(super) fn check_declarations(source: &Module, program: &Program, plan: &Plan) -> Result<()> {
    let types = source.types();
    for (from, to) in plan.values().symbols() {
        let defined = program.module.get(to).filter(|symbol| symbol.is_defined());
        if let Some((ours, theirs)) =
            source[from].as_function().zip(defined.and_then(|symbol| symbol.as_function()))
            && !matches_declaration(types, ours, theirs)
            && plan.replaced().iter().all(|&(id, _)| id != to)
        {
            let (actual, wanted) = (types.display(theirs.ty).to_string(), types.display(ours.ty).to_string());
            return Err(Error::Signature { function: source[from].name.clone(), actual, wanted });
        }
    }
    Ok(())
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
    for (id, user) in program.module.symbols() {
        if !references::mention(user.constants()?, function) {
            continue;
        }
        let mut takes_address = false;
        references::for_each_address_taken(user, |taken| takes_address |= taken == function);
        if takes_address {
            return refuse(format!("@{} takes its address", user.name));
        } else if staged.item(id).is_none() {
            return refuse(format!("its caller @{} is not in the group", user.name));
        }
    }
    if program.live(function).is_some_and(|live| live.entry.extra().is_exposed.load(Relaxed)) {
        return refuse("its address has been taken".into());
    }
    Ok(())
}

/// The functions whose optimized code refers to this one, perhaps only by having inlined a caller.
pub(super) fn optimized_callers(program: &Program, function: SymbolId) -> Vec<SymbolId> {
    let calls = |&id: &SymbolId| {
        let mut optimizations = program.live(id).into_iter().flat_map(|live| live.optimizations());
        optimizations.any(|optimized| references::mention(optimized.body.constants(), function))
    };
    program.module.defined_functions().filter(calls).collect()
}
