//! References that a collector may move.
//!
//! A `ptr addrspace(1)` is a *reference*. Passes treat it as a plain value, but never make an integer of it. A pointer that
//! `getelementptr` makes of one is *derived*, and may lie anywhere. Its *base* is the reference that it started from.
//!
//! 1. [`anchor_derived_pointers`] leaves only bases where a call may change tiers, since those travel through memory.
//! 2. Just before compiling, a [`Rooting`] stores the live bases in the frame for each call and poll, says where in an
//!    [`Origin::Safepoint`](jit_host_ir::Origin::Safepoint), and loads them again afterwards. A derived pointer is made anew
//!    from its base, so a collector never hears of one.
//!
//! LLVM's other way, a chain of frames that the program keeps itself, is [`lower_shadow_stack`].

mod anchor;
mod bases;
mod locals;
mod relocate;
mod rooting;
mod shadow_stack;

pub use anchor::anchor_derived_pointers;
use jit_host_ir::{Attributes, Body, Constant, Effects, Inst, Known, Op, Symbol, Type, Types, Value};
pub use rooting::{Rooting, Start};
pub use shadow_stack::{is_for_shadow_stack, lower_shadow_stack};

use crate::analysis::alloca_size;
use crate::edit::members;

/// The attribute of a function, or of a call, in which nothing may collect.
pub(crate) const LEAF: &str = "gc-leaf-function";

/// Does a function or a call with these attributes promise that nothing collects in it?
pub fn is_leaf(attributes: &Attributes) -> bool {
    attributes.function().iter().any(|attribute| attribute.name == LEAF)
}

/// Does a collector need to know about a body of `function`? It does if any value or local holds a reference, or if it
/// has to wait for a leaf.
pub fn concerns_collectors(types: &Types, function: &Symbol, body: &Body) -> bool {
    if function.as_function().is_some_and(|function| is_leaf(&function.attributes)) {
        return true;
    }
    let sets = function.as_function().map_or(&[][..], |function| function.attributes.params());
    let mut params =
        sets.iter().filter_map(|set| set.type_of(Known::ByVal)).chain(body.params().iter().copied());
    let holds = |inst: Inst| match body[inst].op {
        Op::Alloca(ty, _) => types.holds_references(ty),
        Op::Call(_) | Op::Invoke(_) if is_leaf(&body.details(inst).attributes) => true,
        _ => types.holds_references(body[inst].ty),
    };
    params.any(|ty| types.holds_references(ty)) || body.all_insts().any(holds)
}

/// Is a pointer made of numbers alone, as `getelementptr` from null is? It then has no object, and is how a small integer
/// or a float poses as a reference.
pub(crate) fn is_immediate(body: &Body, pointer: Value) -> bool {
    body.as_u64(before_offsets(body, pointer)).is_some()
}

fn before_offsets(body: &Body, mut pointer: Value) -> Value {
    const LONGEST_CHAIN: usize = 16;
    for _ in 0..LONGEST_CHAIN {
        match body.definition(pointer) {
            Some((Op::Gep(_), &[base, ..])) => pointer = base,
            _ => break,
        }
    }
    pointer
}

/// Does it matter whether a collection comes before or after an instruction?
pub(crate) fn is_sensitive(body: &Body, inst: Inst) -> bool {
    body.converts_reference(inst) || body.effects(inst).contains(Effects::WRITES)
}

/// Could a collector update what is at this address? It never does in a global, or in a local whose type has no references.
pub(crate) fn may_lead_to_references(types: &Types, body: &Body, address: Value) -> bool {
    let object = before_offsets(body, address);
    match body.definition(object) {
        Some((Op::Alloca(ty, _), _)) => types.holds_references(ty),
        _ => !object.is_constant(),
    }
}

/// A value with null in place of undefined references, which a collector would follow.
pub(crate) fn defined(types: &Types, body: &mut Body, value: Value) -> Value {
    match body.as_constant(value) {
        Some(constant) if constant.is_undefined() && types.holds_references(constant.ty) => {
            body.constant(Constant::zero(constant.ty))
        }
        _ => value,
    }
}

fn define_references(types: &Types, body: &mut Body) {
    for inst in body.all_insts().collect::<Vec<_>>() {
        for position in 0..body.operands(inst).len() {
            body.operands_mut(inst)[position] = defined(types, body, body.operands(inst)[position]);
        }
    }
}

/// Adds where a value of this type has references, if it starts at `start`.
fn list_references(types: &Types, ty: Type, start: u32, offsets: &mut Vec<u32>) {
    if ty == Type::REFERENCE {
        offsets.push(start);
    } else if types.holds_references(ty) {
        members(types, ty)
            .for_each(|(_, offset, member)| list_references(types, member, start + offset, offsets));
    }
}

/// Where a small `alloca` of a fixed size has references.
pub(crate) fn references_in_local(types: &Types, body: &Body, local: Inst) -> Vec<u32> {
    let mut offsets = Vec::new();
    if let Op::Alloca(ty, _) = body[local].op
        && types.holds_references(ty)
        && let Some((layout, size)) = types.layout(ty).zip(alloca_size(types, body, local))
    {
        for start in (0..size as u32).step_by(layout.size.max(1) as usize) {
            list_references(types, ty, start, &mut offsets);
        }
    }
    offsets
}
