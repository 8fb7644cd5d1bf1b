//! Optimized code on its way into the cache, and back.
//!
//! What the passes read is known only afterwards. So the code is stored under the inputs of its function alone, with a
//! *trail*: the way from there to each other body and constant. It is restored if following that gives the same hash.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use jit_host_ir::digest::{self, Digest};
use jit_host_ir::{Body, Constant, Name, SymbolId, Unit};
use rustc_hash::FxHashSet;
use serde::{Deserialize, Serialize};

use super::staging::Staged;
use super::{Change, Core, Event, Hold, Prepared};
use crate::code::cache::{Cache, Inputs, Keep, Kind, encode};
use crate::code::{Definition, Imports, Job, Place, Premises, Scope, Ticket};
use crate::program::{Fact, Optimization, Optimized, OptimizedBody, Read};

#[derive(Serialize, Deserialize)]
enum Step {
    /// The passes read the body or the initializer of the symbol with this number.
    Look(u32),
    /// They came upon a symbol in another way, as a profile's target. A local one is of this unit, or else of the function's.
    Name { name: String, is_local: bool, unit: Option<u64> },
}

/// What goes before optimized code.
#[derive(Serialize, Deserialize)]
struct Head {
    trail: Vec<Step>,
    hash: u128,
    /// The symbols that its body names, and the functions that its exits resume.
    named: Vec<u32>,
    resumed: Vec<u32>,
    /// The shapes of those, and of a continuation's function, which tell how values are handed over.
    shapes: Vec<Option<u64>>,
    /// Its ticket, and how often its function's guesses had been wrong, if that has a profile.
    attempt: Option<(u32, u32)>,
    has_checks: bool,
    is_speculative: bool,
    may_be_withdrawn: bool,
}

/// Follows a trail, and notes what it reads as a publication would.
pub(super) struct Walk<'a> {
    cache: &'a Cache,
    function: &'a Arc<Definition>,
    staged: Staged,
    inputs: Inputs,
    /// That of the function's own inputs.
    key: u128,
    trail: Vec<Step>,
    /// What the code rests on.
    reads: Vec<Read>,
}

impl<'a> Walk<'a> {
    fn start(core: &'a Hold, function: &'a Arc<Definition>, job: Job) -> Option<Self> {
        let cache = core.engine.cache.as_ref()?;
        let (body, mut staged, mut reads) =
            (cache.digest(function, None)?, Staged::new(core, &function.types), vec![Read::of(function)]);
        import(&mut staged, &mut reads, &[function.id], None)?;
        import(&mut staged, &mut reads, &body.symbols, None)?;
        staged.imports.add_labels(&core.engine, function);
        let inputs = Inputs::of(function, body, &staged.imports)?;
        let key = cache.key(Kind::Optimized(job), inputs.hash());
        let mut walk = Self { cache, function, staged, inputs, key, trail: Vec::new(), reads };
        walk.inputs.add_fact(core.read(|program| Some(program.get(function.id)?.is_sealed))?);
        Some(walk)
    }

    fn take(&mut self, step: Step) -> Option<()> {
        match &step {
            &Step::Look(number) => self.look(self.inputs.symbol(number)?)?,
            Step::Name { name, is_local, unit } => {
                let scope = is_local.then(|| unit.map_or(self.function.symbol.unit, Unit));
                let id = self.staged.core.read(|program| {
                    let id = program.module().lookup(scope, name)?;
                    // As a profile's target, it must not keep another unit loaded.
                    let home = program.record(id).home();
                    (home.is_none() || home == program.get(self.function.id)?.home()).then_some(id)
                })?;
                import(&mut self.staged, &mut self.reads, &[id], Some(&self.inputs))?;
                self.inputs.add_symbol(id, &self.staged.imports)?;
            }
        }
        self.trail.push(step);
        Some(())
    }

    fn look(&mut self, id: SymbolId) -> Option<()> {
        let core = Arc::clone(&self.staged.core);
        let (definition, initializer, is_sealed, types) = core.read(|program| {
            let (record, symbol) = program.get(id).zip(program.module().get(id))?;
            let initializer = symbol.as_global().and_then(|global| global.initializer.clone());
            Some((program.definition(id).cloned(), initializer, record.is_sealed, record.types.clone()))
        })?;
        let of_constant: Digest;
        let content = if let Some(definition) = &definition {
            self.reads.push(Read::of(definition));
            self.staged.imports.add_labels(&core.engine, definition);
            self.cache.digest(definition, None)?
        } else {
            of_constant = digest::of_constant(&types, &initializer?)?;
            &of_constant
        };
        import(&mut self.staged, &mut self.reads, &content.symbols, Some(&self.inputs))?;
        self.inputs.add_fact(is_sealed);
        self.inputs.add(content, &self.staged.imports)
    }

    /// The way to all that went into an optimized body: the definitions among `reads`, and these `constants`.
    pub(super) fn behind(
        core: &'a Hold,
        (function, job): (&'a Arc<Definition>, Job),
        (reads, constants): (&[Read], &[SymbolId]),
        body: &Body,
    ) -> Option<Self> {
        let mut walk = Self::start(core, function, job)?;
        let mut wanted: Vec<_> = reads
            .iter()
            .filter_map(|read| Some(read.definition()?.0))
            .chain(constants.iter().copied())
            .collect();
        let unread: FxHashSet<_> = wanted.iter().copied().collect();
        wanted.extend(named_by(body));
        for number in 1.. {
            while walk.inputs.symbol(number).is_none() {
                let Some(id) = wanted.pop() else {
                    // Revisions are never reused, so the walk has seen what the passes saw.
                    return core.read(|program| program.check(reads)).is_ok().then_some(walk);
                };
                if walk.inputs.number(id).is_none() {
                    walk.take(walk.name_of(id)?)?;
                }
            }
            if unread.contains(&walk.inputs.symbol(number)?) {
                walk.take(Step::Look(number))?;
            }
        }
        None
    }

    /// A local variable has no name that lasts.
    fn name_of(&self, id: SymbolId) -> Option<Step> {
        self.staged.core.read(|program| {
            let symbol =
                program.module().get(id).filter(|it| it.scope().is_none() || it.as_global().is_none())?;
            let unit = symbol.scope().filter(|&unit| unit != self.function.symbol.unit).map(|unit| unit.0);
            Some(Step::Name { name: symbol.name.to_string(), is_local: symbol.scope().is_some(), unit })
        })
    }

    /// Asks for the code of that body to be stored.
    pub(super) fn keep(
        &mut self,
        body: &Body,
        premises: &Premises,
        [is_speculative, may_be_withdrawn]: [bool; 2],
    ) -> Option<Keep<'_>> {
        let (inputs, engine) = (&self.inputs, &self.staged.core.engine);
        for definition in premises.resumed.iter().chain([self.function]) {
            engine.keep_counters(definition);
        }
        self.cache.put(
            self.cache.key(Kind::HasOptimized(premises.ticket.job), self.cache.recall(self.function)?.hash),
            Vec::new(),
        );
        let head = Head {
            trail: std::mem::take(&mut self.trail),
            hash: inputs.hash(),
            named: named_by(body).into_iter().map(|id| inputs.number(id)).collect::<Option<_>>()?,
            resumed: premises
                .resumed
                .iter()
                .map(|definition| inputs.number(definition.id))
                .collect::<Option<_>>()?,
            shapes: shapes(premises, self.function),
            attempt: self
                .function
                .profile()
                .map(|profile| (premises.ticket.number() as u32, profile.jobs.misses())),
            has_checks: jit_host_optimizers::exits::has_guards(body),
            is_speculative,
            may_be_withdrawn,
        };
        Some(Keep { key: self.key, head: encode(&head), inputs })
    }
}

fn shapes(premises: &Premises, function: &Arc<Definition>) -> Vec<Option<u64>> {
    let own = (premises.ticket.job != Job::Function).then_some(function);
    premises.resumed.iter().chain(own).map(|definition| Some(definition.profile()?.shape)).collect()
}

fn named_by(body: &Body) -> Vec<SymbolId> {
    let mut named = Vec::new();
    for constant in body.constants() {
        constant.for_each_symbol(&mut |id| named.push(id));
    }
    named
}

/// Copies the imports of the symbols that are not `known` yet.
fn import(
    staged: &mut Staged,
    reads: &mut Vec<Read>,
    symbols: &[SymbolId],
    known: Option<&Inputs>,
) -> Option<()> {
    Arc::clone(&staged.core).read(|program| {
        for &id in symbols.iter().filter(|&&id| known.is_none_or(|known| known.number(id).is_none())) {
            if matches!(program.get(id)?.place, Place::Function(_) | Place::Native { .. }) {
                reads.push(program.note(Fact::Binding, id));
            }
            staged.note_symbol(program, id);
            staged.imports.add(&staged.core.engine, program, &[Constant::symbol(id)]);
        }
        Some(())
    })?;
    staged.imports.find_missing(|name| staged.core.native_address(name));
    Some(())
}

/// Publishes the code that the cache has for a job, if it has any that fits.
pub(crate) fn optimized(core: &Hold, function: &Arc<Definition>, job: Job) -> Option<()> {
    let cache = core.engine.cache.as_ref()?;
    // Most functions have no such code, and this is quicker to find out.
    cache.get::<()>(cache.key(Kind::HasOptimized(job), cache.digest(function, None)?.hash))?;
    let _span = tracing::info_span!("restore optimized", function = &*function.symbol.name).entered();
    function.is_wanted.store(true, Relaxed);
    let mut walk = Walk::start(core, function, job)?;
    let (head, code): (Head, _) = cache.get(walk.key)?;
    head.trail.into_iter().try_for_each(|step| walk.take(step))?;
    let Walk { mut staged, inputs, reads, .. } = walk;
    (inputs.hash() == head.hash).then_some(())?;

    let ids =
        |numbers: &[u32]| numbers.iter().map(|&number| inputs.symbol(number)).collect::<Option<Vec<_>>>();
    let (named, resumed) = (ids(&head.named)?, ids(&head.resumed)?);
    let resumed = core.read(|program| {
        program.check(&reads).ok()?;
        resumed.into_iter().map(|id| program.definition(id).cloned()).collect::<Option<Vec<_>>>()
    })?;
    let needs_baseline = head.attempt.is_some() || head.may_be_withdrawn;
    for definition in resumed.iter().chain(needs_baseline.then_some(function)) {
        core.compile_ahead(definition).ok()?;
    }
    resumed.iter().try_for_each(|definition| core.compile_resumption(definition).ok())?;
    let ticket = match head.attempt {
        Some((number, _)) => Ticket::from_number(number)?,
        None => Ticket::NONE,
    };
    let premises =
        Premises { revisions: reads.iter().filter_map(Read::definition).collect(), resumed, ticket };
    (shapes(&premises, function) == head.shapes).then_some(())?;
    let code = core.engine.restore_optimized(
        function,
        &code,
        (&inputs, &staged.imports),
        &premises,
        head.has_checks,
    )?;
    if let Some((profile, (_, misses))) = function.profile().zip(head.attempt) {
        profile.jobs.adopt(ticket, misses);
    }
    let (name, code_bytes): (Name, _) = (function.symbol.name.clone(), code.range().len());
    let event = Event::Published {
        function: name,
        change: Change::Optimization,
        enters_loop: job != Job::Function,
        code_bytes,
    };
    staged.reads.extend_from_slice(&reads);
    let optimized = Optimized {
        code,
        body: OptimizedBody::Restored(named.into_iter().map(Constant::symbol).collect()),
        types: function.types.clone(),
        loops: Vec::new(),
        reads,
        premises,
        is_speculative: head.is_speculative,
        is_builtin: true,
    };
    staged.publication.optimizations.push(Optimization { function: function.id, optimized });
    let outcome = Prepared::of(staged, Change::Optimization, vec![event]).commit();
    if let (Err(_), Some(profile)) = (&outcome, function.profile()) {
        profile.jobs.reopen(job);
    }
    outcome.ok()
}

impl Core {
    /// The imports of a definition's body, if the cache knows which symbols that names without decoding it.
    pub(super) fn recalled_imports(&self, definition: &Arc<Definition>) -> Option<Imports> {
        let named = &self.engine.cache.as_ref()?.recall(definition)?.symbols;
        let named: Vec<_> = named.iter().copied().map(Constant::symbol).collect();
        let mut imports = self.read(|program| {
            program.check(&[Read::of(definition)]).ok()?;
            Some(Imports::of(&self.engine, program, definition, &named))
        })?;
        imports.add_labels(&self.engine, definition);
        imports.find_missing(|name| self.native_address(name));
        Some(imports)
    }

    /// Writes the cache's new code, with what has been counted so far.
    pub(crate) fn write_cache(&self) {
        let Some(cache) = &self.engine.cache else { return };
        let compiled: Vec<_> = self.read(|program| {
            let functions = program.module().defined_functions().filter(|&id| !program.lacks_code(id));
            functions.filter_map(|id| program.definition(id).cloned()).collect()
        });
        for definition in compiled {
            self.engine.keep_counters(&definition);
        }
        cache.write();
    }

    /// Gives a definition the baseline code that the cache has for it, if that takes no decoding.
    pub(crate) fn restore_baseline(&self, definition: &Arc<Definition>) -> bool {
        definition.baseline().is_some()
            || self
                .recalled_imports(definition)
                .is_some_and(|imports| self.engine.restore_baseline(definition, &imports))
    }
}
