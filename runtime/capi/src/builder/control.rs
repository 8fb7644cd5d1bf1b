//! Terminators, phis and exceptions.

use jit_host::ir::{Builder, Inst, Op, Type};

use super::properties::edit_inst;
use super::site::build;
use super::{jh_basic_block_ref, jh_builder_ref, jh_type_ref, jh_value_ref};
use crate::{Result, Text, array, jh_error};

/// `ret`
#[unsafe(no_mangle)]
pub extern "C" fn jh_build_ret(b: jh_builder_ref, value: jh_value_ref) -> jh_value_ref {
    bare(b, Op::Ret, [value])
}

/// `ret void`
#[unsafe(no_mangle)]
pub extern "C" fn jh_build_ret_void(b: jh_builder_ref) -> jh_value_ref {
    bare(b, Op::Ret, [])
}

/// A terminator that needs nothing but its operands.
fn bare<const N: usize>(b: jh_builder_ref, op: Op, operands: [jh_value_ref; N]) -> jh_value_ref {
    build(b, Text::NULL, operands, |site, values| Ok(site.build.inst(op, Type::VOID, &values).into()))
}

/// `br`
#[unsafe(no_mangle)]
pub extern "C" fn jh_build_br(b: jh_builder_ref, target: jh_basic_block_ref) -> jh_value_ref {
    bare(b, Op::Jump, [target.cast()])
}

/// `br` with a condition.
#[unsafe(no_mangle)]
pub extern "C" fn jh_build_cond_br(
    b: jh_builder_ref,
    condition: jh_value_ref,
    if_true: jh_basic_block_ref,
    if_false: jh_basic_block_ref,
) -> jh_value_ref {
    bare(b, Op::Branch, [condition, if_true.cast(), if_false.cast()])
}

/// `switch`, which gets its cases from `jh_add_case`. Their number is only a hint.
#[unsafe(no_mangle)]
pub extern "C" fn jh_build_switch(
    b: jh_builder_ref,
    value: jh_value_ref,
    otherwise: jh_basic_block_ref,
    cases: u32,
) -> jh_value_ref {
    _ = cases;
    bare(b, Op::Switch, [value, otherwise.cast()])
}

/// `indirectbr`, which gets its targets from `jh_add_destination`. Their number is only a hint.
#[unsafe(no_mangle)]
pub extern "C" fn jh_build_indirect_br(
    b: jh_builder_ref,
    address: jh_value_ref,
    targets: u32,
) -> jh_value_ref {
    _ = targets;
    bare(b, Op::IndirectBr, [address])
}

/// `unreachable`
#[unsafe(no_mangle)]
pub extern "C" fn jh_build_unreachable(b: jh_builder_ref) -> jh_value_ref {
    bare(b, Op::Unreachable, [])
}

/// Ends the block with `llvm.trap`, which `jh_call` reports as `JH_FAULT_TRAP`.
#[unsafe(no_mangle)]
pub extern "C" fn jh_build_trap(b: jh_builder_ref) -> jh_value_ref {
    build(b, Text::NULL, [], |site, []| {
        site.build.trap();
        Ok(Inst::from_u32(site.build.body.inst_bound() as u32 - 1).into())
    })
}

/// `resume`
#[unsafe(no_mangle)]
pub extern "C" fn jh_build_resume(b: jh_builder_ref, exception: jh_value_ref) -> jh_value_ref {
    bare(b, Op::Resume, [exception])
}

/// `phi`, which gets its edges from `jh_add_incoming`. With `jh_build_variable`, nobody needs one.
#[unsafe(no_mangle)]
pub extern "C" fn jh_build_phi(b: jh_builder_ref, type_: jh_type_ref, name: Text) -> jh_value_ref {
    build(b, name, [], |site, []| Ok(site.build.phi(site.shop.ty(type_)?, &[]).into()))
}

/// `landingpad`, which needs `jh_add_clause` or `jh_set_cleanup`. The number of clauses is only a hint. Unless it is NULL,
/// `personality` becomes that of the function.
#[unsafe(no_mangle)]
pub extern "C" fn jh_build_landing_pad(
    b: jh_builder_ref,
    type_: jh_type_ref,
    personality: jh_value_ref,
    clauses: u32,
    name: Text,
) -> jh_value_ref {
    _ = clauses;
    build(b, name, [], |site, []| {
        if !personality.is_null() {
            let personality = site.value(personality)?;
            site.build.body.set_personality(Some(personality));
        }
        Ok(site.build.inst(Op::LandingPad, site.shop.ty(type_)?, &[]).into())
    })
}

/// Gives an instruction more operands. The verifier checks them once all are there, since each time would be quadratic.
fn extend(instruction: jh_value_ref, op: Op, more: Result<Vec<jh_value_ref>>) {
    edit_inst(instruction, |shop, (id, draft), inst| {
        if draft.body[inst].op != op {
            return Err(jh_error::argument(format!("the instruction is not `{}`", op.keyword())));
        }
        let more = more?.into_iter().map(|handle| shop.operand((id, &mut draft.body), handle));
        more.collect::<Result<Vec<_>>>().map(|more| draft.body.extend_operands(inst, &more))
    });
}

/// Gives a phi its values for some edges.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jh_add_incoming(
    phi: jh_value_ref,
    values: *const jh_value_ref,
    blocks: *const jh_basic_block_ref,
    count: u32,
) {
    let edges = || {
        // SAFETY: the caller passes this many of each.
        let (values, blocks) =
            unsafe { (array(values, count as usize, "values")?, array(blocks, count as usize, "blocks")?) };
        Ok(values.iter().zip(blocks).flat_map(|(&value, &from)| [value, from.cast()]).collect())
    };
    extend(phi, Op::Phi, edges());
}

/// Gives a `switch` a case.
#[unsafe(no_mangle)]
pub extern "C" fn jh_add_case(instruction: jh_value_ref, value: jh_value_ref, target: jh_basic_block_ref) {
    extend(instruction, Op::Switch, Ok(vec![value, target.cast()]));
}

/// Gives an `indirectbr` a target.
#[unsafe(no_mangle)]
pub extern "C" fn jh_add_destination(instruction: jh_value_ref, target: jh_basic_block_ref) {
    extend(instruction, Op::IndirectBr, Ok(vec![target.cast()]));
}

/// Gives a landing pad a constant: a type to catch, the null pointer for any, or an array as a filter.
#[unsafe(no_mangle)]
pub extern "C" fn jh_add_clause(pad: jh_value_ref, clause: jh_value_ref) {
    extend(pad, Op::LandingPad, Ok(vec![clause]));
}

/// Makes a body that has exits leave for baseline code just before a call, unless a condition holds. That must have been
/// built before the call, which then starts a new block. It gives false, and changes nothing, where the call can have no exit.
#[unsafe(no_mangle)]
pub extern "C" fn jh_build_exit_unless(call: jh_value_ref, condition: jh_value_ref) -> bool {
    edit_inst(call, |shop, (id, draft), call| {
        let (condition, (block, _)) = (shop.operand((id, &mut draft.body), condition)?, draft.locate(call)?);
        let details = draft.body.same_place(call);
        let mut build = Builder { details, ..Builder::at(&draft.types, &mut draft.body, block) };
        Ok(jit_host::optimizers::exits::exit_unless(&mut build, call, |_| condition))
    })
}
