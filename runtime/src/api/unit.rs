//! Units that have a namespace of their own, and are unloaded by dropping them.

use jit_host_ir::Unit;

use super::{DynamicFunction, Host, Signature, TypedFunction};
use crate::code::Tier;
use crate::operations::{lifecycle, unload};
use crate::process::error::{Error, Result};
use crate::program::SymbolName;

/// A loaded module whose definitions only this handle can name. It may call whatever the program has.
///
/// Dropping it runs its destructors, and frees its code, data and names. Calls under way keep its memory
/// until they end, and later calls through its handles fail with [`Error::Unloaded`]. Raw pointers into it are
/// the embedder's duty. If other IR still refers to it, it goes when the last such IR does, but its destructors
/// [wait](Host::finish_unloading). In a [sealed](crate::Config::sealed) host, its memory also waits for its handles.
///
/// ```
/// use jit_host::{Error, Host, ir::Module};
///
/// let host = Host::new()?;
/// let unit = host.load_unit(Module::parse(host.types(), "define i32 @answer() { ret i32 42 }")?)?;
/// let answer = unit.function::<fn() -> i32>("answer")?;
/// assert_eq!(unsafe { answer.call() }?, 42);
///
/// drop(unit);
/// assert!(matches!(unsafe { answer.call() }, Err(Error::Unloaded)));
/// # Ok::<(), Error>(())
/// ```
#[derive(Debug)]
pub struct LoadedUnit {
    host: Host,
    unit: Unit,
    is_loaded: bool,
}

impl LoadedUnit {
    pub(super) fn new(host: Host, unit: Unit) -> Self {
        Self { host, unit, is_loaded: true }
    }

    /// The host that has it.
    pub fn host(&self) -> &Host {
        &self.host
    }

    /// The name of one of its symbols, for any method of a host or a working module that takes one.
    pub fn symbol(&self, name: &str) -> SymbolName {
        SymbolName { unit: Some(self.unit), name: name.into() }
    }

    /// A handle to one of its functions.
    pub fn function<S: Signature>(&self, name: &str) -> Result<TypedFunction<S>> {
        self.host.function(self.symbol(name))
    }

    /// A handle to one of its functions whose signature is known only at run time.
    pub fn dynamic_function(&self, name: &str) -> Result<DynamicFunction> {
        self.host.dynamic_function(self.symbol(name))
    }

    /// The [address](Host::address) of one of its functions or variables, which is valid until it is dropped.
    pub fn address(&self, name: &str) -> Result<*mut u8> {
        self.host.address(self.symbol(name))
    }

    /// Compiles all its functions now, as [`Host::compile`] does.
    pub fn compile_all(&self, tier: Tier) -> Result<()> {
        self.host.compile_unit(Some(self.unit), tier)
    }

    /// [Seals](Host::seal) all its functions. It can still be unloaded. Do it before they are optimized.
    pub fn seal(&self) -> Result<()> {
        self.host.core().commit(&[], |change| change.seal_unit(self.unit))
    }

    /// Runs its constructors, once.
    ///
    /// # Safety
    ///
    /// This runs its code. The caller vouches for its destructors too, in whatever version they have when it is dropped.
    pub unsafe fn run_constructors(&self) -> Result<()> {
        // SAFETY: the caller vouches for the code.
        unsafe { lifecycle::construct(self.host.core(), Some(self.unit), lifecycle::process_arguments()) }
    }

    /// Unloads it now. While other IR refers to it, this fails with [`Error::InUse`] and it stays loaded.
    pub fn unload(&mut self) -> Result<(), Error> {
        unload::now(self.host.core(), self.unit)?;
        self.is_loaded = false;
        Ok(())
    }
}

impl Drop for LoadedUnit {
    fn drop(&mut self) {
        if self.is_loaded {
            unload::eventually(self.host.core(), self.unit);
        }
    }
}
