//! Prepares new definitions, and new symbols.

use jit_host_ir::mover::{BringAlong, Materializer, Mover, Plan, Reference, Resolution};
use jit_host_ir::{Module, Symbol, SymbolId, SymbolKind, Types};
use rustc_hash::FxHashSet;

use super::prepared::verify_moved;
use super::staging::{Incoming, Predecessor, Staged, owner_of_definition};
use super::working::Generating;
use super::{Change, Event, WorkingModule, constructors};
use crate::code::{Place, function_and_body};
use crate::process::error::{Error, Result};
use crate::program::signature::{self, Fit};
use crate::program::{Fact, Owner, Program, holds_labels};

/// Returns the event for each function that was asked for.
pub(super) fn prepare(
    working: &mut WorkingModule,
    roots: &[SymbolId],
    staged: &mut Staged,
) -> Result<Vec<Event>> {
    let (core, source) = (&working.core, &working.module);
    if let Some(&root) = roots.iter().find(|root| working.speculative.contains_key(root)) {
        return Err(Error::refused(
            &source[root].name,
            "a body with exits can only be published as an optimization",
        ));
    }
    let (plan, mut incoming, home, disturbs_users) = core.read(|program| {
        program.check(&staged.reads)?;
        let plan = mover(source, roots).handles(staged.ids()).plan(program.module(), roots)?;
        check_declarations(source, program, &plan)?;
        if let Some(asked) = &working.generating {
            check_still_wanted(program, &plan, asked)?;
        }
        if let Some(hooks) = &working.hooks {
            constructors::check(source, hooks, program, &plan)?;
        }
        staged.note(program, &plan, |_| true)?;
        let mut incoming = Vec::with_capacity(plan.replaced().len() + plan.added().len());
        let mut disturbs_users = false;
        for (id, symbol) in plan.replaced().iter().cloned().chain(label_tables(program, &plan)) {
            let predecessor = inherit(source.types(), program, id, &symbol)?;
            let (old, is_defined) = (program.record(id), program.module()[id].is_defined());
            // Of two redefinitions the later wins, unless one of them changes more than the body.
            if predecessor.generation.is_none() || !is_defined {
                staged.reads.push(program.note(Fact::Definition, id));
            }
            if symbol.as_global().is_some() {
                source.types().keep(&old.types);
                staged.imports.add(&core.engine, program, symbol.constants()?);
            }
            disturbs_users |= predecessor.generation.is_none()
                && (old.place.entry().is_some() || program.is_bound_import(id));
            // It keeps the owner that it has at the commit.
            let owner = old.home().map_or(Owner::Host, Owner::Unit);
            incoming.push(Incoming { id, symbol, owner, predecessor: Some(predecessor) });
        }
        let home = staged.note_home(program, plan.replaced().iter().map(|&(id, _)| id));
        Ok::<_, Error>((plan, incoming, home, disturbs_users))
    })?;
    verify_moved(source, &plan)?;
    let roots = plan.roots().to_vec();
    let is_root = std::cell::LazyCell::new(|| FxHashSet::from_iter(roots.iter().copied()));
    for (id, symbol) in plan.into_parts().0 {
        let owner = if is_root.contains(&id) {
            owner_of_definition(&symbol, home)
        } else {
            staged.owner_of_needed(&symbol, home)
        };
        incoming.push(Incoming { id, symbol, owner, predecessor: None });
    }
    staged.stage(incoming, None)?;
    if disturbs_users {
        staged.publication.next_version = working.next_version.clone();
        core.index()?;
        core.read(|program| {
            program.check(&staged.reads).and_then(|()| program.check_publication(&staged.publication))
        })?;
    }
    staged.compile(&roots)?;

    let mut events = Vec::with_capacity(roots.len());
    for arrival in &staged.publication.arrivals {
        let is_asked_for = roots == [arrival.id] || is_root.contains(&arrival.id);
        if !is_asked_for {
            continue;
        }
        let Some(code) = arrival.record.baseline() else { continue };
        working.note_successor(arrival.id, arrival.replaces, arrival.record.revision);
        let (function, change, code_bytes) =
            (arrival.symbol.name.clone(), Change::Redefinition, code.range().len());
        events.push(Event::Published { function, change, enters_loop: false, code_bytes });
    }
    Ok(events)
}

/// Moves the roots. A table of their labels goes with them, since a new definition has new label numbers.
pub(super) fn mover<'a>(source: &'a Module, roots: &'a [SymbolId]) -> Mover<'a> {
    Mover::new(source).materializer(|reference: &Reference<'_>| match reference.counterpart {
        Some(id) if holds_labels(reference.symbol, |function| roots.contains(&function)) => {
            Ok(Resolution::Replace(id))
        }
        _ => BringAlong.materialize(reference),
    })
}

/// Fails if the moved code takes one of the program's functions for what it is not, or no longer is.
fn check_declarations(source: &Module, program: &Program, plan: &Plan) -> Result<()> {
    let types = source.types();
    for (from, to) in plan.values().symbols() {
        let defined = program.module().get(to).filter(|symbol| symbol.is_defined());
        if let Some((ours, theirs)) = source[from].as_function().zip(defined.and_then(Symbol::as_function))
            && !signature::matches_declaration(types, ours, theirs)
            && plan.replaced().iter().all(|&(id, _)| id != to)
        {
            let (actual, wanted) = (types.display(theirs.ty).to_string(), types.display(ours.ty).to_string());
            return Err(Error::Signature { function: source[from].name.clone(), actual, wanted });
        }
    }
    Ok(())
}

/// A definition that arrives after this makes the plan stale, and so comes here too.
fn check_still_wanted(program: &Program, plan: &Plan, asked: &Generating) -> Result<()> {
    let is_anothers =
        |id| program.module()[id].is_defined() && !asked.own_revisions.contains(&program.record(id).revision);
    match plan
        .replaced()
        .iter()
        .find(|&(id, new)| new.scope().is_none() && new.name == asked.function && is_anothers(*id))
    {
        Some((_, new)) => {
            Err(Error::refused(&new.name, "it has been defined since the generator was asked for it"))
        }
        None => Ok(()),
    }
}

/// The main module's own tables of the redefined functions' labels, to be written anew.
fn label_tables(program: &Program, plan: &Plan) -> Vec<(SymbolId, Symbol)> {
    let has_labels = |symbol| function_and_body(symbol).is_ok_and(|(_, body)| body.labels().next().is_some());
    let with_labels: Vec<_> =
        plan.replaced().iter().filter(|(_, symbol)| has_labels(symbol)).map(|&(id, _)| id).collect();
    if with_labels.is_empty() {
        return Vec::new();
    }
    let mut kept: FxHashSet<_> = plan.values().symbols().map(|(_, id)| id).collect();
    for (id, _) in plan.replaced() {
        kept.remove(id);
    }
    let kept = kept.into_iter().filter_map(|id| Some((id, program.module().get(id)?)));
    let tables = kept.filter(|(_, table)| holds_labels(table, |id| with_labels.contains(&id)));
    tables.map(|(id, table)| (id, table.clone())).collect()
}

fn inherit(types: &Types, program: &Program, id: SymbolId, new: &Symbol) -> Result<Predecessor> {
    let (old, record) = (&program.module()[id], program.record(id));
    // The commit looks at the old body, and must not have to decode it.
    _ = old.constants();
    let refuse = |reason| Err(Error::refused(&old.name, reason));
    let fit = match (&record.place, &old.kind, &new.kind) {
        _ if !new.is_defined() => return Err(jit_host_ir::Error::NoBody(new.name.clone()).into()),
        _ if record.is_sealed => return Err(Error::Sealed(old.name.clone())),
        (Place::Function(_), SymbolKind::Function(_), SymbolKind::Function(_)) => {
            signature::fit(types, old, new)
        }
        (Place::Native { .. }, SymbolKind::Function(_), SymbolKind::Function(_)) => Fit::Different,
        (Place::Derived, SymbolKind::Global(_), SymbolKind::Global(_)) => Fit::Different,
        (Place::Data(_), _, SymbolKind::Global(_)) if holds_labels(new, |_| true) => Fit::Different,
        (_, SymbolKind::Global(_), SymbolKind::Global(_)) => {
            return refuse("a variable keeps its address and its value");
        }
        _ => return refuse("only a function can be redefined, and only as a function"),
    };
    Ok(Predecessor {
        revision: record.revision,
        entry: if fit == Fit::Different { None } else { record.place.entry().cloned() },
        generation: (fit == Fit::Same).then_some(record.generation),
    })
}
