//! Starting a host, giving it native symbols, and deciding what code it has.

use std::ffi::c_void;
use std::mem::MaybeUninit;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use jit_host::{Host, KeepCode};

use crate::options::tier_of;
use crate::unit::symbol_in;
use crate::{Text, create, free, given, guarded, jh_error, jh_options, jh_unit};

/// A running program, with its machine code and its optimizer threads.
pub struct jh_host {
    pub(crate) host: Host,
    /// It tells this host's types and modules from those of others.
    pub(crate) serial: u32,
}

pub(crate) fn host_of(host: Option<&jh_host>) -> crate::Result<&Host> {
    Ok(&given(host, "host")?.host)
}

/// Starts a host. With `options` NULL, it has the default settings.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jh_host_new(
    options: *const jh_options,
    result: Option<&mut MaybeUninit<Box<jh_host>>>,
) -> Option<Box<jh_error>> {
    static HOSTS: AtomicU32 = AtomicU32::new(1);
    create(result, || {
        let serial = HOSTS.fetch_add(1, Relaxed);
        // SAFETY: the caller passes options of the size that they claim.
        let config = (!options.is_null()).then(|| unsafe { jh_options::read(options) }?.to_config(serial));
        Ok(jh_host { host: config.transpose()?.unwrap_or_default().build()?, serial })
    })
}

/// Frees a handle to a host. The host ends, and runs its destructors, once its functions, units and assumptions are
/// freed too.
#[unsafe(no_mangle)]
pub extern "C" fn jh_host_free(host: Option<Box<jh_host>>) {
    free(host);
}

/// Lets modules that are loaded from now on use a native variable by this name.
#[unsafe(no_mangle)]
pub extern "C" fn jh_define_data(
    host: Option<&jh_host>,
    name: Text,
    address: *const c_void,
) -> Option<Box<jh_error>> {
    guarded(|| {
        host_of(host)?.define_symbol(name.name()?, address);
        Ok(())
    })
}

/// A function of any type. Cast a function's address to this type and back.
pub type jh_code = Option<unsafe extern "C" fn()>;

/// Lets modules that are loaded from now on call a native function by this name.
#[unsafe(no_mangle)]
pub extern "C" fn jh_define_function(
    host: Option<&jh_host>,
    name: Text,
    function: jh_code,
) -> Option<Box<jh_error>> {
    given(function, "function").map_or_else(Some, |code| jh_define_data(host, name, code as *const c_void))
}

/// Lets modules that are loaded from now on use a shared library. The C and maths libraries are always there.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jh_open_library(host: Option<&jh_host>, path: Text) -> Option<Box<jh_error>> {
    // SAFETY: the caller vouches for the library.
    guarded(|| Ok(unsafe { host_of(host)?.open_library(path.path()?) }?))
}

/// Compiles a function now, or every function if `name` is NULL, so that no first call waits.
/// The tier is `JH_TIER_BASELINE` or `JH_TIER_OPTIMIZED`.
#[unsafe(no_mangle)]
pub extern "C" fn jh_compile(host: Option<&jh_host>, name: Text, tier: u32) -> Option<Box<jh_error>> {
    guarded(|| {
        let (tier, host) = (tier_of(tier)?, host_of(host)?);
        Ok(name.optional("name")?.map_or_else(|| host.compile_all(tier), |name| host.compile(name, tier))?)
    })
}

/// Promises that a function will not be redefined, so that its callers may inline it without a check.
#[unsafe(no_mangle)]
pub extern "C" fn jh_seal(host: Option<&jh_host>, name: Text) -> Option<Box<jh_error>> {
    guarded(|| Ok(host_of(host)?.seal(name.name()?)?))
}

/// Drops the optimized code of a unit's function, or with `unit` NULL of the program's.
#[unsafe(no_mangle)]
pub extern "C" fn jh_revert(
    host: Option<&jh_host>,
    unit: Option<&jh_unit>,
    name: Text,
) -> Option<Box<jh_error>> {
    guarded(|| Ok(host_of(host)?.revert(symbol_in(unit, &name)?)?))
}

/// Lets go of a function or a variable of the program. It leaves once no IR refers to it, and calls under way finish.
/// You promise that from then on, its address is only on the stacks of those calls. Publishing it again, publishing IR
/// that takes its address, or asking for that address undoes this.
#[unsafe(no_mangle)]
pub extern "C" fn jh_release(host: Option<&jh_host>, name: Text) -> Option<Box<jh_error>> {
    guarded(|| Ok(host_of(host)?.release(name.name()?)?))
}

/// The same for the function that a pointer leads to, such as the internal one of a closure that has died.
#[unsafe(no_mangle)]
pub extern "C" fn jh_release_address(host: Option<&jh_host>, function: jh_code) -> Option<Box<jh_error>> {
    guarded(|| Ok(host_of(host)?.release_address(given(function, "function")? as *const u8)?))
}

/// Does now what this thread's first call would do, so that no call of compiled code allocates.
#[unsafe(no_mangle)]
pub extern "C" fn jh_attach_thread(host: Option<&jh_host>) -> Option<Box<jh_error>> {
    guarded(|| host_of(host).map(Host::attach_thread))
}

/// Frees the replaced code that no thread is in, now. Otherwise that waits until enough has piled up.
#[unsafe(no_mangle)]
pub extern "C" fn jh_reclaim(host: Option<&jh_host>) -> Option<Box<jh_error>> {
    guarded(|| host_of(host).map(Host::reclaim))
}

/// Keeps a host from freeing any code.
pub struct jh_code_guard {
    _guard: KeepCode,
}

/// Keeps all code until the guard is freed. Hold one while JIT code is suspended on a stack that is not registered.
#[unsafe(no_mangle)]
pub extern "C" fn jh_keep_code(
    host: Option<&jh_host>,
    result: Option<&mut MaybeUninit<Box<jh_code_guard>>>,
) -> Option<Box<jh_error>> {
    create(result, || Ok(jh_code_guard { _guard: host_of(host)?.keep_code() }))
}

/// Frees a guard.
#[unsafe(no_mangle)]
pub extern "C" fn jh_code_guard_free(guard: Option<Box<jh_code_guard>>) {
    free(guard);
}
