//! When two definitions look the same to their callers.

use jit_host_backend::passes_vectors_alike;
use jit_host_ir::{AttributeSet, Function, Known, Op, Symbol, Type, TypeKind, Types};
use jit_host_optimizers::collectors::is_leaf;

/// The attributes that decide how a value is passed.
const PASSING: [Known; 8] = [
    Known::ZeroExt,
    Known::SignExt,
    Known::InReg,
    Known::Nest,
    Known::ByVal,
    Known::StructRet,
    Known::SwiftSelf,
    Known::SwiftError,
];
/// The promises about memory, for which callers leave code out.
const EFFECTS: [Known; 3] = [Known::Memory, Known::ReadNone, Known::ReadOnly];

/// How a function's new definition suits the code that was compiled for the old one.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Fit {
    Same,
    /// Calls under way can reach it, but its callers were optimized for promises that it does not keep.
    WeakerPromises,
    /// No old call can reach it.
    Different,
}

pub(crate) fn fit(types: &Types, old: &Symbol, new: &Symbol) -> Fit {
    let Some((was, is)) = old.as_function().zip(new.as_function()) else { return Fit::Different };
    if !old.is_defined() {
        return if matches_declaration(types, was, is) { Fit::Same } else { Fit::Different };
    }
    let (before, after) = (was.attributes.function(), is.attributes.function());
    let keeps = |promise| !before.has(promise) || before.get(promise) == after.get(promise);
    if !is_passed_alike(types, was, is)
        || !keeps(Known::NoReturn)
        || is_leaf(&was.attributes) && !is_leaf(&is.attributes)
        || before.has(Known::ReturnsTwice) != after.has(Known::ReturnsTwice)
    {
        Fit::Different
    } else if EFFECTS.into_iter().all(keeps) && (!before.has(Known::NoUnwind) || !may_unwind(is)) {
        Fit::Same
    } else {
        Fit::WeakerPromises
    }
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
pub(crate) fn matches_declaration(types: &Types, declared: &Function, defined: &Function) -> bool {
    has_same_shape(types, declared.ty, defined.ty)
        || types.signature(declared.ty).is_some_and(|signature| signature.variadic)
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
