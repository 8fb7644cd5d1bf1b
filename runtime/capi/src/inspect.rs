//! Looking into a running program: its figures, its calls, its code and its IR.

use std::ffi::{CString, c_char};
use std::mem::MaybeUninit;

use jit_host::{Frame, Problem};

use crate::arguments::{choose, sized};
use crate::error::{c_string, message};
use crate::module::{copy_for, open};
use crate::options::tier_of;
use crate::unit::symbol_in;
use crate::workshop::Content;
use crate::{Result, Text, create, free, guarded, host_of, jh_error, jh_host, jh_module, jh_unit, produce};

/// The chief figures of `jh_statistics`. This struct never grows.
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

/// A host's figures so far.
#[repr(C)]
pub struct jh_statistics {
    /// Set it to `sizeof(jh_statistics)`. It comes back as the number of bytes that the library has filled in.
    pub size: usize,
    /// The chief ones.
    pub stats: jh_stats,
    /// The times that a running loop moved into optimized code.
    pub loop_entries: u64,
    /// The times that a call left optimized code.
    pub exits_taken: u64,
    /// The optimizations that took the place of earlier ones.
    pub reoptimizations: u64,
    /// The loops that were vectorized.
    pub loops_vectorized: u64,
    /// Pieces of work that were refused as stale.
    pub stale_rejected: u64,
    /// The times that an optimizer failed.
    pub optimizer_failures: u64,
    /// The times that a function was too large for the best code.
    pub over_budget: u64,
    /// The pieces of code that came from the cache.
    pub cache_hits: u64,
    /// Those that were compiled, though there is a cache.
    pub cache_misses: u64,
}

const FIRST_SIZE: usize = std::mem::offset_of!(jh_statistics, over_budget) + size_of::<u64>();

fn statistics(host: Option<&jh_host>, size: usize) -> Result<jh_statistics> {
    let all = host_of(host)?.stats();
    Ok(jh_statistics {
        size,
        stats: jh_stats {
            functions_compiled: all.functions_compiled,
            optimizations: all.optimizations,
            redefinitions: all.redefinitions,
            code_bytes_live: all.code_bytes_live,
            code_bytes_freed: all.code_bytes_freed,
        },
        loop_entries: all.loop_entries,
        exits_taken: all.exits_taken,
        reoptimizations: all.reoptimizations,
        loops_vectorized: all.loops_vectorized,
        stale_rejected: all.stale_rejected,
        optimizer_failures: all.optimizer_failures,
        over_budget: all.over_budget,
        cache_hits: all.cache_hits,
        cache_misses: all.cache_misses,
    })
}

/// Reads a host's chief figures.
#[unsafe(no_mangle)]
pub extern "C" fn jh_read_stats(
    host: Option<&jh_host>,
    result: Option<&mut MaybeUninit<jh_stats>>,
) -> Option<Box<jh_error>> {
    produce(result, || Ok(statistics(host, 0)?.stats))
}

/// Writes new code to the cache now. Freeing the host does so too.
#[unsafe(no_mangle)]
pub extern "C" fn jh_write_cache(host: Option<&jh_host>) -> Option<Box<jh_error>> {
    guarded(|| host_of(host).map(|host| host.write_cache()))
}

/// Reads all of a host's figures.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jh_read_statistics(
    host: Option<&jh_host>,
    result: *mut jh_statistics,
) -> Option<Box<jh_error>> {
    // SAFETY: the caller passes a struct of the size that it claims, and no more than that is written.
    guarded(|| unsafe {
        let ours = statistics(host, sized(result, FIRST_SIZE, "result")?.min(size_of::<jh_statistics>()))?;
        result.cast::<u8>().copy_from_nonoverlapping(std::ptr::from_ref(&ours).cast(), ours.size);
        Ok(())
    })
}

/// One call in a backtrace.
#[repr(C)]
#[derive(Debug)]
pub struct jh_frame {
    /// The size of this struct in the library.
    pub size: usize,
    /// The function's name.
    pub function: *const c_char,
    /// The source file, or NULL if the IR does not say.
    pub file: *const c_char,
    /// The source line, or 0.
    pub line: u32,
}

/// Calls of JIT code, the innermost first, and at most 100. Inlined calls are among them.
#[derive(Debug)]
pub struct jh_backtrace(Vec<(jh_frame, CString, Option<CString>)>);

// SAFETY: its pointers lead to the strings that it owns, and nothing changes those.
unsafe impl Send for jh_backtrace {}
// SAFETY: as above.
unsafe impl Sync for jh_backtrace {}

impl jh_backtrace {
    pub(crate) fn new(frames: &[Frame]) -> Self {
        let describe = |frame: &Frame| {
            let (function, file) = (c_string(&frame.function), frame.file.as_deref().map(c_string));
            let described = jh_frame {
                size: size_of::<jh_frame>(),
                function: function.as_ptr(),
                file: file.as_ref().map_or(std::ptr::null(), |file| file.as_ptr()),
                line: frame.line.unwrap_or(0),
            };
            (described, function, file)
        };
        Self(frames.iter().map(describe).collect())
    }
}

/// Takes a backtrace of this thread. A native function can use it to say where a language's error happened.
#[unsafe(no_mangle)]
pub extern "C" fn jh_backtrace_new(
    result: Option<&mut MaybeUninit<Box<jh_backtrace>>>,
) -> Option<Box<jh_error>> {
    create(result, || Ok(jh_backtrace::new(&jit_host::backtrace())))
}

/// The frame at a position, or NULL past the last. It lives as long as the backtrace.
#[unsafe(no_mangle)]
pub extern "C" fn jh_backtrace_frame(backtrace: Option<&jh_backtrace>, index: usize) -> Option<&jh_frame> {
    Some(&backtrace?.0.get(index)?.0)
}

/// Frees what `jh_backtrace_new` has given.
#[unsafe(no_mangle)]
pub extern "C" fn jh_backtrace_free(backtrace: Option<Box<jh_backtrace>>) {
    free(backtrace);
}

/// The IR that the back end is given.
pub const JH_LISTING_IR: u32 = 0;
/// The machine instructions.
pub const JH_LISTING_MACHINE_CODE: u32 = 1;
/// A line for each loop: whether it was vectorized, and if not, why not.
pub const JH_LISTING_LOOPS: u32 = 2;

/// Shows a function of a unit, or with `unit` NULL of the program, as a tier compiles it. `part` is one of the
/// `JH_LISTING_` constants. Free the text with `jh_dispose_message`.
#[unsafe(no_mangle)]
pub extern "C" fn jh_listing(
    host: Option<&jh_host>,
    unit: Option<&jh_unit>,
    name: Text,
    tier: u32,
    part: u32,
    result: Option<&mut MaybeUninit<*mut c_char>>,
) -> Option<Box<jh_error>> {
    type Part = fn(jit_host::Listing) -> String;
    let parts: [(_, Part); _] = [
        (JH_LISTING_IR, |listing| listing.ir),
        (JH_LISTING_MACHINE_CODE, |listing| listing.machine_code),
        (JH_LISTING_LOOPS, |listing| listing.loops.iter().map(|remark| format!("{remark}\n")).collect()),
    ];
    produce(result, || {
        let part = choose(&parts, part, "part of a listing")?;
        Ok(message(&part(host_of(host)?.listing(symbol_in(unit, &name)?, tier_of(tier)?)?)))
    })
}

/// Fails with a line for each problem, if there is any.
fn refuse(problems: Vec<Problem>) -> Result {
    let Some(first) = problems.first() else { return Ok(()) };
    let lines: Vec<_> =
        problems.iter().map(|problem| format!("in @{}: {}", problem.symbol, problem.error)).collect();
    Err(Box::<jh_error>::from(first.error.clone()).saying(&lines.join("\n")))
}

/// Fails with `JH_ERROR_UNDEFINED` if the function `entry`, a constructor or a destructor can reach symbols that nothing
/// defines. The message has a line for each.
#[unsafe(no_mangle)]
pub extern "C" fn jh_check_defined(host: Option<&jh_host>, entry: Text) -> Option<Box<jh_error>> {
    guarded(|| refuse(host_of(host)?.undefined_symbols(entry.get("entry")?)?))
}

/// Fails with `JH_ERROR_UNSUPPORTED` if a module has constructs that cannot run here. The message has a line for each.
#[unsafe(no_mangle)]
pub extern "C" fn jh_check_supported(
    host: Option<&jh_host>,
    module: *const jh_module,
) -> Option<Box<jh_error>> {
    let find =
        |_: &_, module| jit_host::ir::verify::module(&module).map(|()| Problem::unsupported_in(&module))?;
    guarded(|| refuse(copy_for(host, module, find)?))
}

/// Copies the program, with every function's definition and every variable's first value.
#[unsafe(no_mangle)]
pub extern "C" fn jh_pristine_module(
    host: Option<&jh_host>,
    result: Option<&mut MaybeUninit<*mut jh_module>>,
) -> Option<Box<jh_error>> {
    produce(result, || open(host, |host| Ok(Content::Plain(host.pristine_module()?))))
}

/// Copies the program, with the body that each function runs now.
#[unsafe(no_mangle)]
pub extern "C" fn jh_current_module(
    host: Option<&jh_host>,
    result: Option<&mut MaybeUninit<*mut jh_module>>,
) -> Option<Box<jh_error>> {
    produce(result, || open(host, |host| Ok(Content::Plain(host.current_module()?))))
}
