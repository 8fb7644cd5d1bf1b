//! Loads whole modules, for good or as private units.

use std::sync::Arc;

use jit_host_backend::Libraries;
use jit_host_ir::mover::{Mover, Reference, Resolution};
use jit_host_ir::{Linkage, Module, Symbol, SymbolId, SymbolKind, Unit, Visibility};

use super::Hold;
use super::executable::Places;
use super::staging::{Incoming, Predecessor, Staged, is_lent_to, owner_of_definition, owner_of_import};
use crate::code::Place;
use crate::process::error::{Error, Result};
use crate::process::stand_ins;
use crate::program::{Fact, Lifecycle, Owner, Program, Read};

/// A private unit has its own of these, so that its exit handlers can run when it goes.
const PER_UNIT_IMPORTS: [&str; 2] = ["__dso_handle", "atexit"];

/// Loads a module into the program's own namespace.
pub(crate) fn shared(core: &Hold, mut module: Module) -> Result<Unit> {
    let _span = tracing::info_span!("load").entered();
    core.admit(&mut module)?;
    let loading = Loading::new(core, &mut module, None);
    let Some(mut module) = loading.take_whole(module, Places::default())? else {
        return Ok(loading.header.unit());
    };
    loop {
        // Loading the same text twice must not merge its internal symbols.
        while core.read(|program| program.is_permanent(module.unit())) {
            module.set_unit(Unit::derived_from(module.unit().0.to_le_bytes()));
        }
        match loading.move_in(&module) {
            Err(Error::Stale(_)) => {}
            outcome => return outcome.map(|()| module.unit()),
        }
    }
}

/// Loads the host's first module, which has been admitted. Some of its symbols have their places already.
pub(super) fn first(core: &Hold, mut module: Module, places: Places) -> Result<Unit> {
    let loading = Loading::new(core, &mut module, None);
    match loading.take_whole(module, places)? {
        Some(module) if module.symbols().next().is_some() => {
            Err(Error::refused(&module.name, "a program must be the first thing that its host loads"))
        }
        _ => Ok(loading.header.unit()),
    }
}

/// Loads a module as a unit whose definitions nobody else can name.
pub(crate) fn private(core: &Hold, mut module: Module) -> Result<Unit> {
    core.admit(&mut module)?;
    core.engine.expect_unit();
    core.reclaim_if_due();
    let unit = Unit::fresh();
    let loading = Loading::new(core, &mut module, Some(unit));
    internalize(&mut module, unit)?;
    loop {
        match loading.move_in(&module) {
            Err(Error::Stale(_)) => {}
            outcome => return outcome.map(|()| unit),
        }
    }
}

fn internalize(module: &mut Module, unit: Unit) -> Result<()> {
    let is_own = |symbol: &Symbol| symbol.is_defined() || PER_UNIT_IMPORTS.contains(&&*symbol.name);
    let own: Vec<_> = module.symbols().filter(|(_, symbol)| is_own(symbol)).map(|(id, _)| id).collect();
    for id in own {
        let internalize = |symbol: &mut Symbol| {
            symbol.linkage = if symbol.linkage.is_local() { symbol.linkage } else { Linkage::Internal };
            (symbol.unit, symbol.visibility, symbol.comdat) = (unit, Visibility::Default, None);
        };
        // Internal symbols of several linked units may share a name; nobody can ask for those that lose it.
        if module.edit(id, internalize).is_err() {
            module.edit(id, |symbol| {
                internalize(symbol);
                symbol.name = format!("{}.{}", symbol.name, id.as_u32()).into();
            })?;
        }
    }
    Ok(())
}

struct Loading<'a> {
    core: &'a Hold,
    /// The module without its symbols.
    header: Module,
    /// The private unit that it becomes.
    home: Option<Unit>,
    lifecycle: Lifecycle,
    exit_handlers: Option<Arc<Libraries>>,
}

impl<'a> Loading<'a> {
    fn new(core: &'a Hold, module: &mut Module, home: Option<Unit>) -> Self {
        let lifecycle = Lifecycle::extract(module);
        let is_per_unit =
            |(_, symbol): (_, &Symbol)| !symbol.is_defined() && PER_UNIT_IMPORTS.contains(&&*symbol.name);
        let exits = home.is_some() && module.symbols().any(is_per_unit);
        let mut header = Module::new(module.types(), module.name.clone());
        header.set_unit(module.unit());
        header.copy_header(module);
        let exit_handlers = exits.then(|| Arc::new(Libraries::with_stand_ins(stand_ins::find)));
        Self { core, header, home, lifecycle, exit_handlers }
    }

    /// The first module can keep its ids, and so needs no move, which would load every lazy body. Any other is
    /// given back.
    fn take_whole(&self, module: Module, places: Places) -> Result<Option<Module>> {
        let (ids, bound) =
            (&self.core.store.ids, module.symbols().last().map_or(0, |(id, _)| id.as_u32() + 1));
        if bound == 0 || !ids.claim_first(bound) {
            return Ok(Some(module));
        }
        let mut staged = Staged::new(self.core, module.types());
        let (used, spare): (Vec<_>, Vec<_>) =
            (0..bound).map(SymbolId::from_u32).partition(|&id| module.get(id).is_some());
        (staged.claimed, staged.placed) = (used, places);
        ids.release(spare.into_iter());
        staged.reads.push(Read::absent(Fact::Content, &module.name));
        let mut bodies = module.symbols().filter_map(|(_, symbol)| symbol.as_function()?.body.as_ref());
        // A sealed program hardly ever asks who refers to a symbol.
        staged.publication.is_unindexed =
            self.core.engine.settings.sealed || bodies.any(|body| body.loaded().is_none());
        drop(bodies);
        let incoming = module.into_symbols().map(|(id, symbol)| Incoming {
            id,
            symbol,
            owner: Owner::Host,
            predecessor: None,
        });
        staged.stage(incoming.collect(), None)?;
        match self.commit(&mut staged, self.header.unit(), Some) {
            // Another thread was quicker, so a move is needed after all.
            Err(Error::Stale(_)) => {
                let mut module = self.header.clone();
                for arrival in staged.publication.arrivals.drain(..) {
                    module.fill(arrival.id, arrival.symbol)?;
                }
                Ok(Some(module))
            }
            outcome => outcome.map(|()| None),
        }
    }

    fn move_in(&self, module: &Module) -> Result<()> {
        let mut staged = Staged::new(self.core, module.types());
        staged.publication.lends_code = module.symbols().any(|(_, symbol)| is_lent_to(symbol));
        let (plan, predecessors, rebinds) = self.core.read(|program| {
            let mover = Mover::new(module).materializer(match_or_copy).handles(staged.ids());
            let plan = mover.plan(program.module(), &winners(program, module)?)?;
            staged.note(program, &plan, |symbol| symbol.as_function().is_none())?;
            let mut predecessors = Vec::new();
            for &(id, _) in plan.replaced() {
                let (record, entry) = (program.record(id), program.record(id).place.entry().cloned());
                let generation = entry.as_ref().map(|_| record.generation);
                predecessors.push(Some(Predecessor { revision: record.revision, entry, generation }));
                staged.reads.push(program.note(Fact::Definition, id));
            }
            let rebinds = plan.replaced().iter().any(|&(id, _)| program.is_bound_import(id));
            Ok::<_, Error>((plan, predecessors, rebinds))
        })?;
        if rebinds {
            self.core.index()?;
        }
        let (added, replaced, values) = plan.into_parts();
        let symbols =
            replaced.into_iter().zip(predecessors).chain(added.into_iter().map(|symbol| (symbol, None)));
        let incoming = symbols.map(|((id, symbol), predecessor)| {
            let is_import = !symbol.is_defined() && !symbol.linkage.is_local();
            let owner = if is_import { owner_of_import } else { owner_of_definition }(&symbol, self.home);
            Incoming { id, symbol, owner, predecessor }
        });
        staged.stage(incoming.collect(), self.exit_handlers.as_deref())?;
        self.commit(&mut staged, module.unit(), |id| values.symbol(id))
    }

    /// `moved` gives the id that each of the module's symbols has in the program.
    fn commit(
        &self,
        staged: &mut Staged,
        unit: Unit,
        moved: impl Fn(SymbolId) -> Option<SymbolId>,
    ) -> Result<()> {
        if self.home.is_none() {
            staged.reads.push(Read::absent(Fact::Unit(unit), &self.header.name));
        }
        staged.publication.escapes.extend(self.lifecycle.functions().filter_map(&moved));
        staged.commit(|change| {
            change.add_unit(unit, self.home, &self.header);
            if let Some(home) = self.home {
                change.private_unit_mut(home).exit_handlers = self.exit_handlers.clone();
            }
            change.lifecycle_mut(self.home).expect("the unit is there").extend(&self.lifecycle, &moved);
        })?;
        Ok(())
    }
}

/// The definitions that the program takes from the module.
fn winners(program: &Program, module: &Module) -> Result<Vec<SymbolId>> {
    let mut roots = Vec::new();
    for (id, symbol) in module.symbols().filter(|(_, symbol)| symbol.is_defined()) {
        let is_strong = symbol.linkage == Linkage::External || symbol.linkage.is_local();
        match program.module().lookup(symbol.scope(), &symbol.name) {
            Some(known) if !is_open_to(program, known, symbol, is_strong) => {
                if is_strong {
                    let reason = format!("{} defines it, and the program has it already", module.name);
                    return Err(Error::refused(&symbol.name, reason));
                }
            }
            _ => roots.push(id),
        }
    }
    Ok(roots)
}

/// Is it a declaration that should get this definition? A weak one gives way to a library's.
fn is_open_to(program: &Program, known: SymbolId, definition: &Symbol, is_strong: bool) -> bool {
    let declared = &program.module()[known];
    let is_alike = declared.thread_local.is_some() == definition.thread_local.is_some()
        && declared.as_function().is_some() == definition.declaration().as_function().is_some();
    !declared.is_defined()
        && is_alike
        && match (&program.record(known).place, &definition.kind) {
            (Place::Function(_), kind) => matches!(kind, SymbolKind::Function(_)),
            (Place::Derived, _) => declared.as_global().is_some(),
            (place, _) => is_strong || place.native_address() == Some(0),
        }
}

/// Every definition is a root or has lost to the program's, so what is left is never merged across units.
fn match_or_copy(reference: &Reference<'_>) -> jit_host_ir::Result<Resolution> {
    reference.counterpart.map_or(Ok(Resolution::Copy), |id| reference.matched_with(id))
}
