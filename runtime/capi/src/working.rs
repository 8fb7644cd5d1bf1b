//! Working modules, which know the program: checking out, optimizing, publishing, and assumptions.

use std::ffi::c_void;
use std::mem::MaybeUninit;

use jit_host::ir::{Block, Body, Op, SymbolId, Type};
use jit_host::optimizers::Pipeline;
use jit_host::{Assumption, Change, Error, Version, WorkingModule};

use crate::arguments::choose;
use crate::builder::{jh_basic_block_ref, jh_value_ref};
use crate::callbacks::outcome;
use crate::items::Item;
use crate::module::{copy_for, open};
use crate::unit::symbol_in;
use crate::workshop::{Content, MODULES, Workshop};
use crate::{Result, Text, array, create, free, given, guarded, host_of, produce};
use crate::{jh_error, jh_host, jh_module, jh_prepared, jh_unit};

/// A function's definition, as it was loaded or last redefined.
pub const JH_VERSION_PRISTINE: u32 = 0;
/// Its definition in SSA form, with what its baseline code has counted.
pub const JH_VERSION_PROFILED: u32 = 1;
/// What it runs now: its optimized body, or else its definition.
pub const JH_VERSION_CURRENT: u32 = 2;

/// Does work that may run callbacks, on a module as it has been built so far.
pub(crate) fn work_in<T>(
    module: *const jh_module,
    work: impl FnOnce(&mut Workshop) -> Result<T>,
) -> Result<T> {
    MODULES.away_with(Workshop::key_of(module)?, |shop| shop.settle().and_then(|()| work(shop)))
}

impl Workshop {
    pub(crate) fn publish(&mut self, change: Change, functions: &[SymbolId]) -> Result {
        let outcome = match change {
            Change::Redefinition => self.working()?.publish(functions),
            Change::Optimization => self.working()?.publish_optimized(functions),
        };
        if let Err(Error::Stale(_)) = outcome {
            self.forget_all();
        }
        Ok(outcome?)
    }

    /// Names a function that has just been given a new body.
    fn name_renewed(&mut self, function: SymbolId) -> Result<jh_value_ref> {
        self.forget_body(function);
        self.name_symbol(function)
    }

    /// # Safety
    ///
    /// The pointer must lead to this many values.
    unsafe fn symbols(&self, values: *const jh_value_ref, count: usize) -> Result<Vec<SymbolId>> {
        // SAFETY: the caller promises it.
        unsafe { array(values, count, "functions") }?.iter().map(|&value| self.symbol(value)).collect()
    }
}

/// Makes an empty working module. That is a module which can refer to the program's symbols and copy its functions.
/// Its publication fails with `JH_ERROR_STALE` if one of those has changed meanwhile.
#[unsafe(no_mangle)]
pub extern "C" fn jh_working_module(
    host: Option<&jh_host>,
    result: Option<&mut MaybeUninit<*mut jh_module>>,
) -> Option<Box<jh_error>> {
    produce(result, || open(host, |host| Ok(Content::Working(host.working_module()))))
}

/// Makes a working module of a copy of any module.
#[unsafe(no_mangle)]
pub extern "C" fn jh_adopt(
    host: Option<&jh_host>,
    module: *const jh_module,
    result: Option<&mut MaybeUninit<*mut jh_module>>,
) -> Option<Box<jh_error>> {
    produce(result, || open(host, |_| copy_for(host, module, jit_host::Host::adopt).map(Content::Working)))
}

/// Empties a working module, which forgets what it has read and any misuse. Its values and blocks become stale.
#[unsafe(no_mangle)]
pub extern "C" fn jh_clear(working: *mut jh_module) -> Option<Box<jh_error>> {
    guarded(|| {
        MODULES.with(Workshop::key_of(working)?, |shop| {
            shop.working()?.clear();
            shop.forget_all();
            Ok(())
        })
    })
}

/// Declares a symbol of a unit, or with `unit` NULL of the program, in a working module.
#[unsafe(no_mangle)]
pub extern "C" fn jh_import(
    working: *mut jh_module,
    unit: Option<&jh_unit>,
    name: Text,
    result: Option<&mut MaybeUninit<jh_value_ref>>,
) -> Option<Box<jh_error>> {
    produce(result, || {
        MODULES.with(Workshop::key_of(working)?, |shop| {
            let symbol = shop.working()?.import(symbol_in(unit, &name)?)?;
            shop.name_symbol(symbol)
        })
    })
}

/// Copies a function of a unit, or with `unit` NULL of the program, into a working module. `version` is one of the
/// `JH_VERSION_` constants. What the function refers to is only declared.
#[unsafe(no_mangle)]
pub extern "C" fn jh_check_out(
    working: *mut jh_module,
    unit: Option<&jh_unit>,
    name: Text,
    version: u32,
    result: Option<&mut MaybeUninit<jh_value_ref>>,
) -> Option<Box<jh_error>> {
    let versions = [
        (JH_VERSION_PRISTINE, Version::Pristine),
        (JH_VERSION_PROFILED, Version::Profiled),
        (JH_VERSION_CURRENT, Version::Current),
    ];
    produce(result, || {
        let (name, version) = (symbol_in(unit, &name)?, choose(&versions, version, "version")?);
        work_in(working, |shop| {
            let function = shop.working()?.check_out_version(name, version)?;
            shop.name_renewed(function)
        })
    })
}

/// Copies the hot code into the working module that `optimize` of `jh_options` was given. For a loop, that is a new function
/// which finishes the running call. `with_exits` leaves out the paths that never ran, and allows `jh_build_exit_unless`.
/// Such code can only be published as an optimization, and each of its values must keep its meaning.
#[unsafe(no_mangle)]
pub extern "C" fn jh_check_out_hot(
    working: *mut jh_module,
    with_exits: bool,
    result: Option<&mut MaybeUninit<jh_value_ref>>,
) -> Option<Box<jh_error>> {
    produce(result, || {
        work_in(working, |shop| {
            let (working, Some(hot)) = shop.content.working()? else {
                return Err(jh_error::argument("only an optimizer's working module has hot code"));
            };
            let function =
                if with_exits { working.check_out_with_exits(hot) } else { working.check_out_hot(hot) }?;
            shop.name_renewed(function)
        })
    })
}

/// Gives a function of a working module a better body. The handles into the old one become stale.
fn improve(
    working: *mut jh_module,
    function: jh_value_ref,
    run: impl FnOnce(&mut WorkingModule, SymbolId, u32) -> jit_host::Result<()>,
) -> Result {
    work_in(working, |shop| {
        let (function, host) = (shop.symbol(function)?, shop.host);
        run(shop.working()?, function, host)?;
        shop.name_renewed(function).map(drop)
    })
}

/// Runs the built-in passes over a function of a working module. Its blocks and instructions become stale.
#[unsafe(no_mangle)]
pub extern "C" fn jh_optimize(working: *mut jh_module, function: jh_value_ref) -> Option<Box<jh_error>> {
    guarded(|| improve(working, function, |working, function, _| working.optimize(function)))
}

/// The same with passes of your choice, such as "promote,dead-code".
#[unsafe(no_mangle)]
pub extern "C" fn jh_run_passes(
    working: *mut jh_module,
    function: jh_value_ref,
    passes: Text,
) -> Option<Box<jh_error>> {
    guarded(|| {
        let passes = passes
            .get("passes")?
            .parse::<Pipeline>()
            .map_err(|error| jh_error::argument(error.to_string()))?;
        improve(working, function, |working, function, _| working.run_passes(function, &passes))
    })
}

/// Like `jh_optimize`, but `rewrite` first gets the entry block of the function's body, and then that of each callee before
/// it is considered for inlining. It must keep their meaning. Each call has a module handle of its own, which lasts for
/// that call. It returns NULL, or an error that this takes over and fails with.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jh_optimize_with(
    working: *mut jh_module,
    function: jh_value_ref,
    rewrite: Option<
        unsafe extern "C" fn(
            context: *mut c_void,
            working: *mut jh_module,
            entry: jh_basic_block_ref,
        ) -> Option<Box<jh_error>>,
    >,
    context: *mut c_void,
) -> Option<Box<jh_error>> {
    guarded(|| {
        let rewrite = given(rewrite, "rewrite")?;
        // SAFETY: the caller vouches for its callback.
        let rewrite = |working, entry| outcome(unsafe { rewrite(context, working, entry) });
        improve(working, function, |working, function, host| {
            working.optimize_with(function, |working, body| Ok(offer(working, host, body, rewrite)?))
        })
    })
}

/// Lets C change a body that belongs to no function of the module.
fn offer(
    working: &mut WorkingModule,
    host: u32,
    body: &mut Body,
    rewrite: impl FnOnce(*mut jh_module, jh_basic_block_ref) -> Result,
) -> Result {
    let returned =
        body.all_insts().find(|&inst| body[inst].op == Op::Ret).and_then(|ret| body.operands(ret).first());
    let ty =
        working.types().function(returned.map_or(Type::VOID, |&value| body.type_of(value)), body.params());
    Workshop::lend((working, None), host, |module| {
        let (draft, entry) = work_in(module, |shop| {
            let draft = shop.add_draft(None, ty, body.clone(), true);
            Ok((draft, shop.name(Item::Local(draft, Block::ENTRY.into()))?))
        })?;
        rewrite(module, entry)?;
        work_in(module, |shop| shop.draft(draft).map(|draft| std::mem::swap(body, &mut draft.body)))
    })
}

/// # Safety
///
/// The pointer must lead to this many values.
unsafe fn publish(
    working: *mut jh_module,
    change: Change,
    (first, count): (*const jh_value_ref, usize),
) -> Option<Box<jh_error>> {
    guarded(|| {
        work_in(working, |shop| {
            // SAFETY: the caller promises it.
            let functions = unsafe { shop.symbols(first, count) }?;
            shop.publish(change, &functions)
        })
    })
}

/// Publishes these functions or variables of a working module as one group. Whatever they need and the program lacks comes
/// along. If the work is stale, the module is emptied.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jh_publish_functions(
    working: *mut jh_module,
    functions: *const jh_value_ref,
    count: usize,
) -> Option<Box<jh_error>> {
    // SAFETY: the caller passes this many functions.
    unsafe { publish(working, Change::Redefinition, (functions, count)) }
}

/// The same for functions that were checked out, as faster code with the same meaning. Their definitions stay.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jh_publish_optimized(
    working: *mut jh_module,
    functions: *const jh_value_ref,
    count: usize,
) -> Option<Box<jh_error>> {
    // SAFETY: the caller passes this many functions.
    unsafe { publish(working, Change::Optimization, (functions, count)) }
}

/// Does all the slow work of either of those, and leaves only `jh_commit`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jh_prepare_functions(
    working: *mut jh_module,
    functions: *const jh_value_ref,
    count: usize,
    is_optimization: bool,
    result: Option<&mut MaybeUninit<Box<jh_prepared>>>,
) -> Option<Box<jh_error>> {
    create(result, || {
        work_in(working, |shop| {
            // SAFETY: the caller passes this many functions.
            let functions = unsafe { shop.symbols(functions, count) }?;
            let change = if is_optimization { Change::Optimization } else { Change::Redefinition };
            Ok(jh_prepared(shop.working()?.prepare(change, &functions)?))
        })
    })
}

/// Something that holds until it is invalidated, such as "nobody has overridden `+`". Code tests it with
/// `jh_build_holds`. While it holds, optimized code has neither the test nor the other path.
pub struct jh_assumption(pub(crate) Assumption);

/// Makes an assumption, which holds for now. A sealed host has none.
#[unsafe(no_mangle)]
pub extern "C" fn jh_assumption_new(
    host: Option<&jh_host>,
    result: Option<&mut MaybeUninit<Box<jh_assumption>>>,
) -> Option<Box<jh_error>> {
    create(result, || Ok(jh_assumption(host_of(host)?.assumption()?)))
}

/// Has it not been invalidated yet? NULL does not hold.
#[unsafe(no_mangle)]
pub extern "C" fn jh_assumption_holds(assumption: Option<&jh_assumption>) -> bool {
    assumption.is_some_and(|assumption| assumption.0.holds())
}

/// Makes it false for good. Every test that happens after this sees that, also in calls that are under way.
#[unsafe(no_mangle)]
pub extern "C" fn jh_assumption_invalidate(assumption: Option<&jh_assumption>) -> Option<Box<jh_error>> {
    guarded(|| Ok(given(assumption, "assumption")?.0.invalidate()?))
}

/// Frees an assumption. Code that tests it keeps the answer that it has.
#[unsafe(no_mangle)]
pub extern "C" fn jh_assumption_free(assumption: Option<Box<jh_assumption>>) {
    free(assumption);
}
