//! What passes know about a body: facts that are computed on demand, and outdated by edits.

mod affine;
mod alias;
mod conditions;
mod known_bits;
mod loops;
mod range;
mod simple_loop;
mod tbaa;

pub(crate) use affine::{Affine, Term};
pub(crate) use alias::writes_only_errno;
pub use alias::{Aliases, Location, effects};
pub(crate) use conditions::{Fact, comparable_mask, edge_frequency, facts_on_edge, implied};
use jit_host_ir::{Block, Body, Inst, Intrinsic, Known, Module, Name, Op, Type, Types, Value};
pub(crate) use known_bits::mask_of;
pub use known_bits::{Bits, KnownBits};
pub use loops::{Loop, Loops};
pub(crate) use range::Range;
pub(crate) use simple_loop::{SimpleLoop, Step, Test};

use crate::Program;

/// Is it a pointer whose bits are simply an address, be that one that a collector may change?
#[inline]
pub(crate) fn is_flat(ty: Type) -> bool {
    ty == Type::PTR || ty == Type::REFERENCE
}

/// The base and the `i64` offset of an address in the simplifier's canonical form.
#[inline]
pub(crate) fn as_sum(body: &Body, address: Value) -> Option<(Value, Value)> {
    match body.definition(address)? {
        (Op::Gep(Type::I8), &[base, offset])
            if body.type_of(offset) == Type::I64 && is_flat(body.type_of(base)) =>
        {
            Some((base, offset))
        }
        _ => None,
    }
}

/// An address in canonical form as another and a constant number of bytes.
#[inline]
pub(crate) fn split_offset(body: &Body, address: Value) -> (Value, i64) {
    as_sum(body, address)
        .and_then(|(base, offset)| Some((base, body.as_i64(offset)?)))
        .unwrap_or((address, 0))
}

/// Is the value an `alloca` of a fixed size?
#[inline]
pub(crate) fn is_local(body: &Body, value: Value) -> bool {
    matches!(body.definition(value), Some((Op::Alloca(..), [count])) if count.is_constant())
}

/// Do exceptions arrive in the block?
pub(crate) fn is_landing_pad(body: &Body, block: Block) -> bool {
    body.insts(block).get(body.phis(block).len()).is_some_and(|&inst| body[inst].op == Op::LandingPad)
}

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

/// The name of the C library's function that a call runs, if it may be taken to have its usual meaning.
pub(crate) fn library_function<'a>(program: &'a dyn Program, body: &Body, call: Inst) -> Option<&'a Name> {
    let callee = body.direct_callee(call).filter(|_| !body.must_reuse_frame(call))?;
    let has = |attribute| call_has(program.module(), body, call, attribute);
    let is_builtin = program.is_native(callee) && !has(Known::NoBuiltin) && !has(Known::StrictFp);
    is_builtin.then(|| &program.module()[callee].name)
}

/// Does the body call something like `setjmp`? Control then takes edges that its graph does not show.
/// Without the module, only the calls' own attributes are seen.
pub fn returns_twice(module: Option<&Module>, body: &Body) -> bool {
    let says_so = |details: &jit_host_ir::Details| details.attributes.function().has(Known::ReturnsTwice);
    let is_possible = module.is_some()
        || body.all_details().iter().any(says_so)
        || body.may_have(|data| matches!(data.op, Op::Intrinsic(Intrinsic::SjLjSetJmp)));
    is_possible && body.all_insts().any(|inst| is_setjmp(module, body, inst))
}

/// The same for one instruction.
#[inline]
pub(crate) fn is_setjmp(module: Option<&Module>, body: &Body, inst: Inst) -> bool {
    match (body[inst].op, module) {
        (Op::Call(_) | Op::Invoke(_), Some(module)) => call_has(module, body, inst, Known::ReturnsTwice),
        (Op::Call(_) | Op::Invoke(_), None) => {
            body.details(inst).attributes.function().has(Known::ReturnsTwice)
        }
        (op, _) => matches!(op, Op::Intrinsic(Intrinsic::SjLjSetJmp)),
    }
}
