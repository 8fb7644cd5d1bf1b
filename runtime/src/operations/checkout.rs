//! Copies definitions into a working module, for its owner and for the passes.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use jit_host_ir::mover::{DeclareOnly, Materializer, Mover, Reference, Resolution};
use jit_host_ir::{Body, Constant, Function, Linkage, Module, Symbol, SymbolId, SymbolKind};
use jit_host_optimizers::exits::{Daring, resolve_guards};
use jit_host_optimizers::passes::LoopRemark;
use jit_host_optimizers::{self as optimizers, Target};
use rustc_hash::FxHashMap;

use super::{Version, WorkingModule};
use crate::code::{Definition, Job, Place, Profile, Revision, Scope, finishing_function, function_and_body};
use crate::process::error::{Error, Result};
use crate::program::{Fact, Program, Read, signature};

/// The callees that the passes have asked for.
pub(super) type Callees = FxHashMap<(SymbolId, Option<Daring>), Option<(Function, optimizers::Definition)>>;

/// A symbol's definition in terms of the working module.
struct Fetched {
    /// Its id there, where it is at least declared.
    here: SymbolId,
    symbol: Symbol,
    is_speculative: bool,
}

impl WorkingModule {
    /// Fails as stale, and changes nothing, if the definition is no longer current.
    pub(crate) fn check_out_definition(
        &mut self,
        definition: &Arc<Definition>,
        version: Version,
    ) -> Result<SymbolId> {
        let fetched = match version {
            Version::Pristine => self.fetch_definition(definition, Some(Arc::clone(definition.body()?)))?,
            Version::Profiled => self.fetch_profiled(definition, None, false)?,
            Version::Current => definition.body().and_then(|_| self.fetch_definition(definition, None))?,
        };
        self.take_definition(fetched)
    }

    /// Copies hot code here. For a loop, that is a new function which finishes the running call.
    pub(crate) fn check_out_job(
        &mut self,
        profile: &Profile,
        job: Job,
        with_exits: bool,
    ) -> Result<SymbolId> {
        let definition = self.core.read(|program| program.definition(profile.id).cloned());
        let Some(definition) = definition.filter(|definition| definition.revision == profile.revision) else {
            self.core.engine.counters.here().stale_rejected.add(1);
            return Err(Error::Stale(profile.name.clone()));
        };
        let daring =
            with_exits.then(|| match (profile.jobs.may_guess(), self.core.engine.settings.takes_exits) {
                (false, _) => Daring::Cautious,
                (true, false) => Daring::Usual,
                (true, true) => Daring::Reckless,
            });
        let body = self.core.annotated(profile, daring, job == Job::Function);
        let function = match job {
            Job::Function => {
                let fetched = self.fetch_definition(&definition, Some(body.finish()))?;
                self.take_definition(fetched)?
            }
            Job::Loop(site) => self.add_continuation(&definition, profile, &body, site)?,
        };
        self.speculative.extend(daring.map(|daring| (function, daring)));
        Ok(function)
    }

    fn add_continuation(
        &mut self,
        definition: &Definition,
        profile: &Profile,
        annotated: &Body,
        site: usize,
    ) -> Result<SymbolId> {
        let (ty, body) = profile.continuation(annotated, site);
        let moved = self.fetch_definition(definition, Some(body.finish()))?.symbol;
        let (original, body) = function_and_body(&moved)?;
        let kind = finishing_function(original, ty, Arc::clone(body));
        let name = format!("{}.loop.{}", profile.name, self.module.len());
        let id = self
            .module
            .add(Symbol { linkage: Linkage::Internal, ..Symbol::new(name, self.module.unit(), kind) })?;
        self.continuations.insert(id, (profile.id, site));
        Ok(id)
    }

    fn take_definition(&mut self, Fetched { here, symbol, is_speculative }: Fetched) -> Result<SymbolId> {
        self.speculative.remove(&here);
        self.speculative.extend(is_speculative.then_some((here, Daring::Usual)));
        self.module.edit(here, |declared| *declared = symbol)?;
        Ok(here)
    }

    /// If it `must_compile`, this fails for a definition that has no code and cannot have any.
    fn fetch_profiled(
        &mut self,
        definition: &Arc<Definition>,
        daring: Option<Daring>,
        must_compile: bool,
    ) -> Result<Fetched> {
        let body = match definition.profile() {
            Some(profile) => self.core.annotated(profile, daring, false),
            None => {
                let (body, imports) = self.core.prepared(definition)?;
                if must_compile {
                    self.core.engine.try_out(definition, &body, &imports)?;
                }
                body
            }
        };
        self.fetch_definition(definition, Some(body.finish()))
    }

    /// Fetches a body that was made of a definition, or else the one that its function runs now.
    fn fetch_definition(&mut self, definition: &Definition, body: Option<Arc<Body>>) -> Result<Fetched> {
        Arc::clone(&self.core).read(|program| {
            let read = Read::of(definition);
            program.check(std::slice::from_ref(&read))?;
            // A profile may have named a callee that has gone since.
            let mut named = body.iter().flat_map(|body| body.constants()).filter_map(Constant::as_symbol);
            if named.any(|id| program.get(id).is_none()) {
                return Err(Error::Stale(definition.symbol.name.clone()));
            }
            let running = if body.is_none() { program.record(definition.id).optimized() } else { None };
            let running = running.filter(|optimized| optimized.body.ir().is_some());
            if let Some(optimized) = running {
                self.module.types().keep(&optimized.types);
            }
            let fetched =
                self.fetch(program, definition.id, body.or(running.and_then(|it| it.body.ir().cloned())))?;
            for read in
                running.into_iter().flat_map(|optimized| optimized.reads.iter().cloned()).chain([read])
            {
                self.note_read(read);
            }
            Ok(Fetched { is_speculative: running.is_some_and(|it| it.is_speculative), ..fetched })
        })
    }

    /// Maps a symbol of the main module into this one, perhaps with another body.
    fn fetch(&mut self, program: &Program, id: SymbolId, body: Option<Arc<Body>>) -> Result<Fetched> {
        let mut symbol = program.module()[id].clone();
        if let (SymbolKind::Function(function), Some(body)) = (&mut symbol.kind, body) {
            function.body = Some(body.into());
        }
        let here = self.declare(program, id)?;
        self.keep_types_of(program, id);
        // Declared under a name of its own, an alias would pass for another object than its target.
        let policy = |reference: &Reference<'_>| match reference.symbol.kind {
            SymbolKind::Alias(_) => Ok(Resolution::Aliasee),
            _ => DeclareOnly.materialize(reference),
        };
        let mover = Mover::new(program.module()).standing_in(id, symbol).materializer(policy);
        let (added, mut replaced, _) = mover.plan(&self.module, &[id])?.into_parts();
        for (_, declaration) in added {
            self.add_import(program, declaration)?;
        }
        Ok(Fetched {
            here,
            symbol: replaced.pop().expect("the root was declared here").1,
            is_speculative: false,
        })
    }

    pub(super) fn declare(&mut self, program: &Program, id: SymbolId) -> Result<SymbolId> {
        let symbol = &program.module()[id];
        let known = self.module.lookup(symbol.scope(), &symbol.name);
        known.map_or_else(|| self.add_import(program, symbol.declaration()), Ok)
    }

    fn add_import(&mut self, program: &Program, declaration: Symbol) -> Result<SymbolId> {
        let here = self.module.add(declaration)?;
        let Some(id) = self.counterpart(program, here) else { return Ok(here) };
        self.keep_types_of(program, id);
        self.pins.1.extend(program.pin(id));
        // Nothing that a variable of the program's is declared with can change.
        if matches!(program.record(id).place, Place::Function(_) | Place::Native { .. }) {
            self.imports.push((here, program.note(Fact::Binding, id)));
        }
        Ok(here)
    }

    fn keep_types_of(&mut self, program: &Program, id: SymbolId) {
        let types = &program.record(id).types;
        if types.keeps_any() && !self.kept_types.iter().rev().any(|kept| kept.is_clone_of(types)) {
            self.module.types().keep(self.kept_types.push_mut(types.clone()));
        }
    }

    /// The main module's id for a symbol of this one.
    fn counterpart(&self, program: &Program, id: SymbolId) -> Option<SymbolId> {
        program.module().lookup(self.module[id].scope(), &self.module[id].name)
    }

    /// The program's constants whose content the passes have asked for.
    pub(super) fn constants_read(&self) -> Vec<SymbolId> {
        let read =
            self.module.symbols().filter(|(_, symbol)| symbol.as_global().is_some() && symbol.is_defined());
        self.core.read(|program| read.filter_map(|(id, _)| self.counterpart(program, id)).collect())
    }

    fn fetch_callee(
        &mut self,
        function: SymbolId,
        daring: Option<Daring>,
    ) -> Option<(Function, optimizers::Definition)> {
        let (definition, is_sealed, has_code) = self.core.read(|program| {
            let id = self.counterpart(program, function)?;
            let (record, definition) =
                (program.record(id), program.definition(id).filter(|it| it.has_body())?);
            Some((
                Arc::clone(definition),
                record.is_sealed,
                record.best_code().is_some_and(|code| code.refusal.is_none()),
            ))
        })?;
        // What cannot be compiled is an error only if it is called, and must not spoil its callers.
        let symbol = self.fetch_profiled(&definition, daring, !has_code).ok()?.symbol;
        let (defined, body) = function_and_body(&symbol).ok()?;
        let guard = (!is_sealed || self.core.engine.settings.takes_exits).then_some(definition.revision.0);
        Some((defined.clone(), optimizers::Definition { body: Arc::clone(body), guard }))
    }

    fn callee(&mut self, function: SymbolId, daring: Option<Daring>) -> Option<optimizers::Definition> {
        if !self.callees.contains_key(&(function, daring)) {
            let definition = self.fetch_callee(function, daring);
            self.callees.insert((function, daring), definition);
        }
        let ((defined, definition), declared) =
            self.callees[&(function, daring)].as_ref().zip(self.module[function].as_function())?;
        // The calls here follow the declaration here, which may be wrong, or of another time than this definition.
        let fits = declared.ty == defined.ty && signature::is_passed_alike(self.types(), declared, defined);
        fits.then(|| definition.clone())
    }

    /// Fails each check of a callee that this module has not read, before a pass lets another stand for it.
    pub(super) fn settle_foreign_guards(&self, body: &mut Body) {
        let is_read = |(callee, version)| {
            let Some(id) = self.core.read(|program| self.counterpart(program, callee)) else { return false };
            self.reads.iter().any(|read| read.definition() == Some((id, Revision(version))))
        };
        resolve_guards(self.types(), body, |build, subject| {
            (!subject.is_some_and(is_read)).then(|| build.constant(Constant::bool(false)))
        });
    }

    /// Is the host being dropped, so that it waits for this thread, and has no use for its work?
    pub(super) fn is_cancelled(&self) -> bool {
        self.is_in_background && self.core.is_ending.load(Relaxed)
    }
}

impl optimizers::Program for WorkingModule {
    fn module(&self) -> &Module {
        &self.module
    }

    fn definition(&mut self, function: SymbolId) -> Option<optimizers::Definition> {
        self.callee(function, None)
    }

    fn definition_with_exits(&mut self, function: SymbolId) -> Option<optimizers::Definition> {
        self.callee(function, self.daring)
    }

    fn starts_valid(&self, function: SymbolId) -> bool {
        self.speculative.contains_key(&function)
    }

    fn keeps_every_guard(&self) -> bool {
        self.core.engine.settings.takes_exits
    }

    fn size_hint(&self, function: SymbolId) -> Option<usize> {
        let profile = self.core.read(|program| {
            program.record(self.counterpart(program, function)?).baseline()?.profile.clone()
        })?;
        let leaves_out = self.daring.is_some_and(|daring| daring != Daring::Cautious) && profile.calls() > 0;
        Some(if leaves_out { profile.size_run() } else { profile.meter.size })
    }

    fn initializer(&mut self, global: SymbolId) -> Option<Constant> {
        let variable = self.module[global]
            .as_global()
            .filter(|variable| variable.constant && !variable.externally_initialized)?;
        if variable.initializer.is_none() {
            let defined = Arc::clone(&self.core).read(|program| {
                let id = self.counterpart(program, global).filter(|&id| program.module()[id].is_defined())?;
                Some(self.fetch(program, id, None).ok()?.symbol)
            })?;
            *self.module.kind_mut(global) = defined.kind;
        }
        self.module[global].as_global().filter(|variable| variable.constant)?.initializer.clone()
    }

    fn is_native(&self, symbol: SymbolId) -> bool {
        self.core.read(|program| {
            let place = self.counterpart(program, symbol).map(|id| &program.record(id).place);
            matches!(place, Some(Place::Native { is_custom: false, .. }))
        })
    }

    fn target(&self) -> Target {
        Target {
            vectors: self.core.engine.settings.cpu.vector_unit(),
            has_polls: self.core.engine.settings.has_polls(),
        }
    }

    fn note_loops(&mut self, function: SymbolId, remarks: Vec<LoopRemark>) {
        self.loops.insert(function, remarks);
    }

    fn is_cancelled(&self) -> bool {
        Self::is_cancelled(self)
    }

    fn note_spent_budget(&self) {
        self.core.engine.counters.here().over_budget.add(1);
    }
}
