//! Reading modules, and getting them into a running program.

use std::ffi::{c_char, c_void};
use std::mem::MaybeUninit;

use jit_host::ir::Module;
use jit_host::{Error, LoadedUnit, Prepared};

use crate::{array, create, free, given, guarded, jh_error, jh_host, name_at, path_at};

/// IR that has been read for one host. Loading or publishing it leaves it as it is.
pub struct jh_module(Module);

/// A loaded module whose definitions have a namespace of their own.
pub struct jh_unit(pub(crate) LoadedUnit);

/// A publication that has been verified and compiled, and waits for its commit.
pub struct jh_prepared(Prepared);

/// Reads LLVM IR as text or bitcode, or a .jhm file's content, from memory. Messages call it `name`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jh_module_read(
    host: Option<&jh_host>,
    name: *const c_char,
    bytes: *const c_void,
    size: usize,
    result: Option<&mut MaybeUninit<Box<jh_module>>>,
) -> Option<Box<jh_error>> {
    create(result, || {
        // SAFETY: the caller passes a C string and this many bytes.
        let (name, bytes) = unsafe { (name_at(name)?, array(bytes.cast(), size, "bytes")?) };
        Ok(jh_module(Module::read(given(host, "host")?.0.types(), name, bytes).map_err(Error::Ir)?))
    })
}

/// Reads a module of any form from a file.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jh_module_open(
    host: Option<&jh_host>,
    path: *const c_char,
    result: Option<&mut MaybeUninit<Box<jh_module>>>,
) -> Option<Box<jh_error>> {
    create(result, || {
        // SAFETY: the caller passes a C string.
        let path = unsafe { path_at(path) }?;
        Ok(jh_module(Module::open(given(host, "host")?.0.types(), path).map_err(Error::Ir)?))
    })
}

/// Frees a module. What was loaded or published from it stays.
#[unsafe(no_mangle)]
pub extern "C" fn jh_module_free(module: Option<Box<jh_module>>) {
    free(module);
}

fn copy(module: Option<&jh_module>) -> crate::Result<Module> {
    Ok(given(module, "module")?.0.clone())
}

/// Adds a module to the program for good. Each function is compiled when it is first called.
#[unsafe(no_mangle)]
pub extern "C" fn jh_load(host: Option<&jh_host>, module: Option<&jh_module>) -> Option<Box<jh_error>> {
    guarded(|| Ok(given(host, "host")?.0.load(copy(module)?).map(drop)?))
}

/// Adds a module that may call whatever the program has, until the unit is freed.
#[unsafe(no_mangle)]
pub extern "C" fn jh_unit_load(
    host: Option<&jh_host>,
    module: Option<&jh_module>,
    result: Option<&mut MaybeUninit<Box<jh_unit>>>,
) -> Option<Box<jh_error>> {
    create(result, || Ok(jh_unit(given(host, "host")?.0.load_unit(copy(module)?)?)))
}

/// Runs a unit's destructors, and frees its code, data and names once no call is in them.
#[unsafe(no_mangle)]
pub extern "C" fn jh_unit_free(unit: Option<Box<jh_unit>>) {
    free(unit);
}

/// Publishes every external function that a module defines, as one group. Every call that starts afterwards
/// runs the new code, on every thread. Variables keep their values.
#[unsafe(no_mangle)]
pub extern "C" fn jh_publish(host: Option<&jh_host>, module: Option<&jh_module>) -> Option<Box<jh_error>> {
    guarded(|| Ok(given(host, "host")?.0.redefine(copy(module)?)?))
}

/// Does all the slow work of `jh_publish`, and changes nothing yet.
#[unsafe(no_mangle)]
pub extern "C" fn jh_prepare(
    host: Option<&jh_host>,
    module: Option<&jh_module>,
    result: Option<&mut MaybeUninit<Box<jh_prepared>>>,
) -> Option<Box<jh_error>> {
    create(result, || Ok(jh_prepared(given(host, "host")?.0.prepare_redefinition(copy(module)?)?)))
}

/// Makes a prepared publication take effect, which is short. This frees it, whether it succeeds or not.
#[unsafe(no_mangle)]
pub extern "C" fn jh_commit(prepared: Option<Box<jh_prepared>>) -> Option<Box<jh_error>> {
    guarded(|| Ok(given(prepared, "prepared")?.0.commit()?))
}

/// Frees a prepared publication without committing it.
#[unsafe(no_mangle)]
pub extern "C" fn jh_prepared_free(prepared: Option<Box<jh_prepared>>) {
    free(prepared);
}
