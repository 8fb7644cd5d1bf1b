//! Publishes new definitions, and new symbols.

use std::sync::atomic::Ordering::Relaxed;

use jit_host_ir::mover::{BringAlong, Materializer, Mover, Plan, Reference, Resolution};
use jit_host_ir::{Module, Name, Symbol, SymbolId, SymbolKind, Unit};
use rustc_hash::FxHashSet;

use super::{signature, verify_moved};
use crate::process::lending;
use crate::program::references::holds_labels;
use crate::program::staging::{Arrival, Staged, Switched, stale};
use crate::program::{Entry, Place, Program};
use crate::working::Generating;
use crate::{Change, Error, Event, Result, Tier, WorkingModule, compile};

pub(super) struct Redefinition {
    /// The functions that were asked for, each with the size of its code.
    functions: Vec<(Name, usize)>,
    /// The version of each function that it was planned to replace.
    replaced: Vec<(SymbolId, u64)>,
    /// Those whose signature changes. Old frames go on calling the planned version.
    new_signatures: Vec<SymbolId>,
    /// Whether it imports something through which native code may keep its addresses for good.
    lends_code: bool,
}

/// What a replaced symbol keeps.
struct Inherited {
    owner: Option<Unit>,
    entry: Option<Entry>,
    version: Option<u64>,
}

impl Redefinition {
    pub(super) fn prepare(working: &mut WorkingModule, roots: &[SymbolId]) -> Result<(Staged, Self)> {
        let (host, source) = (&working.host, &working.module);
        let look = |program: &Program, plan: &Plan| {
            signature::check_declarations(source, program, plan)?;
            working.generating.iter().try_for_each(|asked| check_still_wanted(program, plan, asked))?;
            let inherited = plan.replaced().iter().map(|(id, symbol)| inherit(program, *id, symbol));
            let tables = label_tables(program, plan)?;
            let companions = program.choose_companions(plan, tables.iter().map(|table| table.id))?;
            Ok((inherited.collect::<Result<Vec<_>>>()?, tables, companions))
        };
        let (mut staged, plan, (inherited, tables, companions)) =
            Staged::plan(host, |program| Ok(plan(source, &program.module, roots)?), look)?;
        verify_moved(source, &plan)?;
        let roots = plan.roots().to_vec();
        let is_lent_to = |symbol: &Symbol| !symbol.is_defined() && lending::is_untracked(&symbol.name);
        let lends_code = plan.values().symbols().any(|(from, _)| is_lent_to(&source[from]));
        let (added, replaced, _) = plan.into_parts();

        // What comes along is unloaded with those that brought it, if they all go together.
        let owner = inherited
            .first()
            .and_then(|first| first.owner)
            .filter(|&unit| inherited.iter().all(|old| old.owner == Some(unit)));
        let (mut arrivals, mut versions, mut new_signatures) = (tables, Vec::new(), Vec::new());
        for ((id, symbol), Inherited { owner, entry, version }) in replaced.into_iter().zip(inherited) {
            versions.extend(version.map(|version| (id, version)));
            new_signatures.extend((version.is_some() && entry.is_none()).then_some(id));
            version.inspect(|&version| working.premises.note_replaced(version));
            arrivals.push(Arrival { id, symbol, owner, entry });
        }
        arrivals.extend(added.into_iter().map(|(id, symbol)| Arrival::brought_along(id, symbol, owner)));
        let compiled = staged.stage(arrivals, None).and_then(|()| {
            staged.lease(&companions);
            new_signatures.iter().try_for_each(|&id| part_with(&staged, id))?;
            staged.compile(&roots)
        });
        compiled.map_err(|error| staged.explain(error))?;

        let (mut functions, roots) = (Vec::new(), FxHashSet::from_iter(roots));
        for item in staged.items.iter().filter(|item| roots.contains(&item.id)) {
            let Some(live) = item.binding.place.live() else { continue };
            working.premises.note_successor(item.id, live.version);
            working.generating.iter_mut().for_each(|asked| asked.own_versions.push(live.version));
            functions
                .extend(live.baseline.as_ref().map(|code| (item.symbol.name.clone(), code.range().len())));
        }
        Ok((staged, Self { functions, replaced: versions, new_signatures, lends_code }))
    }

    pub(super) fn commit(
        self,
        staged: &mut Staged,
        program: &mut Program,
        events: &mut Vec<Event>,
    ) -> Result<Switched> {
        self.replaced
            .iter()
            .try_for_each(|&(id, version)| self.check_replaced(program, staged, id, version))?;
        self.new_signatures.iter().try_for_each(|&id| signature::check_callers(program, staged, id))?;
        if self.lends_code {
            staged.host.lends_code.store(true, Relaxed);
            // It may lend whatever it defines or refers to.
            for unit in staged.units_met() {
                program.private_units.entry(unit).and_modify(|unit| unit.lends_code = true);
            }
        }
        let mut switched = staged.commit(program);
        for &id in &self.new_signatures {
            // Code that is current must not refer to an entry that is retired.
            for caller in signature::optimized_callers(program, id) {
                program.withdraw_optimizations(caller);
                switched.push(caller);
            }
        }
        staged.host.counters.here().redefinitions.add(self.functions.len());
        let published = |(function, code_bytes)| Event::Published {
            function,
            change: Change::Redefinition,
            enters_loop: false,
            code_bytes,
        };
        events.extend(
            self.functions.into_iter().filter(|_| staged.host.config.observer.is_some()).map(published),
        );
        Ok(switched)
    }

    /// The last of two redefinitions wins, provided that it serves the callers of the first.
    fn check_replaced(&self, program: &Program, staged: &Staged, id: SymbolId, planned: u64) -> Result<()> {
        let (old, live) = (&program.module[id], program.live(id).expect("its serial has been checked"));
        if live.sealed {
            return Err(Error::Sealed(old.name.clone()));
        }
        if live.version == planned {
            return Ok(());
        }
        program.expose_addresses_in(old);
        let both = old.as_function().zip(staged.item(id).and_then(|item| item.symbol.as_function()));
        let serves =
            both.is_some_and(|(old, new)| signature::serves_callers(program.module.types(), old, new));
        if serves && !self.new_signatures.contains(&id) { Ok(()) } else { Err(stale(program, id)) }
    }
}

/// A definition that arrives after this makes the plan stale, and so comes here too.
fn check_still_wanted(program: &Program, plan: &Plan, asked: &Generating) -> Result<()> {
    let is_anothers = |id| program.version(id).is_some_and(|version| !asked.own_versions.contains(&version));
    match plan.replaced().iter().find(|&&(id, _)| id == asked.function) {
        Some(&(id, ref new)) if program.module[id].is_defined() && is_anothers(id) => {
            Err(Error::refused(&new.name, "it has been defined since the generator was asked for it"))
        }
        _ => Ok(()),
    }
}

/// Readies a function for giving way to one with another signature.
fn part_with(staged: &Staged, function: SymbolId) -> Result<()> {
    let program = staged.host.program();
    // This loads every body, which the commit then does not wait for.
    staged.check(&program).and_then(|()| signature::check_callers(&program, staged, function))?;
    let (is_defined, entry) = (program.module[function].is_defined(), program.entry_of(function)?);
    drop(program);
    // Old frames may yet call it, and by then its body is gone.
    if is_defined { compile::now(&staged.host, &entry, Tier::Baseline) } else { Ok(()) }
}

/// Moves the roots. A table of their labels goes with them, since a new definition has new label numbers.
pub(super) fn plan(source: &Module, main: &Module, roots: &[SymbolId]) -> jit_host_ir::Result<Plan> {
    let policy = |reference: &Reference<'_>| match reference.counterpart {
        Some(id) if holds_labels(reference.symbol, |function| roots.contains(&function)) => {
            Ok(Resolution::Replace(id))
        }
        _ => BringAlong.materialize(reference),
    };
    Mover::new(source).materializer(policy).plan(main, roots)
}

/// The main module's own tables of the redefined functions' labels, to be written anew.
fn label_tables(program: &Program, plan: &Plan) -> Result<Vec<Arrival>> {
    let has_labels =
        |symbol| compile::definition(symbol).is_ok_and(|(_, body)| body.labels().next().is_some());
    let with_labels: Vec<_> =
        plan.replaced().iter().filter(|(_, symbol)| has_labels(symbol)).map(|&(id, _)| id).collect();
    if with_labels.is_empty() {
        return Ok(Vec::new());
    }
    let mut kept: FxHashSet<_> = plan.values().symbols().map(|(_, id)| id).collect();
    plan.replaced().iter().for_each(|(id, _)| _ = kept.remove(id));
    let kept = kept.into_iter().filter_map(|id| Some((id, program.module.get(id)?)));
    let tables = kept.filter(|(_, table)| holds_labels(table, |id| with_labels.contains(&id)));
    Ok(tables
        .map(|(id, table)| Arrival { id, symbol: table.clone(), owner: program.owner(id), entry: None })
        .collect())
}

fn inherit(program: &Program, id: SymbolId, new: &Symbol) -> Result<Inherited> {
    let (old, binding) = (&program.module[id], program.binding(id).ok_or(Error::Unloaded)?);
    let refuse = |reason| Err(Error::refused(&old.name, reason));
    let entry = match (&binding.place, &old.kind, &new.kind) {
        _ if !new.is_defined() => return Err(jit_host_ir::Error::NoBody(new.name.clone()).into()),
        (Place::Function(live), ..) if live.sealed => return Err(Error::Sealed(old.name.clone())),
        (Place::Function(live), SymbolKind::Function(before), SymbolKind::Function(after)) => {
            program.expose_addresses_in(old);
            let fits =
                if old.is_defined() { signature::serves_callers } else { signature::matches_declaration };
            fits(program.module.types(), before, after).then(|| live.entry.clone())
        }
        (Place::Derived, SymbolKind::Global(_), SymbolKind::Global(_)) => None,
        (Place::Data(_), _, SymbolKind::Global(_)) if holds_labels(new, |_| true) => None,
        (Place::Native(_), ..) => return refuse("it is native, and code may have its address already"),
        (_, SymbolKind::Global(_), SymbolKind::Global(_)) => {
            return refuse("a variable keeps its address and its value");
        }
        _ => return refuse("only a function can be redefined, and only as a function"),
    };
    Ok(Inherited { owner: binding.owner, entry, version: program.version(id) })
}
