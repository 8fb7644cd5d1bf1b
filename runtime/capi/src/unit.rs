//! Units: modules that have a namespace of their own, and can be freed.

use std::ffi::c_void;
use std::mem::MaybeUninit;

use jit_host::{LoadedUnit, SymbolName};

use crate::call::code_at;
use crate::module::copy_for;
use crate::options::tier_of;
use crate::{Result, Text, create, free, given, guarded, produce};
use crate::{jh_code, jh_error, jh_function, jh_host, jh_module};

/// A loaded module whose definitions have a namespace of their own.
pub struct jh_unit(LoadedUnit);

fn unit_of(unit: Option<&jh_unit>) -> Result<&LoadedUnit> {
    Ok(&given(unit, "unit")?.0)
}

/// A symbol of a unit, or else of the program.
pub(crate) fn symbol_in(unit: Option<&jh_unit>, name: &Text) -> Result<SymbolName> {
    let name = name.name()?;
    Ok(unit.map_or_else(|| name.into(), |unit| unit.0.symbol(name)))
}

/// Adds a module that may call whatever the program has, until the unit is freed.
#[unsafe(no_mangle)]
pub extern "C" fn jh_unit_load(
    host: Option<&jh_host>,
    module: *const jh_module,
    result: Option<&mut MaybeUninit<Box<jh_unit>>>,
) -> Option<Box<jh_error>> {
    create(result, || copy_for(host, module, |host, module| host.load_unit(module).map(jh_unit)))
}

/// Runs a unit's destructors, and frees its code, data and names once no call is in them. In a sealed host, they also
/// wait for its `jh_function` handles to be freed.
#[unsafe(no_mangle)]
pub extern "C" fn jh_unit_free(unit: Option<Box<jh_unit>>) {
    free(unit);
}

/// Unloads a unit now, or fails because other IR refers to it. Either way, its handle must still be freed. No
/// other thread may be using that meanwhile.
#[unsafe(no_mangle)]
pub extern "C" fn jh_unit_unload(unit: Option<&mut jh_unit>) -> Option<Box<jh_error>> {
    guarded(|| Ok(given(unit, "unit")?.0.unload()?))
}

/// Runs the destructors of the freed units whose last use a publication has ended, and unloads those.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jh_finish_unloading(host: Option<&jh_host>) -> Option<Box<jh_error>> {
    // SAFETY: the caller vouches for the code.
    guarded(|| crate::host_of(host).map(|host| unsafe { host.finish_unloading() }))
}

/// Runs a unit's constructors, once.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn jh_unit_run_constructors(unit: Option<&jh_unit>) -> Option<Box<jh_error>> {
    // SAFETY: the caller vouches for the code.
    unit_of(unit).and_then(|unit| Ok(unsafe { unit.run_constructors() }?)).err()
}

/// Seals all of a unit's functions, as `jh_seal` does. It can still be freed. Do it before they are optimized.
#[unsafe(no_mangle)]
pub extern "C" fn jh_unit_seal(unit: Option<&jh_unit>) -> Option<Box<jh_error>> {
    guarded(|| Ok(unit_of(unit)?.seal()?))
}

/// Compiles one of a unit's functions now, or all of them if `name` is NULL, as `jh_compile` does.
#[unsafe(no_mangle)]
pub extern "C" fn jh_unit_compile(unit: Option<&jh_unit>, name: Text, tier: u32) -> Option<Box<jh_error>> {
    guarded(|| {
        let (tier, unit) = (tier_of(tier)?, unit_of(unit)?);
        let one = |name| unit.host().compile(unit.symbol(name), tier);
        Ok(name.optional("name")?.map_or_else(|| unit.compile_all(tier), one)?)
    })
}

/// Finds a function of a unit.
#[unsafe(no_mangle)]
pub extern "C" fn jh_unit_function_find(
    unit: Option<&jh_unit>,
    name: Text,
    result: Option<&mut MaybeUninit<Box<jh_function>>>,
) -> Option<Box<jh_error>> {
    create(result, || Ok(jh_function(unit_of(unit)?.dynamic_function(name.name()?)?)))
}

/// A plain pointer to a unit's function, as `jh_function_address` gives. It is valid until the unit is freed.
#[unsafe(no_mangle)]
pub extern "C" fn jh_unit_function_address(
    unit: Option<&jh_unit>,
    name: Text,
    result: Option<&mut MaybeUninit<jh_code>>,
) -> Option<Box<jh_error>> {
    produce(result, || Ok(code_at(unit_of(unit)?.address(name.name()?)?)))
}

/// The address of one of a unit's variables. It is valid until the unit is freed.
#[unsafe(no_mangle)]
pub extern "C" fn jh_unit_data_address(
    unit: Option<&jh_unit>,
    name: Text,
    result: Option<&mut MaybeUninit<*mut c_void>>,
) -> Option<Box<jh_error>> {
    produce(result, || Ok(unit_of(unit)?.address(name.name()?)?.cast()))
}
