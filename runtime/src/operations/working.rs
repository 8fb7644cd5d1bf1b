//! Working modules: where one thread builds and changes code for a host.

use std::any::Any;
use std::ops::{Deref, DerefMut};
use std::sync::Arc;

use jit_host_ir::{Body, Builder, Module, Name, SymbolId, Type, Types, Value, verify};
use jit_host_optimizers::Pipeline;
use jit_host_optimizers::exits::Daring;
use jit_host_optimizers::passes::LoopRemark;
use rustc_hash::FxHashMap;

use super::checkout::Callees;
use super::{Change, Core, Hold, Prepared, prepared};
use crate::code::{Revision, screen};
use crate::process::error::{Error, Result};
use crate::program::{Fact, Lifecycle, NextVersion, Pin, Read, SymbolName};

/// Which of a function's bodies to check out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Version {
    /// Its definition, as it was loaded or last redefined.
    Pristine,
    /// Its definition in SSA form, with each block's [frequency](jit_host_ir::Body::frequency) if it has run in
    /// the baseline tier.
    Profiled,
    /// What it runs now: its optimized body, or else its definition.
    Current,
}

/// A module of one thread's own, which shares the host's types. Nothing done to it affects the running
/// program until it is published.
///
/// It dereferences to a plain [`Module`]. It also remembers the version of each body that was checked out,
/// and a publication is refused as [stale](Error::Stale) if any of those has been redefined since, or if a
/// function that was declared here from the program has changed its signature or gone.
///
/// ```
/// use jit_host::{Host, ir::Type};
///
/// let host = Host::new()?;
/// let mut working = host.working_module();
/// let triple = working.define("triple", Type::I64, &[Type::I64], |build, _| {
///     let (x, three) = (build.param(0), build.int(Type::I64, 3));
///     let product = build.mul(x, three);
///     build.ret(product);
/// })?;
/// working.publish(&[triple])?;
/// assert_eq!(unsafe { host.function::<fn(i64) -> i64>("triple")?.call(14) }?, 42);
/// # Ok::<(), jit_host::Error>(())
/// ```
pub struct WorkingModule {
    pub(super) core: Hold,
    pub(super) module: Module,
    /// What the work here takes for granted.
    pub(super) reads: Vec<Read>,
    /// The declarations that were copied here, each with what calls and passes rely on.
    pub(super) imports: Vec<(SymbolId, Read)>,
    pub(super) pins: Pins,
    /// The assumptions that were tested here, which must last until that is published.
    pub(crate) assumptions: Vec<Arc<dyn Any + Send + Sync>>,
    /// The handles whose types the module has been made to keep.
    pub(super) kept_types: Vec<Types>,
    /// The functions here that continue a loop, each with the program's function and the loop's entry.
    pub(super) continuations: FxHashMap<SymbolId, (SymbolId, usize)>,
    /// What the passes last made of each function's loops.
    pub(super) loops: FxHashMap<SymbolId, Vec<LoopRemark>>,
    pub(super) callees: Callees,
    /// The functions here that count on being withdrawn in time, and how much they leave out.
    pub(super) speculative: FxHashMap<SymbolId, Daring>,
    /// The constructors and destructors that an adopted module came with.
    pub(super) hooks: Option<Box<Lifecycle>>,
    /// That of the function that the passes are working on, which its callees share.
    pub(super) daring: Option<Daring>,
    pub(super) generating: Option<Generating>,
    /// What it was at first, if it is being reloaded and changes a binding.
    pub(super) next_version: Option<Arc<NextVersion>>,
    pub(crate) is_builtin: bool,
    /// Whether the host waits for its thread when it ends.
    pub(crate) is_in_background: bool,
}

/// The function that a generator was asked for. A definition that another thread gives it meanwhile must stay.
pub(super) struct Generating {
    pub(super) function: Name,
    /// The revisions that the generator itself has prepared.
    pub(super) own_revisions: Vec<Revision>,
}

/// Keeps the helpers and imports that are declared in a working module.
pub(super) struct Pins(Hold, pub(super) Vec<Pin>);

impl Drop for Pins {
    fn drop(&mut self) {
        self.0.unpin(std::mem::take(&mut self.1));
    }
}

impl WorkingModule {
    pub(crate) fn new(core: &Hold) -> Self {
        Self::around(core, Module::new(&core.types.scoped(), "working module"))
    }

    fn around(core: &Hold, module: Module) -> Self {
        Self {
            core: Arc::clone(core),
            module,
            reads: Vec::new(),
            imports: Vec::new(),
            pins: Pins(Arc::clone(core), Vec::new()),
            assumptions: Vec::new(),
            kept_types: Vec::new(),
            continuations: FxHashMap::default(),
            loops: FxHashMap::default(),
            callees: Callees::default(),
            speculative: FxHashMap::default(),
            hooks: None,
            daring: None,
            generating: None,
            next_version: None,
            is_builtin: false,
            is_in_background: false,
        }
    }

    pub(crate) fn adopt(core: &Hold, mut module: Module) -> Result<Self> {
        core.admit(&mut module)?;
        // Revisions mean something only to the host that gave them out.
        super::snapshot::settle_guards(&mut module, |_, _| false)?;
        let hooks = Lifecycle::of(&module);
        let has_hooks = hooks.functions().next().is_some();
        Ok(Self { hooks: has_hooks.then(|| Box::new(hooks)), ..Self::around(core, module) })
    }

    /// The module for a generator that is asked for this function.
    pub(crate) fn for_generating(core: &Hold, function: &Name) -> Self {
        let generating = Generating { function: function.clone(), own_revisions: Vec::new() };
        Self { generating: Some(generating), ..Self::new(core) }
    }

    /// Empties it, and forgets what it has read.
    pub fn clear(&mut self) {
        let (is_builtin, is_in_background) = (self.is_builtin, self.is_in_background);
        *self = Self {
            is_builtin,
            is_in_background,
            generating: self.generating.take(),
            ..Self::new(&self.core)
        };
    }

    /// Builds an external function, or a new body for one that this module has already.
    pub fn define(
        &mut self,
        name: &str,
        result: Type,
        params: &[Type],
        build: impl FnOnce(&mut Builder<'_>, &mut Self),
    ) -> Result<SymbolId> {
        self.try_define(name, result, params, |builder, working| {
            build(builder, working);
            Ok(())
        })
    }

    /// Like [`Self::define`], for building that can fail. The function then gets no new body.
    pub fn try_define<E: From<Error>>(
        &mut self,
        name: &str,
        result: Type,
        params: &[Type],
        build: impl FnOnce(&mut Builder<'_>, &mut Self) -> Result<(), E>,
    ) -> Result<SymbolId, E> {
        let types = self.module.types().clone();
        let function =
            self.module.declare_function(name, types.function(result, params)).map_err(Error::Ir)?;
        let mut body = Body::for_building(params);
        build(&mut Builder::new(&types, &mut body), self)?;
        self.module.set_body(function, body).map_err(Error::Ir)?;
        self.speculative.remove(&function);
        Ok(function)
    }

    /// Builds a call by name, of an external function of this module or else of one of the program's.
    pub fn call(&mut self, build: &mut Builder<'_>, name: &str, arguments: &[Value]) -> Result<Value> {
        let callee = self.module.lookup(None, name).map_or_else(|| self.import(name), Ok)?;
        Ok(build.call(&self.module, callee, arguments))
    }

    /// Declares one of the program's symbols here, so that code can refer to it.
    pub fn import(&mut self, name: impl Into<SymbolName>) -> Result<SymbolId> {
        let name = name.into();
        Arc::clone(&self.core).read(|program| self.declare(program, program.find(&name)?))
    }

    /// Copies a function's pristine body here. What it refers to is only declared, and each alias gives way to
    /// its target.
    pub fn check_out(&mut self, name: impl Into<SymbolName>) -> Result<SymbolId> {
        self.check_out_version(name, Version::Pristine)
    }

    /// Copies one of a function's bodies here.
    pub fn check_out_version(&mut self, name: impl Into<SymbolName>, version: Version) -> Result<SymbolId> {
        let name = name.into();
        loop {
            let definition = self.core.read(|program| program.function(program.find(&name)?).cloned())?;
            match self.check_out_definition(&definition, version) {
                Err(Error::Stale(_)) => {}
                outcome => return outcome,
            }
        }
    }

    /// Runs the built-in passes over a function here. They check out its callees as they see fit.
    pub fn optimize(&mut self, function: SymbolId) -> Result<()> {
        self.run_passes(function, &Pipeline::default())
    }

    /// Runs some passes over a function here.
    pub fn run_passes(&mut self, function: SymbolId, passes: &Pipeline) -> Result<()> {
        let _span = tracing::info_span!("passes").entered();
        let _state = jit_host_backend::ThreadState::set_aside();
        if !self.is_builtin {
            verify::symbol(&self.module, function)?;
            let body = self.module.body(function)?;
            screen(&self.module[function], Some(body))?;
        }
        let mut body = self.body_for_passes(function)?;
        passes.run(self, function, &mut body);
        Ok(self.module.set_body(function, body)?)
    }

    /// Gets ready to run passes over a function, and copies its body.
    pub(super) fn body_for_passes(&mut self, function: SymbolId) -> Result<Body> {
        let mut body = Body::clone(self.module.body(function)?);
        if !self.is_builtin {
            self.settle_foreign_guards(&mut body);
        }
        self.daring = self.speculative.get(&function).copied();
        Ok(body)
    }

    /// Publishes these functions as the new definitions of those with their names, or as new functions.
    ///
    /// They take effect as one group, and whatever they need and the program lacks comes along. If the work
    /// is stale, the module is [cleared](Self::clear), ready for another try.
    pub fn publish(&mut self, symbols: &[SymbolId]) -> Result<()> {
        prepared::at_once(self, Change::Redefinition, symbols)
    }

    /// Publishes these checked-out functions as faster code with the same meaning. Their definitions stay.
    pub fn publish_optimized(&mut self, functions: &[SymbolId]) -> Result<()> {
        prepared::at_once(self, Change::Optimization, functions)
    }

    /// Does all the slow work of a publication, with no lock held, and leaves only its commit.
    pub fn prepare(&mut self, change: Change, symbols: &[SymbolId]) -> Result<Prepared> {
        Prepared::new(self, change, symbols)
    }

    pub(crate) fn belongs_to(&self, core: &Core) -> bool {
        std::ptr::eq(&self.core.engine, &core.engine)
    }

    /// What the module rests on as it is now. A declaration that has become a definition is its own affair.
    pub(super) fn premises(&self) -> Vec<Read> {
        let is_declared = |id| self.module.get(id).is_some_and(|symbol| !symbol.is_defined());
        let imports = self.imports.iter().filter(|&&(id, _)| is_declared(id)).map(|(_, read)| read);
        self.reads.iter().chain(imports).cloned().collect()
    }

    pub(super) fn has_read(&self, function: SymbolId) -> bool {
        self.reads.iter().any(|read| read.fact == Fact::Definition(function))
    }

    pub(super) fn note_read(&mut self, read: Read) {
        match self
            .reads
            .iter_mut()
            .find(|old| old.fact == read.fact && [old.seen, old.successor].contains(&read.seen))
        {
            Some(old) => *old = read,
            None => self.reads.push(read),
        }
    }

    /// Notes that the module has prepared a revision of a function. If that follows its own last publication, the
    /// module has come to rest on that.
    pub(super) fn note_successor(
        &mut self,
        function: SymbolId,
        replaces: Option<Revision>,
        revision: Revision,
    ) {
        for read in self.reads.iter_mut().filter(|read| read.fact == Fact::Definition(function)) {
            if read.successor == replaces && replaces.is_some() {
                read.seen = replaces;
            }
            read.successor = Some(revision);
        }
        if let Some(asked) = &mut self.generating {
            asked.own_revisions.push(revision);
        }
    }
}

impl Deref for WorkingModule {
    type Target = Module;

    fn deref(&self) -> &Module {
        &self.module
    }
}

impl DerefMut for WorkingModule {
    fn deref_mut(&mut self) -> &mut Module {
        &mut self.module
    }
}
