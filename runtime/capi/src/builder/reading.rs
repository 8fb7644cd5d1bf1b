//! What a value is, for front ends and for optimizers.

use std::ffi::c_char;

use jit_host::ir::{Constant, Inst, Op, Type};

use super::enums::{BINARY_OPS, CAST_OPS, INT_PREDICATES, jh_opcode};
use super::{beside, jh_type_ref, jh_value_ref};
use crate::items::Item;
use crate::workshop::{Draft, DraftId, Workshop};
use crate::{Result, jh_error, jh_module};

impl Workshop {
    /// The type of what lies at the address of a function or a global.
    pub(super) fn value_type(&self, global: jh_value_ref) -> Result<Type> {
        match self.item(global)? {
            &Item::Intrinsic(_, ty) => Ok(ty),
            _ => Ok(self.module()[self.symbol(global)?].value_type()),
        }
    }
}

impl Draft {
    /// Where the operand is that C knows by this index. As in LLVM, a callee comes last.
    pub(super) fn operand_position(&self, inst: Inst, index: u32) -> Result<usize> {
        let (count, shift) =
            (self.body.operands(inst).len(), usize::from(self.body[inst].op.callee_type().is_some()));
        let position =
            Some(index as usize).filter(|&index| index < count).map(|index| (index + shift) % count);
        position.ok_or_else(|| jh_error::argument(format!("the instruction has no operand {index}")))
    }
}

/// A value's type.
#[unsafe(no_mangle)]
pub extern "C" fn jh_type_of(value: jh_value_ref) -> jh_type_ref {
    beside(value, |shop| {
        let ty = match *shop.item(value)? {
            Item::Constant(Constant { ty, .. }) => ty,
            Item::Intrinsic(..) => Type::PTR,
            Item::Local(id, value) => shop.draft(id)?.body.type_of(value),
        };
        Ok(shop.name_type(ty))
    })
}

/// The type of a function, or of a global's content.
#[unsafe(no_mangle)]
pub extern "C" fn jh_global_get_value_type(global: jh_value_ref) -> jh_type_ref {
    beside(global, |shop| Ok(shop.name_type(shop.value_type(global)?)))
}

/// The module that has a value.
#[unsafe(no_mangle)]
pub extern "C" fn jh_get_global_parent(value: jh_value_ref) -> *mut jh_module {
    beside(value, |shop| shop.item(value).map(|_| shop.handle()))
}

/// A value's name, which may be empty. It lasts until the module is freed or emptied.
#[unsafe(no_mangle)]
pub extern "C" fn jh_get_value_name(value: jh_value_ref) -> *const c_char {
    beside(value, |shop| {
        let name = match *shop.item(value)? {
            Item::Constant(ref constant) => {
                constant.as_symbol().map(|symbol| shop.module()[symbol].name.clone())
            }
            Item::Intrinsic(intrinsic, _) => Some(intrinsic.keyword().into()),
            Item::Local(id, value) => shop.draft(id)?.body.name(value).cloned(),
        };
        Ok(shop
            .strings
            .entry(name.unwrap_or_default())
            .or_insert_with_key(|name| crate::error::c_string(name))
            .as_ptr())
    })
}

/// Is it a constant? A function or a global is one.
#[unsafe(no_mangle)]
pub extern "C" fn jh_is_constant(value: jh_value_ref) -> bool {
    beside(value, |shop| Ok(!matches!(shop.item(value)?, Item::Local(..))))
}

fn small_int(shop: &Workshop, value: jh_value_ref) -> Result<Option<&Constant>> {
    let constant = if let Item::Constant(constant) = shop.item(value)? { Some(constant) } else { None };
    Ok(constant.filter(|constant| constant.ty.is_int() && constant.as_u64().is_some()))
}

/// The value itself if it is a constant integer of up to 64 bits, or else NULL.
#[unsafe(no_mangle)]
pub extern "C" fn jh_is_a_constant_int(value: jh_value_ref) -> jh_value_ref {
    beside(value, |shop| Ok(small_int(shop, value)?.map(|_| value).unwrap_or_default()))
}

fn number<T: Default>(value: jh_value_ref, read: fn(&Constant) -> Option<T>) -> T {
    let other = || jh_error::argument("the value is not a constant integer of up to 64 bits");
    beside(value, |shop| small_int(shop, value)?.and_then(read).ok_or_else(other))
}

/// Such an integer, with its sign.
#[unsafe(no_mangle)]
pub extern "C" fn jh_const_int_get_sext_value(value: jh_value_ref) -> i64 {
    number(value, Constant::as_i64)
}

/// Such an integer, without a sign.
#[unsafe(no_mangle)]
pub extern "C" fn jh_const_int_get_zext_value(value: jh_value_ref) -> u64 {
    number(value, Constant::as_u64)
}

fn look<T: Default>(instruction: jh_value_ref, look: impl FnOnce(&Draft, Inst) -> Result<T>) -> T {
    beside(instruction, |shop| {
        let (id, inst) = shop.inst(instruction)?;
        look(shop.draft(id)?, inst)
    })
}

/// C's number for a meaning, or 0.
fn number_of<T: PartialEq>(table: &[(u32, T)], meaning: T) -> u32 {
    table.iter().find(|(_, known)| *known == meaning).map_or(0, |&(number, _)| number)
}

/// The `jh_opcode` of an instruction, or 0 for any other value.
#[unsafe(no_mangle)]
pub extern "C" fn jh_get_instruction_opcode(value: jh_value_ref) -> u32 {
    beside(value, |shop| match *shop.item(value)? {
        Item::Local(id, value) if let Some(inst) = value.as_inst() => {
            Ok(opcode(shop.draft(id)?.body[inst].op))
        }
        _ => Ok(0),
    })
}

fn opcode(op: Op) -> u32 {
    use jh_opcode::*;
    (match op {
        Op::Binary(op) => return number_of(BINARY_OPS, op),
        Op::Cast(op) => return number_of(CAST_OPS, op),
        Op::DebugRecord(..) => return 0,
        Op::FNeg => JH_FNEG,
        Op::ICmp(_) => JH_ICMP,
        Op::FCmp(_) => JH_FCMP,
        Op::Select => JH_SELECT,
        Op::Freeze => JH_FREEZE,
        Op::Phi => JH_PHI,
        Op::Alloca(..) => JH_ALLOCA,
        Op::Load(_) => JH_LOAD,
        Op::Store(_) => JH_STORE,
        Op::Gep(_) => JH_GET_ELEMENT_PTR,
        Op::Fence(_) => JH_FENCE,
        Op::CmpXchg(..) => JH_ATOMIC_CMP_XCHG,
        Op::AtomicRmw(..) => JH_ATOMIC_RMW,
        Op::ExtractValue => JH_EXTRACT_VALUE,
        Op::InsertValue => JH_INSERT_VALUE,
        Op::ExtractElement => JH_EXTRACT_ELEMENT,
        Op::InsertElement => JH_INSERT_ELEMENT,
        Op::ShuffleVector => JH_SHUFFLE_VECTOR,
        Op::Call(_) | Op::Intrinsic(_) => JH_CALL,
        Op::VaArg => JH_VA_ARG,
        Op::LandingPad => JH_LANDING_PAD,
        Op::Ret => JH_RET,
        Op::Jump | Op::Branch => JH_BR,
        Op::Switch => JH_SWITCH,
        Op::IndirectBr => JH_INDIRECT_BR,
        Op::Invoke(_) => JH_INVOKE,
        Op::CallBr(_) => JH_CALL_BR,
        Op::Resume => JH_RESUME,
        Op::Unreachable => JH_UNREACHABLE,
    }) as u32
}

/// The `jh_int_predicate` of an `icmp`, or 0 for any other instruction.
#[unsafe(no_mangle)]
pub extern "C" fn jh_get_icmp_predicate(instruction: jh_value_ref) -> u32 {
    look(instruction, |draft, inst| {
        Ok(if let Op::ICmp(predicate) = draft.body[inst].op {
            number_of(INT_PREDICATES, predicate)
        } else {
            0
        })
    })
}

/// The number of an instruction's operands.
#[unsafe(no_mangle)]
pub extern "C" fn jh_get_num_operands(instruction: jh_value_ref) -> u32 {
    look(instruction, |draft, inst| Ok(draft.body.operands(inst).len() as u32))
}

/// The number of a call's arguments, which are its first operands.
#[unsafe(no_mangle)]
pub extern "C" fn jh_get_num_arg_operands(call: jh_value_ref) -> u32 {
    look(call, |draft, inst| Ok(draft.body.arguments(inst).len() as u32))
}

fn name_part(
    instruction: jh_value_ref,
    find: impl FnOnce(&Draft, DraftId, Inst) -> Result<Option<Item>>,
) -> jh_value_ref {
    beside(instruction, |shop| {
        let (id, inst) = shop.inst(instruction)?;
        let found = find(shop.draft(id)?, id, inst)?;
        found.map_or(Ok(Default::default()), |item| shop.name(item))
    })
}

/// One of an instruction's operands. They come as in the IR's text, blocks too, but a callee comes last.
#[unsafe(no_mangle)]
pub extern "C" fn jh_get_operand(instruction: jh_value_ref, index: u32) -> jh_value_ref {
    name_part(instruction, |draft, id, inst| {
        Ok(Some(draft.item(id, draft.body.operands(inst)[draft.operand_position(inst, index)?])))
    })
}

/// What an instruction calls, or NULL if it is no call.
#[unsafe(no_mangle)]
pub extern "C" fn jh_get_called_value(instruction: jh_value_ref) -> jh_value_ref {
    name_part(instruction, |draft, id, inst| {
        let body = &draft.body;
        Ok(match body[inst].op {
            Op::Intrinsic(intrinsic) => {
                let params: Vec<_> =
                    body.arguments(inst).iter().map(|&argument| body.type_of(argument)).collect();
                Some(Item::Intrinsic(intrinsic, draft.types.function(body[inst].ty, params)))
            }
            op => op.callee_type().map(|_| draft.item(id, body.operands(inst)[0])),
        })
    })
}
