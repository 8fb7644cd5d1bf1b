//! What can be said of an instruction or a function once it is there, and changing instructions.

use jit_host::ir::{Access, Align, Attribute, AttributeSet, AttributeValue, Attributes, Builder, Convention};
use jit_host::ir::{Flags, Inst, Op};

use super::enums::{FAST_MATH_FLAGS, TAIL_KINDS, jh_fast_math_flags};
use super::memory::ordering_of;
use super::symbols::function_of;
use super::{beside, jh_type_ref, jh_value_ref};
use crate::arguments::choose;
use crate::items::Item;
use crate::workshop::{Draft, DraftId, Workshop};
use crate::{Result, Text, jh_error};

impl Workshop {
    fn edit_inst<T>(
        &mut self,
        handle: jh_value_ref,
        change: impl FnOnce(&mut Workshop, (DraftId, &mut Draft), Inst) -> Result<T>,
    ) -> Result<T> {
        let (id, inst) = self.inst(handle)?;
        self.change(id, |shop, draft| change(shop, (id, draft), inst))
    }
}

pub(super) fn edit_inst<T: Default>(
    handle: jh_value_ref,
    change: impl FnOnce(&mut Workshop, (DraftId, &mut Draft), Inst) -> Result<T>,
) -> T {
    beside(handle, |shop| shop.edit_inst(handle, change))
}

pub(super) fn edit_call(
    handle: jh_value_ref,
    change: impl FnOnce(&Workshop, DraftId, &mut Builder<'_>, Inst) -> Result,
) {
    edit_inst(handle, |shop, (id, draft), inst| match draft.body[inst].op {
        Op::Call(_) | Op::Invoke(_) | Op::Intrinsic(_) => {
            change(shop, id, &mut Builder::new(&draft.types, &mut draft.body), inst)
        }
        other => Err(jh_error::argument(format!("`{}` is not a call", other.keyword()))),
    });
}

/// Sets those flags of an instruction that are in a group. The verifier knows which it may have.
pub(super) fn set_flags(instruction: jh_value_ref, group: Flags, flags: Result<Flags>) {
    edit_inst(instruction, |_, (_, draft), inst| {
        draft.body[inst].flags = draft.body[inst].flags.difference(group) | flags?;
        Ok(())
    });
}

fn set_flag(instruction: jh_value_ref, flag: Flags, is_set: bool) {
    set_flags(instruction, flag, Ok(if is_set { flag } else { Flags::empty() }));
}

/// `nsw`
#[unsafe(no_mangle)]
pub extern "C" fn jh_set_nsw(instruction: jh_value_ref, is_set: bool) {
    set_flag(instruction, Flags::NSW, is_set);
}

/// `nuw`
#[unsafe(no_mangle)]
pub extern "C" fn jh_set_nuw(instruction: jh_value_ref, is_set: bool) {
    set_flag(instruction, Flags::NUW, is_set);
}

/// `exact`
#[unsafe(no_mangle)]
pub extern "C" fn jh_set_exact(instruction: jh_value_ref, is_set: bool) {
    set_flag(instruction, Flags::EXACT, is_set);
}

/// `weak`, on `cmpxchg`.
#[unsafe(no_mangle)]
pub extern "C" fn jh_set_weak(instruction: jh_value_ref, is_set: bool) {
    set_flag(instruction, Flags::WEAK, is_set);
}

/// `cleanup`, on `landingpad`.
#[unsafe(no_mangle)]
pub extern "C" fn jh_set_cleanup(pad: jh_value_ref, is_set: bool) {
    set_flag(pad, Flags::CLEANUP, is_set);
}

/// Sets an instruction's `jh_fast_math_flags`.
#[unsafe(no_mangle)]
pub extern "C" fn jh_set_fast_math_flags(instruction: jh_value_ref, flags: u32) {
    let chosen = FAST_MATH_FLAGS.iter().filter(|(bit, _)| flags & bit != 0).map(|&(_, flag)| flag).collect();
    let are_known = flags <= jh_fast_math_flags::JH_FAST_MATH_ALL as u32;
    let unknown = || jh_error::argument(format!("there are no fast-math flags {flags}"));
    set_flags(instruction, Flags::FAST, are_known.then_some(chosen).ok_or_else(unknown));
}

/// Sets a call's `jh_tail_call_kind`. One that must be a tail call must be followed by `ret`.
#[unsafe(no_mangle)]
pub extern "C" fn jh_set_tail_call_kind(call: jh_value_ref, kind: u32) {
    set_flags(
        call,
        Flags::TAIL | Flags::MUSTTAIL | Flags::NOTAIL,
        choose(TAIL_KINDS, kind, "kind of tail call"),
    );
}

/// `tail`, or no such marker.
#[unsafe(no_mangle)]
pub extern "C" fn jh_set_tail_call(call: jh_value_ref, is_tail_call: bool) {
    jh_set_tail_call_kind(call, is_tail_call.into());
}

fn access_of(op: &mut Op) -> Result<&mut Access> {
    match op {
        Op::Load(access) | Op::Store(access) | Op::CmpXchg(access, _) | Op::AtomicRmw(_, access) => {
            Ok(access)
        }
        other => Err(jh_error::argument(format!("`{}` does not access memory", other.keyword()))),
    }
}

/// Says whether an access to memory is `volatile`.
#[unsafe(no_mangle)]
pub extern "C" fn jh_set_volatile(instruction: jh_value_ref, is_volatile: bool) {
    edit_inst(instruction, |_, (_, draft), inst| {
        access_of(&mut draft.body[inst].op).map(|it| it.volatile = is_volatile)
    });
}

/// Sets the `jh_atomic_ordering` of an access to memory, which makes a load or a store atomic.
#[unsafe(no_mangle)]
pub extern "C" fn jh_set_ordering(instruction: jh_value_ref, ordering: u32) {
    edit_inst(instruction, |shop, (_, draft), inst| {
        access_of(&mut draft.body[inst].op)?.ordering =
            (ordering != 0).then(|| ordering_of(ordering)).transpose()?;
        draft.check(shop, inst)
    });
}

/// Sets the alignment of a function, a global, an `alloca` or an access to memory.
#[unsafe(no_mangle)]
pub extern "C" fn jh_set_alignment(value: jh_value_ref, bytes: u32) {
    beside(value, |shop| {
        let align =
            Align::new(bytes.into()).ok_or_else(|| jh_error::argument("an alignment is a power of two"))?;
        if let Item::Constant(_) = shop.item(value)? {
            return shop.edit(value, |symbol| {
                symbol.align = Some(align);
                Ok(())
            });
        }
        shop.edit_inst(value, |_, (_, draft), inst| {
            *match &mut draft.body[inst].op {
                Op::Alloca(_, own) => own,
                other => &mut access_of(other)?.align,
            } = align;
            Ok(())
        })
    });
}

fn convention_of(number: u32) -> Result<Convention> {
    let convention = u16::try_from(number).ok().filter(|&number| number <= Convention::MAX.0).map(Convention);
    convention.ok_or_else(|| jh_error::argument(format!("there is no calling convention {number}")))
}

/// Sets a function's `jh_call_conv`.
#[unsafe(no_mangle)]
pub extern "C" fn jh_set_function_call_conv(function: jh_value_ref, convention: u32) {
    beside(function, |shop| {
        let convention = convention_of(convention)?;
        shop.edit(function, |symbol| function_of(symbol).map(|function| function.convention = convention))
    });
}

/// Sets a call's `jh_call_conv`.
#[unsafe(no_mangle)]
pub extern "C" fn jh_set_instruction_call_conv(call: jh_value_ref, convention: u32) {
    edit_call(call, |_, _, build, call| {
        convention_of(convention).map(|it| build.amend(call, |own| own.convention = it))
    });
}

/// The attributes with one more, in place of any of its name.
fn with(old: &Attributes, (index, params): (u32, usize), new: Attribute) -> Result<Attributes> {
    // The function's own index is -1.
    let position = index.wrapping_add(1) as usize;
    if position >= 2 + params {
        return Err(jh_error::argument(format!("there is no parameter {index}, counting from 1")));
    }
    let mut sets: Vec<_> = [old.function(), old.result()].into_iter().chain(old.params()).cloned().collect();
    sets.resize(sets.len().max(2 + params), AttributeSet::default());
    sets[position] =
        sets[position].iter().filter(|other| other.name != new.name).chain([&new]).cloned().collect();
    Ok(Attributes::new(sets[0].clone(), sets[1].clone(), sets.drain(2..)))
}

fn add_attribute(value: jh_value_ref, index: u32, make: impl FnOnce(&Workshop) -> Result<Attribute>) {
    if !beside(value, |shop| Ok(matches!(shop.item(value)?, Item::Constant(_)))) {
        return edit_call(value, |shop, _, build, call| {
            let place = (index, build.body.arguments(call).len());
            let attributes = with(&build.body.details(call).attributes, place, make(shop)?)?;
            build.amend(call, |details| details.attributes = attributes);
            Ok(())
        });
    }
    beside(value, |shop| {
        let (place, new) = ((index, shop.signature(shop.value_type(value)?)?.params.len()), make(shop)?);
        shop.edit(value, |symbol| {
            let attributes = &mut function_of(symbol)?.attributes;
            with(attributes, place, new).map(|all| *attributes = all)
        })
    });
}

fn keyword_attribute(name: &str, value: AttributeValue) -> Result<Attribute> {
    let known = Attribute::keywords().find(|&keyword| keyword == name);
    let name = known.ok_or_else(|| jh_error::argument(format!("there is no attribute `{name}`")))?;
    Ok(Attribute { name: name.into(), value })
}

/// Gives a function or a call an attribute, such as "nounwind", "align(8)" or "memory(argmem: read)". `index` is a
/// `jh_attribute_index`, or a parameter from 1.
#[unsafe(no_mangle)]
pub extern "C" fn jh_add_attribute(value: jh_value_ref, index: u32, attribute: Text) {
    add_attribute(value, index, |_| {
        let text = attribute.get("attribute")?;
        match text.strip_suffix(')').and_then(|open| open.split_once('(')) {
            Some((name, inside)) => {
                let words = |_| AttributeValue::Arguments(inside.into());
                keyword_attribute(name, inside.parse().map_or_else(words, AttributeValue::Int))
            }
            None => keyword_attribute(text, AttributeValue::None),
        }
    });
}

/// The same for an attribute that takes a type, such as "byval" or "sret".
#[unsafe(no_mangle)]
pub extern "C" fn jh_add_type_attribute(value: jh_value_ref, index: u32, name: Text, type_: jh_type_ref) {
    add_attribute(value, index, |shop| {
        keyword_attribute(name.name()?, AttributeValue::Type(shop.ty(type_)?))
    });
}

/// The same for a string attribute, such as "gc-leaf-function". `text` may be NULL.
#[unsafe(no_mangle)]
pub extern "C" fn jh_add_string_attribute(value: jh_value_ref, index: u32, key: Text, text: Text) {
    add_attribute(value, index, |_| {
        let value = AttributeValue::String(text.optional("text")?.unwrap_or_default().into());
        Ok(Attribute { name: key.get("key")?.into(), value })
    });
}

/// Names a function, a global, a parameter or an instruction.
#[unsafe(no_mangle)]
pub extern "C" fn jh_set_value_name(value: jh_value_ref, name: Text) {
    beside(value, |shop| match shop.item(value)? {
        &Item::Local(id, value) => shop.change(id, |_, draft| draft.give_name(value, &name)),
        _ => shop.edit(value, |symbol| name.name().map(|name| symbol.name = name.into())),
    });
}

/// Makes the users of an instruction or a parameter use another value of its type.
#[unsafe(no_mangle)]
pub extern "C" fn jh_replace_all_uses_with(old: jh_value_ref, replacement: jh_value_ref) {
    beside(old, |shop| {
        let &Item::Local(id, old) = shop.item(old)? else {
            return Err(jh_error::argument("the uses of a constant cannot be replaced"));
        };
        shop.change(id, |shop, Draft { body, .. }| {
            let new = shop.operand((id, body), replacement)?;
            if body.type_of(new) != body.type_of(old) {
                return Err(shop.is_not(body.type_of(new), "the type of the value that it replaces"));
            }
            body.map_operands(|operand| if operand == old { new } else { operand });
            Ok(())
        })
    });
}

/// Changes one of the operands that `jh_get_operand` counts.
#[unsafe(no_mangle)]
pub extern "C" fn jh_set_operand(instruction: jh_value_ref, index: u32, value: jh_value_ref) {
    edit_inst(instruction, |shop, (id, draft), inst| {
        let (position, value) =
            (draft.operand_position(inst, index)?, shop.operand((id, &mut draft.body), value)?);
        draft.body.operands_mut(inst)[position] = value;
        Ok(())
    });
}

/// Takes an instruction out of its block. Nothing may still use it.
#[unsafe(no_mangle)]
pub extern "C" fn jh_instruction_erase_from_parent(instruction: jh_value_ref) {
    edit_inst(instruction, |_, (_, draft), inst| {
        let (block, position) = draft.locate(inst)?;
        draft.body.insts_mut(block).remove(position);
        Ok(())
    });
}
