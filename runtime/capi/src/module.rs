//! Reading and writing modules, and getting them into a running program.

use std::ffi::{c_char, c_void};
use std::mem::MaybeUninit;

use jit_host::ir::{self, Module, SymbolId, Unit, verify};
use jit_host::{Change, Error, Host, Prepared};

use crate::builder::unattached;
use crate::error::message;
use crate::workshop::{Content, MODULES, Workshop};
use crate::{Result, Text, array, create, free, given, guarded, jh_error, jh_host, produce};

/// IR for one host, which has been read or is being built. Loading or publishing it leaves it as it is.
pub struct jh_module {
    _handle: (),
}

/// A publication that has been verified and compiled, and waits for its commit.
pub struct jh_prepared(pub(crate) Prepared);

/// Makes a module of what a host gives.
pub(crate) fn open(
    host: Option<&jh_host>,
    make: impl FnOnce(&Host) -> Result<Content>,
) -> Result<*mut jh_module> {
    let host = given(host, "host")?;
    Workshop::open(make(&host.host)?, host.serial)
}

/// Looks at a module as it has been built so far.
fn look_at<T>(module: *const jh_module, look: impl FnOnce(&mut Workshop) -> Result<T>) -> Result<T> {
    MODULES.with(Workshop::key_of(module)?, |shop| shop.settle().and_then(|()| look(shop)))
}

fn copy(module: *const jh_module) -> Result<(Module, u32)> {
    look_at(module, |shop| Ok((shop.module().clone(), shop.host)))
}

/// Hands a host a copy of a module.
pub(crate) fn copy_for<T>(
    host: Option<&jh_host>,
    module: *const jh_module,
    take: impl FnOnce(&Host, Module) -> jit_host::Result<T>,
) -> Result<T> {
    Ok(take(crate::host_of(host)?, copy(module)?.0)?)
}

/// Makes an empty module. Messages call it `name`. It is one of the builder's functions, and gives NULL if it fails.
#[unsafe(no_mangle)]
pub extern "C" fn jh_module_create_with_name(host: Option<&jh_host>, name: Text) -> *mut jh_module {
    unattached(|| open(host, |host| Ok(Content::Plain(Module::new(host.types(), name.name()?)))))
}

/// Reads LLVM IR as text or bitcode, or a .jhm file's content, from memory. Messages call it `name`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jh_module_read(
    host: Option<&jh_host>,
    name: Text,
    bytes: *const c_void,
    size: usize,
    result: Option<&mut MaybeUninit<*mut jh_module>>,
) -> Option<Box<jh_error>> {
    produce(result, || {
        // SAFETY: the caller passes this many bytes.
        let (name, bytes) = (name.name()?, unsafe { array(bytes.cast(), size, "bytes") }?);
        open(host, |host| Ok(Content::Plain(Module::read(host.types(), name, bytes)?)))
    })
}

/// Reads a module of any form from a file.
#[unsafe(no_mangle)]
pub extern "C" fn jh_module_open(
    host: Option<&jh_host>,
    path: Text,
    result: Option<&mut MaybeUninit<*mut jh_module>>,
) -> Option<Box<jh_error>> {
    produce(result, || open(host, |host| Ok(Content::Plain(Module::open(host.types(), path.path()?)?))))
}

/// Frees a module, with its values and its blocks. What was loaded or published from it stays.
#[unsafe(no_mangle)]
pub extern "C" fn jh_module_free(module: *mut jh_module) {
    free(Workshop::key_of(module).ok().and_then(|key| MODULES.remove(key)));
}

/// The same, under LLVM's name.
#[unsafe(no_mangle)]
pub extern "C" fn jh_dispose_module(module: *mut jh_module) {
    jh_module_free(module);
}

/// Prints a module to standard error as far as it has been built, valid or not, with its first misuse.
#[unsafe(no_mangle)]
pub extern "C" fn jh_dump_module(module: *const jh_module) {
    let print = |shop: &mut Box<Workshop>| {
        let misuse = shop.settle().err().map(|error| format!("; {}\n", Error::from(error)));
        Ok(format!("{}{}", misuse.unwrap_or_default(), shop.module()))
    };
    let text = unattached(|| MODULES.with(Workshop::key_of(module)?, print));
    _ = std::io::Write::write_all(&mut std::io::stderr(), text.as_bytes());
}

/// Gives the first misuse of the builder on a module, or else checks all its IR. Loading and publishing do so too.
#[unsafe(no_mangle)]
pub extern "C" fn jh_verify_module(module: *const jh_module) -> Option<Box<jh_error>> {
    guarded(|| look_at(module, |shop| Ok(verify::module(shop.module())?)))
}

/// Prints a module that is valid as LLVM IR. Free the text with `jh_dispose_message`.
#[unsafe(no_mangle)]
pub extern "C" fn jh_print_module_to_string(
    module: *const jh_module,
    result: Option<&mut MaybeUninit<*mut c_char>>,
) -> Option<Box<jh_error>> {
    produce(result, || Ok(message(&verified(module)?.0.to_text()?)))
}

/// Writes a module to a .jhm file.
#[unsafe(no_mangle)]
pub extern "C" fn jh_module_save(module: *const jh_module, path: Text) -> Option<Box<jh_error>> {
    guarded(|| Ok(verified(module)?.0.save(path.path()?)?))
}

fn verified(module: *const jh_module) -> Result<(Module, u32)> {
    let copy = copy(module)?;
    verify::module(&copy.0)?;
    Ok(copy)
}

/// Links one or more modules of a host into a new one, and leaves them as they are.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jh_link_modules(
    modules: *const *mut jh_module,
    count: usize,
    result: Option<&mut MaybeUninit<*mut jh_module>>,
) -> Option<Box<jh_error>> {
    produce(result, || {
        // SAFETY: the caller passes this many modules.
        let inputs = unsafe { array(modules, count, "modules") }?.iter().map(|&module| verified(module));
        let inputs = inputs.collect::<Result<Vec<_>>>()?;
        let &(_, host) = inputs.first().ok_or_else(|| jh_error::argument("there is nothing to link"))?;
        Workshop::open(Content::Plain(ir::mover::link(inputs.iter().map(|(module, _)| module))?), host)
    })
}

/// Adds a module to the program for good. Each function is compiled when it is first called.
#[unsafe(no_mangle)]
pub extern "C" fn jh_load(host: Option<&jh_host>, module: *const jh_module) -> Option<Box<jh_error>> {
    guarded(|| copy_for(host, module, Host::load).map(drop))
}

/// The same, and gives the number by which `jh_reload` knows it.
#[unsafe(no_mangle)]
pub extern "C" fn jh_load_reloadable(
    host: Option<&jh_host>,
    module: *const jh_module,
    result: Option<&mut MaybeUninit<u64>>,
) -> Option<Box<jh_error>> {
    produce(result, || Ok(copy_for(host, module, Host::load)?.0))
}

/// Takes a module as the next version of one that was loaded, and publishes the functions that have changed as one group.
/// Variables keep their values. It gives the number of those functions, unless `changed` is NULL.
#[unsafe(no_mangle)]
pub extern "C" fn jh_reload(
    host: Option<&jh_host>,
    loaded: u64,
    module: *const jh_module,
    changed: Option<&mut MaybeUninit<usize>>,
) -> Option<Box<jh_error>> {
    guarded(|| {
        let names = copy_for(host, module, |host, module| host.reload(Unit(loaded), module))?;
        changed.map(|changed| changed.write(names.len()));
        Ok(())
    })
}

/// Loads a host's first module as the process's program, with the paths of the libraries that it would be linked with.
/// Those, `dlsym` and conservative collectors see its definitions, and so the host's memory is never freed.
/// It gives the number for `jh_reload`, unless `loaded` is NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jh_load_program(
    host: Option<&jh_host>,
    module: *const jh_module,
    libraries: *const *const c_char,
    count: usize,
    loaded: Option<&mut MaybeUninit<u64>>,
) -> Option<Box<jh_error>> {
    // SAFETY: the caller passes this many paths, and vouches for the libraries.
    guarded(|| unsafe {
        let paths = array(libraries.cast::<Text>(), count, "libraries")?
            .iter()
            .map(Text::path)
            .collect::<Result<Vec<_>>>()?;
        let unit = copy_for(host, module, |host, module| host.load_program(module, &paths))?;
        loaded.map(|loaded| loaded.write(unit.0));
        Ok(())
    })
}

/// What `jh_publish` takes of a working module, or `None` for any other.
fn own_functions(host: Option<&jh_host>, module: *const jh_module) -> Result<Option<Vec<SymbolId>>> {
    let serial = given(host, "host")?.serial;
    look_at(module, |shop| match shop.content {
        Content::Plain(_) => Ok(None),
        _ if shop.host != serial => Err(ir::Error::ContextMismatch.into()),
        _ => {
            let module = shop.module();
            Ok(Some(module.defined_functions().filter(|&id| !module[id].linkage.is_discardable()).collect()))
        }
    })
}

/// Publishes every external function that a module defines, as one group. Every call that starts afterwards
/// runs the new code, on every thread. Variables keep their values, and internal functions that this same module
/// has brought before keep their bodies. A working module that is stale is emptied.
#[unsafe(no_mangle)]
pub extern "C" fn jh_publish(host: Option<&jh_host>, module: *const jh_module) -> Option<Box<jh_error>> {
    guarded(|| match own_functions(host, module)? {
        Some(functions) => {
            crate::working::work_in(module, |shop| shop.publish(Change::Redefinition, &functions))
        }
        None => copy_for(host, module, Host::redefine),
    })
}

/// Does all the slow work of `jh_publish`, and changes nothing yet.
#[unsafe(no_mangle)]
pub extern "C" fn jh_prepare(
    host: Option<&jh_host>,
    module: *const jh_module,
    result: Option<&mut MaybeUninit<Box<jh_prepared>>>,
) -> Option<Box<jh_error>> {
    let prepare = |shop: &mut Workshop, functions: &[_]| {
        Ok(shop.working()?.prepare(Change::Redefinition, functions)?)
    };
    create(result, || {
        Ok(jh_prepared(match own_functions(host, module)? {
            Some(functions) => crate::working::work_in(module, |shop| prepare(shop, &functions))?,
            None => copy_for(host, module, Host::prepare_redefinition)?,
        }))
    })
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
