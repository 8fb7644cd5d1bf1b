//! Loads whole modules, for good or as private units.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use jit_host_backend::Libraries;
use jit_host_ir::mover::{Mover, Reference, Resolution, ValueMap};
use jit_host_ir::{Linkage, Module, Symbol, SymbolId, SymbolKind, Unit, Visibility, verify};

use super::lifecycle::Lifecycle;
use super::staging::{Arrival, Staged};
use super::{Place, Program, sections, spelling};
use crate::host::Shared;
use crate::process::lending;
use crate::{Error, Result, fork, sys};

/// A private unit has its own of these, so that its exit handlers can run when it goes.
const PER_UNIT_IMPORTS: [&str; 2] = ["__dso_handle", "atexit"];

/// Loads a module into the program's own namespace.
pub(crate) fn shared(host: &Shared, mut module: Module) -> Result<Unit> {
    let (_busy, _span) = (fork::postpone(), tracing::info_span!("load").entered());
    admit(host, &mut module)?;
    // Loading the same text twice must not merge its internal symbols.
    while !host.program_mut().claimed_units.insert(module.unit()) {
        module.set_unit(Unit::derived_from(module.unit().0.to_le_bytes()));
    }
    let unit = module.unit();
    let loading = Loading::new(host, &mut module, None);
    match claim_empty_program(host, &module) {
        Some(staged) => loading.take_whole(staged, module),
        None => loading.move_in(&module),
    }
    .inspect_err(|_| _ = host.program_mut().claimed_units.remove(&unit))?;
    Ok(unit)
}

/// Loads a module as a unit whose definitions nobody else can name.
pub(crate) fn private(host: &Shared, mut module: Module) -> Result<Unit> {
    let _busy = fork::postpone();
    admit(host, &mut module)?;
    host.reclaim_if_due();
    let unit = Unit::fresh();
    let loading = Loading::new(host, &mut module, Some(unit));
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
    loading.move_in(&module)?;
    Ok(unit)
}

fn check_target(host: &Shared, module: &Module) -> Result<()> {
    if module.types() != &host.types {
        return Err(jit_host_ir::Error::ContextMismatch.into());
    }
    let triple = module.triple.as_ref().filter(|triple| !triple.is_empty() && !sys::runs_triple(triple));
    match triple.or(module.data_layout.as_ref().filter(|_| !module.has_host_layout())) {
        Some(target) => Err(Error::WrongTarget { module: module.name.clone(), target: target.clone() }),
        None => Ok(()),
    }
}

/// Refuses a module that is ill-formed, or not for this host, and does what a linker would do within it.
pub(crate) fn admit(host: &Shared, module: &mut Module) -> Result<()> {
    check_target(host, module)?;
    if !module.is_as_read() {
        verify::module(module)?;
    }
    sections::refuse_hooks_in_assembly(module)?;
    spelling::unify(module)?;
    sections::define_bounds(module)
}

/// The first module can keep its handles, and so needs no move, which would load every lazy body.
fn claim_empty_program(host: &Shared, module: &Module) -> Option<Staged> {
    let mut program = host.program_mut();
    let bound = module.symbols().last()?.0.as_u32() + 1;
    let is_untouched = program.module.upcoming_ids().zip(0..bound).all(|(id, index)| id.as_u32() == index);
    if !program.module.is_empty() || !is_untouched {
        return None;
    }
    let handles: Vec<_> = (0..bound).map(|_| program.module.claim_handle()).collect();
    let (used, spare): (Vec<_>, Vec<_>) = handles.into_iter().partition(|&id| module.get(id).is_some());
    spare.into_iter().for_each(|id| program.module.release_handle(id));
    Some(Staged::with_claims(&host.hold(), used, Vec::new()))
}

struct Loading<'a> {
    host: &'a Shared,
    /// The module without its symbols.
    header: Module,
    owner: Option<Unit>,
    lifecycle: Lifecycle,
    exit_handlers: Option<Arc<Libraries>>,
    lends_code: bool,
}

impl<'a> Loading<'a> {
    fn new(host: &'a Shared, module: &mut Module, owner: Option<Unit>) -> Self {
        let lifecycle = Lifecycle::extract(module);
        let imports =
            || module.symbols().filter(|(_, symbol)| !symbol.is_defined()).map(|(_, symbol)| &*symbol.name);
        let exits = owner.is_some() && imports().any(|name| PER_UNIT_IMPORTS.contains(&name));
        let mut header = Module::new(&host.types, module.name.clone());
        header.set_unit(module.unit());
        copy_header(module, &mut header);
        let exit_handlers = exits.then(|| Arc::new(Libraries::with_stand_ins(lending::stand_in)));
        Self {
            host,
            header,
            owner,
            lifecycle,
            exit_handlers,
            lends_code: imports().any(lending::is_untracked),
        }
    }

    fn take_whole(&self, mut staged: Staged, module: Module) -> Result<()> {
        let arrivals =
            module.into_symbols().map(|(id, symbol)| Arrival { id, symbol, owner: None, entry: None });
        staged.stage(arrivals.collect(), None)?;
        match self.commit(&mut staged, Some) {
            // Another thread brought one of the same names meanwhile, so a move is needed after all.
            Err(Error::Stale(_)) => {
                let mut module = self.header.clone();
                for item in std::mem::take(&mut staged.items) {
                    while module.claim_handle() != item.id {}
                    module.fill(item.id, item.symbol)?;
                }
                self.move_in(&module)
            }
            outcome => outcome,
        }
    }

    fn move_in(&self, module: &Module) -> Result<()> {
        loop {
            let (mut staged, plan, entries) = Staged::plan(
                &self.host.hold(),
                |program| {
                    let roots = winners(program, module)?;
                    Ok(Mover::new(module).materializer(match_or_copy).plan(&program.module, &roots)?)
                },
                |program, plan| {
                    let entry =
                        |&(id, _): &(SymbolId, Symbol)| program.live(id).map(|live| live.entry.clone());
                    Ok(plan.replaced().iter().map(entry).collect::<Vec<_>>())
                },
            )?;
            let (added, replaced, values): (_, _, ValueMap) = plan.into_parts();
            let arrivals =
                replaced.into_iter().zip(entries).chain(added.into_iter().map(|symbol| (symbol, None)));
            let arrivals =
                arrivals.map(|((id, symbol), entry)| Arrival { id, symbol, owner: self.owner, entry });
            staged.stage(arrivals.collect(), self.exit_handlers.as_deref())?;
            staged.lease(&Default::default());
            match self.commit(&mut staged, |id| values.symbol(id)) {
                // Another thread brought one of the same names meanwhile.
                Err(Error::Stale(_)) => continue,
                outcome => return outcome,
            }
        }
    }

    fn commit(&self, staged: &mut Staged, handle: impl Fn(SymbolId) -> Option<SymbolId>) -> Result<()> {
        let mut program = self.host.program_mut();
        staged.check(&program)?;
        let switched = staged.commit(&mut program);
        program.switch_to_best_code(self.host, &switched);
        match self.owner {
            Some(unit) => {
                let record = program.private_units.entry(unit).or_default();
                (record.exit_handlers, record.lends_code) = (self.exit_handlers.clone(), self.lends_code);
            }
            None => {
                if program.permanent_units.is_empty() {
                    copy_header(&self.header, &mut program.module);
                }
                program.permanent_units.push(self.header.unit());
            }
        }
        program
            .lifecycle_mut(self.owner)
            .into_iter()
            .for_each(|lifecycle| lifecycle.extend(&self.lifecycle, &handle));
        program.module.lacks_rich_debug_info |= self.header.lacks_rich_debug_info;
        self.host.lends_code.fetch_or(self.lends_code, Relaxed);
        Ok(())
    }
}

fn copy_header(from: &Module, to: &mut Module) {
    (to.source_filename, to.triple) = (from.source_filename.clone(), from.triple.clone());
    (to.data_layout, to.named_metadata) = (from.data_layout.clone(), from.named_metadata.clone());
    to.lacks_rich_debug_info |= from.lacks_rich_debug_info;
}

/// The definitions that the program takes from the module.
fn winners(program: &Program, module: &Module) -> Result<Vec<SymbolId>> {
    let mut roots = Vec::new();
    for (id, symbol) in module.symbols().filter(|(_, symbol)| symbol.is_defined()) {
        let Some(known) = program.module.lookup(symbol.scope(), &symbol.name) else {
            roots.push(id);
            continue;
        };
        let is_open = !program.module[known].is_defined()
            && matches!(
                (program.binding(known).map(|binding| &binding.place), &symbol.kind),
                (Some(Place::Function(_)), SymbolKind::Function(_))
                    | (Some(Place::Derived), SymbolKind::Global(_) | SymbolKind::Alias(_))
            );
        if is_open {
            roots.push(id);
        } else if symbol.linkage == Linkage::External || symbol.linkage.is_local() {
            let reason = format!("{} defines it, and the program has it already", module.name);
            return Err(Error::refused(&symbol.name, reason));
        }
    }
    Ok(roots)
}

/// Every definition is a root or has lost to the program's, so what is left is never merged across units.
fn match_or_copy(reference: &Reference<'_>) -> jit_host_ir::Result<Resolution> {
    reference.counterpart.map_or(Ok(Resolution::Copy), |id| reference.matched_with(id))
}
