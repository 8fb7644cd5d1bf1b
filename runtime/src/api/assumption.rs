//! Facts that an embedder lets code take for granted, until further notice.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Release};

use jit_host_ir::{Body, Builder, Constant, Module, SymbolId, Type, Value};

use super::{Host, LoadedUnit};
use crate::operations::WorkingModule;
use crate::process::error::{Error, Result};

/// An assumption is a function that returns whether it holds, so that invalidating it is a redefinition.
const FUNCTION: &str = "assumption";

/// Something that holds until it is [invalidated](Self::invalidate), such as "nobody has overridden `+`".
///
/// Code [tests](WorkingModule::holds) it, and has a path for either answer. While it holds, optimized code has neither
/// the test nor the other path. Clones are handles to the same assumption. Once the last is dropped, it keeps its answer.
///
/// ```
/// use jit_host::{Host, ir::Type};
///
/// let host = Host::new()?;
/// let (is_default, mut working) = (host.assumption()?, host.working_module());
/// let limit = working.try_define("limit", Type::I64, &[], |build, working| {
///     let (holds, usual, other) = (working.holds(build, &is_default)?, build.int(Type::I64, 10), build.int(Type::I64, 0));
///     let result = build.select(holds, usual, other);
///     build.ret(result);
///     Ok::<_, jit_host::Error>(())
/// })?;
/// working.publish(&[limit])?;
///
/// let limit = host.function::<fn() -> i64>("limit")?;
/// assert_eq!(unsafe { limit.call() }?, 10);
/// is_default.invalidate()?;
/// assert_eq!(unsafe { limit.call() }?, 0);
/// # Ok::<(), jit_host::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Assumption(Arc<Inner>);

#[derive(Debug)]
struct Inner {
    unit: LoadedUnit,
    is_invalid: AtomicBool,
}

impl Host {
    /// Makes an assumption, which holds for now. A sealed host has none, since its code cannot change.
    pub fn assumption(&self) -> Result<Assumption> {
        if self.core().engine.settings.sealed {
            return Err(Error::refused(&FUNCTION.into(), "a sealed host cannot invalidate it"));
        }
        let mut module = Module::new(self.types(), FUNCTION);
        let function = module.declare_function(FUNCTION, self.types().function(Type::I1, []))?;
        answer(&mut module, function, true)?;
        Ok(Assumption(Arc::new(Inner { unit: self.load_unit(module)?, is_invalid: AtomicBool::new(false) })))
    }
}

impl Assumption {
    /// Has no call of [`Self::invalidate`] finished yet?
    pub fn holds(&self) -> bool {
        !self.0.is_invalid.load(Acquire)
    }

    /// Makes it false for good, in one commit: every test that happens after this returns sees that, in any tier, and in
    /// calls that are under way. Any thread may do it, also from a host function. Doing it again changes nothing.
    pub fn invalidate(&self) -> Result<()> {
        let (host, name) = (self.0.unit.host(), self.0.unit.symbol(FUNCTION));
        while self.holds() {
            let mut working = host.working_module();
            let function = working.check_out(name.clone())?;
            answer(&mut working, function, false)?;
            match working.publish(&[function]) {
                // Another thread has been quicker.
                Err(Error::Stale(_)) => continue,
                outcome => outcome?,
            }
            self.0.is_invalid.store(true, Release);
        }
        Ok(())
    }
}

impl WorkingModule {
    /// Builds a test of an assumption of this module's host, which gives an `i1`.
    pub fn holds(&mut self, build: &mut Builder<'_>, assumption: &Assumption) -> Result<Value> {
        if !self.belongs_to(assumption.0.unit.host().core()) {
            return Err(Error::refused(&FUNCTION.into(), "it belongs to another host"));
        }
        let function = self.import(assumption.0.unit.symbol(FUNCTION))?;
        self.assumptions.push(Arc::clone(&assumption.0) as _);
        Ok(build.call(self, function, &[]))
    }
}

fn answer(module: &mut Module, function: SymbolId, holds: bool) -> Result<()> {
    let mut body = Body::new([]);
    let mut build = Builder::new(module.types(), &mut body);
    let holds = build.constant(Constant::bool(holds));
    build.ret(holds);
    Ok(module.set_body(function, body)?)
}
