//! Copies definitions into a working module, for its owner and for the passes.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use jit_host_ir::mover::{DeclareOnly, Materializer, Mover, Reference, Resolution};
use jit_host_ir::{
    Attributes, Body, Constant, Function, Known, Linkage, Module, Symbol, SymbolId, SymbolKind,
};
use jit_host_optimizers::passes::{LoopRemark, PROCESSOR_ATTRIBUTES};
use jit_host_optimizers::{self as optimizers, Target};
use rustc_hash::FxHashMap;

use super::{Version, WorkingModule};
use crate::code::{Definition, Job, Place, Profile, Scope, function_and_body};
use crate::process::error::{Error, Result};
use crate::program::{Fact, Program, Read, signature};

/// The callees that the passes have asked for.
pub(super) type Callees = FxHashMap<SymbolId, Option<(Function, optimizers::Definition)>>;

/// A symbol's id in the working module, where it is at least declared, and its definition in terms of that module.
type Fetched = (SymbolId, Symbol);

impl WorkingModule {
    /// Fails as stale, and changes nothing, if the definition is no longer current.
    pub(crate) fn check_out_definition(
        &mut self,
        definition: &Arc<Definition>,
        version: Version,
    ) -> Result<SymbolId> {
        let fetched = match version {
            Version::Pristine => self.fetch_definition(definition, Some(Arc::clone(definition.body()?)))?,
            Version::Profiled => self.fetch_profiled(definition, false)?,
            Version::Current => definition.body().and_then(|_| self.fetch_definition(definition, None))?,
        };
        self.take_definition(fetched)
    }

    /// Copies hot code here. For a loop, that is a new function which finishes the running call.
    pub(crate) fn check_out_job(&mut self, profile: &Profile, job: Job) -> Result<SymbolId> {
        let definition = self.core.read(|program| program.definition(profile.id).cloned());
        let Some(definition) = definition.filter(|definition| definition.revision == profile.revision) else {
            self.core.engine.counters.here().stale_rejected.add(1);
            return Err(Error::Stale(profile.name.clone()));
        };
        let annotated = self.core.annotated(profile);
        let Job::Loop(site) = job else {
            let fetched =
                self.fetch_definition(&definition, Some(profile.specialized(annotated).finish()))?;
            return self.take_definition(fetched);
        };
        let (ty, body) = profile.continuation(&annotated, site);
        let (_, moved) = self.fetch_definition(&definition, Some(body.finish()))?;
        let (original, body) = function_and_body(&moved)?;
        // These say how its arithmetic rounds and where its result goes. The others are about a whole call.
        let kept = original.attributes.function().iter().filter(|attribute| {
            attribute.known() == Some(Known::StrictFp) || PROCESSOR_ATTRIBUTES.contains(&&*attribute.name)
        });
        let attributes = Attributes::new(kept.cloned().collect(), Default::default(), []);
        let body = Some(Arc::clone(body).into());
        let kind = SymbolKind::Function(Function { body, attributes, ..Function::new(ty) });
        let name = format!("{}.loop.{}", profile.name, self.module.len());
        let id = self
            .module
            .add(Symbol { linkage: Linkage::Internal, ..Symbol::new(name, self.module.unit(), kind) })?;
        self.continuations.insert(id, (profile.id, site));
        Ok(id)
    }

    fn take_definition(&mut self, (here, symbol): Fetched) -> Result<SymbolId> {
        self.module.edit(here, |declared| *declared = symbol)?;
        Ok(here)
    }

    /// If it `must_compile`, this fails for a definition that has no code and cannot have any.
    fn fetch_profiled(&mut self, definition: &Arc<Definition>, must_compile: bool) -> Result<Fetched> {
        let body = match definition.profile() {
            Some(profile) => self.core.annotated(profile),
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
            let running = if body.is_none() { program.record(definition.id).optimized() } else { None };
            if let Some(optimized) = running {
                self.module.types().keep(&optimized.types);
            }
            let fetched =
                self.fetch(program, definition.id, body.or(running.map(|it| Arc::clone(&it.body))))?;
            for read in
                running.into_iter().flat_map(|optimized| optimized.reads.iter().cloned()).chain([read])
            {
                self.note_read(read);
            }
            Ok(fetched)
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
        Ok((here, replaced.pop().expect("the root was declared here").1))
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

    fn fetch_callee(&mut self, function: SymbolId) -> Option<(Function, optimizers::Definition)> {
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
        let (_, symbol) = self.fetch_profiled(&definition, !has_code).ok()?;
        let (defined, body) = function_and_body(&symbol).ok()?;
        let guard = (!is_sealed).then_some(definition.revision.0);
        Some((defined.clone(), optimizers::Definition { body: Arc::clone(body), guard }))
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
        if !self.callees.contains_key(&function) {
            let definition = self.fetch_callee(function);
            self.callees.insert(function, definition);
        }
        let ((defined, definition), declared) =
            self.callees[&function].as_ref().zip(self.module[function].as_function())?;
        // The calls here follow the declaration here, which may be wrong, or of another time than this definition.
        let fits = declared.ty == defined.ty && signature::is_passed_alike(self.types(), declared, defined);
        fits.then(|| definition.clone())
    }

    fn size_hint(&self, function: SymbolId) -> Option<usize> {
        self.core.read(|program| {
            Some(program.record(self.counterpart(program, function)?).baseline()?.profile.as_ref()?.size)
        })
    }

    fn initializer(&mut self, global: SymbolId) -> Option<Constant> {
        let variable = self.module[global]
            .as_global()
            .filter(|variable| variable.constant && !variable.externally_initialized)?;
        if variable.initializer.is_none() {
            let (_, defined) = Arc::clone(&self.core).read(|program| {
                let id = self.counterpart(program, global).filter(|&id| program.module()[id].is_defined())?;
                self.fetch(program, id, None).ok()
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
