//! Working modules: where one thread builds and changes code for a host.

use std::ops::{Deref, DerefMut};
use std::sync::Arc;

use jit_host_backend::VectorUnit;
use jit_host_ir::mover::{DeclareOnly, Materializer, Mover, Reference, Resolution};
use jit_host_ir::{
    Attributes, Body, Builder, Constant, Function, Known, Linkage, Module, Symbol, SymbolId, SymbolKind,
    Type, Value, verify,
};
use jit_host_optimizers::passes::{LoopRemark, PROCESSOR_ATTRIBUTES};
use jit_host_optimizers::{Definition, Pipeline, Target};
use rustc_hash::FxHashMap;

use crate::host::Hold;
use crate::premises::Premises;
use crate::program::linker::Resolver;
use crate::program::staging::stale;
use crate::program::{Entry, Place, Program, load};
use crate::tiering::{Job, Profile};
use crate::{Change, Error, Hot, Prepared, Result, SymbolName, compile, fork, publish};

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
    pub(crate) host: Hold,
    pub(crate) module: Module,
    pub(crate) premises: Premises,
    /// The functions here that continue a loop, with that loop.
    pub(crate) continuations: FxHashMap<SymbolId, (Arc<Profile>, usize)>,
    /// What the passes last made of each function's loops.
    pub(crate) loops: FxHashMap<SymbolId, Vec<LoopRemark>>,
    /// The callees that the passes have asked for.
    callees: FxHashMap<SymbolId, Option<(Function, Definition)>>,
    pub(crate) is_builtin: bool,
    pub(crate) generating: Option<Generating>,
}

/// The function that a generator was asked for. A definition that another thread gives it meanwhile must stay.
pub(crate) struct Generating {
    pub(crate) function: SymbolId,
    /// The versions that the generator itself has prepared.
    pub(crate) own_versions: Vec<u64>,
}

/// Names a symbol under the lock that it is then read under, since handles are reused after an unload.
trait Find: FnOnce(&Program) -> Result<SymbolId> {}
impl<F: FnOnce(&Program) -> Result<SymbolId>> Find for F {}

impl WorkingModule {
    pub(crate) fn new(host: &Hold) -> Self {
        Self {
            host: Arc::clone(host),
            module: Module::new(&host.types, "working module"),
            premises: Premises::default(),
            continuations: FxHashMap::default(),
            loops: FxHashMap::default(),
            callees: FxHashMap::default(),
            is_builtin: false,
            generating: None,
        }
    }

    pub(crate) fn builtin(host: &Hold) -> Self {
        Self { is_builtin: true, ..Self::new(host) }
    }

    pub(crate) fn adopt(host: &Hold, mut module: Module) -> Result<Self> {
        load::admit(host, &mut module)?;
        // Versions mean something only to the host that gave them out.
        crate::snapshot::settle_guards(&mut module, |_, _| false)?;
        Ok(Self { module, ..Self::new(host) })
    }

    /// Empties it, and forgets what it has read.
    pub fn clear(&mut self) {
        *self =
            Self { is_builtin: self.is_builtin, generating: self.generating.take(), ..Self::new(&self.host) };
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
        let types = self.host.types.clone();
        let function =
            self.module.declare_function(name, types.function(result, params)).map_err(Error::Ir)?;
        let mut body = Body::new(params);
        build(&mut Builder::new(&types, &mut body), self)?;
        self.module.set_body(function, body).map_err(Error::Ir)?;
        Ok(function)
    }

    /// Builds a call by name, of an external function of this module or else of one of the program's.
    pub fn call(&mut self, build: &mut Builder<'_>, name: &str, arguments: &[Value]) -> Result<Value> {
        let callee = self.module.lookup(None, name).map_or_else(|| self.import(name), Ok)?;
        Ok(build.call(&self.module, callee, arguments))
    }

    /// Declares one of the program's symbols here, so that code can refer to it.
    pub fn import(&mut self, name: impl Into<SymbolName>) -> Result<SymbolId> {
        let host = Arc::clone(&self.host);
        let program = host.program();
        let id = program.unaliased(program.find(&name.into())?);
        self.declare(&program, id)
    }

    /// Copies a function's pristine body here. What it refers to is only declared, and each alias gives way to
    /// its target.
    pub fn check_out(&mut self, name: impl Into<SymbolName>) -> Result<SymbolId> {
        self.check_out_version(name, Version::Pristine)
    }

    /// Copies one of a function's bodies here.
    pub fn check_out_version(&mut self, name: impl Into<SymbolName>, version: Version) -> Result<SymbolId> {
        let name = name.into();
        self.check_out_found(|program| program.find(&name), version)
    }

    /// Copies hot code here, with its profile. For a loop, that is a new function which finishes the running
    /// call; [`Self::publish_optimized`] hands it to that call.
    pub fn check_out_hot(&mut self, hot: &Hot) -> Result<SymbolId> {
        let (_busy, host, profile) = (fork::postpone(), Arc::clone(&self.host), &hot.profile);
        let is_current = host.program().version(profile.symbol) == Some(profile.version);
        if !is_current {
            host.counters.here().stale_rejected.add(1);
            return Err(Error::Stale(profile.name.name.clone()));
        }
        let Job::Loop(site) = hot.job else {
            let fetched = self.fetch_derived(profile.symbol, profile.version, profile.specialized(&host))?;
            return self.take_definition(fetched);
        };
        let (ty, body) = profile.continuation(&host, site);
        let (_, moved) = self.fetch_derived(profile.symbol, profile.version, body)?;
        let (original, body) = compile::definition(&moved)?;
        // These say how its arithmetic rounds and where its result goes. The others are about a whole call.
        let kept = original.attributes.function().iter().filter(|attribute| {
            attribute.known() == Some(Known::StrictFp) || PROCESSOR_ATTRIBUTES.contains(&&*attribute.name)
        });
        let attributes = Attributes::new(kept.cloned().collect(), Default::default(), []);
        let body = Some(Arc::clone(body).into());
        let kind = SymbolKind::Function(Function { body, attributes, ..Function::new(ty) });
        let name = format!("{}.loop.{}", profile.name.name, self.module.len());
        let id = self
            .module
            .add(Symbol { linkage: Linkage::Internal, ..Symbol::new(name, self.module.unit(), kind) })?;
        self.continuations.insert(id, (Arc::clone(profile), site));
        Ok(id)
    }

    /// Runs the built-in passes over a function here. They check out its callees as they see fit.
    pub fn optimize(&mut self, function: SymbolId) -> Result<()> {
        self.run_passes(function, &Pipeline::default())
    }

    /// Runs some passes over a function here.
    pub fn run_passes(&mut self, function: SymbolId, passes: &Pipeline) -> Result<()> {
        let (_busy, _span) = (fork::postpone(), tracing::info_span!("passes").entered());
        let _state = jit_host_backend::ThreadState::set_aside();
        if !self.is_builtin {
            verify::symbol(&self.module, function)?;
            let body = self.module.body(function)?;
            compile::screen(self.types(), &self.module[function], Some(body))?;
        }
        let mut body = Body::clone(self.module.body(function)?);
        passes.run(self, function, &mut body);
        Ok(self.module.set_body(function, body)?)
    }

    /// Publishes these functions as the new definitions of those with their names, or as new functions.
    ///
    /// They take effect as one group, and whatever they need and the program lacks comes along. If the work
    /// is stale, the module is [cleared](Self::clear), ready for another try.
    pub fn publish(&mut self, symbols: &[SymbolId]) -> Result<()> {
        publish::at_once(self, Change::Redefinition, symbols)
    }

    /// Publishes these checked-out functions as faster code with the same meaning. Their definitions stay.
    pub fn publish_optimized(&mut self, functions: &[SymbolId]) -> Result<()> {
        publish::at_once(self, Change::Optimization, functions)
    }

    /// Does all the slow work of a publication, with no lock held, and leaves only its commit.
    pub fn prepare(&mut self, change: Change, symbols: &[SymbolId]) -> Result<Prepared> {
        Prepared::new(self, change, symbols)
    }

    pub(crate) fn check_out_entry(&mut self, entry: &Entry, version: Version) -> Result<SymbolId> {
        self.check_out_found(|program| program.behind(entry).map(|_| entry.symbol), version)
    }

    fn check_out_found(&mut self, find: impl Find, version: Version) -> Result<SymbolId> {
        let fetched = self.fetch_version(find, version)?;
        self.take_definition(fetched)
    }

    fn take_definition(&mut self, (here, mut symbol): (SymbolId, Symbol)) -> Result<SymbolId> {
        self.module.edit(here, |declared| std::mem::swap(declared, &mut symbol))?;
        Ok(here)
    }

    fn fetch_version(&mut self, find: impl Find, version: Version) -> Result<(SymbolId, Symbol)> {
        let (host, _busy) = (Arc::clone(&self.host), fork::postpone());
        let program = host.program();
        let id = find(&program)?;
        let symbol = program.module.get(id).ok_or(Error::Unloaded)?;
        let live = program.live(id).ok_or_else(|| jit_host_ir::Error::NoBody(symbol.name.clone()))?;
        if !symbol.is_defined() {
            return Err(jit_host_ir::Error::NoBody(symbol.name.clone()).into());
        }
        match (version, &live.optimized) {
            (Version::Profiled, _) => {}
            // Code that has outlived a callee which it inlined would make all work on it stale.
            (Version::Current, Some(optimized))
                if optimized.reads.iter().all(|&(read, version)| program.version(read) == Some(version)) =>
            {
                optimized
                    .reads
                    .iter()
                    .for_each(|&(function, version)| self.premises.note_read(function, version));
                return self.fetch(&program, id, Some(Arc::clone(&optimized.body)));
            }
            _ => return self.fetch(&program, id, None),
        }
        let (symbol, read, profile) = (symbol.clone(), live.version, live.profile().cloned());
        drop(program);
        let body = match profile {
            Some(profile) => profile.annotated(&host),
            None => compile::prepared(&Resolver::new(&host, None), &symbol)?.1,
        };
        self.fetch_derived(id, read, body)
    }

    /// Fetches a body that was made of this version of a function while no lock was held.
    fn fetch_derived(&mut self, id: SymbolId, version: u64, body: Body) -> Result<(SymbolId, Symbol)> {
        let (host, body) = (Arc::clone(&self.host), body.finish());
        let program = host.program();
        if program.version(id) != Some(version) {
            return Err(stale(&program, id));
        }
        self.fetch(&program, id, Some(body))
    }

    /// Maps a definition of the main module into this one, perhaps with another body. Returns the symbol's
    /// handle here, where it is at least declared, and the mapped definition.
    fn fetch(
        &mut self,
        program: &Program,
        id: SymbolId,
        body: Option<Arc<Body>>,
    ) -> Result<(SymbolId, Symbol)> {
        let mut symbol = program.module[id].clone();
        if let (SymbolKind::Function(function), Some(body)) = (&mut symbol.kind, body) {
            function.body = Some(body.into());
        }
        let here = self.declare(program, id)?;
        // Declared under a name of its own, an alias would pass for another object than its target.
        let policy = |reference: &Reference<'_>| match reference.symbol.kind {
            SymbolKind::Alias(_) => Ok(Resolution::Aliasee),
            _ => DeclareOnly.materialize(reference),
        };
        let mover = Mover::new(&program.module).standing_in(id, symbol).materializer(policy);
        let (added, mut replaced, _) = mover.plan(&self.module, &[id])?.into_parts();
        added.into_iter().try_for_each(|(_, declaration)| self.add_import(program, declaration).map(drop))?;
        program.version(id).inspect(|&version| self.premises.note_read(id, version));
        Ok((here, replaced.pop().expect("the root was declared here").1))
    }

    fn declare(&mut self, program: &Program, id: SymbolId) -> Result<SymbolId> {
        let symbol = &program.module[id];
        let known = self.module.lookup(symbol.scope(), &symbol.name);
        known.map_or_else(|| self.add_import(program, symbol.declaration()), Ok)
    }

    fn add_import(&mut self, program: &Program, declaration: Symbol) -> Result<SymbolId> {
        let here = self.module.add(declaration)?;
        self.counterpart(program, here)
            .inspect(|&function| self.premises.note_import(program, function, here));
        Ok(here)
    }

    /// The main module's handle for a symbol of this one.
    fn counterpart(&self, program: &Program, id: SymbolId) -> Option<SymbolId> {
        program.module.lookup(self.module[id].scope(), &self.module[id].name)
    }

    fn fetch_callee(&mut self, function: SymbolId) -> Option<(Function, Definition)> {
        let (id, version, guard, untried) = {
            let program = self.host.program();
            let id = self.counterpart(&program, function)?;
            let live = program.live(id).filter(|_| program.module[id].is_defined())?;
            let untried = live.all_code().next().is_none().then(|| program.module[id].clone());
            (id, live.version, (!live.sealed).then_some(live.version), untried)
        };
        // What cannot be compiled is an error only if it is called, and must not spoil its callers.
        untried.map_or(Ok(()), |symbol| compile::trial(&self.host, id, &symbol)).ok()?;
        let is_unchanged = |program: &Program| program.version(id) == Some(version);
        let (_, symbol) = self
            .fetch_version(
                |program| is_unchanged(program).then_some(id).ok_or(Error::Unloaded),
                Version::Profiled,
            )
            .ok()?;
        let (defined, body) = compile::definition(&symbol).ok()?;
        Some((defined.clone(), Definition { body: Arc::clone(body), guard }))
    }
}

impl jit_host_optimizers::Program for WorkingModule {
    fn module(&self) -> &Module {
        &self.module
    }

    fn definition(&mut self, function: SymbolId) -> Option<Definition> {
        if !self.callees.contains_key(&function) {
            let definition = self.fetch_callee(function);
            self.callees.insert(function, definition);
        }
        let ((defined, definition), declared) =
            self.callees[&function].as_ref().zip(self.module[function].as_function())?;
        // The calls here follow the declaration here, which may be wrong, or of another time than this definition.
        let fits = declared.ty == defined.ty && publish::is_passed_alike(self.types(), declared, defined);
        fits.then(|| definition.clone())
    }

    fn size_hint(&self, function: SymbolId) -> Option<usize> {
        let program = self.host.program();
        Some(program.live(self.counterpart(&program, function)?)?.profile()?.size)
    }

    fn initializer(&mut self, global: SymbolId) -> Option<Constant> {
        let variable = self.module[global]
            .as_global()
            .filter(|variable| variable.constant && !variable.externally_initialized)?;
        if variable.initializer.is_none() {
            let host = Arc::clone(&self.host);
            let program = host.program();
            let id = self.counterpart(&program, global).filter(|&id| program.module[id].is_defined())?;
            let (_, defined) = self.fetch(&program, id, None).ok()?;
            *self.module.kind_mut(global) = defined.kind;
        }
        self.module[global].as_global().filter(|variable| variable.constant)?.initializer.clone()
    }

    fn is_native(&self, symbol: SymbolId) -> bool {
        let program = self.host.program();
        let binding = self.counterpart(&program, symbol).and_then(|id| program.binding(id));
        binding.is_some_and(|binding| matches!(binding.place, Place::Native(_)))
            && !self.host.overrides(&self.module[symbol].name)
    }

    fn target(&self) -> Target {
        let VectorUnit { bits, masked_bits, shifts_each_lane, has_all_for_64_bits, fuses, .. } =
            self.host.config.cpu.vector_unit();
        Target {
            vector_bits: bits,
            masked_bits,
            shifts_each_lane,
            has_all_for_64_bits,
            fuses,
            has_polls: self.host.has_polls(),
        }
    }

    fn note_loops(&mut self, function: SymbolId, remarks: Vec<LoopRemark>) {
        self.loops.insert(function, remarks);
    }

    fn is_cancelled(&self) -> bool {
        self.host.scheduler.awaits_this_thread()
    }

    fn note_spent_budget(&self) {
        self.host.counters.here().over_budget.add(1);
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
