//! Starting a host, giving it native symbols, and watching over it.

use std::ffi::{CString, c_char, c_void};
use std::mem::MaybeUninit;

use jit_host::{Config, Host, Tier, Tiering};

use crate::{create, free, given, guarded, jh_error, jh_value, name_at, path_at};

/// A running program, with its machine code and its optimizer threads.
pub struct jh_host(pub(crate) Host);

/// Start in the baseline tier, and optimize what turns out to be hot.
pub const JH_TIER_ADAPTIVE: u32 = 0;
/// Compile quickly.
pub const JH_TIER_BASELINE: u32 = 1;
/// Optimize before the first call.
pub const JH_TIER_OPTIMIZED: u32 = 2;

/// What a failed guard has to say. A value that no `jh_value` can hold comes as a pointer to a copy.
#[repr(C)]
pub struct jh_deoptimization {
    /// The call's arguments, without a guard's condition.
    pub arguments: *const jh_value,
    /// Their number.
    pub argument_count: usize,
    /// The operands of its "deopt" bundle.
    pub state: *const jh_value,
    /// Their number.
    pub state_count: usize,
    /// If no `jh_value` can hold the function's result, zeroed room to write it to before returning `JH_VOID`.
    pub result: *mut c_void,
}

/// The settings of a host. Zero is the default of each.
#[repr(C)]
pub struct jh_options {
    /// One of the `JH_TIER_` constants.
    pub tier: u32,
    /// The number of optimizer threads. With 0 it follows the cores; below 0, callers optimize on the spot.
    pub threads: i32,
    /// A cap on the bytes of machine code.
    pub code_limit: usize,
    /// Whether no function can be redefined, which saves polls and checks.
    pub sealed: bool,
    /// Whether a sealed host's code can be interrupted. Unsealed code always can.
    pub interruptible: bool,
    /// Whether to name compiled functions for `perf report`.
    pub perf_map: bool,
    /// Whether to describe compiled functions to gdb.
    pub debugger: bool,
    /// Gives the address of a symbol that nothing else defines, or NULL. Any thread may call it.
    pub resolve: Option<unsafe extern "C" fn(context: *mut c_void, name: *const c_char) -> *mut c_void>,
    /// What to pass to `resolve` and `deoptimize`.
    pub context: *mut c_void,
    /// The instructions that code may use: "x86-64-v2", "x86-64-v3", "x86-64-v4", or NULL for all that there are.
    pub cpu: *const c_char,
    /// Answers a failed `llvm.experimental.guard` or a call of `llvm.experimental.deoptimize`, or is NULL. The function
    /// that holds it returns this result. It runs on the code's own thread, and may use the host.
    pub deoptimize:
        Option<unsafe extern "C-unwind" fn(context: *mut c_void, call: &jh_deoptimization) -> jh_value>,
}

/// Starts a host. With `options` NULL, it has the default settings.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jh_host_new(
    options: Option<&jh_options>,
    result: Option<&mut MaybeUninit<Box<jh_host>>>,
) -> Option<Box<jh_error>> {
    create(result, || {
        let Some(options) = options else { return Ok(jh_host(Host::new()?)) };
        let tiering = match options.tier {
            JH_TIER_ADAPTIVE => Tiering::Adaptive,
            JH_TIER_BASELINE => Tiering::Baseline,
            JH_TIER_OPTIMIZED => Tiering::Optimized,
            other => return Err(jh_error::argument(format!("there is no tier {other}"))),
        };
        let mut config =
            Config::new().tiering(tiering).sealed(options.sealed).interruptible(options.interruptible);
        config = config.perf_map(options.perf_map).debugger(options.debugger);
        if !options.cpu.is_null() {
            // SAFETY: the caller passes a C string.
            config = config.cpu(unsafe { name_at(options.cpu) }?.parse().map_err(jh_error::argument)?);
        }
        if options.threads != 0 {
            config = config.threads(options.threads.try_into().unwrap_or(0));
        }
        if options.code_limit != 0 {
            config = config.code_limit(options.code_limit);
        }
        if let Some(resolve) = options.resolve {
            let context = options.context as usize;
            config = config.resolver(move |name| {
                // SAFETY: the embedder has given this function this context, for any thread.
                let address = unsafe { resolve(context as *mut c_void, CString::new(name).ok()?.as_ptr()) };
                (!address.is_null()).then_some(address as usize)
            });
        }
        if let Some(handle) = options.deoptimize {
            let context = options.context as usize;
            config = config.on_deoptimize(move |call| {
                let [arguments, state] = [call.arguments, call.state]
                    .map(|values| values.iter().map(|&value| Some(value).into()).collect::<Vec<jh_value>>());
                let call = jh_deoptimization {
                    arguments: arguments.as_ptr(),
                    argument_count: arguments.len(),
                    state: state.as_ptr(),
                    state_count: state.len(),
                    result: call.result.cast(),
                };
                // SAFETY: the embedder has given this function this context, and sets the member that the kind names.
                Ok(unsafe { handle(context as *mut c_void, &call).to_scalar() }.ok())
            });
        }
        Ok(jh_host(config.build()?))
    })
}

/// Frees a handle to a host. The host ends, and runs its destructors, once its functions and units are freed too.
#[unsafe(no_mangle)]
pub extern "C" fn jh_host_free(host: Option<Box<jh_host>>) {
    free(host);
}

/// Lets modules that are loaded from now on use a native variable by this name.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jh_define_data(
    host: Option<&jh_host>,
    name: *const c_char,
    address: *const c_void,
) -> Option<Box<jh_error>> {
    guarded(|| {
        // SAFETY: the caller passes a C string.
        given(host, "host")?.0.define_symbol(unsafe { name_at(name) }?, address);
        Ok(())
    })
}

/// A function of any type. Cast a function's address to this type and back.
pub type jh_code = Option<unsafe extern "C" fn()>;

/// Lets modules that are loaded from now on call a native function by this name.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jh_define_function(
    host: Option<&jh_host>,
    name: *const c_char,
    function: jh_code,
) -> Option<Box<jh_error>> {
    // SAFETY: the caller passes a C string.
    given(function, "function")
        .map_or_else(Some, |code| unsafe { jh_define_data(host, name, code as *const c_void) })
}

/// Lets modules that are loaded from now on use a shared library. The C and maths libraries are always there.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jh_open_library(
    host: Option<&jh_host>,
    path: *const c_char,
) -> Option<Box<jh_error>> {
    // SAFETY: the caller passes a C string, and vouches for the library.
    guarded(|| Ok(unsafe { given(host, "host")?.0.open_library(path_at(path)?) }?))
}

/// Compiles a function now, or every function if `name` is NULL, so that no first call waits.
/// The tier is `JH_TIER_BASELINE` or `JH_TIER_OPTIMIZED`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jh_compile(
    host: Option<&jh_host>,
    name: *const c_char,
    tier: u32,
) -> Option<Box<jh_error>> {
    guarded(|| {
        let (jh_host(host), tier) = match tier {
            JH_TIER_BASELINE => (given(host, "host")?, Tier::Baseline),
            JH_TIER_OPTIMIZED => (given(host, "host")?, Tier::Optimized),
            other => return Err(jh_error::argument(format!("code cannot be compiled for tier {other}"))),
        };
        if name.is_null() {
            return Ok(host.compile_all(tier)?);
        }
        // SAFETY: the caller passes a C string.
        Ok(host.compile(unsafe { name_at(name) }?, tier)?)
    })
}

/// Does now what this thread's first call would do, so that no call of compiled code allocates.
#[unsafe(no_mangle)]
pub extern "C" fn jh_attach_thread(host: Option<&jh_host>) -> Option<Box<jh_error>> {
    guarded(|| given(host, "host").map(|host| host.0.attach_thread()))
}

/// Frees the replaced code that no thread is in, now. Otherwise that waits until enough has piled up.
#[unsafe(no_mangle)]
pub extern "C" fn jh_reclaim(host: Option<&jh_host>) -> Option<Box<jh_error>> {
    guarded(|| given(host, "host").map(|host| host.0.reclaim()))
}

/// A host's figures so far.
#[repr(C)]
pub struct jh_stats {
    /// Compilations, in any tier.
    pub functions_compiled: u64,
    /// Optimized functions and loops that took effect.
    pub optimizations: u64,
    /// Definitions that were published.
    pub redefinitions: u64,
    /// The bytes of machine code that exist now.
    pub code_bytes_live: u64,
    /// The bytes of machine code that have been freed.
    pub code_bytes_freed: u64,
}

/// Reads a host's figures.
#[unsafe(no_mangle)]
pub extern "C" fn jh_read_stats(
    host: Option<&jh_host>,
    result: Option<&mut MaybeUninit<jh_stats>>,
) -> Option<Box<jh_error>> {
    guarded(|| {
        let stats = given(host, "host")?.0.stats();
        given(result, "result")?.write(jh_stats {
            functions_compiled: stats.functions_compiled,
            optimizations: stats.optimizations,
            redefinitions: stats.redefinitions,
            code_bytes_live: stats.code_bytes_live,
            code_bytes_freed: stats.code_bytes_freed,
        });
        Ok(())
    })
}
