//! Calls of every kind.

use jit_host::ir::{Block, Type, Value};

use super::site::{Site, build};
use super::{jh_basic_block_ref, jh_builder_ref, jh_type_ref, jh_value_ref};
use crate::items::Item;
use crate::{Result, Text, given, jh_assumption, jh_error};

impl Site<'_> {
    /// A call, or with `targets` an `invoke`. A function of the module is called as it is declared.
    fn call(
        &mut self,
        ty: Type,
        callee: jh_value_ref,
        arguments: &[Value],
        targets: Option<[Block; 2]>,
    ) -> Result<Value> {
        let result = self.shop.signature(ty)?.result;
        let (module, build) = (self.shop.module(), &mut self.build);
        let declared = match (self.shop.item(callee)?, targets) {
            (&Item::Intrinsic(intrinsic, _), None) => {
                return Ok(build.intrinsic(intrinsic, result, arguments));
            }
            (Item::Constant(address), _) => {
                address.as_symbol().filter(|&symbol| module[symbol].value_type() == ty)
            }
            _ => None,
        };
        Ok(match (declared, targets) {
            (Some(symbol), None) => build.call(module, symbol, arguments),
            (Some(symbol), Some([normal, unwind])) => build.invoke(module, symbol, arguments, normal, unwind),
            (None, _) => {
                let address = self.value(callee)?;
                match targets {
                    None => self.build.call_address(ty, address, arguments),
                    Some([normal, unwind]) => {
                        self.build.invoke_address(ty, address, arguments, normal, unwind)
                    }
                }
            }
        })
    }
}

/// `call`. Unlike in LLVM, a call of one of the module's functions gets the convention and the attributes that it has so far.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jh_build_call2(
    b: jh_builder_ref,
    type_: jh_type_ref,
    callee: jh_value_ref,
    arguments: *const jh_value_ref,
    count: u32,
    name: Text,
) -> jh_value_ref {
    build(b, name, [], |site, []| {
        // SAFETY: the caller passes this many values.
        let arguments = unsafe { site.values(arguments, count) }?;
        site.call(site.shop.ty(type_)?, callee, &arguments, None)
    })
}

/// Calls the function that `jh_get_named_function` finds.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jh_build_call_by_name(
    b: jh_builder_ref,
    callee: Text,
    arguments: *const jh_value_ref,
    count: u32,
    name: Text,
) -> jh_value_ref {
    build(b, name, [], |site, []| {
        let callee = callee.get("callee")?;
        let found = site.shop.named(callee).ok_or_else(|| jit_host::Error::UndefinedSymbol(callee.into()))?;
        // SAFETY: the caller passes this many values.
        let (callee, arguments) = (site.shop.name(found)?, unsafe { site.values(arguments, count) }?);
        site.call(site.shop.value_type(callee)?, callee, &arguments, None)
    })
}

/// `invoke`
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jh_build_invoke2(
    b: jh_builder_ref,
    type_: jh_type_ref,
    callee: jh_value_ref,
    arguments: *const jh_value_ref,
    count: u32,
    normal: jh_basic_block_ref,
    unwind: jh_basic_block_ref,
    name: Text,
) -> jh_value_ref {
    build(b, name, [], |site, []| {
        // SAFETY: the caller passes this many values.
        let (arguments, targets) =
            (unsafe { site.values(arguments, count) }?, [site.block(normal)?, site.block(unwind)?]);
        site.call(site.shop.ty(type_)?, callee, &arguments, Some(targets))
    })
}

/// Gives a call an operand bundle, such as the "deopt" state of `llvm.experimental.guard`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jh_add_operand_bundle(
    call: jh_value_ref,
    tag: Text,
    inputs: *const jh_value_ref,
    count: u32,
) {
    super::properties::edit_call(call, |shop, id, build, call| {
        // SAFETY: the caller passes this many values.
        let inputs = unsafe { crate::array(inputs, count as usize, "inputs") }?.iter();
        let inputs =
            inputs.map(|&input| shop.operand((id, build.body), input)).collect::<Result<Vec<_>>>()?;
        if inputs.iter().any(|input| input.as_block().is_some()) {
            return Err(jh_error::argument("a block cannot be a bundle's input"));
        }
        tag.get("tag").map(|tag| build.add_bundle(call.into(), tag, &inputs))
    });
}

/// Tests an assumption, in a working module of its host. It gives an `i1`.
#[unsafe(no_mangle)]
pub extern "C" fn jh_build_holds(
    b: jh_builder_ref,
    assumption: Option<&jh_assumption>,
    name: Text,
) -> jh_value_ref {
    build(b, name, [], |site, []| {
        Ok(site.shop.working()?.holds(&mut site.build, &given(assumption, "assumption")?.0)?)
    })
}
