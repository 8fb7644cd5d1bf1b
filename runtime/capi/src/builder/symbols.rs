//! Functions and globals.

use jit_host::ir::{Function, Global, Indirect, Intrinsic, Symbol, SymbolId, SymbolKind, ThreadLocalModel};
use jit_host::ir::{UnnamedAddress, Value, verify};

use super::enums::LINKAGES;
use super::site::at;
use super::{beside, in_module, jh_builder_ref, jh_type_ref, jh_value_ref};
use crate::arguments::choose;
use crate::items::Item;
use crate::workshop::Workshop;
use crate::{Result, Text, jh_error, jh_module};

impl Workshop {
    fn own(&self, name: &str) -> Option<SymbolId> {
        let module = self.module();
        module.lookup(None, name).or_else(|| module.lookup(Some(module.unit()), name))
    }

    /// What a name means in the module, or else, for a working module, in the program.
    pub(super) fn named(&mut self, name: &str) -> Option<Item> {
        let symbol = self.own(name).or_else(|| self.working().ok()?.import(name).ok());
        let address = symbol.map(|symbol| Item::Constant(self.module().address_of(symbol)));
        address.or_else(|| self.intrinsics.get(name).cloned())
    }

    fn add(&mut self, name: &str, kind: SymbolKind) -> Result<jh_value_ref> {
        if self.own(name).is_some() {
            return Err(jit_host::ir::Error::DuplicateSymbol(name.into()).into());
        }
        let module = self.module_mut();
        let symbol = module.add(Symbol::new(name, module.unit(), kind))?;
        self.name_symbol(symbol)
    }

    /// Changes a symbol. Its handle goes on naming it, since that holds only its id and its address space.
    pub(super) fn edit(
        &mut self,
        handle: jh_value_ref,
        change: impl FnOnce(&mut Symbol) -> Result,
    ) -> Result {
        let symbol = self.symbol(handle)?;
        self.module_mut().edit(symbol, change)?
    }
}

pub(super) fn function_of(symbol: &mut Symbol) -> Result<&mut Function> {
    match &mut symbol.kind {
        SymbolKind::Function(function) => Ok(function),
        _ => Err(jh_error::argument(format!("@{} is not a function", symbol.name))),
    }
}

fn global_of(symbol: &mut Symbol) -> Result<&mut Global> {
    match &mut symbol.kind {
        SymbolKind::Global(global) => Ok(global),
        _ => Err(jh_error::argument(format!("@{} is not a global variable", symbol.name))),
    }
}

fn set(handle: jh_value_ref, change: impl FnOnce(&mut Symbol)) {
    beside(handle, |shop| {
        shop.edit(handle, |symbol| {
            change(symbol);
            Ok(())
        })
    });
}

/// Declares an external function, or an intrinsic such as "llvm.sqrt.f64". Blocks make it a definition. If the module
/// has a function of this name and type already, it gives that one.
#[unsafe(no_mangle)]
pub extern "C" fn jh_add_function(module: *mut jh_module, name: Text, type_: jh_type_ref) -> jh_value_ref {
    in_module(module, |shop| {
        let (name, ty) = (name.name()?, shop.ty(type_)?);
        shop.signature(ty)?;
        if let Some(intrinsic) = name.starts_with("llvm.").then(|| Intrinsic::named(name)).flatten() {
            shop.intrinsics.insert(name.into(), Item::Intrinsic(intrinsic, ty));
            return shop.name(Item::Intrinsic(intrinsic, ty));
        }
        match shop.own(name).filter(|&known| shop.module()[known].as_function().is_some_and(|it| it.ty == ty))
        {
            Some(known) => shop.name_symbol(known),
            None => shop.add(name, SymbolKind::Function(Function::new(ty))),
        }
    })
}

/// Declares an external global variable. An initializer makes it a definition.
#[unsafe(no_mangle)]
pub extern "C" fn jh_add_global(module: *mut jh_module, type_: jh_type_ref, name: Text) -> jh_value_ref {
    in_module(module, |shop| {
        let global = shop.add(name.name()?, SymbolKind::Global(Global::new(shop.ty(type_)?, None)))?;
        verify::declaration(shop.module(), shop.symbol(global)?)?;
        Ok(global)
    })
}

/// Adds another name for the address that a constant gives. The type is that of what lies there.
#[unsafe(no_mangle)]
pub extern "C" fn jh_add_alias(
    module: *mut jh_module,
    type_: jh_type_ref,
    target: jh_value_ref,
    name: Text,
) -> jh_value_ref {
    in_module(module, |shop| {
        let alias = Indirect { ty: shop.ty(type_)?, target: shop.constant(target)?.clone() };
        shop.add(name.name()?, SymbolKind::Alias(alias))
    })
}

/// A pointer to a private constant string. Equal strings share one, so `name` is not used.
#[unsafe(no_mangle)]
pub extern "C" fn jh_build_global_string(b: jh_builder_ref, text: Text, name: Text) -> jh_value_ref {
    _ = name;
    at(b, |shop, _, _| {
        let content = shop.string(text.as_bytes("text")?, true);
        let symbol = shop.module_mut().add_constant(content);
        shop.name_symbol(symbol)
    })
}

fn find(module: *mut jh_module, name: &Text, wants_function: bool) -> jh_value_ref {
    in_module(module, |shop| {
        let Some(item) = shop.named(name.name()?) else { return Ok(Default::default()) };
        let handle = shop.name(item)?;
        let is_function = shop.value_type(handle)?.is_function();
        Ok(if is_function == wants_function { handle } else { Default::default() })
    })
}

/// The module's function of this name, or NULL. A working module that lacks it declares the program's.
#[unsafe(no_mangle)]
pub extern "C" fn jh_get_named_function(module: *mut jh_module, name: Text) -> jh_value_ref {
    find(module, &name, true)
}

/// The same for a global variable.
#[unsafe(no_mangle)]
pub extern "C" fn jh_get_named_global(module: *mut jh_module, name: Text) -> jh_value_ref {
    find(module, &name, false)
}

fn function_from(shop: &mut Workshop, first: u32) -> Result<jh_value_ref> {
    let module = shop.module();
    let mut rest = (first..module.id_bound()).map(SymbolId::from_u32);
    let found = rest.find(|&id| module.get(id).is_some_and(|symbol| symbol.as_function().is_some()));
    found.map_or(Ok(Default::default()), |function| shop.name_symbol(function))
}

/// A module's first function, or NULL. Intrinsics that are instructions here are left out.
#[unsafe(no_mangle)]
pub extern "C" fn jh_get_first_function(module: *mut jh_module) -> jh_value_ref {
    in_module(module, |shop| function_from(shop, 0))
}

/// The function after this one, or NULL.
#[unsafe(no_mangle)]
pub extern "C" fn jh_get_next_function(function: jh_value_ref) -> jh_value_ref {
    beside(function, |shop| function_from(shop, shop.symbol(function)?.as_u32() + 1))
}

/// The number of a function's fixed parameters.
#[unsafe(no_mangle)]
pub extern "C" fn jh_count_params(function: jh_value_ref) -> u32 {
    beside(function, |shop| Ok(shop.signature(shop.value_type(function)?)?.params.len() as u32))
}

/// One of those, from 0.
#[unsafe(no_mangle)]
pub extern "C" fn jh_get_param(function: jh_value_ref, index: u32) -> jh_value_ref {
    beside(function, |shop| {
        let symbol = shop.symbol(function)?;
        let id = shop.draft_of(symbol)?;
        if index as usize >= shop.draft(id)?.body.params().len() {
            return Err(jh_error::argument(format!(
                "@{} has no parameter {index}",
                shop.module()[symbol].name
            )));
        }
        shop.name(Item::Local(id, Value::param(index)))
    })
}

/// Makes a function a declaration again, ready for another body. Its parameters, blocks and instructions become stale.
#[unsafe(no_mangle)]
pub extern "C" fn jh_delete_function_body(function: jh_value_ref) {
    beside(function, |shop| {
        shop.forget_body(shop.symbol(function)?);
        shop.edit(function, |symbol| function_of(symbol).map(|function| function.body = None))
    });
}

/// Sets the `jh_linkage` of a function or a global.
#[unsafe(no_mangle)]
pub extern "C" fn jh_set_linkage(global: jh_value_ref, linkage: u32) {
    beside(global, |shop| {
        shop.edit(global, |symbol| choose(LINKAGES, linkage, "linkage").map(|it| symbol.linkage = it))
    });
}

/// Says whether the address of a function or a global does not matter.
#[unsafe(no_mangle)]
pub extern "C" fn jh_set_unnamed_addr(global: jh_value_ref, is_unnamed: bool) {
    set(global, |symbol| symbol.unnamed_address = is_unnamed.then_some(UnnamedAddress::Global));
}

/// Says whether each thread has its own copy of a variable.
#[unsafe(no_mangle)]
pub extern "C" fn jh_set_thread_local(global: jh_value_ref, is_thread_local: bool) {
    set(global, |symbol| symbol.thread_local = is_thread_local.then_some(ThreadLocalModel::GeneralDynamic));
}

/// Says whether a variable is never written.
#[unsafe(no_mangle)]
pub extern "C" fn jh_set_global_constant(global: jh_value_ref, is_constant: bool) {
    beside(global, |shop| {
        shop.edit(global, |symbol| global_of(symbol).map(|global| global.constant = is_constant))
    });
}

/// Gives a variable its first value.
#[unsafe(no_mangle)]
pub extern "C" fn jh_set_initializer(global: jh_value_ref, value: jh_value_ref) {
    beside(global, |shop| {
        let value = shop.constant(value)?.clone();
        shop.edit(global, |symbol| global_of(symbol).map(|global| global.initializer = Some(value)))?;
        Ok(verify::declaration(shop.module(), shop.symbol(global)?)?)
    });
}

/// Names a function's collector: "statepoint-example" or "shadow-stack", or NULL for none.
#[unsafe(no_mangle)]
pub extern "C" fn jh_set_gc(function: jh_value_ref, name: Text) {
    beside(function, |shop| {
        shop.edit(function, |symbol| {
            function_of(symbol)?;
            symbol.set_collector(name.optional("name")?);
            Ok(())
        })
    });
}

/// Sets the function that interprets a function's landing pads, such as `__gxx_personality_v0`.
#[unsafe(no_mangle)]
pub extern "C" fn jh_set_personality_fn(function: jh_value_ref, personality: jh_value_ref) {
    beside(function, |shop| {
        let id = shop.draft_of(shop.symbol(function)?)?;
        shop.change(id, |shop, draft| {
            let personality = draft.body.constant(shop.constant(personality)?.clone());
            draft.body.set_personality(Some(personality));
            Ok(())
        })
    });
}
