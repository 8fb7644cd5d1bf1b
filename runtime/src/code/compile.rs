//! From a body and its imports to installed code.

use std::ops::Range;
use std::sync::Arc;

use jit_host_backend::{Code, Compiled, DebuggerEntry, Effort, Source, ThreadState};
use jit_host_ir::{Body, Constant, Name, Symbol, SymbolId};
use jit_host_optimizers::collectors::Start;
use jit_host_optimizers::exits::{resolve_guards, state_start};
use jit_host_optimizers::passes::complete_calls;
use jit_host_optimizers::passes::guards::lower_guards;
use jit_host_optimizers::tiering::Probes;

use super::cache::{Inputs, Keep};
use super::callees::likely_callees;
use super::definition::lazy_definition;
use super::exits::Validity;
use super::imports::Uses;
use super::profile::Preparation;
use super::{Definition, Draft, Engine, Imports, Job, LikelyCallee, Premises, Profile, Tier};
use crate::process::error::{Error, Result};
use crate::process::fork;
use crate::process::registry::NamedCode;

/// One function's machine code, in the heap.
pub(crate) struct Installed {
    code: NamedCode,
    pub(super) uses: Uses,
    /// What its counters and ticks belong to.
    pub(crate) profile: Option<Arc<Profile>>,
    /// The functions that it is likely to call first.
    pub(crate) callees: Box<[LikelyCallee]>,
    /// The functions that it calls, and that nothing had defined.
    pub(crate) undefined_callees: Box<[Name]>,
    /// The first thing in it that is an error when it is reached.
    pub(crate) refusal: Option<Error>,
    /// What its checks of inlined callees read.
    validity: Option<Validity>,
}

impl Installed {
    pub(crate) fn address(&self) -> usize {
        self.range().start
    }

    pub(crate) fn range(&self) -> Range<usize> {
        self.code.range()
    }

    fn resting_on(mut self, premises: &Premises, validity: Option<Validity>) -> Self {
        let resumptions = premises.resumed.iter().filter_map(|definition| definition.resumption());
        self.uses.addresses.extend(resumptions.map(Self::address));
        if premises.ticket.job != Job::Function {
            self.code.mark_as_continuation();
        }
        Self { validity, ..self }
    }

    /// Makes the calls that are running it leave before their next inlined call.
    pub(crate) fn revoke(&self) {
        if let Some(validity) = &self.validity {
            validity.revoke();
        }
    }
}

impl Engine {
    /// Gives a definition its baseline code, unless it has some.
    pub(crate) fn compile_baseline<'a>(
        &self,
        definition: &'a Definition,
        draft: Draft,
        imports: &Imports,
    ) -> Result<&'a Installed> {
        let (_state, _busy) = (ThreadState::set_aside(), fork::postpone());
        let _turn = definition.compiling.lock();
        if let Some(code) = definition.baseline() {
            return Ok(code);
        }
        let _span = tracing::info_span!("baseline", function = &*definition.symbol.name).entered();
        let cache = if draft.may_be_stored { self.cache.as_ref() } else { None };
        let inputs =
            cache.and_then(|cache| Inputs::of(definition, cache.digest(definition, Some(&draft))?, imports));
        if let Some(code) =
            inputs.as_ref().and_then(|inputs| self.stored_baseline(definition, inputs, imports))
        {
            return Ok(definition.baseline.get_or_init(|| code));
        }
        let (body, refusal) = imports.prepare(&definition.symbol, draft)?;
        let inputs = if refusal.is_none() { inputs } else { None };
        let again = |_: &Body| Preparation::again(self, definition, imports);
        let code = match self.baseline_code(definition, (body, &again), imports, inputs) {
            Err(error @ Error::Unsupported { .. }) => {
                let body = self.with_refusals_deferred(definition, imports)?;
                let kept = |body: &Body| Preparation::Kept(body.clone().finish());
                let code = self.baseline_code(definition, (body, &kept), imports, None)?;
                Installed { refusal: Some(error), ..code }
            }
            code => Installed { refusal, ..code? },
        };
        Ok(definition.baseline.get_or_init(|| code))
    }

    /// Gives a definition the baseline code that the cache has for it, unless it has some. Says whether it now has.
    pub(crate) fn restore_baseline(&self, definition: &Definition, imports: &Imports) -> bool {
        let (_state, _busy) = (ThreadState::set_aside(), fork::postpone());
        let _turn = definition.compiling.lock();
        let _span = tracing::info_span!("restore", function = &*definition.symbol.name).entered();
        if definition.baseline().is_none()
            && let Some(inputs) = self.known_inputs(definition, imports)
            && let Some(code) = self.stored_baseline(definition, &inputs, imports)
        {
            definition.baseline.get_or_init(|| code);
        }
        definition.baseline().is_some()
    }

    /// `body` is prepared. With its `inputs`, the code is stored.
    fn baseline_code(
        &self,
        definition: &Definition,
        (mut body, preparation): (Body, &dyn Fn(&Body) -> Preparation),
        imports: &Imports,
        inputs: Option<Inputs>,
    ) -> Result<Installed> {
        let callees =
            if self.settings.guesses || inputs.is_some() { likely_callees(&body) } else { Vec::new() };
        let safepoints = self.safepoints(&definition.symbol, imports, &body);
        safepoints.anchor(&mut body);
        let probes = self.settings.profiles.then(|| Probes::plan(&definition.types, &body, self.shards()));
        let profile_for = |probes: &Probes| {
            let measures = (probes.meter().clone(), self.shape_of(&definition.types, &body));
            Profile::new(self, definition, measures, preparation(&body))
        };
        let profile = probes.as_ref().map(profile_for).transpose()?;
        let safepoints = safepoints.begin(&mut body, Start::Call);
        if let Some((profile, probes)) = profile.as_ref().zip(probes.as_ref()) {
            profile.instrument(probes, &mut body);
        }
        safepoints.finish(&mut body)?;
        let keep = self.cache.as_ref().zip(inputs.as_ref()).map(|(cache, inputs)| {
            let keep = cache.keep_baseline(
                inputs,
                profile.as_deref(),
                (&callees, &undefined_callees(&body, imports)),
            );
            (keep, profile.as_deref().map(Profile::regions).unwrap_or_default())
        });
        let code = self.install((definition.id, &definition.symbol), &body, imports, Tier::Baseline, keep)?;
        Ok(Installed { profile, callees: callees.into(), ..code })
    }

    /// A prepared body in which what the compiler refuses is an error only when it is reached.
    fn with_refusals_deferred(&self, definition: &Definition, imports: &Imports) -> Result<Body> {
        let Definition { id, symbol, types, .. } = definition;
        let (mut body, _) = imports.prepare(symbol, definition.draft()?)?;
        let refusals = self.compiler.refusals(&source(*id, symbol, &body, imports)?, imports, &self.heap);
        jit_host_backend::defer(types, &mut body, &refusals)?;
        jit_host_optimizers::prepare(types, &mut body);
        Ok(body)
    }

    /// Compiles a symbol whose body has been optimized, as code for the function `id`.
    pub(crate) fn compile_optimized(
        &self,
        id: SymbolId,
        symbol: &Symbol,
        imports: &Imports,
        premises: &Premises,
        keep: Option<Keep<'_>>,
    ) -> Result<Installed> {
        let _span = tracing::info_span!("compile optimized", function = &*symbol.name).entered();
        let (_state, _busy) = (ThreadState::set_aside(), fork::postpone());
        let mut body = lazy_definition(symbol)?.1.copy()?;
        let validity = self.lower_premises(imports.types(), symbol, &mut body, premises)?;
        imports.complete(symbol, &mut body)?;
        let start = if premises.ticket.job == Job::Function { Start::Call } else { Start::Loop };
        self.safepoints(symbol, imports, &body).add(&mut body, start)?;
        // Only baseline code remembers those.
        let keep = match keep {
            Some(keep) if undefined_callees(&body, imports).is_empty() => {
                Some((keep, premises.regions(validity.as_ref())))
            }
            _ => None,
        };
        Ok(self.install((id, symbol), &body, imports, Tier::Optimized, keep)?.resting_on(premises, validity))
    }

    /// Installs stored optimized code, unless it does not fit.
    pub(crate) fn restore_optimized(
        &self,
        function: &Definition,
        code: &[u8],
        surroundings: (&Inputs, &Imports),
        premises: &Premises,
        has_checks: bool,
    ) -> Option<Installed> {
        let (_state, _busy) = (ThreadState::set_aside(), fork::postpone());
        let validity = has_checks.then(|| self.new_validity()).transpose().ok()?;
        let code = self.install_stored(
            (function, Tier::Optimized),
            code,
            surroundings,
            &premises.regions(validity.as_ref()),
        )?;
        Some(code.resting_on(premises, validity))
    }

    /// Finds out whether a prepared body of a definition compiles, and keeps no code.
    pub(crate) fn try_out(&self, definition: &Definition, body: &Body, imports: &Imports) -> Result<()> {
        let (source, _busy) = (source(definition.id, &definition.symbol, body, imports)?, fork::postpone());
        self.compiler.compile(&source, imports, &self.heap, Effort::Fast)?;
        Ok(())
    }

    /// Compiles a body of a definition into code that is only to be looked at. An optimized one has `premises`.
    pub(crate) fn compile_listed(
        &self,
        definition: &Definition,
        mut body: Body,
        imports: &Imports,
        premises: Option<&Premises>,
    ) -> Result<(Compiled, Code)> {
        let tier = if premises.is_some() { Tier::Optimized } else { Tier::Baseline };
        if let Some(premises) = premises {
            self.lower_premises(imports.types(), &definition.symbol, &mut body, premises)?;
        }
        self.safepoints(&definition.symbol, imports, &body).add(&mut body, Start::Call)?;
        let source = source(definition.id, &definition.symbol, &body, imports)?;
        let compiled = self.compiler.compile_listed(&source, imports, &self.heap, effort(tier))?;
        let code = self.heap.install(&compiled)?;
        Ok((compiled, code))
    }

    /// Compiles and installs a body that has its runtime checks. What is kept may refer to these regions of memory.
    pub(super) fn install(
        &self,
        (id, symbol): (SymbolId, &Symbol),
        body: &Body,
        imports: &Imports,
        tier: Tier,
        keep: Option<(Keep<'_>, Vec<Range<usize>>)>,
    ) -> Result<Installed> {
        let compiled =
            self.compile_and_keep(&source(id, symbol, body, imports)?, imports, effort(tier), keep)?;
        let code = self.place(&symbol.name, &compiled, tier, (body.constants(), imports))?;
        self.counters.here().functions_compiled.add(1);
        Ok(Installed { undefined_callees: undefined_callees(body, imports), ..code })
    }

    /// Puts code in the heap. It refers to these constants.
    pub(super) fn place(
        &self,
        name: &Name,
        compiled: &Compiled,
        tier: Tier,
        (constants, imports): (&[Constant], &Imports),
    ) -> Result<Installed> {
        let (code, counters) = (self.making_room(|| self.heap.install(compiled))?, self.counters.here());
        if compiled.is_over_budget() {
            counters.over_budget.add(1);
        }
        if let Some(map) = &self.perf_map {
            map.add(code.range(), name, tier);
        }
        let description = self
            .settings
            .debugger
            .then(|| DebuggerEntry::new(name, compiled, &code, effort(tier)))
            .transpose()?;
        let mut code = NamedCode::new(self.code_index.here(), name.clone(), code);
        code.description = description;
        let mut uses = Uses::default();
        // In a sealed host, optimized code that has been replaced may be all that still uses an import.
        if self.frees_code() || tier == Tier::Optimized {
            imports.note_uses(constants, &mut uses);
        }
        Ok(Installed {
            code,
            uses,
            profile: None,
            callees: Box::default(),
            undefined_callees: Box::default(),
            refusal: None,
            validity: None,
        })
    }
}

impl Imports {
    /// Completes the calls in a body of this function, and defers what the back end must refuse unseen. Returns the
    /// first of that.
    pub(crate) fn complete(&self, symbol: &Symbol, body: &mut Body) -> Result<Option<Error>> {
        lower_guards(self.types(), lazy_definition(symbol)?.0, body, |callee| self.intrinsic(callee));
        complete_calls(self.types(), lazy_definition(symbol)?.0, body, |callee| self.demands(callee));
        let refusals = jit_host_backend::screen(symbol, Some(body));
        let Some(first) = refusals.first() else { return Ok(None) };
        jit_host_backend::defer(self.types(), body, &refusals)?;
        Ok(Some(first.clone().into()))
    }

    /// Makes a function's body what the baseline tier takes. Also returns the first thing that is deferred.
    pub(crate) fn prepare(&self, symbol: &Symbol, draft: Draft) -> Result<(Body, Option<Error>)> {
        let Draft { mut body, is_prepared, .. } = draft;
        let bound = body.inst_bound();
        let refusal = self.complete(symbol, &mut body)?;
        // A definition cannot rest on another, so it makes the real call wherever it has inlined one.
        resolve_guards(self.types(), &mut body, |build, _| Some(build.constant(Constant::bool(false))));
        if !is_prepared || body.inst_bound() != bound {
            jit_host_optimizers::prepare(self.types(), &mut body);
        }
        Ok((body, refusal))
    }
}

/// Fails with the first thing that the back end refuses in a definition that no pass has seen.
pub(crate) fn screen(symbol: &Symbol, body: Option<&Body>) -> Result<()> {
    // The back end never sees states.
    let is_state = |error: &jit_host_backend::Error| match (error, body) {
        (jit_host_backend::Error::Unsupported { inst: Some(inst), .. }, Some(body)) => {
            state_start(body, *inst) < body.operands(*inst).len()
        }
        _ => false,
    };
    jit_host_backend::screen(symbol, body)
        .into_iter()
        .find(|error| !is_state(error))
        .map_or(Ok(()), |error| Err(error.into()))
}

fn source<'a>(id: SymbolId, symbol: &'a Symbol, body: &'a Body, imports: &'a Imports) -> Result<Source<'a>> {
    Ok(Source {
        name: &symbol.name,
        symbol: id,
        types: imports.types(),
        function: lazy_definition(symbol)?.0,
        body,
    })
}

fn effort(tier: Tier) -> Effort {
    match tier {
        Tier::Baseline => Effort::Fast,
        Tier::Optimized => Effort::Best,
    }
}

fn undefined_callees(body: &Body, imports: &Imports) -> Box<[Name]> {
    if !imports.has_undefined_functions() {
        return Box::default();
    }
    let callees = body.all_insts().filter_map(|inst| body.direct_callee(inst));
    callees.filter_map(|callee| imports.undefined_function(callee)).cloned().collect()
}
