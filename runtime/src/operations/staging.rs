//! Symbols on their way into the main module.
//!
//! Loading and publishing take the same three steps. A move is *planned* in one read of the program. Its symbols
//! are *staged* with no lock held: they get their slots, memory and code, and nobody else can see them.
//! Then they are *committed*, if what was read is still so.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use jit_host_backend::Libraries;
use jit_host_ir::mover::Plan;
use jit_host_ir::{Body, Symbol, SymbolId, Types, Unit, UnnamedAddress};
use rustc_hash::{FxHashMap, FxHashSet};

use super::Hold;
use super::executable::Places;
use super::handlers::handlers_in;
use super::placement::initialize;
use crate::code::{Definition, Entry, Imports, Place, Revision, Scope, function_and_body, switches_stacks};
use crate::process::error::{Error, Result};
use crate::process::lending;
use crate::program::{Arrival, Fact, Owner, Pin, Program, Publication, Read, Record, Transaction};
use crate::program::{for_each_escape, for_each_escape_in};

/// A symbol to be staged.
pub(super) struct Incoming {
    pub(super) id: SymbolId,
    pub(super) symbol: Symbol,
    pub(super) owner: Owner,
    pub(super) predecessor: Option<Predecessor>,
}

/// What a symbol takes over from the one that it replaces.
pub(super) struct Predecessor {
    pub(super) revision: Revision,
    pub(super) entry: Option<Entry>,
    /// Only if the code that refers to it stays good.
    pub(super) generation: Option<Revision>,
}

pub(super) struct Staged {
    pub(super) core: Hold,
    pub(super) reads: Vec<Read>,
    pub(super) publication: Publication,
    /// The symbols that it refers to, as they will be after the commit.
    pub(super) imports: Imports,
    /// Ids that go back unless this is committed.
    pub(super) claimed: Vec<SymbolId>,
    /// The places that some symbols have already.
    pub(super) placed: Places,
    pins: Vec<Pin>,
    /// The helpers that it refers to or brings. Whether their addresses get out decides how long they stay.
    helpers: FxHashSet<SymbolId>,
    /// The functions that it brings or lets out, and that a signal may reach.
    handlers: Vec<SymbolId>,
    /// Where each symbol is among the arrivals.
    positions: FxHashMap<SymbolId, usize>,
}

impl Staged {
    pub(super) fn new(core: &Hold, types: &Types) -> Self {
        let (reads, publication, claimed, placed, pins, helpers, handlers, positions) = Default::default();
        let imports = Imports::new(&core.engine, types);
        Self {
            core: Arc::clone(core),
            reads,
            publication,
            imports,
            claimed,
            placed,
            pins,
            helpers,
            handlers,
            positions,
        }
    }

    /// The ids for a plan's new symbols.
    pub(super) fn ids(&mut self) -> impl Iterator<Item = SymbolId> {
        std::iter::repeat_with(|| *self.claimed.push_mut(self.core.store.ids.claim()))
    }

    /// Notes what a plan rests on, in the read that made it. `needs_imports` picks the symbols that will be compiled
    /// or initialized before the commit.
    pub(super) fn note(
        &mut self,
        program: &Program,
        plan: &Plan,
        needs_imports: fn(&Symbol) -> bool,
    ) -> Result<()> {
        for (_, id) in plan.values().symbols() {
            self.note_symbol(program, id);
        }
        for (_, symbol) in plan.added() {
            self.reads.push(Read::absent(Fact::Name(symbol.scope()), &symbol.name));
        }
        for (_, symbol) in
            plan.added().iter().chain(plan.replaced()).filter(|(_, symbol)| needs_imports(symbol))
        {
            self.imports.add(&self.core.engine, program, symbol.constants()?);
        }
        Ok(())
    }

    /// Notes that it refers to a symbol, if the program has that.
    pub(super) fn note_symbol(&mut self, program: &Program, id: SymbolId) {
        let Some(record) = program.get(id) else { return };
        self.reads.push(program.note(Fact::Binding, id));
        self.pins.extend(program.pin(id));
        if program.may_lead_to_unit(id) {
            self.publication.perishable.push(id);
        }
        if is_helper(&record.owner, &record.place) {
            self.helpers.insert(id);
        }
        self.publication.lends_code |= is_lent_to(&program.module()[id]);
    }

    /// The private unit that all of these symbols go with, if there is one. What comes along for them goes with it too.
    pub(super) fn note_home(
        &mut self,
        program: &Program,
        ids: impl Iterator<Item = SymbolId>,
    ) -> Option<Unit> {
        let mut records = ids.map(|id| (id, program.record(id)));
        let (id, first) = records.next()?;
        let home = first.home().filter(|&unit| program.takes_members(unit))?;
        // Unlike a member, a helper may stay when its home leaves.
        if let Owner::Users(_) = first.owner {
            self.reads.push(program.note_named(Fact::Home(home), &program.module()[id].name));
        }
        records.all(|(_, record)| record.home() == Some(home)).then_some(home)
    }

    /// What keeps a symbol that a publication needs, and that was not asked for. Only what nobody else can name goes
    /// with the publication's private unit, its `home`.
    pub(super) fn owner_of_needed(&self, symbol: &Symbol, home: Option<Unit>) -> Owner {
        let is_constant =
            symbol.as_global().is_some_and(|global| global.constant) && symbol.thread_local.is_none();
        if !symbol.is_defined() {
            owner_of_import(symbol, home)
        } else if symbol.linkage.is_local() && (symbol.as_function().is_some() || is_constant) {
            Owner::users(home, !self.publication.perishable.is_empty())
        } else {
            owner_of_definition(symbol, home)
        }
    }

    /// Gives each symbol its place, and each variable its first value. Local declarations are looked up in
    /// `local_imports`.
    pub(super) fn stage(&mut self, incoming: Vec<Incoming>, local_imports: Option<&Libraries>) -> Result<()> {
        let (engine, types) = (&self.core.engine, self.imports.types());
        let (mut places, mut functions) = (Vec::with_capacity(incoming.len()), Vec::new());
        for Incoming { id, symbol, predecessor, .. } in &incoming {
            let place = match predecessor.as_ref().and_then(|predecessor| predecessor.entry.as_ref()) {
                Some(entry) => {
                    engine.check_successor(entry, types, symbol)?;
                    Some(Place::Function(entry.clone()))
                }
                None if let Some(place) = self.placed.remove(id) => Some(place),
                None => self.core.place_of(types, symbol, local_imports)?,
            };
            if places.push_mut(place).is_none() {
                functions.push((*id, symbol));
            }
        }
        let mut entries = engine.entries(types, &functions)?.into_iter().map(Place::Function);
        let mut revisions = engine.fresh_revisions(2 * incoming.len());
        self.publication.arrivals.reserve_exact(incoming.len());
        self.positions.reserve(incoming.len());
        for (Incoming { id, mut symbol, owner, predecessor }, place) in incoming.into_iter().zip(places) {
            let place = place.or_else(|| entries.next()).expect("each function has an entry");
            let (fresh, revision) = revisions.next().zip(revisions.next()).expect("each has two");
            let generation =
                predecessor.as_ref().and_then(|predecessor| predecessor.generation).unwrap_or(fresh);
            let record = Record::new(engine, &symbol, (generation, revision), place, owner, types);
            // A string that happens to be equal must not make others keep a unit loaded.
            if record.home().is_some() && symbol.is_mergeable_constant() {
                symbol.unnamed_address = Some(UnnamedAddress::Local);
            }
            if is_helper(&record.owner, &record.place) {
                self.helpers.insert(id);
            }
            self.publication.lends_code |= is_lent_to(&symbol);
            if !symbol.is_defined() && symbol.name == "pthread_create" {
                engine.expects_threads.store(true, Relaxed);
            }
            self.positions.insert(id, self.publication.arrivals.len());
            let replaces = predecessor.map(|predecessor| predecessor.revision);
            if self.core.concerns_handlers(self.publication.arrivals.push_mut(Arrival {
                id,
                symbol,
                record,
                replaces,
            })) {
                self.handlers.push(id);
            }
        }
        self.note_escapes();
        self.initialize_variables()
    }

    fn note_escapes(&mut self) {
        if self.helpers.is_empty() {
            return;
        }
        let Publication { arrivals, escapes, .. } = &mut self.publication;
        for arrival in arrivals {
            for_each_escape(&arrival.symbol, |id| escapes.extend(self.helpers.get(&id)));
        }
    }

    /// Notes which addresses of helpers a body lets out.
    pub(super) fn note_escapes_in(&mut self, body: &Body) {
        for_each_escape_in(body, |id| self.publication.escapes.extend(self.helpers.get(&id)));
    }

    fn initialize_variables(&mut self) -> Result<()> {
        let (engine, arrivals) = (&self.core.engine, &self.publication.arrivals);
        let scope = Arrivals { arrivals, positions: &self.positions };
        for arrival in arrivals.iter().filter(|arrival| arrival.replaces.is_some()) {
            self.imports.replace(engine, &scope, arrival.id);
        }
        for arrival in arrivals.iter().filter(|arrival| arrival.symbol.as_global().is_some()) {
            self.imports.add(engine, &scope, arrival.symbol.constants()?);
        }
        self.imports.find_missing(|name| self.core.native_address(name));
        for Arrival { symbol, record, .. } in &mut self.publication.arrivals {
            initialize(symbol, &mut record.place, &self.imports)?;
        }
        Ok(())
    }

    /// Completes the imports for a body of this definition. Says whether its code may be stored, which it may not if
    /// signal handlers have to be readied for it.
    pub(super) fn add_imports(&mut self, definition: &Arc<Definition>, body: &Body) -> bool {
        let scope = Arrivals { arrivals: &self.publication.arrivals, positions: &self.positions };
        self.imports.add(&self.core.engine, &scope, body.constants());
        self.imports.add_own_labels(&self.core.engine, definition, body);
        self.imports.find_missing(|name| self.core.native_address(name));
        let handlers = handlers_in(body, &self.imports);
        self.handlers.extend(&handlers);
        handlers.is_empty()
    }

    /// Gives every staged function baseline code, so that no caller of a publication waits for a compiler.
    /// One that only came along may fail to compile: that is an error when it is called.
    pub(super) fn compile(&mut self, roots: &[SymbolId]) -> Result<()> {
        for position in 0..self.publication.arrivals.len() {
            let Arrival { id, symbol, record, .. } = &self.publication.arrivals[position];
            let Some(definition) = record.definition(*id, symbol).filter(|it| it.has_body()).cloned() else {
                continue;
            };
            let mut draft = definition.draft()?;
            draft.may_be_stored = self.add_imports(&definition, &draft.body);
            let code = self.core.engine.compile_baseline(&definition, draft, &self.imports);
            match code.and_then(|code| code.refusal.clone().map_or(Ok(()), Err)) {
                Err(Error::Unsupported { .. } | Error::UndefinedSymbol(_))
                    if !roots.contains(&definition.id) => {}
                outcome => outcome?,
            }
        }
        self.ready_callees_for_signals();
        Ok(())
    }

    /// A signal may reach the staged code in the moment of its commit. So what that calls in the program is compiled first.
    fn ready_callees_for_signals(&self) {
        if self.handlers.is_empty() {
            return;
        }
        let (mut callees, mut signatures) = (self.handlers.clone(), FxHashSet::default());
        for (_, body) in self.publication.arrivals.iter().filter_map(|it| function_and_body(&it.symbol).ok())
        {
            callees.extend(self.core.possible_callees(body, &mut signatures));
        }
        self.core.ready_for_signals(callees);
    }

    /// Frees what served only to place and compile, so that the commit does not have to.
    pub(super) fn finish_preparing(&mut self) {
        (self.placed, self.helpers, self.positions) = Default::default();
        self.imports.clear();
    }

    /// Commits, with whatever `also` changes in the same step. Returns whether each optimization took effect.
    pub(super) fn commit(&mut self, also: impl FnOnce(&mut Transaction<'_>)) -> Result<Vec<bool>> {
        let installed = self.core.commit(&self.reads, |change| {
            let installed = change.publish(&mut self.publication)?;
            self.claimed.clear();
            change.unpin(&mut self.pins);
            also(change);
            Ok(installed)
        })?;
        self.core.ready_for_signals(std::mem::take(&mut self.handlers));
        Ok(installed)
    }
}

impl Drop for Staged {
    fn drop(&mut self) {
        if !self.claimed.is_empty() {
            self.core.store.ids.release(self.claimed.drain(..));
        }
        self.core.unpin(std::mem::take(&mut self.pins));
    }
}

/// A definition stays for good, unless nobody can name it but the private unit that it arrives for.
pub(super) fn owner_of_definition(symbol: &Symbol, home: Option<Unit>) -> Owner {
    match home {
        Some(unit) if symbol.linkage.is_local() => Owner::Unit(unit),
        _ => Owner::Host,
    }
}

/// An import serves all who name it. Coroutines may outlive the code that made them, though not its unit.
pub(super) fn owner_of_import(symbol: &Symbol, home: Option<Unit>) -> Owner {
    if home.is_none() && switches_stacks(symbol) { Owner::Host } else { Owner::users(None, false) }
}

fn is_helper(owner: &Owner, place: &Place) -> bool {
    matches!((owner, place), (Owner::Users(_), Place::Function(_) | Place::Data(_)))
}

/// Is it an import through which native code may keep the program's addresses for good?
pub(super) fn is_lent_to(symbol: &Symbol) -> bool {
    !symbol.is_defined() && lending::is_untracked(&symbol.name)
}

struct Arrivals<'a> {
    arrivals: &'a [Arrival],
    positions: &'a FxHashMap<SymbolId, usize>,
}

impl Scope for Arrivals<'_> {
    fn symbol(&self, id: SymbolId) -> Option<(&Symbol, &Place)> {
        let Arrival { symbol, record, .. } = &self.arrivals[*self.positions.get(&id)?];
        Some((symbol, &record.place))
    }

    fn definition(&self, id: SymbolId) -> Option<&Arc<Definition>> {
        let Arrival { symbol, record, .. } = &self.arrivals[*self.positions.get(&id)?];
        record.definition(id, symbol)
    }
}
