//! What passes know about a body: facts that are computed on demand, and outdated by edits.

use jit_host_ir::{Body, Inst, Known, Module, Op, Type, Types};

/// The bytes that an `alloca` reserves, if that is a constant.
pub fn alloca_size(types: &Types, body: &Body, inst: Inst) -> Option<u64> {
    let Op::Alloca(ty, _) = body[inst].op else { return None };
    types
        .layout(ty)?
        .size
        .checked_mul(body.as_u64(body.operands(inst)[0])?)
        .filter(|_| body[inst].ty == Type::PTR)
}

/// Does a call, or the function that it names, have this attribute?
pub fn call_has(module: &Module, body: &Body, call: Inst, attribute: Known) -> bool {
    let callee = || body.direct_callee(call).and_then(|callee| module[callee].as_function());
    body.details(call).attributes.function().has(attribute)
        || callee().is_some_and(|callee| callee.attributes.function().has(attribute))
}

/// Does the body call something like `setjmp`? Control then takes edges that its graph does not show.
/// Without the module, only the calls' own attributes are seen.
pub fn returns_twice(module: Option<&Module>, body: &Body) -> bool {
    match module {
        Some(module) => body.all_insts().any(|inst| {
            body[inst].op.callee_type().is_some() && call_has(module, body, inst, Known::ReturnsTwice)
        }),
        None => {
            body.all_details().iter().any(|details| details.attributes.function().has(Known::ReturnsTwice))
        }
    }
}
